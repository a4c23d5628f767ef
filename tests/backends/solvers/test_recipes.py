"""Two textbook recipes, to the digits that their authors print, on every backend."""

import pytest
from numpy.testing import assert_allclose

import linbench
from linbench.model.tables import read_dataset

HOUSING = {"solver": "gd", "learning_rate": 0.047, "epochs": 4001}
SALARY = {"solver": "cd", "learning_rate": 30 * 0.001, "epochs": 300}


@pytest.mark.parametrize(
    ("file", "steps", "right"),
    [
        ("housing_rooms.csv", HOUSING, [-31.000302272718873, 8.525116305028957]),
        ("Salary_Data.csv", SALARY, [22420.498501524387, 9947.128046243011]),
    ],
)
def test_the_steps_end_where_the_textbooks_do(shared_data, place, file, steps, right):
    table = read_dataset(shared_data / "tutorials" / file)
    fit = linbench.fit(table.X, table.y, standardize=False, **steps, **place)
    assert_allclose(fit.theta, right, rtol=1e-11)
