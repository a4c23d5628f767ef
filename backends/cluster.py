"""Reaching a Dask cluster, or starting one that only its owner can reach."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import distributed
from dask.system import CPU_COUNT
from distributed.comm import inproc
from distributed.worker import WORKER_ANY_RUNNING
from distributed.worker_memory import parse_memory_limit

from linbench.errors import InputError

_CONNECT_SECONDS = 10
# How long a closing worker waits for tasks, whose results nobody wants, as after Ctrl-C.
_LAST_TASK_SECONDS = 1
# These feed the dashboard, which a cluster started here does not have.
_NO_PROFILING = {
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


def running_client() -> Any:
    """The caller's `Client`, or None."""
    with suppress(ValueError):
        return distributed.get_client()
    return None


def task_is_abandoned() -> bool:
    """Whether the task that this thread runs was cancelled. Dask cannot stop it from outside."""
    try:
        worker = distributed.get_worker()
    except ValueError:  # not on a worker
        return False
    task = worker.state.tasks.get(worker.get_current_task())
    return worker.status not in WORKER_ANY_RUNNING or task is None or task.state == "cancelled"


def _restore_environment(saved: dict[str, str]) -> None:
    for name in os.environ.keys() - saved.keys():
        del os.environ[name]
    os.environ.update(saved)


class _WithoutWebServer:
    """Dask has no setting for this, and its pages ask nobody for credentials."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class _Scheduler(_WithoutWebServer, distributed.Scheduler):
    pass


class _Worker(_WithoutWebServer, distributed.Worker):
    async def close(self, timeout: float = _LAST_TASK_SECONDS, **options: Any) -> Any:
        return await super().close(min(timeout, _LAST_TASK_SECONDS), **options)


def _in_this_process() -> Any:
    """Threads start at once, need no port, and do not run the caller's script again."""
    # The address is only a label. Dask would probe the network for one, and warn if offline.
    inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"
    # Messages pass through queues in memory, so there is nothing to encrypt.
    shared = {
        "protocol": "inproc://",
        "security": distributed.Security(require_encryption=False),
    }
    worker = {"nthreads": CPU_COUNT, "memory_limit": 0}
    return _cluster(shared, _Worker, worker, 1)


def _in_processes(stack: ExitStack, workers: int | None, memory_limit: str) -> Any:
    workers = workers or CPU_COUNT
    try:
        limit = parse_memory_limit(memory_limit, 1, logger=logging.getLogger(__name__))
    except ValueError:
        raise InputError(f"cannot read {memory_limit!r} as a size; write it as 2GB") from None
    try:
        security = distributed.Security.temporary()
    except ImportError:
        raise InputError(
            'worker processes need TLS credentials; pip install ".[dask]" adds what makes them'
        ) from None
    # Dask sets its workers' thread limits in this process's environment too.
    stack.callback(_restore_environment, dict(os.environ))
    if multiprocessing.get_start_method(allow_none=True) is None:
        # Spawning a process fixes the default method, which the caller may yet want to choose.
        stack.callback(multiprocessing.set_start_method, None, force=True)
    shared = {"protocol": "tls://", "host": "127.0.0.1", "security": security}
    nanny = {"worker_class": _Worker, "nthreads": 1, "memory_limit": limit}
    return _cluster(shared, distributed.Nanny, nanny, workers)


def _cluster(shared: dict[str, Any], worker: type, options: dict[str, Any], count: int) -> Any:
    one = {"cls": worker, "options": shared | options | {"silence_logs": logging.CRITICAL}}
    return distributed.SpecCluster(
        scheduler={"cls": _Scheduler, "options": shared | {"port": 0, "dashboard": False}},
        workers=dict.fromkeys(range(count), one),
        worker=one,
        security=shared["security"],
        silence_logs=logging.CRITICAL,
    )


def _local_cluster(stack: ExitStack, workers: int | None, memory_limit: str) -> Any:
    if not threading.main_thread().is_alive():
        raise InputError(
            "Dask cannot start a cluster once the main thread has ended; have it join this one"
        )
    stack.enter_context(dask.config.set(_NO_PROFILING))
    if workers is None and memory_limit == "auto":
        return stack.enter_context(_in_this_process())
    return stack.enter_context(_in_processes(stack, workers, memory_limit))


@contextmanager
def connect(
    scheduler: str | None = None, workers: int | None = None, memory_limit: str = "auto"
) -> Iterator[Any]:
    """A client of `scheduler`, or the caller's own client, or else a new local cluster's.

    `workers` or `memory_limit` asks for a new cluster of one-thread processes. Whatever is
    started here stops when the block ends.
    """
    if (scheduler, workers, memory_limit) == (None, None, "auto") and (client := running_client()):
        yield client
        return
    with ExitStack() as stack:
        address = scheduler or _local_cluster(stack, workers, memory_limit)
        try:
            client = stack.enter_context(distributed.Client(address, timeout=_CONNECT_SECONDS))
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot use the Dask scheduler at {address}: {error}") from error
        yield client
