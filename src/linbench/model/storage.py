"""A fitted model as versioned JSON: plain data, with floats that read back exactly.

Every version ever written must keep loading.
"""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from linbench.backends.errors import InputError
from linbench.model.files import replacing
from linbench.model.result import Fit, predict
from linbench.model.tables import Feature

FORMAT = "linbench model"
VERSION = 1
MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Model:
    """All that a prediction needs. `encoding` says how a table's columns become X."""

    target: str
    encoding: tuple[Feature, ...]
    degree: int
    intercept: float
    coef: tuple[float, ...]

    @classmethod
    def from_fit(cls, fit: Fit, target: str, encoding: tuple[Feature, ...]) -> "Model":
        coef = tuple(fit.coef.tolist())
        return cls(target, tuple(encoding), int(fit.degree), float(fit.intercept), coef)

    def predict(self, X: Any) -> np.ndarray:
        return predict(X, self.intercept, np.array(self.coef), self.degree)


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "target": model.target,
        "features": [{"name": f.name, "levels": f.levels} for f in model.encoding],
        "degree": model.degree,
        "intercept": model.intercept,
        "coef": model.coef,
    }
    with replacing(Path(path)) as file:
        file.write(json.dumps(document, indent=2, allow_nan=False).encode() + b"\n")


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
    encoding = tuple(
        Feature(f["name"], None if f.get("levels") is None else tuple(f["levels"]))
        for f in document["features"]
    )
    coef = tuple(map(float, document["coef"]))
    needed = document["degree"] * sum(len(feature.columns) for feature in encoding)
    if len(coef) != needed:
        raise InputError(f'{path} is damaged: "coef" has {len(coef)} values and needs {needed}')
    return Model(
        document["target"], encoding, document["degree"], float(document["intercept"]), coef
    )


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


def _are_distinct_texts(values: Any) -> bool:
    texts = isinstance(values, list) and all(isinstance(value, str) for value in values)
    return texts and len(set(values)) == len(values)


def _are_features(values: Any) -> bool:
    return (
        isinstance(values, list)
        and len(values) > 0
        and all(isinstance(value, dict) for value in values)
        and _are_distinct_texts([value.get("name") for value in values])
        and all(v.get("levels") is None or _are_distinct_texts(v["levels"]) for v in values)
    )


_FIELDS = {
    "version": (lambda v: type(v) is int and v == VERSION, str(VERSION)),
    "target": (lambda v: isinstance(v, str), "text"),
    "features": (_are_features, "a list of distinct names, each with its levels or null"),
    "degree": (lambda v: type(v) is int and v >= 1, "a whole number of at least 1"),
    "intercept": (_is_number, "a finite number"),
    "coef": (lambda v: isinstance(v, list) and all(map(_is_number, v)), "a list of finite numbers"),
}
