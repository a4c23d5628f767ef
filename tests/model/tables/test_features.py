import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from linbench import InputError
from linbench.model.tables import Feature, ReadOptions, read_dataset, read_features

ENCODING = (Feature("size"), Feature("town", ("Bath", "York")))
nan = np.nan


def test_columns_match_by_name_and_every_row_is_kept(write):
    table = read_features(write("TOWN,id,Size\nYork,a,1\n,b,2\n\n,,\nBath,c,NA\n,,\n"), ENCODING)
    np.testing.assert_array_equal(table.X, [[1, 1], [2, nan], [nan, nan], [nan, 0], [nan, nan]])
    assert table.names == ("TOWN", "id", "Size")
    assert table.cells[2].to_pylist() == ["1", "2", "", "NA", ""]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("size\n1\n\n3\n\n", [1, nan, 3]),
        ('size\n1\n""\n3\n', [1, nan, 3]),
        ("size\n1,5\n2,5\n", [1.5, 2.5]),
        ("size\n7", [7]),
        ("size\n", []),
    ],
)
def test_a_single_column(write, content, values):
    np.testing.assert_array_equal(read_features(write(content), ENCODING[:1]).X[:, 0], values)


def test_a_table_of_text_alone(write):
    assert read_features(write("id;town\na;York\nb;Bath\n"), ENCODING[1:]).X.tolist() == [[1], [0]]


def test_only_the_models_numbers_are_respelled(write):
    content = 'size,zip,cost,note\n"1,200.50",02134,"-$1,200.5", as typed \n-2,10001,$3,-x\n'
    table = read_features(write(content), ENCODING[:1])
    assert [column.to_pylist() for column in table.cells] == [
        ["1200.5", "-2"],
        ["02134", "10001"],
        ["-$1,200.5", "$3"],
        [" as typed ", "-x"],
    ]


def predicted_from(write, fitted, new, **options):
    rows = "".join(f"{cell}\t{row}\n" for row, cell in enumerate(fitted))
    encoding = read_dataset(write("x\ty\n" + rows), features=["x"]).encoding
    table = read_features(
        write("\n".join(["x", *new]), "new.csv"), encoding, ReadOptions(**options)
    )
    return table.X[:, 0].tolist()


@pytest.mark.parametrize(
    ("fitted", "new", "values"),
    [
        (["1.200,5", "7"], ["1.500"], [1500]),
        (["1,200.5", "7"], ["1.500", "950"], [1.5, 950]),
        (["1.200,5", "7"], ["2.25"], [2.25]),
        (["$5", "$7"], ["6", "$8"], [6, 8]),
        (["5", "7"], ["$6"], [6]),
        (["5%", "7%"], ["6%", "0"], [6, 0]),
        (["31/01/2024", "02/02/2024"], ["01/03/2024", "2024-01-30"], [30, -1]),
    ],
)
def test_new_cells_are_read_as_the_fitted_ones_were(write, fitted, new, values):
    assert predicted_from(write, fitted, new) == values


@pytest.mark.parametrize(
    ("fitted", "new", "message"),
    [
        (["1.200,5", "7"], ["1.500", "2.25"], "'1.500' .* ambiguous, since the model"),
        (["$5", "$7"], ["¥600"], "'¥600' .* fitted to, which have the unit '.'"),
        (["5%", "7%"], ["0.06"], "the unit '%'"),
        (["5", "7"], ["6%"], "no unit"),
        (["5 kg", "7 kg"], ["6 lb"], "the unit 'kg'"),
        (["31/01/2024", "02/02/2024"], ["01/30/2024"], "not a date with the day before"),
        (["2024-01-31", "2024-02-02"], ["01/03/2024"], "--day-first"),
        (["2024-01-31", "2024-02-02"], ["17"], "not a date"),
    ],
)
def test_new_cells_in_another_format_are_refused(write, fitted, new, message):
    with pytest.raises(InputError, match=message):
        predicted_from(write, fitted, new)


def test_an_option_overrules_the_models_decimal_mark(write):
    assert predicted_from(write, ["1.200,5", "7"], ["1.500"], decimal=".") == [1.5]


CELLS = st.sampled_from(["M", "kg", "# 12", "#3", "Total", "a note", "", "-", "192.168.100.101"])


@given(st.lists(st.tuples(CELLS, st.sampled_from(["", "NA", "160", "2.5"]), CELLS), min_size=1))
@example([("M", "", ""), ("F", "160", ""), ("M", "190", "")])
def test_each_row_comes_back_as_it_was(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("rows") / "new.csv"
    path.write_text("".join(",".join(row) + "\n" for row in [("id", "size", "note"), *rows]))
    table = read_features(path, ENCODING[:1])
    assert list(zip(*(column.to_pylist() for column in table.cells), strict=True)) == rows
    sizes = [nan if size in ("", "NA") else float(size) for _, size, _ in rows]
    np.testing.assert_array_equal(table.X[:, 0], sizes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("size,town\n1,York\n2,Ely\n", r"line 3: 'Ely'.*'Bath', 'York'"),
        ("size,city\n1,York\n", "no column 'town'"),
        ("size,town\n1,York\nbig,York\n", "line 3: 'big'"),
        ("size,town\nbig,York\n1,York\n", "line 2: 'big'"),
    ],
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=message):
        read_features(write(content), ENCODING)
