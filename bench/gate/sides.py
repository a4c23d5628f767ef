"""One side of a comparison: whose code runs, and in which Python."""

import os
import random
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, fields, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from linbench.bench.analysis.conclusions import skipped
from linbench.bench.entrants import contenders
from linbench.bench.entrants.base import Entrant
from linbench.bench.entrants.contenders import Contender
from linbench.bench.gate.checkout import Checkout, installed_copies
from linbench.bench.gate.repository import Commit, Repository
from linbench.bench.run.clock import Clock
from linbench.bench.run.plan import Job, SessionPlan
from linbench.bench.run.timed_worker import TimedWorker
from linbench.bench.run.worker import START_SECONDS, Worker, WorkerError
from linbench.bench.sessions import provenance
from linbench.errors import InputError

# What a worker imports besides numpy. Another environment borrows these, and so need not have them.
_HARNESS = ("linbench", "annotated_types", "cloudpickle", "psutil", "threadpoolctl")
_MOST_PADDING = 1 << 16
_BUILD_OUTPUT_SHOWN = 300
_padding: list[bytearray] = []


@dataclass(frozen=True)
class Side:
    """By default, the code as it is here and now."""

    scratch: Path  # a folder of its own
    commit: Commit | None = None
    checkout: Checkout | None = None
    fault: str = ""  # why nothing of it can run
    python: str = sys.executable
    env: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    stand_in: Contender | None = None  # runs in place of the plan's contender

    def at(self, repository: Repository, commit: Commit, build: str | None) -> "Side":
        folder, root = self.scratch.resolve() / "checkout" / repository.root.name, repository.root
        repository.check_out(commit.id, folder)
        checkout = Checkout(root, folder, commit.short, installed_copies(root))
        fault = _build(build, folder) if build else ""
        return replace(self, commit=commit, checkout=checkout, fault=fault)

    def in_python(self, given: str, backends: list[str]) -> "Side":
        """`given` is an interpreter, or the folder of an environment."""
        path = os.path.expanduser(given)
        found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
        if not found:
            raise InputError(f"--python {given} is neither a program nor an environment's folder")
        paths = [str(self._harness()), *filter(None, [os.environ.get("PYTHONPATH")])]
        # Not resolved, as an environment's interpreter is a link that leads out of it.
        python, env = os.path.abspath(found), {"PYTHONPATH": os.pathsep.join(paths)}
        side = replace(self, python=python, env=env)
        with side.launch(None, {}) as worker:
            try:
                versions = worker.call(provenance.versions, backends, timeout=START_SECONDS)
                prefix = worker.call(_prefix, timeout=START_SECONDS)
            except WorkerError as error:
                why = (worker.output.strip().splitlines() or [str(error)])[-1]
                raise InputError(
                    f"--python {given} must be Python 3.14 or later, with numpy: {why}"
                ) from None
        if os.path.samefile(prefix, sys.prefix):
            raise InputError(f"--python {given} is this environment: name another")
        return replace(side, versions=versions)

    def launch(self, threads: int | None, env: dict[str, str]) -> Worker:
        # Neither Python nor Numba may leave a cache in the working tree.
        apart = {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(self.scratch / "numba")}
        return Worker(threads, env | apart | self.env, self.python)

    def plan(self, plan: SessionPlan) -> SessionPlan:
        """The same cells, run by this side's code."""
        jobs = [self._job(job) for job in plan.jobs]
        fingerprints = plan.fingerprints | ({"revision": self.commit.id} if self.commit else {})
        for entrant in {job.entrant for job in jobs if not job.cell.reason}:
            fingerprints |= entrant.fingerprints()
        versions = self.versions or dict(plan.versions)
        return replace(plan, jobs=jobs, fingerprints=fingerprints, versions=versions)

    def _job(self, job: Job) -> Job:
        cell, entrant = job.cell, job.entrant
        if self.fault:
            return replace(job, cell=replace(cell, status="failed", reason=self.fault))
        if self.stand_in:
            place = {one.name: getattr(entrant, one.name) for one in fields(Entrant)}
            return replace(job, entrant=replace(self.stand_in, **place))
        if self.python != sys.executable and isinstance(entrant, Contender):
            # A Python object brings this process's sys.path, which leads to this one's libraries.
            own = tuple(one for one in entrant.folders if one not in _environment_folders())
            entrant = replace(entrant, folders=own)
        if not self.checkout or not isinstance(entrant, Contender):
            return replace(job, entrant=entrant)
        entrant = replace(entrant, folders=tuple(self.checkout.moved_all(entrant.folders)))
        if entrant.path and (path := self.checkout.moved(entrant.path)):
            entrant = replace(entrant, path=path)
            try:
                contenders.parse_all([entrant.text])
            except InputError:
                cell = skipped(cell, f"{self.checkout.revision} has no {path.name}:{entrant.call}")
        return replace(job, cell=cell, entrant=entrant)

    def _harness(self) -> Path:
        folder = self.scratch / "harness"
        folder.mkdir(parents=True)
        for spec in filter(None, map(find_spec, _HARNESS)):
            origin = Path(str(spec.origin))
            source = origin.parent if spec.submodule_search_locations else origin
            (folder / source.name).symlink_to(source)
        return folder


class SideWorker(TimedWorker):
    def __init__(self, entrant: Entrant, clock: Clock, side: Side) -> None:
        super().__init__(entrant, clock)
        self.side = side

    def runs_the_revision(self) -> bool:
        checkout = self.side.checkout
        if checkout and (stray := self._call(START_SECONDS, checkout.stray)):
            raise InputError(
                f"{self.entrant.name} loads the working tree's {stray} at {checkout.revision} too: "
                "import it, or find it from __file__"
            )
        return checkout is None or self._call(START_SECONDS, checkout.is_used)

    def _launch(self) -> Worker:
        worker = self.side.launch(self.entrant.threads, self._env)
        harness = self._wrapper, self.entrant
        try:
            worker.call(_enter, self.side.checkout, *harness, timeout=START_SECONDS)
        except BaseException:
            worker.close()
            raise
        return worker


def _prefix() -> str:
    return sys.prefix


@cache
def _environment_folders() -> list[str]:
    """Those that this Python searches by itself, editable installs included."""
    command = [sys.executable, "-E", "-P", "-c", "import sys; print(*sys.path, sep='\\n')"]
    return subprocess.check_output(command, text=True).splitlines()


def _enter(checkout: Checkout | None, *harness: object) -> None:
    """Receiving `harness` has imported its modules, while imports are still the parent's."""
    # Where arrays fall in memory moves a time by some percent, and would follow from the lengths
    # of a side's paths. Made random, it widens the interval and no longer shifts it.
    _padding.append(bytearray(random.randrange(_MOST_PADDING)))
    if checkout:
        checkout.enter()


def _build(command: str, folder: Path) -> str:
    """What went wrong, if anything did."""
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    fault = f"--build exited with {done.returncode}: {done.stdout[-_BUILD_OUTPUT_SHOWN:]}"
    return provenance.scrub(fault) if done.returncode else ""
