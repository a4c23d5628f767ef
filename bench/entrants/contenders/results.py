"""Reading theta off whatever a contender returns."""

from typing import Any

import numpy as np

from linbench.bench.entrants.base import NotTheta, as_numbers, as_theta

_SAMPLE_ROWS = 8
# So far beyond the data that the intercept's rounding is lost in a slope's last digit.
_FAR = 2.0**24
# Loose enough for a model that predicts in float32.
_LINEAR_WITHIN = 1e-4


class _Unread:
    """A finished result, which becomes theta when it is first taken as an array."""

    def __init__(self, result: Any, X: np.ndarray) -> None:
        self.result, self.X = result, X

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return theta_of(self.result, self.X)


def finished(result: Any, X: np.ndarray) -> Any:
    """Something for `as_theta`, once any work on a device or put off until later is done.

    That work belongs inside the timer, and the reading of theta does not.
    """
    parts = result if isinstance(result, tuple | list) else [getattr(result, "coef_", result)]
    if not all(isinstance(part, np.ndarray | float) for part in parts):
        if not hasattr(result, "predict"):
            return theta_of(result, X)
        as_numbers(result.predict(X[:2]), X.shape[1])
    return _Unread(result, X)


def theta_of(result: Any, X: np.ndarray) -> np.ndarray:
    features = X.shape[1]
    if isinstance(result, np.ndarray):
        return as_theta(result, features)
    if isinstance(result, tuple | list) and len(result) == 2:
        return _joined(result[0], result[1], features)
    if hasattr(result, "theta") and not hasattr(result, "fit"):  # as `linbench.fit` returns
        return as_theta(result.theta, features)
    predict = getattr(result, "predict", None)
    # Any other model's `coef_` may be in units of its own, such as those of scaled columns.
    plain = predict is None or "sklearn.linear_model" in str(getattr(predict, "__module__", ""))
    if plain and hasattr(result, "coef_"):
        return _joined(getattr(result, "intercept_", 0.0), result.coef_, features)
    if predict:
        return _from_predictions(predict, X)
    if hasattr(result, "weight") and hasattr(result, "bias"):  # torch.nn.Linear
        return _joined(0.0 if result.bias is None else result.bias, result.weight, features)
    return as_theta(result, features)


def _joined(first: Any, second: Any, features: int) -> np.ndarray:
    """The other order passes too, and is then named as the fault that it is."""
    parts = [as_numbers(part, features).ravel() for part in (first, second)]
    if sorted(map(len, parts)) != [1, features]:
        has_theta = features + 1 in map(len, parts)
        advice = "; return no history or cost beside theta" if has_theta else ""
        raise NotTheta(
            f"returned two things, of {len(parts[0])} and {len(parts[1])} numbers, but a pair is "
            f"(intercept, coef), of 1 and {features}{advice}"
        )
    return np.concatenate(parts)


@np.errstate(all="ignore")
def _from_predictions(predict: Any, X: np.ndarray) -> np.ndarray:
    """From predictions at zero and far along each axis, confirmed on a few rows of the data."""
    features, sample = X.shape[1], X[:: max(1, len(X) // _SAMPLE_ROWS)].astype(np.float64)
    reach = np.ldexp(_FAR, np.frexp(np.abs(sample).max(axis=0))[1])
    points = np.vstack([np.zeros(features), np.diag(reach), sample])
    heights = as_numbers(predict(points.astype(np.result_type(X, np.float32))), features).ravel()
    if len(heights) != len(points):
        raise NotTheta(f"its predict returned {len(heights)} numbers for {len(points)} rows")
    intercept, far, near = np.split(heights, [1, features + 1])
    slopes = (far - intercept) / reach
    terms = np.abs(intercept) + np.abs(sample) @ np.abs(slopes)
    if (np.abs(intercept + sample @ slopes - near) > _LINEAR_WITHIN * terms.max()).any():
        raise NotTheta("its predictions are not linear in X, so it has no theta")
    return np.append(intercept, slopes)
