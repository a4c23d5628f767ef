"""A session's cells follow from the catalog, the textbook and traits, never from names."""

import pytest

from linbench.backends import registry
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.traits import Traits
from linbench.bench.check import built_in
from linbench.bench.entrants import lookup
from linbench.bench.oracle import textbook
from linbench.bench.run.plan import make_plan
from linbench.bench.run.settings import resolve


def cells(**given):
    plan = make_plan(resolve({"backends": "numpy", "sizes": "50x2", "threads": 2} | given))
    return [job.cell for job in plan.jobs]


@pytest.mark.parametrize(
    ("devices", "places"),
    [
        (("cpu",), [("cpu", 2)]),
        (("cpu", "cuda"), [("cpu", 2), ("cuda", 2)]),
        (("cuda",), [("cuda", 2)]),
    ],
)
def test_a_plug_in_gets_cells_on_the_devices_that_it_declares(monkeypatch, devices, places):
    entry = registry._Entry("unimported:Backend", Traits(devices=devices))
    monkeypatch.setattr(registry, "_plugins", lambda: {"mine": entry})
    planned = cells(backends="mine", device="cuda", modes="converge")
    assert [(cell.device, cell.threads) for cell in planned if not cell.reason] == places


@pytest.fixture
def newcomer(monkeypatch):
    """A solver in the catalog that walks as gd does, but takes no rate and no l1."""
    options = ("epochs", "max_epochs", "stop_cost", "start", "standardize")
    monkeypatch.setitem(SOLVERS, "new", SOLVERS["gd"]._replace(name="new", options=options))
    return SOLVERS["new"]


@pytest.mark.parametrize("mode", ["epochs", "converge"])
def test_a_solver_that_the_textbook_lacks_is_an_error(newcomer, mode):
    with pytest.raises(LookupError, match="new cannot be verified"):
        cells(solvers="new", modes=mode)


def test_a_stated_solver_gets_its_cells_and_the_problems_of_its_walk(newcomer, monkeypatch):
    stated = textbook.STATEMENTS["gd"]._replace(timed=None, checked_rate=None)
    monkeypatch.setitem(textbook.STATEMENTS, "new", stated)
    assert [
        cell.mode for cell in cells(preset="full", dtype="float64") if cell.solver == "new"
    ] == ["converge"]
    problems = built_in.problems()
    ours, gds = ({p.name for p in problems if p.suits(one)} for one in (newcomer, SOLVERS["gd"]))
    assert ours == gds - {"elastic net"} < gds


def test_all_names_every_solver():
    assert {cell.solver for cell in cells(solvers="all")} == set(SOLVERS)


def test_the_full_preset_tries_everything_but_not_every_combination():
    planned = [job.cell for job in make_plan(resolve({"preset": "full"})).jobs]
    assert {cell.backend for cell in planned} == set(lookup.names())
    assert {cell.solver for cell in planned if cell.backend == "jax"} == set(SOLVERS)
    assert {cell.dtype for cell in planned} == {"float64", "float32"}
    sizes = {(cell.rows, cell.features) for cell in planned if cell.solver == "adam"}
    assert len(sizes) < len({(cell.rows, cell.features) for cell in planned}) / 2
    assert not any(cell.solver == "adam" and cell.dtype == "float32" for cell in planned)


def test_the_full_preset_never_thins_what_was_named():
    named = {"preset": "full", "solvers": "adam", "dtype": "float32", "backends": "dask"}
    plan = make_plan(resolve(named))
    assert len({job.dataset for job in plan.jobs}) == len(plan.settings.sizes) + 1
