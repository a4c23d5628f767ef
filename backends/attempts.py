"""Work that would rather start again on another backend than wait for a compiler."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Self

from linbench.backends.solvers.settings import Snapshot

_NOT_BEGUN = 0, -1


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
    # How far the callbacks have come in this attempt, and came in the one before: a run, of which
    # cross-validation has many, and an epoch.
    shown = shown_before = _NOT_BEGUN

    def __enter__(self) -> Self:
        self._token = current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current.reset(self._token)

    def again(self) -> None:
        self.fits_on_trial, self.is_last, self.shown_before = (), True, self.shown
        self.shown = _NOT_BEGUN


current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


def may_compile() -> bool:
    attempt = current.get()
    return attempt is None or not attempt.fits_on_trial


def call_back(callback: Callable[[Snapshot], object], snapshot: Snapshot) -> None:
    """It sees no epoch twice, and what it does is no part of the attempt."""
    if attempt := current.get():
        run, epoch = attempt.shown
        attempt.shown = run + (snapshot.epoch <= epoch), snapshot.epoch
        if attempt.shown <= attempt.shown_before:
            return
    token = current.set(None)
    try:
        callback(snapshot)
    finally:
        current.reset(token)
