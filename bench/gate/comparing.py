"""A comparison of things that are yet to be timed. See docs/comparing.md."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from linbench.bench.analysis.compare import require_threshold
from linbench.bench.entrants import contenders
from linbench.bench.gate import planning
from linbench.bench.gate.sides import Side
from linbench.bench.gate.turns import NAMES, Turns
from linbench.bench.run.clock import Clock
from linbench.bench.run.plan import Notify
from linbench.bench.run.runner import OnProgress
from linbench.bench.sessions import folder, machine
from linbench.bench.sessions.record import Session
from linbench.errors import InputError
from linbench.model.warming import background


class Baseline(NamedTuple):
    """How the side before differs from the code as it is here and now."""

    revision: str | None = None
    build: str | None = None
    python: str | os.PathLike[str] | None = None
    contender: Any = None


@background.paused()
def time_both(
    given: dict[str, Any],
    baseline: Baseline,
    threshold: float,
    out: Path | None,
    notify: Notify,
    progress: OnProgress = lambda *_: None,
) -> list[Session]:
    """The sessions before and after. They are stored only if `out` is given."""
    clock = Clock()
    require_threshold(threshold)
    if baseline.build and baseline.revision is None:
        raise InputError("--build is for the files of a revision: give --against")
    if baseline.revision is not None and "contenders" in given:
        items = given["contenders"]
        items = items if isinstance(items, list | tuple) else [items]
        given = given | {"contenders": list(map(planning.by_name, items))}
    if threads := planning.fewer_threads(given, notify):
        given = given | {"threads": threads}
    plan = planning.gate_plan(given, notify)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="linbench-")))
        out = out or scratch / "sessions"
        for name in NAMES:
            folder.require_unused(out / name)
        before, after = (Side(scratch / name) for name in NAMES)
        if baseline.contender is not None:
            stand_in, *more = contenders.parse_all([baseline.contender])
            if more or len({job.cell.backend for job in plan.jobs}) > 1:
                raise InputError("BEFORE and AFTER must be one contender each, with no others")
            before = replace(before, stand_in=stand_in)
        if baseline.python is not None:
            before = before.in_python(os.fspath(baseline.python), plan.settings.backends)
        if baseline.revision is not None:
            repository = planning.repository_of(plan)
            commit = repository.commit(baseline.revision)
            notify(f"comparing the working tree with {commit.short}, {commit.subject}")
            before = before.at(repository, commit, baseline.build)
        if before.fault:
            raise InputError(before.fault)
        stack.enter_context(folder.locked(out))
        turns = Turns(plan, machine.measure(plan.settings.device), threshold, progress)
        sessions = turns.time([before, after], out, clock)
    planning.without_foreign(plan.jobs, sessions[-1], notify)
    return sessions
