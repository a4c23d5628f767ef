"""Any number of rows as a chart: dots when they are few, a density when they are many."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from linbench.model.plots.saving import PALETTE

MAX_DOTS = 2000
_CELLS = (72, 44)
# Rows in cells this empty are drawn one by one, so that no outlier fades away.
_SPARSE = 2
_SHADES = ["#b5d7ec", "#3d97c9", "#005a8d", "#06213a"]


def position(channel: Any, field: str, title: str) -> Any:
    """An axis that fits its data, and shows years and large offsets without rounding them."""
    scale = alt.Scale(zero=False, nice=False, padding=8)
    # Ticks are multiples of a round step, which twelve digits show free of binary noise.
    label = (
        "abs(datum.value) >= 1e12 || abs(datum.value) < 1e-4 && datum.value != 0"
        " ? format(datum.value, '.12~e')"
        " : format(datum.value, abs(datum.value) < 1e4 ? '.12~g' : ',.12~g')"
    )
    axis = alt.Axis(labelExpr=label, tickCount=6, titleLimit=260, labelSeparation=8)
    return channel(field, type="quantitative", title=title, scale=scale, axis=axis)


def on_axes(frame: pd.DataFrame, x_title: str, y_title: str) -> Any:
    """A chart of the columns x and y of `frame`, yet to be given a mark."""
    return alt.Chart(frame).encode(position(alt.X, "x", x_title), position(alt.Y, "y", y_title))


def cloud(x: np.ndarray, y: np.ndarray, x_title: str, y_title: str) -> Any:
    """The points (x, y), in a chart whose size does not grow with their number."""
    if len(x) <= MAX_DOTS:
        opacity = 0.75 if len(x) < 200 else 0.4
        return _dots(x, y, x_title, y_title).mark_circle(size=30, color=PALETTE[0], opacity=opacity)
    (across, x_edges), (up, y_edges) = _bins(x, _CELLS[0]), _bins(y, _CELLS[1])
    cell = across * _CELLS[1] + up
    counts = np.bincount(cell)
    lonely = counts[cell] <= _SPARSE
    crowded = np.flatnonzero(counts > _SPARSE)
    i, j = np.divmod(crowded, _CELLS[1])
    corners = {"x": x_edges[i], "x2": x_edges[i + 1], "y": y_edges[j], "y2": y_edges[j + 1]}
    decades = [10**power for power in range(len(str(counts.max())))]
    shades = alt.Scale(type="log", range=_SHADES, domainMin=1, domainMax=max(int(counts.max()), 10))
    legend = alt.Legend(gradientThickness=8, titleOrient="left", values=decades, format="~s")
    density = (
        on_axes(pd.DataFrame({**corners, "rows": counts[crowded]}), x_title, y_title)
        .mark_rect(strokeWidth=1 if x.min() < x.max() and y.min() < y.max() else 5)
        .encode(
            x2="x2",
            y2="y2",
            fill=alt.Fill("rows:Q", scale=shades, legend=legend),
            # The outline closes gaps between cells, and shows those that have no width.
            stroke=alt.Stroke("rows:Q", scale=shades, legend=None),
            tooltip=[alt.Tooltip("rows:Q", format=",")],
        )
    )
    dots = _dots(x[lonely], y[lonely], x_title, y_title)
    return density + dots.mark_circle(size=14, color=PALETTE[0], opacity=0.7)


def _dots(x: np.ndarray, y: np.ndarray, x_title: str, y_title: str) -> Any:
    tooltip = [alt.Tooltip("x:Q", title=x_title), alt.Tooltip("y:Q", title=y_title)]
    return on_axes(pd.DataFrame({"x": x, "y": y}), x_title, y_title).encode(tooltip=tooltip)


def _bins(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bin, and the bins' edges."""
    low, high = values.min(), values.max()
    if low == high:
        return np.zeros(len(values), np.intp), np.full(2, low)
    if count / 4 <= high - low < 1e6 and np.array_equal(values, np.round(values)):
        # Whole numbers would fall unevenly into bins of another width, and draw stripes.
        low, high = low - 0.5, low - 0.5 + count * np.ceil((high - low + 1) / count)
    index = ((values - low) / (high - low) * count).astype(np.intp)
    return np.minimum(index, count - 1), np.linspace(low, high, count + 1)
