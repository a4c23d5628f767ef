"""The report as Chromium shows it."""

import re
import shutil
from dataclasses import replace

import pytest

from linbench.bench.report.exports import export
from linbench.bench.report.formatting import duration
from linbench.bench.report.overlay import read_sessions
from linbench.bench.sessions.record import write_session
from linbench.model.plots import saving as charts

NAMES = ('</script><img src="x.png">', '\\"+warn("ran")+"', "constructor", "__proto__", "{{ 7*7 }}")
SESSIONS = ("2026-01-01-120000-0123abc", "2026-01-01-120500-0123abc")
PHONE, DESKTOP = 390, 1200
DRAWN = """() => document.body.dataset.drawn && [...document.querySelectorAll('.chart')].every(
    chart => !chart.checkVisibility()
        || Math.abs(chart.querySelector('svg')?.getAttribute('width') - chart.clientWidth) < 3)"""
UNMARKED = "charts => charts.filter(c => !c.querySelector('.role-mark path')).map(c => c.ariaLabel)"
DATA = "marks => marks.map(mark => mark.__data__.datum)"
# Texts that are shortened, leave their chart, or run into another.
SPOILT = """charts => charts.flatMap(chart => {
    const frame = chart.getBoundingClientRect();
    const texts = [...chart.querySelectorAll('text')].filter(t => t.getAttribute('opacity') != 0)
        .map(text => [text.textContent, text.getBoundingClientRect()]);
    const meet = (a, b) => a != b && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
    return texts.filter(([text, box]) => text.includes('…') || box.left < frame.left - 1
        || box.right > frame.right + 1 || texts.some(([, other]) => meet(box, other)))
        .map(([text]) => `${chart.ariaLabel}: ${text}`)})"""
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
    """Until every chart in sight is drawn as wide as its column."""
    page.wait_for_function(DRAWN, timeout=120_000)
    assert page.eval_on_selector_all(".chart:visible", UNMARKED) == []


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


def open_page(browser, folders, width):
    """As `report`, but for several tests, since drawing is slow."""
    export(read_sessions(folders), folders[0] / "report.html")
    page, heard = browser.new_page(offline=True, viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: heard.append(message.text))
    page.on("pageerror", lambda error: heard.append(str(error)))
    page.goto((folders[0] / "report.html").as_uri())
    wait_for_charts(page)
    yield page
    page.close()
    assert heard == []


@pytest.fixture(scope="module")
def single(browser, tmp_path_factory, session, varied):
    write_session(session(varied()), folder := tmp_path_factory.mktemp("single"))
    yield from open_page(browser, [folder], DESKTOP)


@pytest.fixture(scope="module")
def overlay(browser, tmp_path_factory, session, varied):
    """Two sessions, whose names differ as little as default ones do."""
    home = tmp_path_factory.mktemp("overlay")
    for name, slowdown in zip(SESSIONS, (1, 1.5), strict=True):
        write_session(session(varied(slowdown)), home / name)
    yield from open_page(browser, [home / name for name in SESSIONS], PHONE)


def chart(page, title):
    return page.locator(f'.chart[aria-label^="{title}."]:visible').first


def table(page, title):
    """{row's name: {column's name: text}}"""
    header, *rows = (
        [" ".join(text.split()) for text in row.locator("th, td").all_inner_texts()]
        for row in page.get_by_role("table", name=title, exact=True).locator("tr").all()
    )
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def test_every_section_draws_with_each_backend_in_one_colour(single):
    assert single.locator("h2").first.inner_text() == "Verdict"
    for name in ("agreement", "time", "speed-up", "scaling", "error", "costs", "memory", "limit"):
        assert single.locator(f"#{name} .chart svg").count() > 0, name
    assert "would take too long" in single.inner_text("#unranked")
    assert "Test CPU" in single.inner_text("#machine")
    pairs = {tuple(pair) for pair in single.eval_on_selector_all(".chart", MARKS)}
    assert len(pairs) == len(dict(pairs)) == len({colour for _, colour in pairs}) == 6


def test_charts_come_back_after_a_resize_and_after_quick_steps_through_the_menu(single):
    titles = single.locator("figcaption b:visible").all_inner_texts()
    single.select_option("select", "direct, float32")
    wait_for_charts(single)
    assert chart(single, "Error against time, direct, float32").is_visible()
    single.set_viewport_size({"width": DESKTOP - 200, "height": 800})
    single.select_option("select", index=0)
    wait_for_charts(single)
    single.focus("select")
    for key in ["ArrowDown"] * 4 + ["ArrowUp"] * 4:
        single.keyboard.press(key)
    wait_for_charts(single)
    assert single.locator("figcaption b:visible").all_inner_texts() == titles
    assert single.locator(".chart svg:visible").count() == len(titles) > 10


def test_the_charts_show_the_figures_of_the_verdict(single):
    """Two threads make numba 94 times slower, and slower to start."""
    times = chart(single, "Time against rows, whole fit")
    marks = times.locator(".role-mark.mark-symbol path").evaluate_all(DATA)
    drawn = {(mark["backend"].strip(), mark["size"]): duration(mark["y"]) for mark in marks}
    for size, row in table(single, "A whole fit in float64").items():
        if size.endswith("×10"):
            winner, _, time = row["fastest ordinary library"].split(" ", 2)
            assert time == drawn[winner, size]
            assert row["hand-tuned, against that"].endswith(f"1 thread), {drawn['numba', size]}")
    assert drawn["numba", "1,000,000×10"] == "30 ms"
    assert "fastest thread" in times.locator("..").inner_text()
    starts = dict(re.findall(r"(\S+) starts in ([^,:]+), repaid", single.inner_text(".verdict")))
    bars = single.locator("#costs .chart").first.locator(".role-mark path").evaluate_all(DATA)
    charted = {bar["backend"].strip(): bar["value"].split(" + ")[0] for bar in bars}
    assert starts.keys() == {"numba", "numba-loops", "jax"} and starts.items() <= charted.items()


def test_a_table_in_reach_of_the_keyboard_holds_every_interval(single, varied):
    single.select_option("select", "gd, float64")
    times = table(single, "Time to fit: gd, float64")
    assert times["numba (1 thread)"]["10,000×100"] == "30 ms 3 29.4–30.6 ms"
    texts = [text for row in times.values() for text in row.values()]
    work = ("gd", "float64", "converge", "ok")
    timed = [cell for cell in varied() if (cell.solver, cell.dtype, cell.mode, cell.status) == work]
    assert sum(bool(re.search(r"\d.*–\d", text)) for text in texts) == len(timed)
    single.locator("select").focus()
    single.keyboard.press("Tab")
    assert single.evaluate("document.activeElement.ariaLabel") == "Time to fit: gd, float64"
    single.select_option("select", index=0)
    wait_for_charts(single)


def test_the_winners_table_has_a_ratio_at_each_size_and_says_what_it_could_not_tell(single):
    winners = table(single, "A whole fit in float64")
    assert winners["1,000,000×10"] == {
        "fastest ordinary library": "jax (direct) 8.61 ms",
        "against the next": "4.9× (4.6–5.1) faster numpy (direct), 42 ms",
        "hand-tuned, against that": "3.5× (3.3–3.7) slower numba (direct, 1 thread), 30 ms",
    }
    assert winners["10,000×10"]["hand-tuned, against that"].startswith("could not tell 0.97× (")
    assert "numba: hand-vectorised Numba kernels" in single.inner_text("#entrants")


def test_a_screen_reader_hears_the_title_of_each_chart(single):
    titles = single.locator("figcaption b:visible").all_inner_texts()
    tree = single.context.new_cdp_session(single).send("Accessibility.getFullAXTree")["nodes"]
    heard = [(node["role"]["value"], node["name"]["value"]) for node in tree if "name" in node]
    named = [name for role, name in heard if role == "graphics-document"]
    assert sorted(name.partition(". ")[0].rstrip(".") for name in named) == sorted(titles)
    assert not [name for _, name in heard if "Vega" in name]


def luminance(colour):
    channels = (int(part) / 255 for part in re.findall(r"\d+", colour)[:3])
    red, green, blue = (((channel + 0.055) / 1.055) ** 2.4 for channel in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_dark_mode_is_dark_with_readable_text_and_marks(single):
    def colours(selector, paint):
        script = f"all => [...new Set(all.map(one => getComputedStyle(one).{paint}))]"
        return [luminance(colour) for colour in single.eval_on_selector_all(selector, script)]

    assert colours("body", "backgroundColor")[0] > 0.9
    single.emulate_media(color_scheme="dark")
    paper = max(colours("body, .finding, .numbers .best, .chart svg", "backgroundColor"))
    texts = colours(".chart text", "fill") + colours("li, td, small, p, a", "color")
    marks = colours("#time .mark-symbol.role-mark path", "fill")
    single.emulate_media(color_scheme="light")
    assert paper < 0.05
    # The contrasts that WCAG asks of text and of graphics.
    assert (min(texts) + 0.05) / (paper + 0.05) >= 4.5
    assert (min(marks) + 0.05) / (paper + 0.05) >= 3


def test_the_bars_of_overlaid_sessions_differ_in_label_and_in_shade(overlay):
    bars = chart(overlay, "Peak memory of the process")
    look = "all => all.map(bar => [getComputedStyle(bar).fill, getComputedStyle(bar).fillOpacity])"
    looks = bars.locator(".role-mark.mark-rect path").evaluate_all(look)
    assert len(looks) == len(set(map(tuple, looks))) == 10
    assert {"numba · A", "numba · B"} <= set(bars.locator("text").all_text_contents())
    key = [f"A: {SESSIONS[0]}", f"B: {SESSIONS[1]}"]
    assert overlay.locator(".choice small").all_inner_texts() == key


def test_an_overlay_on_a_phone_has_whole_labels_and_legends(overlay):
    assert overlay.evaluate("document.documentElement.scrollWidth") <= PHONE
    assert overlay.locator(".chart:visible .role-legend-label text").count() > 50
    assert overlay.eval_on_selector_all(".chart:visible", SPOILT) == []


def test_a_gpu_and_an_iterative_contender_stand_beside_the_rest(report, saved, gpu, contender):
    compiled = [replace(cell, backend="torch-compile") for cell in gpu if cell.backend == "torch"]
    page = report(saved([*gpu, *compiled, *contender()]), width=PHONE)
    everyone = {"numba", "jax", "jax on cuda:0", "triton on cuda:0", "torch-compile", "descend"}
    for title in ("Time against rows, fixed epochs of gd", "Error against time, gd, float64"):
        marks = chart(page, title).locator(".role-mark.mark-symbol path").evaluate_all(DATA)
        assert {mark["name"].partition(" (")[0].strip() for mark in marks} >= everyone
    assert table(page, "Time per epoch: gd, float64")["descend"]["100×10"].startswith("66 µs")
    pairs = {tuple(pair) for pair in page.eval_on_selector_all(".chart", MARKS)}
    assert len(pairs) == len(dict(pairs)) == len({colour for _, colour in pairs}) == 9
    assert page.eval_on_selector_all(".chart:visible", SPOILT) == []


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
