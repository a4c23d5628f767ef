"""Fits on a Dask cluster give the one-machine answer."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose

import linbench
from linbench.bench.oracle import exact
from linbench.model.distributed.partitions import TASKS_PER_THREAD

distributed = pytest.importorskip("distributed")
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from linbench.backends.cluster import connect, running_client  # noqa: E402

random = np.random.default_rng(0)
X = random.normal(size=(1500, 3))
Y = 2 + X @ [1, -2, 0.01] + random.normal(size=1500)
EDGES = [0, 0, 1, 2, 700, 700, 1499, 1500]


def parts(*arrays):
    pieces = [[array[a:b] for array in arrays] for a, b in pairwise(EDGES)]
    return linbench.Partitions([partial(tuple, piece) for piece in pieces])


@pytest.fixture(scope="class")
def client():
    with connect() as client:
        yield client


@pytest.mark.usefixtures("client")
class TestOnTheCallersCluster:
    @pytest.mark.parametrize(
        "hard",
        [
            X,
            np.sort(X, axis=0) * [1e-200, 1, 1e200],
            X + 1.7e9,
            np.c_[X[:, :2], X[:, 0] + 1e-7 * X[:, 2]],
            np.c_[X[:, :2], 2 * X[:, 0], np.full(1500, 0.1)],
            np.c_[X, np.arange(1500) > 1000],
        ],
        ids=["plain", "scaled", "offset", "ill-conditioned", "dependent", "constant in parts"],
    )
    def test_uneven_empty_and_one_row_partitions(self, hard):
        fit, right = linbench.fit(parts(hard, Y)), exact.solve(hard, Y)
        assert_allclose(fit.theta, right.theta, rtol=1e-11)
        assert (fit.backend, fit.rows, fit.rank) == ("dask", 1500, right.rank)

    @pytest.mark.parametrize(
        "options", [{"solver": "gd"}, {"l1": 0.05}, {"degree": 2, "solver": "momentum"}], ids=str
    )
    def test_iterative_solvers_take_the_same_steps(self, options):
        weights = np.arange(1500.0) % 700
        spread = linbench.fit(parts(X, Y, weights), **options)
        local = linbench.fit(X, Y, sample_weight=weights, backend="numpy", **options)
        assert spread.epochs == local.epochs
        assert_allclose(spread.theta, local.theta, rtol=1e-10)

    def test_every_kind_of_collection(self):
        frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=Y), npartitions=4)
        features, array = frame[["x0", "x1", "x2"]], da.from_array(X, (400, 2))
        right = linbench.fit(X, Y)
        for data in [
            (array, da.from_array(Y, 333)),
            (array, Y),
            (features, frame.y),
            (features, frame.y.repartition(npartitions=3)),
            (features.to_dask_array(), Y),
        ]:
            assert_allclose(linbench.fit(*data).theta, right.theta, rtol=1e-11)
            assert_allclose(right.predict(data[0]).compute(), right.predict(X), rtol=1e-13)
        model = linbench.LinearRegression().fit(array, Y)
        assert_allclose(model.predict(array).compute(), right.predict(X), atol=1e-12)

    def test_well_conditioned_data_is_read_once(self, tmp_path):
        def load(index):
            with open(tmp_path / "reads", "a") as reads:
                reads.write(str(index))
            return X[index::3] + 1e3, X[index::3] @ [1, 2, 3] + Y[index::3] + 1e5

        linbench.fit(linbench.Partitions([partial(load, index) for index in range(3)]))
        assert sorted((tmp_path / "reads").read_text()) == list("012")

    @pytest.mark.usefixtures("ctrl_c")
    def test_ctrl_c_stops_the_workers_between_parts(self, client, tmp_path):
        def load(index):
            (tmp_path / str(index)).touch()
            time.sleep(0.1)
            if index == 0:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return X, Y

        # A hundred parts to a task, and the task with the first is the only one with any work.
        count = 100 * TASKS_PER_THREAD * sum(client.nthreads().values())
        loaders = [partial(load, index) if index < 100 else type(None) for index in range(count)]
        with pytest.raises(KeyboardInterrupt) as kept_traceback:  # noqa: F841
            linbench.fit(linbench.Partitions(loaders))
        while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
            time.sleep(0.05)
        assert len(list(tmp_path.iterdir())) < 50

    def test_metrics_errors_and_folds(self):
        fit, data = linbench.fit(X, Y), parts(X, Y)
        assert_allclose(linbench.score(fit, data), linbench.score(fit, X, Y), rtol=1e-13)
        assert_allclose(
            linbench.uncertainty(fit, data), linbench.uncertainty(fit, X, Y), rtol=1e-10
        )
        spread, local = (
            linbench.cross_validate(*rows, folds=3, shuffle=False, l2=[0, 1]).candidates
            for rows in ([data], [X, Y])
        )
        assert_allclose([c.folds for c in spread], [c.folds for c in local], rtol=1e-10)
        shuffled = linbench.cross_validate(data, folds=4, solver="gd").best.mean
        assert (shuffled.rows, shuffled.mse) == (1500, pytest.approx(local[0].mean.mse, rel=0.02))

    def test_far_powers_robust_errors_and_rows_of_no_weight(self):
        far, weights = X + np.array([1.7e9, 0, 0]), np.arange(1500.0) % 700 // 100
        lazy = da.from_array(far, (400, 3)), Y
        local = linbench.fit(far, Y, degree=3, sample_weight=weights)
        spread = linbench.fit(parts(far, Y, weights), degree=3)
        assert_allclose(spread.predict(far), local.predict(far), rtol=0, atol=1e-10)
        here = linbench.summary(local, far, Y, sample_weight=weights, robust=True)
        there = linbench.summary(spread, parts(far, Y, weights), robust=True)
        assert_allclose(there.standard_error, here.standard_error, rtol=1e-9)
        assert_allclose(there.residual_standard_error, here.residual_standard_error, rtol=1e-9)
        options = {"folds": 3, "shuffle": False, "degree": 2}
        right = linbench.cross_validate(far, Y, sample_weight=weights, **options).best.folds
        for found in (
            linbench.cross_validate(parts(far, Y, weights), **options),
            linbench.cross_validate(*lazy, sample_weight=weights, **options),
        ):
            assert_allclose(found.best.folds, right, rtol=1e-9)

    def test_held_out_rows_are_the_rest(self):
        train, _, test, _ = linbench.hold_out(parts(X, Y), test_size=0.3)
        kept, held = (p.reduce(lambda data, _: set(data.y[:, 0]), set.union) for p in (train, test))
        assert (kept | held, kept & held) == (set(Y), set())
        assert abs(len(held) - 450) < len(EDGES)

    @pytest.mark.parametrize(
        ("data", "options", "message"),
        [
            ([parts(X, Y)], {"solver": "sgd"}, "cannot run 'sgd'"),
            ([parts(X, Y)], {"backend": "numpy"}, "partitioned"),
            ([parts(X, np.where(Y[5] == Y, np.nan, Y))], {}, "partition 3: y has NaN at row 3"),
            ([parts(X[:0], Y[:0])], {}, "no rows"),
            ([da.from_array(X), Y[1:]], {}, "differ in length"),
            ([linbench.Partitions([lambda: (X, Y), lambda: (X[:, 1:], Y)])], {}, "columns"),
        ],
    )
    def test_bad_input(self, data, options, message):
        with pytest.raises(linbench.InputError, match=message):
            linbench.fit(*data, **options)


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [one for process in processes for one in process.net_connections()]
    return {one.laddr[:2] for one in sockets if one.status == psutil.CONN_LISTEN}


def test_a_killed_worker_loses_nothing_and_the_cluster_stays_private(tmp_path):
    def load(index, rows):
        if index == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return rows

    environment, before = dict(os.environ), listening()
    loaders = [partial(load, index, (X[index::8], Y[index::8])) for index in range(8)]
    with connect(workers=2):
        assert {host for host, _ in listening() - before} == {"127.0.0.1"}
        fit = linbench.fit(linbench.Partitions(loaders))
    assert ((tmp_path / "died").exists(), fit.rows) == (True, 1500)
    assert_allclose(fit.theta, exact.solve(X, Y).theta, rtol=1e-11)
    assert (dict(os.environ), running_client()) == (environment, None)


def test_a_cluster_that_starts_by_itself_opens_no_port_and_stops():
    before, during = listening(), set()
    linbench.fit(X, Y, "gd", "dask", epochs=1, callback=lambda _: during.update(listening()))
    assert during == before
    assert (listening(), running_client()) == (before, None)


def test_every_port_of_a_local_cluster_admits_only_its_owner():
    async def greet(address, security, seconds):
        comm = await distributed.comm.connect(
            address, timeout=seconds, **security.get_connection_args("client")
        )
        await comm.close()

    before = listening()
    with connect(workers=1) as client:
        ports, ours = listening() - before, client.security
        # It trusts the cluster, so only the cluster can be the one to refuse.
        stranger = distributed.Security.temporary()
        stranger.tls_ca_file = ours.tls_ca_file
        assert len(ports) == 3  # the scheduler, the nanny and the worker; no web server
        for host, port in ports:
            client.sync(greet, f"tls://{host}:{port}", ours, 30)
            with pytest.raises((OSError, distributed.comm.core.FatalCommClosedError)):
                client.sync(greet, f"tls://{host}:{port}", stranger, 0.5)


def test_local_clusters_start_under_the_documented_tls_settings(tmp_path):
    made, prefix = distributed.Security.temporary(), "DASK_DISTRIBUTED__COMM__"
    (tmp_path / "node.pem").write_text(made.tls_ca_file)
    (tmp_path / "node.key").write_text(made.tls_client_key)
    env = {"REQUIRE_ENCRYPTION": "true", "TLS__CA_FILE": "node.pem"}
    for role in "SCHEDULER", "WORKER", "CLIENT":
        env |= {f"TLS__{role}__CERT": "node.pem", f"TLS__{role}__KEY": "node.key"}
    script = """
import multiprocessing, linbench
from linbench.backends.cluster import connect
print(linbench.fit([1, 2], [3, 5], backend="dask").theta)
with connect(workers=1):
    print(linbench.fit([1, 2], [3, 5], backend="dask").theta)
multiprocessing.set_start_method("forkserver")
"""
    env = os.environ | {prefix + name: value for name, value in env.items()}
    result = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=env,
        timeout=120,
    )
    assert (result.stdout, result.stderr) == ("[1. 2.]\n" * 2, "")


def test_a_plain_script_needs_no_main_guard_and_prints_nothing_else(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import linbench\nprint(linbench.fit([1, 2], [3, 5], backend='dask').theta)")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("[1. 2.]\n", "")
