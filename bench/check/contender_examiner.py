"""Examining a user's own code: with a schedule that suits it, and a cause for each fault."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from linbench.bench.check import judge
from linbench.bench.check.examiner import Examiner, Findings, ProblemResult
from linbench.bench.check.problem import KnownProblem
from linbench.bench.diagnosis.case import Case, Diagnosis
from linbench.bench.diagnosis.causes import CHANGES_INPUT, Diagnostician, diagnostician
from linbench.bench.diagnosis.habits import habits_in
from linbench.bench.diagnosis.schedule import Choice
from linbench.bench.diagnosis.steps import Steps
from linbench.bench.entrants.contenders import Contender
from linbench.bench.run.worker import WorkerError
from linbench.bench.sessions.record import OWN

# What a descent gets for one call on hard data, most of which is beyond its reach.
_HARD_SECONDS = 0.5
# A search for the epochs, or for a cause, may take as long as this many calls.
_CALLS_WORTH = 3
_NEVER_EXCUSED = ("raised", "crashed", "not theta", "changes input", "keeps state", "wrong step")


def _consult(contender: Contender, steps: Steps, question: Any, *arguments: Any) -> Any:
    return question(diagnostician(contender, steps), *arguments)


def _state(expert: Diagnostician) -> Diagnosis | None:
    return expert.state


class ContenderExaminer(Examiner):
    def _results(self, problems: list[KnownProblem], solvers: list[str]) -> Iterator[ProblemResult]:
        self.habits, self.probing = habits_in(self.worker, self.timeout), True
        self.findings.method = self.habits.steps.text
        # Such a flaw need not show in an answer. It goes to the first problem that has no other.
        flaw = self.habits.steps.flaw or self._probed(_state)
        for result in super()._results(problems, solvers):
            cause = result.diagnosis.cause if result.diagnosis else ""
            if flaw and cause in ("", "wrong answer", "not converged", flaw.cause):
                fault = result.verdict.fault or "its answer is right all the same"
                verdict = result.verdict._replace(fault=fault)
                result, flaw = result._replace(verdict=verdict, diagnosis=flaw), None
            yield result

    def _solve(self, problem: KnownProblem, result: ProblemResult) -> ProblemResult:
        case, choice = self._case(problem), Choice({})
        if self.habits.iterative:
            seconds = min(self.timeout / 2, _HARD_SECONDS if problem.hard else np.inf)
            choice = self._consulted(Diagnostician.schedule, case, seconds)
        answer = self._ask(problem, problem.options | choice.schedule)
        result = self._judged(problem, result._replace(schedule=choice.schedule), answer)
        if result.diagnosis in (None, CHANGES_INPUT):
            return result
        found = self._probed(Diagnostician.diagnose, case, answer.theta, choice.schedule)
        return result._replace(diagnosis=found or result.diagnosis)

    def _case(self, problem: KnownProblem) -> Case:
        tol, dtype = self._bar(problem, OWN)
        error = partial(judge.standardised_error, problem, eps=float(np.finfo(dtype).eps))
        allowed = judge.allowed_error(problem, tol, dtype)
        return Case(problem.X, problem.y, problem.solution.theta, error, allowed, **problem.options)

    def _consulted(self, question: Callable[..., Any], *arguments: Any) -> Any:
        self.worker.start()
        request = self.habits.steps, question, *arguments
        return self.worker.call(_consult, *request, timeout=_CALLS_WORTH * self.timeout)

    def _probed(self, question: Callable[..., Any], *arguments: Any) -> Diagnosis | None:
        """A probe that costs the contender its process is no fault, but is the last one."""
        try:
            return self._consulted(question, *arguments) if self.probing else None
        except WorkerError:
            self.probing = False
            return None


def excuse_descent(findings: Findings) -> None:
    """No schedule brings a plain descent to the answer on most hard data, however sound it is."""
    ordinary = [result for result in findings.results if not result.hard]
    if ordinary and all(result.schedule and not result.diagnosis for result in ordinary):
        for index, result in enumerate(findings.results):
            if result.diagnosis and result.diagnosis.cause not in _NEVER_EXCUSED:
                findings.results[index] = result._replace(excused=True)
