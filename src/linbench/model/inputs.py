"""Turning what callers pass into arrays of real numbers, without changing or needlessly copying."""

import sys
from typing import Any

import numpy as np

from linbench.backends.columns import Columns, in_place
from linbench.backends.data import Array, Data, Native, power_of_two_scale
from linbench.backends.solvers.moments import refuse_non_finite
from linbench.errors import InputError

_KEPT = (np.dtype(np.float64), np.dtype(np.float32))
# pandas takes as long to hand over a column as to copy this many rows of it.
_LONG_COLUMN = 10_000


def on_gpu(values: Any) -> bool:
    cuda = 2  # DLPack's code
    return hasattr(values, "__dlpack_device__") and values.__dlpack_device__()[0] == cuda


def _from_library(name: str, values: Any) -> Any:
    """What numpy can convert rightly, from containers that it cannot."""
    if hasattr(values, "detach"):  # PyTorch
        values = values.detach().cpu()
        return values.float() if values.is_floating_point() and values.itemsize < 4 else values
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is sparse; pass dense data, such as {name}.toarray()")
    if "numpy.ma" in sys.modules and np.ma.is_masked(values):
        return values.astype(np.result_type(values.dtype, np.float64)).filled(np.nan)
    if hasattr(values, "iloc"):  # pandas
        if is_numeric_frame(values):
            # Left to itself, pandas makes objects of numbers beside booleans.
            return values.to_numpy(np.float32 if {*values.dtypes} == {_KEPT[1]} else np.float64)
        kinds = values.dtypes.items() if values.ndim == 2 else [(values.name, values.dtype)]
        for column, dtype in kinds:
            if dtype.kind not in "biuf" and str(dtype) != "object":
                raise InputError(f"{name}'s column {column!r} holds {dtype}, not real numbers")
        array = values.to_numpy()
        if array.dtype == object:
            return values.astype(object).to_numpy(na_value=np.nan)
        return array
    return values


def real_array(name: str, values: Any) -> Array:
    """`values` on the host as float64, or as float32 if that is what it is."""
    if type(values) is not np.ndarray:
        if values is None:
            raise InputError(f"{name} is None; pass an array of numbers")
        values = _from_library(name, values)
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise InputError(f"{name} is ragged: its rows differ in length") from error
    if values.dtype in _KEPT and values.flags.aligned:
        return values
    if values.dtype == object:
        for place, item in np.ndenumerate(values):
            if isinstance(item, str | bytes | complex) or not hasattr(item, "__float__"):
                where = f" at row {place[0]}" if place else ""
                raise InputError(f"{name} has {item!r:.60}{where}, which is not a real number")
    elif values.dtype.kind not in "biuf" and not np.can_cast(values.dtype, np.float64):
        kind = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}
        raise InputError(
            f"{name} holds {kind.get(values.dtype.kind, values.dtype)}, not real numbers"
        )
    try:
        return values.astype(np.float64)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read as float64: {error}") from error


def matrix(name: str, values: Any, keep_on_gpu: bool = False) -> Native:
    """`values` as rows by columns; a flat list is one column."""
    if hasattr(values, "detach") and str(values.layout) != "torch.strided":
        raise InputError(f"{name} is sparse; pass dense data, such as {name}.to_dense()")
    if keep_on_gpu and on_gpu(values):
        if "complex" in str(values.dtype):
            raise InputError(f"{name} holds complex numbers, not real numbers")
        array = values
    else:
        array = real_array(name, values)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have one or two dimensions, not {array.ndim}")
    return array[:, None] if array.ndim == 1 else array


def is_numeric_frame(X: Any) -> bool:
    """Whether it is a pandas DataFrame, not empty, whose columns all hold numpy's real numbers."""
    if "pandas" not in sys.modules or not isinstance(X, sys.modules["pandas"].DataFrame):
        return False
    return X.size > 0 and all(isinstance(k, np.dtype) and k.kind in "biuf" for k in set(X.dtypes))


def as_columns(X: Any) -> Columns | None:
    """A DataFrame's columns where they lie, if that is quicker than making one array of them."""
    if isinstance(X, Columns):
        return X
    if not is_numeric_frame(X) or len(X) < _LONG_COLUMN:
        return None
    first, last = X.iloc[:, 0].to_numpy(), X.iloc[:, -1].to_numpy()
    in_one_array = first.base is last.base and set(X.dtypes) <= {*_KEPT}
    return None if in_one_array else in_place([column.to_numpy() for _, column in X.items()])


def column_names(X: Any) -> tuple[str, ...]:
    """A DataFrame's, if they are text and tell its columns apart."""
    if not hasattr(X, "columns"):
        return ()
    names = tuple(X.columns)
    usable = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if usable else ()


def weights(values: Any, rows: int) -> Array:
    weights = real_array("sample_weight", values).astype(np.float64)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {rows} rows")
    weights = np.broadcast_to(weights, rows)
    usable = np.isfinite(weights) & (weights >= 0)
    if not usable.all():
        row = usable.argmin()
        raise InputError(
            f"sample_weight is {weights[row]} at row {row}; it must be finite and not negative"
        )
    return weights


def require_unmasked(**named: Any) -> None:
    if "numpy.ma" not in sys.modules:
        return
    for name, values in named.items():
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            indices = np.argwhere(np.ma.getmaskarray(values))[0]
            place = ", ".join(map("{} {}".format, ("row", "column"), indices))
            raise InputError(
                f"{name} has a masked cell at {place} (counting from 0); drop or fill that row"
            )


def require_same_order(**named: Any) -> None:
    """Rows are matched by position, which is wrong where pandas' labels say otherwise."""
    labelled = [(name, values.index) for name, values in named.items() if hasattr(values, "iloc")]
    for name, index in labelled[1:]:
        first, labels = labelled[0]
        if len(index) != len(labels) or index.equals(labels):
            continue
        if set(index) == set(labels):
            raise InputError(
                f"{name}'s index is {first}'s in another order; pass {name}.loc[{first}.index] to "
                f"match rows by label, or {name}.to_numpy() to match them by position"
            )


def require_finite(data: Data) -> None:
    # Comparisons work on any library's arrays, so data on a GPU stays there unless it is bad.
    if not all((values > -np.inf).all() and (values < np.inf).all() for values in data[:2]):
        refuse_non_finite(real_array("X", data.x), real_array("y", data.y))


def part(
    X: Any, y: Any, sample_weight: Any = None, keep_on_gpu: bool = False, keep_columns: bool = False
) -> Data:
    """Some of the rows to fit, perhaps none. The solvers' first pass finds NaN and infinity."""
    columns = None
    if not (type(X) is type(y) is np.ndarray and sample_weight is None):
        require_unmasked(X=X, y=y, sample_weight=sample_weight)
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        columns = as_columns(X) if keep_columns else None
    data = Data(columns or matrix("X", X, keep_on_gpu), matrix("y", y, keep_on_gpu))
    rows, features = data.x.shape
    if rows != len(data.y):
        raise InputError(f"X and y differ in length: X has {rows} rows and y has {len(data.y)}")
    if rows and not (features and data.y.shape[1]):
        raise InputError(f"{'y' if features else 'X'} has no columns")
    if sample_weight is None or not rows:
        return data
    checked = weights(sample_weight, rows)
    data = data._replace(weights=checked)
    if checked.all():
        return data
    # Rows of no weight must not set the scale. Check first, while the rows keep their numbers.
    data = data._replace(x=matrix("X", data.x, keep_on_gpu))
    require_finite(data)
    return data.take(np.flatnonzero(checked))


def table(
    X: Any, y: Any, sample_weight: Any = None, keep_on_gpu: bool = False, keep_columns: bool = False
) -> Data:
    """All the rows to fit, with the weights brought to about one."""
    data = part(X, y, sample_weight, keep_on_gpu, keep_columns)
    if data.weights is None:
        if not len(data.x):
            raise InputError("X has no rows")
        return data
    if not len(data.x):
        raise InputError("every sample_weight is zero; at least one must be above zero")
    return data._replace(weights=data.weights * power_of_two_scale(data.weights.max()))


def require_one_target(targets: int) -> None:
    if targets != 1:
        raise InputError(
            f"y has {targets} columns; pass one target, "
            "or use linbench.LinearRegression for several"
        )
