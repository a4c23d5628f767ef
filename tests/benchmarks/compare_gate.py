"""Measures how often `linbench compare --against` catches a 1.15x slowdown, and cries wolf.

    python tests/benchmarks/compare_gate.py [--trials 20] [--busy 1] [--keep FOLDER] [-- OPTIONS]

The contender solves its problem 20 times over. Each trial runs the real command twice, with default
options, beside a busy process: with the working tree unchanged, and with 23 solves at one size or,
every other trial, at both. Exits with 1 if a target is missed: the slowdown fails 19 times in 20;
unchanged code passes 19 times in 20, and fails at most once in 100; no run takes over 60 s.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from linbench.bench.analysis.compare import EXIT_STATUSES
from linbench.bench.gate.planning import SIZES
from linbench.bench.run.settings import parse_size

ROWS = [parse_size(size)[0] for size in SIZES]
OUTCOMES = {status: outcome for outcome, status in EXIT_STATUSES.items()}
MOST_SECONDS = 60
# It copies no data: fresh memory costs the first solve alone, which would dilute the slowdown.
CONTENDER = """
import numpy as np

def fit(X, y):
    for _ in range(23 if len(y) in {slowed} else 20):
        means, level = np.einsum("ij->j", X) / len(y), y.mean()
        gram = X.T @ X / len(y) - np.outer(means, means)
        slopes = np.linalg.solve(gram, y @ X / len(y) - level * means)
    return np.append(level - means @ slopes, slopes)
"""


def write(repository, slowed):
    (repository / "mine.py").write_text(CONTENDER.format(slowed=list(slowed)))


def commit(repository):
    author = ["-c", "user.name=gate", "-c", "user.email=gate@example.com"]
    write(repository, [])
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Solve"]):
        subprocess.run(["git", *arguments], cwd=repository, check=True, capture_output=True)


def gate(repository, slowed, options):
    """The outcome, the seconds that it took, and each cell's ratio."""
    write(repository, slowed)
    command = ["compare", "--against", "HEAD", "--contender", "mine.py:fit", *options]
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "linbench", *command], cwd=repository, capture_output=True, text=True
    )
    seconds, ratios = time.monotonic() - began, re.findall(r"[\d.]+× \(.*?\)", done.stdout)
    if done.returncode not in OUTCOMES or not ratios:
        sys.exit(done.stdout + done.stderr)
    return OUTCOMES[done.returncode], seconds, ratios


def measure(repository, options):
    counts, seconds = {"unchanged": Counter(), "slowed": Counter()}, []
    for trial in range(options.trials):
        some = ROWS if trial % 2 else [ROWS[trial // 2 % len(ROWS)]]
        for kind, slowed in (("unchanged", []), ("slowed", some)):
            keep = ["--out", options.keep.resolve() / f"{kind}-{trial}"] if options.keep else []
            outcome, took, ratios = gate(repository, slowed, [*options.more, *keep])
            counts[kind][outcome] += 1
            seconds.append(took)
            print(f"{trial + 1:3} {kind:9} {outcome:6} {took:4.0f} s ", *ratios, flush=True)
    return counts, sorted(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--busy", type=int, default=1, help="processes that spin meanwhile")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the sessions")
    parser.add_argument("more", nargs="*", help="after --, options for linbench compare")
    options = parser.parse_args()
    with ExitStack() as stack:
        repository = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        commit(repository)
        for _ in range(options.busy):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        counts, seconds = measure(repository, options)
    for kind, found in counts.items():
        print(f"{kind}:", ", ".join(f"{found[one]} {one}" for one in EXIT_STATUSES))
    print(f"median {seconds[len(seconds) // 2]:.0f} s, longest {seconds[-1]:.0f} s")
    right = min(counts["unchanged"]["passed"], counts["slowed"]["failed"])
    met = 20 * right >= 19 * options.trials and seconds[-1] <= MOST_SECONDS
    return int(not met or 100 * counts["unchanged"]["failed"] > options.trials)


if __name__ == "__main__":
    sys.exit(main())
