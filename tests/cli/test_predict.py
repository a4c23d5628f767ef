import csv
import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench.cli.render.predictions import csv_blocks
from linbench.model.storage import Model, save_model
from linbench.model.tables import Feature


@pytest.fixture
def predict(cli, tmp_path):
    """Predicts with y = 1 + 2a - 3b."""
    encoding = Feature("a", None), Feature("b", None)
    save_model(Model("y", encoding, 1, 1.0, (2.0, -3.0)), tmp_path / "model.json")

    def run(content, *options):
        (tmp_path / "new.csv").write_text(content, encoding="utf-8")
        return cli("predict", "model.json", "new.csv", *options)

    return run


def rows(result):
    assert result.returncode == 0, result.stderr
    return list(csv.reader(io.StringIO(result.stdout)))


def test_columns_match_by_name_and_every_row_is_kept(predict):
    result = predict("id,B,A\n007,1,0\n008,,4\n009,-2,0.5\n")
    assert result.stdout == "id,B,A,predicted_y\n007,1,0,-2\n008,,4,\n009,-2,0.5,8\n"
    assert "1 of 3 rows: a missing value" in result.stderr


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(predict):
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\u200b=1", "＝1", "-5", "-1e-3", '"x", y', "a=b"]
    content = io.StringIO()
    csv.writer(content).writerows([["=note", "a", "b"], *([cell, -1, 1] for cell in cells)])
    header, *body = rows(predict(content.getvalue()))
    assert header == ["'=note", "a", "b", "predicted_y"]
    assert body == [[c, "-1", "1", "-4"] for c in ["'" + c for c in cells[:6]] + cells[6:]]


def test_respelled_numbers_come_out_plain(predict):
    assert rows(predict("a;b\n-1,5;2,25\n0,5;1,00\n"))[1] == ["-1.5", "2.25", "-8.75"]


def test_a_column_of_earlier_predictions_is_kept(predict):
    header, row = rows(predict("a,b,predicted_y\n1,1,99\n"))
    assert dict(zip(header[2:], row[2:], strict=True)) == {
        "predicted_y": "99",
        "predicted_y_new": "0",
    }


def test_without_the_echo_a_missing_prediction_still_has_its_row(predict):
    assert rows(predict("a,b\n1,0\n,2\n", "--no-echo")) == [["predicted_y"], ["3"], [""]]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_predictions_read_back_exactly(values):
    lines = b"".join(csv_blocks(None, {"y": np.array(values)})).split()
    assert [float(line) for line in lines[1:]] == values


def test_out_writes_a_file_but_never_an_input(predict, tmp_path):
    content = "a,b\n1,0\n"
    assert predict(content, "--out", "out.csv").stdout == ""
    assert (tmp_path / "out.csv").read_text() == "a,b,predicted_y\n1,0,3\n"
    for name in ("new.csv", "./model.json"):
        result = predict(content, "--out", name)
        assert (result.returncode, "overwrite an input" in result.stderr) == (2, True)
    assert (tmp_path / "new.csv").read_text() == content


def test_an_absent_column_is_named(predict):
    result = predict("a,c\n1,2\n")
    assert (result.returncode, result.stdout) == (2, "")
    assert "no column 'b'" in result.stderr


def test_many_rows_keep_their_order_and_a_closed_pipe_is_quiet(predict, tmp_path):
    result = predict("a,b\n" + "".join(f"{a},0\n" for a in range(150_000)))
    assert [row[2] for row in rows(result)[1:]] == [str(1 + 2 * a) for a in range(150_000)]
    command = [sys.executable, "-m", "linbench", "predict", "model.json", "new.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_saved_fit_predicts_from_standard_input(cli, tmp_path):
    towns = {"north": 0, "south": 10, "west": -20}
    lines = [f"{x},{town},{x * x + extra}" for x in range(4) for town, extra in towns.items()]
    (tmp_path / "old.csv").write_text("\n".join(["x,town,y", *lines]))
    fitted = cli("fit", "old.csv", "--one-hot", "town", "--degree", 2, "--save", "m.json")
    assert fitted.returncode == 0, fitted.stderr
    predicted = rows(cli("predict", "m.json", "-", input="town,x\nwest,5\nnorth,6\n"))
    assert [float(row[2]) for row in predicted[1:]] == pytest.approx([5, 36], rel=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_agree_with_statsmodels(cli, tmp_path, weighted):
    api = pytest.importorskip("statsmodels.regression.linear_model")
    x, weights, noise = np.random.default_rng(0).uniform(1, 3, (3, 30))
    y, options = x**2 + noise, ["--weights", "w"] if weighted else []
    np.savetxt(tmp_path / "t.csv", np.c_[x, weights, y], "%.17g", ",", header="x,w,y", comments="")
    cli("fit", "t.csv", "--features", "x", "--degree", 2, "--save", "m.json", *options)
    header, *body = rows(cli("predict", "m.json", "t.csv", "--interval", 0.9, *options))
    design = np.vander(x, 3)
    peer = api.WLS(y, design, weights if weighted else 1.0).fit()
    right = peer.get_prediction(design, weights=weights if weighted else None)
    assert header[-3:] == ["predicted_y", "predicted_y_low", "predicted_y_high"]
    np.testing.assert_allclose(np.array(body, float)[:, -2:], right.conf_int(True, 0.1), rtol=1e-11)
    if weighted:
        assert "--weights COLUMN" in cli("predict", "m.json", "t.csv", "--interval", 0.9).stderr


def test_a_model_without_standard_errors_has_no_intervals(predict):
    result = predict("a,b\n1,2\n", "--interval", 0.95)
    assert (result.returncode, result.stdout) == (2, "")
    assert "no prediction intervals" in result.stderr
