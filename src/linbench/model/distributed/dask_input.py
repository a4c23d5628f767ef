"""Dask arrays and DataFrames, and plain arrays, as `Partitions`."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from linbench.backends import registry
from linbench.backends.data import Data
from linbench.errors import InputError
from linbench.model import inputs
from linbench.model.distributed.partitions import Partitions

_PART_BYTES = 2**26


def is_lazy(values: Any) -> bool:
    """Whether `values` is a Dask collection or `Partitions`."""
    return type(values) is not np.ndarray and (
        isinstance(values, Partitions) or hasattr(values, "__dask_graph__")
    )


def _as_array(name: str, values: Any, lengths: bool) -> Any:
    """A Dask array cut by rows only; with `lengths`, one that knows each part's."""
    import dask.array as da

    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array()
    elif not is_lazy(values):
        values = inputs.real_array(name, values)
    if values.ndim not in (1, 2):
        raise InputError(f"{name} must have one or two dimensions, not {values.ndim}")
    if not is_lazy(values):
        rows = max(1, _PART_BYTES // max(1, values[:1].nbytes))
        return da.from_array(values, (rows, -1)[: values.ndim], name=False)
    if lengths and np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    return values.rechunk({1: -1}) if values.ndim == 2 else values


def _aligned(named: dict[str, Any]) -> list[Any]:
    """The collections, cut at the same rows."""
    if all(is_lazy(values) for values in named.values()):
        whole = [v if hasattr(v, "iloc") else _as_array(n, v, False) for n, v in named.items()]
        unknown = [hasattr(values, "iloc") or np.isnan(values.shape[0]) for values in whole]
        # Counting the rows would cost a pass. Parts of unequal length are refused when read.
        if all(unknown) and len({values.npartitions for values in whole}) == 1:
            return whole
    arrays = [_as_array(name, values, True) for name, values in named.items()]
    for name, array in zip(named, arrays, strict=True):
        if len(array) != len(arrays[0]):
            raise InputError(
                f"X and {name} differ in length: X has {len(arrays[0])} rows "
                f"and {name} has {len(array)}"
            )
    return [array.rechunk({0: arrays[0].chunks[0]}) for array in arrays]


def partition(X: Any, y: Any, sample_weight: Any = None) -> Partitions:
    if reason := registry.missing("dask"):
        raise InputError(f"backend 'dask' cannot be used: {reason}")
    if isinstance(X, Partitions):
        if y is not None or sample_weight is not None:
            raise InputError("Partitions hold their own y and sample_weight; pass them alone")
        return X
    from dask import delayed

    named = {"X": X, "y": y}
    given = named | {"sample_weight": sample_weight}
    local = {name: values for name, values in given.items() if not is_lazy(values)}
    inputs.require_unmasked(**local)
    inputs.require_same_order(**local)
    if is_lazy(sample_weight) or np.ndim(sample_weight):
        named["sample_weight"] = sample_weight
    blocks = [values.to_delayed() for values in _aligned(named)]
    flat = (list(parts.ravel()) if isinstance(parts, np.ndarray) else parts for parts in blocks)
    return Partitions([delayed(part) for part in zip(*flat, strict=True)])


def _weight_marks(loader: Any) -> Any:
    """A part with one row for each of the loader's, which says whether that has any weight."""
    loaded = loader() if callable(loader) else loader
    if loaded is None or isinstance(loaded, Data):
        return loaded and Data(*[np.ones((len(loaded.x), 1), dtype=bool)] * 2)
    given = loaded[2] if len(loaded) > 2 else None
    marks = inputs.weights(1 if given is None else given, len(loaded[0]))[:, None] > 0
    return Data(marks, marks)


def weighted_rows(parts: Partitions) -> dict[int, np.ndarray]:
    """For each part that has rows, in order, which of those that it was given have any weight."""
    from dask import delayed

    def mark(data: Data, index: int) -> dict[int, np.ndarray]:
        return {index: np.ones(len(data.x), dtype=bool) if parts.steps else data.x[:, 0]}

    # Steps see only the rows that have weight, so the others have no place among theirs.
    marked = parts
    if not parts.steps:
        marked = Partitions(
            [
                partial(_weight_marks, one)
                if callable(one) and not is_lazy(one)
                else delayed(_weight_marks)(one)
                for one in parts.loaders
            ]
        )
    return dict(sorted(marked.reduce(mark, operator.or_).items()))


def map_rows(function: Callable[[Any], Any], X: Any) -> Any:
    """A Dask array of `function`'s one float for each row."""
    if isinstance(X, Partitions):
        raise InputError("predict takes an array or a DataFrame; for Partitions, use score")
    array = _as_array("X", X, False)
    return array.map_blocks(function, drop_axis=list(range(1, array.ndim)), meta=np.zeros(0))
