"""Every solver's record. Nothing else tests a solver's name, and importing this costs nothing."""

from typing import Literal, NamedTuple

# What an epoch goes over: all the rows at once, batches of them, their columns, or the columns of
# the Gram matrix.
Walk = Literal["whole", "batches", "columns", "gram"]
DEFAULT_BATCH_SIZE = 32


class Solver(NamedTuple):
    name: str
    walk: Walk | None = None  # None for a solver that has no epochs
    method: str = ""  # the module in `methods` that holds its `METHOD`
    options: tuple[str, ...] = ()  # of those that only some solvers take
    loose_tol: float | None = None  # the default `tol`, if it cannot reach the usual one

    @property
    def iterative(self) -> bool:
        return self.walk is not None

    @property
    def reads_rows(self) -> bool:
        """Whether each epoch reads a standardised copy of the rows. If not, the moments do."""
        return self.walk not in (None, "gram")

    @property
    def by_coordinates(self) -> bool:
        return self.walk in ("columns", "gram")

    def default_tol(self, dtype: str) -> float:
        return self.loose_tol or (1e-4 if dtype == "float32" else 1e-9)


_ITERATION = ("epochs", "max_epochs", "stop_cost", "start", "standardize")
_DESCENT = (*_ITERATION, "learning_rate")
_PROXIMAL = (*_DESCENT, "l1", "positive")

DIRECT = Solver("direct")
# "auto" takes the first that has all the options given.
SOLVERS = {
    solver.name: solver
    for solver in (
        DIRECT,
        Solver("gd", "whole", "gd", _PROXIMAL),
        Solver("sgd", "batches", "sgd", (*_DESCENT, "batch_size"), loose_tol=1e-3),
        Solver("momentum", "whole", "momentum", (*_DESCENT, "momentum")),
        Solver("adam", "whole", "adam", (*_DESCENT, "momentum")),
        Solver("cg", "whole", "cg", _ITERATION),
        Solver("cd", "columns", "cd", _PROXIMAL),
        Solver("cd-gram", "gram", "cd_gram", _PROXIMAL),
    )
}
SPECIAL_OPTIONS = tuple(dict.fromkeys(name for one in SOLVERS.values() for name in one.options))


def taking(option: str) -> tuple[str, ...]:
    return tuple(name for name, solver in SOLVERS.items() if option in solver.options)


def choose(given: list[str], wide: bool) -> Solver:
    """For "auto": the fastest that takes the special options `given`, or else the most of them."""
    if {"l1", "positive"}.intersection(given) and set(given) <= {*_PROXIMAL} - {"learning_rate"}:
        return SOLVERS["cd" if wide else "cd-gram"]
    return max(SOLVERS.values(), key=lambda solver: len({*solver.options}.intersection(given)))
