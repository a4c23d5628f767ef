"""The report as Chromium shows it."""

import shutil

import pytest

from linbench.bench.report.exports import export
from linbench.bench.report.overlay import read_sessions
from linbench.model.plots import saving as charts

NAMES = ('</script><img src="x.png">', '\\"+warn("ran")+"', "constructor", "__proto__", "{{ 7*7 }}")
PHONE, DESKTOP = 360, 1200
MARKS = """charts => charts.flatMap(chart =>
    [...chart.querySelectorAll('.role-mark:is(.mark-symbol, .mark-rect) path')]
    .filter(mark => mark.__data__.datum.backend && !mark.__data__.datum.part)
    .map(mark => [mark.__data__.datum.backend.trim(), mark.getAttribute('fill')]))"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def wait_for_charts(page):
    undrawn = "[...document.querySelectorAll('.chart:not([data-drawn])')]"
    page.wait_for_function(f"{undrawn}.every(chart => !chart.checkVisibility())", timeout=120_000)
    for chart in page.locator(".chart:visible").all():
        assert chart.locator("svg .role-mark path").count() > 0


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page complains or asks for anything else."""
    page = browser.new_page(offline=True)
    heard = []
    page.on("console", lambda message: heard.append(message.text))
    page.on("pageerror", lambda error: heard.append(str(error)))

    def open_file(path, width):
        page.on("request", lambda r: r.url == path.as_uri() or heard.append(r.url))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        wait_for_charts(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_file
    page.close()
    assert heard == []


@pytest.fixture
def report(visit, tmp_path):
    def open_report(*folders, width=DESKTOP):
        export(read_sessions(list(folders)), tmp_path / "report.html")
        return visit(tmp_path / "report.html", width)

    return open_report


def test_every_section_draws_with_each_backend_in_one_colour(report, saved, typical):
    page = report(saved([*typical(threads=1), *typical(threads=2, slowdown=0.6)]))
    assert page.locator("h2").first.inner_text() == "Verdict"
    for name in ("agreement", "time", "speed-up", "scaling", "error", "costs", "memory", "limit"):
        assert page.locator(f"#{name} .chart svg").count() > 0, name
    assert "would take too long" in page.inner_text("#unranked")
    assert "Test CPU" in page.inner_text("#machine")
    pairs = {tuple(pair) for pair in page.eval_on_selector_all(".chart", MARKS)}
    assert len(pairs) == len(dict(pairs)) == len({colour for _, colour in pairs}) == 5


def test_an_overlay_fits_a_phone_and_switches_solver(report, saved, typical):
    folders = [saved(typical(("gd", "adam"), slowdown=n), f"commit{n}") for n in (1, 2)]
    page = report(*folders, width=PHONE)
    assert "commit2" in page.locator("#time .chart").first.inner_text()
    page.select_option("select", "adam, float64")
    wait_for_charts(page)
    assert page.locator("#error figcaption b:visible").all_inner_texts() == [
        "Error against time, adam, float64",
        "Each solver on its fastest backend, float64",
    ]


def test_names_stay_text(report, saved, cell):
    cells = [cell(name, 1 + i, dataset=NAMES[0]) for i, name in enumerate(NAMES)]
    cells += [cell(name, 1 + i, rows) for i, name in enumerate(NAMES) for rows in (10, 100)]
    page = report(saved([*cells, cell("bad", 1, status="failed", reason=NAMES[0])]), width=PHONE)
    assert page.locator("img").count() == 0
    assert all(name in page.inner_text("#time table") for name in NAMES)
    assert {name for name, _ in page.eval_on_selector_all(".chart", MARKS)} == set(NAMES)
    assert NAMES[0] in page.inner_text("#unranked")


def test_a_session_with_nothing_ranked_still_opens(report, saved, cell):
    page = report(saved([cell("mine", 1, status="wrong", theta_error=None)], finished=False))
    assert "nothing is ranked" in page.inner_text(".caution")


def test_titles_of_axes_and_tooltips_stay_text(visit, tmp_path):
    import altair as alt

    title = NAMES[0] + NAMES[1]
    chart = alt.Chart(alt.Data(values=[{"a": 1.0}, {"a": float("nan")}])).mark_circle(size=400)
    tooltip = [alt.Tooltip("a:Q", title=title), alt.Tooltip("a:N", title="image")]
    figure = charts.Figure(title, chart.encode(x=alt.X("a:Q", title=title), tooltip=tooltip))
    charts.save([figure], tmp_path / "chart.html", title)
    page = visit(tmp_path / "chart.html", DESKTOP)
    page.hover(".role-mark path")
    assert page.title() == title
    assert title in page.inner_text(".chart")
    assert title in page.inner_text("#vg-tooltip-element")
    assert page.locator("img").count() == 0
