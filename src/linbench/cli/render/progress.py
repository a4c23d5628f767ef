"""What a long fit is doing, on standard error. A quick fit shows nothing."""

import sys
import threading
import time
from typing import Any

from linbench.cli.terminal import notice
from linbench.model.workflow.request import Listener

TERMINAL_DELAY_SECONDS = 1.0
LOG_INTERVAL_SECONDS = 5.0


class Progress(Listener):
    """One changing line on a terminal, and a line every few seconds in a log."""

    def __init__(self, log_epochs: bool = False) -> None:
        self._log_epochs = log_epochs
        self._stage = self._detail = ""
        self._parts_read = 0
        self._started = time.monotonic()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> "Progress":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def begin(self, stage: str) -> None:
        self._stage, self._detail, self._parts_read = stage, "", 0

    def epoch_done(self, snapshot: Any) -> None:
        self._detail = f"epoch {snapshot.epoch:,}, cost {snapshot.cost:.6g}"
        if self._log_epochs:
            notice(f"epoch {snapshot.epoch:>6}  cost {snapshot.cost:.10g}")

    def note(self, message: str) -> None:
        notice(f"note: {message}")

    def part_read(self, parts: int) -> None:
        passes, part = divmod(self._parts_read, parts)
        self._parts_read += 1
        self._detail = f"pass {passes + 1}, part {part + 1:,} of {parts:,}"

    def _line(self) -> str:
        detail = f": {self._detail}" if self._detail else ""
        return f"{self._stage}{detail} ({time.monotonic() - self._started:.0f} s)"

    def _show(self) -> None:
        if not sys.stderr.isatty():
            while not self._done.wait(LOG_INTERVAL_SECONDS):
                notice(self._line())
        elif not self._done.wait(TERMINAL_DELAY_SECONDS):
            from rich.console import Console

            with Console(stderr=True).status(self._line()) as status:
                while not self._done.wait(0.1):
                    status.update(self._line())
