"""The parent's side of a process that compiles; `child.py` is the other."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

SETTING = "LINBENCH_BACKGROUND_COMPILE"
_CHILD = str(Path(__file__).with_name("child.py"))

Job = Callable[[], object]


def launch(home: Path, in_background: bool) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", _CHILD, str(int(in_background)), str(home), *map(str, sys.path)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {SETTING: "0", "OPENBLAS_NUM_THREADS": "1"},
        process_group=0,  # out of reach of Ctrl-C
    )


def have_done(child: Any, job: Job) -> None:
    line = pickle.dumps(job).hex().encode() + b"\n"
    while line:
        line = line[child.stdin.write(line) :]
    if not child.stdout.read(1):
        raise OSError("a process that was compiling has ended")
