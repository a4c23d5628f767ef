"""Cross-validation. For `direct` and `cd-gram`, one pass gives the moments of every fold."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np

from linbench.backends.base import Backend
from linbench.backends.data import Data
from linbench.backends.numerics.powers import Powers
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.solvers.moments import Moments, merge
from linbench.backends.solvers.pieces import LocalPieces
from linbench.backends.solvers.source import Source
from linbench.errors import InputError
from linbench.model import auto_backend, inputs, sources
from linbench.model.basis import Basis, kind_for
from linbench.model.distributed import dask_input
from linbench.model.distributed.partitions import Partitions
from linbench.model.evaluation.folds import Folds, ends_in_order
from linbench.model.evaluation.scoring import Metrics, Tally, tally
from linbench.model.fitting import Prepared
from linbench.model.options import Options, whole_number

_CHOICES = {"l1": 0.0, "l2": 0.0, "degree": 1}
_MOST_MOMENT_BYTES = 2**29
_NO_METRICS = Metrics(np.nan, np.nan, np.nan, np.nan, 0)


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


def _merge_by_key[T](merge: Callable[[T, T], T], a: dict[Any, T], b: dict[Any, T]) -> dict[Any, T]:
    return a | b | {key: merge(a[key], b[key]) for key in a.keys() & b.keys()}


def _tally_folds(models: dict[tuple[int, int], Any], cut: dict[int, Data]) -> dict[Any, Tally]:
    return {key: tally(model, cut[key[1]]) for key, model in models.items() if key[1] in cut}


class _Local:
    """The folds of a table in this process."""

    def __init__(self, data: Data, folds: Folds) -> None:
        self.data, self.folds, self.cut = data, folds, folds.cut(data)

    def choose(self, options: Options) -> tuple[Backend, str]:
        return sources.choose(self.data, options)

    def without(self, fold: int) -> Data | Partitions:
        return self.folds.without(fold, self.data)

    def can_share(self, degree: int, solvers: set[str]) -> bool:
        rows, columns = len(self.data.x), self.data.x.shape[1] * degree
        small = columns < rows and 32 * self.folds.count * columns**2 < _MOST_MOMENT_BYTES
        return small and not any(SOLVERS[solver].reads_rows for solver in solvers)

    def training(self, backend: Backend, columns: Powers) -> dict[int, Source]:
        """For each fold the other rows, all from one pass."""
        pieces = [sources.hold(backend, data, columns) for data in self.cut.values()]
        with np.errstate(all="ignore"):
            others = _all_but_each([piece.moments(complete=True) for piece in pieces])
        return {
            fold: LocalPieces(pieces[:at] + pieces[at + 1 :], moments)
            for at, (fold, moments) in enumerate(zip(self.cut, others, strict=True))
        }

    def tallies(self, models: dict[tuple[int, int], Any]) -> dict[Any, Tally]:
        return _tally_folds(models, self.cut)


class _Remote:
    """The folds of partitions on a cluster."""

    def __init__(self, parts: Partitions, folds: Folds) -> None:
        self.parts, self.folds = parts, folds

    def choose(self, options: Options) -> tuple[Backend, str]:
        return sources.choose_for_cluster(options)

    def without(self, fold: int) -> Partitions:
        return self.parts.then(partial(self.folds.without, fold))

    def can_share(self, degree: int, solvers: set[str]) -> bool:
        return True

    def training(self, backend: Backend, columns: Powers) -> dict[int, Source]:
        from linbench.model.distributed.source import ClusterSource, merge_surveys, on_rows, survey

        folds, survey_rows = self.folds, on_rows(survey, columns)

        def survey_folds(data: Data, index: int) -> dict[int, Any]:
            return {k: survey_rows(rows) for k, rows in folds.cut(data, index).items()}

        found = self.parts.reduce(survey_folds, partial(_merge_by_key, merge_surveys))
        if folds.ends is None and len(found) < folds.count:
            raise InputError(f"there are too few rows for {folds.count} folds")
        others = _all_but_each([found[fold][1] for fold in sorted(found)])
        return {
            fold: ClusterSource(self.without(fold), columns, (found[fold][0], moments))
            for fold, moments in zip(sorted(found), others, strict=True)
        }

    def tallies(self, models: dict[tuple[int, int], Any]) -> dict[Any, Tally]:
        folds = self.folds
        return self.parts.reduce(
            lambda data, index: _tally_folds(models, folds.cut(data, index)),
            partial(_merge_by_key, Tally.merge),
        )


def _require_rows(count: int, rows: int) -> None:
    if count > rows:
        raise InputError(f"{count} folds need at least {count} rows; there are {rows}")


def _in_order(count: int, weighted: np.ndarray, starts: dict[int, int] | None = None) -> Folds:
    _require_rows(count, len(weighted))
    ends = ends_in_order(count, weighted)
    if len({0, *ends}) < 3:
        raise InputError("all the weight lies in one fold; shuffle the rows or use more folds")
    return Folds(count, 0, ends, starts)


def _local(X: Any, y: Any, sample_weight: Any, count: int, seed: int | None) -> _Local:
    """A `seed` of None keeps the rows in order."""
    data = inputs.table(X, y, sample_weight)
    if seed is None:
        rows = len(data.x) if np.ndim(sample_weight) == 0 else len(sample_weight)
        weights = inputs.weights(1 if sample_weight is None else sample_weight, rows)
        return _Local(data, _in_order(count, weights > 0))
    _require_rows(count, len(data.x))
    return _Local(data, Folds(count, seed))


def _remote(X: Any, y: Any, sample_weight: Any, count: int, seed: int | None) -> _Remote:
    parts = dask_input.partition(X, y, sample_weight)
    if seed is not None:
        return _Remote(parts, Folds(count, seed))
    weighted = dask_input.weighted_rows(parts)
    starts = accumulate((int(marks.sum()) for marks in weighted.values()), initial=0)
    by_part = dict(zip(weighted, starts, strict=False))
    return _Remote(parts, _in_order(count, np.concatenate([*weighted.values()]), by_part))


def _candidates(options: dict[str, Any]) -> list[Options]:
    lists = [np.ravel(options.pop(name, value)).tolist() for name, value in _CHOICES.items()]
    if not all(lists):
        raise InputError("l1, l2 and degree each need at least one value")
    return [
        Options(**options, **dict(zip(_CHOICES, values, strict=True))) for values in product(*lists)
    ]


def _sources(
    split: _Local | _Remote, backend: Backend, options: Options, solvers: set[str], lines: Any
) -> Iterator[tuple[int, Source, Basis | None]]:
    """Each fold's training rows. `lines` gives those of every fold without their powers."""
    solver = min(solvers)
    if not split.can_share(options.degree, solvers):
        for fold in split.folds.filled():
            yield fold, *sources.expanded(backend, split.without(fold), options, solver)
    elif options.degree == 1:
        yield from ((fold, source, None) for fold, source in lines().items())
    else:
        basis = sources.basis_of(next(iter(lines().values())), options, solver)
        for fold, source in split.training(backend, basis.powers()).items():
            if basis.suits(lines()[fold].moments()):
                yield fold, source, basis
            else:
                yield fold, *sources.expanded(backend, split.without(fold), options, solver)


@auto_backend.never_waiting
def _fit_all(split: _Local | _Remote, candidates: list[Options]) -> dict[tuple[int, int], Any]:
    """The model of each candidate and fold. Candidates with the same columns share their passes."""
    models, groups = {}, defaultdict(list)
    for n, options in enumerate(candidates):
        backend, solver = split.choose(options)
        groups[options.degree, kind_for(options, solver)].append((n, backend, solver))
    lines = cache(lambda backend: split.training(backend, Powers(1)))
    for group in groups.values():
        (first, backend, _), solvers = group[0], {solver for _, _, solver in group}
        began = time.perf_counter()
        with backend.scope():
            training = _sources(split, backend, candidates[first], solvers, partial(lines, backend))
            for fold, source, basis in training:
                inputs.require_one_target(source.targets)
                for n, _, solver in group:
                    fit = Prepared(source, basis, solver, candidates[n]).solve()
                    models[n, fold] = fit.equation
        auto_backend.record(backend.name, time.perf_counter() - began)
    return models


def _summary(options: Options, tallies: list[Tally | None]) -> Candidate:
    """A fold whose rows all have no weight has no tally."""
    folds = [one.metrics() if one else _NO_METRICS for one in tallies]
    mse, rmse, mae, r2, _ = np.mean([fold for fold in folds if fold.rows], axis=0).tolist()
    whole = reduce(Tally.merge, filter(None, tallies)).metrics()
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
    first, cut = candidates[0], (count, candidates[0].seed if shuffle else None)
    with sources.cluster_for(X, first):
        if sources.needs_cluster(X, first):
            split: _Local | _Remote = _remote(X, y, sample_weight, *cut)
            tallies = split.tallies(_fit_all(split, candidates))
        else:
            split = local = _local(X, y, sample_weight, *cut)
            try:
                tallies = split.tallies(_fit_all(split, candidates))
            except InputError:
                inputs.require_finite(local.data)  # names the row by its place in the whole table
                raise
    summaries = [
        _summary(one, [tallies.get((n, fold)) for fold in range(count)])
        for n, one in enumerate(candidates)
    ]
    # Ranked by the root, which stays in range where the MSE does not.
    best = min(summaries, key=lambda one: np.hypot.reduce([f.rmse for f in one.folds if f.rows]))
    return CrossValidation(summaries, best)
