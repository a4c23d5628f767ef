import gzip
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench import InputError
from linbench.model.tables import blocks, read_dataset, scan_dataset


def gathered(found):
    loaded = [pickle.loads(pickle.dumps(loader))() for loader in found.loaders]
    return np.vstack([X for X, _ in loaded]), np.concatenate([y for _, y in loaded])


def assert_same(found, data):
    X, y = gathered(found)
    assert (X.tolist(), y.tolist()) == (data.X.tolist(), data.y.tolist())
    assert (found.target, found.encoding) == (data.target, data.encoding)
    assert (found.left_out, found.rows - len(y)) == (data.left_out, data.rows_dropped)


ROW = st.tuples(
    st.sampled_from(['"two\nlines; 1;2"', '5" pipe', "é", '"a ""b"""', ""]),
    st.sampled_from(["1.234", "7", "NA", "-2,5"]),
    st.sampled_from(["a", "b", "c", ""]),
    st.sampled_from(["1", "2", "30"]),
).map(";".join)


@given(
    st.lists(ROW | st.sampled_from(["", ";;;", "# note"]), max_size=25),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    st.integers(40, 200),
    st.booleans(),
)
def test_text_parts_give_the_whole(tmp_path_factory, rows, end, encoding, block, packed):
    lines = ["Title", "note;x;kind;y", "n;1.234;a;1", *rows, "n;0,5;z;2"]
    content = end.join(lines).encode(encoding)
    path = tmp_path_factory.mktemp("scan") / "table.csv"
    path.write_bytes(gzip.compress(content) if packed else content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", block)
        found = scan_dataset(path, one_hot=["kind"], part_bytes=200)
    assert_same(found, read_dataset(path, one_hot=["kind"]))


@pytest.mark.parametrize("group", [1, 7, 100])
def test_parquet_parts_are_bounded_and_give_the_whole(tmp_path, group):
    values = np.random.default_rng(0).normal(size=(3, 100))
    values[0, ::9] = np.nan
    kinds = ["a"] * 98 + ["b", None]
    table = pa.table({"p": values[0], "q": values[1], "kind": kinds, "y": values[2]})
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=group)
    found = scan_dataset(path, one_hot=["kind"], part_bytes=512)
    assert_same(found, read_dataset(path, one_hot=["kind"]))
    for X, y in (loader() for loader in found.loaders):
        assert X.nbytes + y.nbytes <= 512
        assert X.flags.f_contiguous


def test_files_match_by_column_name(write, tmp_path):
    write("x,y\n", "data/0.csv")
    write("x,y\n1,2\n", "data/a.csv")
    write("Y;extra;X\n4;9;3\n", "data/b.csv")
    write("", "data/empty.csv")
    write("not data", "data/README.md")
    write("", "data/_SUCCESS")
    pq.write_table(pa.table({"y": [6], "x": [5]}), tmp_path / "data/c.parquet")
    for paths in (tmp_path / "data", [tmp_path / "data/*.csv", tmp_path / "data/[a-c].*"]):
        X, y = gathered(scan_dataset(paths))
        assert (X.tolist(), y.tolist()) == ([[1], [3], [5]], [2, 4, 6])


def test_a_column_that_starts_empty_or_ambiguous_is_settled_further_on(write, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 40)
    path = write("a;b;y\n" + ";1.234;1\n" * 30 + "1;2,5;3\n2;1.234;4\n")
    assert_same(scan_dataset(path, part_bytes=256), read_dataset(path))


def test_a_late_stray_word_is_named_with_its_line(write, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 40)
    with pytest.raises(InputError, match=r"table\.csv, line 102: 'oops'"):
        scan_dataset(write("x,y\n" + "1,2\n\n" * 50 + "oops,3\n"))


def test_a_totals_row_is_checked_against_all_the_parts(write, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20)
    path = write("n,x,y\n" + "a,1,2\nb,2,1\n" * 4 + "Total,12,12\n")
    assert len(gathered(scan_dataset(path, part_bytes=16))[1]) == 8


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.parquet", b"junk", r"b\.parquet is not a readable"),
        ("b.csv", "x,z\n1,2\n", r"b\.csv has no column 'y'"),
        ("b.csv", 'x,y\n1,2\n"3,4\n', r"b\.csv, line 3: a quotation mark"),
    ],
)
def test_a_bad_file_is_named(write, tmp_path, name, content, message):
    write("x,y\n1,2\n2,3\n", "a.csv")
    write(content, name)
    with pytest.raises(InputError, match=message):
        gathered(scan_dataset(tmp_path))


def test_nothing_to_scan(tmp_path):
    for path, message in [(tmp_path / "*.csv", "no table file"), ("-", "standard input")]:
        with pytest.raises(InputError, match=message):
            scan_dataset(path)


def test_a_file_that_shrinks_is_noticed(write):
    found = scan_dataset(write("x,y\n1,2\n2,3\n3,5\n"))
    write("x,y\n1,2\n")
    with pytest.raises(InputError, match="changed"):
        gathered(found)
