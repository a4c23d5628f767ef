"""Whatever happens to a session.json, each of its readers works or says what is wrong."""

import copy
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import linbench
from linbench.bench.run.session import run_session
from linbench.bench.sessions import machine
from linbench.bench.sessions.record import read_session
from linbench.cli import report
from linbench.cli.render.session import print_session

STORED = Path(__file__).parents[1] / "fixtures" / "session-v1"
TEXT = (STORED / "session.json").read_text()
GONE = object()
NUMBERS = [0, -1, 0.5, 1e-30, 1e30, 1e308, 10**18, 10**400, float("nan"), float("inf")]
VALUES = [GONE, None, True, *NUMBERS, "", "x\ud800\0", "ok", "cuda", [], [[]], ["x"], {}, {"x": 1}]


def places(data, path=()):
    """Every key, every cell, and the start of each other list."""
    if isinstance(data, dict):
        keys = [*data, "extra"]
    elif isinstance(data, list):
        keys = range(len(data) if path == ("cells",) else min(len(data), 1))
    else:
        return
    for key in keys:
        yield (*path, key)
        if key != "extra":
            yield from places(data[key], (*path, key))


def damaged(data, changes):
    data = copy.deepcopy(data)
    for (*parents, last), value in changes:
        with suppress(LookupError, TypeError):  # an earlier change took the place away
            holder = data
            for key in parents:
                holder = holder[key]
            if value is GONE:
                del holder[last]
            else:
                holder[last] = copy.deepcopy(value)
    return json.dumps(data)


change = st.tuples(st.sampled_from(list(places(json.loads(TEXT)))), st.sampled_from(VALUES))
changes = st.lists(change, min_size=1, max_size=2)
cuts = st.builds(
    lambda at, length, filler: TEXT[:at] + filler + TEXT[at + length :],
    st.integers(0, len(TEXT)),
    st.sampled_from([1, 20, len(TEXT)]),
    st.sampled_from(["", "\0", "-", "9", '"']),
)


@settings(max_examples=300)
@given(text=cuts | changes.map(lambda found: damaged(json.loads(TEXT), found)))
@example(text="[" * 100_000)
def test_readers_work_or_name_the_file(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("session")
    (folder / "session.json").write_text(text)
    try:
        table = linbench.load(folder)
    except linbench.InputError as error:
        assert str(folder / "session.json") in str(error)
        return
    assert len(table) == len(json.loads(text)["cells"])
    print_session(read_session(folder))
    report.command([folder], [folder / f"report.{suffix}" for suffix in ("md", "csv", "json")])
    for pair in (STORED, folder), (folder, STORED):
        with suppress(linbench.InputError):
            found = linbench.compare(*pair)
            assert len(found.markdown.splitlines()) > len(found.table)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("cells", 0, "seconds"), "fast", "cells.0.seconds: .* number"),
        (("cells", 1, "rows"), GONE, "cells.1.rows: .*required"),
        (("cells", 0, "processes"), [], "cells.0: it is ok but has no times"),
        (("cells", 2, "status"), "fine", "cells.2.status: .*'ok', 'skipped'"),
    ],
)
def test_the_message_says_where(tmp_path, place, value, message):
    (tmp_path / "session.json").write_text(damaged(json.loads(TEXT), [(place, value)]))
    with pytest.raises(linbench.InputError, match=message):
        linbench.load(tmp_path)


@pytest.fixture(scope="module")
def unfinished(tmp_path_factory):
    """A real session with one more pass to make, on a machine that is not measured again."""
    folder, here = tmp_path_factory.mktemp("run"), read_session(STORED).machine
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "measure", lambda _: here)
        options = {"backends": "numpy", "sizes": "50x2", "processes": 1}
        assert run_session(options, folder)[0].ok
        yield json.loads((folder / "session.json").read_text()) | {"finished": False}


@given(changes=changes)
@example(changes=[(("cells", 0, "processes", 0, "import_seconds"), None)])
@example(changes=[(("machine", "devices", "cpu", "flops_per_second"), {})])
@example(changes=[(("settings", "noise"), 10**400)])
def test_resuming_finishes_or_gives_a_message(unfinished, tmp_path_factory, changes):
    folder = tmp_path_factory.mktemp("resumed")
    text = damaged(unfinished, changes)
    (folder / "session.json").write_text(text)
    try:
        run_session({"processes": 1}, folder, resume=True)
    except linbench.InputError:
        assert (folder / "session.json").read_text() == text
    else:
        assert read_session(folder).finished
