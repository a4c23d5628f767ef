"""`linbench fit` on folders, globs and files too large for memory."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linbench
from linbench.cli import fit_progress
from linbench.cli.fit import command

random = np.random.default_rng(0)
FRAME = pd.DataFrame(random.normal(size=(3000, 3)), columns=["a", "b", "y"])
FRAME["y"] += 1 + 2 * FRAME.a - FRAME.b**2
FRAME.loc[[5, 2500], "a"] = np.nan
X, Y = FRAME.dropna()[["a", "b"]], FRAME.dropna().y
SMALL_MEMORY = {"LINBENCH_TABLE_LIMIT": "20000"}


@pytest.fixture(autouse=True)
def files(tmp_path):
    FRAME.to_csv(tmp_path / "whole.csv", index=False)
    (tmp_path / "parts").mkdir()
    FRAME[:1].to_parquet(tmp_path / "parts/0.parquet", index=False)
    FRAME[1:2000].to_parquet(tmp_path / "parts/1.parquet", index=False)
    FRAME[2000:].to_csv(tmp_path / "parts/2.csv", index=False)


@pytest.fixture(scope="module")
def scheduler():
    pytest.importorskip("distributed")
    from linbench.backends.cluster import connect

    with connect(workers=1) as client:
        yield client.scheduler.address


def check(output, backend, **options):
    summary, expected = json.loads(output), linbench.fit(X, Y, **options)
    assert (summary["backend"], summary["rows_used"], summary["rows_dropped"]) == (backend, 2998, 2)
    assert [summary["intercept"], *summary["coef"].values()] == approx(expected.theta, rel=1e-10)
    assert summary["metrics"] == approx(linbench.score(expected, X, Y)._asdict(), rel=1e-10)
    errors = [row["standard_error"] for row in summary["uncertainty"]["coef"].values()]
    assert errors == approx(linbench.uncertainty(expected, X, Y).standard_error[1:], rel=1e-10)


@pytest.mark.parametrize("source", ["parts", "parts/*"])
def test_small_files_are_fitted_together_without_a_cluster(cli, source):
    check(cli("fit", source, "--json").stdout, "numpy")


def test_a_file_too_large_for_memory_goes_to_dask_by_itself(cli):
    pytest.importorskip("distributed")
    result = cli("fit", "whole.csv", "--json", "--cv", 3, "--degree", "1,2", env=SMALL_MEMORY)
    assert "too large for memory" in result.stderr
    check(result.stdout, "dask", degree=2)


def test_without_dask_the_refusal_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setenv("LINBENCH_TABLE_LIMIT", "20000")
    monkeypatch.setattr("linbench.backends.registry.missing", lambda name: "not installed")
    for source in ("whole.csv", "parts"):
        with pytest.raises(linbench.InputError, match=r"\[dask\]"):
            command([str(tmp_path / source)])


def test_an_option_that_needs_all_the_rows_is_named(cli):
    result = cli("fit", "whole.csv", "--compare", env=SMALL_MEMORY)
    assert (result.returncode, "Leave out --compare" in result.stderr) == (2, True)


def test_a_running_cluster_fits_a_folder_and_reports_its_parts(
    scheduler, tmp_path, capsys, monkeypatch
):
    totals = []
    monkeypatch.setattr(fit_progress.Progress, "part_read", lambda _, parts: totals.append(parts))
    command([str(tmp_path / "parts")], scheduler=scheduler, json=True)
    check(capsys.readouterr().out, "dask")
    assert set(totals) == {3}


def test_a_cluster_holds_rows_out_and_draws_only_a_sample(scheduler, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("linbench.cli.fit_parts._SAMPLE_ROWS", 100)
    plot = tmp_path / "fit.svg"
    command([str(tmp_path / "parts")], scheduler=scheduler, json=True, test_size=0.2, plot=plot)
    summary = json.loads(capsys.readouterr().out)
    assert summary["rows_used"] + summary["test_metrics"]["rows"] == 2998
    assert f" of {summary['rows_used']:,} rows" in plot.read_text()


def test_an_unreadable_file_is_named(cli, scheduler, tmp_path):
    (tmp_path / "parts/3.parquet").write_text("not Parquet")
    result = cli("fit", "parts", "--scheduler", scheduler)
    assert (result.returncode, "3.parquet" in result.stderr) == (2, True)
    assert "Traceback" not in result.stderr
