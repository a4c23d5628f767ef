"""A whole session: from settings as they were given to a finished folder."""

import shlex
from pathlib import Path
from typing import Any

from linbench.bench.run import settings
from linbench.bench.run.clock import Clock
from linbench.bench.run.plan import Notify, make_plan
from linbench.bench.run.runner import OnProgress, Runner
from linbench.bench.sessions import folder, machine
from linbench.bench.sessions.record import Session
from linbench.model.warming import background


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a session. The message says how to finish it."""


@background.paused()
def run_session(
    given: dict[str, Any],
    out: Path | None = None,
    resume: bool = False,
    notify: Notify = lambda message: None,
    progress: OnProgress = lambda *_: None,
) -> tuple[Session, Path]:
    """The session and its folder. `given` has the keys of session.toml."""
    clock = Clock()
    if resume:
        out = out or folder.latest_unfinished()
        given = folder.stored_settings(out, given) | given
    elif out:
        folder.require_unused(out)
    plan = make_plan(settings.resolve(given), notify)
    here = machine.measure(plan.settings.device)
    out = out or folder.create_new()
    with folder.locked(out):
        session = (folder.resume if resume else folder.begin)(plan, here, out)
        command = f"linbench run --resume --out {shlex.quote(str(out))}"
        advice = f"what was measured is kept; to finish: {command}"
        try:
            Runner(plan, session, out, progress, clock).run()
        except KeyboardInterrupt:
            raise Interrupted(f"interrupted; {advice}") from None
        except OSError as error:
            raise OSError(f"{error}; {advice}") from None
    return session, out
