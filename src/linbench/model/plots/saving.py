"""Altair charts as one offline HTML page, an SVG or a PNG.

Users' text may be any data value or title. Keep it out of field names and expressions, and list
a chart's tooltips rather than asking for `tooltip=True`.
"""

import json
import math
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import altair as alt
import vl_convert
from markupsafe import Markup

from linbench.errors import InputError
from linbench.system import replacing

# Okabe and Ito's colours, less the yellow that vanishes on white, some of Paul Tol's, and a violet.
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#222222"),
    *("#882255", "#999933", "#332288", "#888888", "#44aa99", "#661100", "#8a4fe0"),
)
DIVERGING = ("#0072b2", "#f7f7f7", "#d55e00")
INK = "#1c2128"
GREYS = ("#d5d9de", "#9aa4af", "#5b6672", INK)
FORMATS = (".html", ".svg", ".png")

_VERSION = ".".join(alt.SCHEMA_VERSION.split(".")[:2])
_IMAGE_WIDTH = 440
_LABELS = {"labelFontSize": 12, "titleFontSize": 12, "labelColor": "#444", "titleColor": "#444"}
_STACKED = {"bottom": {"direction": "vertical", "margin": 6}}
_THEME = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    # Vega-Lite pastes axis titles unescaped into the expression that describes a mark.
    "aria": False,
    "view": {"stroke": None, "continuousHeight": 260},
    "axis": {**_LABELS, "gridColor": "#e9ebee", "domainColor": "#aaa", "tickColor": "#aaa"},
    "legend": {**_LABELS, "orient": "bottom", "columns": 3, "layout": _STACKED},
    "title": {"anchor": "start", "fontSize": 14, "subtitleColor": "#555"},
    "range": {"category": PALETTE, "diverging": DIVERGING},
    "mark": {"color": PALETTE[0]},
    "concat": {"spacing": 36},
}
# What a dark page shows in place of a chart's colour. The others are readable on both.
_ON_DARK = {
    **dict(zip(GREYS, ("#3f4852", "#6b7683", "#a3adb8", "#e6edf3"), strict=True)),
    **{"#444": "#c2cad3", "#222": "#e6edf3", "#e9ebee": "#2a3038", "#aaa": "#6b7683"},
    **{"#0072b2": "#2f95dc", "#56b4e9": "#a5dcfb", "#222222": "#e6edf3", "#882255": "#e0527f"},
    **{"#332288": "#8f86f0", "#661100": "#c9a08a", "#8a4fe0": "#c07df5", "black": "#c2cad3"},
}

_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:;
 script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'">
<link rel="icon" href="data:,"><title>{title}</title><style>{style}</style></head>
<body><main><h1>{title}</h1>
{body}
</main><script type="module">{vega}</script><script type="module">{draw}</script></body></html>
""")
_FIGURE = Markup("""<figure><figcaption><b>{title}</b> {note}</figcaption>
<div class="chart" role="img" aria-label="{title}" data-spec="{spec}"></div></figure>""")
_STYLE = """
:root { --ink: #1c2128; --quiet: #57606a; --paper: #fff; }
body { margin: 0; color: var(--ink); background: var(--paper);
  font: 16px/1.5 system-ui, sans-serif; }
main { max-width: 1080px; margin: auto; padding: 16px 16px 64px; overflow-wrap: anywhere; }
.figures { display: grid; gap: 28px 40px;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, 420px), 1fr)); }
figure { margin: 0; min-width: 0; }
figcaption { color: var(--quiet); font-size: 14px; margin-bottom: 6px; }
figcaption b { display: block; color: var(--ink); font-size: 15px; }
.chart.vega-embed { display: block; width: 100%; }
.chart svg { max-width: 100%; height: auto; background: none !important; }
@media screen and (prefers-color-scheme: dark) {
  :root { --ink: #e6edf3; --quiet: #9ea8b3; --paper: #14181d; }
  body #vg-tooltip-element { color: var(--ink); background: #2a3038; border-color: #6b7683; }
  body #vg-tooltip-element table tr td.key { color: var(--quiet); }
  RECOLOURED
}
""".replace(
    "RECOLOURED",
    "\n  ".join(
        f'.chart [{paint}="{light}"] {{ {paint}: {dark}; }}'
        for light, dark in _ON_DARK.items()
        for paint in ("fill", "stroke")
    ),
)
# Vega's own fitting gives a hidden chart no width and never restores it. So a chart is drawn here,
# one at a time, whenever it is in sight at a width other than the one that it was drawn for.
_DRAW = """
const drawn = new Map();
async function draw(chart) {
  await new Promise(next => setTimeout(next));
  const width = chart.clientWidth, last = drawn.get(chart);
  if (!width || width == last?.width) return;
  const spec = JSON.parse(chart.dataset.spec);
  if (spec.width == "container") spec.width = width;
  else if (last) return;
  last?.result?.finalize();
  chart.style.minHeight = `${chart.offsetHeight}px`;
  const options = {actions: false, renderer: "svg"};
  drawn.set(chart, {width, result: await vegaEmbed(chart, spec, options).catch(console.error)});
  chart.style.minHeight = "";
}
let queue = Promise.resolve(), waiting = 0;
const watcher = new ResizeObserver(entries => {
  for (const {target} of entries) {
    waiting++;
    delete document.body.dataset.drawn;
    queue = queue.then(() => draw(target)).then(() => {
      if (!--waiting) document.body.dataset.drawn = "true";
    });
  }
});
const charts = document.querySelectorAll(".chart");
charts.forEach(chart => watcher.observe(chart));
if (!charts.length) document.body.dataset.drawn = "true";
"""


class Figure(NamedTuple):
    """A chart and its caption. A single or layered chart with no width fills its column.

    The chart may also be a Vega-Lite dict, which is far quicker to build.
    """

    title: str
    chart: Any
    note: str = ""


def save(figures: Sequence[Figure], path: str | os.PathLike[str], title: str) -> None:
    """Write the figures in the format that the file's suffix names."""
    path = Path(path)
    suffix = image_format(path)
    content = page(title, grid(figures)) if suffix == ".html" else image(figures, suffix, title)
    with replacing(path) as file:
        file.write(content)


def image_format(path: Path) -> str:
    """The suffix of `path`, if charts can be saved under it."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot draw to {path}: the name must end in {', '.join(FORMATS)}")
    return path.suffix.lower()


def page(title: str, body: Markup, style: str = "") -> bytes:
    """A whole page around `body`, which draws every `grid` in it."""
    parts = {"style": _STYLE + style, "vega": _vega(), "draw": _DRAW}
    html = _PAGE.format(title=title, body=body, **{k: Markup(v) for k, v in parts.items()})
    return html.encode(errors="replace")


def grid(figures: Sequence[Figure]) -> Markup:
    """The figures as HTML, side by side where the screen is wide enough."""
    html = []
    for title, chart, note in figures:
        specification = _specification(chart, "container") | {"config": _THEME}
        specification["description"] = f"{title}. {note}".strip()  # what a screen reader says
        if specification.get("width") == "container":
            specification["autosize"] = {"type": "fit-x", "contains": "padding"}
        spec = json.dumps(_inert(specification), ensure_ascii=False)
        html.append(_FIGURE.format(title=title, note=note, spec=spec))
    return Markup('<div class="figures">{}</div>').format(Markup("\n").join(html))


def image(
    figures: Sequence[Figure], suffix: str, title: str = "", key: Sequence[str] = ()
) -> bytes:
    """The figures, two to a row, as the contents of a ".svg" or ".png" file."""
    charts: list[dict[str, Any]] = [
        _specification(chart, _IMAGE_WIDTH)
        | {"title": {"text": caption, "subtitle": note, "limit": _IMAGE_WIDTH + 60}}
        for caption, chart, note in figures
    ]
    styles = ("color", "fill", "stroke", "shape", "size", "strokeDash", "fillOpacity")
    sheet = {
        "title": {"text": title, "subtitle": list(key), "fontSize": 18, "offset": 16},
        "concat": charts,
        "columns": 2,
        "padding": 16,
        "resolve": {"scale": dict.fromkeys(styles, "independent")},
        "config": _THEME,
        # Vega-Lite looks for these two only at the top.
        "datasets": {k: v for chart in charts for k, v in chart.pop("datasets", {}).items()},
        "params": [*{p["name"]: p for chart in charts for p in chart.pop("params", [])}.values()],
    }
    options: dict[str, Any] = {"vl_version": _VERSION, "allowed_base_urls": []}
    if suffix == ".svg":
        return vl_convert.vegalite_to_svg(_inert(sheet), **options).encode()
    return vl_convert.vegalite_to_png(_inert(sheet), scale=2, **options)


@cache
def _vega() -> str:
    return vl_convert.javascript_bundle(vl_version=_VERSION)  # type: ignore[call-arg]


def _specification(chart: Any, width: int | str) -> dict[str, Any]:
    """The chart's Vega-Lite, with `width` if it is a single view that has none of its own."""
    with alt.data_transformers.disable_max_rows():
        specification = chart if isinstance(chart, dict) else chart.to_dict(validate=False)
    single = "mark" in specification or "layer" in specification
    return ({"width": width} if single else {}) | specification


def _inert(node: Any, in_tooltip: bool = False) -> Any:
    """A copy of a specification that is valid JSON and XML, and whose text is never code."""
    if isinstance(node, dict):
        copy = {key: _inert(value, key == "tooltip") for key, value in node.items()}
        if in_tooltip and isinstance(copy.get("title"), str):
            # Vega-Lite pastes this title into an expression, escaping quotes but not backslashes.
            # The space keeps it from being "image", whose value the tooltip would fetch.
            copy["title"] = copy["title"].replace("\\", "\\\\") + " "
        return copy
    if isinstance(node, list | tuple):
        return [_inert(item, in_tooltip) for item in node]
    if isinstance(node, str) and not node.isprintable():
        return "".join(c if c.isprintable() else " " for c in node)
    return None if isinstance(node, float) and not math.isfinite(node) else node
