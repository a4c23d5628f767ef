"""Running every subject on every problem, each subject in a process of its own."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple

from linbench.bench.check import built_in, judge, steps, subjects
from linbench.bench.check.judge import Verdict
from linbench.bench.check.problem import KnownProblem
from linbench.bench.check.subjects import Answer, Subject
from linbench.bench.oracle import textbook
from linbench.bench.run.timer import Abilities
from linbench.bench.run.worker import START_SECONDS, Raised, TimedOut, Worker, WorkerError
from linbench.errors import InputError

# The solver of a peer or contender, which has just the one.
OWN = "own"
FUNCTION_SECONDS = 20.0
# A backend's first call may have to compile.
BACKEND_SECONDS = 300.0
MOST_TIMEOUTS = 2


class ProblemResult(NamedTuple):
    solver: str
    problem: str
    kind: str
    verdict: Verdict
    parting_step: int | None = None


@dataclass
class Findings:
    """All that the check learnt about one subject."""

    subject: Subject
    outcomes: list[ProblemResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    load_fault: str = ""

    @property
    def faulty(self) -> bool:
        return bool(self.load_fault) or any(outcome.verdict.fault for outcome in self.outcomes)


def run(
    chosen: list[Subject],
    problems: list[KnownProblem],
    solvers: list[str],
    timeout: float | None = None,
    on_done: Callable[[Findings], None] = lambda findings: None,
) -> list[Findings]:
    """The findings, in the order of `chosen`. Nothing is timed, so subjects run side by side."""
    done = {}
    # Unlike an executor's threads, a pool's do not hold up an exit on Ctrl-C.
    with ThreadPool(min(os.cpu_count() or 1, 4)) as pool:
        examinations = [_Examination(subject, timeout) for subject in chosen]
        for findings in pool.imap_unordered(lambda each: each.run(problems, solvers), examinations):
            done[findings.subject] = findings
            on_done(findings)
    return [done[subject] for subject in chosen]


class _Examination:
    def __init__(self, subject: Subject, timeout: float | None) -> None:
        self.subject = subject
        self.findings = Findings(subject)
        self.is_backend = subject.role == "backend"
        self.timeout = timeout or (BACKEND_SECONDS if self.is_backend else FUNCTION_SECONDS)
        self.timeouts = 0
        self.workers: list[Worker] = []

    def run(self, problems: list[KnownProblem], solvers: list[str]) -> Findings:
        try:
            abilities = self._start()
            if self.is_backend:
                outcomes = self._backend(problems, solvers, abilities)
            else:
                outcomes = self._function(problems)
            for outcome in outcomes:
                self.findings.outcomes.append(outcome)
                if self.timeouts == MOST_TIMEOUTS:
                    self.findings.notes.append("ran out of time twice, so the rest was not tried")
                    break
        except WorkerError as error:
            self._cannot_load(error)
        finally:
            for worker in self.workers:
                worker.close()
        if self.subject.role == "contender" and any(worker.printed for worker in self.workers):
            self.findings.notes.append("printed text, which is not shown")
        return self.findings

    def _start(self) -> Abilities:
        self.workers.append(Worker())
        return self.workers[-1].call(subjects.start, self.subject, timeout=START_SECONDS)

    def _cannot_load(self, error: WorkerError) -> None:
        if not (isinstance(error, Raised) and error.kind == "InputError"):
            self.findings.load_fault = str(error)
        elif self.subject.optional:
            self.findings.notes.append(f"was not checked: {error.message}")
        else:
            raise InputError(error.message)

    def _backend(
        self, problems: list[KnownProblem], solvers: list[str], abilities: Abilities
    ) -> Iterator[ProblemResult]:
        for solver in solvers:
            if solver not in abilities.solvers:
                self.findings.notes.append(f"has no solver {solver}")
                continue
            if solver in textbook.SOLVERS and any(solver in each.solvers for each in problems):
                yield self._steps(solver)
            for problem in problems:
                suited = solver == "auto" or solver in problem.solvers
                if suited and problem.options.get("dtype", "float64") in abilities.dtypes:
                    yield self._solve(problem, solver, {**problem.options, "solver": solver})

    def _function(self, problems: list[KnownProblem]) -> Iterator[ProblemResult]:
        for problem in problems:
            if problem.for_contenders:
                yield self._solve(problem.without_options(), OWN, {})

    def _solve(self, problem: KnownProblem, solver: str, options: dict[str, Any]) -> ProblemResult:
        answer = self._attempt(problem, options)
        if isinstance(answer, str):
            return ProblemResult(solver, problem.name, problem.kind, Verdict(None, answer))
        verdict = _judge(problem, solver, answer)
        if answer.changed_input:
            faults = ["it changed its input", verdict.fault]
            verdict = verdict._replace(fault=", and ".join(filter(None, faults)))
        return ProblemResult(solver, problem.name, problem.kind, verdict)

    def _steps(self, solver: str) -> ProblemResult:
        problem, kind = built_in.ordinary(), "steps at a fixed rate"
        answer = self._attempt(problem, steps.options(solver))
        if isinstance(answer, str):
            return ProblemResult(solver, steps.NAME, kind, Verdict(None, answer))
        return ProblemResult(
            solver, steps.NAME, kind, *steps.compare(problem, solver, answer.history)
        )

    def _attempt(self, problem: KnownProblem, options: dict[str, Any]) -> Answer | str:
        """The subject's answer, or why it gave none."""
        if not self.workers[-1].alive:
            self._start()
        try:
            return self.workers[-1].call(
                subjects.attempt, self.subject, problem.X, problem.y, options, timeout=self.timeout
            )
        except WorkerError as error:
            self.timeouts += isinstance(error, TimedOut)
            if isinstance(error, Raised) and error.kind == "NotTheta":
                return error.message
            return str(error)


def _judge(problem: KnownProblem, solver: str, answer: Answer) -> Verdict:
    if solver in ("auto", "direct") and "direct" in problem.solvers:
        return judge.to_all_digits(problem, answer.theta)
    # A function that is handed float32 may fairly compute in it.
    single = problem.X.dtype == "float32" if solver == OWN else "dtype" in problem.options
    # These are `fit`'s documented defaults, written again so that loosening them shows here.
    tol = 1e-3 if solver == "sgd" else 1e-4 if single else 1e-9
    return judge.to_tolerance(problem, answer.theta, tol, "float32" if single else "float64")
