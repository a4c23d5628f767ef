"""Naming the columns that leave a fit's rank short."""

from collections.abc import Sequence

from linbench.errors import InputError

_MOST_NAMED = 12


class DependentColumns(InputError):
    """`dependent` and `constant` hold positions in `Fit.coef`."""

    def __init__(self, message: str, dependent: Sequence[int] = (), constant: Sequence[int] = ()):
        super().__init__(message)
        self.dependent, self.constant = dependent, constant


def describe_dependence(dependent: Sequence[str], constant: Sequence[str]) -> str:
    def listed(names: Sequence[str]) -> str:
        more = len(names) - _MOST_NAMED
        return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")

    causes = [f"{listed(dependent)} depend on one another"] if dependent else []
    if constant:
        causes.append(f"{listed(constant)} {'is' if len(constant) == 1 else 'are'} constant")
    return ", and ".join(causes)
