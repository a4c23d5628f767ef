"""Running one entrant on every problem, in a process of its own."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from linbench.backends.solvers.catalog import DIRECT
from linbench.bench.check import built_in, judge, steps
from linbench.bench.check.judge import Verdict
from linbench.bench.check.problem import Floats, KnownProblem
from linbench.bench.diagnosis.case import Diagnosis
from linbench.bench.diagnosis.causes import CHANGES_INPUT, cause_of
from linbench.bench.diagnosis.probe import Schedule, seed
from linbench.bench.entrants.base import Entrant
from linbench.bench.entrants.worker import EntrantWorker
from linbench.bench.oracle import textbook
from linbench.bench.run.worker import TimedOut, WorkerError
from linbench.bench.sessions.record import OWN, method_of
from linbench.errors import InputError

MOST_TIMEOUTS = 2


class ProblemResult(NamedTuple):
    solver: str
    problem: str
    kind: str
    verdict: Verdict
    parting_step: int | None = None
    hard: bool = False
    diagnosis: Diagnosis | None = None  # given with every fault
    schedule: Schedule | None = None  # an iterative contender's
    excused: bool = False  # a fault that is shown, but does not fail the check


@dataclass
class Findings:
    """All that the check learnt about one entrant."""

    entrant: Entrant
    results: list[ProblemResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    load_fault: str = ""
    method: str = ""  # how an iterative contender steps; completes a sentence with its name
    output: str = ""  # the end of what it printed

    @property
    def faulty(self) -> bool:
        faults = (result.verdict.fault for result in self.results if not result.excused)
        return bool(self.load_fault) or any(faults)


class Attempt(NamedTuple):
    theta: Floats
    history: list[Floats]
    changed_input: bool


def _attempt(entrant: Entrant, X: Any, y: Any, options: dict[str, Any]) -> Attempt:
    given_X, given_y = X.copy(), y.copy()
    if entrant.users_code:
        seed()
    answer = entrant.fit(given_X, given_y, options)
    unchanged = np.array_equal(given_X, X) and np.array_equal(given_y, y)
    return Attempt(answer.theta, [snapshot.theta for snapshot in answer.history], not unchanged)


def _keeping_compiled_code() -> dict[str, str]:
    """JAX keeps nothing between runs unless told where, and compiling is most of its check."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(caches / "linbench" / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    return defaults | os.environ


class Examiner:
    def __init__(self, entrant: Entrant, timeout: float | None, tolerance: float | None) -> None:
        self.entrant, self.findings, self.tolerance = entrant, Findings(entrant), tolerance
        self.worker = EntrantWorker(entrant, _keeping_compiled_code())
        self.timeout, self.timeouts = timeout or entrant.check_seconds, 0

    def run(self, problems: list[KnownProblem], solvers: list[str], required: bool) -> Findings:
        """It is an error that the entrant cannot run here only if it is `required`."""
        findings = self.findings
        try:
            self.worker.start()
            for result in self._results(problems, solvers):
                findings.results.append(result)
                if self.timeouts == MOST_TIMEOUTS:
                    findings.notes.append("ran out of time twice, so the rest was not tried")
                    break
        except WorkerError as error:
            if error.kind != "InputError":
                findings.load_fault = str(error)
            elif required:
                raise InputError(error.message) from None
            else:
                findings.notes.append(f"was not checked: {error.message}")
        finally:
            self.worker.close()
        if self.entrant.users_code and self.worker.printed:
            findings.output = self.worker.output
            findings.notes.append("printed text, which is not shown")
        return findings

    def _results(self, problems: list[KnownProblem], solvers: list[str]) -> Iterator[ProblemResult]:
        if not self.entrant.takes_options:
            taken = self.worker.abilities.penalties
            plain = filter(None, (built_in.for_function(problem, taken) for problem in problems))
            yield from (self._result(problem, OWN) for problem in plain)
            return
        for solver in solvers:
            if solver not in self.worker.abilities.solvers:
                self.findings.notes.append(f"has no solver {solver}")
                continue
            method = method_of(solver)
            suited = [one for one in problems if solver == "auto" or one.suits(method)]
            if method.iterative and suited:
                yield self._steps(solver)
            for problem in suited:
                if problem.options.get("dtype", "float64") in self.worker.abilities.dtypes:
                    yield self._result(problem, solver)

    def _result(self, problem: KnownProblem, solver: str) -> ProblemResult:
        result = ProblemResult(solver, problem.name, problem.kind, Verdict(None), hard=problem.hard)
        try:
            return self._solve(problem, result)
        except WorkerError as error:
            return self._unanswered(result, error)

    def _solve(self, problem: KnownProblem, result: ProblemResult) -> ProblemResult:
        options = problem.options | {"solver": result.solver}
        if self.tolerance and method_of(result.solver).iterative:
            tol, dtype = self._bar(problem, result.solver)
            options["tol"] = judge.allowed_error(problem, tol, dtype) / judge.SLACK
        return self._judged(problem, result, self._ask(problem, options))

    def _steps(self, solver: str) -> ProblemResult:
        problem = built_in.ordinary()
        result = ProblemResult(solver, steps.NAME, "steps at a fixed rate", Verdict(None))
        try:
            history = self._ask(problem, steps.options(solver)).history
        except WorkerError as error:
            return self._unanswered(result, error)
        verdict, step = steps.compare(problem, solver, history)
        diagnosis = Diagnosis("wrong step") if verdict.fault else None
        return result._replace(verdict=verdict, parting_step=step, diagnosis=diagnosis)

    def _ask(self, problem: KnownProblem, options: dict[str, Any]) -> Attempt:
        self.worker.start()
        return self.worker.call(_attempt, problem.X, problem.y, options, timeout=self.timeout)

    def _unanswered(self, result: ProblemResult, error: WorkerError) -> ProblemResult:
        self.timeouts += isinstance(error, TimedOut)
        fault = error.message if error.kind == "NotTheta" else str(error)
        return result._replace(verdict=Verdict(None, fault), diagnosis=Diagnosis(cause_of(error)))

    def _bar(self, problem: KnownProblem, solver: str) -> tuple[float, str]:
        """The `tol` that the solver is held to, and the dtype whose rounding is allowed for."""
        # A function that is handed float32 may fairly compute in it.
        single = problem.X.dtype == "float32" if solver == OWN else "dtype" in problem.options
        dtype = "float32" if single else "float64"
        usual = textbook.expected_tol(solver, dtype)
        tol = self.tolerance / judge.SLACK if self.tolerance else usual
        return max(tol, usual) if single or method_of(solver).loose_tol else tol, dtype

    def _judged(
        self, problem: KnownProblem, result: ProblemResult, answer: Attempt
    ) -> ProblemResult:
        solver = result.solver
        exact = solver != OWN and not method_of(solver).iterative and problem.suits(DIRECT)
        if exact and not self.tolerance:
            verdict = judge.to_all_digits(problem, answer.theta)
        else:
            verdict = judge.to_tolerance(problem, answer.theta, *self._bar(problem, solver))
        if answer.changed_input:
            fault = ", and ".join(filter(None, ["it changed its input", verdict.fault]))
            return result._replace(verdict=verdict._replace(fault=fault), diagnosis=CHANGES_INPUT)
        diagnosis = Diagnosis("wrong answer") if verdict.fault else None
        return result._replace(verdict=verdict, diagnosis=diagnosis)
