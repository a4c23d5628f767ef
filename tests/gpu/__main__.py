"""Everything that needs a GPU, from a bare checkout: python tests/gpu [PART ...]

The parts run in the order below, each for under eight minutes, and a failure stops none of the
others. Their output goes to one log, and their outcomes to one summary.
"""

import argparse
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PART_SECONDS = 470
SESSION = (
    "-m linbench run --device cuda --solvers gd,direct --no-report --processes 2 --budget 150 "
    "--backends numba,jax,torch,triton,torch-lstsq --sizes 1000x10,1e6x10,2e7x10,1e6x100"
)


def parts(gpu):
    """Each part's commands for Python."""
    return {
        "tests": ["-m pytest tests/gpu -q -n 8 --dist loadgroup --tb=short --durations 5"],
        "check": ["-m linbench check --device cuda"],
        "targets": ["tests/benchmarks/gpu.py"],
        "sessions": [
            f"{SESSION} --dtype {dtype} --out results/reference-{gpu}-{dtype}"
            for dtype in ("float64", "float32")
        ],
    }


def gpu_name():
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
    name = subprocess.run(query, capture_output=True, text=True, check=True).stdout
    return "-".join(name.lower().split())


def outcome_of(command, seconds, log):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src"), "PYTHONUNBUFFERED": "1"}
    child = subprocess.Popen(
        [sys.executable, *command.split()], cwd=ROOT, env=environment, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0,
    )  # fmt: skip

    def stop():
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)

    timer = threading.Timer(seconds, stop)
    timer.start()
    try:
        for line in child.stdout:
            print(line, end="", flush=True)
            print(line, end="", flush=True, file=log)
        status = child.wait()
    finally:
        out_of_time = timer.finished.is_set()
        timer.cancel()
        stop()
    return "out of time" if out_of_time else f"failed (exit {status})" if status else "passed"


def run_parts(chosen, folder):
    """Whether all passed."""
    folder.mkdir(parents=True, exist_ok=True)
    summary, passed = "", True
    with open(folder / "log.txt", "w") as log:
        for name, commands in chosen.items():
            deadline = time.monotonic() + PART_SECONDS
            for command in commands:
                began = time.monotonic()
                outcome = outcome_of(command, deadline - began, log)
                passed &= outcome == "passed"
                summary += (
                    f"{name}: {outcome}, {time.monotonic() - began:.0f} s: python {command}\n"
                )
                (folder / "summary.txt").write_text(summary)
    print(f"\n{summary}", end="")
    return passed


def main():
    parser = argparse.ArgumentParser("python tests/gpu", description=__doc__.partition("\n\n")[2])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts(''))}; all by default")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu", metavar="FOLDER")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts("")):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    try:
        every = parts(gpu_name())
    except (OSError, subprocess.CalledProcessError):
        parser.error("nvidia-smi finds no GPU")
    chosen = {name: every[name] for name in every if name in (given.parts or every)}
    return 0 if run_parts(chosen, given.out) else 1


if __name__ == "__main__":
    sys.exit(main())
