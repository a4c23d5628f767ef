"""Numbers and lists as a report writes them."""

import math
from collections.abc import Iterable
from functools import partial

from linbench.bench.analysis.pairing import SAME_WITHIN, Ratio
from linbench.bench.analysis.ranking import Estimate, estimate_of, is_ranked
from linbench.bench.sessions.record import Cell

SAME = f"the same, to within {SAME_WITHIN - 1:.0%}"


def rounded(value: float, figures: int = 3) -> str:
    """`value` to so many significant figures, with thousands marked and no exponent."""
    value = float(f"{value:.{figures}g}")
    return f"{value:,.0f}" if value >= 10 ** (figures - 1) else f"{value:g}"


def _in_units(value: float, units: dict[str, float]) -> str:
    """In the largest unit that `value` reaches once rounded, or else the smallest."""
    unit = next((unit for unit, scale in units.items() if value >= 0.9995 * scale), [*units][-1])
    return f"{rounded(value / units[unit])} {unit}"


duration = partial(_in_units, units={"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9})
memory = partial(_in_units, units={"GB": 1e9, "MB": 1e6, "kB": 1e3})


def factor(ratio: Ratio) -> str:
    """A ratio, and its interval rounded outwards."""
    value, low, high = ratio
    decimals = max(0, 2 - math.floor(math.log10(5 * max(low, value / 3))))
    outwards = 0.499 / 10**decimals
    value_text, low_text, high_text = (
        f"{number:,.{decimals}f}" for number in (value, max(0, low - outwards), high + outwards)
    )
    return f"{value_text}× ({low_text}–{high_text})"


def interval(estimate: Estimate) -> str:
    """A time's interval, with the unit once if both ends have it."""
    low, high = duration(estimate.low), duration(estimate.high)
    return f"{low.removesuffix(high[high.index(' ') :])}–{high}"


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[object], most: int = 6, last: str = "and") -> str:
    """The items as in a sentence, without repeats, and cut short after `most`."""
    names = list(dict.fromkeys(map(str, items)))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def timing(cell: Cell) -> Estimate:
    """The time of a whole fit, or of one epoch, so that sizes and sessions compare."""
    epochs = cell.epochs if cell.mode == "epochs" else 1
    return Estimate(*(seconds / (epochs or 1) for seconds in estimate_of(cell)))


def time_or_status(cell: Cell) -> str:
    """A ranked cell's time, and any other's status."""
    if is_ranked(cell):
        return duration(timing(cell).seconds)
    return "too fast" if cell.status == "ok" else cell.status


def digits(cell: Cell) -> float:
    """The digits that theta shares with the reference, to a tenth, up to float64's 16."""
    error = 1.0 if cell.theta_error is None else min(1.0, max(cell.theta_error, 1e-16))
    return math.floor(-10 * math.log10(error) + 1e-9) / 10


def one_line(text: str) -> str:
    """`text` with a space for each line break or other control character."""
    return "".join(c if c.isprintable() else " " for c in text)
