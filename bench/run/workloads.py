"""What a cell is asked to do, and the answer that it must give."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from linbench.bench.oracle import reference, textbook
from linbench.bench.oracle.reference import ROUNDING_MARGIN, WIDEST_TOLERANCE, Reference, Target
from linbench.bench.run.datasets import SessionData, blocks
from linbench.bench.sessions.record import Cell

EPOCHS = 20
SGD_EPOCHS = 2
BATCH_SIZE = 32
_TOL = {"float64": 1e-9, "float32": 1e-4}
_SGD_TOL = 1e-3


@dataclass(frozen=True)
class Task:
    options: dict[str, Any]  # for `fit`
    target: Target
    accuracy: str


class Tasks:
    """Each cell's task, worked out once for all the implementations that share it."""

    def __init__(self, l1: float, l2: float) -> None:
        self._penalty = {"l1": l1, "l2": l2}
        self._references: dict[tuple[SessionData, str], Reference] = {}
        self._tasks: dict[tuple[SessionData, str, str, str], Task] = {}

    def get(self, dataset: SessionData, cell: Cell) -> Task:
        key = (dataset, cell.dtype, cell.mode, cell.solver)
        if key[:2] not in self._references:
            data = partial(blocks, dataset, cell.dtype)
            self._references[key[:2]] = reference.solve_blocks(data, **self._penalty)
        if key not in self._tasks:
            answer = self._references[key[:2]]
            if cell.mode == "epochs":
                self._tasks[key] = fixed_work(dataset, answer, cell.solver, cell.dtype)
            else:
                self._tasks[key] = to_convergence(answer, cell.solver, cell.dtype, **self._penalty)
        return self._tasks[key]


def fixed_epochs(solver: str) -> int:
    return SGD_EPOCHS if solver == "sgd" else EPOCHS


def to_convergence(answer: Reference, solver: str, dtype: str, **penalty: float) -> Task:
    target = answer.target(dtype, _SGD_TOL if solver == "sgd" else _TOL[dtype])
    accuracy = "sgd" if solver == "sgd" else f"{target.tolerance:.0e}"
    return Task({"solver": solver, "dtype": dtype, **penalty}, target, accuracy)


def fixed_work(dataset: SessionData, answer: Reference, solver: str, dtype: str) -> Task:
    """Steps so small that the last is far from the optimum, so that one left out shows."""
    options: dict[str, Any] = {"solver": solver, "dtype": dtype, "epochs": fixed_epochs(solver)}
    curvature = float(np.linalg.norm(answer.design, 2)) ** 2
    rate = {"momentum": 0.005 / curvature, "adam": 0.02}.get(solver, 0.03 / curvature)
    start, steps = np.zeros(dataset.features + 1), EPOCHS
    if solver == "adam" and answer.scaling.varies[-1]:
        # Adam magnifies rounding in a gradient that is near zero, as the intercept's is at zero.
        far = answer.standardised + np.linspace(1, 2, len(start))
        options["start"] = answer.scaling.theta(far)
        start = answer.scaling.standardised(options["start"])
    if solver == "sgd":
        steps = SGD_EPOCHS * -(-dataset.rows // BATCH_SIZE)
        rate = min(0.5 / curvature / steps, 0.5 / len(start))
        options["batch_size"] = BATCH_SIZE
        table = answer.scaling.table(*dataset.part(0, dataset.rows, dtype))
        A, y = np.ascontiguousarray(table[:, :-1]), table[:, -1]
    else:
        # The reference's triangular factor has the same gradient as the data, at a tiny size.
        rows = np.sqrt(len(answer.response))
        A, y = answer.design * rows, answer.response * rows
    walk = textbook.walk(solver, A, y, start, rate, BATCH_SIZE)
    last = next(islice(walk, options["epochs"] - 1, None))
    # Rounding adds up like a random walk over the steps and over the rows of each sum.
    growth = ROUNDING_MARGIN * (np.sqrt(steps) + answer.scaling.offset(last)) + np.sqrt(
        dataset.rows
    )
    tolerance = float(np.finfo(dtype).eps) * growth / min(1, reference.size(last))
    target = Target(answer.scaling, last, min(float(tolerance), WIDEST_TOLERANCE))
    return Task(options | {"learning_rate": rate}, target, "steps")
