"""A fitted model as versioned JSON: plain data, with floats that read back exactly.

Every version ever written must keep loading.
"""

import json
import os
import sys
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from linbench.errors import InputError
from linbench.model.evaluation.intervals import PredictionError
from linbench.model.polynomial import Polynomial
from linbench.model.result import Fit
from linbench.model.tables import Feature, Format
from linbench.system import replacing

FORMAT = "linbench model"
VERSION = 2
MAX_BYTES = 256 * 2**20
# What intervals need grows as the square of the terms, and passes this at about 1,000.
_MOST_LEVERAGE_VALUES = 2**20
_LEVERAGE_ARRAYS = ("intercept", "coef", "centre", "scale")


@dataclass(frozen=True)
class Model:
    """All that a prediction needs. `encoding` says how a table's columns become X.

    With a `centre` and `scale`, the coefficients are those of `(x - centre) / scale`.
    """

    target: str
    encoding: tuple[Feature, ...]
    degree: int
    intercept: float
    coef: tuple[float, ...]
    centre: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    prediction_error: PredictionError | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_fit(
        cls,
        fit: Fit,
        target: str,
        encoding: tuple[Feature, ...],
        prediction_error: PredictionError | None = None,
    ) -> "Model":
        """Give a `Summary`'s `prediction_error` to keep what prediction intervals need."""
        if prediction_error and not _storable(prediction_error):
            prediction_error = None
        intercept, coef, degree, *form = fit.equation
        centre, scale = (None if part is None else tuple(part.tolist()) for part in form)
        numbers = int(degree), float(intercept), tuple(coef.tolist())
        return cls(target, tuple(encoding), *numbers, centre, scale, prediction_error)

    def predict(self, X: Any) -> np.ndarray:
        form = (None if part is None else np.array(part) for part in (self.centre, self.scale))
        return Polynomial(self.intercept, np.array(self.coef), self.degree, *form).predict(X)

    def prediction_interval(
        self, X: Any, level: float = 0.95, sample_weight: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the bounds that a new observation lies within."""
        if self.prediction_error is None:
            raise InputError(
                "this model has no prediction intervals: they need a fit that had standard errors "
                "and at most 1,000 terms, saved as a version 2 model"
            )
        predicted, reach = self.predict(X), self.prediction_error.reach(X, level, sample_weight)
        return predicted - reach, predicted + reach


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "target": model.target,
        "features": [asdict(feature) for feature in model.encoding],
        "degree": model.degree,
        "centre": model.centre,
        "scale": model.scale,
        "intercept": model.intercept,
        "coef": model.coef,
        "prediction_error": model.prediction_error and _as_document(model.prediction_error),
    }
    with replacing(Path(path)) as file:
        file.write(json.dumps(document, indent=2, allow_nan=False).encode() + b"\n")


def _storable(error: PredictionError) -> bool:
    constants, coef = error.leverage[:2]
    finite = all(np.isfinite(part).all() for part in (constants, coef, error.residual))
    return finite and coef.size <= _MOST_LEVERAGE_VALUES


def _as_document(error: PredictionError) -> dict[str, Any]:
    arrays = {name: getattr(error.leverage, name).tolist() for name in _LEVERAGE_ARRAYS}
    return error._asdict() | {"leverage": arrays}


def load_model(path: str | os.PathLike[str]) -> Model:
    document = _read_json(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a model written by `linbench fit --save`")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(f"{path} is a version {version} model: upgrade linbench to read it")
    for key, (is_valid, wanted) in _FIELDS.items():
        if not is_valid(document.get(key)):
            raise InputError(f'{path} is damaged: "{key}" must be {wanted}')
    if not all(_is_format(feature.get("format")) for feature in document["features"]):
        raise InputError(f'{path} is damaged: a feature has a "format" that cannot be read')
    encoding = tuple(map(_feature, document["features"]))
    degree, columns = document["degree"], sum(len(feature.columns) for feature in encoding)
    needs = {"coef": degree * columns}
    if document.get("centre") is not None or document.get("scale") is not None:
        needs |= {"centre": columns, "scale": columns}
    for key, needed in needs.items():
        if (found := len(document.get(key) or ())) != needed:
            raise InputError(f'{path} is damaged: "{key}" has {found} values and needs {needed}')
    lists = {key: tuple(map(float, document[key])) for key in needs}
    error = document.get("prediction_error")
    if error is not None and not _is_prediction_error(error, degree, columns):
        raise InputError(f'{path} is damaged: "prediction_error" does not suit the model')
    return Model(
        document["target"],
        encoding,
        degree,
        float(document["intercept"]),
        prediction_error=error and _from_document(error, degree),
        **lists,
    )


def _feature(entry: dict[str, Any]) -> Feature:
    levels, form = entry.get("levels"), entry.get("format")
    form = form and Format(**form | {"na": tuple(form["na"])})
    return Feature(entry["name"], None if levels is None else tuple(levels), form)


def _from_document(error: dict[str, Any], degree: int) -> PredictionError:
    arrays = {name: np.array(error["leverage"][name], np.float64) for name in _LEVERAGE_ARRAYS}
    return PredictionError(**error)._replace(leverage=Polynomial(degree=degree, **arrays))


def _read_json(path: str | os.PathLike[str]) -> Any:
    """The file's JSON value, or None where it holds none."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    try:
        return json.loads(content) if len(content) <= MAX_BYTES else None
    except (ValueError, RecursionError):
        return None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _are_numbers(values: Any, count: int | None = None) -> bool:
    numbers = isinstance(values, list) and all(map(_is_number, values))
    return numbers and count in (None, len(values))


def _is_prediction_error(error: Any, degree: int, columns: int) -> bool:
    match error:
        case {
            "degrees_of_freedom": int(spare),
            "residual": residual,
            "weighted": bool(),
            "leverage": {
                "intercept": constants,
                "coef": list(rows),
                "centre": centre,
                "scale": scale,
            },
            **others,
        }:
            return (
                not others
                and 0 < spare < 2**63
                and _is_number(residual)
                and residual >= 0
                and len(rows) > 0
                and _are_numbers(constants, len(rows))
                and all(_are_numbers(row, degree * columns) for row in rows)
                and _are_numbers(centre, columns)
                and _are_numbers(scale, columns)
                and all(scale)
            )
    return False


def _are_distinct_texts(values: Any) -> bool:
    texts = isinstance(values, list) and all(isinstance(value, str) for value in values)
    return texts and len(set(values)) == len(values)


def _is_format(form: Any) -> bool:
    match form:
        case {
            "decimal": None | "." | ",",
            "unit": str(),
            "na": codes,
            "origin": None | str() as origin,
            "day_first": None | bool(),
            **others,
        }:
            return not others and _are_distinct_texts(codes) and (origin is None or _is_day(origin))
    return form is None


def _is_day(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _are_features(values: Any) -> bool:
    return (
        isinstance(values, list)
        and len(values) > 0
        and all(isinstance(value, dict) for value in values)
        and _are_distinct_texts([value.get("name") for value in values])
        and all(v.get("levels") is None or _are_distinct_texts(v["levels"]) for v in values)
    )


_FIELDS = {
    "version": (lambda v: type(v) is int and v >= 1, f"from 1 to {VERSION}"),
    "target": (lambda v: isinstance(v, str), "text"),
    "features": (_are_features, "a list of distinct names, each with its levels or null"),
    "degree": (lambda v: type(v) is int and v >= 1, "a whole number of at least 1"),
    "intercept": (_is_number, "a finite number"),
    "coef": (_are_numbers, "a list of finite numbers"),
    "centre": (lambda v: v is None or _are_numbers(v), "null or a list of finite numbers"),
    "scale": (
        lambda v: v is None or (_are_numbers(v) and all(v)),
        "null or a list of numbers, not 0",
    ),
}
