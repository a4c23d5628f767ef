"""The options that say how to read a table, shared by every command that reads one."""

import csv
from collections.abc import Callable
from typing import Annotated, Any

import typer

from linbench.errors import InputError


def _option(*flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, rich_help_panel="Reading the file", show_default=False, **settings)


Decimal = Annotated[str | None, _option("--decimal", metavar="MARK", help="'.' or ','.")]
Thousands = Annotated[
    str | None,
    _option("--thousands", metavar="MARK", help="What groups the digits, as in 1,234 or 1.234."),
]
Separator = Annotated[
    str | None,
    _option("--separator", metavar="CHAR", help="What parts the cells: a character, tab or space."),
]
Header = Annotated[
    bool | None, _option("--header/--no-header", help="Whether the table has a row of names.")
]
Sheet = Annotated[
    str | None, _option("--sheet", metavar="NAME", help="An xlsx sheet's name, or number from 1.")
]
Na = Annotated[
    list[str] | None,
    _option("--na", metavar="TEXT", help="A code for a missing value, such as -999. Repeatable."),
]
Skip = Annotated[
    int, _option("--skip", metavar="LINES", min=0, help="Pass over this many lines at the top.")
]
DayFirst = Annotated[
    bool | None,
    _option("--day-first/--month-first", help="The order in a date such as 01/02/2024."),
]


def names(listing: str | None) -> list[str] | None:
    """Column names parted by commas. A name that holds a comma goes in double quotes."""
    if listing is None:
        return None
    rows = csv.reader(listing.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def numbers(option: str, text: str, kind: Callable[[str], Any] = float) -> list[Any]:
    """The values of an option that takes a comma-separated list."""
    try:
        return [kind(item) for item in text.split(",")]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise InputError(f"{option} takes {wanted} with commas between, not {text!r}") from None
