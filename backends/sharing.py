"""Sharing work among threads."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue


class _Pool:
    """`ThreadPoolExecutor` takes no work once the main thread has ended, though others go on."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[None], Callable[[], object]]] = SimpleQueue()
        self._threads = 0

    def start(self, jobs: list[Callable[[], object]]) -> list[Future[None]]:
        while self._threads < len(jobs):
            threading.Thread(target=self._serve, name="linbench", daemon=True).start()
            self._threads += 1
        futures: list[Future[None]] = [Future() for _ in jobs]
        for entry in zip(futures, jobs, strict=True):
            self._jobs.put(entry)
        return futures

    def _serve(self) -> None:
        while True:
            # In a call of its own, so that an idle thread holds on to nobody's data.
            self._do(*self._jobs.get())

    @staticmethod
    def _do(future: Future[None], job: Callable[[], object]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                job()
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(None)


pool = cache(_Pool)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def share(task: Callable[[int, int], object], parts: int, threads: int, least_calls: int) -> None:
    """Call `task(first, last)` on ranges that cover `parts`. The task must release the GIL.

    Ctrl-C is heard between calls, and the other threads then begin no more.
    """
    if threads == 1 and least_calls <= 1:
        task(0, parts)
        return
    # More ranges than threads, so that a thread which is held up does less.
    count = min(parts, max(8 * threads, least_calls))
    ranges = iter([(parts * n // count, parts * (n + 1) // count) for n in range(count)])

    def work() -> None:
        for first, last in ranges:
            task(first, last)

    try:
        helpers = pool().start([work] * (threads - 1))
        work()
    finally:
        deque(ranges, maxlen=0)
    for helper in helpers:
        if not helper.cancel():  # the pool may be busy with another caller's long loop
            helper.result()
