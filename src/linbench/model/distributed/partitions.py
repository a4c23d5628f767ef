"""Rows in parts on a Dask cluster, and running a function over them. Imports Dask only to run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

from linbench.backends import forks, thread_limit
from linbench.backends.data import Data
from linbench.backends.numerics.tree_sums import merge_as_tree
from linbench.errors import FitError, InputError
from linbench.model import inputs

# Takes a part's rows and its position, and gives the rows to go on with.
Step = Callable[[Data, int], Data]

_FAN_IN = 32
# Each task costs the scheduler a few milliseconds. This many still end at nearly the same time.
TASKS_PER_THREAD = 16


def _visit[T](
    loader: Any, index: int, steps: Sequence[Step], function: Callable[[Data, int], T]
) -> T | None:
    loaded = loader() if callable(loader) else loader
    if loaded is None:
        return None
    # The worker's own threads are the parallelism.
    with thread_limit.at_most(1):
        try:
            data = loaded if isinstance(loaded, Data) else inputs.part(*loaded)
            for step in steps:
                data = step(data, index) if len(data.x) else data
            with forks.PutOff():
                return function(data, index) if len(data.x) else None
        except InputError as error:
            raise InputError(f"partition {index}: {error}") from None


def _merge_present[T](merge: Callable[[T, T], T], results: Iterable[T | None]) -> T | None:
    present = (result for result in results if result is not None)
    first = next(present, None)
    return None if first is None else merge_as_tree(merge, chain([first], present))


def _visit_all[T](
    loaders: Sequence[Any],
    first: int,
    steps: Sequence[Step],
    function: Callable[[Data, int], T],
    merge: Callable[[T, T], T],
) -> T | None:
    from distributed import Reschedule

    from linbench.backends.cluster import task_is_abandoned

    def results() -> Iterator[T | None]:
        for index, loader in enumerate(loaders, first):
            # Dask may yet revive the task, so it must not end with only some of its parts.
            if index > first and task_is_abandoned():
                raise Reschedule
            yield _visit(loader, index, steps, function)

    return _merge_present(merge, results())


@dataclass(frozen=True)
class Partitions:
    """Rows in parts, which a Dask cluster's workers load. Pass it as `X`, with no `y`.

    Each loader is a function of no arguments that returns `(X, y)` or `(X, y, sample_weight)`,
    the same each time: it is called for each pass, and again if a worker dies.
    """

    loaders: Sequence[Any]
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> "Partitions":
        return replace(self, steps=(*self.steps, step))

    def _tasks[T](
        self, function: Callable[[Data, int], T], merge: Callable[[T, T], T], count: int
    ) -> list[Any]:
        """About `count` tasks, or one for each part if Dask itself computes or holds the parts."""
        from dask import delayed

        visit = partial(_visit_all, steps=self.steps, function=function, merge=merge)
        if not all(map(_is_function, self.loaders)):
            one = delayed(visit, name="part")
            return [one([part], index, pure=False) for index, part in enumerate(self.loaders)]
        # Bound into the task, or Dask would take loaders apart in search of its own collections.
        edges = sorted({len(self.loaders) * n // count for n in range(count + 1)})
        return [
            delayed(partial(visit, self.loaders[start:stop], start), name="parts")(pure=False)
            for start, stop in pairwise(edges)
        ]

    def reduce[T](self, function: Callable[[Data, int], T], merge: Callable[[T, T], T]) -> T:
        """`function` of each part that has rows, and of its position, merged in the workers."""
        from dask import delayed
        from distributed import KilledWorker

        from linbench.backends.cluster import connect

        forks.allow()  # the loaders are the caller's code
        gather = delayed(partial(_merge_present, merge), name="merge")
        with connect() as client:
            threads = max(1, sum(client.nthreads().values()))
            tasks = self._tasks(function, merge, TASKS_PER_THREAD * threads)
            while len(tasks) > 1:
                groups = (tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN))
                tasks = [gather(group, pure=False) for group in groups]
            futures = client.compute(tasks, optimize_graph=False)
            try:
                result = futures[0].result() if futures else None
            except KilledWorker as error:
                raise FitError(
                    "every worker that took one of the partitions died, most likely for lack of "
                    "memory; use smaller partitions or raise the workers' memory limit"
                ) from error
            finally:
                # A traceback would keep them, and so the workers busy, after Ctrl-C or an error.
                for future in futures:
                    future.release()
        if result is None:
            raise InputError("X has no rows")
        return result

    def in_memory(self, client: Any) -> "Partitions":
        """The same rows, kept by the workers. Dask loads again whatever a worker loses."""
        tasks = self._tasks(lambda data, _: data, lambda only, _: only, len(self.loaders))
        return Partitions(client.compute(tasks, optimize_graph=False))


def _is_function(loader: Any) -> bool:
    return callable(loader) and not hasattr(loader, "__dask_graph__")
