"""A backend as an entrant: `linbench.fit`, on one machine or on a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

from linbench.backends import registry
from linbench.backends.traits import Traits
from linbench.bench.entrants.base import Abilities, Answer, Entrant
from linbench.bench.run.datasets import SessionData

if TYPE_CHECKING:
    from linbench.bench.run.settings import SessionSettings
    from linbench.bench.run.variants import Variant

_PARTITION_BYTES = 1 << 27
_until_exit = ExitStack()


class BackendEntrant(Entrant):
    kind = "backend"
    takes_options = True
    check_seconds = 300.0  # any call may be the first to need a kernel, and compile it

    @property
    def traits(self) -> Traits:
        return registry.traits(self.name)

    def obstacle(self) -> str | None:
        return registry.missing(self.name)

    def solvers(self, wanted: list[str]) -> list[str]:
        return wanted

    @cached_property
    def function(self) -> Callable[..., Any]:
        from linbench.model.fitting import fit

        return partial(fit, backend=self.name, device=self.device)

    def load(self) -> Abilities:
        _ = self.function
        backend = registry.load(self.name, self.device)
        return Abilities(("auto", *backend.solvers), tuple(backend.dtypes))

    def fit(self, X: Any, y: Any, options: dict[str, Any]) -> Answer:
        return self.function(X, y, **options)

    def prepare(self, X: Any, y: Any, options: dict[str, Any]) -> Callable[[], Any]:
        from linbench.model.fitting import prepare

        return prepare(X, y, backend=self.name, device=self.device, **options).solve

    def reset_peak_memory(self) -> None:
        registry.load(self.name, self.device).reset_peak_memory()

    def peak_device_bytes(self) -> int | None:
        return registry.load(self.name, self.device).peak_device_bytes()


@dataclass(frozen=True)
class ClusterEntrant(BackendEntrant):
    scheduler: str | None = None

    def placements(self, settings: "SessionSettings") -> Iterator[Self]:
        counts = [None] if settings.scheduler else settings.workers
        for count in counts if settings.cpu else ():
            yield replace(self, threads=1, workers=count, scheduler=settings.scheduler)

    def load(self) -> Abilities:
        abilities = super().load()
        from linbench.backends.cluster import connect

        _until_exit.enter_context(connect(self.scheduler, self.workers))
        return abilities

    def hold(self, dataset: SessionData, dtype: str) -> tuple[Any, Any]:
        """Dask arrays whose partitions are made by the workers, and stay in their memory."""
        import dask
        import dask.array as da
        from distributed import get_client, wait

        client = get_client()
        workers = max(1, len(client.nthreads()))
        size = 8 * dataset.rows * (dataset.features + 1)
        count = min(dataset.rows, workers * -(-size // (workers * _PARTITION_BYTES)))
        edges = [dataset.rows * index // count for index in range(count + 1)]
        source = dask.delayed(dataset, traverse=False)
        Xs, ys = [], []
        for start, stop in pairwise(edges):
            part = source.part(start, stop, dtype)
            Xs.append(da.from_delayed(part[0], (stop - start, dataset.features), dtype))
            ys.append(da.from_delayed(part[1], (stop - start,), dtype))
        X, y = client.persist([da.concatenate(Xs), da.concatenate(ys)])
        wait([X, y])
        return X, y

    def vary(self, variant: "Variant", held: Any, last: Any) -> tuple[Any, Any]:
        from distributed import get_client, wait

        X, y = held
        varied = variant.of(X, y, variant.columns.astype(X.dtype))
        X, y = get_client().persist(varied)
        wait([X, y])
        return X, y
