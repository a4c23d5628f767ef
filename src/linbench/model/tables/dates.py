"""Reads dates as a count of days."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from linbench.errors import InputError
from linbench.model.tables.arrays import (
    from_texts,
    is_among,
    matches,
    pc,
    select,
    text_scalar,
    to_floats,
    to_integers,
)
from linbench.model.tables.table import Table

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|(?P<east>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
# In the last two, the day and the month may come in either order.
_FORMS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<year>\d{4})[-/](?P<month>\d\d)",
    rf"(?P<day>\d\d?)\.?[- /]{_MONTH}[- /](?P<year>\d{{4}}|\d\d)",
    rf"{_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    rf"{_MONTH}[- ](?P<year>\d{{4}})",
    r"(?P<first>\d\d?)[-/.](?P<then>\d\d?)[-/.](?P<year>\d{4})",
    r"(?P<first>\d\d?)[/.](?P<then>\d\d?)[/.](?P<year>\d\d)",
)
DATE = re.sub(r"\?P<\w+>", "?:", f"(?i)^(?:{'|'.join(_FORMS)}){_TIME}$")
_DAY_SECONDS = 86_400


def _seconds(fields: pa.StructArray, day_first: bool) -> np.ndarray:
    """Since 1970, in UTC if a zone is given. NaN for a day that does not exist."""

    def number(name: str, default: float = 0) -> np.ndarray:
        if name not in fields.type.names:
            return np.full(len(fields), default)
        digits = pc.binary_join_element_wise(text_scalar("0"), fields.field(name), text_scalar(""))
        return to_floats(digits.cast(pa.float64()))

    year, month, day, hour = number("year"), number("month"), number("day", 1), number("hour")
    if "name" in fields.type.names:
        month = 1 + to_integers(pc.index_in(fields.field("name"), value_set=from_texts(_MONTHS)))
    if "first" in fields.type.names:
        day, month = map(number, ("first", "then") if day_first else ("then", "first"))
    year = np.select([year < 69, year < 100], [year + 2000, year + 1900], year)
    months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
    following = months + np.timedelta64(1, "M")
    start, end = (m.astype("datetime64[D]").astype(np.int64) for m in (months, following))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start) & (hour <= 24)
    am, pm = (is_among(fields.field("half"), [half]) for half in ("am", "pm"))
    hour = np.select([am, pm], [hour % 12, hour % 12 + 12], hour)
    zone = np.where(is_among(fields.field("east"), ["-"]), -60, 60)
    clock = 3600 * hour + 60 * number("minute") + number("second")
    clock -= zone * (60 * number("hours") + number("minutes"))
    return np.where(exists, (start + day - 1) * _DAY_SECONDS + clock, np.nan)


def _readings(table: Table, position: int) -> dict[bool, np.ndarray]:
    """The seconds with the day first and with the month first. Infinite where there is no date."""
    distinct = pc.ascii_lower(table.text(position)).dictionary_encode()
    cells = distinct.dictionary
    seconds = {day_first: np.full(len(cells), np.nan) for day_first in (True, False)}
    for form in _FORMS:
        if (found := matches(cells, pattern := f"^{form}{_TIME}$")).any():
            fields = pc.extract_regex(select(cells, found), pattern)
            for day_first, values in seconds.items():
                values[found] = _seconds(fields, day_first)
    rows = to_integers(distinct.indices)
    missing = table.readings(position).missing | is_among(cells, ["nat"])[rows]
    return {
        day_first: np.where(missing, np.nan, np.nan_to_num(values, nan=np.inf)[rows])
        for day_first, values in seconds.items()
    }


def settle_dates(
    tables: Iterable[Table], name: str, day_first: bool | None
) -> tuple[str, bool | None]:
    """A column's earliest day, and whether its days come first: None if that makes no odds."""
    earliest, unclear = dict.fromkeys((True, False), np.inf), None
    # For each order, the first cell that is no date in it.
    refuted: dict[bool, str] = {}
    # The first cell with a year of two digits on each side of the break between centuries.
    short_years: dict[str, str] = {}
    for table in tables:
        seconds = _readings(table, position := table.find(name))
        if (neither := np.isinf(seconds[True]) & np.isinf(seconds[False])).any():
            cell = table.describe(position, int(neither.argmax()))
            raise InputError(f"{cell} is not a date; write it as 2024-01-31, or empty the cell")
        for order, values in seconds.items():
            earliest[order] = np.fmin.reduce(values, initial=earliest[order])
            if (wrong := np.isinf(values)).any():
                refuted.setdefault(order, table.describe(position, int(wrong.argmax())))
        for years in ("5[0-9]|6[0-8]", "69|[7-9][0-9]"):
            if (
                found := matches(table.text(position), f"(?i)^[^:]*[-/. ](?:{years}){_TIME}$")
            ).any():
                short_years.setdefault(years, table.describe(position, int(found.argmax())))
        differ = (seconds[True] < seconds[False]) | (seconds[True] > seconds[False])
        if unclear is None and differ.any():
            unclear = table.describe(position, int(differ.argmax()))
    if len(short_years) > 1:
        raise InputError(f"{min(short_years.items())[1]} is ambiguous; write its year in full")
    if day_first is None and refuted:
        day_first = False in refuted
    if day_first in refuted:
        said = "day before the month" if day_first else "month before the day"
        raise InputError(f"{refuted[day_first]} is not a date with the {said}")
    if day_first is None and unclear:
        raise InputError(
            f"{unclear} is ambiguous: either number could be the month. "
            "Pass --day-first or --month-first"
        )
    days = np.nan_to_num(earliest[bool(day_first)], posinf=0) // _DAY_SECONDS
    return str(np.datetime64(int(days), "D")), day_first


def read_days(table: Table, position: int, origin: str, day_first: bool | None) -> np.ndarray:
    start = np.datetime64(origin, "D").astype(np.int64) * _DAY_SECONDS
    return (_readings(table, position)[bool(day_first)] - start) / _DAY_SECONDS
