"""The generated problems. Most share one shape, because JAX compiles anew for each."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from linbench.bench.check.problem import EVERY_WALK, Floats, KnownProblem

ROWS = 40
MANY_ROWS = 30_000
SLOPES = np.array([3.0, -2.0, 0.5])


def problems() -> list[KnownProblem]:
    return [*_awkward_columns(), *_awkward_arrays(), *_options()]


def for_function(problem: KnownProblem, penalties: Collection[str]) -> KnownProblem | None:
    """The problem as a function that takes these penalties gets it, if it does."""
    if problem.for_contenders:
        return problem.without_options()
    # The first penalty is the one that the problem is about.
    if next(iter(problem.options), None) in penalties:
        return replace(
            problem, options={k: v for k, v in problem.options.items() if k in penalties}
        )
    return None


def ordinary() -> KnownProblem:
    X, y = _sample()
    return KnownProblem("ordinary", X, y, "ordinary data", walks=EVERY_WALK, hard=False)


def conditioned(condition: float, rows: int, features: int, seed: int = 0) -> Floats:
    """Centred columns of about unit spread, whose condition number is about `condition`."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(rows, features))
    left = np.linalg.qr(noise - noise.mean(axis=0))[0]
    right = np.linalg.qr(rng.normal(size=(features, features)))[0]
    return np.sqrt(rows) * (left * np.geomspace(1, 1 / condition, features)) @ right


def _sample(rows: int = ROWS) -> tuple[Floats, Floats]:
    X = np.random.default_rng(1).normal([1.0, -2.0, 4.0], [1.0, 2.0, 3.0], size=(rows, 3))
    return X, _target(X)


def _target(X: Floats, noise: float = 0.5) -> Floats:
    return 5.0 + X @ SLOPES + np.random.default_rng(2).normal(0.0, noise, len(X))


def _awkward_columns() -> list[KnownProblem]:
    X, y = _sample()
    correlated, collinear = (conditioned(k, ROWS, 3) + 1.0 for k in (40.0, 1e6))
    duplicated, constant = X[:, [0, 0, 1]], np.c_[X[:, :2], np.full(ROWS, 0.1)]
    offset = X + np.array([1.7e9, 2000.0, -3e6])
    mixed, extreme = X * [1e-8, 1.0, 1e8], X * [1e-300, 1.0, 1e300]
    basic = partial(KnownProblem, y=y, walks=EVERY_WALK)
    for_backends = partial(basic, for_contenders=False)
    slow = "correlated columns, on which descent needs many steps"
    return [
        ordinary(),
        KnownProblem("one feature", X[:, :1], y, "a single feature", hard=False),
        basic("offsets", offset, kind="columns far from zero, such as years and timestamps"),
        basic("mixed scales", mixed, kind="columns of very different sizes"),
        for_backends("extreme scales", extreme, kind="columns near the ends of float64's range"),
        KnownProblem("correlated", correlated, _target(correlated), slow, walks=("whole", "gram")),
        KnownProblem("collinear", collinear, _target(collinear, 1e-6), "nearly dependent columns"),
        KnownProblem("cubic", X[:, :1] + 100.0, y, "powers of one feature", {"degree": 3}),
        KnownProblem("duplicate", duplicated, y, "a repeated column", walks=("whole", "columns")),
        basic("constant", constant, kind="a constant column"),
        KnownProblem("wide", X[:5].T, y[:3], "more features than rows"),
    ]


def _awkward_arrays() -> list[KnownProblem]:
    X, y = _sample()
    whole = np.round(X * 1e5)
    integers = whole.astype(np.int32), np.round(_target(whole, 1e4)).astype(np.int32)
    tall = _sample(MANY_ROWS)[0] * [10.0, 5.0, 3.0] + 100.0
    singles = tall.astype(np.float32), _target(tall).astype(np.float32)
    return [
        KnownProblem("int32", *integers, "integers whose products overflow 32 bits"),
        KnownProblem("y as a column", X, y[:, None], "y of shape (rows, 1)", for_contenders=False),
        KnownProblem("many rows", tall, _target(tall), "many rows", walks=("whole",)),
        KnownProblem("float32 input", *singles, "many rows of float32"),
    ]


def _options() -> list[KnownProblem]:
    X, y = _sample()
    weights = np.random.default_rng(3).uniform(0.0, 4.0, ROWS)

    def having(name: str, kind: str, *walks: str, **options: object) -> KnownProblem:
        return KnownProblem(name, X, y, kind, options, walks, for_contenders=False, hard=False)

    return [
        having("no intercept", "intercept=False", intercept=False),
        having("weights", "weighted rows", sample_weight=weights),
        having("ridge", "an l2 penalty", "whole", "columns", l2=0.3),
        having("elastic net", "l1 and l2 penalties", "whole", "columns", "gram", l1=2.5, l2=0.1),
        having("float32", "dtype='float32'", "whole", dtype="float32"),
    ]
