import pickle
import subprocess
import sys
import threading
from contextlib import closing
from functools import lru_cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import linbench
from linbench.bench.entrants.base import NotTheta
from linbench.bench.entrants.contenders import Contender, parse_all, split_file
from linbench.bench.entrants.worker import EntrantWorker
from linbench.bench.run.worker import Raised

X = np.random.default_rng(0).normal([1, 2000], [1, 3], (30, 2))
THETA = [5, 2, -3]
Y = 5 + X @ THETA[1:]
SOURCE = """\
import numpy as np
def fit(X, y, block=0, tag=""):
    return [block, len(tag), 0]
def fails(X, y):
    print("x" * 10_000, "the end")
    return np.linalg.inv(np.zeros((2, 2)))
def late(X, y):
    import threadpoolctl
    return 0, [0, 0]
"""


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "mine.py").write_text(SOURCE)


def here(item, **penalties):
    (contender,) = parse_all([item], **penalties)
    return contender


def in_worker(item):
    with closing(EntrantWorker(here(item), {})) as worker:
        worker.start()
        return worker.call(Contender.fit, X, Y, {}, timeout=60).theta


@lru_cache
def ones(rows):
    return np.ones(rows)


def solve(X, y):
    return np.linalg.lstsq(np.c_[ones(len(y)), X], y)[0]


class Scaled:
    """Its `coef_` is in its own units, so only `predict` tells theta."""

    def __init__(self, epochs=1, learning_rate=0.5):
        self.epochs, self.learning_rate = epochs, learning_rate

    def fit(self, X, y):
        self.intercept_, *self.coef_ = solve(X / 7, y) * self.epochs

    def predict(self, X):
        return self.intercept_ + X / 7 @ self.coef_


@pytest.mark.parametrize(
    "item",
    [
        LinearRegression,
        Ridge(alpha=1e-13),
        partial(Ridge, alpha=1e-13),
        "sklearn.linear_model:Ridge(alpha=1e-13)",
        make_pipeline(StandardScaler(), LinearRegression()),
        Scaled,
        Scaled(),
        lambda X, y: (solve(X, y)[0], solve(X, y)[1:]),
        lambda X, y: LinearRegression().fit(X, y),
        linbench.fit,
    ],
)
def test_theta_is_read_off_every_form(item):
    assert here(item).fit(X, Y, {}).theta == pytest.approx(THETA, rel=1e-8)


@pytest.mark.parametrize(
    ("item", "fault"),
    [
        (DecisionTreeRegressor(), "not linear"),
        (lambda X, y: (solve(X, y), [1.0] * 50), "of 3 and 50 numbers"),
        (lambda X, y: None, "returned NoneType"),
    ],
)
def test_what_has_no_theta_says_so(item, fault):
    with pytest.raises(NotTheta, match=fault):
        here(item).fit(X, Y, {})


def test_a_sweep_has_an_entrant_for_each_combination():
    swept = parse_all(["mine.py:fit(block=[64,256], tag=['a:b(', ''])"])
    assert [one.name for one in swept][::3] == [
        "fit(block=64, tag='a:b(')",
        "fit(block=256, tag='')",
    ]
    assert [one.text for one in parse_all(one.text for one in swept)] == [one.text for one in swept]
    assert len({*pickle.loads(pickle.dumps(swept))}) == 4
    assert in_worker(swept[0]).tolist() == [64, 4, 0]


@given(st.text("ab/:. (", min_size=1), st.text())
def test_a_text_splits_at_its_file(stem, value):
    rest = f":fit(tag={value!r})"
    if "(" not in stem.partition(":")[2]:
        assert split_file(f"{stem}.py{rest}") == (f"{stem}.py", rest)
    assert split_file(f"package.module{rest}") == (None, f"package.module{rest}")


def test_a_module_in_the_current_folder_runs_in_the_worker_only(tmp_path):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/__init__.py").write_text("open('imported', 'w').close()")
    (tmp_path / "pack/inner.py").write_text(SOURCE)
    assert here("pack.inner:fit").fingerprints() != here("json:loads").fingerprints()
    assert not (tmp_path / "imported").exists()
    assert in_worker("pack.inner:fit(block=3)").tolist() == [3, 0, 0]


@pytest.mark.parametrize("item", [solve, Scaled()])
def test_objects_of_a_test_module_reach_a_worker(item):
    assert in_worker(item) == pytest.approx(THETA, rel=1e-8)


@pytest.mark.parametrize("command", [["script.py"], ["-c", "import script"]])
def test_a_script_without_a_main_guard_runs_once(tmp_path, command):
    (tmp_path / "script.py").write_text(
        "import numpy as np\n"
        "from linbench.bench.entrants import contenders, worker\n"
        "open('runs', 'a').write('x')\n"
        "def fit(X, y): return np.ones(2)\n"
        "worker.EntrantWorker(*contenders.parse_all([fit]), {}).start()\n"
    )
    subprocess.run([sys.executable, *command], check=True, timeout=60)
    assert (tmp_path / "runs").read_text() == "x"


def test_objects_get_distinct_names_and_a_text_that_cannot_be_run():
    items = [lambda X, y: 1, lambda X, y: 2, partial(solve, a=1), Ridge(alpha=2), Ridge(), solve]
    named = parse_all(items, ["solve"])
    names = ["lambda", "lambda-2", "solve(a=1)", "Ridge(alpha=2)", "Ridge", "solve-2"]
    assert [one.name for one in named] == names
    assert split_file(named[2].text)[0] is None
    with pytest.raises(linbench.InputError, match="given as a Python object"):
        parse_all([named[0].text])


def test_a_descent_gets_the_schedule_and_the_penalties_that_it_takes():
    def descend(X, y, epochs, learning_rate=0.25, l2=9.0):
        return [epochs, learning_rate, l2]

    contender = here(descend, l1=1.0, l2=2.0)
    assert contender.load()[2:] == (True, ("epochs",), ("l2",), False)
    assert contender.fit(X, Y, {"epochs": 3, "solver": "own"}).theta.tolist() == [3, 0.25, 2]
    fixed = here(partial(descend, epochs=7))
    assert fixed.fit(X, Y, {"learning_rate": 0.5}).theta.tolist() == [7, 0.5, 0]
    for estimator in Scaled, Scaled():
        assert here(estimator).fit(X, Y, {"epochs": 2}).theta == pytest.approx([10, 4, -6])
    assert not here(solve).load().iterative


def test_the_set_up_step_runs_in_prepare():
    def fit(X, y):
        y.append("fit")
        return [len(y), y.index("setup"), X]

    fit.setup = lambda X, y: (len(X), ["setup"])
    contender = here(partial(fit))
    rest = contender.prepare(X, Y, {})
    contender.caller.setup = None
    assert rest().theta.tolist() == [2, 0, 30]


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("mine.py:fit(64)", "name=value"),
        ("mine.py:fit(block=open('f'))", "literals"),
        ("mine.py:fit(block=[])", "name=value"),
        ("mine.py:fit(a=1)(b=2)", "name=value"),
        ("mine.py:fit(blok=1)", "unexpected keyword argument 'blok'"),
        ("absent.module:fit", "neither installed"),
        ("json:absent", "no function named"),
        (lambda X, y, theta: theta, "missing a required argument: 'theta'"),
        (partial(solve, lock=threading.Lock()), "cannot be sent"),
        (3, "not int"),
    ],
)
def test_a_bad_contender_names_its_cause(item, cause):
    with pytest.raises(linbench.InputError, match=cause):
        here(item).load()


def test_an_exception_names_the_users_line_and_the_output_is_kept():
    with closing(EntrantWorker(here("mine.py:fails"), {})) as worker:
        worker.start()
        with pytest.raises(Raised, match=r"^raised LinAlgError at mine\.py, line 6: Singular"):
            worker.call(Contender.fit, X, Y, {}, timeout=60)
        assert worker.output.endswith("xx the end\n") and len(worker.output) == 4096


def test_provenance_holds_imports_and_the_commit(tmp_path):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    git("init"), git("add", "mine.py"), git("commit", "-m", "first")
    with closing(EntrantWorker(here("mine.py:late"), {})) as worker:
        worker.start()
        worker.call(Contender.fit, X, Y, {}, timeout=60)
        versions, commit = worker.call(Contender.provenance, timeout=60)
        assert versions["numpy"] == np.__version__ and set(versions) == {"numpy", "threadpoolctl"}
        assert commit == git("rev-parse", "HEAD")
        (tmp_path / "mine.py").write_text("")
        assert worker.call(Contender.provenance, timeout=60).commit == f"{commit}-dirty"
