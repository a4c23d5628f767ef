"""How much may be read into one process."""

import os

from linbench.errors import InputError
from linbench.system import free_memory

MAX_COLUMNS = 20_000
MAX_LEVELS = 2_000
# Parsing holds the file, its cells and the matrix at once, and a solver copies the matrix.
_SHARE_OF_MEMORY = 6
_ALWAYS_FITS = 16_000_000
_OVERRIDE = "LINBENCH_TABLE_LIMIT"


class TooLarge(InputError):
    """The table does not fit this process's memory, but can be read in parts."""


def size_limit() -> int:
    """The most bytes that a file, its unpacked content or its matrix may take."""
    if setting := os.environ.get(_OVERRIDE):
        try:
            return int(float(setting))
        except (ValueError, OverflowError):
            raise InputError(f"{_OVERRIDE} must be a number of bytes, not {setting!r}") from None
    return max(free_memory() // _SHARE_OF_MEMORY, _ALWAYS_FITS)


def fits(size: int) -> bool:
    return (size <= _ALWAYS_FITS and _OVERRIDE not in os.environ) or size <= size_limit()


def check_size(size: int, what: str, in_parts: bool = True) -> None:
    """Refuses `size` bytes if too many. `in_parts` says whether `scan_dataset` could cope."""
    if fits(size):
        return
    message = f"{what} is over the limit of {size_limit() / 1e6:,.6g} MB for the free memory"
    if not in_parts:
        raise InputError(message)
    raise TooLarge(
        f"{message}. `linbench fit` reads larger CSV and Parquet files in parts with the dask "
        'extra: pip install ".[dask]" in the linbench checkout'
    )


def check_width(columns: int, what: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{what} has {columns:,} columns or more; the limit is {MAX_COLUMNS:,}")
