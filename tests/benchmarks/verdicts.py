"""How often a session tells a gap of 1.1x, and how often it tells identical code apart.

    python tests/benchmarks/verdicts.py [--trials 20]

Each trial is a real session, with default options, of three contenders whose work is known. Exits
with 1 if a rate misses its target.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np

SIZES = "2000x10", "10000x10", "500x20", "30000x4"


def _solved(X, y, times):
    """It copies no data: fresh memory costs the first solve alone, which would dilute the gap."""
    for _ in range(times):
        means, level = np.einsum("ij->j", X) / len(y), y.mean()
        gram = X.T @ X / len(y) - np.outer(means, means)
        slopes = np.linalg.solve(gram, y @ X / len(y) - level * means)
    return np.append(level - means @ slopes, slopes)


def plain(X, y):
    return _solved(X, y, 20)


def twin(X, y):
    return _solved(X, y, 20)


def slowed(X, y):
    return _solved(X, y, 22)


def trial(size, folder):
    """The outcomes of `slowed` and `twin` beside `plain`, the first's ratio, and the seconds."""
    from linbench.bench.analysis.pairing import outcome, ratio
    from linbench.bench.sessions.record import read_session

    command = [sys.executable, "-m", "linbench", "run", "--no-report", "--backends=none"]
    command += [f"--contender={__file__}:{one.__name__}" for one in (plain, twin, slowed)]
    subprocess.run(
        [*command, f"--sizes={size}", f"--out={folder}"], check=True, capture_output=True
    )
    session = read_session(folder)
    base, same, slow = (
        next(cell for cell in session.cells if cell.backend == name)
        for name in ("plain", "twin", "slowed")
    )
    return outcome(slow, base), outcome(same, base), ratio(slow, base), session.elapsed_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=20)
    count, found = parser.parse_args().trials, []
    with tempfile.TemporaryDirectory() as folder:
        for index in range(count):
            size = SIZES[index % len(SIZES)]
            found.append(trial(size, Path(folder, str(index))))
            gap, same, (value, low, high), seconds = found[-1]
            shown = f"{value:.3f} ({low:.3f}-{high:.3f})"
            print(f"{size:>9}  1.1x: {gap}, {shown}  identical: {same}  {seconds} s", flush=True)
    gaps, twins, _, seconds = zip(*found, strict=True)
    print(f"1.1x, to be told 19 times in 20: {dict(Counter(gaps))}")
    print(f"identical, to be told apart at most once in 20: {dict(Counter(twins))}")
    print(f"seconds: median {median(seconds):.0f}, most {max(seconds):.0f}")
    false_alarms = twins.count("faster") + twins.count("slower")
    return int(20 * gaps.count("slower") < 19 * count or 20 * false_alarms > count)


if __name__ == "__main__":
    sys.exit(main())
