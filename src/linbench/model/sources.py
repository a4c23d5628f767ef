"""Handing the caller's data to the backend that will fit it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from linbench.backends import registry
from linbench.backends.base import Backend
from linbench.backends.columns import Columns
from linbench.backends.data import Data
from linbench.backends.numerics import powers
from linbench.backends.numerics.powers import Powers
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.solvers.source import Rows, Source
from linbench.errors import InputError
from linbench.model import auto_backend, inputs
from linbench.model.basis import Basis, kind_for
from linbench.model.distributed import dask_input
from linbench.model.distributed.partitions import Partitions
from linbench.model.options import Options
from linbench.system import free_memory

# No machine lacks this much, and asking costs more than a small fit.
_SURELY_FREE_BYTES = 2**27


def _require_memory(backend: str, solver: str, degree: int, rows: int, features: int) -> None:
    """Refuse at once what would otherwise end in swapping or in the process being killed."""
    columns = features * degree
    copies = 2 * (degree > 1) + SOLVERS[solver].reads_rows + 4 * (columns > rows)
    copies += registry.traits(backend).copies
    square = 5 * columns * (columns if SOLVERS[solver].walk == "gram" else min(rows, columns))
    needed = 8 * (copies * rows * columns + square)
    if needed > _SURELY_FREE_BYTES:
        free = free_memory()
        if needed > free:
            raise InputError(
                f"{rows:,} rows by {columns:,} features need about {needed / 2**30:,.1f} GiB of "
                f"memory with {solver} on {backend}, and {free / 2**30:,.1f} GiB is free"
            )


def load_backend(name: str, options: Options, solver: str) -> Backend:
    backend = registry.load(name, options.device)
    if solver not in backend.solvers:
        raise InputError(
            f"backend {name!r} cannot run {solver!r}; it can run {', '.join(backend.solvers)}"
        )
    if options.dtype not in backend.dtypes:
        raise InputError(f"backend {name!r} has no {options.dtype}; it has {backend.dtypes[0]}")
    return backend


def choose(data: Data, options: Options) -> tuple[Backend, str]:
    """The backend and solver for `data`, with "auto" settled."""
    rows, features = data.x.shape
    solver = options.chosen_solver(wide=features * options.degree > rows)
    name = auto_backend.backend_name(options, solver, rows, features * options.degree)
    backend = load_backend(name, options, solver)
    if options.device == "cpu":
        _require_memory(name, solver, options.degree, rows, features)
    return backend, solver


def choose_for_cluster(options: Options) -> tuple[Backend, str]:
    if options.backend not in ("auto", "dask"):
        raise InputError(
            f"backend {options.backend!r} needs all the rows in this process, and X is "
            'partitioned; use backend="dask"'
        )
    solver = options.chosen_solver()
    return load_backend("dask", options, solver), solver


def needs_cluster(X: Any, options: Options) -> bool:
    return options.backend == "dask" or dask_input.is_lazy(X)


def cluster_for(X: Any, options: Options) -> AbstractContextManager[Any]:
    """Keeps one cluster for all the passes of a call, where it needs any."""
    if not needs_cluster(X, options):
        return nullcontext()
    choose_for_cluster(options)
    from linbench.backends.cluster import connect

    return connect()


def hold(backend: Backend, rows: Data | Partitions, columns: Powers) -> Source:
    """Call this within `backend.scope()`."""
    if isinstance(rows, Partitions):
        from linbench.model.distributed.source import ClusterSource

        return ClusterSource(rows, columns)
    if columns.degree > 1 and not isinstance(rows.x, np.ndarray):
        return Rows(backend, powers.expand_on_device(backend, rows, columns))
    return Rows(backend, powers.expand(rows, columns))


def basis_of(features: Source, options: Options, solver: str) -> Basis:
    """`features` holds the rows without their powers. Call this within its backend's scope."""
    with np.errstate(all="ignore"):
        moments = features.moments(complete=False)
        return Basis(moments, features.features, options, kind_for(options, solver))


def expanded(
    backend: Backend, rows: Data | Partitions, options: Options, solver: str
) -> tuple[Source, Basis | None]:
    """The rows with their powers, on the backend. A line has no use for a basis yet."""
    with backend.scope():
        source = hold(backend, rows, Powers(1))
        if options.degree == 1:
            return source, None
        basis = basis_of(source, options, solver)
        return hold(backend, rows, basis.powers()), basis


def gather(
    X: Any, y: Any, sample_weight: Any, options: Options, keep_columns: bool = False
) -> tuple[Backend, Data | Partitions, str]:
    """The backend, the checked rows, and the solver to run on them."""
    if needs_cluster(X, options):
        backend, solver = choose_for_cluster(options)
        return backend, dask_input.partition(X, y, sample_weight), solver
    data = inputs.table(X, y, sample_weight, options.device != "cpu", keep_columns)
    backend, solver = choose(data, options)
    if isinstance(data.x, Columns) and (
        SOLVERS[solver].reads_rows or options.degree > 1 or not backend.reads_columns
    ):
        data = data._replace(x=np.asarray(data.x))
    return backend, data, solver
