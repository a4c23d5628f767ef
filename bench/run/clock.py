"""When work must stop."""

import math
import time


class OutOfTime(Exception):
    """The session's time, or a cell's share of it, ran out. No entrant is at fault."""


class Clock:
    """Seconds since a session was asked for, and a deadline in those."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self.deadline = math.inf

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    @property
    def left(self) -> float:
        return self.deadline - self.spent

    def require_time(self) -> None:
        if self.left <= 0:
            raise OutOfTime
