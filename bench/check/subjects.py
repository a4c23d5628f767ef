"""The implementations to be checked, and the calls that run them inside a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from linbench.backends import registry
from linbench.bench.check.problem import Floats
from linbench.bench.entrants import contenders, peers
from linbench.bench.run.settings import require_known
from linbench.bench.run.timer import Abilities, abilities
from linbench.errors import InputError

# Backends that run only when named, by kind of device.
_NOT_BY_DEFAULT = {"cpu": {"dask", "triton"}, "cuda": {"python", "numpy", "numba", "dask"}}


@dataclass(frozen=True)
class Subject:
    name: str
    role: str
    """One of backend, peer and contender."""
    device: str = "cpu"
    contender: contenders.Contender | None = None
    optional: bool = False
    """Nobody asked for it by name, so it is no error if it cannot run here."""


class Answer(NamedTuple):
    theta: Floats
    changed_input: bool
    history: tuple[Floats, ...] = ()


def choose(names: list[str], contender_texts: list[str], device: str) -> list[Subject]:
    """What was named; if nothing was, every backend that is meant for the device."""
    parsed = contenders.parse_all(contender_texts, taken=[*registry.names(), *peers.names()])
    subjects = [Subject(each.name, "contender", contender=each) for each in parsed]
    subjects += [_named(name, device) for name in names]
    left_out = _NOT_BY_DEFAULT[device.partition(":")[0]]
    return subjects or [
        Subject(name, "backend", device, optional=True)
        for name in registry.names()
        if name not in left_out
    ]


def _named(name: str, device: str) -> Subject:
    require_known("backend", [name], [*registry.names(), *peers.names()])
    if name in registry.names():
        role, obstacle = "backend", registry.missing(name)
    else:
        role, obstacle = "peer", peers.unsuited(name) and "it solves only penalised problems"
        obstacle = obstacle or peers.missing(name)
        device = device if name in peers.ON_CUDA else "cpu"
    if obstacle:
        raise InputError(f"cannot check {name}: {obstacle}")
    return Subject(name, role, device)


def start(subject: Subject) -> Abilities:
    """Import the subject's code, so that no problem's time limit pays for that."""
    if subject.role != "backend":
        _function(subject)
        return Abilities((), ())
    return abilities(registry.load(subject.name, subject.device))


def attempt(subject: Subject, X: Any, y: Any, options: dict[str, Any]) -> Answer:
    given_X, given_y = X.copy(), y.copy()
    history: tuple[Floats, ...] = ()
    if subject.role == "backend":
        from linbench.model.fitting import fit

        result = fit(given_X, given_y, backend=subject.name, device=subject.device, **options)
        theta, history = result.theta, tuple(snapshot.theta for snapshot in result.history)
    else:
        theta = contenders.as_theta(_function(subject)(given_X, given_y), X.shape[1])
    return Answer(theta, not (np.array_equal(given_X, X) and np.array_equal(given_y, y)), history)


@cache
def _function(subject: Subject) -> Callable[..., Any]:
    if subject.contender:
        return subject.contender.load()
    return peers.load(subject.name, device=subject.device)
