"""A history of commits as a page: time and correctness against commits."""

from markupsafe import Markup

from linbench.bench.analysis.compare import FAILURES
from linbench.bench.analysis.history import History, Point
from linbench.bench.analysis.ranking import grouped, is_ranked
from linbench.bench.report import history as text
from linbench.bench.report.drawing import Row, Spec
from linbench.bench.report.formatting import digits, duration
from linbench.bench.report.page import templates
from linbench.model.plots import saving as charts

_ALARM = charts.PALETTE[1]
_COLOURS = [colour for colour in charts.PALETTE if colour != _ALARM]
_TOOLTIP = [{"field": name, "type": "nominal"} for name in ("commit", "name", "value", "result")]
_UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6}


def html(history: History) -> bytes:
    environment = templates()
    *findings, conclusion = text.summary(history)
    body = environment.get_template("history.jinja").render(
        span=f"{history.commits[0].short}..{history.commits[-1].short}",
        found={"Verdict": [conclusion, *findings]},
        caution=None if history.outcome == "passed" else "Verdict",
        figures=charts.grid(figures(history)),
        table=text.table(history),
    )
    style = environment.get_template("report.css").render()
    return charts.page("linbench history", Markup(body), style)


def figures(history: History) -> list[charts.Figure]:
    labels, found = text.Labels(history), []
    for work, points in grouped(history.points, labels.work).items():
        longest = max(point.seconds or 0 for point in points)
        unit = next((unit for unit, scale in _UNITS.items() if longest >= scale), "µs")
        times = [_time_row(point, labels, _UNITS[unit]) for point in points]
        right = [_digits_row(point, labels) for point in points]
        found += [
            charts.Figure(
                f"Time, {work}",
                _chart(history, times, f"time ({unit})", {"zero": True}),
                "A ring marks a slowdown, and a band a commit with no right answer.",
            ),
            charts.Figure(
                f"Correctness, {work}",
                _chart(history, right, "correct digits", {"domain": [0, 16]}),
                "The digits that theta shares with the reference, in the worst call.",
            ),
        ]
    return found


def _row(point: Point, labels: text.Labels, y: float | None, value: str) -> Row:
    cell = point.cell
    return {
        "id": point.commit.short,
        "commit": f"{point.commit.short} {point.commit.subject}",
        "name": f"{labels.name(point)} ",  # Vega reserves such names as "constructor"
        "y": y,
        "value": value,
        "result": ": ".join(filter(None, [text.result(point), cell.reason])),
        "broken": not is_ranked(cell) and cell.status != "skipped",
    }


def _time_row(point: Point, labels: text.Labels, unit: float) -> Row:
    if not point.seconds:
        return _row(point, labels, None, "no time")
    row = _row(point, labels, point.seconds / unit, duration(point.seconds))
    return row | {"blamed": point.outcome in FAILURES}


def _digits_row(point: Point, labels: text.Labels) -> Row:
    if point.cell.status == "skipped":
        return _row(point, labels, None, "not run")
    return _row(point, labels, digits(point.cell), f"{digits(point.cell):g} digits")


def _chart(history: History, rows: list[Row], title: str, scale: Spec) -> Spec:
    commits = {
        "field": "id",
        "type": "ordinal",
        "title": "commit",
        "scale": {"type": "band", "domain": [commit.short for commit in history.commits]},
        "axis": {"labelAngle": -45, "labelOverlap": True},
    }
    y = {"field": "y", "type": "quantitative", "title": title, "scale": scale}
    names = list(dict.fromkeys(row["name"] for row in rows))
    colour = {"field": "name", "title": None, "scale": {"domain": names, "range": _COLOURS}}
    place = {"x": commits | {"bandPosition": 0.5}, "y": y}
    band = {"type": "rect", "color": _ALARM, "opacity": 0.2}
    ring = {"type": "point", "color": _ALARM, "size": 260, "strokeWidth": 2.5, "opacity": 1}
    dot = {"type": "point", "filled": True, "size": 60, "opacity": 1}
    layers = [
        (band, [row for row in rows if row["broken"]], {"x": commits, "tooltip": _TOOLTIP}),
        ({"type": "line", "invalid": "break-paths-show-domains"}, rows, place | {"color": colour}),
        (ring, [row for row in rows if row.get("blamed")], place),
        (dot, rows, place | {"color": colour, "tooltip": _TOOLTIP}),
    ]
    return {
        "layer": [
            {"data": {"values": values}, "mark": mark, "encoding": encoding}
            for mark, values, encoding in layers
            if values
        ]
    }
