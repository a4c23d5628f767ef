import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench import InputError
from linbench.model.tables import ReadOptions, TooLarge, read_dataset


def with_column(cells, separator=","):
    """A table whose column x holds `cells`."""
    rows = [f'"{cell}"{separator}{row % 3}\n' for row, cell in enumerate(cells)]
    return f"x{separator}y\n" + "".join(rows)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "2,000", "7"], [1234.5, 2000, 7]),
        (["1.234,5", "2.000", "7"], [1234.5, 2000, 7]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["12,34,567", "2,000"], [1234567, 2000]),
        (["1 234,5", "2\u202f000", "3'000"], [1234.5, 2000, 3000]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["$1,200 ", "-$30", "$-4", "($5)", "6"], [1200, -30, -4, -5, 6]),
        (["1,5 €", "-2 €"], [1.5, -2]),
        (["42.10%", "-3 %", "0"], [42.1, -3, 0]),
        (["(123)", "4-", "−5", "–6", "+7"], [-123, -4, -5, -6, 7]),
        (["1e3", "1.5E-2", ".5", "5.", "1.0D+02"], [1000, 0.015, 0.5, 5, 100]),
        (["１２", "3"], [12, 3]),
        (["12 kg", "3.5 kg"], [12, 3.5]),
        (["01", "09", "12"], [1, 9, 12]),
    ],
)
def test_spellings(write, cells, numbers):
    assert read_dataset(write(with_column(cells))).X[:, 0].tolist() == numbers


@pytest.mark.parametrize(
    ("cells", "separator", "sign"),
    [(["1,234", "5"], ",", ","), (["1.234", "5.678"], ";", "."), (["1.234", "950"], ",", ".")],
)
def test_an_ambiguous_column_is_settled_by_either_option(write, cells, separator, sign):
    path = write(with_column(cells, separator))
    with pytest.raises(InputError, match=r"line 2.*column 'x' is ambiguous.*--thousands"):
        read_dataset(path)
    assert read_dataset(path, options=ReadOptions(thousands=sign)).X[0, 0] == 1234
    assert read_dataset(path, options=ReadOptions(decimal=sign)).X[0, 0] == 1.234


@pytest.mark.parametrize("content", ["x;y\n1.234;0,5\n2.000;1\n", "x\ty\n1,234\t0.5\n2,000\t1\n"])
def test_another_column_settles_the_mark(write, content):
    assert read_dataset(write(content)).X[:, 0].tolist() == [1234, 2000]


@pytest.mark.parametrize(
    "stray", ["1,5", "inf", "ten", "<0.5", "1,23,4", "0x10", "5%", "2 kg", "10²", "1_0"]
)
@pytest.mark.parametrize("before", [3, 600])
def test_a_stray_cell_is_named_wherever_it_is(write, stray, before):
    with pytest.raises(InputError, match=f"line {before + 2}: '{stray}' in column 'x'"):
        read_dataset(write(with_column(["2.5"] * before + [stray, "3.5"])))


def test_a_number_beyond_float64_is_refused(write):
    with pytest.raises(InputError, match=r"line 3: .* is not finite"):
        read_dataset(write(with_column(["2.5", "1e999", "3.5"])))


def test_two_currencies_do_not_mix(write):
    with pytest.raises(InputError, match="line 4: '€3'"):
        read_dataset(write(with_column(["$1", "$2", "€3"])))


@pytest.mark.parametrize(
    "mark", ["", "NA", "n/a", "NaN", "nULL", "?", "-", "#N/A", " None ", "***"]
)
def test_rows_with_a_missing_value_are_dropped_and_counted(write, mark):
    data = read_dataset(write(f"x,y,note\n1,2,\n{mark},3,a\n4,{mark},b\n5,6,c\n"))
    assert (data.X.tolist(), data.y.tolist(), data.rows_dropped) == ([[1], [5]], [2, 6], 2)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5),
    st.sampled_from([(",", "."), ("\t", "."), (" ", "."), (";", ",")]),
)
def test_floats_come_back_exactly(tmp_path_factory, numbers, style):
    separator, mark = style
    rows = "".join(f"{number!r}{separator}0.5\n" for number in numbers)
    path = tmp_path_factory.mktemp("floats") / "table.txt"
    path.write_text(f"x{separator}y\n" + rows.replace(".", mark))
    assert read_dataset(path).X[:, 0].tolist() == numbers


@given(st.text('xy12.,;\t -"#\n\r%(', max_size=40))
def test_any_text_gives_finite_numbers_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("noise") / "table.csv"
    path.write_text(text)
    try:
        data = read_dataset(path)
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert np.isfinite(data.X).all() and len(data.X) == len(data.y)


MIXED = (
    "day,zip,Size,town,sold,blank,price,sale date\n"
    "2024-01-05,02134,1,York,TRUE,NA,10,45001\n"
    "05.01.2024,10001,2,Hull,FALSE,NA,30,45007\n"
    "1/5/24,94110,4,Bath,TRUE,NA,20,45100\n"
    "1/6/24,60601,NA,Ely,TRUE,NA,25,45200\n"
)


def test_columns_that_are_not_quantities_are_left_out_by_name(write):
    data = read_dataset(write(MIXED))
    assert (data.features, data.target) == (("Size",), "price")
    assert list(data.left_out) == ["day", "zip", "town", "sold", "blank", "sale date"]


def test_naming_a_column_uses_it_whatever_the_case(write):
    data = read_dataset(write(MIXED), "PRICE", ["size", "ZIP", "sold"])
    assert data.features == ("Size", "zip", "sold")
    assert data.X.tolist() == [[1, 2134, 1], [2, 10001, 0], [4, 94110, 1]]


def test_case_tells_two_columns_apart(write):
    assert read_dataset(write("x,X,y\n1,2,3\n4,5,7\n"), features=["X"]).X.tolist() == [[2], [5]]


def test_one_hot_drops_the_first_level_and_those_of_dropped_rows(write):
    data = read_dataset(write(MIXED), one_hot=["town"])
    assert [f.levels for f in data.encoding] == [None, ("Bath", "Hull", "York")]
    assert data.features == ("Size", "town=Hull", "town=York")
    assert data.X.tolist() == [[1, 0, 1], [2, 1, 0], [4, 0, 0]]


@pytest.mark.parametrize(
    ("cells", "levels", "dropped"),
    [
        (["10", "4.0", "4", ""], ("4", "10"), 1),
        (["red", "blue", "NA", "None"], ("blue", "None", "red"), 1),
        (["EU", "NA", "?"], ("EU", "NA"), 1),
    ],
)
def test_levels(write, cells, levels, dropped):
    data = read_dataset(write(with_column(cells)), one_hot=["x"])
    assert (data.encoding[0].levels, data.rows_dropped) == (levels, dropped)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "cost"}, "no column 'cost'.*'price'"),
        ({"target": "price", "features": ["size", "Price"]}, "cannot be a feature"),
        ({"features": ["size", "price"]}, "--target"),
        ({"features": ["size", "SIZE"]}, "listed twice"),
        ({"features": ["town"]}, "line 2: 'York'.*--one-hot"),
        ({"target": "blank"}, "no complete row: column 'blank'"),
        ({"one_hot": ["blank"]}, "two or more values"),
        ({"degree": 10**9}, "the limit is 20,000"),
    ],
)
def test_bad_choices(write, arguments, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write(MIXED), **arguments)


@pytest.mark.parametrize("last", [["3", "oops", "4"], ["3", "oops", "oops"]])
def test_a_word_in_the_last_column_does_not_move_the_target(write, last):
    content = "a,b,y\n" + "".join(f"{row},{row * row},{y}\n" for row, y in enumerate(last))
    with pytest.raises(InputError, match="line 3: 'oops' in column 'y'"):
        read_dataset(write(content))


def test_a_stray_word_in_an_unused_column_does_no_harm(write):
    data = read_dataset(write("a,b,y\n1,2,3\n2,oops,5\n3,4,4\n"), features=["a"])
    assert data.y.tolist() == [3, 5, 4]


def test_size_limits(write, monkeypatch):
    content = "x,y\n" + "1,2\n3,5\n" * 500
    monkeypatch.setenv("LINBENCH_TABLE_LIMIT", "3000")
    for path in (write(content), write(gzip.compress(content.encode()), "table.gz")):
        with pytest.raises(TooLarge, match=r'pip install "\.\[dask\]"'):
            read_dataset(path)
    monkeypatch.setenv("LINBENCH_TABLE_LIMIT", "10000")
    assert len(read_dataset(write(content)).y) == 1000
    with pytest.raises(TooLarge, match="1,000 rows of 2 features"):
        read_dataset(write(content), degree=2)


def test_too_many_levels(write):
    with pytest.raises(InputError, match="over 2,000 values"):
        read_dataset(write(with_column([f"id{row}" for row in range(2001)])), one_hot=["x"])


@pytest.mark.parametrize(
    "options", [{"decimal": "x"}, {"decimal": ",", "thousands": ","}, {"separator": "ab"}]
)
def test_bad_options(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        ReadOptions(**options)
