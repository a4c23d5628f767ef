import json
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import linbench
from linbench.bench.entrants import contenders
from linbench.bench.run import settings
from linbench.bench.sessions import provenance
from linbench.bench.sessions.record import read_session, write_session

# Written by the first release. It must keep opening, so it is never regenerated.
STORED = Path(__file__).parents[1] / "fixtures" / "session-v1"


def test_a_version_1_session_opens():
    table = linbench.load(STORED).set_index(["backend", "mode"])
    assert table.status.to_dict() == {
        ("numpy", "epochs"): "ok",
        ("numpy", "converge"): "ok",
        ("shrunk", "converge"): "wrong",
    }
    stepped = table.loc["numpy", "epochs"]
    assert (stepped.rows, stepped.features, stepped.epochs, stepped.processes) == (50, 2, 20, 2)
    assert min(stepped.samples) <= stepped.seconds <= max(stepped.samples)
    assert table.seconds.isna().tolist() == [False, False, True]


def test_reading_needs_no_numerical_library():
    code = (
        "import sys; from linbench.bench.sessions.record import read_session;"
        "read_session(sys.argv[1]);"
        "print({'numpy', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, STORED], text=True) == "set()\n"


@given(text=st.text() | st.just('{"dataset": '))
def test_any_text_survives_a_round_trip(tmp_path_factory, text):
    folder, session = tmp_path_factory.mktemp("session"), read_session(STORED)
    session.cells[0] = replace(session.cells[0], reason=text, dataset=text)
    write_session(session, folder)
    assert read_session(folder) == replace(session, name=folder.name)


def test_unknown_fields_are_ignored_and_later_versions_refused(tmp_path):
    data = json.loads((STORED / "session.json").read_text())
    data["later"] = data["cells"][0]["later"] = 1
    (tmp_path / "session.json").write_text(json.dumps(data))
    assert read_session(tmp_path).cells == read_session(STORED).cells
    (tmp_path / "session.json").write_text(json.dumps(data | {"version": 2}))
    with pytest.raises(linbench.InputError, match="version 2"):
        read_session(tmp_path)


@pytest.mark.parametrize("text", [None, "", "[]", '{"format": "linbench-session", "version": 1}'])
def test_what_is_not_a_session_is_refused(tmp_path, text):
    if text is not None:
        (tmp_path / "session.json").write_text(text)
    with pytest.raises(linbench.InputError, match="not a session"):
        linbench.load(tmp_path)


@pytest.mark.parametrize(
    ("message", "shared"),
    [
        ("No such file: '/srv/acme/my data/x.csv'", "No such file: 'x.csv'"),
        (f"cannot open {Path.home()}/lib/a.so\n twice", "cannot open a.so twice"),
        ("no answer from tcp://10.1.2.3:8786 yet", "no answer from <address> yet"),
        ("1/2 of x/y and/or a / b", "1/2 of x/y and/or a / b"),
    ],
)
def test_reasons_name_no_place(message, shared):
    assert provenance.scrub(message) == shared


def test_stored_settings_hold_no_absolute_path_or_address():
    given = {"data": "/srv/acme/x.csv", "contenders": ["/opt/a/b/f.py:f"], "scheduler": "tcp://h:1"}
    stored = settings.resolve(given).shareable(Path("/opt/a/results/one"))
    assert (stored["data"], stored["contenders"]) == ("x.csv", ["../../b/f.py:f"])
    assert "scheduler" not in stored
    assert tomllib.loads(settings.as_toml(stored)) == stored


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"backends": "nunpy"}, "did you mean numpy"),
        ({"size": "1x1"}, "did you mean sizes"),
        ({"sizes": "0x3"}, "ROWSxFEATURES"),
        ({"sizes": "1.5x3"}, "ROWSxFEATURES"),
        ({"sizes": "infx3"}, "ROWSxFEATURES"),
        ({"threads": "0"}, "at least 1"),
        ({"threads": "two"}, "whole number"),
        ({"timeout": float("nan")}, "timeout must be finite"),
        ({"timeout": "3"}, "must be a number"),
        ({"device": "tpu"}, "unknown device"),
        ({"target": "y"}, "give --data"),
        ({"backends": "none"}, "nothing to run"),
    ],
)
def test_bad_settings_name_their_cause(given, cause):
    with pytest.raises(linbench.InputError, match=cause):
        settings.resolve(given)


def test_contenders_get_distinct_names(tmp_path):
    files = [tmp_path / name for name in ("a.py", "b.py", "c/b.py")]
    (tmp_path / "c").mkdir()
    for file in files:
        file.write_text("fit = numpy = mine = None")
    texts = [*(f"{file}:fit" for file in files), f"{files[0]}:numpy", f"{files[0]}:mine"]
    names = [one.name for one in contenders.parse_all(texts, ["numpy"])]
    assert names == ["a.fit", "b.fit", "b.fit-2", "a.numpy", "mine"]
