import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from linbench import InputError, LinearRegression

random = np.random.default_rng(0)
X = random.normal(3, 2, (60, 4))
Y = X @ random.normal(size=(4, 3)) + 5 + random.normal(size=(60, 3))
WEIGHTS = random.uniform(0, 2, 60)


@parametrize_with_checks([LinearRegression(), LinearRegression(positive=True)])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check skips itself
    check(estimator)


@pytest.mark.parametrize(
    "y", [Y[:, 0], Y[:, :1], Y, Y[:, 0].tolist()], ids=str.split("1 1x1 3 list")
)
@pytest.mark.parametrize("weights", [None, WEIGHTS, 2.5])
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"positive": True}, {"copy_X": False, "n_jobs": -1}],
    ids=str,
)
def test_changing_the_import_is_enough(y, weights, options):
    given = X.copy()
    ours = LinearRegression(**options).fit(given, y, weights)
    theirs = linear_model.LinearRegression(**options).fit(X.copy(), y, weights)
    assert np.array_equal(given, X)
    for name in "coef_", "intercept_", "n_features_in_", *["rank_"] * ("positive" not in options):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7, strict=True)


def test_positive_matches_on_strongly_correlated_columns():
    x = np.linspace(1, 2, 200)[:, None]
    powers = PolynomialFeatures(4, include_bias=False).fit_transform(x)
    y = np.exp(x[:, 0])
    ours = LinearRegression(positive=True).fit(powers, y)
    theirs = linear_model.LinearRegression(positive=True).fit(powers, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)


def test_pipeline_search_and_pickle():
    x = np.linspace(-1, 1, 80)[random.permutation(80), None]
    y = 1 + x[:, 0] ** 3
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    search = GridSearchCV(pipeline, {"linearregression__degree": [1, 2, 3]}).fit(x, y)
    assert search.best_params_ == {"linearregression__degree": 3}
    np.testing.assert_allclose(pickle.loads(pickle.dumps(search)).predict(x), y, atol=1e-14)


def test_feature_names_are_kept_checked_and_forgotten():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = LinearRegression().fit(frame, Y[:, 0])
    assert list(model.feature_names_in_) == list("abcd")
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("bacd")])
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


def test_a_start_and_a_random_state_of_any_kind():
    model = LinearRegression(solver="gd", epochs=0, start=np.arange(5.0), random_state=None)
    np.testing.assert_allclose(clone(model).fit(X, Y[:, 0]).coef_, [1, 2, 3, 4])


@pytest.mark.parametrize("options", [{"n_jobs": 0}, {"l1": -1}, {"degree": True}, {"solver": []}])
def test_bad_parameters_are_refused_at_fit(options):
    with pytest.raises(InputError, match=next(iter(options))):
        LinearRegression(**options).fit(X, Y)


def test_masked_cells_are_missing_values():
    with pytest.raises(InputError, match="masked cell at row 7, column 2"):
        LinearRegression().fit(np.ma.masked_equal(X, X[7, 2]), Y)


def test_scikit_learns_tol_keeps_the_direct_solver():
    close = np.c_[X[:, 0], X[:, 0] + 1e-6 * X[:, 1]]
    assert LinearRegression(tol=1e-6).fit(close, Y).rank_ == 2
