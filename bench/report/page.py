"""The report as a page, or as one picture of its charts."""

import jinja2
from markupsafe import Markup

from linbench.bench.report import tables
from linbench.bench.report.drawing import Painter
from linbench.bench.report.figures import solver_race
from linbench.bench.report.overlay import FASTEST, View, entries_of, key, views
from linbench.bench.report.sections import SECTIONS
from linbench.bench.report.verdict import CAUTION, findings, further_findings
from linbench.bench.report.winners import winners
from linbench.bench.sessions.record import Session
from linbench.errors import InputError
from linbench.model.plots import saving as charts

TITLE = "linbench report"


def figures(view: View, every: list[View], painter: Painter) -> dict[str, list[charts.Figure]]:
    """One view's figures, by the name of their section."""
    found = {section.name: list(section.draw(view, painter)) for section in SECTIONS}
    solvers = [one for one in every if one.dtype == view.dtype and one.solver != FASTEST]
    found["error"] += solver_race(solvers, painter)
    return found


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["noted"] = lambda value: isinstance(value, tables.Value)
    environment.tests["best"] = lambda value: isinstance(value, tables.Best)
    return environment


def html(sessions: list[Session]) -> bytes:
    environment = templates()
    painter, every = Painter(entries_of(sessions)), views(sessions)
    drawn = [figures(view, every, painter) for view in every]
    body = environment.get_template("report.jinja").render(
        sessions=sessions,
        views=every,
        sections=[section for section in SECTIONS if any(found[section.name] for found in drawn)],
        drawn=drawn,
        key=key(sessions),
        findings=findings,
        further_findings=further_findings,
        winners=winners,
        caution=CAUTION,
        tables=tables,
        grid=charts.grid,
    )
    return charts.page(TITLE, Markup(body), environment.get_template("report.css").render())


def picture(sessions: list[Session], suffix: str, **selection: str | None) -> bytes:
    """The charts of the first view that has this solver and dtype: all, or one section's."""
    solver, dtype, section = map(selection.get, ("solver", "dtype", "section"))
    every, names = views(sessions), [one.name for one in SECTIONS]
    if section not in (None, *names):
        raise InputError(f"unknown section {section!r}; choose from {', '.join(names)}")
    for view in every:
        if solver in (None, view.solver) and dtype in (None, view.dtype):
            found = figures(view, every, Painter(entries_of(sessions)))
            if sheet := [one for name in names if section in (None, name) for one in found[name]]:
                return charts.image(sheet, suffix, f"{TITLE}: {view.title}", key(sessions))
    measured = "; ".join(view.title for view in every) or "nothing"
    raise InputError(f"there are no such results to draw. Measured: {measured}")
