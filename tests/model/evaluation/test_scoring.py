import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score

import linbench

random = np.random.default_rng(0)
Y = random.normal(5, 2, 50)
PREDICTED = Y + random.normal(size=50)


@pytest.mark.parametrize("weights", [None, np.arange(50.0) + 1])
def test_metrics_equal_scikit_learns(weights):
    mse, mae, r2 = (
        measure(Y, PREDICTED, sample_weight=weights)
        for measure in (mean_squared_error, mean_absolute_error, r2_score)
    )
    found = linbench.metrics(Y, PREDICTED[:, None], weights)
    assert found == pytest.approx((mse, mse**0.5, mae, r2, 50), rel=1e-14)


@given(st.integers(-1000, 1000))
def test_metrics_follow_the_scale_over_the_whole_range(power):
    plain, scaled = (linbench.metrics(*np.ldexp([Y, PREDICTED], p)) for p in (0, power))
    assert scaled.r2 == pytest.approx(plain.r2, rel=1e-14)
    assert np.ldexp([scaled.rmse, scaled.mae], -power) == pytest.approx(plain[1:3], rel=1e-14)


def test_a_constant_target_has_no_r2():
    assert np.isnan(linbench.metrics([0.1] * 3, [0.1, 0.2, 0.1]).r2)


def test_score_is_the_metrics_of_the_predictions():
    fit = linbench.fit(PREDICTED, Y, degree=2)
    assert linbench.score(fit, PREDICTED, Y) == linbench.metrics(Y, fit.predict(PREDICTED))


def test_bad_rows_are_named():
    with pytest.raises(linbench.InputError, match="predicted has nan at row 1"):
        linbench.metrics([1, 2], [1, np.nan])
    with pytest.raises(linbench.InputError, match="shapes"):
        linbench.metrics([1, 2], [1])
    with pytest.raises(linbench.InputError, match="X has infinity at row 1"):
        linbench.score(linbench.fit([1, 2], [1, 2]), [1, np.inf], [1, 2])
