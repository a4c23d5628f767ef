import shutil
import xml.etree.ElementTree as ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linbench
from linbench.model import plots
from linbench.model.plots.effects import spread_out

AWKWARD = ['</script><img src=x onerror="document.title=1">', "a.b[0] \\ 'q' & \x1b"]


def sample(rows=60, features=2):
    random = np.random.default_rng(0)
    X = random.normal(3, 1, (rows, features))
    return X, 1 + X @ np.arange(1, features + 1) + random.normal(0, 0.3, rows)


def frames(chart):
    """The tables that a chart draws, bottom layer first."""
    own = [chart.data] if isinstance(chart.data, pd.DataFrame) else []
    return own + [frame for layer in getattr(chart, "layer", []) for frame in frames(layer)]


def texts(svg):
    return {text.strip() for text in ElementTree.parse(svg).getroot().itertext()}


@pytest.mark.parametrize("intercept", [True, False])
def test_one_feature_shows_the_data_and_the_predictions(intercept):
    X, y = sample(features=1)
    fit = linbench.fit(X, y, degree=3, intercept=intercept)
    (figure,) = plots.fitted_lines(fit, X, y)
    dots, line = frames(figure.chart)
    assert (dots.x.tolist(), dots.y.tolist()) == (X[:, 0].tolist(), y.tolist())
    assert np.allclose(line.y, fit.predict(line.x), rtol=1e-12, atol=0)


def test_with_several_features_exact_data_lies_on_each_curve():
    X, _ = sample()
    y = 1 + 2 * X[:, 0] - X[:, 1] ** 2
    first, second = plots.fitted_lines(linbench.fit(X, y, degree=2), X, y)
    for frame in frames(first.chart):
        assert np.allclose(frame.y, 1 + 2 * frame.x - np.mean(X[:, 1] ** 2))
    for frame in frames(second.chart):
        assert np.allclose(frame.y, 1 + 2 * X[:, 0].mean() - frame.x**2)


def test_a_density_counts_every_row_and_keeps_outliers_as_dots():
    X, y = sample(rows=200_000, features=1)
    y[7] = 500
    cells, dots, _ = frames(plots.fitted_lines(linbench.fit(X, y), X, y)[0].chart)
    assert cells.rows.sum() + len(dots) == len(y)
    assert len(cells) + len(dots) < 5000
    assert dots[dots.y == 500].x.tolist() == [X[7, 0]]


def test_descent_and_cost_follow_the_history():
    X, y = sample(features=1)
    fit = linbench.fit(X, y, solver="gd", learning_rate=0.1, epochs=40, history=10)
    lines = frames(plots.descent(fit, X, y).chart)[-1]
    assert sorted(set(lines.epoch)) == [0, 10, 20, 30, 40]
    for epoch, _, (intercept, slope) in fit.history:
        line = lines[lines.epoch == epoch]
        assert np.allclose(line.y, intercept + slope * line.x)
    assert frames(plots.cost_curve(fit).chart)[0].cost.tolist() == [s.cost for s in fit.history]


def test_residuals_are_observed_less_predicted():
    X, y = sample()
    fit = linbench.fit(X, y)
    dots = frames(plots.residuals(fit, X, y).chart)[0]
    assert dots.y.tolist() == (y - fit.predict(X)).tolist()


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_the_heat_map_holds_correlations_at_any_scale(scale):
    X, y = sample()
    (cells,) = frames(plots.heat_map(np.c_[X, np.full(60, 0.1)] * scale, y).chart)
    assert np.allclose(cells.r, np.corrcoef(np.c_[X, y].T).ravel())
    assert set(cells.a) == {"x1", "x2", "y"}


def test_a_wide_table_shows_its_strongest_features():
    X, y = sample(rows=500, features=30)
    figures = plots.fitted_lines(linbench.fit(X, y), X, y)
    assert len(figures) == plots.fit_charts.MAX_PANELS
    assert figures[-1].title == "y against x30"
    assert "20 of 30" in plots.heat_map(X, y).note


@given(st.integers(1, 10**6), st.integers(2, 500))
def test_thinning_keeps_both_ends_in_order(count, most):
    kept = spread_out(count, most)
    assert (kept[0], kept[-1], len(kept)) == (0, count - 1, min(count, most))
    assert (np.diff(kept) > 0).all()


def test_an_svg_has_every_chart_under_the_data_frames_names(tmp_path):
    X, y = sample()
    X, y = pd.DataFrame(X, columns=["rooms", AWKWARD[0]]), pd.Series(y, name="price")
    linbench.plot(linbench.fit(X, y, solver="gd", history=1), X, y, tmp_path / "fit.svg")
    wanted = {"price against rooms", "Descent", "Cost", "Residuals", "Correlations"}
    assert wanted <= texts(tmp_path / "fit.svg")


def test_a_diverged_fit_can_be_drawn(tmp_path):
    X, y = sample(features=1)
    with pytest.raises(linbench.FitError) as raised:
        linbench.fit(X, y, solver="gd", learning_rate=2.1, history=1)
    linbench.plot(raised.value.fit, X, y, tmp_path / "fit.svg")
    assert "Cost" in texts(tmp_path / "fit.svg")


def test_bad_requests_are_named(tmp_path):
    X, y = sample()
    fit = linbench.fit(X, y)
    for message, call in {
        "must end in": lambda: linbench.plot(fit, X, y, tmp_path / "fit.pdf"),
        "1 names": lambda: plots.heat_map(X, y, ["a"]),
        "no history": lambda: plots.cost_curve(fit),
        "model has 2": lambda: plots.fitted_lines(fit, X[:, :1], y),
        "row 59": lambda: plots.heat_map(X, np.r_[y[:-1], np.nan]),
    }.items():
        with pytest.raises(linbench.InputError, match=message):
            call()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_slider_moves_the_line_in_a_browser(tmp_path):
    sync_api = pytest.importorskip("playwright.sync_api")
    X, y = sample()
    fit = linbench.fit(X, y, solver="gd", learning_rate=0.1, epochs=20, history=1)
    linbench.plot(fit, X, y, tmp_path / "fit.html", AWKWARD, "price")
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto((tmp_path / "fit.html").as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        figure = page.locator("figure", has=page.locator("input[type=range]"))
        line = figure.locator("path[stroke='#d55e00']")
        last = line.get_attribute("d")
        figure.locator("input").fill("3")
        figure.get_by_text(f"epoch 3, cost {fit.history[3].cost:.6g}").wait_for()
        assert line.get_attribute("d") != last
        assert (errors, page.title(), page.locator("img").count()) == ([], "Fit of price", 0)


def test_the_cost_curve_of_one_epoch_has_no_half_epoch(tmp_path):
    fit = linbench.fit(*sample(), solver="gd", epochs=1, history=1)
    plots.save([plots.cost_curve(fit)], tmp_path / "cost.svg", "Cost")
    axis = list(ElementTree.parse(tmp_path / "cost.svg").getroot().itertext())
    assert axis[: axis.index("epoch")] == ["0", "1"]
