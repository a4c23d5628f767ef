"""Where a table's rows are kept: in this process, or in parts on a Dask cluster."""

import glob
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from linbench import InputError
from linbench.backends import registry
from linbench.model import tables
from linbench.model.tables import paths as table_paths
from linbench.model.tables.limits import check_size
from linbench.model.tables.matrix import lookalike_levels
from linbench.model.tables.table import listed
from linbench.model.workflow.request import FitRequest, Listener

# Several files with less data than this are fitted before a cluster could start.
_SMALL_BYTES = 200_000_000


class Cluster(NamedTuple):
    scheduler: str | None = None
    workers: int | None = None
    memory_limit: str | None = None

    def backend(self, named: str) -> str:
        """The backend that `--backend` and the cluster's options ask for together."""
        starts_one = self.workers is not None or self.memory_limit is not None
        if self.scheduler is None and not starts_one:
            return named
        if named not in ("auto", "dask"):
            raise InputError(f"--scheduler, --workers and --memory-limit are for dask, not {named}")
        if self.scheduler is not None and starts_one:
            raise InputError(
                "--scheduler uses a running cluster: omit --workers and --memory-limit"
            )
        return "dask"


class LoadedTable(NamedTuple):
    """`table` describes the columns. On a cluster, X is `Partitions`, which hold the rest."""

    table: tables.Dataset | tables.Scan
    X: Any
    y: np.ndarray | None
    weights: np.ndarray | None = None


def find_files(arguments: list[str], listener: Listener) -> list[str]:
    """The files that folders and globs stand for. A lone name stays as it was typed."""
    first = arguments[0]
    is_pattern = glob.escape(first) != first and not os.path.exists(first)
    if len(arguments) == 1 and not os.path.isdir(first) and not is_pattern:
        return arguments
    others: list[str] = []
    files = table_paths.find_files(arguments, others)
    if others:
        listener.note(
            f"not read, since not named as tables (a glob reads any name): {listed(others)}"
        )
    return files


@contextmanager
def load_table(
    paths: list[str],
    reading: dict[str, Any],
    request: FitRequest,
    cluster: Cluster,
    listener: Listener,
) -> Iterator[LoadedTable]:
    """`reading` holds the reader's arguments. A cluster lives as long as the block."""
    backend = request.backend
    if backend != "auto" and (reason := registry.missing(backend)):
        raise InputError(f"backend {backend!r} cannot be used: {reason}")
    listener.begin("reading")
    with ThreadPoolExecutor(1) as idle_core:
        # Reading a large file leaves the interpreter free to load what the fit will need.
        idle_core.map(import_module, ["linbench.model.fitting", "scipy.special"])
        source = _read(paths, reading, request, listener)
    for note in (*source.table.notes, *lookalike_levels(source.table.encoding)):
        listener.note(note)
    if source.y is not None and backend != "dask":
        yield source
        return
    from linbench.backends.cluster import connect
    from linbench.model.workflow.on_cluster import counted, interrupts_held

    listener.begin("reaching the cluster" if cluster.scheduler else "starting a local cluster")
    limit = cluster.memory_limit or "auto"
    with ExitStack() as stack:
        with nullcontext() if cluster.scheduler else interrupts_held():
            client = stack.enter_context(connect(cluster.scheduler, cluster.workers, limit))
        if source.y is None:
            source = source._replace(X=counted(source.X, client, listener))
        yield source


def _read(
    paths: list[str], reading: dict[str, Any], request: FitRequest, listener: Listener
) -> LoadedTable:
    wants_dask = request.backend == "dask"
    obstacle = _needs_one_process(request)
    may_stream = obstacle is None and not registry.missing("dask")
    try:
        if len(paths) == 1 and not (wants_dask and may_stream and os.path.isfile(paths[0])):
            table = tables.read_dataset(paths[0], **reading)
            return LoadedTable(table, table.X, table.y, table.weights)
        scan = tables.scan_dataset(paths, **reading)
    except tables.TooLarge as refusal:
        if not may_stream:
            raise _explained(refusal, obstacle) from None
        listener.note(f"{paths[0]} is too large for memory, so Dask will fit it in parts")
        return _in_parts(tables.scan_dataset(paths, **reading))
    size = 8 * scan.rows * (len(scan.features) * reading["degree"] + 1)
    if may_stream and (wants_dask or size > _SMALL_BYTES):
        return _in_parts(scan)
    try:
        check_size(size, f"the data in these {len(paths)} files")
    except tables.TooLarge as refusal:
        if not may_stream:
            raise _explained(refusal, obstacle) from None
        return _in_parts(scan)
    X, y, *weights = map(np.concatenate, zip(*(load() for load in scan.loaders), strict=True))
    if not len(y):
        raise InputError(f"these {len(paths)} files have no complete row")
    return LoadedTable(scan, X, y, *weights)


def _in_parts(scan: tables.Scan) -> LoadedTable:
    from linbench import Partitions

    return LoadedTable(scan, Partitions(scan.loaders), None)


def _needs_one_process(request: FitRequest) -> str | None:
    """The option, if any, that cannot work on rows spread over a cluster."""
    if request.compare:
        return "--compare"
    return None if request.backend in ("auto", "dask") else f"--backend {request.backend}"


def _explained(refusal: InputError, obstacle: str | None) -> InputError:
    if obstacle is None:
        return refusal
    return InputError(f"{refusal}. Leave out {obstacle}, which needs all the rows in one process")
