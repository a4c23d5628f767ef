"""The charts of a fit."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from linbench.errors import InputError
from linbench.model.plots.effects import Effects, Sample, spread_out, unit_columns
from linbench.model.plots.points import cloud, on_axes, position
from linbench.model.plots.saving import DIVERGING, PALETTE, Figure, image_format, save
from linbench.model.result import Fit

MAX_PANELS = 12
MAX_HEAT_MAP_FEATURES = 20
_LINE = {"color": PALETTE[1], "strokeWidth": 2.5}

Names = Sequence[str] | None


def plot(
    fit: Fit,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    features: Names = None,
    target: str | None = None,
    title: str | None = None,
) -> None:
    """Draw a fit to an .html, .svg or .png file.

    The descent and the cost curve appear where the fit has a history.
    """
    moving = image_format(Path(path)) == ".html"
    sample = Sample.of(fit.aligned(X), y, features, target)
    effects = Effects(fit, sample)
    figures = _fitted_lines(effects)
    if len(fit.history) > 1:
        figures += [_descent(effects, moving), cost_curve(fit)]
    figures += [_residuals(effects), _heat_map(sample)]
    save(figures, path, title or f"Fit of {sample.target}")


def fitted_lines(
    fit: Fit, X: Any, y: Any, features: Names = None, target: str | None = None
) -> list[Figure]:
    """The data and the fitted line, one figure for each feature."""
    return _fitted_lines(Effects(fit, Sample.of(fit.aligned(X), y, features, target)))


def descent(
    fit: Fit,
    X: Any,
    y: Any,
    features: Names = None,
    target: str | None = None,
    moving: bool = False,
) -> Figure:
    """The line at successive snapshots: all at once, or on a slider (for HTML) if `moving`."""
    _require_history(fit)
    return _descent(Effects(fit, Sample.of(fit.aligned(X), y, features, target)), moving)


def residuals(fit: Fit, X: Any, y: Any, target: str | None = None) -> Figure:
    """Residuals against predictions."""
    return _residuals(Effects(fit, Sample.of(fit.aligned(X), y, None, target)))


def heat_map(X: Any, y: Any, features: Names = None, target: str | None = None) -> Figure:
    """Correlations among the features and the target. Needs no fit."""
    return _heat_map(Sample.of(X, y, features, target))


def cost_curve(fit: Fit) -> Figure:
    """The cost at each snapshot."""
    _require_history(fit)
    shown = [fit.history[i] for i in spread_out(len(fit.history), 500)]
    last = shown[-1]
    frame = pd.DataFrame([(s.epoch, s.cost) for s in shown], columns=["epoch", "cost"])
    frame = frame[np.isfinite(frame.cost)]
    logarithmic = 0 < 20 * frame.cost.min() < frame.cost.max()
    scale = alt.Scale(type="log" if logarithmic else "linear", zero=False, nice=False, padding=8)
    everyday = frame.cost.between(1e-3, 1e7).all()
    axis = alt.Axis(format=",.12~g" if everyday else ".12~e", tickCount=6)
    chart = (
        alt.Chart(frame)
        .mark_line(point=len(frame) <= 40, color=PALETTE[0])
        .encode(
            alt.X("epoch:Q", axis=alt.Axis(tickCount=min(max(last.epoch, 1), 6), format=",d")),
            alt.Y(
                "cost:Q",
                title="cost (log scale)" if logarithmic else "cost",
                scale=scale,
                axis=axis,
            ),
            tooltip=[alt.Tooltip("epoch:Q"), alt.Tooltip("cost:Q", format=".8~g")],
        )
    )
    return Figure("Cost", chart, f"Ends at {last.cost:.6g}, at epoch {last.epoch:,}.")


def _require_history(fit: Fit) -> None:
    if not fit.history:
        raise InputError("this fit has no history: use an iterative solver with history=N")


def _data(effects: Effects, j: int) -> tuple[Any, tuple[str, str]]:
    """Feature j's rows, and the titles of their axes."""
    sample = effects.sample
    titles = sample.features[j], sample.target + (", adjusted" if len(sample.features) > 1 else "")
    return cloud(sample.X[:, j], effects.adjusted_target(j), *titles), titles


def _fitted_lines(effects: Effects) -> list[Figure]:
    sample = effects.sample
    width = len(sample.features)
    note = "The other features are held at their mean effect." if width > 1 else ""
    if width > MAX_PANELS:
        note = f"Among the {MAX_PANELS} strongest of {width} features; the others are held fixed."
    figures = []
    for j in sorted(effects.strongest_first[:MAX_PANELS]):
        data, titles = _data(effects, j)
        x = effects.grid(j)
        line = pd.DataFrame({"x": x, "y": effects.curve(j, x)})
        chart = data + on_axes(line, *titles).mark_line(**_LINE)
        figures.append(Figure(f"{sample.target} against {sample.features[j]}", chart, note))
    return figures


def _descent(effects: Effects, moving: bool) -> Figure:
    history, j = effects.fit.history, effects.strongest_first[0]
    shown = [history[i] for i in spread_out(len(history), 60 if moving else 8)]
    data, titles = _data(effects, j)
    x = effects.grid(j)
    frame = pd.concat(
        pd.DataFrame({"x": x, "y": effects.curve(j, x, s.theta), "step": step, "epoch": s.epoch})
        for step, s in enumerate(shown)
    )
    lines = on_axes(frame, *titles)
    if moving:
        chart = _on_slider(data, lines, shown)
        return Figure("Descent", chart, "Drag the slider to watch the line move.")
    shades = alt.Scale(range=["#f3c77b", "#e69f00", "#d11f00"], type="linear")
    epochs = ", ".join(f"{snapshot.epoch:,}" for snapshot in shown)
    shaded = lines.mark_line(strokeWidth=1.8).encode(alt.Color("step:Q", scale=shades, legend=None))
    return Figure(
        "Descent", data + shaded.encode(detail="step:N"), f"Yellow to red: epochs {epochs}."
    )


def _on_slider(data: Any, lines: Any, shown: Sequence[Any]) -> Any:
    last = len(shown) - 1
    slider = alt.binding_range(min=0, max=last, step=1, name="snapshot ")
    chosen = alt.param(name="snapshot", value=last, bind=slider)
    is_chosen = alt.datum.step == chosen
    # The faint trail also keeps the axes still while the line moves.
    trail = lines.mark_line(color="#999", opacity=0.25, strokeWidth=1).encode(detail="step:N")
    captions = [f"epoch {s.epoch:,}, cost {s.cost:.6g}" for s in shown]
    caption = (
        alt.Chart(pd.DataFrame({"step": range(len(shown)), "text": captions}))
        .mark_text(align="left", fontSize=13, color="#222")
        .encode(x=alt.value(0), y=alt.value(-10), text="text:N")
        .transform_filter(is_chosen)
    )
    line = lines.mark_line(**_LINE).transform_filter(is_chosen)
    return alt.layer(trail, data, line, caption).add_params(chosen)


def _residuals(effects: Effects) -> Figure:
    titles = f"predicted {effects.sample.target}", "residual"
    zero = alt.Chart(pd.DataFrame({"y": [0.0]})).mark_rule(color=PALETTE[1], strokeWidth=1.5)
    chart = cloud(effects.predicted, effects.residuals, *titles)
    chart += zero.encode(position(alt.Y, "y", titles[1]))
    return Figure("Residuals", chart, "Observed less predicted. A good fit leaves no pattern.")


def _heat_map(sample: Sample) -> Figure:
    columns = unit_columns(np.column_stack([sample.X, sample.y]))
    width = len(sample.features)
    strength = np.nan_to_num(np.abs(columns[:, -1] @ columns)[:width])
    kept = [*sorted(np.argsort(-strength, kind="stable")[:MAX_HEAT_MAP_FEATURES]), width]
    columns, size = columns[:, kept], len(kept)
    names = np.array(_distinct([[*sample.features, sample.target][j] for j in kept]))
    r = (columns.T @ columns).ravel()
    frame = pd.DataFrame({"a": np.tile(names, size), "b": np.repeat(names, size), "r": r})
    every = alt.Scale(domain=names.tolist())
    cells = alt.Chart(frame.dropna(), height=max(260, 16 * size)).encode(
        alt.X("a:N", scale=every, title=None, axis=alt.Axis(labelAngle=-40, labelLimit=110)),
        alt.Y("b:N", scale=every, title=None, axis=alt.Axis(labelLimit=110)),
        tooltip=[alt.Tooltip("a:N"), alt.Tooltip("b:N"), alt.Tooltip("r:Q", format=".3f")],
    )
    shades = alt.Scale(domain=[-1, 0, 1], range=list(DIVERGING), interpolate="lab")
    legend = alt.Legend(gradientThickness=8, titleOrient="left", values=[-1, 0, 1])
    chart = cells.mark_rect(stroke="white").encode(alt.Fill("r:Q", scale=shades, legend=legend))
    if size <= 12:
        numbers = cells.mark_text(fontSize=9 if size > 7 else 12, color="#111")
        chart += numbers.encode(alt.Text("r:Q", format=".2f"))
    note = "Pearson's r. A constant column is blank." if np.isnan(r).any() else "Pearson's r."
    if width > MAX_HEAT_MAP_FEATURES:
        note += f" The {size - 1} of {width} features closest to the target."
    return Figure("Correlations", chart, note)


def _distinct(names: list[str]) -> list[str]:
    """Equal names would share one row of the heat map."""
    return [name if name not in names[:i] else f"{name} ({i + 1})" for i, name in enumerate(names)]
