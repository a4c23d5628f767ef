"""Timing a run of commits. Each comparison is kept as it ends, so the same request resumes."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from linbench.bench.analysis.compare import require_threshold
from linbench.bench.analysis.history import History
from linbench.bench.analysis.ranking import grouped
from linbench.bench.gate import planning
from linbench.bench.gate.repository import Commit, Repository
from linbench.bench.gate.sides import Side
from linbench.bench.gate.turns import NAMES, Turns
from linbench.bench.run.clock import Clock
from linbench.bench.run.plan import Job, Notify
from linbench.bench.run.session import Interrupted
from linbench.bench.sessions import folder, machine
from linbench.bench.sessions.record import Session, read_session
from linbench.errors import InputError
from linbench.model.warming import background
from linbench.system import replacing

CONDITIONS_NAME = "history.json"
REPORT_NAME = "history.html"
_STEPS = "commits"


@background.paused()
def time_commits(
    given: dict[str, Any],
    span: str,
    build: str | None,
    threshold: float,
    out: Path | None,
    notify: Notify,
) -> tuple[History, Path]:
    """The history and its folder, whose default name follows from all that must not change."""
    require_threshold(threshold)
    plan = planning.gate_plan(given, notify)
    repository = planning.repository_of(plan)
    history = History(threshold, repository.commits(span))
    turns = Turns(plan, machine.measure(plan.settings.device), threshold)
    conditions = _conditions(turns, repository, build)
    out = out or folder.RESULTS / f"history-{history.commits[0].short}-{_digest(conditions)}"
    with folder.locked(out), TemporaryDirectory(prefix="linbench-") as scratch:
        if threads := _claim(out, conditions, partial(planning.fewer_threads, given, notify)):
            turns.plan = planning.gate_plan(given | {"threads": threads}, lambda message: None)
        try:
            _Walk(turns, repository, build, out / _STEPS, Path(scratch), notify).run(history)
        except KeyboardInterrupt:
            advice = f"the commits that were timed are kept in {out}; the same command resumes"
            raise Interrupted(f"interrupted; {advice}") from None
    return history, out


@dataclass
class _Walk:
    turns: Turns
    repository: Repository
    build: str | None
    steps: Path
    scratch: Path
    notify: Notify
    sides: dict[Commit, Side] = field(default_factory=dict)

    def run(self, history: History) -> None:
        jobs = [job for job in self.turns.plan.jobs if not job.cell.reason]

        def anchor(job: Job) -> tuple[Commit, ...]:
            point = history.anchor(job.cell.key)
            return (point.commit,) if point else ()

        for number, commit in enumerate(history.commits, 1):
            self.notify(f"{number} of {len(history.commits)}: {commit.short} {commit.subject}")
            for earlier, group in grouped(jobs, anchor).items():
                sessions = self._sessions([*earlier, commit], group)
                jobs = planning.without_foreign(jobs, sessions[-1], self.notify)
                history.add(commit, sessions)
            kept = {job.cell.key for job in jobs}
            history.series = {key: own for key, own in history.series.items() if key in kept}
            for unneeded in self.sides.keys() - {one for job in jobs for one in anchor(job)}:
                shutil.rmtree(self.sides.pop(unneeded).scratch, ignore_errors=True)

    def _sessions(self, commits: list[Commit], jobs: list[Job]) -> list[Session]:
        step = self.steps / f"{commits[-1].short}-{_digest([commits, [j.cell.key for j in jobs]])}"
        if not step.exists():
            draft = step.with_suffix(".unfinished")
            shutil.rmtree(draft, ignore_errors=True)
            sides = list(map(self._side, commits))
            replace(self.turns, plan=replace(self.turns.plan, jobs=jobs)).time(
                sides, draft, Clock()
            )
            draft.rename(step)
        return [read_session(step / name) for name in NAMES[-len(commits) :]]

    def _side(self, commit: Commit) -> Side:
        if commit not in self.sides:
            side = Side(self.scratch / commit.id)
            self.sides[commit] = side.at(self.repository, commit, self.build)
        return self.sides[commit]


def _conditions(turns: Turns, repository: Repository, build: str | None) -> dict[str, Any]:
    plan, here = turns.plan, turns.machine
    # The working tree's own copy of a contender is never run.
    in_tree = {
        name
        for entrant, file in planning.sources(plan).items()
        if file.is_relative_to(repository.root)
        for name in entrant.fingerprints()
    }
    return {
        "the settings": plan.settings.shareable(repository.root),
        "--threshold": turns.threshold,
        "--build": _digest(build),
        "the code or data": {k: v for k, v in plan.fingerprints.items() if k not in in_tree},
        "a library's version": plan.versions,
        "the hardware": [here.system, here.cores, *(one.name for one in here.devices.values())],
    }


def _claim(out: Path, conditions: dict[str, Any], threads: Callable[[], Any]) -> Any:
    """The folder must be new, or have these conditions. It keeps the threads that it began with."""
    path = out / CONDITIONS_NAME
    if not path.exists():
        if taken := [name for name in (_STEPS, REPORT_NAME) if (out / name).exists()]:
            raise InputError(f"{out} already holds {taken[0]}; choose another --out")
        with replacing(path) as file:
            file.write(json.dumps(conditions | {"threads": threads()}, indent=1).encode())
    try:
        stored = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged; choose another --out") from None
    if changed := [name for name, value in conditions.items() if stored.get(name) != value]:
        raise InputError(f"cannot resume {out}: {changed[0]} changed; choose another --out")
    return stored.get("threads")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
