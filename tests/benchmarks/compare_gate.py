"""Measures how often `linbench compare` cries wolf, and how often it catches a 1.5x slowdown.

    python tests/benchmarks/compare_gate.py [--trials 20] [--processes N] [--keep FOLDER]

Each trial runs two real sessions of the contender below: one unchanged, and one that does half as
much work again, in one cell or (every other trial) in all. Both are compared with the previous
trial's unchanged session. Exits with 1 if either rate misses its target of 1 in 20.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROWS = (2_000, 10_000, 50_000)
SLOWED = "COMPARE_GATE_SLOWED_ROWS"


def normal_equations(X, y):
    """Solves the problem twice over, or three times where it is to be slowed.

    It copies no data: fresh memory costs the first solve alone, which would dilute the slowdown.
    """
    for _ in range(3 if str(len(y)) in os.environ.get(SLOWED, "").split() else 2):
        means, level = np.einsum("ij->j", X) / len(y), y.mean()
        gram = X.T @ X / len(y) - np.outer(means, means)
        slopes = np.linalg.solve(gram, y @ X / len(y) - level * means)
    return np.append(level - means @ slopes, slopes)


def run_session(folder, processes, slowed=()):
    options = {
        "--backends": "none",
        "--contender": f"{__file__}:normal_equations",
        "--sizes": ",".join(f"{rows}x10" for rows in ROWS),
        "--processes": processes,
        "--threads": 1,
        "--out": folder,
    }
    arguments = [f"{name}={value}" for name, value in options.items() if value]
    done = subprocess.run(
        [sys.executable, "-m", "linbench", "run", "--no-report", *arguments],
        env=os.environ | {SLOWED: " ".join(map(str, slowed))},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return folder


def gate(before, after):
    """The rows of the cells that fail, and every cell's ratio."""
    from linbench.bench.analysis.compare import compare
    from linbench.bench.sessions.record import read_session

    comparison = compare(read_session(before), read_session(after))
    ratios = " ".join(f"{c.ratio.value:.2f}" if c.ratio else c.outcome for c in comparison.changes)
    return {change.cell.rows for change in comparison.failures}, ratios


def measure(root, trials, processes):
    before = run_session(root / "same-0", processes)
    alarms = caught = 0
    for trial in range(1, trials + 1):
        slowed = [ROWS[trial // 2 % len(ROWS)]] if trial % 2 else ROWS
        slow = run_session(root / f"slow-{trial}", processes, slowed)
        same = run_session(root / f"same-{trial}", processes)
        (wrongly, same_ratios), (rightly, slow_ratios) = gate(before, same), gate(before, slow)
        alarm, hit = bool(wrongly), bool(rightly & set(slowed))
        print(
            f"{trial:3}  unchanged {same_ratios} {'FALSE ALARM' if alarm else 'passed':11}"
            f"  {len(slowed)} slowed {slow_ratios} {'caught' if hit else 'MISSED'}",
            flush=True,
        )
        alarms, caught, before = alarms + alarm, caught + hit, same
    return alarms, caught


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--processes", type=int, help="for each session; by default, run's own")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the sessions")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        alarms, caught = measure(options.keep or Path(scratch), options.trials, options.processes)
    print(f"false alarms: {alarms} in {options.trials}; caught: {caught} in {options.trials}")
    return int(20 * max(alarms, options.trials - caught) > options.trials)


if __name__ == "__main__":
    sys.exit(main())
