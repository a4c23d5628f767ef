from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linbench
from linbench.bench.oracle import reference
from linbench.bench.run.clock import Clock
from linbench.bench.run.datasets import InMemory, Synthetic
from linbench.bench.run.variants import variants
from linbench.bench.run.workloads import Workloads


def drawn(dataset, count, dtype="float64", l1=0.0, l2=0.0, mode="converge", solver="direct"):
    work = Workloads(l1, l2, Clock()).get(dataset, dtype, mode, solver)
    data = dataset.part(0, dataset.rows, dtype)
    stream = variants(work.target, work.leeway, dataset.rows, dtype, np.random.default_rng(0))
    for variant in islice(stream, count):
        into = np.empty_like(data[0]), np.empty_like(data[1])
        variant.write(data, into)
        assert variant.is_in(data, into)
        yield work, variant, into


@given(
    st.integers(0, 999),
    st.integers(1, 5),
    st.sampled_from([0, 1e3, 1.7e9]),
    st.sampled_from([1, 1e-3, 1e-6, 0]),
    st.sampled_from(["float64", "float32"]),
    st.sampled_from([(0, 0), (0.1, 0), (0, 0.1)]),
)
def test_a_variant_has_the_theta_that_is_claimed(seed, features, offset, apart, dtype, penalty):
    random = np.random.default_rng(seed)
    X = random.normal(size=(40, 1)) + apart * random.normal(size=(40, features))
    y = X @ random.normal(size=features) + random.normal(size=40)
    X += offset if dtype == "float64" else min(offset, 1e3)
    for work, variant, data in drawn(InMemory("t", X, y), 4, dtype, *penalty):
        theta = reference.solve(*data, *penalty).theta
        assert work.target.error(variant.original(theta)) <= work.target.tolerance
        assert variant.original(variant.theta(theta)) == pytest.approx(theta)


@pytest.mark.parametrize("penalty", [{}, {"l2": 0.1}, {"l1": 0.01, "l2": 0.1}], ids=str)
@pytest.mark.parametrize("features", [1, 2, 10])
def test_nothing_of_ordinary_data_comes_twice_and_no_answer_is_near_the_last(features, penalty):
    calls = list(drawn(Synthetic(30, features, 0.5, 1.5, 0), 200, **penalty))
    for statistic in (np.sum, np.std, np.max, lambda values: values.flat[0]):
        for part in (0, 1):
            assert len({abs(statistic(data[part])) for *_, data in calls}) == len(calls)
    answers = [reference.solve(*data, **penalty).standardised for *_, data in calls]
    assert all(before @ after <= 1e-12 for before, after in pairwise(answers))


def test_data_that_rounding_would_move_changes_only_in_sign_and_order():
    X = 1.7e15 + np.arange(8.0)[:, None]
    for _, _, (varied, _) in drawn(InMemory("t", X, np.arange(8.0) ** 2), 5):
        assert sorted(abs(varied.ravel())) == list(X.ravel())


def test_a_changed_value_or_order_is_noticed():
    dataset = Synthetic(9000, 7, 0.5, 1.5, 0)
    data = dataset.part(0, 9000, "float64")
    _, (_, variant, (X, y)) = drawn(dataset, 2)
    assert not variant.is_in(data, (X[::-1], y[::-1]))
    X[-1, -1] = np.nextafter(X[-1, -1], 9)
    assert not variant.is_in(data, (X, y))


@pytest.mark.parametrize(
    ("kind", "rows", "features", "solver", "l1", "mode"),
    [
        ("full-one-hot", 300, 20, "gd", 0, "converge"),
        ("full-one-hot", 300, 4, "gd", 0, "epochs"),
        ("independent", 20, 60, "cd", 0, "converge"),
        ("independent", 3, 60, "gd", 0, "epochs"),
        ("one-hot", 20, 60, "cd-gram", 0.01, "converge"),
    ],
)
def test_any_of_several_best_thetas_passes_on_every_variant(kind, rows, features, solver, l1, mode):
    dataset = Synthetic(rows, features, 0.5, 1.5, 0, kind)
    for work, variant, data in drawn(dataset, 5, l1=l1, mode=mode, solver=solver):
        fit = linbench.fit(*data, backend="numpy", **work.options)
        assert work.judge(variant.original(fit.theta), fit.epochs)[1] == ""
