"""From a wrong answer to its cause."""

import math
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numpy as np

from linbench.bench.diagnosis import mistakes, unfinished
from linbench.bench.diagnosis.case import RUNAWAY, SINGLE_TOLERANCE, Case, Diagnosis, sample
from linbench.bench.diagnosis.descent import RAW, Frame
from linbench.bench.diagnosis.precision import is_single
from linbench.bench.diagnosis.probe import Probe, Schedule
from linbench.bench.diagnosis.schedule import Choice, choose, good_rate, stable_rate
from linbench.bench.diagnosis.state import kept_state
from linbench.bench.diagnosis.steps import Steps
from linbench.bench.entrants.contenders import Contender
from linbench.bench.report.formatting import listing
from linbench.bench.run.worker import Crashed, Raised, TimedOut, WorkerError

AMPLE_IN_FLOAT32 = 1e-4  # for the rounding of a descent on ordinary data
_NEARLY_RIGHT = 1e-5
_SAMPLE_SECONDS = 1.0
_SETTLING_EPOCHS = 1000
CHANGES_INPUT = Diagnosis(
    "changes input", "look for an operation in place on X or y, such as -=, or work on copies"
)


def _ample(error: float) -> float:
    return 10.0 ** math.ceil(math.log10(3 * error))


def single_precision(error: float = 0.0) -> Diagnosis:
    enough = max(_ample(error or AMPLE_IN_FLOAT32 / 10), AMPLE_IN_FLOAT32)
    advice = (
        "it computes in single precision, the default of JAX and PyTorch; "
        f"use float64, or accept that with a tolerance of {enough:.0e}"
    )
    return Diagnosis("float32", advice)


def cause_of(error: WorkerError) -> str:
    """Of a call that gave no theta."""
    if isinstance(error, Raised) and error.fit_status:
        return "diverged" if error.fit_status == "diverged" else "not converged"
    if isinstance(error, Raised):
        return {"NotTheta": "not theta", "OverflowError": "diverged"}.get(error.kind, "raised")
    return {TimedOut: "timeout", Crashed: "crashed"}.get(type(error), "raised")


class Diagnostician:
    """Lives in a contender's worker, and remembers what probing has shown."""

    def __init__(self, contender: Contender, steps: Steps) -> None:
        self.contender, self.probe, self.steps = contender, Probe(contender), steps

    def schedule(self, case: Case, seconds: float) -> Choice:
        if not self.probe.iterative:
            return Choice({})
        return choose(self.probe, self.steps, case, self.contender.schedule, seconds)

    @cached_property
    def state(self) -> Diagnosis | None:
        if self.steps.flaw and self.steps.flaw.cause == "keeps state":
            return self.steps.flaw
        with suppress(Exception):  # the calls that are judged say where it raises
            if advice := kept_state(self.probe, self._brief):
                return Diagnosis("keeps state", advice)
        return None

    @cached_property
    def fault_on_easy_data(self) -> Diagnosis | None:
        """For a contender that would take too long on the data at hand."""
        with suppress(Exception):
            case, schedule, theta = self._easy
            if case.error(theta) > SINGLE_TOLERANCE:
                found = self.diagnose(case, theta, schedule)
                return None if found.cause == "not converged" else found
        return None

    @np.errstate(all="ignore")
    def diagnose(self, case: Case, theta: np.ndarray, schedule: Schedule) -> Diagnosis:
        """Why `theta`, which the contender gave with this schedule, is beyond the tolerance."""
        if not all(isinstance(value, int | float) for value in schedule.values()):
            schedule = {}  # such as None, for "as you see fit"
        if self.state:
            return self.state
        plain = self._second_try, self._order, self._penalty, self._zero_spread, self._divergence
        subtle = self._on_easy_data, self._precision, self._progress, self._pattern
        for test in (*plain, self._rounding, *subtle):
            with suppress(Exception):  # a probe that it cannot answer tells nothing
                if found := test(case, theta, schedule):
                    return found
        return Diagnosis("wrong answer" if np.isfinite(theta).all() else "not finite")

    @cached_property
    def _brief(self) -> Schedule:
        """Too few epochs for it to forget where it began."""
        if not self.probe.iterative:
            return {}
        rate = good_rate(self.probe, self.steps, sample(self.probe.features))
        return {"epochs": max(30, self.probe.fewest_epochs), "learning_rate": rate / 1.5}

    @cached_property
    def _single(self) -> bool:
        return self.steps.single or is_single(self.probe, self._brief)

    @cached_property
    def _easy(self) -> tuple[Case, Schedule, np.ndarray]:
        """Its answer on easy data, given all the epochs that help."""
        case, schedule = sample(self.probe.features), {}
        if self.probe.iterative:
            schedule = choose(self.probe, self.steps, case, {}, _SAMPLE_SECONDS).schedule
        theta = self.probe(case, schedule)
        if schedule and case.error(theta) > SINGLE_TOLERANCE:
            # The schedule that comes nearest need not be one on which a faulty descent settles.
            long = {"epochs": _SETTLING_EPOCHS, "learning_rate": stable_rate(case)}
            settled, later = self.probe(case, long), self.probe(case, _twice(long))
            if case.distance(settled, later) < SINGLE_TOLERANCE / 10:
                return case, long, settled
        return case, schedule, theta

    def _second_try(self, case: Case, _: Any, schedule: Schedule) -> Diagnosis | None:
        if case.error(self.probe(case, schedule)) <= case.tolerance / 10:
            return Diagnosis("unsteady", "it is right on the same data in another call")
        return None

    def _zero_spread(self, case: Case, theta: np.ndarray, _: Any) -> Diagnosis | None:
        constant = not np.ptp(case.X, axis=0).all()
        if constant and np.isnan(theta).any() and np.isfinite(self._easy[2]).all():
            return Diagnosis("not finite", "look for a division by a constant column's spread of 0")
        return None

    def _order(self, case: Case, theta: np.ndarray, _: Any) -> Diagnosis | None:
        if mistakes.intercept_is_last(case, theta) or mistakes.intercept_is_last(*self._easy[::2]):
            advice = "put the intercept first, or return the pair (intercept, coef)"
            return Diagnosis("intercept last", advice)
        return None

    def _divergence(self, case: Case, theta: np.ndarray, schedule: Schedule) -> Diagnosis | None:
        error = case.error(theta)
        runaway = error > RUNAWAY
        if schedule and 1 < error <= RUNAWAY:
            runaway = case.error(self.probe(case, _twice(schedule))) > 2 * error
        if self.steps.misstep and runaway and self._easy[0].error(self._easy[2]) > 1:
            return Diagnosis("diverged", self.steps.misstep)
        advice = ""
        if schedule and (runaway or self.steps.plain):
            advice = unfinished.about_the_rate(self.probe, self.steps, case, schedule)
        elif runaway:
            advice = unfinished.about_a_hidden_rate(self.probe, case)
        return Diagnosis("diverged", advice) if advice else None

    def _rounding(self, case: Case, theta: np.ndarray, _: Any) -> Diagnosis | None:
        advice = np.isfinite(theta).all() and mistakes.rounding(case, theta, self._easy[2])
        return Diagnosis("wrong answer", advice) if advice else None

    def _on_easy_data(self, *_: Any) -> Diagnosis | None:
        """A mistake shows best where the contender has had time to settle."""
        case, schedule, theta = self._easy
        if not SINGLE_TOLERANCE < case.error(theta) < RUNAWAY:
            return None
        if schedule and self._gains(case, theta, schedule):
            return None
        advice = mistakes.in_the_answer(case, theta)
        if not advice and (schedule or unfinished.shortfall(case, theta) is None):
            advice = mistakes.in_the_gradient(case, theta)
        if not advice and self.steps.flaw:
            return self.steps.flaw
        advice = advice or self.steps.misstep
        return Diagnosis("wrong answer", advice) if advice else None

    def _gains(self, case: Case, theta: np.ndarray, schedule: Schedule) -> bool:
        """Whether more epochs bring it nearer."""
        return case.error(self.probe(case, _twice(schedule))) < 0.9 * case.error(theta)

    def _precision(self, case: Case, theta: np.ndarray, schedule: Schedule) -> Diagnosis | None:
        error = case.error(theta)
        if case.X.dtype == np.float32 or error > SINGLE_TOLERANCE or not self._single:
            return None
        if schedule and case.error(self.probe(case, _twice(schedule))) < error / 2:
            return None
        return single_precision(error)

    def _progress(self, case: Case, theta: np.ndarray, schedule: Schedule) -> Diagnosis | None:
        if not np.isfinite(theta).all():
            return None
        if schedule:
            later = self.probe(case, _twice(schedule))
            if not np.array_equal(later, theta):
                if case.error(later) > case.tolerance and self._stalls(case.tolerance):
                    return None
                advice = unfinished.epochs_needed(self.steps, case, schedule, theta, later)
                return Diagnosis("not converged", advice) if advice else None
        if not self._descends(case, theta) or mistakes.in_the_answer(case, theta):
            return None
        times = unfinished.shortfall(case, theta)
        if times is None:
            # Beside so large a y, a random start is as good as zero.
            loud = self.probe(case._replace(y=case.y * 2.0**20), schedule) / 2.0**20
            times = unfinished.shortfall(case, loud) if case.error(loud) > case.tolerance else None
        if times and schedule:
            return Diagnosis("not converged", "its loop ends too soon: tighten its stopping rule")
        return Diagnosis("not converged", unfinished.longer(times)) if times else None

    def _stalls(self, tolerance: float) -> bool:
        """Whether no number of epochs brings it that near even on easy data."""
        easy, schedule, theta = self._easy
        bar = max(tolerance, AMPLE_IN_FLOAT32 * self._single)
        far = not self.steps.plain and easy.error(theta) > bar
        return far and not self._gains(easy, theta, schedule)

    @cached_property
    def _ignored_row(self) -> str:
        easy, schedule, theta = self._easy

        def ignores(rows: Any) -> bool:
            shift = np.zeros_like(easy.y)
            shift[rows] = RUNAWAY
            both = (self.probe(easy._replace(y=easy.y + one), schedule) for one in (shift, -shift))
            return all(np.array_equal(other, theta) for other in both)

        end = next((end for end, row in (("first", 0), ("last", -1)) if ignores(row)), "")
        return "" if ignores(slice(None)) else end

    def _descends(self, case: Case, theta: np.ndarray) -> bool:
        """Rounding errors lie along the flattest direction too, as a descent's last ones do."""
        return not self._may_be_rounding(case, theta) or self._lags

    @cached_property
    def _lags(self) -> bool:
        """Whether it is far from exact on columns that are alike, but no trial of precision."""
        case = sample(self.probe.features, likeness=0.95)
        bar = SINGLE_TOLERANCE if self._single else case.tolerance / 100
        return self.probe.iterative or case.error(self.probe(case, {})) > bar

    def _may_be_rounding(self, case: Case, theta: np.ndarray) -> bool:
        """By the bound for the normal equations, the least careful of sound methods."""
        curvatures = Frame(case.X, RAW).modes()[0]
        eps = np.finfo(np.float32 if self._single else np.result_type(case.X, np.float32)).eps
        return bool(min(1, case.error(theta)) * curvatures[-1] <= 10 * eps * curvatures[0])

    def _crawls(self, case: Case, theta: np.ndarray, schedule: Schedule) -> bool:
        """It is right on easy data, and here no descent would have got far in its epochs."""
        easy, _, answer = self._easy
        curvatures = Frame(case.X, RAW).modes(case.l2)[0]
        slow = schedule["epochs"] * curvatures[-1] < curvatures[0]
        return bool(slow and easy.error(answer) < SINGLE_TOLERANCE < case.error(theta))

    def _pattern(self, case: Case, theta: np.ndarray, schedule: Schedule) -> Diagnosis | None:
        if not np.isfinite(theta).all():
            return None
        if schedule and self._crawls(case, theta, schedule) and not self._stalls(case.tolerance):
            advice = (
                "it gains too slowly on this data to say what it needs; standardise the columns"
            )
            return Diagnosis("not converged", advice)
        if self._may_be_rounding(case, theta):
            advice = "it computes in single precision" if self._single else ""
            return Diagnosis("float32" if advice else "loses digits", advice)
        advice = mistakes.in_the_answer(case, theta)
        if not advice and self._ignored_row:
            advice = (
                f"it ignores the {self._ignored_row} row: look at its slices, ranges and splits"
            )
        if not advice and (error := case.error(theta)) < _NEARLY_RIGHT:
            advice = (
                "it is near the answer: look for a loose stopping rule, finite differences or a "
                f"small added constant, or accept that with a tolerance of {_ample(error):.0e}"
            )
            return Diagnosis("loses digits", advice)
        turned = self.probe(case._replace(X=case.X[::-1], y=case.y[::-1]), schedule)
        if not advice and case.distance(turned, theta) > case.error(theta) / 10:
            advice = (
                "its answer depends on chance or on the order of the rows, so it leaves some out, "
                "or steps on batches at a rate that does not fall, which needs a wider tolerance"
            )
            return Diagnosis("not converged" if schedule else "wrong answer", advice)
        return Diagnosis("wrong answer", advice or mistakes.in_the_gradient(case, theta))

    def _penalty(self, case: Case, *_: Any) -> Diagnosis | None:
        taken = *self.contender.caller.penalties, *self.contender.caller.given
        lacking = [name for name in ("l1", "l2") if getattr(case, name) and name not in taken]
        advice = f"the problem is penalised, and it has no parameter {listing(lacking)}"
        return Diagnosis("wrong answer", advice) if lacking else None


diagnostician = cache(Diagnostician)


def _twice(schedule: Schedule) -> Schedule:
    return schedule | {"epochs": 2 * schedule["epochs"]}
