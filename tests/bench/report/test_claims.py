"""A report claims no more than was checked or drawn."""

import pytest

from linbench.bench.report.drawing import Painter
from linbench.bench.report.overlay import entries_of, views
from linbench.bench.report.page import figures
from linbench.bench.report.verdict import AGREEMENT, findings


def test_agreement_tells_predictions_from_thetas(cell, session):
    wide = cell("numpy", 1, 5, flags=["predictions"], theta_error=1e-12)
    said = "Where the data does not determine theta, whole fits' predictions match"
    assert findings(session([wide]))[AGREEMENT] == [f"{said} to at least 12 digits in float64."]
    assert findings(session([wide, cell("numpy", 1)]))[AGREEMENT] == [
        f"{said} to at least 12 digits in float64.",
        "Every other ranked theta matches its reference to at least 10 digits in float64.",
    ]


@pytest.mark.parametrize("kinds", [["mixed"], ["mixed", "powers"]])
def test_a_chart_of_one_dataset_among_several_says_so(typical, session, kinds):
    sessions = [session(cell for kind in kinds for cell in typical(dataset=kind))]
    every = views(sessions)
    drawn = figures(every[0], every, Painter(entries_of(sessions)))
    for section in ("time", "speed-up", "error", "costs", "memory", "limit"):
        told = {"is shown, of 2 datasets." in figure.note for figure in drawn[section]}
        assert told == {len(kinds) > 1}
