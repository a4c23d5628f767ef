import copy
from dataclasses import FrozenInstanceError

import pytest

from linbench.bench.analysis.conclusions import Calls, Samples, conclude
from linbench.bench.sessions.record import Cell, Device, Machine, Process

MACHINE = Machine("Linux", 2, {"cpu": Device("chip")})
PLANNED = Cell("synthetic", 1000, 10, "numpy", "gd", "converge")


def samples(index, seconds, error=1e-10, finished=True, **fields):
    process = Process(index, ((seconds,),) * 3, finished=finished)
    return Samples(process, calls=(Calls((seconds,), error, 30, "", 5, 9, None),), **fields)


def test_a_further_process_gives_a_new_cell_and_leaves_the_old_one_as_it_was():
    first = conclude(PLANNED, samples(0, 1.0, error=1e-9), MACHINE)
    kept = copy.deepcopy(first)
    second = conclude(first, samples(1, 3.0), MACHINE)
    assert (second.status, second.seconds, second.theta_error) == ("ok", 2.0, 1e-9)
    assert first == kept
    with pytest.raises(FrozenInstanceError):
        first.processes[0].rounds = ()


def test_a_failure_keeps_the_samples_and_withdraws_the_time():
    first = conclude(PLANNED, samples(0, 1.0), MACHINE)
    failed = conclude(first, Samples(Process(1), failure=("wrong", "why")), MACHINE)
    assert (failed.status, failed.reason, failed.seconds) == ("wrong", "why", None)
    assert failed.samples == [1.0] * 3


def test_an_interrupted_process_gives_way_to_the_next():
    interrupted = conclude(PLANNED, samples(0, 9.0, finished=False), MACHINE)
    assert conclude(interrupted, samples(0, 1.0), MACHINE).samples == [1.0] * 3
