"""The one interface of all that is timed or checked."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from linbench.backends.traits import Traits
from linbench.bench.run.datasets import SessionData
from linbench.bench.sessions.machine import usable_cores
from linbench.bench.sessions.record import DTYPES, OWN, Kind

if TYPE_CHECKING:
    from linbench.bench.run.settings import SessionSettings
    from linbench.bench.run.variants import Variant


class Abilities(NamedTuple):
    solvers: Sequence[str]
    dtypes: Sequence[str]
    # The rest is about contenders.
    iterative: bool = False  # it has the parameters `epochs` and `learning_rate`
    needs: tuple[str, ...] = ()  # those of the two for which it has no value of its own
    penalties: tuple[str, ...] = ()  # which of `l1` and `l2` it is given
    sets_up: bool = False  # whether `prepare` runs a step of its own


class Provenance(NamedTuple):
    versions: dict[str, str]  # of the libraries that it imported
    commit: str | None = None  # of the repository that holds it


class Answer(NamedTuple):
    """The part of a `Fit` that the harness reads."""

    theta: np.ndarray
    epochs: int | None = None
    history: Sequence[Any] = ()


class NotTheta(ValueError):
    """A function returned something that cannot be a theta."""


@dataclass(frozen=True)
class Entrant(ABC):
    """What one worker process runs. The defaults suit a plain function `fit(X, y)`."""

    name: str
    device: str = "cpu"
    threads: int | None = None  # None leaves its libraries' defaults
    workers: int | None = None
    l1: float = 0.0
    l2: float = 0.0

    kind: ClassVar[Kind]  # the label of its cells
    takes_options: ClassVar[bool] = False  # those of `linbench.fit`, such as `epochs`
    users_code: ClassVar[bool] = False  # which may print, cache its answers or use any device
    can_fail: ClassVar[bool] = True  # whether its faults fail a check, or are only shown
    check_seconds: ClassVar[float] = 20.0  # the default limit on one call of a check

    @property
    def traits(self) -> Traits:
        return Traits()

    def obstacle(self) -> str | None:
        """Why it cannot run here, found without importing it."""
        return None

    def solvers(self, wanted: list[str]) -> list[str]:
        """The solvers that it is entered with, when these are asked for."""
        return [OWN]

    def fingerprints(self) -> dict[str, str]:
        """Hashes of any code of its own, which must not change within a session."""
        return {}

    def placements(self, settings: "SessionSettings") -> Iterator[Self]:
        """A copy for each device and count of threads that a session times it on."""
        counts = settings.threads if self.traits.threaded else [1]
        on_gpu = settings.device != "cpu" and "cuda" in self.traits.devices
        if (settings.cpu or self.users_code) and ("cpu" in self.traits.devices or not on_gpu):
            yield from (replace(self, threads=count) for count in counts)
        if on_gpu:
            yield replace(self, device=settings.device, threads=max(counts))

    # The rest runs in its worker only.

    @cached_property
    @abstractmethod
    def function(self) -> Callable[..., Any]:
        """What `fit` calls. The first use imports it."""

    def load(self) -> Abilities:
        # Some libraries heed none of the usual thread variables.
        if self.threads and self.threads < usable_cores() and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-self.threads :])
        _ = self.function
        return Abilities(self.solvers([]), DTYPES)

    def hold(self, dataset: SessionData, dtype: str) -> tuple[Any, Any]:
        """X and y, where a whole fit starts from."""
        return dataset.part(0, dataset.rows, dtype)

    def vary(self, variant: "Variant", held: Any, last: Any) -> tuple[Any, Any]:
        """This variant of the held X and y. The last one's memory may be used again."""
        variant.write(held, last)
        return last

    def fit(self, X: Any, y: Any, options: dict[str, Any]) -> Answer:
        features = X.shape[1]
        return Answer(as_theta(self.function(X, y), features))

    def prepare(self, X: Any, y: Any, options: dict[str, Any]) -> Callable[[], Answer]:
        """Put the data in place, and return the rest of the fit. Its theta is for `as_theta`."""
        return lambda: self.fit(X, y, options)

    def provenance(self) -> Provenance:
        """Of any code of its own. Ask after a call, which may import more."""
        return Provenance({})

    def reset_peak_memory(self) -> None:
        return None

    def peak_device_bytes(self) -> int | None:
        return None


def as_theta(result: Any, features: int) -> np.ndarray:
    """A function's result as a float64 vector on the host, which waits for any device."""
    theta = as_numbers(result, features)
    if theta.shape not in ((features + 1,), (features + 1, 1)):
        raise _not_theta(f"the shape {theta.shape}", features)
    return theta.ravel()


def as_numbers(result: Any, features: int) -> np.ndarray:
    """A float64 copy on the host, of any shape."""
    if hasattr(result, "detach"):
        result = result.detach().cpu()
    try:
        numbers = np.asarray(result)
        if numbers.dtype.kind not in "fiuO" or result is None:
            raise TypeError
        return numbers.astype(np.float64)
    except NotTheta:
        raise
    except (TypeError, ValueError):
        raise _not_theta(type(result).__name__, features) from None


def _not_theta(what: str, features: int) -> NotTheta:
    return NotTheta(f"returned {what}, but theta is {features + 1} numbers, the intercept first")
