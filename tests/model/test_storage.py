import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linbench
from linbench.model.files import replacing
from linbench.model.storage import Model, load_model, save_model
from linbench.model.tables import Feature

# Written by the first release. Never regenerate it: users hold files like it.
VERSION_1 = Path(__file__).with_name("model_version_1.json")

finite = st.floats(allow_nan=False, allow_infinity=False)


def test_a_version_1_model_opens_and_predicts():
    model = load_model(VERSION_1)
    assert model.target == "price"
    assert model.encoding == (Feature("área", None), Feature("town", ("north", "south", "west")))
    # 0.5 + 2*3 + 20 + 0.25*9
    assert model.predict([[3.0, 0.0, 1.0]]).tolist() == [28.75]


@given(finite, st.lists(finite, min_size=2, max_size=2), st.text(), st.text())
def test_floats_and_names_survive_exactly(tmp_path_factory, intercept, coef, target, name):
    path = tmp_path_factory.getbasetemp() / "exact.json"
    model = Model(target, (Feature(name, None),), 2, intercept, tuple(coef))
    save_model(model, path)
    assert repr(load_model(path)) == repr(model)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_loaded_model_predicts_as_its_fit(tmp_path, intercept):
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(30, 3)), [2])
    fit = linbench.fit(X, y, degree=3, intercept=intercept)
    save_model(Model.from_fit(fit, "y", (Feature("a", None), Feature("b", None))), tmp_path / "m")
    assert load_model(tmp_path / "m").predict(X).tolist() == fit.predict(X).tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade linbench"),
        ({"version": True}, '"version"'),
        ({"format": "other"}, "not a model"),
        ({"target": None}, '"target"'),
        ({"degree": 0}, '"degree"'),
        ({"degree": 3}, "needs 9"),
        ({"intercept": float("nan")}, '"intercept"'),
        ({"intercept": 10**400}, '"intercept"'),
        ({"coef": ["1"] * 6}, '"coef"'),
        ({"centre": [0.0, 1.0, 2.0]}, '"scale" has 0 values'),
        ({"centre": [0.0] * 3, "scale": [1.0, 0.0, 1.0]}, '"scale"'),
        ({"prediction_error": {"residual": 1.0}}, '"prediction_error"'),
        ({"features": []}, '"features"'),
        ({"features": [{"name": "a"}] * 3}, '"features"'),
        ({"features": [{"name": "a", "levels": "abcd"}]}, '"features"'),
    ],
)
def test_a_damaged_model_is_refused_by_name(tmp_path, change, message):
    (tmp_path / "m").write_text(json.dumps(json.loads(VERSION_1.read_bytes()) | change))
    with pytest.raises(linbench.InputError, match=message):
        load_model(tmp_path / "m")


@pytest.mark.parametrize(
    "content", [b"", b"x,y\n1,2\n", b"\x80\x04N.", b"[1]", b"[" * 5000], ids=len
)
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(linbench.InputError, match="not a model"):
        load_model(tmp_path / "m")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "m").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "m") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("m", "old")]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "m").touch(mode=0o600)
    with replacing(tmp_path / "m") as file:
        file.write(b"new")
    assert (tmp_path / "m").stat().st_mode & 0o777 == 0o600
