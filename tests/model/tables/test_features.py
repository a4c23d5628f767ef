import numpy as np
import pytest

from linbench import InputError
from linbench.model.tables import Feature, read_features

ENCODING = (Feature("size"), Feature("town", ("Bath", "York")))
nan = np.nan


def test_columns_match_by_name_and_every_row_is_kept(write):
    table = read_features(write("TOWN,id,Size\nYork,a,1\n,b,2\n\n,,\nBath,c,NA\n,,\n"), ENCODING)
    np.testing.assert_array_equal(table.X, [[1, 1], [2, nan], [nan, nan], [nan, 0]])
    assert table.names == ("TOWN", "id", "Size")
    assert table.cells[2].to_pylist() == ["1", "2", "", "NA"]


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


def test_echoed_numbers_are_plain_and_marked(write):
    content = 'size,zip,cost,note\n1.50,02134,"-$1,200.5",=1+1\n-2,10001,$3,-x\n'
    table = read_features(write(content), ENCODING[:1])
    cells = [column.to_pylist() for column in table.cells]
    assert cells == [["1.50", "-2"], ["02134", "10001"], ["-1200.5", "3"], ["=1+1", "-x"]]
    assert [marks.all() for marks in table.is_number] == [True, True, True, False]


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
