"""Ordinary kinds of data are what their names say, and a session verifies fits of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linbench
from linbench.bench.oracle import reference
from linbench.bench.run.clock import Clock
from linbench.bench.run.datasets import Synthetic, block_rows
from linbench.bench.run.kinds import KINDS, generate
from linbench.bench.run.settings import read_toml, resolve
from linbench.bench.run.workloads import Workloads


def columns(kind, features=20):
    return generate(kind, 4000, features, seed=1)[0]


def test_each_is_what_it_is_called():
    assert_allclose(np.diag(np.corrcoef(columns("independent").T), 1), 0, atol=0.06)
    assert_allclose(np.diag(np.corrcoef(columns("correlated").T), 1), 0.99, atol=0.003)
    assert_allclose(np.log(columns("log-normal")).std(axis=0), 1, atol=0.06)
    assert set(columns("one-hot", 8).sum(axis=1)) == {0, 1}
    assert set(columns("full-one-hot").sum(axis=1)) == {2}
    assert_allclose(columns("powers", 4), columns("powers", 1) ** [1, 2, 3, 4])
    assert (columns("mixed", 4) % 1 == 0).all(axis=0).tolist() == [True, False, True, False]


@pytest.mark.parametrize("kind", KINDS)
def test_any_rows_can_be_made_alone(kind):
    edge = block_rows(40)
    data = Synthetic(edge + 50, 40, 0.5, 1.5, 3, kind)
    for whole, part in zip(
        data.part(0, data.rows, "float64"), data.part(edge - 5, edge + 5, "float64"), strict=True
    ):
        assert_array_equal(whole[edge - 5 : edge + 5], part)
        assert not np.array_equal(whole[:50], whole[edge:])


@pytest.mark.parametrize("kind", KINDS)
def test_the_reference_for_wide_data_is_the_pseudoinverses(kind):
    X, y = generate(kind, 12, 300)
    slopes = np.linalg.pinv(X - X.mean(axis=0), rtol=1e-12) @ (y - y.mean())
    assert_allclose(reference.solve(X, y).theta[1:], slopes, atol=1e-11 * np.abs(slopes).max())


def test_direct_alone_is_held_to_the_shortest_theta():
    data, workloads = Synthetic(300, 5, 0.5, 1.5, 0, "full-one-hot"), Workloads(0, 0, Clock())
    shortest = reference.solve(*data.part(0, 300, "float64")).theta
    longer = shortest + 1e-5 * np.array([-1, 1, 1, 1, 1, 1])
    direct, gd = (workloads.get(data, "float64", "converge", name) for name in ("direct", "gd"))
    assert direct.judge(shortest, None)[1] == gd.judge(longer, None)[1] == ""
    assert "least slopes" in direct.judge(longer, None)[1]


def test_a_session_ranks_each_kind_and_says_which(tmp_path):
    given = {"kinds": "all", "sizes": "300x7,8x20", "solvers": "direct", "processes": 1}
    session = linbench.run(backends=["numpy"], out=tmp_path, threads=1, **given)
    assert session.table.query("rank == 1").value_counts("dataset").to_dict() == dict.fromkeys(
        KINDS, 2
    )
    assert "full-one-hot (300×7)" in session.report(tmp_path / "report.md").read_text()
    assert read_toml(tmp_path / "session.toml")["kinds"] == list(KINDS)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kinds": "onehot"}, "did you mean one-hot"),
        ({"kinds": []}, "kinds is empty"),
        ({"kinds": "mixed", "data": "diabetes"}, "give --sizes"),
        ({"kinds": "mixed", "condition": 9}, "synthetic alone"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(given, message):
    with pytest.raises(linbench.InputError, match=message):
        resolve(given)


@pytest.mark.parametrize("seed", range(6))
def test_a_constant_column_leaves_the_target_at_its_usual_level(seed):
    X, y = generate("full-one-hot", 1000, 1, seed)
    assert (X == 1).all() and 0.4 < abs(y.mean() - 3) < 2.1
    assert y.std() == pytest.approx(0.5, rel=0.1)
