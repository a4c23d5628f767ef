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


@dataclass
class Findings:
    """All that the check learnt about one entrant."""

    entrant: Entrant
    results: list[ProblemResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    load_fault: str = ""

    @property
    def faulty(self) -> bool:
        return bool(self.load_fault) or any(result.verdict.fault for result in self.results)


class _Attempt(NamedTuple):
    theta: Floats
    history: list[Floats]
    changed_input: bool


def _attempt(entrant: Entrant, X: Any, y: Any, options: dict[str, Any]) -> _Attempt:
    given_X, given_y = X.copy(), y.copy()
    answer = entrant.fit(given_X, given_y, options)
    unchanged = np.array_equal(given_X, X) and np.array_equal(given_y, y)
    return _Attempt(answer.theta, [snapshot.theta for snapshot in answer.history], not unchanged)


def _keeping_compiled_code() -> dict[str, str]:
    """JAX keeps nothing between runs unless told where, and compiling is most of its check."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(caches / "linbench" / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    return defaults | os.environ


class Examiner:
    def __init__(self, entrant: Entrant, timeout: float | None = None) -> None:
        self.entrant, self.findings = entrant, Findings(entrant)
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
            findings.notes.append("printed text, which is not shown")
        return findings

    def _results(self, problems: list[KnownProblem], solvers: list[str]) -> Iterator[ProblemResult]:
        if not self.entrant.takes_options:
            plain = (problem.without_options() for problem in problems if problem.for_contenders)
            yield from (self._solve(problem, OWN) for problem in plain)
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
                    yield self._solve(problem, solver)

    def _solve(self, problem: KnownProblem, solver: str) -> ProblemResult:
        answer = self._ask(problem, problem.options | {"solver": solver})
        verdict = answer if isinstance(answer, Verdict) else _judge(problem, solver, answer)
        return ProblemResult(solver, problem.name, problem.kind, verdict)

    def _steps(self, solver: str) -> ProblemResult:
        problem, labels = built_in.ordinary(), (solver, steps.NAME, "steps at a fixed rate")
        answer = self._ask(problem, steps.options(solver))
        if isinstance(answer, Verdict):
            return ProblemResult(*labels, answer)
        return ProblemResult(*labels, *steps.compare(problem, solver, answer.history))

    def _ask(self, problem: KnownProblem, options: dict[str, Any]) -> _Attempt | Verdict:
        """The entrant's answer, or why it gave none."""
        self.worker.start()
        try:
            return self.worker.call(_attempt, problem.X, problem.y, options, timeout=self.timeout)
        except WorkerError as error:
            self.timeouts += isinstance(error, TimedOut)
            return Verdict(None, error.message if error.kind == "NotTheta" else str(error))


def _judge(problem: KnownProblem, solver: str, answer: _Attempt) -> Verdict:
    if solver != OWN and not method_of(solver).iterative and problem.suits(DIRECT):
        verdict = judge.to_all_digits(problem, answer.theta)
    else:
        # A function that is handed float32 may fairly compute in it.
        single = problem.X.dtype == "float32" if solver == OWN else "dtype" in problem.options
        dtype = "float32" if single else "float64"
        tol = textbook.expected_tol(solver, dtype)
        verdict = judge.to_tolerance(problem, answer.theta, tol, dtype)
    faults = ["it changed its input" if answer.changed_input else "", verdict.fault]
    return verdict._replace(fault=", and ".join(filter(None, faults)))
