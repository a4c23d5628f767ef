"""Reaching a Dask cluster, or starting one that only this machine can reach."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import distributed

from linbench.backends.errors import InputError

_CONNECT_SECONDS = 10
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


def _restore_environment(saved: dict[str, str]) -> None:
    for name in os.environ.keys() - saved.keys():
        del os.environ[name]
    os.environ.update(saved)


def _local_cluster(stack: ExitStack, workers: int | None, memory_limit: str) -> Any:
    if workers is None and memory_limit == "auto":
        # Threads start at once and, unlike spawned processes, do not run the caller's script again.
        shape: dict[str, Any] = {"processes": False, "n_workers": 1, "memory_limit": 0}
    else:
        try:
            distributed.worker_memory.parse_memory_limit(
                memory_limit, 1, logger=logging.getLogger(__name__)
            )
        except ValueError:
            raise InputError(f"cannot read {memory_limit!r} as a size; write it as 2GB") from None
        shape = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": memory_limit}
        # Dask sets its workers' thread limits in this process's environment too.
        stack.callback(_restore_environment, dict(os.environ))
    stack.enter_context(dask.config.set(_NO_PROFILING))
    # Left to itself, the scheduler's web server listens on every interface.
    cluster = distributed.LocalCluster(
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
        **shape,
    )
    return stack.enter_context(cluster)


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
