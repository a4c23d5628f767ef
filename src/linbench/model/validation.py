"""Cross-validation. For `direct` and `cd-gram`, one pass gives the moments of every fold."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linbench.backends.base import Backend
from linbench.backends.data import Data
from linbench.backends.divided import Joined
from linbench.backends.errors import InputError
from linbench.backends.solvers.moments import Moments, merge
from linbench.backends.source import Source
from linbench.model import choice, inputs, placing, splitting
from linbench.model.fitting import Prepared
from linbench.model.folds import Folds
from linbench.model.options import Options, whole_number
from linbench.model.partitions import Partitions
from linbench.model.scoring import Metrics, Tally, model_of, tally

T = TypeVar("T")
_CHOICES = {"l1": 0.0, "l2": 0.0, "degree": 1}
_MOST_MOMENT_BYTES = 2**29


class Candidate(NamedTuple):
    options: dict[str, Any]  # l1, l2 and degree, ready for `fit`
    mean: Metrics  # over the folds; `rows` counts them all
    folds: list[Metrics]


class CrossValidation(NamedTuple):
    candidates: list[Candidate]
    best: Candidate  # the first with the lowest mean MSE


def _all_but_each(moments: Sequence[Moments]) -> Iterator[Moments]:
    """For each fold the others' moments. They are merged, as subtracting would lose digits."""
    with np.errstate(all="ignore"):
        before = list(accumulate(moments[:-1], merge))
        after = list(accumulate(moments[:0:-1], merge))[::-1]
        return iter([after[0], *map(merge, before[:-1], after[1:]), before[-1]])


def _merge_by_key(merge: Callable[[T, T], T], a: dict[Any, T], b: dict[Any, T]) -> dict[Any, T]:
    return a | b | {key: merge(a[key], b[key]) for key in a.keys() & b.keys()}


def _tally_folds(models: dict[tuple[int, int], Any], cut: dict[int, Data]) -> dict[Any, Tally]:
    return {key: tally(model, cut[key[1]]) for key, model in models.items() if key[1] in cut}


class _Local:
    """The folds of a table in this process."""

    def __init__(self, data: Data, count: int, shuffle: bool, seed: int) -> None:
        if count > len(data.x):
            raise InputError(f"{count} folds need at least {count} rows; there are {len(data.x)}")
        self.data, self.folds = data, Folds(count, seed, None if shuffle else len(data.x))
        self.cut = self.folds.cut(data)

    def choose(self, options: Options) -> tuple[Backend, str]:
        return placing.choose(self.data, options)

    def training(self, backend: Backend, degree: int, solvers: set[str]) -> Iterator[Source]:
        rows, columns = len(self.data.x), self.data.x.shape[1] * degree
        small = columns < rows and 32 * self.folds.count * columns**2 < _MOST_MOMENT_BYTES
        if small and solvers <= {"direct", "cd-gram"}:
            pieces = [placing.hold(backend, data, degree) for data in self.cut.values()]
            with np.errstate(all="ignore"):
                moments = [piece.moments(complete=True) for piece in pieces]
            for fold, others in enumerate(_all_but_each(moments)):
                yield Joined(pieces[:fold] + pieces[fold + 1 :], others)
        else:
            for fold in self.cut:
                yield placing.hold(backend, self.folds.without(fold, self.data), degree)

    def tallies(self, models: dict[tuple[int, int], Any]) -> dict[Any, Tally]:
        return _tally_folds(models, self.cut)


class _Remote:
    """The folds of partitions on a cluster."""

    def __init__(self, parts: Partitions, count: int, shuffle: bool, seed: int) -> None:
        self.parts, self.folds = parts, Folds(count, seed)
        if not shuffle:
            sizes = parts.reduce(lambda data, index: {index: len(data.x)}, lambda a, b: a | b)
            order = sorted(sizes)
            starts = dict(
                zip(order, accumulate((sizes[n] for n in order), initial=0), strict=False)
            )
            self.folds = Folds(count, seed, sum(sizes.values()), starts)

    def choose(self, options: Options) -> tuple[Backend, str]:
        return placing.choose_for_cluster(options)

    def training(self, backend: Backend, degree: int, solvers: set[str]) -> Iterator[Source]:
        from linbench.model.spread import Spread, merge_surveys, on_rows, survey

        folds = self.folds

        def survey_folds(data: Data, index: int) -> dict[int, Any]:
            return {k: on_rows(survey, degree, rows) for k, rows in folds.cut(data, index).items()}

        found = self.parts.reduce(survey_folds, partial(_merge_by_key, merge_surveys))
        if len(found) < folds.count:
            raise InputError(f"there are too few rows for {folds.count} folds")
        for fold, others in enumerate(_all_but_each([found[k][1] for k in range(folds.count)])):
            parts = self.parts.then(partial(folds.without, fold))
            yield Spread(parts, degree, (found[fold][0], others))

    def tallies(self, models: dict[tuple[int, int], Any]) -> dict[Any, Tally]:
        folds = self.folds
        return self.parts.reduce(
            lambda data, index: _tally_folds(models, folds.cut(data, index)),
            partial(_merge_by_key, Tally.merge),
        )


def _candidates(options: dict[str, Any]) -> list[Options]:
    lists = [np.ravel(options.pop(name, value)).tolist() for name, value in _CHOICES.items()]
    if not all(lists):
        raise InputError("l1, l2 and degree each need at least one value")
    return [
        Options(**options, **dict(zip(_CHOICES, values, strict=True))) for values in product(*lists)
    ]


def _fit_all(folds: _Local | _Remote, candidates: list[Options]) -> dict[tuple[int, int], Any]:
    """The model of each candidate and fold. Candidates of one degree share their passes."""
    models = {}
    for degree in dict.fromkeys(options.degree for options in candidates):
        chosen = {n: folds.choose(one) for n, one in enumerate(candidates) if one.degree == degree}
        backend, solvers = next(iter(chosen.values()))[0], {solver for _, solver in chosen.values()}
        began = time.perf_counter()
        with backend.scope():
            for fold, source in enumerate(folds.training(backend, degree, solvers)):
                inputs.require_one_target(source.targets)
                for n, (_, solver) in chosen.items():
                    models[n, fold] = model_of(Prepared(source, solver, candidates[n]).solve())
        choice.record(backend.name, solver, candidates[0].dtype, time.perf_counter() - began)
    return models


def _summary(options: Options, tallies: list[Tally]) -> Candidate:
    folds = [one.metrics() for one in tallies]
    mse, rmse, mae, r2, _ = np.mean(folds, axis=0).tolist()
    whole = reduce(Tally.merge, tallies).metrics()
    # A fold of one row has no R² of its own.
    mean = Metrics(mse, rmse, mae, whole.r2 if np.isnan(r2) else r2, whole.rows)
    return Candidate({name: getattr(options, name) for name in _CHOICES}, mean, folds)


def cross_validate(
    X: Any,
    y: Any = None,
    folds: int = 5,
    shuffle: bool = True,
    sample_weight: Any = None,
    **options: Any,
) -> CrossValidation:
    """Score a model on each fold after fitting it, scaling included, on the others alone.

    `options` are those of `fit`. `l1`, `l2` and `degree` may be lists, and every combination
    is tried. `seed` fixes the folds.
    """
    count, candidates = whole_number("folds", folds, 2), _candidates(options)
    first, cut = candidates[0], (count, shuffle, candidates[0].seed)
    with placing.cluster_for(X, first):
        if placing.needs_cluster(X, first):
            split: _Local | _Remote = _Remote(splitting.partition(X, y, sample_weight), *cut)
            tallies = split.tallies(_fit_all(split, candidates))
        else:
            data = inputs.table(X, y, sample_weight)
            split = _Local(data, *cut)
            try:
                tallies = split.tallies(_fit_all(split, candidates))
            except InputError:
                inputs.require_finite(data)  # names the row by its place in the whole table
                raise
    summaries = [
        _summary(one, [tallies[n, fold] for fold in range(count)])
        for n, one in enumerate(candidates)
    ]
    # Ranked by the root, which stays in range where the MSE does not.
    best = min(summaries, key=lambda one: np.hypot.reduce([fold.rmse for fold in one.folds]))
    return CrossValidation(summaries, best)
