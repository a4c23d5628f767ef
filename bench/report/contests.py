"""A session's rankings, followed from size to size."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from linbench.backends.solvers.catalog import SOLVERS
from linbench.bench.analysis.ranking import Place, estimate_of, grouped, is_ranked, places
from linbench.bench.report.formatting import count
from linbench.bench.report.labels import Role, Size, implementation, role, size_of
from linbench.bench.sessions.record import DEFAULT_SOLVER, OWN, Cell, method_of


def precedence(solver: str, dtype: str) -> tuple[object, ...]:
    """Sorts the most usual work first: the default, and then the exact and the cheap."""
    one = method_of(solver)
    rarity = solver not in SOLVERS, bool(one.loose_tol), one.iterative, not one.by_coordinates
    listed = [*SOLVERS, solver].index(solver)
    return dtype != "float64", solver != DEFAULT_SOLVER, rarity, one.reads_rows, listed, solver


class Contest(NamedTuple):
    """The same work to the same accuracy, at each size."""

    mode: str
    dtype: str
    cells: dict[Size, list[Cell]]  # ranked ones only; the smallest size first
    accuracy: str  # named only beside a larger contest for the same work

    @property
    def ranked(self) -> list[Cell]:
        return [cell for cells in self.cells.values() for cell in cells]

    @property
    def solvers(self) -> list[str]:
        """The named solvers that took part, the most usual first."""
        solvers = {cell.solver for cell in self.ranked} - {OWN}
        return sorted(solvers, key=lambda solver: precedence(solver, self.dtype))

    @property
    def title(self) -> str:
        solvers = {cell.solver for cell in self.ranked}
        accuracy = f" to {self.accuracy}" if self.accuracy else ""
        if self.mode == "epochs":
            return f"An epoch of {min(solvers)} in {self.dtype}{accuracy}"
        by = f" by {min(solvers)}" if len(solvers) == 1 and OWN not in solvers else ""
        return f"A whole fit{by} in {self.dtype}{accuracy}"

    @property
    def work(self) -> str:
        """The title, for the middle of a sentence."""
        return self.title[0].lower() + self.title[1:]

    def only(self, wanted: Callable[[Cell], bool]) -> "Contest":
        return self._replace(cells=grouped(filter(wanted, self.ranked), size_of))

    def of_role(self, wanted: Role) -> "Contest":
        return self.only(lambda cell: role(cell) == wanted)

    def without(self, one: Cell) -> "Contest":
        return self.only(lambda cell: implementation(cell) != implementation(one))

    def of(self, backend: str, device: str) -> dict[Size, Cell]:
        """One implementation's best cell at each size."""
        return self.only(lambda cell: (cell.backend, cell.device) == (backend, device)).fastest

    @property
    def fastest(self) -> dict[Size, Cell]:
        return {size: min(cells, key=estimate_of) for size, cells in self.cells.items()}

    @property
    def libraries(self) -> "Contest":
        """What a user chooses among: the ordinary backends, or without them all but contenders."""
        ordinary = self.of_role("ordinary backend")
        return ordinary if ordinary.cells else self.only(lambda cell: cell.kind != "contender")

    def standings(self, size: Size) -> list[Place]:
        """Each implementation's place, by its best solver and thread count.

        An implementation that has no rival has a place for each of its solvers.
        """
        rivals = grouped(self.cells[size], implementation)
        if len(rivals) == 1:
            rivals = grouped(self.cells[size], lambda cell: cell.solver)
        return places(min(cells, key=estimate_of) for cells in rivals.values())


def leaders(standings: list[Place]) -> list[Place]:
    return [place for place in standings if place.unbeaten]


def contests(cells: Iterable[Cell]) -> list[Contest]:
    """Whole fits first, and then the most usual work first."""
    ranked = sorted(filter(is_ranked, cells), key=size_of)
    found = []
    for (mode, dtype, _), members in grouped(ranked, _work).items():
        # Hard data widens the accuracy for all alike, which does not start another contest.
        # Where one size has several accuracies, though, their cells must never meet.
        layers: dict[str, dict[Size, list[Cell]]] = defaultdict(dict)
        for size, at_size in grouped(members, size_of).items():
            by_accuracy = grouped(at_size, lambda cell: cell.accuracy).values()
            for layer, alike in enumerate(sorted(by_accuracy, key=len, reverse=True)):
                layers[alike[0].accuracy if layer else ""][size] = alike
        found += [Contest(mode, dtype, layer, accuracy) for accuracy, layer in layers.items()]

    def order(one: Contest) -> tuple[object, ...]:
        usual = precedence([*one.solvers, DEFAULT_SOLVER][0], one.dtype)
        return one.mode, bool(one.accuracy), usual

    return sorted(found, key=order)


def headlines(found: list[Contest]) -> list[Contest]:
    """Whole fits in each dtype, and one kind of epoch. The rest is left to tables and charts."""
    fits = [contest for contest in found if contest.mode == "converge"]
    accurate = [contest for contest in fits if not contest.ranked[0].method.loose_tol]
    epochs = [contest for contest in found if contest.mode == "epochs"]
    contested = [one for one in epochs if len(set(map(implementation, one.ranked))) > 1]
    # A peer or a contender is always held to full accuracy, even beside backends that are not.
    if not any(cell.kind == "backend" for contest in accurate for cell in contest.ranked):
        accurate = [contest for contest in fits if contest.ranked[0].method.loose_tol] + accurate
    return accurate + (contested if fits else contested or epochs)[:1]


def _work(cell: Cell) -> tuple[str, str, str]:
    apart = cell.mode == "epochs" or cell.method.loose_tol
    return cell.mode, cell.dtype, cell.solver if apart else ""


class Sweep(NamedTuple):
    """Sizes that differ in their rows alone, or in their features alone."""

    axis: str
    sizes: list[Size]

    @property
    def fixed(self) -> str:
        size = self.sizes[0]
        return count(size.features, "feature") if self.axis == "rows" else count(size.rows, "row")


def sweeps(sizes: Iterable[Size]) -> list[Sweep]:
    """Those along rows first, and the longest first."""
    ordered = sorted(set(sizes))
    lines = {
        "rows": grouped(ordered, lambda size: (size.dataset, size.features)),
        "features": grouped(ordered, lambda size: (size.dataset, size.rows)),
    }
    return [
        Sweep(axis, line)
        for axis, found in lines.items()
        for line in sorted(found.values(), key=len, reverse=True)
        if len(line) > 1
    ]
