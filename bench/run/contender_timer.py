"""The worker's side of a contender's cells: its schedule, its set-up step and its faults."""

from collections.abc import Callable
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np

from linbench.bench.diagnosis.case import Case, Diagnosis
from linbench.bench.diagnosis.causes import diagnostician
from linbench.bench.diagnosis.habits import Habits, observe
from linbench.bench.diagnosis.probe import STANDING_STILL, seed
from linbench.bench.diagnosis.schedule import Choice, run, warm_up
from linbench.bench.entrants.base import Answer, Provenance, as_theta
from linbench.bench.entrants.contenders import Contender
from linbench.bench.run.fixed_steps import FixedSteps
from linbench.bench.run.timer import Timer
from linbench.bench.run.variants import Variant, variants
from linbench.bench.run.workloads import Workload
from linbench.bench.sessions.record import CellKey

_TRACE_POINTS = 12
_TRIAL_VARIANTS, _MOST_EXTENSIONS = 4, 6


class ContenderTimer(Timer):
    entrant: Contender

    def __init__(self, entrant: Contender) -> None:
        super().__init__(entrant)
        self.fixed: dict[CellKey, FixedSteps] = {}

    def release(self, data_too: bool) -> None:
        self.fixed.clear()
        super().release(data_too)

    def observe(self) -> Habits:
        return observe(self.entrant)

    def provenance(self) -> Provenance:
        return self.entrant.provenance()

    def adopt(self, habits: Habits) -> None:
        self.habits, self.expert = habits, diagnostician(self.entrant, habits.steps)

    def fix_steps(self, key: CellKey, workload: Workload) -> Choice:
        steps, warming = self.habits.steps, 0.0
        assert steps.descent
        self.fixed[key] = fixed = FixedSteps(steps.descent, self.held, workload.target.scaling)
        if not steps.from_zero:
            # A generator can be seeded only once the function has imported its library.
            case = Case(*fixed.data, np.zeros(key.features + 1), lambda theta: 0.0, 0.0)
            warming = warm_up(self.expert.probe, case)
        return Choice(fixed.schedule, warming_seconds=warming)

    def choose(self, key: CellKey, workload: Workload, seconds: float) -> Choice:
        """A schedule for a whole fit. Seeded, so that every session comes to the same one."""
        random, steps = np.random.default_rng(0), self.habits.steps
        some = variants(workload.target, workload.leeway, key.rows, key.dtype, random)
        case = self._case(key, workload, next(some))
        choice = self.expert.schedule(case, seconds)
        alike = steps.plain and steps.from_zero
        if alike or choice.cut_short or "epochs" in self.entrant.schedule:
            return choice
        # From any other start, some variants of the data are farther to go.
        epochs, rate = choice.schedule["epochs"], choice.schedule["learning_rate"]
        spare = _MOST_EXTENSIONS
        for variant in islice(some, _TRIAL_VARIANTS):
            case = self._case(key, workload, variant)
            while run(self.expert.probe, case, rate, epochs).error > case.tolerance / 4:
                if not (spare := spare - 1):
                    return choice
                epochs += -(-epochs // 8)
        return choice._replace(schedule=choice.schedule | {"epochs": epochs})

    def fault_on_easy_data(self) -> Diagnosis | None:
        return self.expert.fault_on_easy_data

    def diagnose(self, key: CellKey, workload: Workload) -> Diagnosis | None:
        """Why the last answer was wrong."""
        if key in self.fixed:
            return self.expert.state
        variant, theta = self.last
        schedule = {
            name: workload.options[name] for name in STANDING_STILL if self.habits.iterative
        }
        return self.expert.diagnose(self._case(key, workload, variant), theta, schedule)

    def trace(self, workload: Workload, epochs: int) -> list[list[float]]:
        """Each point is a call of its own, which stops at that epoch."""

        def point(stop: int) -> list[float]:
            X, y = (one.copy() for one in self.held)
            call = self._prepared(X, y, workload.options | {"epochs": stop}, [])
            began, theta = perf_counter(), call().theta
            seconds = perf_counter() - began
            return [seconds, stop, workload.target.error(as_theta(theta, self.held[0].shape[1]))]

        fewest = min(self.habits.fewest_epochs, epochs)
        stops = np.unique(np.geomspace(fewest, epochs, _TRACE_POINTS).round().astype(int)).tolist()
        # The first call with a new count may compile.
        points = [min(point(stop), point(stop)) for stop in stops]
        # An epoch was reached no later than any that follows it.
        times = np.minimum.accumulate([seconds for seconds, *_ in reversed(points)])[::-1]
        points = [[float(time), *rest] for time, (_, *rest) in zip(times, points, strict=True)]
        return [one for one in points if np.isfinite(one[2])]

    def _case(self, key: CellKey, workload: Workload, variant: Variant) -> Case:
        target, options = workload.target, workload.options
        right = variant.theta(target.scaling.theta(target.standardised))
        return Case(
            *self._varied(key, variant),
            right,
            lambda theta: target.error(variant.original(theta)),
            target.tolerance,
            options["l1"],
            options["l2"],
        )

    def _source(self, key: CellKey) -> Any:
        return self.fixed[key].data if key in self.fixed else self.held

    def _staged(
        self, key: CellKey, variant: Variant, options: dict[str, Any], transfers: list[float]
    ) -> Callable[[], Answer]:
        return self._prepared(*self._varied(key, variant), options, transfers)

    def _prepared(
        self, X: Any, y: Any, options: dict[str, Any], transfers: list[float]
    ) -> Callable[[], Answer]:
        seed()
        if self.habits.sets_up and not self.habits.untimed_set_up:
            return lambda: self.entrant.prepare(X, y, options)()
        began = perf_counter()
        call = self.entrant.prepare(X, y, options)
        if self.habits.sets_up:
            transfers.append(perf_counter() - began)
        return call

    def _judge(
        self, key: CellKey, workload: Workload, variant: Variant, answer: Answer
    ) -> tuple[float, str]:
        self.last = variant, answer.theta
        if key not in self.fixed:
            return super()._judge(key, workload, variant, answer)
        start = np.zeros_like(answer.theta)
        if not self.habits.steps.from_zero:
            # Only now, or it would have seen the data before the call that is timed.
            seed()
            X, y = self.given
            still = STANDING_STILL | {"epochs": self.habits.fewest_epochs}
            start = self.entrant.fit(X[:], y[:], still).theta
        error = self.fixed[key].error(variant, start, answer.theta)
        return error, workload.fault(answer.theta, error)

    def _harness_bytes(self) -> int:
        copies = (one.nbytes for fixed in self.fixed.values() for one in fixed.data)
        return super()._harness_bytes() + sum(copies)
