import json
import re
import time

import numpy as np
import pytest
from pytest import approx

import linbench
from linbench.cli.render import progress as fit_progress
from linbench.model.polynomial import term_names

random = np.random.default_rng(0)
X = random.normal(2, 1, (80, 3))
Y = 1 + X @ [2, -3, 0] + X[:, 0] ** 2 + random.normal(0, 0.2, 80)


@pytest.fixture(autouse=True)
def table(tmp_path):
    np.savetxt(tmp_path / "t.csv", np.c_[X, Y], "%.17g", ",", header="a,b,c,y", comments="")


@pytest.fixture
def fit(cli):
    def run(*arguments, **options):
        result = cli("fit", *arguments, "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout, parse_constant=pytest.fail)

    return run


def theta(summary):
    return [summary["intercept"], *summary["coef"].values()]


def test_json_agrees_with_statsmodels(fit):
    api = pytest.importorskip("statsmodels.regression.linear_model")
    reference = api.OLS(Y, np.c_[np.ones(80), X]).fit()
    summary = fit("t.csv", "--level", 0.9)
    assert (summary["target"], list(summary["coef"])) == ("y", ["a", "b", "c"])
    assert (summary["rows_used"], summary["status"]) == (80, "converged")
    assert theta(summary) == approx(reference.params, rel=1e-11)
    mse, mae = np.mean(reference.resid**2), np.abs(reference.resid).mean()
    scores = {"mse": mse, "rmse": mse**0.5, "mae": mae, "r2": reference.rsquared, "rows": 80}
    assert summary["metrics"] == approx(scores, rel=1e-11)
    spreads = [
        [row["standard_error"], row["low"], row["high"]] for row in theta(summary["uncertainty"])
    ]
    assert np.allclose(spreads, np.c_[reference.bse, reference.conf_int(0.1)], rtol=1e-9, atol=0)


def test_the_text_tells_the_whole_result(cli):
    content = "x,note\x1b[2J,y\n1,a,-1\n2,b,-3\n,c,0\n3,d,-5\n4,e,-7\n"
    text = cli("fit", "-", input=content).stdout
    assert text.startswith("y = 1 - 2 * x\n")
    for part in ("std. error", "95% high", "RMSE", "MAE", "4 used, 1 dropped", "converged"):
        assert part in text
    assert "Left out: note\\x1b[2J (text)" in text


def test_an_undefined_r2_is_null(fit):
    assert fit("-", input="x,y\n1,5\n2,5\n3,5\n")["metrics"]["r2"] is None


def test_a_plain_fit_loads_no_heavy_library(cli):
    result = cli("fit", "t.csv", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = set(re.findall(r"\| +(\w+)", result.stderr))
    assert (result.returncode, "numpy" in loaded) == (0, True)
    assert not loaded & {"pandas", "sklearn", "altair", "numba", "dask"}


def test_held_out_rows_do_not_reach_the_choice_or_the_fit(fit, tmp_path):
    options = "--test-size", 0.25, "--cv", 4, "--degree", "1,2", "--l2", "0,10", "--seed", 3
    summary = fit("t.csv", *options)
    assert (summary["rows_used"], summary["test_metrics"]["rows"]) == (60, 20)
    assert summary["rows_dropped"] == 0
    assert summary["cross_validation"]["best"] == {"l1": 0, "l2": 0, "degree": 2}
    assert list(summary["coef"]) == ["a", "b", "c", "a^2", "b^2", "c^2"]
    held_out = np.isin(Y, linbench.hold_out(X, Y, 0.25, seed=3)[3])
    spoiled = np.c_[X, Y] * np.where(held_out, 1000, 1)[:, None]
    np.savetxt(tmp_path / "t.csv", spoiled, "%.17g", ",", header="a,b,c,y", comments="")
    again = fit("t.csv", *options)
    assert again.pop("test_metrics") != summary.pop("test_metrics")
    assert again == summary


@pytest.mark.parametrize(
    "options",
    [
        "--degree 2 --no-intercept",
        "--l2 0.3",
        "--l1 0.2 --l2 0.1",
        "--positive",
        "--positive --l2 0.3",
    ],
)
def test_scikit_learn_is_given_the_same_objective(fit, options):
    summary = fit("t.csv", "--compare", *options.split())
    assert theta(summary["scikit_learn"]) == approx(theta(summary), abs=1e-7)


def test_solver_options_reach_the_solver_and_the_cost_is_logged(cli):
    options = {"solver": "momentum", "momentum": 0.5, "learning_rate": 0.01, "epochs": 25}
    expected = linbench.fit(X, Y, standardize=False, start=[-1, 0, 2, 3], history=10, **options)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags += ["--no-standardize", "--start", "-1,0,2,3", "--log-every", 10, "--json"]
    result = cli("fit", "t.csv", *flags)
    summary = json.loads(result.stdout)
    assert (summary["status"], summary["uncertainty"]) == ("stopped", None)
    assert theta(summary) == approx(expected.theta, rel=1e-12)
    logged = np.array(re.findall(r"epoch +(\d+)  cost (\S+)", result.stderr), float)
    assert np.allclose(logged, [snapshot[:2] for snapshot in expected.history], rtol=1e-9)


def test_divergence_fails_and_saves_nothing(cli, tmp_path):
    result = cli("fit", "t.csv", "--solver", "gd", "--learning-rate", 50, "--save", "m.json")
    assert (result.returncode, result.stdout) == (1, "")
    assert "diverged" in result.stderr
    assert not (tmp_path / "m.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--l2 0.1,1", "add --cv"),
        ("--degree 1.5", "whole numbers"),
        ("--cv 3 --l1 1,-1", "l1 must"),
        ("--test-size 20", "between 0 and 1"),
        ("--plot fit.pdf", "must end in"),
        ("--save nowhere/m.json", "does not exist"),
        ("--save x.svg --plot x.svg", "both name"),
        ("--workers 2 --backend numpy", "are for dask"),
        ("--backend abacus", "unknown backend"),
        ("", "cannot read absent.csv"),
    ],
)
def test_bad_options_are_refused_before_the_file_is_read(cli, options, message):
    result = cli("fit", "absent.csv", *options.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_input_is_never_overwritten(cli, tmp_path):
    content = (tmp_path / "t.csv").read_bytes()
    (tmp_path / "link").symlink_to("t.csv")
    for source, output in (("t.csv", "link"), (".", "t.csv"), ("-", "t.csv")):
        with open(tmp_path / "t.csv") as stdin:
            result = cli("fit", source, "--save", output, stdin=stdin)
        assert (result.returncode, "overwrite an input" in result.stderr) == (2, True)
    assert (tmp_path / "t.csv").read_bytes() == content


def test_a_plot_shows_the_descent(fit, tmp_path):
    fit("t.csv", "--solver", "gd", "--features", "a", "--plot", "fit.svg")
    assert {"y against a", "Descent", "Cost"} <= set(
        re.findall(r">([^<]+)<", (tmp_path / "fit.svg").read_text())
    )


def test_the_result_and_model_survive_a_failed_plot(monkeypatch, tmp_path, capsys):
    from linbench.cli.fit import command

    def fail(*_):
        raise ValueError("no font")

    monkeypatch.setattr("linbench.model.plots.plot", fail)
    with pytest.raises(OSError, match=r"cannot draw .*no font"):
        command([str(tmp_path / "t.csv")], plot=tmp_path / "p.png", save=tmp_path / "m.json")
    assert capsys.readouterr().out.startswith("y = ")
    assert (tmp_path / "m.json").exists()


def test_a_long_stage_reports_progress(monkeypatch):
    lines = []
    monkeypatch.setattr(fit_progress, "LOG_INTERVAL_SECONDS", 0.001)
    monkeypatch.setattr(fit_progress, "notice", lines.append)
    monkeypatch.setattr("sys.stderr.isatty", lambda: False)
    progress = fit_progress.Progress()
    progress.begin("fitting")
    for _ in range(4):
        progress.part_read(3)
    with progress:
        for _ in range(10_000):
            time.sleep(0 if lines else 0.005)
    assert lines[0].startswith("fitting: pass 2, part 1 of 3")


def test_powers_never_take_a_columns_name():
    assert term_names(["x", "x^2"], 2) == ["x", "x^2", "(x)^2", "x^2^2"]


@pytest.mark.parametrize(("name", "degree"), [("Norris", 1), ("Longley", 1), ("Filip", 10)])
def test_nists_certified_standard_errors(fit, shared_data, name, degree):
    lines = (shared_data / f"nist/{name}.dat").read_text().splitlines()
    certified = np.array(re.findall(r"^ +B\d+ +(\S+) +(\S+)", "\n".join(lines), re.M), float)
    summary = fit("-", "--target", "col0", "--degree", degree, input="\n".join(lines[60:]))
    assert theta(summary) == approx(certified[:, 0], rel=1e-13, abs=0)
    errors = [row["standard_error"] for row in theta(summary["uncertainty"])]
    assert errors == approx(certified[:, 1], rel=1e-10, abs=0)


def test_a_curve_in_unix_time_is_printed_in_a_form_that_holds(cli, fit, tmp_path):
    t, flag = 1.7e9 + 10 * np.arange(200), np.arange(200) % 3 == 0
    y = np.sin(np.arange(200) / 40) + flag
    np.savetxt(tmp_path / "t.csv", np.c_[t, flag, y], "%.17g", ",", header="t,flag,y", comments="")
    result = cli("fit", "t.csv", "--degree", 4, "--save", "m.json")
    design = np.c_[np.vander(np.linspace(-1, 1, 200), 5), flag]
    right = design @ np.linalg.lstsq(design, y)[0]
    equation = " ".join(result.stdout.split("\n\n")[0].removeprefix("y = ").split())
    assert eval(equation.replace("^", "**"), {"t": t, "flag": flag}) == approx(right, abs=1e-8)
    assert ("Rank" in result.stdout, "std. error" in result.stdout) == (False, True)
    predicted = cli("predict", "m.json", "t.csv", "--no-echo").stdout.split()[1:]
    assert list(map(float, predicted)) == approx(right, abs=1e-12)


@pytest.mark.parametrize("robust", [False, True])
def test_the_summary_is_statsmodels(fit, cli, tmp_path, robust):
    api = pytest.importorskip("statsmodels.regression.linear_model")
    np.savetxt(tmp_path / "s.csv", np.c_[X, Y], "%.17g", ",")
    peer = api.OLS(Y, np.c_[np.ones(80), X]).fit(
        cov_type="HC3" if robust else "nonrobust", use_t=True
    )
    options = ["s.csv", "--robust"] if robust else ["s.csv"]
    found, text = fit(*options)["uncertainty"], cli("fit", *options).stdout
    assert [row["t"] for row in theta(found)] == approx(peer.tvalues, rel=1e-9)
    assert [row["p"] for row in theta(found)] == approx(peer.pvalues, rel=1e-7, abs=0)
    whole = [found[key] for key in ("adjusted_r2", "f", "f_p", "residual_standard_error")]
    right = [peer.rsquared_adj, peer.fvalue, peer.f_pvalue, peer.scale**0.5]
    assert whole == approx(right, rel=1e-7, abs=0)
    assert f"F({X.shape[1]}, {peer.df_resid:g}) = {peer.fvalue:.4g}" in text
    assert f"Residual standard error {peer.scale**0.5:.7g}" in text


def test_the_note_on_dependent_columns_names_them(cli):
    rows = [f"{a},{a % 3},{a * a},{a + a % 3},5,{a % 4}" for a in range(12)]
    printed = cli("fit", "-", input="\n".join(["a,b,c,sum,k,y", *rows])).stdout
    assert "Rank 3 of 5: a, b, sum depend on one another, and k is constant." in printed


def test_an_indicator_has_one_term_at_any_degree(fit, cli, tmp_path):
    api = pytest.importorskip("statsmodels.regression.linear_model")
    a, high = X[:, 0], X[:, 1] > 2
    rows = [f"{x},{'yes' if flag else 'no'},{y}\n" for x, flag, y in zip(a, high, Y, strict=True)]
    (tmp_path / "g.csv").write_text("a,g,y\n" + "".join(rows))
    summary = fit("g.csv", "--one-hot", "g", "--degree", 3, "--compare", "--save", "m.json")
    reference = api.OLS(Y, np.c_[np.ones(80), a, high, a**2, a**3]).fit()
    assert list(summary["coef"]) == ["a", "g=yes", "a^2", "a^3"]
    assert theta(summary) == approx(reference.params, rel=1e-9)
    assert theta(summary["scikit_learn"]) == approx(reference.params, rel=1e-9)
    errors = [row["standard_error"] for row in theta(summary["uncertainty"])]
    assert errors == approx(reference.bse, rel=1e-9)
    predicted = cli("predict", "m.json", "g.csv", "--no-echo").stdout.split()[1:]
    assert list(map(float, predicted)) == approx(reference.fittedvalues, rel=1e-9)


def test_lookalike_levels_are_named_and_an_ascii_terminal_is_served(cli, tmp_path):
    content = "town,y\nHull,1\nHULL,2\nMalmö,3\nMalmö,5\n"
    (tmp_path / "g.csv").write_text(content, encoding="utf-8")
    result = cli("fit", "g.csv", "--one-hot", "town", env={"PYTHONIOENCODING": "ascii"})
    assert "'HULL', 'Hull' are separate levels of column 'town'" in result.stderr
    assert (result.returncode, "town=Malm\\xf6" in result.stdout) == (0, True)
