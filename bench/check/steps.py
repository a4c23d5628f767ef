"""Following an iterative solver step by step, to find where it leaves the right path."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linbench.bench.check import judge
from linbench.bench.check.problem import Floats, KnownProblem
from linbench.bench.oracle import textbook

NAME = "steps"
STEPS = 50
# Small enough that no solver has settled by the last step: near the optimum every path looks
# alike, and Adam magnifies rounding.
RATE = 0.01
# From zero, the standardised intercept would begin at its optimum.
START = np.array([-10.0, -1.0, 1.0, -1.0])
# A stable iteration lets rounding errors add up, at most: one for each row in each step.
_ROUNDING = judge.SLACK * STEPS * float(np.finfo(np.float64).eps)


def options(solver: str) -> dict[str, Any]:
    return {"solver": solver, "learning_rate": RATE, "epochs": STEPS, "start": START, "history": 1}


def compare(
    problem: KnownProblem, solver: str, history: Sequence[Floats]
) -> tuple[judge.Verdict, int | None]:
    """The verdict on a history that begins at step 0, and its first wrong step, if any."""
    expected = textbook.iterates(problem.X, problem.y, solver, RATE, STEPS, start=START)
    if len(history) != STEPS + 1:
        return judge.Verdict(None, f"its history has {len(history) - 1} steps, not {STEPS}"), None
    sizes = np.abs(expected).max(axis=1, keepdims=True)
    errors = np.nan_to_num(np.abs(np.subtract(history[1:], expected)) / sizes, nan=np.inf)
    digits = judge.digits_of(errors.max())
    wrong = np.flatnonzero(errors.max(axis=1) > _ROUNDING * len(problem.y))
    if not wrong.size:
        return judge.Verdict(digits), None
    step, index = int(wrong[0]) + 1, int(errors[wrong[0]].argmax())
    fault = judge.mismatch(index, history[step], expected[step - 1])
    return judge.Verdict(digits, fault), step
