"""The few kinds of chart that a report is made of, with each backend in one colour."""

import math
from collections.abc import Iterable, Sequence
from itertools import cycle, pairwise
from typing import Any, NamedTuple

from linbench.bench.report.formatting import duration, rounded
from linbench.bench.report.labels import implementation
from linbench.bench.report.overlay import Entry
from linbench.model.plots.saving import GREYS, INK, PALETTE

Row = dict[str, Any]
Spec = dict[str, Any]  # part of a Vega-Lite specification

_SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-left")
_STAR = "M0,-1.2L.3,-.4L1.15,-.37L.48,.16L.7,.97L0,.5L-.7,.97L-.48,.16L-1.15,-.37L-.3,-.4Z"
_BACKENDS = {
    "numba": (PALETTE[0], "circle"),
    "torch": (PALETTE[1], "square"),
    "jax": (PALETTE[2], "triangle-up"),
    "numpy": (PALETTE[3], "diamond"),
    "triton": (PALETTE[4], "triangle-down"),
    "dask": (PALETTE[5], "cross"),
    "python": (PALETTE[6], "triangle-left"),
    "numba-loops": (PALETTE[13], "triangle-right"),
    "torch-compile": (PALETTE[12], _STAR),
}
_DASHES = ([1, 0], [5, 3], [2, 2], [8, 3, 2, 3], [12, 4], [1, 5])
_POINT = {"type": "point", "filled": True, "size": 70, "opacity": 1}
_BAR = {"type": "bar", "height": 11}
_RULE = {"type": "rule", "strokeWidth": 2}
_PICK = {"name": "pick", "select": {"type": "point", "fields": ["backend"]}, "bind": "legend"}
_DIM_UNPICKED = {"condition": {"param": "pick", "value": 1}, "value": 0.12}
_TOOLTIP = [{"field": field, "type": "nominal"} for field in ("name", "size", "value")]
_TEXT = {"type": "text", "fontSize": 12, "color": INK, "baseline": "bottom", "dy": -8}
_LONGEST_NAME = 32  # characters of a label, which leaves a phone room for a value
_LEGEND_WIDTH = 250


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
        "label": " · ".join(filter(None, [_short(implementation(entry.cell)), entry.origin])),
        "session": _key(entry.origin),
        "kind": entry.cell.kind,
        "size": str(entry.size),
        "value": value,
        **numbers,
    }


def _short(name: str) -> str:
    """Functions' names tend to differ at their ends, so a long one loses its middle."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _key(name: str) -> str:
    # Vega looks categories up in plain objects, where a name such as "constructor" is taken.
    return f"{name} "


class Painter:
    """Draws charts in which a backend keeps its colour and shape, and a session its dashes
    and its shade.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        entries = [entry for entry in entries if entry.cell.status in ("ok", "wrong")]
        yours_first = sorted(entries, key=lambda entry: entry.cell.kind != "contender")
        present = list(dict.fromkeys(entry.cell.backend for entry in yours_first))
        self.styles = {name: style for name, style in _BACKENDS.items() if name in present}
        taken, owned = dict(self.styles.values()), dict(_BACKENDS.values())
        spare = sorted((c for c in PALETTE if c not in taken), key=owned.__contains__)
        others = [name for name in present if name not in self.styles]
        # A backend's colour is its own. Any other that comes round again has a new shape.
        for index, name in enumerate(others):
            lap, colour = divmod(index, len(spare))
            self.styles[name] = spare[colour], _SHAPES[(1 + colour + lap) % len(_SHAPES)]
        places = dict.fromkeys(row(entry, "")["place"] for entry in entries)
        self._dashes = dict(zip(places, cycle(_DASHES)))
        origins = list(dict.fromkeys(_key(entry.origin) for entry in entries))
        steps = max(1, len(origins) - 1)
        self._shades = {origin: 1 - 0.75 * at / steps for at, origin in enumerate(origins)}

    def _filling(self, rows: list[Row]) -> Spec:
        """A backend's colour, paler inside for each later session."""
        colour = self._style(rows, 0, legend=None)
        shade = _category("session", rows, self._shades, legend=None) | {"type": "ordinal"}
        return {"fill": colour, "stroke": colour, "fillOpacity": shade}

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
        y, colour = _names(rows), self._style(rows, 0, legend=None)
        low = _number("low", **x.options(values, 4))
        at = {"x": _number("x", title=x.title), "y": y, "shape": self._style(rows, 1, legend=None)}
        layers = [
            _layer(_RULE, x=low, x2={"field": "high"}, y=y, stroke=colour),
            _layer(_POINT, **at, **self._filling(rows), tooltip=_TOOLTIP),
        ]
        return _labelled(layers, rows)

    def bars(self, rows: list[Row], title: str, end: float = 0.0) -> Spec:
        """A labelled bar for each name, from zero to `x`, on an axis that reaches `end`."""
        scale = {"domain": [0, max(end, *(row["x"] for row in rows)) or 1]}
        x = _number("x", title=title, scale=scale, axis={"tickCount": 4, "grid": False})
        bars = _layer(_BAR, x=x, y=_names(rows), **self._filling(rows), tooltip=_TOOLTIP)
        return _labelled([bars], rows)


def stacks(rows: list[Row], parts: Sequence[str], title: str) -> Spec:
    """Bars from `start` to `x` in a grey for each `part`, since colours stand for backends."""
    bars = _layer(
        _BAR,
        x=_number("start", title=title, axis={"tickCount": 4, "format": "~f", "grid": False}),
        x2={"field": "x"},
        y=_names(rows),
        color=_category("part", rows, dict(zip(parts, GREYS, strict=True))),
        tooltip=[_text("name"), _text("part"), _text("time")],
    )
    return _labelled([bars], rows)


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
    widths = [7 * min(len(name), _LONGEST_NAME) + 24 for name in names]
    columns = len(names) if sum(widths) <= _LEGEND_WIDTH else _LEGEND_WIDTH // max(widths)
    legend = {"labelLimit": _LEGEND_WIDTH - 20, "columns": columns, "symbolOpacity": 1}
    scale = {"domain": names, "range": [styles[name] for name in names]}
    return _text(field, title=None, scale=scale, **{"legend": legend} | options)


def _names(rows: list[Row]) -> Spec:
    """In the rows' order, but with an implementation's sessions side by side."""
    order = list(dict.fromkeys(row["backend"] for row in rows))
    together = sorted(rows, key=lambda row: (order.index(row["backend"]), row["session"]))
    names = list(dict.fromkeys(row["name"] for row in together))
    return _text("name", scale={"domain": names, "type": "point", "padding": 0.6}, axis=None)


def _labelled(layers: list[Spec], rows: list[Row]) -> Spec:
    """Names and values go above their marks, where a narrow screen cuts neither off."""
    once = list({row["name"]: row for row in rows}.values())
    # A value that would run into its name gets a line of its own.
    crowded = any(len(row["label"]) + len(row["value"]) > 46 for row in once)
    y = _names(rows)
    name = _TEXT | {"align": "left"} | ({"dy": -22} if crowded else {})
    texts = [
        _layer(name, x={"value": 0}, y=y, text=_text("label")),
        _layer(_TEXT | {"align": "right"}, x={"value": "width"}, y=y, text=_text("value")),
    ]
    return {
        "data": {"values": rows},
        "layer": [*layers, *(text | {"data": {"values": once}} for text in texts)],
        "height": (46 if crowded else 32) * len(once) + 8,
    }
