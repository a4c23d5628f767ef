"""The check's findings as tables of digits and as sentences."""

from collections import defaultdict
from collections.abc import Iterator

from linbench.bench.check import steps
from linbench.bench.check.judge import Verdict
from linbench.bench.check.suite import OWN, Findings, ProblemResult
from linbench.bench.report.tables import TextTable

LEGEND = (
    "Correct digits in the worst coefficient. ! marks a fault, and - a problem not tried. "
    "p marks digits of the predictions, judged where many thetas are right."
)


def tables(everyone: list[Findings], solvers: list[str]) -> list[TextTable]:
    """One table for each solver. Peers and contenders stand beside the direct one."""
    direct = next((solver for solver in solvers if solver in ("auto", "direct")), OWN)
    cells: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for findings in everyone:
        for outcome in findings.outcomes:
            table = cells[direct if outcome.solver == OWN else outcome.solver]
            table.setdefault(findings.subject.name, {})[outcome.problem] = _cell(outcome.verdict)
    backends_ran = any(findings.subject.role == "backend" for findings in everyone)
    return [
        _table(solver if backends_ran and solver != OWN else "problem", cells[solver])
        for solver in [OWN, *solvers]
        if solver in cells
    ]


def _table(corner: str, columns: dict[str, dict[str, str]]) -> TextTable:
    fullest_first = sorted(columns.values(), key=len, reverse=True)
    problems = dict.fromkeys(problem for column in fullest_first for problem in column)
    rows = [[name, *(column.get(name, "-") for column in columns.values())] for name in problems]
    return TextTable("", [corner, *columns], rows)


def _cell(verdict: Verdict) -> str:
    if verdict.digits is None:
        return "failed!"
    # Rounded down, so that a result just under a bar never seems to reach it.
    digits = int(verdict.digits * 10) / 10
    return f"{digits:.1f}" + "p" * verdict.by_predictions + "!" * bool(verdict.fault)


def faults(findings: Findings, everyone: list[Findings]) -> Iterator[str]:
    """A sentence for each of the subject's faults, those with the same cause together."""
    name = findings.subject.name
    if findings.load_fault:
        yield f"{name} could not be loaded: {findings.load_fault}"
    alike: dict[tuple[str, str], list[ProblemResult]] = defaultdict(list)
    for outcome in findings.outcomes:
        if outcome.verdict.fault:
            # A solver that is never right has one fault, whose plainest case says the most.
            first, *rest = _solved(findings, outcome.solver) or [outcome]
            hopeless = outcome in rest and all(one.verdict.fault for one in (first, *rest))
            alike[outcome.solver, (first if hopeless else outcome).verdict.fault].append(outcome)
    for (solver, fault), outcomes in alike.items():
        who = name if solver == OWN else f"{name}'s {solver}"
        solved = _solved(findings, solver)
        if step := outcomes[0].parting_step:
            right = ", ".join(_on_the_path(everyone, solver, step))
            others = f"{right} and the textbook" if right else "the textbook"
            yield f"{who} parts from {others} at step {step}: {fault}"
        elif len(solved) > 1 and all(one in outcomes for one in solved):
            yield f"{who} fails on {solved[0].kind}, and on every other problem: {fault}"
        else:
            yield f"{who} fails on {'; '.join(outcome.kind for outcome in outcomes)}: {fault}"


def _solved(findings: Findings, solver: str) -> list[ProblemResult]:
    return [one for one in findings.outcomes if one.solver == solver and one.problem != steps.NAME]


def _on_the_path(everyone: list[Findings], solver: str, step: int) -> Iterator[str]:
    """The backends that are still right at this step."""
    for findings in everyone:
        for outcome in findings.outcomes:
            followed = (outcome.solver, outcome.problem) == (solver, steps.NAME)
            if followed and (not outcome.verdict.fault or (outcome.parting_step or 0) > step):
                yield findings.subject.name


def failed(everyone: list[Findings]) -> list[str]:
    """The subjects whose faults fail the check. A peer's are only shown."""
    return [each.subject.name for each in everyone if each.faulty and each.subject.role != "peer"]


def conclusion(everyone: list[Findings]) -> str:
    outcomes = [outcome for findings in everyone for outcome in findings.outcomes]
    right = sum(not outcome.verdict.fault for outcome in outcomes)
    sentence = f"{right} of {len(outcomes)} results are right."
    if names := failed(everyone):
        return f"{sentence} Faults in: {', '.join(names)}."
    if any(findings.faulty for findings in everyone):
        return f"{sentence} The faults are all in peers, so the check passes."
    return sentence
