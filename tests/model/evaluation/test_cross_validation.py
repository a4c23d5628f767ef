import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold

import linbench
from linbench.backends.numpy_backend import NumpyBackend
from linbench.model.evaluation.folds import Folds

random = np.random.default_rng(0)
X = random.normal([1e6, 0, 3], [1, 1e-3, 1], (53, 3))
Y = 1 + X @ [1, 500, 0] + X[:, 2] ** 2 + 0.1 * random.normal(size=53)


def one_by_one(X, y, folds, **options):
    return [
        linbench.score(linbench.fit(X[train], y[train], **options), X[test], y[test])
        for train, test in KFold(folds).split(X)
    ]


@pytest.mark.parametrize(
    "options",
    [{}, {"l2": 0.1}, {"l1": 0.01}, {"intercept": False}, {"solver": "gd"}, {"solver": "cd"}],
    ids=str,
)
@pytest.mark.parametrize("folds", [2, 7])
def test_each_fold_equals_a_fit_on_the_others_alone(folds, options):
    X_near = X - [1e6 - 1, 0, 0]
    found = linbench.cross_validate(X_near, Y, folds, shuffle=False, **options).best.folds
    np.testing.assert_allclose(found, one_by_one(X_near, Y, folds, **options), rtol=1e-7)


@pytest.mark.parametrize(
    "hard",
    [X, X[:, [0, 1, 1]], np.c_[X, np.arange(53) == 0], random.normal(size=(53, 70))],
    ids=["offset", "dependent", "constant but for one row", "wide"],
)
def test_hard_columns(hard):
    found = linbench.cross_validate(hard, Y, 4, shuffle=False).best.folds
    np.testing.assert_allclose(found, one_by_one(hard, Y, 4), rtol=1e-8)


def test_a_wild_fold_leaves_no_trace_in_its_own_model():
    wild = X.copy()
    wild[0] = 1e15
    found = linbench.cross_validate(wild, Y, 53, shuffle=False).best
    assert found.folds[0].mae == pytest.approx(one_by_one(wild, Y, 53)[0].mae, rel=1e-12)
    assert np.isfinite(found.mean.r2)


@pytest.mark.parametrize("options", [{}, {"solver": "gd"}], ids=str)
@pytest.mark.parametrize("zeros", [[0, 1, 2, 3, 20], range(14, 27)], ids=["some", "a whole fold"])
def test_rows_of_no_weight_keep_their_place_in_the_folds(options, zeros):
    weights = np.linspace(1, 2, 53)
    weights[list(zeros)] = 0
    found = linbench.cross_validate(X, Y, 4, False, weights, **options).best
    for fold, (train, test) in zip(found.folds, KFold(4).split(X), strict=True):
        assert fold.rows == np.count_nonzero(weights[test])
        if fold.rows:
            fit = linbench.fit(X[train], Y[train], sample_weight=weights[train])
            assert fold == pytest.approx(linbench.score(fit, X[test], Y[test], weights[test]))
    assert found.mean.mse == pytest.approx(np.nanmean([fold.mse for fold in found.folds]))


def test_the_best_candidate_is_the_true_model():
    result = linbench.cross_validate(X - X.mean(axis=0), Y, degree=[1, 2, 6], l2=[0, 10])
    assert len(result.candidates) == 6
    assert result.best.options == {"l1": 0, "l2": 0, "degree": 2}


def test_all_folds_and_penalties_share_one_pass(monkeypatch):
    rows, gram = [], NumpyBackend.gram
    monkeypatch.setattr(NumpyBackend, "gram", lambda *a: rows.append(len(a[1].x)) or gram(*a))
    linbench.cross_validate(X, Y, 5, l2=[0, 1], backend="numpy")
    assert sum(rows) == len(X)


@given(st.integers(2, 300), st.integers(0, 400), st.integers(0, 9))
def test_shuffled_folds_are_even(count, spare, seed):
    sizes = np.bincount(Folds(count, seed).labels(count + spare, 0))
    assert (len(sizes), sizes.max() - sizes.min()) in [(count, 0), (count, 1)]


def test_the_seed_fixes_the_folds():
    first, again, other = (linbench.cross_validate(X, Y, seed=s).best.mean for s in (1, 1, 2))
    assert first == again != other


def test_hold_out_splits_every_row_once_and_keeps_frames():
    frame = pd.DataFrame(X, columns=list("abc"))
    X_train, y_train, X_test, y_test = linbench.hold_out(frame, list(Y), 0.25)
    assert (len(X_test), sorted([*X_train.index, *X_test.index])) == (13, list(range(53)))
    assert np.array_equal(np.r_[y_train, y_test], Y[[*X_train.index, *X_test.index]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linbench.cross_validate(X, Y, 54), "54 folds"),
        (lambda: linbench.cross_validate(X, Y, 1), "folds"),
        (lambda: linbench.cross_validate(X, Y, l2=[]), "at least one"),
        (lambda: linbench.cross_validate(X, np.r_[Y[:50], np.nan, 1, 1]), "row 50"),
        (lambda: linbench.hold_out(X, Y, 1.0), "test_size"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(linbench.InputError, match=message):
        call()
