"""A user's own code in a session: its cells, its causes and what is kept of it."""

import json
import runpy
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import linbench

DESCENTS = Path(__file__).parents[1] / "check" / "descents.py"
mine = runpy.run_path(str(DESCENTS))


def run(*contenders, **settings):
    named = [f"{DESCENTS}:{one}" if isinstance(one, str) else one for one in contenders]
    usual = {"backends": [], "sizes": "300x3", "processes": 1, "contenders": named}
    return linbench.run(**usual | settings)


def solve(X, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]


def test_descents_are_ranked_beside_a_backend_in_both_modes():
    session = run("whole", "scaled", "random_start", backends="numpy", processes=2)
    table = session.table
    assert session.ok and set(table.status) == {"ok"} and set(table.cause) == {""}, table.reason
    fixed = table.query("mode == 'epochs'")
    assert len(fixed) == 4 and set(zip(fixed.solver, fixed.epochs, strict=True)) == {("gd", 20)}
    assert table.groupby("mode").accuracy.nunique().tolist() == [1, 1]
    for cell in table.query("mode == 'converge' and kind == 'contender'").itertuples():
        seconds, epochs, errors = map(list, zip(*cell.trace, strict=True))
        assert seconds == sorted(seconds) and epochs[-1] == cell.epochs
        assert errors[-1] < 1e-8 < 1e-2 < errors[0]
    assert "twice linbench's, which is right too" in session.verdict


def test_a_step_left_out_on_large_data_alone_is_caught():
    def shirks(X, y, epochs, learning_rate):
        return mine["plain"](X, y, epochs - (len(y) == 300), learning_rate)

    (cell,) = run(shirks, modes="epochs").table.itertuples()
    assert (cell.status, cell.cause) == ("wrong", "wrong step")


def test_each_failure_has_its_status_and_cause():
    fates = {
        "plain(epochs=30)": ["ok", "", "failed", "not converged"],
        "whole(learning_rate=9)": ["ok", "", "diverged", "diverged"],
        "late_slip": ["wrong", "wrong step", "ok", ""],
        "heavy_ball": ["skipped", "", "ok", ""],
        "cached": ["wrong", "keeps state"],
    }
    table = run(*fates).table
    for name, cells in table.groupby("backend"):
        assert cells[["status", "cause"]].to_numpy().ravel().tolist() == fates[name], name
    (short,) = table.query("cause == 'not converged'").itertuples()
    assert "needs about" in short.reason and short.trace[-1][1] == 30


def test_a_descent_that_would_take_too_long_is_skipped_and_not_blamed():
    session = run("plain", condition=1000, timeout=5)
    assert session.ok and session.table.status.tolist() == ["ok", "skipped"]
    assert "epochs would do" in session.table.reason[1] and set(session.table.cause) == {""}


def test_a_tolerance_holds_for_everyone():
    def rough(X, y):
        return solve(X, y) * (1 + 1e-6)

    strict, loose = (
        run(rough, "plain", backends="numpy", modes="converge", tolerance=tolerance).table
        for tolerance in (None, 1e-3)
    )
    assert strict.status.tolist() == ["ok", "wrong", "ok"] and set(loose.status) == {"ok"}
    assert set(loose.accuracy) == {"1e-03"} and (loose.epochs < strict.epochs)[[0, 2]].all()


def test_penalties_reach_those_that_take_them():
    table = run("proximal", "plain", l1=0.05, l2=0.1).table
    assert table.status.tolist() == ["ok", "wrong"]
    assert "no parameter l1 and l2" in table.reason[1]


def test_a_set_up_step_is_untimed_only_if_it_just_moves_the_data():
    def moves(X, y):
        return solve(X, y)

    def solves(X, y):
        return y

    moves.setup = lambda X, y: time.sleep(0.05) or (np.asfortranarray(X), y)
    solves.setup = lambda X, y: time.sleep(0.05) or (X, solve(X, y))
    honest, early, estimator = run(moves, solves, LinearRegression).table.itertuples()
    assert honest.seconds < 0.05 <= min(honest.transfer_seconds, early.seconds)
    assert "set-up" in honest.flags and "timed set-up" in early.flags
    assert estimator.status == "ok" and np.isnan(estimator.transfer_seconds)


def test_the_session_keeps_libraries_the_commit_and_what_was_printed(tmp_path):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    (tmp_path / "mine.py").write_text(
        "def fit(X, y):\n    import threadpoolctl\n    print('reading', __file__)\n    1 / 0\n"
    )
    git("init", "-q"), git("add", "mine.py"), git("commit", "-m", "first")
    run(tmp_path / "mine.py:fit", out=tmp_path / "s")
    table, stored = linbench.load(tmp_path / "s"), tmp_path / "s" / "session.json"
    (cell,) = table.itertuples()
    assert (cell.cause, cell.output) == ("raised", "reading mine.py")
    assert "ZeroDivisionError at mine.py, line 4" in cell.reason
    about = table.attrs["contenders"]["fit"]
    assert about["commit"] == git("rev-parse", "HEAD") and "threadpoolctl" in about["versions"]
    data = json.loads(stored.read_text())
    data["contenders"]["fit"]["versions"]["threadpoolctl"] = "0.1"
    stored.write_text(json.dumps(data))
    with pytest.raises(linbench.InputError, match="threadpoolctl's version"):
        linbench.run(out=tmp_path / "s", resume=True)


@pytest.mark.thorough
def test_a_torch_module_with_a_random_start_is_timed_in_both_modes():
    pytest.importorskip("torch")
    table = run("with_torch", tolerance=1e-3).table
    assert table.status.tolist() == ["ok", "ok"], table.reason.tolist()
    assert "torch" in table.attrs["contenders"]["with_torch"]["versions"]


def test_a_step_size_kept_from_earlier_data_is_not_ranked_and_a_random_start_is():
    rates, generator, fixed_start = {}, np.random.default_rng(0), []

    def descend(X, y, rate_of, start=0.0):
        A = np.column_stack([np.ones(len(y)), X])
        gram, right, theta = A.T @ A, A.T @ y, np.full(A.shape[1], start)
        rate = rate_of(gram)
        while np.abs(slope := gram @ theta - right).max() > 1e-11 * np.abs(right).max():
            theta -= rate * slope
        return theta

    def rate_of(gram):
        return 0.5 / np.trace(gram)

    def fresh(X, y):
        return descend(X, y, rate_of)

    def kept(X, y):
        return descend(X, y, lambda gram: rates.setdefault(X.shape, rate_of(gram)))

    def seeded_once(X, y):
        return descend(X, y, rate_of, generator.normal())

    def drawn_once(X, y):
        fixed_start[:] = fixed_start or [np.random.default_rng().normal()]
        return descend(X, y, rate_of, *fixed_start)

    table = run(fresh, kept, seeded_once, drawn_once).table.set_index("backend")
    assert table.cause.to_dict() == dict.fromkeys(table.index, "") | {"kept": "keeps state"}
    assert np.isnan(table["rank"]["kept"])


def test_a_models_put_off_work_is_timed_and_the_reading_of_theta_is_not():
    class Model:
        def fit(self, X, y):
            self.data, self.theta = (X, y), None

        def predict(self, X):
            if self.theta is None:
                self.theta = solve(*self.data)
                time.sleep(0.01)
            time.sleep(0.2 * (len(X) > 2))
            return self.theta[0] + X @ self.theta[1:]

    assert 0.01 <= run(Model).table.seconds[0] < 0.2


def test_a_descent_that_logs_every_tenth_gets_its_curve_and_one_cut_short_its_cause():
    def logged(X, y, epochs, learning_rate):
        A, theta = np.column_stack([np.ones(len(y)), X]), np.zeros(X.shape[1] + 1)
        for epoch in range(epochs):
            theta -= learning_rate * A.T @ (A @ theta - y) / len(y)
            if epoch % (epochs // 10) == 0:
                print(theta)
        return theta

    def hasty(X, y, epochs=10, learning_rate=0.01):
        return logged(X, y, epochs, learning_rate)

    session = run(logged, hasty, modes="converge")
    assert session.table.trace[0][0][1] == 10
    assert "hasty at 300×3: not converged" in session.verdict
