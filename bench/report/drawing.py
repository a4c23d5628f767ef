"""The few kinds of chart that a report is made of, with each backend in one colour."""

import math
from collections.abc import Iterable, Sequence
from itertools import cycle, pairwise
from typing import Any, NamedTuple

from linbench.bench.report.formatting import duration, rounded
from linbench.bench.report.overlay import Entry
from linbench.model.plots.saving import PALETTE

Row = dict[str, Any]
Spec = dict[str, Any]  # part of a Vega-Lite specification

_BACKENDS = ("numba", "torch", "jax", "numpy", "triton", "dask", "python")
_SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-left")
_DASHES = ([1, 0], [5, 3], [2, 2], [8, 3, 2, 3], [12, 4], [1, 5])
_PART_COLOURS = ("#d5d9de", "#9aa4af", "#5b6672", "#1c2128")
_POINT = {"type": "point", "filled": True, "size": 70, "opacity": 1}
_RULE = {"type": "rule", "strokeWidth": 2}
_PICK = {"name": "pick", "select": {"type": "point", "fields": ["backend"]}, "bind": "legend"}
_DIM_UNPICKED = {"condition": {"param": "pick", "value": 1}, "value": 0.12}
_TOOLTIP = [{"field": field, "type": "nominal"} for field in ("name", "size", "value")]
_TEXT = {"type": "text", "fontSize": 12, "color": "#1c2128"}


class Axis(NamedTuple):
    """A logarithmic axis. Its unit is "seconds", "times", "count" or "error"."""

    title: str
    unit: str

    def label(self, value: float) -> str:
        if self.unit == "seconds":
            return duration(value)
        if self.unit == "error":
            return f"1e{math.log10(value):.0f}" if value < 1 else rounded(value)
        if self.unit == "times":
            return f"{rounded(value)}×"
        scale, suffix = next(s for s in ((1e6, "M"), (1e3, "k"), (1, "")) if max(value, 1) >= s[0])
        return rounded(value / scale) + suffix

    def options(self, values: Sequence[float], most_ticks: int) -> dict[str, Any]:
        ticks = _ticks(values, self.unit == "count", most_ticks)
        labels = [self.label(tick) for tick in ticks]
        return {
            "title": self.title,
            "scale": {
                "type": "log",
                "domain": [min(*values, ticks[0]), max(*values, ticks[-1])],
                "nice": False,
                "padding": 10,
            },
            "axis": {
                "values": ticks,
                "labelExpr": f"{labels}[indexof({ticks}, datum.value)]",
                "labelFlush": False,
                "labelOverlap": False,
            },
        }


def _ticks(values: Sequence[float], exact: bool, most: int) -> list[float]:
    """The values themselves where they are few and well apart, or else round numbers."""
    distinct = sorted(set(values))
    low, high = distinct[0], distinct[-1]
    closest = min((b / a for a, b in pairwise(distinct)), default=math.inf)
    if exact and closest**most >= high / low:
        return distinct
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    steps = (1, 2, 5) if high / low < 30 else (1,)
    ticks = [float(f"{step}e{power}") for power in powers for step in steps]
    inside = [tick for tick in ticks if low / 1.5 <= tick <= high * 1.5]
    if len(inside) < 2:
        return sorted({max(t for t in ticks if t <= low), min(t for t in ticks if t > high)})
    return inside[:: math.ceil(len(inside) / most)]


def row(entry: Entry, value: str, **numbers: Any) -> Row:
    """One mark. `value` is the text that labels it."""
    device = entry.cell.device
    return {
        "backend": _key(entry.cell.backend),
        "place": _key(" · ".join(filter(None, [entry.origin, device]))),
        "name": _key(entry.name),
        "size": str(entry.size),
        "value": value,
        **numbers,
    }


def _key(name: str) -> str:
    # Vega looks categories up in plain objects, where a name such as "constructor" is taken.
    return f"{name} "


class Painter:
    """Draws charts in which a backend keeps its colour and shape, and a session its dashes."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        entries = [entry for entry in entries if entry.cell.status in ("ok", "wrong")]
        present = list(dict.fromkeys(entry.cell.backend for entry in entries))
        styles = zip(PALETTE, _SHAPES, strict=False)
        self.styles = {n: s for n, s in zip(_BACKENDS, styles, strict=True) if n in present}
        taken = dict(self.styles.values())
        spare = [
            c for c in (*PALETTE[len(_BACKENDS) :], *PALETTE[: len(_BACKENDS)]) if c not in taken
        ]
        others = [name for name in present if name not in self.styles]
        # A backend's colour is its own. Any other that comes round again has a new shape.
        for index, name in enumerate(others):
            lap, colour = divmod(index, len(spare))
            self.styles[name] = spare[colour], _SHAPES[(1 + colour + lap) % len(_SHAPES)]
        places = dict.fromkeys(row(entry, "")["place"] for entry in entries)
        self._dashes = dict(zip(places, cycle(_DASHES)))

    def _style(self, rows: list[Row], which: int, **options: Any) -> Spec:
        styles = {_key(name): style[which] for name, style in self.styles.items()}
        return _category("backend", rows, styles, **options)

    def lines(self, rows: list[Row], x: Axis, y: Axis) -> Spec:
        """Log-log lines through `x` and `y`, with bars from `low` to `high` if given.

        Rows that name a `solver` take their shape from it.
        """
        heights = [row[key] for row in rows for key in ("y", "low", "high") if key in row]
        at = {
            "x": _number("x", **x.options([row["x"] for row in rows], 6)),
            "y": _number("y", **y.options(heights, 8)),
        }
        coloured = at | {"color": self._style(rows, 0), "opacity": _DIM_UNPICKED}
        dash = _category("place", rows, self._dashes)
        dash["legend"]["symbolSize"] = 500
        if len(self._dashes) == 1:
            dash["legend"] = None
        named = dict.fromkeys(row["solver"] for row in rows if "solver" in row)
        solvers = dict(zip(named, cycle(_SHAPES)))
        shape = _category("solver", rows, solvers) if solvers else self._style(rows, 1)
        layers = [
            _layer({"type": "line"}, **coloured, strokeDash=dash, detail=_text("name")),
            _layer(_POINT, "!datum.midway", **coloured, shape=shape, tooltip=_TOOLTIP),
        ]
        if "low" in rows[0]:
            bar = {"y": _number("low", title=y.title), "y2": {"field": "high"}}
            layers.append(_layer(_RULE, **coloured | bar))
        layers[1]["params"] = [_PICK]
        return {"data": {"values": rows}, "layer": layers}

    def dots(self, rows: list[Row], x: Axis) -> Spec:
        """A labelled point for each name on a log axis, with a bar from `low` to `high`."""
        values = [row[key] for row in rows for key in ("low", "high")]
        at = {"y": _names(rows), "color": self._style(rows, 0, legend=None)}
        layers = [
            _layer(_RULE, **at, x=_number("low", **x.options(values, 4)), x2={"field": "high"}),
            _layer(_POINT, **at, x=_number("x", title=x.title), tooltip=_TOOLTIP),
        ]
        return _labelled(layers, rows, _number("high", title=x.title))

    def bars(self, rows: list[Row], title: str, end: float = 0.0) -> Spec:
        """A labelled bar for each name, from zero to `x`, on an axis that reaches `end`."""
        scale = {"domain": [0, max(end, *(row["x"] for row in rows)) or 1]}
        x = _number("x", title=title, scale=scale, axis={"tickCount": 4})
        colour = self._style(rows, 0, legend=None)
        bars = _layer({"type": "bar"}, x=x, y=_names(rows), color=colour, tooltip=_TOOLTIP)
        return _labelled([bars], rows, x)


def stacks(rows: list[Row], parts: Sequence[str], title: str) -> Spec:
    """Bars from `start` to `x` in a grey for each `part`, since colours stand for backends."""
    bars = _layer(
        {"type": "bar"},
        x=_number("start", title=title, axis={"tickCount": 4, "format": "~f"}),
        x2={"field": "x"},
        y=_names(rows),
        color=_category("part", rows, dict(zip(parts, _PART_COLOURS, strict=True))),
        tooltip=[_text("name"), _text("part"), _text("time")],
    )
    return _labelled([bars], rows, _number("x", title=title))


def _layer(mark: Spec, only: str = "", /, **encoding: Any) -> Spec:
    return {"mark": mark, "encoding": encoding, "transform": [{"filter": only}] if only else []}


def _number(field: str, **options: Any) -> Spec:
    return {"field": field, "type": "quantitative", **options}


def _text(field: str, **options: Any) -> Spec:
    return {"field": field, "type": "nominal", **options}


def _category(field: str, rows: list[Row], styles: Spec, **options: Any) -> Spec:
    """A channel that gives each value its style, with a legend that fits on a phone."""
    used = {row[field] for row in rows}
    names = [name for name in styles if name in used]
    label = min(6 * max(map(len, names)), 240)
    one_line = sum(6 * len(name) + 16 for name in names) <= 270
    columns = len(names) if one_line else 270 // (label + 16)
    legend = {"labelLimit": 240, "columns": columns, "symbolOpacity": 1}
    scale = {"domain": names, "range": [styles[name] for name in names]}
    return _text(field, title=None, scale=scale, **{"legend": legend} | options)


def _names(rows: list[Row]) -> Spec:
    names = list(dict.fromkeys(row["name"] for row in rows))
    axis = {"title": None, "ticks": False, "labelLimit": 130, "labelPadding": 6}
    return _text("name", scale={"domain": names, "paddingInner": 0.25}, axis=axis)


def _labelled(layers: list[Spec], rows: list[Row], end: Spec) -> Spec:
    labels = _layer(_TEXT | {"align": "left", "dx": 7}, x=end, y=_names(rows), text=_text("value"))
    height = 24 * len({row["name"] for row in rows})
    return {"data": {"values": rows}, "layer": [*layers, labels], "height": height}
