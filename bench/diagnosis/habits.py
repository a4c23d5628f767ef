"""What must be known of a contender before its calls can be planned."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from linbench.bench.diagnosis import state
from linbench.bench.diagnosis.probe import Probe
from linbench.bench.diagnosis.set_up import only_moves_data
from linbench.bench.diagnosis.steps import Steps, follow
from linbench.bench.entrants.contenders import Contender
from linbench.bench.entrants.worker import EntrantWorker
from linbench.bench.run.worker import WorkerError

# Following its steps takes some twenty calls, each of which may compile.
_CALLS_WORTH = 3


class Habits(NamedTuple):
    iterative: bool = False
    steps: Steps = Steps()
    sets_up: bool = False
    untimed_set_up: bool = False  # it has a set-up step that only moves the data
    fewest_epochs: int = 1  # that it will run
    keeps_statistics: bool = False  # which could stay near enough right for every variant


def study(contender: Contender, timeout: float, start_seconds: float) -> Habits | None:
    """In a process of its own that leaves no cache, so that those which are timed start cold."""
    with TemporaryDirectory() as scratch:
        env = {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": scratch}
        env["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several may share a GPU

        @contextmanager
        def fresh_worker() -> Iterator[EntrantWorker]:
            with closing(EntrantWorker(contender, env)) as worker:
                worker.start(start_seconds)
                yield worker

        def fresh_answers() -> np.ndarray:
            with fresh_worker() as worker:
                return worker.call(_answers, False, timeout=_CALLS_WORTH * timeout)

        habits = None
        # Its cells will meet the same trouble, and record it.
        with suppress(WorkerError), fresh_worker() as worker:
            habits = habits_in(worker, timeout)
            if worker.alive:
                used = worker.call(_answers, True, timeout=_CALLS_WORTH * timeout)
                habits = habits._replace(keeps_statistics=_depends_on_past(used, fresh_answers))
        return habits


def _answers(contender: Contender, after_other_data: bool) -> np.ndarray:
    return state.answers(Probe(contender), after_other_data)


def _depends_on_past(used: np.ndarray, fresh_answers: Callable[[], np.ndarray]) -> bool:
    """Only an answer that is the same in each call, and in each fresh process, can show it."""
    if not len(used) or not np.array_equal(*used):
        return False
    fresh = fresh_answers()
    if not len(fresh) or np.allclose(used, fresh, rtol=state.ROUNDING, atol=0):
        return False
    return np.array_equal(*fresh) and np.array_equal(fresh, fresh_answers())


def habits_in(
    worker: EntrantWorker, timeout: float, ask: Callable[[Any], Habits] | None = None
) -> Habits:
    """Of the contender in a started worker. `timeout` is the limit on one call."""
    iterative, sets_up = worker.abilities.iterative, worker.abilities.sets_up
    try:
        return worker.call(ask or observe, timeout=_CALLS_WORTH * timeout)
    except WorkerError:  # the calls that are judged will meet the same trouble, and record it
        return Habits(iterative, Steps("gave no answer when its steps were followed"), sets_up)


def observe(contender: Contender) -> Habits:
    probe, sets_up = Probe(contender), bool(contender.caller.setup)
    steps = follow(probe) if probe.iterative else Steps()
    untimed = sets_up and only_moves_data(probe)
    return Habits(probe.iterative, steps, sets_up, untimed, probe.fewest_epochs)
