import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs an example, checks that it drew its plot, and gives its lines by label."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        lines = capsys.readouterr().out.splitlines()
        (wrote,) = [line for line in lines if line.startswith("wrote ")]
        assert (tmp_path / wrote.removeprefix("wrote ")).stat().st_size > 1000
        pairs = (line.strip().partition(": ")[::2] for line in lines)
        return {label: json.loads(text) if text[:1] == "[" else text for label, text in pairs}

    return run


def test_salary_on_generated_data(example):
    printed = example("salary")
    assert printed["alpha 0.001"] == approx(printed["least squares"], rel=0.2)
    assert "diverge" in printed["alpha 0.01"]


def test_salary_on_its_own_data(example, shared_data):
    printed = example("salary", shared_data / "tutorials/Salary_Data.csv")
    assert printed["least squares"] == approx([25792.200198668692, 9449.962321455077], rel=1e-13)
    assert printed["alpha 0.001"] == approx([22420.498501524387, 9947.128046243011], rel=1e-12)
    assert "diverge" in printed["alpha 0.01"]


def test_freelance(example):
    printed = example("freelance")
    assert "diverge" in printed["alpha 0.001"]
    assert printed["standardised"] == approx(printed["least squares"], rel=1e-8)
    # The uniform noise adds 0.5 to the intercept; the bounds are three standard errors.
    assert printed["least squares"] == [approx(1.02, abs=0.18), approx(0.014, abs=0.003)]
    assert "step  10" in printed


def test_housing_on_the_diabetes_data(example):
    printed = example("housing")
    assert printed["feature"] == "bmi"
    assert printed["alpha 0.3"] == approx(printed["least squares"], rel=0.1)


def test_housing_on_its_own_data(example, shared_data):
    printed = example("housing", shared_data / "tutorials/housing_rooms.csv")
    assert printed["alpha 0.047"] == approx([-31.000302272718873, 8.525116305028957], rel=1e-11)
    assert printed["least squares"] == approx([-34.67062077643858, 9.102108981180315], rel=1e-13)


def test_matrix(example):
    printed = example("matrix")
    assert printed["least squares"] == approx([4.215096157546749, 2.7701133864384846], rel=1e-13)
    # The slowest direction shrinks to 5% of the start's distance in 1,000 steps.
    assert np.allclose(printed["alpha 0.01"], printed["least squares"], atol=0.2)


@pytest.mark.parametrize("table", [None, "Salary_Data.csv"])
def test_evaluated(example, request, table):
    files = [request.getfixturevalue("shared_data") / "tutorials" / table] if table else []
    printed = example("evaluated", *files)
    assert printed["1000 steps"] == approx(printed["scikit-learn"], rel=1e-6)
    assert 0 < int(printed["steps to come within 1% of that cost"]) < 1000
    scores = " on held-out rows (MSE, RMSE, R2)"
    assert printed["linbench" + scores] == approx(printed["scikit-learn" + scores], rel=1e-6)
