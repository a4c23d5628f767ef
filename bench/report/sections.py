"""The report's sections of charts, in order."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from linbench.bench.report import cost_figures, figures
from linbench.bench.report.drawing import Painter
from linbench.bench.report.overlay import View
from linbench.model.plots.saving import Figure


class Section(NamedTuple):
    name: str
    title: str
    about: str
    draw: Callable[[View, Painter], Iterator[Figure]]


SECTIONS = (
    Section(
        "agreement",
        "Do the thetas agree?",
        "Every result was checked before it was ranked. float64 holds about 16 digits and float32 "
        "about 7; an iterative solver stops at its tolerance, short of that. Where the data does "
        "not determine theta, a whole fit's digits are those of its predictions.",
        figures.agreement,
    ),
    Section(
        "time",
        "Time",
        "A whole fit runs from plain arrays to a converged theta. Fixed epochs are the same steps "
        "for everyone, on data already in place. Marks are medians of warm calls, and the bars "
        "through them 95% intervals; the tables below hold the figures. Click a name in a legend "
        "to pick out its line.",
        figures.time_taken,
    ),
    Section(
        "speed-up",
        "Speed-up",
        "The baseline's time over each implementation's, compared round by round, at the sizes "
        "where both were ranked. A bar through a mark is the ratio's interval.",
        figures.speed_up,
    ),
    Section(
        "scaling",
        "Threads and workers",
        "The other charts show each implementation at its fastest count, as the verdict does.",
        figures.scaling,
    ),
    Section(
        "error",
        "Error against time",
        "The relative distance from the reference theta as a fit goes on, or from its predictions "
        "where the data does not determine theta. Watching a fit slows it, so these times can "
        "exceed the ones above.",
        figures.error,
    ),
    Section(
        "costs",
        "Where the time goes",
        "Import (beyond numpy's) and compilation are paid once in a process; transfer (moving and "
        "standardising the data) and solving are paid on every fit.",
        cost_figures.costs,
    ),
    Section(
        "memory",
        "Memory",
        "A process's peak includes its libraries and the data.",
        cost_figures.memory_used,
    ),
    Section(
        "limit",
        "Share of the machine's limit",
        "100% is the time that the work needs at the machine's measured read bandwidth or "
        "arithmetic rate, whichever binds. Data that fits in a cache can pass it.",
        cost_figures.limit,
    ),
)
