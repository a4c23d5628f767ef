"""The timer's checks on itself: times that cannot be true, and a machine too noisy to rank on."""

from statistics import quantiles

from linbench.bench.analysis.ranking import round_times
from linbench.bench.sessions.record import Cell, Machine, Process

# The limits were themselves measured, perhaps under load, and virtual machines understate caches.
_BANDWIDTH_MARGIN = 4
_ARITHMETIC_MARGIN = 2
_UNKNOWN_CACHE_BYTES = 1 << 27
NOISY_CELL = 0.5
NOISY_MACHINE = 0.25


def least_work(cell: Cell) -> tuple[int, int, int]:
    """Passes over the data that no implementation can avoid, and each one's bytes and flops."""
    stepwise = cell.mode == "epochs" and cell.method.reads_rows
    values = cell.rows * (cell.features + 1)
    size = values * (4 if cell.dtype == "float32" else 8)
    return (cell.epochs or 1, size, 4 * values) if stepwise else (1, size, 2 * values)


def fastest_possible(cell: Cell, machine: Machine) -> float:
    passes, size, flops = least_work(cell)
    device, remote = machine.devices[cell.device], cell.traits.clustered and cell.workers is None
    if remote or not device.read_bytes_per_second:
        return 0.0
    uncached = size - (device.cache_bytes or _UNKNOWN_CACHE_BYTES)
    reading = uncached / (device.read_bytes_per_second * _BANDWIDTH_MARGIN)
    return passes * max(reading, flops / (device.flops_per_second[cell.dtype] * _ARITHMETIC_MARGIN))


def spread(processes: list[Process]) -> float | None:
    """The interquartile range of the rounds, over their median."""
    times = round_times(processes)
    if len(times) < 4:
        return None
    lower, middle, upper = quantiles(times, method="inclusive")
    return (upper - lower) / middle
