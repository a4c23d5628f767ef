"""Following an iterative solver step by step, to find where it leaves the right path."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linbench.bench.check import judge
from linbench.bench.check.problem import Floats, KnownProblem
from linbench.bench.oracle import textbook

NAME = "steps"
# From zero, the standardised intercept would begin at its optimum.
START = np.array([-10.0, -1.0, 1.0, -1.0])


def options(solver: str) -> dict[str, Any]:
    stated = textbook.statement(solver)
    steps = {"learning_rate": stated.checked_rate, "epochs": stated.checked_steps, "start": START}
    return steps | {"solver": solver, "history": 1}


def compare(
    problem: KnownProblem, solver: str, history: Sequence[Floats]
) -> tuple[judge.Verdict, int | None]:
    """The verdict on a history that begins at step 0, and its first wrong step, if any."""
    stated = textbook.statement(solver)
    rate, steps = stated.checked_rate, stated.checked_steps
    expected = textbook.iterates(problem.X, problem.y, solver, rate, steps, start=START)
    if len(history) != steps + 1:
        return judge.Verdict(None, f"its history has {len(history) - 1} steps, not {steps}"), None
    sizes = np.abs(expected).max(axis=1, keepdims=True)
    errors = np.nan_to_num(np.abs(np.subtract(history[1:], expected)) / sizes, nan=np.inf)
    digits = judge.digits_of(errors.max())
    # A stable iteration lets rounding errors add up, at most: one for each row in each step.
    rounding = judge.SLACK * steps * len(problem.y) * float(np.finfo(np.float64).eps)
    wrong = np.flatnonzero(errors.max(axis=1) > rounding)
    if not wrong.size:
        return judge.Verdict(digits), None
    step, index = int(wrong[0]) + 1, int(errors[wrong[0]].argmax())
    fault = judge.mismatch(index, history[step], expected[step - 1])
    return judge.Verdict(digits, fault), step
