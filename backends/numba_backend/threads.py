"""How many threads the kernels may use."""

import numba

from linbench.backends import thread_limit


def _allowed_by_numba() -> int:
    try:
        numba.threading_layer()
    except ValueError:
        # Nobody has set a number, and asking for it would fix multiprocessing's start method.
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


def count(elements: int, elements_per_thread: int) -> int:
    """How many threads a job repays."""
    if elements < 2 * elements_per_thread:
        return 1
    most = min(thread_limit.current.get(), elements // elements_per_thread)
    return 1 if most == 1 else min(_allowed_by_numba(), most)
