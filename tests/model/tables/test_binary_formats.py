import datetime
import decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from linbench import InputError
from linbench.model.tables import (
    Feature,
    Format,
    ReadOptions,
    TooLarge,
    read_dataset,
    read_features,
)


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_a_sheet_with_a_title_dates_and_numbers_as_text(workbook):
    day = datetime.date(2024, 1, 5)
    rows = [["Report"], [], [None, "day", "x", "y"], [None, day, 1.234, 1], []]
    rows += [[None, day, "950", 2], [None, day, None, 3], [None, day, 2, 4.5]]
    data = read_dataset(workbook(Sheet=rows))
    assert (data.X[:, 0].tolist(), data.y.tolist()) == ([1.234, 950, 2], [1, 2, 4.5])
    assert (data.rows_dropped, list(data.left_out)) == (1, ["day"])


def test_the_first_sheet_with_a_table_is_read_unless_one_is_named(workbook):
    tables = {name: [["x", name], [1, 2], [2, 3], [3, 5]] for name in ("north", "south")}
    path = workbook(cover=[["Version", 2]], **tables)
    assert read_dataset(path).target == "north"
    assert "--sheet" in read_dataset(path).notes[0]
    for sheet in ("SOUTH", "3"):
        assert read_dataset(path, options=ReadOptions(sheet=sheet)).target == "south"
    with pytest.raises(InputError, match=r"no sheet 'east'.*'north'"):
        read_dataset(path, options=ReadOptions(sheet="east"))


@pytest.mark.parametrize("stray", ["oops", "#DIV/0!"])
def test_a_stray_cell_is_named_by_its_row_on_the_sheet(workbook, stray):
    with pytest.raises(InputError, match=f"row 5: '{stray}' in column 'y'"):
        read_dataset(workbook(Sheet=[[], ["x", "y"], [1, 2], [], [2, stray], [3, 4]]))


def test_a_far_away_cell_is_refused_before_the_sheet_is_filled_in(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "sparse.xlsx")
    with pytest.raises(InputError, match="column XFD and row 1048576"):
        read_dataset(tmp_path / "sparse.xlsx")


def test_unpacked_size_is_limited(workbook, tmp_path, monkeypatch):
    book = workbook(Sheet=[["x", "y"], *[[1, 2]] * 2000])
    pq.write_table(pa.table({"x": [1] * 9000, "y": [2] * 9000}), tmp_path / "t.parquet")
    monkeypatch.setenv("LINBENCH_TABLE_LIMIT", "100000")
    with pytest.raises(InputError, match="unpacked"):
        read_dataset(book)
    with pytest.raises(TooLarge, match="unpacked"):
        read_dataset(tmp_path / "t.parquet")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_a_truncated_file_is_named(write, tmp_path, name):
    frame = pd.DataFrame({"x": [1, 2], "y": [3, 5]})
    (frame.to_parquet if name.endswith("parquet") else frame.to_excel)(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} is not a readable"):
        read_dataset(write((tmp_path / name).read_bytes()[:-30], name))


@pytest.mark.parametrize("index", [pd.Index([7, 3, 9]), pd.Index([7, 3, 9], name="id")])
def test_the_pandas_index_in_parquet_is_neither_feature_nor_target(tmp_path, index):
    pd.DataFrame({"x": [1, 2, 4], "y": [3.0, 5, 6]}, index).to_parquet(tmp_path / "t.parquet")
    data = read_dataset(tmp_path / "t.parquet")
    assert (data.features, data.target, [*data.left_out.values()]) == (("x",), "y", ["row index"])


def test_parquet_types(tmp_path):
    columns = {
        "small": pa.array([1, None, 3], pa.int8()),
        "a.b": pa.array([0.5, 1.5, 2.5], pa.float32()),
        "money": [decimal.Decimal("1.234")] * 3,
        "text": ["1,5", "2", "3"],
        "kind": pa.array(["a", "b", "c"]).dictionary_encode(),
        "y": [1.0, 2.0, 4.0],
        "when": [datetime.datetime(2024, 1, 5)] * 3,
        "long": [datetime.timedelta(1)] * 3,
        "nested": [[1], [2], [3]],
        "flag": [True, False, None],
        "nothing": [None] * 3,
    }
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    data = read_dataset(path, one_hot=["kind"])
    assert data.X.tolist() == [[1, 0.5, 1.234, 1.5, 0], [3, 2.5, 1.234, 3, 1]]
    assert list(data.left_out) == ["when", "long", "nested", "flag", "nothing"]
    echoed = read_features(path, [Feature("small")])
    assert echoed.cells[0].to_pylist() == ["1", "", "3"]


def test_formulas_with_no_stored_value_are_named(workbook):
    rows = [["a", "b", "y"], *([row, row * row, f"=A{row}+B{row}"] for row in range(2, 6))]
    path = workbook(Sheet=[*rows, ["Total", "=SUM(B2:B5)", "=SUM(C2:C5)"]])
    with pytest.raises(InputError, match=r"row 2: '=A2\+B2' in column 'y' is a formula with no"):
        read_dataset(path)
    assert read_dataset(path, "b", ["a"]).y.tolist() == [4, 9, 16, 25]


def test_a_sheets_numbers_keep_their_value_and_their_text(workbook):
    path = workbook(Sheet=[["x", "id"], [1.234, 1.234], ["2,5", 123456789012345], [3, "b"]])
    table = read_features(path, [Feature("x", format=Format(decimal=","))])
    assert table.X[:, 0].tolist() == [1.234, 2.5, 3]
    assert table.cells[1].to_pylist() == ["1.234", "123456789012345", "b"]


def test_parquet_has_totals_and_codes_too(tmp_path):
    x = [-999.0] * 500 + [1.5, 2.5] * 60_000
    table = pa.table(
        {"name": ["a"] * len(x) + ["Total"], "x": [*x, None], "y": [1] * len(x) + [len(x)]}
    )
    pq.write_table(table, path := tmp_path / "t.parquet")
    data = read_dataset(path)
    assert (data.passed_over, data.notes[-1][-9:]) == ({"totals": 1}, "--na -999")
    assert len(read_dataset(path, options=ReadOptions(na=["-999"])).y) == 120_000
