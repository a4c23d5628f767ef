"""Work that would rather start again on another backend than wait for a compiler."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Self

from linbench.backends.solvers.settings import Snapshot


class NotCompiled(Exception):
    """A kernel is not on disk. `job`, in any process with this source, puts it there."""

    def __init__(self, name: str, job: Callable[[], object] | None) -> None:
        super().__init__(name)
        self.name, self.job = name, job


class Attempt:
    """The block that it is entered for."""

    # Once there are any, a kernel that is not on disk raises `NotCompiled`.
    fits_on_trial: tuple[Hashable, ...] = ()
    is_last = False
    # The last epoch that a callback was given in this attempt, and in the one before.
    shown = shown_before = -1

    def __enter__(self) -> Self:
        self._token = current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current.reset(self._token)

    def again(self) -> None:
        self.fits_on_trial, self.is_last, self.shown_before = (), True, self.shown


current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


def may_compile() -> bool:
    attempt = current.get()
    return attempt is None or not attempt.fits_on_trial


def call_back(callback: Callable[[Snapshot], object], snapshot: Snapshot) -> None:
    """It sees no epoch twice, and what it does is no part of the attempt."""
    if attempt := current.get():
        if snapshot.epoch <= attempt.shown_before:
            return
        attempt.shown = snapshot.epoch
    token = current.set(None)
    try:
        callback(snapshot)
    finally:
        current.reset(token)
