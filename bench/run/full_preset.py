"""The cells of the `full` preset. All their combinations would take hours and teach little more."""

from functools import cache

from linbench.bench.run.settings import BUNDLED, SessionSettings, resolve
from linbench.bench.sessions.record import DEFAULT_SOLVER, OWN, Cell

# Between them, these show how time grows with size, for iterating and for solving outright.
_MAIN_SOLVERS = (DEFAULT_SOLVER, "direct", OWN)
# Data in the cache, data beyond it, and real data, whose conditioning separates the solvers.
_SOLVER_SIZES = ("10000x10", "100000x10", BUNDLED)
# Halving the bytes shows where reading them, or arithmetic, is what costs.
_FLOAT32_SIZES = ("1000000x10", "10000x100")
# For those that compile for long at each shape, or pay a round trip for each pass.
_COSTLY_SIZES = ("10000x10", "1000000x10")


@cache
def _preset() -> SessionSettings:
    return resolve({"preset": "full"})


def leaves_out(settings: SessionSettings, cell: Cell) -> bool:
    """Sizes, solvers, dtypes and backends that the user chose are never thinned."""
    preset = _preset()
    if (settings.preset, settings.sizes, settings.data) != ("full", preset.sizes, preset.data):
        return False
    size = BUNDLED if cell.dataset == BUNDLED else f"{cell.rows}x{cell.features}"
    other_solver = settings.solvers == preset.solvers and cell.solver not in _MAIN_SOLVERS
    float32 = settings.dtype == preset.dtype and cell.dtype == "float32"
    costly = settings.backends == preset.backends and (
        cell.traits.on_request or cell.traits.clustered
    )
    departures = [(other_solver, _SOLVER_SIZES), (float32, _FLOAT32_SIZES), (costly, _COSTLY_SIZES)]
    sizes = [kept for departs, kept in departures if departs]
    return len(sizes) > 1 or any(size not in kept for kept in sizes)
