"""Charts of one view's accuracy and speed."""

from collections.abc import Iterator

from linbench.bench.analysis.ranking import group_of, grouped, is_ranked
from linbench.bench.report import payback
from linbench.bench.report.contests import sweeps
from linbench.bench.report.drawing import Axis, Painter, Row, row
from linbench.bench.report.duels import lead
from linbench.bench.report.formatting import digits, duration, factor, interval, listing
from linbench.bench.report.labels import MODES, Names, Size, parallelism
from linbench.bench.report.overlay import FASTEST, Entry, View
from linbench.bench.sessions.record import Mode
from linbench.model.plots.saving import Figure

_BASELINES = {"python": "pure Python", "numpy": "numpy"}
_TIME = {"converge": Axis("time to fit", "seconds"), "epochs": Axis("time per epoch", "seconds")}
_MOST_LINES = 10


def _point(entry: Entry, name: Names, axis: str, **numbers: float) -> Row:
    seconds, low, high = entry.timing
    text = ", ".join(
        filter(None, [f"{duration(seconds)} ({interval(entry.timing)})", name.details(entry.cell)])
    )
    return row(entry, text, **{axis: seconds}, low=low, high=high, **numbers)


def _panels(title: str, rows: list[Row]) -> dict[str, list[Row]]:
    """Too many lines for one chart are split in two, with the user's own in both."""
    kinds = {row["kind"] for row in rows}
    if len({row["backend"] for row in rows}) <= _MOST_LINES or not kinds >= {"backend", "peer"}:
        return {title: rows}
    return {
        f"{title}: backends": [row for row in rows if row["kind"] != "peer"],
        f"{title}: ready-made solvers": [row for row in rows if row["kind"] != "backend"],
    }


def _work(mode: Mode, entries: list[Entry]) -> str:
    return MODES[mode] if mode == "converge" else f"{MODES[mode]} of {entries[0].cell.solver}"


def agreement(view: View, painter: Painter) -> Iterator[Figure]:
    notes = {
        "converge": "Against the reference solution, at the worst size.",
        "epochs": "Against textbook steps, at the worst size.",
    }
    answered = (e for e in view.entries if e.cell.status in ("ok", "wrong"))
    by_mode = grouped(answered, lambda entry: entry.cell.mode)
    for mode in filter(by_mode.__contains__, MODES):
        rows = []
        for entries in grouped(by_mode[mode], lambda entry: entry.name).values():
            worst = min(entries, key=lambda entry: (entry.cell.status == "ok", digits(entry.cell)))
            text = f"{digits(worst.cell):g}" + (" (wrong)" if worst.cell.status == "wrong" else "")
            rows.append(row(worst, text, x=digits(worst.cell)))
        chart = painter.bars(rows, "correct digits", end=16)
        yield Figure(f"Digits of agreement, {MODES[mode]}", chart, notes[mode])


def time_taken(view: View, painter: Painter) -> Iterator[Figure]:
    timed = {mode: view.timed(mode) for mode in MODES}
    sizes = sorted({entry.size for entries in timed.values() for entry in entries})
    lines, name = sweeps(sizes), Names(entry.cell for entry in view.entries)
    chosen = any(any(name.counts(entry.cell)) for entry in view.entries)
    best = " Each is at its fastest thread or worker count." if chosen else ""
    for sweep in lines:
        note = f"With {sweep.fixed}. Lower is faster.{view.only(sweep.sizes[0])}"
        for mode, entries in timed.items():
            on_line = [entry for entry in entries if entry.size in sweep.sizes]
            if points := [_point(e, name, "y", x=getattr(e.size, sweep.axis)) for e in on_line]:
                title = f"Time against {sweep.axis}, {_work(mode, entries)}"
                for caption, rows in _panels(title, points).items():
                    chart = painter.lines(rows, Axis(sweep.axis, "count"), _TIME[mode])
                    yield Figure(caption, chart, f"{note}{best}")
    for size in (size for size in sizes if not any(size in line.sizes for line in lines)):
        for mode, entries in timed.items():
            at_size = sorted((e for e in entries if e.size == size), key=lambda e: e.timing)
            if rows := [_point(entry, name, "x") for entry in at_size]:
                title = f"Time at {size}, {_work(mode, entries)}"
                yield Figure(title, painter.dots(rows, _TIME[mode]), f"Left is faster.{best}")


def _gain(entry: Entry, base: Entry, axis: str, **numbers: float) -> Row:
    if entry.cell is base.cell:
        return row(entry, "1×", **{axis: 1}, low=1, high=1, **numbers)
    gain = lead(entry.cell, base.cell)
    # The interval of a single process can be so wide that it would press every line flat.
    low, high = max(gain.low, gain.value / 10), min(gain.high, gain.value * 10)
    return row(entry, factor(gain), **{axis: gain.value}, low=low, high=high, **numbers)


def speed_up(view: View, painter: Painter) -> Iterator[Figure]:
    for baseline, name in _BASELINES.items():
        axis = Axis(f"speed-up over {baseline}", "times")
        for mode in MODES:
            timed = view.timed(mode)
            pairs = [
                (entry, base)
                for entries in grouped(timed, lambda e: (e.origin, group_of(e.cell))).values()
                for base in entries
                if base.cell.backend == baseline
                for entry in entries
                # Pure Python's line would press all the others flat.
                if entry is base or not entry.cell.traits.interpreted
            ]
            if not (sizes := {entry.size for entry, base in pairs if entry is not base}):
                continue
            title = f"Speed-up over {name}, {_work(mode, timed)}"
            if lines := sweeps(sizes):
                along, on_line = lines[0]
                gains = [
                    _gain(entry, base, "y", x=getattr(entry.size, along))
                    for entry, base in pairs
                    if entry.size in on_line
                ]
                for caption, rows in _panels(title, gains).items():
                    chart = painter.lines(rows, Axis(along, "count"), axis)
                    note = f"With {lines[0].fixed}. Higher is faster.{view.only(on_line[0])}"
                    yield Figure(caption, chart, note)
            else:
                rows = [_gain(e, base, "x") for e, base in pairs if e.size == max(sizes)]
                rows.sort(key=lambda row: -row["x"])
                note = f"At {max(sizes)}.{view.only(max(sizes))}"
                yield Figure(title, painter.dots(rows, axis), note)


def _descent(entry: Entry, **labels: str) -> list[Row]:
    """Error against time: a trace, or the one point of a solver that leaves none."""
    cell = entry.cell
    points = [(seconds, error) for seconds, _, error in cell.trace if seconds > 0]
    rows = [
        row(entry, f"{error:.1e} after {duration(seconds)}", x=seconds, y=max(error, 1e-16))
        | {"midway": True, "name": f"{entry.name} ({cell.solver})", **labels}
        for seconds, error in points or [(entry.timing.seconds, cell.theta_error or 0.0)]
    ]
    rows[-1]["midway"] = False
    return rows


def _busiest(entries: list[Entry]) -> tuple[Size, list[Entry]]:
    """The largest of the sizes with the most entries."""
    return max(grouped(entries, lambda e: e.size).items(), key=lambda at: (len(at[1]), at[0]))


def _error_figure(title: str, view: View, size: Size, rows: list[Row], painter: Painter) -> Figure:
    chart = painter.lines(rows, Axis("time", "seconds"), Axis("error of theta", "error"))
    return Figure(title, chart, f"At {size}.{view.only(size)} A mark shows where each run ended.")


def error(view: View, painter: Painter) -> Iterator[Figure]:
    if entries := view.timed("converge"):
        size, at_size = _busiest(entries)
        points = [point for entry in at_size for point in _descent(entry)]
        for title, rows in _panels(f"Error against time, {view.title}", points).items():
            yield _error_figure(title, view, size, rows, painter)


def solver_race(views: list[View], painter: Painter) -> list[Figure]:
    """Every solver's descent on its fastest backend, in one chart for each dtype."""
    fits = (e for view in views for e in view.timed("converge") if e.cell.kind == "backend")
    figures = []
    for dtype, entries in grouped(fits, lambda entry: entry.cell.dtype).items():
        by_work = grouped(entries, lambda entry: (entry.size, entry.cell.solver)).values()
        size, best = _busiest([min(alike, key=lambda e: e.timing) for alike in by_work])
        if len(best) > 1:
            rows = [point for entry in best for point in _descent(entry, solver=entry.cell.solver)]
            title = f"Each solver on its fastest backend, {dtype}"
            figures.append(_error_figure(title, View(FASTEST, dtype, entries), size, rows, painter))
    return figures


def _scaling_runs(entries: list[Entry], unit: str) -> Iterator[list[Entry]]:
    for alike in grouped(entries, lambda entry: entry.origin).values():
        for cells in payback.scaling_runs([entry.cell for entry in alike], unit):
            yield [alike[0]._replace(cell=cell) for cell in cells]


def scaling(view: View, painter: Painter) -> Iterator[Figure]:
    ranked = [entry for entry in view.entries if is_ranked(entry.cell)]
    for unit in payback.UNITS:
        for mode, entries in grouped(ranked, lambda entry: entry.cell.mode).items():
            rows = [
                _gain(entry, run[0], "y", x=parallelism(entry.cell)[unit])
                for run in _scaling_runs(entries, unit)
                for entry in run
            ]
            if rows:
                chart = painter.lines(rows, Axis(f"{unit}s", "count"), Axis("speed-up", "times"))
                note = f"At {listing(row['size'] for row in rows)}, over each one's lowest count."
                yield Figure(f"Speed-up against {unit}s, {MODES[mode]}", chart, note)
