"""Nothing that a function keeps from one call's data helps it with the next."""

import pytest

from linbench.bench.sessions.record import read_session

KEEPERS = """
import numpy as np

kept = {}
def note(name, X, work):
    with open(f"{name}-{len(X)}.log", "a") as log:
        print(work, file=log)
def ones(X): return np.column_stack([np.ones(len(X)), X])
def memo(name, X, key, make):
    note(name, X, int(key not in kept))
    if key not in kept: kept[key] = make()
    return kept[key]

def inverse(X, y): return memo("inverse", X, X.shape, lambda: np.linalg.pinv(ones(X))) @ y
def spread(X, y):
    centred = X - X.mean(0)
    gram = memo("spread", X, X.shape, lambda: centred.T @ centred)
    slopes = np.linalg.solve(gram, centred.T @ y)
    return np.append(y.mean() - X.mean(0) @ slopes, slopes)
def answer(X, y):
    return memo("answer", X, (X.shape, y[0]), lambda: np.linalg.lstsq(ones(X), y)[0])
def hashed(X, y): return memo("hashed", X, X.tobytes(), lambda: np.linalg.pinv(ones(X))) @ y
def warm(X, y):
    A = ones((X - X.mean(0)) / X.std(0))
    w = kept.setdefault(X.shape, np.zeros(A.shape[1]))
    for epoch in range(9999):
        step = 0.3 * A.T @ (A @ w - y) / len(y)
        w -= step
        if abs(step).max() < 1e-12: break
    note("warm", X, epoch)
    return np.append(w[0] - X.mean(0) @ (w[1:] / X.std(0)), w[1:] / X.std(0))
"""


@pytest.mark.parametrize("size", ["30x1", "300x5"])
def test_keeping_state_is_wrong_or_gains_nothing(cli, tmp_path, size):
    (tmp_path / "mine.py").write_text(KEEPERS)
    names = "inverse", "spread", "answer", "hashed", "warm"
    entered = [f"--contender=mine.py:{name}" for name in names]
    options = "--backends=none", f"--sizes={size}", "--processes=1", "--no-report", "--out=s"
    cli("run", *options, *entered)
    statuses = [cell.status for cell in read_session(tmp_path / "s").cells]
    assert statuses == ["wrong", "wrong", "ok", "ok", "ok"]
    for name in names[2:]:
        cold, *later = map(int, (tmp_path / f"{name}-{size.split('x')[0]}.log").read_text().split())
        # The signs shift a descent's epochs by a few; starting from its last answer saves most.
        assert len(later) >= 5 and min(later) >= 0.9 * cold > 0
