"""Checks for anyone's own test suite."""

from typing import Any

from linbench.bench.check.api import Names, check

ORDINARY = ("ordinary", "one feature", "ridge", "elastic net")


def assert_fits(
    contender: Any, problems: Names = ORDINARY, tolerance: float | None = None, **options: Any
) -> None:
    """Raise AssertionError, with the cause, unless `linbench.check` passes the contender.

    By default it gets the ordinary problems; `problems=None` adds the hard ones.
    """
    __tracebackhide__ = True
    result = check(contender, problems=problems, tolerance=tolerance, **options)
    if not result.ok:
        print(result.output, end="")  # pytest shows it beside the failure
        raise AssertionError(repr(result))
