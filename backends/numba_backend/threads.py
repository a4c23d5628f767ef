"""Sharing work among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba

from linbench.backends import thread_limit


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "linbench")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def count(elements: int, elements_per_thread: int) -> int:
    """How many threads a job repays."""
    if elements < 2 * elements_per_thread:
        return 1
    most = min(thread_limit.current.get(), elements // elements_per_thread)
    return 1 if most == 1 else min(int(numba.get_num_threads()), most)


def share(task: Callable[[int, int], object], parts: int, threads: int) -> None:
    """Call `task(first, last)` on ranges that cover `parts`. The task must release the GIL."""
    if threads == 1:
        task(0, parts)
        return
    # More ranges than threads, so that a thread which is held up does less.
    count = min(parts, 8 * threads)
    ranges = iter([(parts * n // count, parts * (n + 1) // count) for n in range(count)])

    def work() -> None:
        for first, last in ranges:
            task(first, last)

    helpers = [pool().submit(work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():  # the pool may be busy with another caller's long loop
            helper.result()
