"""`linbench fit` on folders, globs and files too large for memory."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from pytest import approx

import linbench
from linbench.cli.fit import command
from linbench.cli.render import progress as fit_progress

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
    monkeypatch.setattr("linbench.model.workflow.on_cluster._SAMPLE_ROWS", 100)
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


def test_no_file_of_a_folder_is_lost_in_silence(cli, tmp_path):
    (tmp_path / "parts/000003_0").write_text("a,b,y\n1,2,3\n")
    (tmp_path / "parts/_SUCCESS").touch()
    result = cli("fit", "parts")
    assert (result.returncode, "000003_0" in result.stderr) == (0, True)
    assert "_SUCCESS" not in result.stderr
    FRAME.to_csv(tmp_path / "parts/4.csv.bz2", index=False)
    result = cli("fit", "parts")
    assert (result.returncode, "4.csv.bz2" in result.stderr) == (2, True)


def test_a_parquet_page_that_fails_its_checksum_is_refused(tmp_path):
    path = tmp_path / "damaged.parquet"
    FRAME.to_parquet(path, compression=None, use_dictionary=False, write_page_checksum=True)
    content = path.read_bytes()
    path.write_bytes(content[:1000] + bytes(800) + content[1800:])
    with pytest.raises(linbench.InputError, match=r"damaged\.parquet is not a readable"):
        command([str(path)])


def test_a_cluster_gives_an_indicator_one_term(scheduler, tmp_path, capsys):
    frame = FRAME.dropna().assign(b=lambda rows: (rows.b > 0) * 1)
    frame.to_csv(tmp_path / "flag.csv", index=False)
    command([str(tmp_path / "flag.csv")], scheduler=scheduler, json=True, degree="2", test_size=0.2)
    summary = json.loads(capsys.readouterr().out)
    assert list(summary["uncertainty"]["coef"]) == ["a", "b", "a^2"]


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_ctrl_c_while_workers_start_is_quiet_and_leaves_none(tmp_path):
    pytest.importorskip("distributed")
    options = ["--workers", "1", "--solver", "gd", "--epochs", "1000000"]
    with subprocess.Popen(
        [sys.executable, "-m", "linbench", "fit", tmp_path / "parts", *options],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background job would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            # The worker, and multiprocessing's resource tracker.
            while len(children := psutil.Process(process.pid).children()) < 2:
                assert process.poll() is None
                time.sleep(0.05)
            time.sleep(0.2)
            os.killpg(process.pid, signal.SIGINT)
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert [line for line in errors.splitlines() if not line.endswith(" s)")] == []
    alive = psutil.wait_procs(children, timeout=1)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
