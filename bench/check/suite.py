"""A whole check: from the names that were given to every entrant's findings."""

import math
import os
import re
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from linbench.backends import registry
from linbench.backends.solvers.catalog import SOLVERS
from linbench.bench.check import built_in
from linbench.bench.check.contender_examiner import ContenderExaminer, excuse_descent
from linbench.bench.check.examiner import Examiner, Findings
from linbench.bench.check.nist import read_folder
from linbench.bench.check.problem import KnownProblem
from linbench.bench.entrants import lookup
from linbench.bench.entrants.base import Entrant
from linbench.bench.entrants.contenders import parse_all
from linbench.bench.run.settings import require_device, require_known, require_tolerance
from linbench.errors import InputError


def run_check(
    backends: Sequence[str] = (),
    contenders: Sequence[Any] = (),
    solvers: Sequence[str] = (),
    nist: Path | None = None,
    generated: bool = True,
    device: str = "cpu",
    timeout: float | None = None,
    notify: Callable[[str], None] = lambda message: None,
    problems: Sequence[str] = (),
    tolerance: float | None = None,
) -> list[Findings]:
    """Check what is named, contenders first; if nothing is, the backends meant for the device."""
    require_device(device)
    require_tolerance(tolerance)
    if not generated and not nist:
        raise InputError("--no-built-in leaves no problem to check: give --nist FOLDER")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"--timeout must be a positive number of seconds, not {timeout:g}")
    wanted = list(solvers or SOLVERS)
    require_known("solver", wanted, [*SOLVERS, "auto"])
    named = [*parse_all(contenders, lookup.names()), *(_named(name, device) for name in backends)]
    chosen = named or _meant_for(device)
    every = (built_in.problems() if generated else []) + (read_folder(nist) if nist else [])
    selected = _selected(every, problems) if problems else every
    notify(f"checking {', '.join(entrant.name for entrant in chosen)}")

    def examine(entrant: Entrant) -> Findings:
        examiner = (ContenderExaminer if entrant.users_code else Examiner)(
            entrant, timeout, tolerance
        )
        findings = examiner.run(selected, wanted, required=bool(named))
        if entrant.users_code and not findings.results and not findings.faulty:
            raise InputError(f"{entrant.name} takes none of the options that these problems need")
        if not problems:
            excuse_descent(findings)
        return findings

    done = {}
    # Nothing is timed, so entrants run side by side. Unlike an executor's threads, a pool's do not
    # hold up an exit on Ctrl-C.
    with ThreadPool(min(os.cpu_count() or 1, 4)) as pool:
        for findings in pool.imap_unordered(examine, chosen):
            done[findings.entrant] = findings
            for note in findings.notes:
                notify(f"{findings.entrant.name} {note}")
            if findings.results:
                notify(f"checked {findings.entrant.name}")
    if not any(findings.results or findings.faulty for findings in done.values()):
        raise InputError("nothing could be checked, for the reasons above")
    return [done[entrant] for entrant in chosen]


def _selected(every: list[KnownProblem], names: Sequence[str]) -> list[KnownProblem]:
    """A hyphen or an underscore does for a space."""
    known = {problem.name: [problem] for problem in every}
    known["hard"] = [problem for problem in every if problem.hard]
    names = [name if name in known else re.sub("[-_]", " ", name) for name in names]
    require_known("problem", names, list(known))
    return [problem for problem in every if any(problem in known[name] for name in names)]


def _named(name: str, device: str) -> Entrant:
    require_known("backend", [name], lookup.names())
    entrant = lookup.named(name, device)
    if obstacle := entrant.obstacle():
        raise InputError(f"cannot check {name}: {obstacle}")
    return entrant


def _meant_for(device: str) -> list[Entrant]:
    """A cluster is left out, as each of its epochs is a round trip."""
    kind, every = device.partition(":")[0], (lookup.named(one, device) for one in registry.names())
    usual = (one for one in every if not one.traits.clustered and not one.traits.on_request)
    return [one for one in usual if kind in one.traits.devices]
