"""Predicting a cell's time from cells already measured, to skip what would take far too long."""

from functools import cache
from timeit import repeat

from linbench.bench.oracle import textbook
from linbench.bench.run.settings import SessionSettings
from linbench.bench.sessions.record import Cell

_FULL_CLUSTER_SECONDS = 1.0


def reason_to_skip(cell: Cell, measured: list[Cell], settings: SessionSettings) -> str | None:
    smaller = sorted((one for one in measured if _is_smaller(one, cell)), key=_work)
    for one in smaller:
        if one.status == "timeout" and one.rows <= cell.rows and one.features <= cell.features:
            return f"predicted to time out, as it did at {one.rows}x{one.features}"
        # With ample rows, more of them do not lessen the epochs that a contender needs.
        ample = one.features == cell.features and one.rows >= 100 * one.features
        if one.kind == "contender" and "predicted" in one.flags and ample:
            return f"predicted to take too long, as at {one.rows}x{one.features}"
    timed = [one for one in smaller if one.seconds]
    # Half the timeout, because a prediction that falls short would fail the session.
    limit, option = settings.timeout / 2, "half of --timeout"
    if cell.traits.interpreted and settings.python_limit < limit:
        limit, option = settings.python_limit, "--python-limit"
    # On a cluster each epoch is a round trip, which would make these cells most of the session.
    stepwise = cell.mode == "converge" and cell.method.reads_rows
    if settings.preset == "full" and cell.traits.clustered and stepwise:
        limit, option = min((limit, option), (_FULL_CLUSTER_SECONDS, "the full preset's limit"))
    seconds, basis = _predict(cell, timed, measured)
    if seconds > limit:
        return (
            f"predicted from {basis} to take {seconds:,.1f} s a call, over {option} ({limit:g} s)"
        )
    return None


def _work(cell: Cell) -> int:
    width = cell.features + 1
    squared = cell.traits.interpreted and not cell.method.reads_rows
    return cell.rows * width * (width + 8 if squared else 1)


def _is_smaller(one: Cell, cell: Cell) -> bool:
    same = one.key._replace(rows=cell.rows, features=cell.features) == cell.key
    return same and _work(one) < _work(cell)


def _extrapolated(cell: Cell, timed: list[Cell]) -> float:
    """The line through the two largest sizes, once size and not overhead sets the time."""
    alike = [one for one in timed if one.features == cell.features]
    if len(alike) < 2:
        return 0.0
    small, large = alike[-2:]
    before, after = small.seconds or 0.0, large.seconds or 0.0
    if after < 2 * before:
        return 0.0
    return after + (after - before) * (cell.rows - large.rows) / (large.rows - small.rows)


def _predict(cell: Cell, timed: list[Cell], measured: list[Cell]) -> tuple[float, str]:
    """Seconds for one call, and what they rest on. All backends need the same epochs."""
    stepped = [one for one in measured if one.key == cell.key._replace(mode="epochs")]
    converged = [
        one.epochs
        for one in measured
        if one.epochs and one.status == "ok" and one.key[:6] == cell.key[:6]
    ]
    if cell.method.reads_rows and converged and stepped and stepped[0].seconds:
        return stepped[0].seconds / (stepped[0].epochs or 1) * converged[0], "its time for an epoch"
    if not cell.traits.interpreted:
        return _extrapolated(cell, timed), "smaller sizes"
    # Pure Python has no overhead to speak of: its time is in proportion to the work.
    if timed:
        return (timed[-1].seconds or 0) * _work(cell) / _work(timed[-1]), "smaller sizes"
    passes = 1
    if cell.method.reads_rows:
        fixed = textbook.statement(cell.solver).timed
        passes = 2 * (converged[0] if converged else fixed.epochs if fixed else cell.features + 1)
    return passes * _work(cell) * _multiply_add_seconds(), "the interpreter's speed"


@cache
def _multiply_add_seconds() -> float:
    values = [1.5] * 10_000
    return min(repeat(lambda: sum(value * value for value in values), number=1)) / len(values)
