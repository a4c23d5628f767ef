"""Sharing work among threads."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue

_RETIRING_SECONDS = 0.05


class _Pool:
    """`ThreadPoolExecutor` takes no work once the main thread has ended, though others go on."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[None], Callable[[], object]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def start(self, jobs: list[Callable[[], object]]) -> list[Future[None]]:
        while len(self._threads) < len(jobs):
            thread = threading.Thread(target=self._serve, name="linbench", daemon=True)
            thread.start()
            self._threads.append(thread)
        futures: list[Future[None]] = [Future() for _ in jobs]
        for entry in zip(futures, jobs, strict=True):
            self._jobs.put(entry)
        return futures

    def _serve(self) -> None:
        while entry := self._jobs.get():
            self._do(*entry)
            del entry  # an idle thread must hold on to nobody's data

    def retire(self) -> None:
        """End the idle threads, of which Python would warn at a fork."""
        threads, self._threads = self._threads, []
        for _ in threads:
            self._jobs.put(None)
        deadline = time.monotonic() + _RETIRING_SECONDS
        for thread in {*threads} - {threading.current_thread()}:
            thread.join(deadline - time.monotonic())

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
    os.register_at_fork(before=lambda: pool().retire(), after_in_child=pool.cache_clear)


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
