"""The check's findings as tables of digits and as sentences."""

import re
from collections import defaultdict
from collections.abc import Iterator

from linbench.bench.analysis.ranking import grouped
from linbench.bench.check import steps
from linbench.bench.check.examiner import Findings, ProblemResult
from linbench.bench.report.formatting import count, listing
from linbench.bench.report.tables import TextTable
from linbench.bench.sessions.record import OWN, method_of

LEGEND = (
    "Correct digits in the worst coefficient. ! marks a fault, and - a problem not tried. "
    "p marks digits of the predictions, judged where many thetas are right."
)
_MILDER = {
    "not converged": "has not converged",
    "diverged": "diverges",
    "float32": "loses digits",
    "loses digits": "loses digits",
}
_EXCUSED = "~ marks a descent's shortfall on hard data, which does not fail the check."


def legend(everyone: list[Findings]) -> str:
    excused = any(result.excused for findings in everyone for result in findings.results)
    return f"{LEGEND} {_EXCUSED}" if excused else LEGEND


def tables(everyone: list[Findings]) -> list[TextTable]:
    """One table for each solver. Peers and contenders stand beside the direct one."""
    fullest_first = sorted(everyone, key=lambda findings: len(findings.results), reverse=True)
    ran = (one.solver for findings in fullest_first for one in findings.results)
    solvers = [solver for solver in dict.fromkeys(ran) if solver != OWN]
    direct = next((solver for solver in solvers if not method_of(solver).iterative), OWN)
    cells: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for findings in everyone:
        for result in findings.results:
            table = cells[direct if result.solver == OWN else result.solver]
            table.setdefault(findings.entrant.name, {})[result.problem] = _cell(result)
    corners = {OWN: "problem"} | {solver: solver for solver in solvers}
    return [_table(corner, cells[solver]) for solver, corner in corners.items() if solver in cells]


def _table(corner: str, columns: dict[str, dict[str, str]]) -> TextTable:
    fullest_first = sorted(columns.values(), key=len, reverse=True)
    problems = dict.fromkeys(problem for column in fullest_first for problem in column)
    rows = [[name, *(column.get(name, "-") for column in columns.values())] for name in problems]
    return TextTable("", [corner, *columns], rows)


def _cell(result: ProblemResult) -> str:
    verdict = result.verdict
    mark = "~" if result.excused else "!" * bool(verdict.fault)
    if verdict.digits is None:
        return f"failed{mark}"
    # Rounded down, so that a result just under a bar never seems to reach it.
    digits = int(verdict.digits * 10) / 10
    return f"{digits:.1f}{'p' if verdict.by_predictions else ''}{mark}"


def faults(findings: Findings, everyone: list[Findings]) -> Iterator[str]:
    """A sentence for each of the entrant's faults, those with the same cause together."""
    name = findings.entrant.name
    if findings.load_fault:
        yield f"{name} could not be loaded: {findings.load_fault}"
    if findings.entrant.users_code:
        yield from _of_a_contender(findings)
        return
    alike: dict[tuple[str, str], list[ProblemResult]] = defaultdict(list)
    for result in findings.results:
        if result.verdict.fault:
            # A solver that is never right has one fault, whose plainest case says the most.
            first, *rest = _solved(findings, result.solver) or [result]
            hopeless = result in rest and all(one.verdict.fault for one in (first, *rest))
            alike[result.solver, (first if hopeless else result).verdict.fault].append(result)
    for (solver, fault), results in alike.items():
        who = name if solver == OWN else f"{name}'s {solver}"
        solved = _solved(findings, solver)
        if step := results[0].parting_step:
            right = ", ".join(_on_the_path(everyone, solver, step))
            others = f"{right} and the textbook" if right else "the textbook"
            yield f"{who} parts from {others} at step {step}: {fault}"
        elif len(solved) > 1 and all(one in results for one in solved):
            yield f"{who} fails on {solved[0].kind}, and on every other problem: {fault}"
        else:
            yield f"{who} fails on {'; '.join(result.kind for result in results)}: {fault}"


def standing(findings: Findings) -> str:
    """How a contender steps, and whether its trouble is with ordinary data or only with hard."""
    name, results = findings.entrant.name, findings.results
    if not findings.entrant.users_code or not results:
        return ""
    ordinary, hard = ([one for one in results if one.hard is hard] for hard in (False, True))
    missed = [one for one in hard if one.diagnosis]
    what = "loses digits" if any(one.verdict.digits is not None for one in missed) else "fails"
    on_hard = f"{what} on hard data ({len(missed)} of {count(len(hard), 'problem')})"
    if causes := {one.diagnosis.cause for one in ordinary if one.diagnosis}:
        wrong = _MILDER.get(causes.pop()) if len(causes) == 1 else None
        text = f"{wrong or 'is wrong'} on ordinary data"
    elif missed:
        text = f"is right on ordinary data, but {on_hard}" if ordinary else on_hard
    else:
        text = f"is right on {listing(['ordinary'] * bool(ordinary) + ['hard'] * bool(hard))} data"
    return f"{name} {text}." + (f" It {findings.method}." if findings.method else "")


def explanation(result: ProblemResult) -> str:
    """Its cause, what to do about it and what was measured; empty if it has no fault."""
    fault, found = result.verdict.fault, result.diagnosis
    if not found or fault.startswith(found.cause):
        return fault
    return found.with_fault(fault)


def _of_a_contender(findings: Findings) -> Iterator[str]:
    """While it is wrong on ordinary data, the hard problems have nothing to add."""
    name, wrong = findings.entrant.name, [one for one in findings.results if one.diagnosis]
    shown = [one for one in wrong if not one.hard] or wrong

    def likeness(result: ProblemResult) -> str:
        cause, advice = result.diagnosis or ("", "")
        told = advice or result.verdict.fault * (result.verdict.digits is None)
        return cause + re.sub(r"-?\d[\d.,e+-]*", "", told)

    for first, *rest in grouped(shown, likeness).values():
        verb = "falls short" if first.excused else "fails"
        also = f" Likewise on {'; '.join(one.kind for one in rest)}." if rest else ""
        yield f"{name} {verb} on {first.kind}: {explanation(first)}{'.' * bool(rest)}{also}"
    right = [one.problem for one in findings.results if not one.diagnosis]
    if wrong and right == ["one feature"] and all(one.verdict.digits is None for one in wrong):
        yield f"{name} fits only a single feature: if that is meant, give --problems one-feature"
    elif left := len(wrong) - len(shown):
        yield f"{name} also fails on {count(left, 'hard problem')}: mend the above first"


def _solved(findings: Findings, solver: str) -> list[ProblemResult]:
    return [one for one in findings.results if one.solver == solver and one.problem != steps.NAME]


def _on_the_path(everyone: list[Findings], solver: str, step: int) -> Iterator[str]:
    """The backends that are still right at this step."""
    for findings in everyone:
        for result in findings.results:
            followed = (result.solver, result.problem) == (solver, steps.NAME)
            if followed and (not result.verdict.fault or (result.parting_step or 0) > step):
                yield findings.entrant.name


def failed(everyone: list[Findings]) -> list[str]:
    """The entrants whose faults fail the check. A peer's are only shown."""
    return [each.entrant.name for each in everyone if each.faulty and each.entrant.can_fail]


def conclusion(everyone: list[Findings]) -> str:
    results = [result for findings in everyone for result in findings.results]
    right = sum(not result.verdict.fault for result in results)
    sentence = f"{right} of {len(results)} results are right."
    if names := failed(everyone):
        return f"{sentence} Faults in: {', '.join(names)}."
    if any(result.excused for result in results):
        return f"{sentence} A descent need not be right on hard data, so the check passes."
    if any(findings.faulty for findings in everyone):
        return f"{sentence} The faults are all in peers, so the check passes."
    return sentence
