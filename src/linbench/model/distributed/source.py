"""`Partitions` as a source for the solvers. Each part runs on the ordinary CPU kernels."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from linbench.backends import registry
from linbench.backends.cluster import running_client
from linbench.backends.dask_backend import RemoteDesign
from linbench.backends.data import Data, Layout
from linbench.backends.numerics import powers
from linbench.backends.numerics.powers import Powers
from linbench.backends.solvers.catalog import DIRECT
from linbench.backends.solvers.moments import Moments, merge
from linbench.backends.solvers.pieces import Pieces
from linbench.backends.solvers.source import Rows, Source
from linbench.errors import InputError
from linbench.model import auto_backend
from linbench.model.distributed.partitions import Partitions
from linbench.model.options import Options
from linbench.model.warming import background

# A count of features, and the moments.
Survey = tuple[int, Moments]

# Dask starts to spill to disk at 0.6.
_SHARE_OF_MEMORY = 0.4


@auto_backend.never_waiting
def _on_rows[T](
    function: Callable[[Source], T], columns: Powers, may_ask: bool, data: Data, _: int = 0
) -> T:
    """Runs in a worker, which like any process moves to Numba once that pays."""
    began = time.perf_counter()
    name = auto_backend.backend_name(
        Options(), DIRECT.name, len(data.x), data.x.shape[1] * columns.degree, may_ask
    )
    with np.errstate(all="ignore"):
        result = function(Rows(registry.load(name), powers.expand(data, columns)))
    auto_backend.record(name, time.perf_counter() - began)
    return result


def on_rows[T](function: Callable[[Source], T], columns: Powers) -> Callable[..., T]:
    """A task for each part. Workers compile in the background only where their client would."""
    return partial(_on_rows, function, columns, background.is_allowed())


def survey(source: Source) -> Survey:
    return source.features, source.moments(complete=True)


def merge_surveys(a: Survey, b: Survey) -> Survey:
    if a[0] != b[0] or len(a[1].offset) != len(b[1].offset):
        raise InputError("the partitions differ in their number of columns")
    with np.errstate(all="ignore"):
        return a[0], merge(a[1], b[1])


class ClusterSource(Pieces):
    def __init__(self, parts: Partitions, columns: Powers, known: Survey | None = None) -> None:
        features, moments = known or parts.reduce(on_rows(survey, columns), merge_surveys)
        super().__init__(moments, features)
        self.parts, self.columns, self.backend = parts, columns, registry.load("dask")

    def reduce[T](self, function: Callable[[Source], T], merge: Callable[[T, T], T]) -> T:
        return self.parts.reduce(on_rows(function, self.columns), merge)

    def design(self, layout: Layout) -> RemoteDesign:
        """Every epoch is a pass, so the workers keep the rows if they have the room."""
        from distributed.system import MEMORY_LIMIT

        moments, client = self.moments(), running_client()
        workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else ()
        room = sum(worker["memory_limit"] or MEMORY_LIMIT for worker in workers)
        if 8 * moments.rows * (self.features // self.columns.degree + 2) > _SHARE_OF_MEMORY * room:
            return RemoteDesign(self, layout)
        kept = ClusterSource(self.parts.in_memory(client), self.columns, (self.features, moments))
        return RemoteDesign(kept, layout)
