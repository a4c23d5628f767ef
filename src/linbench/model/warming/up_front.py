"""Compiling all that ordinary fits need, with each kernel given to one of several processes."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait

from linbench.backends import attempts, registry
from linbench.backends.numba_backend import cache_files
from linbench.errors import InputError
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
    if cache_files.writable_home() is None:
        raise InputError("no folder for compiled code can be written to; set NUMBA_CACHE_DIR")
    due = ordinary_fits(solvers, dtypes)
    jobs: dict[str, Future[object]] = {}
    waiting: dict[Future[object], list[Rehearsal]] = {}
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        while due or waiting:
            while due:
                if (miss := _lacks(rehearsal := due.pop())) and miss.job:
                    if miss.name not in jobs:
                        jobs[miss.name] = pool.submit(miss.job)
                    elif jobs[miss.name] not in waiting:
                        raise OSError(f"{miss.name} was compiled, but could not be stored")
                    waiting.setdefault(jobs[miss.name], []).append(rehearsal)
            for job in wait(waiting, return_when=FIRST_COMPLETED).done:
                job.result()
                due += waiting.pop(job)
    finally:
        pool.shutdown(cancel_futures=True)
    return len(jobs)
