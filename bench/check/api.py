"""The command `check` for a script, a notebook or a test suite. See docs/check.md."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linbench.bench.check import summary
from linbench.bench.check.examiner import Findings, ProblemResult
from linbench.bench.check.judge import Verdict
from linbench.bench.check.suite import run_check
from linbench.bench.diagnosis.case import Diagnosis
from linbench.bench.report.formatting import one_line
from linbench.bench.sessions.record import OWN
from linbench.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Names = str | Iterable[str] | None
_COLUMNS = ["problem", "digits", "ok", "cause", "detail", "hard", "name", "solver"]
_SCHEDULE = ["epochs", "learning_rate"]


@dataclass(frozen=True, repr=False, eq=False)
class CheckResult:
    """It prints as the sentences of `linbench check`."""

    findings: list[Findings]

    @property
    def ok(self) -> bool:
        """Whether `linbench check` would have exited with 0."""
        return not summary.failed(self.findings)

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row for each problem, and for each implementation and solver."""
        from linbench.bench.sessions.table import frame

        rows = [_row(one, result) for one in self.findings for result in _results(one)]
        return frame(rows, _COLUMNS + _SCHEDULE).astype({"digits": "float64"})

    @property
    def output(self) -> str:
        """The end of what each contender printed."""
        return "".join(one.output for one in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = []
        for one in self.findings:
            lines += [summary.standing(one)]
            lines += [f"- {fault}" for fault in summary.faults(one, self.findings)]
        return "\n".join(map(one_line, filter(None, [*lines, summary.conclusion(self.findings)])))


def check(
    *contenders: Any,
    problems: Names = None,
    tolerance: float | None = None,
    backends: Names = None,
    solvers: Names = None,
    nist: str | os.PathLike[str] | None = None,
    built_in: bool = True,
    device: str = "cpu",
    timeout: float | None = None,
) -> CheckResult:
    """Check functions, estimators or backends against exact answers, as `linbench check` does.

    Each runs in a process of its own. With nothing named, the device's backends are checked.
    """
    flat = [one for item in contenders for one in (item if isinstance(item, list) else [item])]
    if contenders and not flat:
        raise InputError("there is no contender to check: the list is empty")
    who = _listed("backends", backends), flat, _listed("solvers", solvers)
    folder, chosen = None if nist is None else Path(nist), _listed("problems", problems)
    return CheckResult(
        run_check(*who, folder, built_in, device, timeout, problems=chosen, tolerance=tolerance)
    )


def _listed(what: str, given: Names) -> list[str]:
    if given is None:
        return []
    names = given.split(",") if isinstance(given, str) else list(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"{what} must be one or more names, not {given!r}")
    return list(dict.fromkeys(name.strip() for name in names))


def _results(findings: Findings) -> list[ProblemResult]:
    if not findings.load_fault:
        return findings.results
    verdict = Verdict(None, findings.load_fault)
    return [ProblemResult(OWN, "loading", "", verdict, diagnosis=Diagnosis("raised"))]


def _row(findings: Findings, result: ProblemResult) -> list[Any]:
    cause = result.diagnosis.cause if result.diagnosis else ""
    outcome = result.verdict.digits, not cause, cause, summary.explanation(result)
    schedule = map((result.schedule or {}).get, _SCHEDULE)
    return [result.problem, *outcome, result.hard, findings.entrant.name, result.solver, *schedule]
