"""What a session found, in plain sentences. Needs no chart library."""

from collections.abc import Iterator

from linbench.bench.analysis.pairing import tail
from linbench.bench.analysis.ranking import grouped, is_ranked
from linbench.bench.report import advice, payback
from linbench.bench.report.contests import Contest, contests, headlines, precedence
from linbench.bench.report.formatting import count, digits, listing
from linbench.bench.report.labels import implementation, role, size_of
from linbench.bench.sessions.record import Cell, Session, Status

Findings = dict[str, list[str]]  # sentences under their headings

CAUTION = "Take care"
TUNING = "What hand-tuning gains"
PEERS = "Ready-made solvers"
COMPILATION = "When compilation pays"
GPU = "When the GPU pays"
SCALING = "More threads and workers"
AGREEMENT = "Agreement"


def verdict(session: Session) -> list[str]:
    """Which implementation to use at which size, and what starting it costs."""
    return lines(findings(session))


def lines(found: Findings) -> list[str]:
    return [
        line
        for heading, sentences in found.items()
        for line in (heading, *(f"  {sentence}" for sentence in sentences))
    ]


def findings(session: Session) -> Findings:
    """What a user acts on. It speaks of the session's most usual work."""
    found = contests(session.cells)
    parts = {CAUTION: list(_cautions(session)), **_contenders(found, session)}
    for main in headlines(found)[:1]:
        ordinary = ", ordinarily written," if main.of_role("ordinary backend").cells else ""
        parts |= {
            f"Which library{ordinary} is fastest for {main.work}": list(advice.choice(main)),
            TUNING: list(advice.tuning(main)),
            PEERS: list(advice.peers(main)),
            COMPILATION: payback.compilation(main, session.cells),
            GPU: payback.gpu(found),
            SCALING: payback.scaling(main),
        }
    return _filled(parts | {AGREEMENT: _agreement(session)})


def further_findings(session: Session) -> Findings:
    """Where the lead changes hands, and the same questions for other dtypes and for an epoch."""
    parts = {}
    for position, contest in enumerate(headlines(contests(session.cells))):
        crossovers = list(advice.crossovers(contest))
        if position == 0:
            parts["Where the lead changes hands"] = crossovers
        else:
            answers = (advice.choice, advice.tuning, advice.peers)
            parts[contest.title] = [s for answer in answers for s in answer(contest)] + crossovers
    return _filled(parts)


def _filled(parts: Findings) -> Findings:
    return {heading: sentences for heading, sentences in parts.items() if sentences}


def _contenders(found: list[Contest], session: Session) -> Findings:
    """Each one's standing in the first whole fit and the first epoch that it took part in."""
    entered = [(cell, one) for one in found for cell in one.ranked if role(cell) == "contender"]
    by_name = grouped(entered, lambda entry: implementation(entry[0]))
    sentences = [
        advice.standing(contest, cell)
        for own in by_name.values()
        for (cell, contest), *_ in grouped(own, lambda entry: entry[1].mode).values()
    ]
    methods = {name: one.steps for name, one in session.contenders.items() if one.steps}
    for text, names in grouped(methods, methods.__getitem__).items():
        sentences.append(f"{'Each of ' * (len(names) > 1)}{listing(names)} {text}.")
    return {"Your function" + "s" * (len({*by_name, *methods}) > 1): sentences}


def _cautions(session: Session) -> Iterator[str]:
    if not any(map(is_ranked, session.cells)):
        yield "No result was verified and timed, so nothing is ranked."
    if not session.finished:
        left = f", with {count(len(session.pending), 'cell')} to go" if session.pending else ""
        yield f"The session is unfinished{left}: `linbench run --resume` finishes it."
    if session.noisy:
        yield "The machine was too noisy to rank on: run again when it is quiet."
    if left_out := sum(c.status == "skipped" and "budget" in c.flags for c in session.cells):
        total = count(len(session.cells) + len(session.pending), "cell")
        reached = {c.backend for c in session.cells if c.status != "skipped"}
        missed = [c.backend for c in session.cells if "budget" in c.flags and c.kind != "contender"]
        names = listing(name for name in missed if name not in reached)
        total += f", with all those of {names}" if names else ""
        yield f"The budget left out {left_out:,} of {total}: a larger --budget measures more."
    uneven = [c for c in session.cells if is_ranked(c) and c.kind == "contender" and _uneven(c)]
    for name, own in grouped(uneven, implementation).items():
        yield (
            f"{name} has slow calls now and then: its mean time is up to "
            f"{max(map(tail, own)):.1f}× the median, by which it is ranked."
        )
    for name in session.unmeasured:
        reason = next(cell.reason for cell in session.cells if cell.backend == name)
        yield f"{name} was never measured: {reason}."
    troubles: dict[Status, str] = {
        "wrong": "gave a wrong answer",
        "diverged": "diverged",
        "failed": "failed",
        "timeout": "ran out of time",
        "ok": "seemed faster than the machine allows",
    }
    unranked = grouped((c for c in session.cells if not is_ranked(c)), lambda cell: cell.status)
    for status, what in troubles.items():
        if cells := unranked.get(status):
            who = listing(map(implementation, cells))
            yield f"{who} {what} in {count(len(cells), 'cell')}, left unranked."
    diagnosed = (cell for cell in session.cells if cell.kind == "contender" and cell.cause)
    for name, (first, *_) in grouped(diagnosed, implementation).items():
        yield f"{name} at {size_of(first)}: {first.reason.rstrip('.')}."


def _uneven(cell: Cell) -> bool:
    """With few processes, the machine's own stalls would look the same."""
    return len(cell.processes) > 2 and tail(cell) > 1.5


def _agreement(session: Session) -> list[str]:
    ranked = sorted(filter(is_ranked, session.cells), key=lambda c: precedence(c.solver, c.dtype))
    by_predictions = [cell for cell in ranked if "predictions" in cell.flags]
    by_theta = [cell for cell in ranked if "predictions" not in cell.flags]
    other = "other " * bool(by_predictions)
    claims = {
        "Where the data does not determine theta, whole fits' predictions match": by_predictions,
        f"Every {other}ranked theta matches its reference": by_theta,
    }
    return [f"{claim} to at least {_fewest_digits(c)}." for claim, c in claims.items() if c]


def _fewest_digits(cells: list[Cell]) -> str:
    kinds = grouped(cells, lambda c: f"{c.dtype} by {c.solver}" if c.method.loose_tol else c.dtype)
    return listing(f"{count(int(min(map(digits, c))), 'digit')} in {k}" for k, c in kinds.items())
