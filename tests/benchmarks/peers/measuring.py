"""Timing contestants in turn, and laying out the results."""

import time
from statistics import geometric_mean, median

import numpy as np

from linbench.bench.run.datasets import Synthetic

# OpenBLAS's threads spin for about 0.1 s after a call, and would slow the next contestant.
PAUSE_SECONDS = 0.15
TURN_SECONDS = 0.15


def race(contestants, check, rounds=5):
    """Each one's seconds for a warm call: the median, over the rounds, of its turn's median.

    `check(name, result)` sees the last result of every turn, outside the timer.
    """
    turns = {name: [] for name in contestants}
    for call in contestants.values():
        call()
    for _ in range(rounds):
        for name, call in contestants.items():
            time.sleep(PAUSE_SECONDS)
            seconds = []
            while sum(seconds) < TURN_SECONDS:
                began = time.perf_counter()
                result = call()
                seconds.append(time.perf_counter() - began)
            check(name, result)
            turns[name].append(median(seconds))
    return {name: median(seconds) for name, seconds in turns.items()}


def problem(rows, features, order="C", dtype="float64"):
    """The sessions' default data: correlated columns with unequal means and scales, and noise."""
    X, y = Synthetic(rows, features, noise=0.5, condition=1.5, seed=0).part(0, rows, dtype)
    return np.asarray(X, order=order), y


def theta_of(model):
    return np.append(model.intercept_, model.coef_)


def shape(rows, features, order="C"):
    return f"{rows:,} × {features:,}" + (", Fortran order" if order == "F" else "")


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def times(ratio):
    return f"{ratio:.2f}×" if ratio < 10 else f"{ratio:.0f}×"


def table(header, rows):
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def summary(what, ratios):
    mean, least = times(geometric_mean(ratios)), times(min(ratios))
    return f"\n\nAgainst {what}: {mean} in the geometric mean, and {least} at worst."
