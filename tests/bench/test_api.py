from pathlib import Path

import numpy as np
import pytest

import linbench
from linbench import InputError

STORED = Path(__file__).parent / "fixtures" / "session-v1"


def solve(X, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]


def test_a_stored_session_of_plain_functions(tmp_path):
    (tmp_path / "run.toml").write_text('sizes = ["60x3"]\nprocesses = 1\nbackends = ["numpy"]')
    contenders = [solve, lambda X, y: 0.9 * solve(X, y)]
    given = {"backends": [], "contenders": contenders, "threads": np.int64(1)}
    session = linbench.run(config=tmp_path / "run.toml", out=tmp_path / "out", **given)
    table = session.table.set_index("backend")
    assert table.status.to_dict() == {"solve": "ok", "lambda": "wrong"}
    assert table["rank"].fillna(0).to_dict() == {"solve": 1, "lambda": 0}
    assert (session.ok, bool(session), "lambda" in session.verdict) == (False, False, True)
    assert linbench.load(session.folder).equals(session.table)
    assert "solve" in session.report(tmp_path / "report.md").read_text()
    with pytest.raises(InputError, match="already holds"):
        linbench.run(out=session.folder, **given)
    resumed = linbench.run(out=session.folder, resume=True, contenders=contenders)
    assert resumed.table.equals(session.table)


def test_several_sessions_are_one_table():
    one = linbench.load(STORED)
    assert set(one.query("status == 'ok'").groupby(["rows", "mode"])["rank"].min()) == {1}
    for several in linbench.load(STORED, str(STORED)), linbench.load([STORED, STORED]):
        names = ["session-v1 (1)", "session-v1 (2)"]
        assert several.groupby("session").size().to_dict() == dict.fromkeys(names, len(one))
        assert several.attrs == {"sessions": dict.fromkeys(names, one.attrs)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linbench.run(size="10x2"), "did you mean sizes"),
        (lambda: linbench.run(contenders=[3]), "a contender is"),
        (lambda: linbench.load([]), "no session"),
        (lambda: linbench.load(3), "not int"),
        (lambda: linbench.compare(STORED, solve), "not one of each"),
        (lambda: linbench.compare(STORED, STORED, sizes="10x2"), "sizes cannot be set"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
