"""What a comparison measures: the settings of `run`, with defaults that suit a gate."""

import os
import sys
import time
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import psutil

from linbench.bench.entrants import contenders
from linbench.bench.entrants.contenders import Contender
from linbench.bench.entrants.user_code import is_users
from linbench.bench.gate.repository import Repository
from linbench.bench.gate.turns import FOREIGN
from linbench.bench.report.formatting import count
from linbench.bench.run import settings
from linbench.bench.run.plan import Job, Notify, SessionPlan, make_plan
from linbench.bench.sessions.machine import usable_cores
from linbench.bench.sessions.record import Session
from linbench.errors import InputError

SIZES = ["1000x10", "100000x10"]
_LOOK_SECONDS = 0.3


def gate_plan(given: dict[str, Any], notify: Notify) -> SessionPlan:
    """Only what is named runs, at two sizes, unless a preset is asked for."""
    if "preset" not in given:
        given = {"backends": []} | ({} if "data" in given else {"sizes": SIZES}) | given
    plan = make_plan(settings.resolve(given), notify)
    if clustered := [job.cell.backend for job in plan.jobs if job.entrant.traits.clustered]:
        notify(f"left out {clustered[0]}: a cluster's workers cannot be given a side's code")
        plan.jobs = [job for job in plan.jobs if not job.entrant.traits.clustered]
    if not plan.jobs:
        raise InputError("there is nothing else to compare")
    return plan


def fewer_threads(given: dict[str, Any], notify: Notify) -> int | None:
    """The number of idle cores, if some are busy and no number was given.

    Threads that wait for a busy core take many times longer at random, and swamp any change.
    """
    if "threads" in given or (idle := _idle_cores()) >= usable_cores():
        return None
    notify(f"other work is running, so timing on {count(idle, 'thread')}; --threads sets another")
    return idle


def _idle_cores() -> int:
    """At least one. This process's own work does not count, as it stops while others are timed."""
    began = time.process_time()
    loads = psutil.cpu_percent(_LOOK_SECONDS, percpu=True)
    own = (time.process_time() - began) / _LOOK_SECONDS
    if hasattr(os, "sched_getaffinity"):
        loads = [
            load for core, load in enumerate(loads) if core in os.sched_getaffinity(0)
        ] or loads
    return max(1, round(len(loads) - sum(loads) / 100 + own))


def by_name(item: Any) -> Any:
    """A Python object as a contender that is imported, and so can be taken from any revision."""
    (contender, *_) = contenders.parse_all([item])
    if not contender.pickled:
        return item
    plain = isinstance(item, partial) and not item.args
    target, keywords = (item.func, item.keywords) if plain else (item, {})
    module, name = getattr(target, "__module__", ""), getattr(target, "__qualname__", "")
    try:
        importable = module != "__main__" and attrgetter(name)(sys.modules[module]) is target
    except (AttributeError, KeyError):
        importable = False
    if not importable:
        raise InputError(
            f"{contender.name} cannot be looked up in another revision: give a function or class "
            "that a module defines at its top level, or name it as FILE.py:FUNCTION"
        )
    listed = ", ".join(f"{key}=[{value!r}]" for key, value in keywords.items())
    # Any module will do to have the name and parameters read.
    (named,) = contenders.parse_all([f"sys:{name}({listed})"])
    return replace(named, module=module, folders=contender.folders)


def sources(plan: SessionPlan) -> dict[Contender, Path]:
    own = (job.entrant for job in plan.jobs if isinstance(job.entrant, Contender))
    return {one: file for one in dict.fromkeys(own) if (file := one.source)}


def repository_of(plan: SessionPlan) -> Repository:
    return Repository.holding([file for file in sources(plan).values() if is_users(str(file))])


def without_foreign(jobs: list[Job], session: Session, notify: Notify) -> list[Job]:
    """Comparing code with itself would pass whatever had changed."""
    names = list(dict.fromkeys(cell.backend for cell in session.cells if cell.reason == FOREIGN))
    kept = [job for job in jobs if job.cell.backend not in names]
    if not kept:
        raise InputError(f"there is nothing to compare: {names[0]} {FOREIGN}")
    for name in names:
        notify(f"left out {name}: it {FOREIGN}")
    return kept
