"""Calling a contender for what its answers tell of it."""

import random
import sys
from functools import cached_property
from typing import Any

import numpy as np

from linbench.bench.diagnosis.case import Case, sample
from linbench.bench.entrants.contenders import Contender

Schedule = dict[str, Any]  # `epochs` and `learning_rate`; empty if it is not iterative
# Too small to move theta, for functions that refuse a rate of zero or no epochs.
STANDING_STILL: Schedule = {"epochs": 1, "learning_rate": 1e-30}


def seed() -> None:
    """Make a random start the same in each call, if it comes from a library's own generator."""
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


class Probe:
    def __init__(self, contender: Contender) -> None:
        self.contender, self.iterative = contender, contender.caller.iterative
        self.fewest_epochs = 1  # as far as `stand_still` has shown

    def __call__(self, case: Case, schedule: Schedule) -> np.ndarray:
        seed()
        options = {"l1": case.l1, "l2": case.l2} | schedule
        try:
            return self.contender.fit(case.X.copy(), case.y.copy(), options).theta
        except OverflowError:  # Python's floats raise where numpy's become infinite
            return np.full(len(case.right), np.inf)

    def stand_still(self, case: Case) -> np.ndarray:
        """Many print their cost at every `epochs // 10`, and so divide by zero on a short run."""
        for epochs in self.fewest_epochs, 10, 20, 100:
            try:
                theta = self(case, STANDING_STILL | {"epochs": epochs})
            except ZeroDivisionError as error:
                refusal = error
            else:
                self.fewest_epochs = epochs
                return theta
        raise refusal

    @cached_property
    def features(self) -> int:
        """How many to probe it with: some functions are written for one alone."""
        try:
            self.stand_still(sample(3))
        except Exception:
            return 1
        return 3
