import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench import InputError
from linbench.model.tables import ReadOptions, read_dataset


def read(path, cells, **options):
    path.write_text("date;y\n" + "".join(f"{cell};{row}\n" for row, cell in enumerate(cells)))
    data = read_dataset(path, features=["DATE"], options=ReadOptions(**options))
    return data.encoding[0].format.origin, data.X[:, 0].tolist()


@given(
    st.lists(st.dates(datetime.date(1970, 1, 1), datetime.date(2049, 12, 31)), max_size=5),
    st.sampled_from(
        [
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%Y%m%d",
            "%d.%m.%Y",
            "%m/%d/%y",
            "%d %b %Y",
            "%B %d, %Y",
            "%d-%b-%y",
        ]
    ),
)
def test_dates_count_days_from_the_earliest(tmp_path_factory, days, style):
    days = [*days, datetime.date(2000, 2, 29)]
    found = read(tmp_path_factory.mktemp("dates") / "t.csv", [day.strftime(style) for day in days])
    assert found == (str(min(days)), [(day - min(days)).days for day in days])


def test_times_are_parts_of_a_day(tmp_path):
    cells = ["2024-01-01 06:00", "2024-01-02T00:00:00-06:00", "1 Jan 2024 6:00 PM", "NA", "2024-02"]
    cells.append("NaT")
    assert read(tmp_path / "t.csv", cells) == ("2024-01-01", [0.25, 1.25, 0.75, 31])


def test_short_years_do_not_jump_a_century(tmp_path):
    assert read(tmp_path / "t.csv", ["31/12/67", "01/01/68 00:00:00.00"]) == ("2067-12-31", [0, 1])
    with pytest.raises(InputError, match=r"line 2: '31/12/68' .* year in full"):
        read(tmp_path / "t.csv", ["31/12/68", "01/01/69"])


def test_a_spreadsheets_day_numbers_are_days_already(tmp_path):
    assert read(tmp_path / "t.csv", ["45001", "45007"]) == (None, [45001, 45007])


def test_an_ambiguous_order_needs_an_option(tmp_path):
    cells = ["01/02/2024", "01/03/2024"]
    with pytest.raises(InputError, match=r"line 2: '01/02/2024' .* ambiguous.* --day-first"):
        read(tmp_path / "t.csv", cells)
    assert read(tmp_path / "t.csv", cells, day_first=True) == ("2024-02-01", [0, 29])
    assert read(tmp_path / "t.csv", cells, day_first=False) == ("2024-01-02", [0, 1])


@pytest.mark.parametrize("stray", ["2023-02-29", "soon", "02/13/2024", "7"])
def test_a_cell_that_is_no_such_date_is_refused(tmp_path, stray):
    with pytest.raises(InputError, match=f"line 4: '{stray}' .* is not a date"):
        read(tmp_path / "t.csv", ["13/02/2024", "14/02/2024", stray])


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "days.parquet", "zoned.parquet"])
def test_stored_dates(tmp_path, kind):
    when = pd.Series(pd.to_datetime(["2020-03-01", None, "2020-02-28"]))
    when = {"days.parquet": when.dt.date, "zoned.parquet": when.dt.tz_localize("UTC")}.get(
        kind, when
    )
    frame, path = pd.DataFrame({"when": when, "y": [1, 2, 3]}), tmp_path / f"t.{kind}"
    (frame.to_excel if kind == "xlsx" else frame.to_parquet)(path, index=False)
    data = read_dataset(path, features=["when"])
    assert (data.encoding[0].format.origin, data.X.tolist()) == ("2020-02-28", [[2], [0]])
