import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linbench
from linbench.model.storage import Model, load_model, save_model
from linbench.model.tables import Feature, read_features
from linbench.system import replacing

# Written by the first release. Never regenerate it: users hold files like it.
VERSION_1 = Path(__file__).with_name("model_version_1.json")
VERSION_2 = Path(__file__).with_name("model_version_2.json")

finite = st.floats(allow_nan=False, allow_infinity=False)


def test_a_version_1_model_opens_and_predicts():
    model = load_model(VERSION_1)
    assert model.target == "price"
    assert model.encoding == (Feature("área", None), Feature("town", ("north", "south", "west")))
    # 0.5 + 2*3 + 20 + 0.25*9
    assert model.predict([[3.0, 0.0, 1.0]]).tolist() == [28.75]


def test_a_version_1_model_leaves_the_format_to_each_table(tmp_path):
    (tmp_path / "t.csv").write_text("área;town\n3,5%;west\n", encoding="utf-8")
    table = read_features(tmp_path / "t.csv", load_model(VERSION_1).encoding)
    assert table.X.tolist() == [[3.5, 0, 1]]


def test_a_version_2_model_opens_and_reads_a_table_in_its_formats(tmp_path):
    (tmp_path / "t.csv").write_text(
        "day,rent,town\n01/02/2024,1.500,south\n2024-01-13,-999,north\n"
    )
    model = load_model(VERSION_2)
    X = read_features(tmp_path / "t.csv", model.encoding).X
    np.testing.assert_array_equal(X, [[19, 1500, 1], [0, np.nan, 0]])
    # The rows that the file was fitted to.
    fitted = [[0, 1200.5, 0], [1, 900, 1], [3, 950, 0], [6, 700, 1], [7, 800, 0], [13, 1000, 1]]
    theta = np.linalg.lstsq(np.c_[np.ones(6), fitted], [1, 4, 3, 9, 8, 12])[0]
    assert model.predict(X[:1]) == pytest.approx(theta @ [1, 19, 1500, 1], rel=1e-10)


@pytest.mark.parametrize("change", [{"decimal": ";"}, {"origin": "soon"}, {"na": "-9"}, {"new": 1}])
def test_a_damaged_format_is_refused(tmp_path, change):
    document = json.loads(VERSION_2.read_bytes())
    document["features"][0]["format"] |= change
    (tmp_path / "m").write_text(json.dumps(document))
    with pytest.raises(linbench.InputError, match='"format"'):
        load_model(tmp_path / "m")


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
