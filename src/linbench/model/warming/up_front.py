"""Compiling all that ordinary fits need, with each kernel given to one of several processes."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from linbench.backends import attempts, registry
from linbench.backends.numba_backend import cache_files
from linbench.errors import InputError
from linbench.model.warming import children
from linbench.model.warming.rehearsal import ordinary_fits

Rehearsal = Callable[[], None]


def _lacks(rehearsal: Rehearsal) -> attempts.NotCompiled | None:
    """The first kernel that it needs and that is not on disk."""
    with attempts.Attempt() as attempt:
        attempt.fits_on_trial = (rehearsal,)
        try:
            rehearsal()
        except attempts.NotCompiled as miss:
            return miss.with_traceback(None)
    return None


def compile_kernels(solvers: Sequence[str], dtypes: Sequence[str], processes: int) -> int:
    """Returns how many kernels were not on disk before."""
    registry.load("numba")
    if (home := cache_files.writable_home()) is None:
        raise InputError("no folder for compiled code can be written to; set NUMBA_CACHE_DIR")
    due = ordinary_fits(solvers, dtypes)
    jobs: dict[str, Future[None]] = {}
    waiting: dict[Future[None], list[Rehearsal]] = {}
    pool, own, started = ThreadPoolExecutor(processes), threading.local(), []

    def in_own_child(job: children.Job) -> None:
        if not hasattr(own, "child"):
            own.child = children.launch(home, in_background=False)
            started.append(own.child)
        children.have_done(own.child, job)

    try:
        while due or waiting:
            while due:
                if (miss := _lacks(rehearsal := due.pop())) and miss.job:
                    if miss.name not in jobs:
                        jobs[miss.name] = pool.submit(in_own_child, miss.job)
                    elif jobs[miss.name] not in waiting:
                        raise OSError(f"{miss.name} could not be compiled and stored")
                    waiting.setdefault(jobs[miss.name], []).append(rehearsal)
            for job in wait(waiting, return_when=FIRST_COMPLETED).done:
                job.result()
                due += waiting.pop(job)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for child in started:
            with child:
                child.kill()
    return len(jobs)
