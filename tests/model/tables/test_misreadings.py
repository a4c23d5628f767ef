"""Tables that a reader is apt to get wrong without a word, each with its right answer."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

from linbench import InputError
from linbench.model.tables import ReadOptions, read_dataset, read_features, scan_dataset


def lines(text):
    return text.replace("/", "\n").replace("→", "\t") + "\n"


def slope(X, y):
    return np.polyfit(X[:, 0], y, 1)[0]


def read_folder(write, *contents):
    paths = [write(lines(content), f"data/{at}.csv") for at, content in enumerate(contents)]
    loaded = [load() for load in scan_dataset(paths).loaders]
    return [np.concatenate(arrays) for arrays in zip(*loaded, strict=True)]


def test_a_sorted_column_is_as_ambiguous_as_a_shuffled_one(write):
    rows = [f"{area:,}\t{area // 10}".replace(",", ".") for area in range(500, 1500)]
    path = write("\n".join(["area\tprice", *rows]))
    with pytest.raises(InputError, match=r"'1\.000' in column 'area' is ambiguous"):
        read_dataset(path)
    assert read_dataset(path, options=ReadOptions(thousands=".")).X.max() == 1499


def test_one_file_settles_the_decimal_mark_of_another(write):
    files = "x→y/950,5→9,505/1.200,5→12,005/1.500→15", "x→y/2.100→21/3.300→33"
    assert slope(*read_folder(write, *files)) == approx(0.01, rel=1e-12)
    assert slope(*read_folder(write, *files[::-1])) == approx(0.01, rel=1e-12)


@pytest.mark.parametrize(("one", "other"), [("$10", "¥1500"), ("10%", "0.4"), ("2 kg", "3 lb")])
def test_files_do_not_mix_units(write, one, other):
    with pytest.raises(InputError, match=r"in column 'x' differs .* one unit"):
        read_folder(write, f"x,y/{one},1/{one},2", f"x,y/{other},3/{other},4")


def test_a_suffix_on_most_cells_is_no_unit(write):
    with pytest.raises(InputError, match="line 4: '950' in column 'users' differs"):
        read_dataset(write(lines("users,cost/1.2 k,12/3.5 k,35/950,9.5/2.0 k,20")))


def test_addresses_are_text(write):
    data = read_dataset(write(lines("at,x,y/1 Main,1,2/2 High,2,3/3 Mill,3,5")))
    assert (data.features, list(data.left_out)) == (("x",), ["at"])


SHOPS = "a,1,5/b,2,3/c,3,6/d,4,2/e,5,4/f,6,1"


@pytest.mark.parametrize(
    ("rows", "totals"),
    [
        (f"{SHOPS}/Total,21,21/Confidential,,", 1),
        (f"Total,21,21/{SHOPS}", 1),
        (f",21,21/{SHOPS}", 1),
        (f"All shops,21,21/{SHOPS}", 1),
        (f"Mean,3.5,3.5/{SHOPS}/Max,6,6/Total,21,21", 3),
        (f"Average,3.5,3.5/{SHOPS}", 1),
        (f"{SHOPS}/Min,1,1/Max,6,6", 2),
        (f"{SHOPS}/Kingdom,21.01,20.99", 1),
        ("a,1,5/b,2,3/c,3,6/Subtotal,6,14/d,4,2/e,5,4/f,6,1/Subtotal,15,7/Total,21,21", 3),
        ("a,1,5/b,2,3/c,3,6/East total,6,14/d,4,2/e,5,4/f,6,1/West total,15,7/Total,21,21", 3),
        ("a,1,5/Max,2,3/c,3,6/Total Recall,4,2/Average,5,4/f,6,1/Total,21,21", 1),
    ],
)
def test_totals_are_never_data(write, rows, totals):
    data = read_dataset(write(lines(f"name,x,y/{rows}")))
    assert (len(data.y), data.passed_over["totals"]) == (6, totals)
    assert slope(data.X, data.y) == approx(-0.6, rel=1e-12)


def test_a_total_with_no_label_may_have_a_year_and_a_rate(write):
    rows = "/".join(f"{row},2020,0.{at + 1}" for at, row in enumerate(SHOPS.split("/")))
    data = read_dataset(write(lines(f"name,x,y,year,rate/World,21,21,2020,0.3/{rows}")), "y")
    assert slope(data.X, data.y) == approx(-0.6, rel=1e-12)


def test_subtotals_with_no_label_are_refused(write):
    with pytest.raises(InputError, match="line 2 seems to be a total, with subtotals"):
        read_dataset(write(lines(f"name,x,y/World,21,21/East,6,14/West,15,7/{SHOPS}")))


@pytest.mark.parametrize("mean", [0, 50])
def test_a_total_with_no_label_in_a_large_parquet_file(tmp_path, mean):
    x, noise = np.random.default_rng(1).normal(mean, size=(2, 120_000))
    columns = {"x": np.append(x, x.sum()), "y": np.append(noise - x, (noise - x).sum())}
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet", row_group_size=50_000)
    assert np.array_equal(read_dataset(path).y, noise - x)
    loaders = scan_dataset(path, part_bytes=10**6).loaders
    assert np.array_equal(np.concatenate([load()[1] for load in loaders]), noise - x)


def test_small_whole_numbers_that_cancel_make_no_total(write):
    assert len(read_dataset(write(lines("x,y/-2,1/3,-1/1,2/-1,-3/0,3/1,2/0,0/2,0/-2,0"))).y) == 9
    assert len(read_dataset(write(lines("x,y/-2,1/3,-1/1,2/-1,-3/0,3/1,4/0,-2"))).y) == 7


def test_each_file_may_have_its_own_total(write):
    files = "x,y/1,5/2,3/3,6/Total,14", "x,y/4,2/5,4/6,1/Total,7"
    assert slope(*read_folder(write, *files)) == approx(-0.6, rel=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_sums_that_agree_by_chance_make_no_total(write, seed):
    values = np.random.default_rng(seed).normal(size=(90, 40))
    rows = [",".join([["All", "a", "b"][at % 3], *map(str, row)]) for at, row in enumerate(values)]
    assert len(read_dataset(write("\n".join(rows))).y) == 90


@pytest.mark.parametrize("film", ["7,6", "2,-2"])
def test_a_film_that_tops_a_list_or_meets_a_small_sum_is_data(write, film):
    rows = f"a,1,-5/b,2,3/c,3,-6/d,4,2/e,5,4/Total Recall,{film}"
    assert len(read_dataset(write(lines(f"name,x,y/{rows}"))).y) == 6


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ("120,530/210,310/345,650/675,1490", 3),
        ("1,5/2,3/3,6/4,2/10,16", 4),
        ("1,2/2,4/3,6/6,12", 4),
    ],
)
def test_a_short_table_has_a_total_if_chance_cannot_explain_it(write, rows, kept):
    assert len(read_dataset(write(lines(f"x,y/{rows}"))).y) == kept


def test_a_category_called_total_is_data(write):
    data = read_dataset(write(lines("cover,x,y/Total,1,5/Partial,1,3/Total,2,6/Partial,2,8")))
    assert (len(data.y), "fitted as data" in data.notes[0]) == (4, True)


HOUSES = "50 2 110/60 3 135/80 3 170/95 4 205/120 5 250"


@pytest.mark.parametrize(
    "comments",
    [
        "# price by area/# area rooms price (EUR)",
        "# price by area",
        "# area rooms price/# prices are in euros",
        "# Monthly price area",
        "price by area",
        "# price 2024 area",
    ],
)
def test_prose_is_no_header(write, comments):
    path = write(lines(f"{comments}/{HOUSES}"))
    with pytest.raises(InputError, match="no column 'area'"):
        read_dataset(path, "price", ["area"])
    data = read_dataset(path, "col2", ["col0"])
    assert slope(data.X, data.y) == approx(1.98878, abs=5e-6)
    assert data.passed_over == {"preamble": comments.count("/") + 1}


@pytest.mark.parametrize(
    "above",
    [
        "# price by area/# area rooms price",
        "# area rooms price/#",
        "# area n price/# m2 - EUR",
        "Area No. Price",
    ],
)
def test_a_plain_comment_is_the_header(write, above):
    data = read_dataset(write(lines(f"{above}/{HOUSES}")), "price", ["area"])
    assert slope(data.X, data.y) == approx(1.98878, abs=5e-6)


@pytest.mark.parametrize("separator", [",", "→"])
def test_a_short_title_costs_no_row_and_no_column(write, separator):
    data = read_dataset(write(lines("# house prices/" + "1,5/2,3/3,6".replace(",", separator))))
    assert (data.X.tolist(), data.y.tolist()) == ([[1], [2], [3]], [5, 3, 6])


def test_numpys_commented_header_gives_the_names(write):
    data = read_dataset(path := write(lines("# area price/1 5/2 3/3 6")))
    assert (data.features, data.target) == (("area",), "price")
    assert read_features(path, data.encoding).X.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("cells", "chosen"),
    [
        (["31 Jan 2024", "2 Feb 2024"], {"features": ["x"]}),
        (["2024-01-01 00:00", "2024-01-02 12:00"], {"features": ["x"]}),
        (["New York", "San Luis Obispo"], {"one_hot": ["x"]}),
    ],
)
def test_a_lone_column_to_predict_from_may_hold_spaces(write, cells, chosen):
    data = read_dataset(write(lines("x,y/{},1/{},2".format(*cells))), **chosen)
    assert (
        read_features(write("\n".join(["x", *cells])), data.encoding).X.tolist() == data.X.tolist()
    )


def test_a_list_of_codes_is_not_taken_for_one():
    with pytest.raises(InputError, match="repeat it for each"):
        ReadOptions(na=["-999,-888"])


def test_a_colon_is_a_missing_value(write):
    assert read_dataset(write(lines("x→y/1→2/2→: /3→5"))).y.tolist() == [2, 5]


@pytest.mark.parametrize("last_word", ["mean", "mean value"])
def test_an_observatorys_file_with_a_heading_of_two_lines(write, last_word):
    prose = [
        "# --------------------------------------------------",
        "# TERMS FOR THESE READINGS",
        "#",
        "# Anyone may copy these readings freely without asking",
        "# Readings from March 1958 to April 1974 came from 2 older sensors",
        "# Contact: the station office, second floor",
        "# missing months carry negative spread plus negative uncertainty",
    ] * 6
    heading = [
        "#            decimal     monthly    de-season  #days  st.dev  unc. of",
        f"#             date       average     alized          of days  mon {last_word}",
    ]
    rows = []
    for month in range(60):
        when, level = 1958 + month / 12, 315 + month / 8
        spread = (-1, -9.99, -0.99) if month < 20 else (20 + month % 9, month / 99, month / 300)
        rows.append(
            f" {int(when)}{month % 12 + 1:5}{when:12.4f}{level:12.2f}{level - 1:12.2f}"
            "{:7}{:8.2f}{:8.2f}".format(*spread)
        )
    path = write("\n".join(prose + heading + rows))
    data = read_dataset(path)
    assert (*data.features, data.target) == tuple(f"col{at}" for at in range(8))
    assert (len(data.y), data.passed_over) == (60, {"preamble": 44})
    codes = [note.split()[-1] for note in data.notes if "--na" in note]
    assert codes == ["-1", "-9.99", "-0.99"]
    assert len(read_dataset(path, options=ReadOptions(na=codes)).y) == 40
    data = read_dataset(path, "col3", ["col2"])
    assert slope(data.X, data.y) == approx(1.5, abs=1e-3)


def test_paragraphs_above_aligned_numbers(write):
    prose = (
        "These houses were sold in the spring of 1978, at auction./Each line gives the area, the "
        "rooms/and the price paid//The figures were checked by two clerks,/who found no errors."
    )
    data = read_dataset(write(lines(f"{prose}//{HOUSES}")))
    assert (data.X.shape, data.y.tolist()) == ((5, 2), [110, 135, 170, 205, 250])


@pytest.mark.parametrize(
    "content",
    [
        "Each record takes two lines.//1 2 3 4/5 6/2 3 4 5/6 8/3 4 5 7/7 9",
        "a b c d/1 2/3 4/2 3/4 6/3 5/5 9",
        "a b c/d e/1 2 3/4 5/2 3 4/5 7/3 5 5/6 9",
        "a,b,c,d/1,2,3/4/2,3,4/6/3,5,5/9",
    ],
)
def test_wrapped_rows_are_named(write, content):
    with pytest.raises(InputError, match=r"line \d: each row seems wrapped over 2 lines"):
        read_dataset(write(lines(content)))


@pytest.mark.parametrize("names", ["x,z,y", "p,q,r", "p,q,r,s"])
def test_a_second_table_is_named(write, names):
    content = f"North,,/x,z,y/1,2,5/2,1,6/3,5,12/,,/South,,/{names}/4,1,10/5,3,14/6,2,15"
    with pytest.raises(InputError, match=r"second table starts at line 7|line 8: .* second table"):
        read_dataset(write(lines(content)))


@pytest.mark.parametrize("code", [-200, -999, 9999])
def test_a_code_for_no_value_gets_a_notice_until_it_is_named(write, code):
    readings = [code if row % 4 == 0 else 10 + row * 0.75 for row in range(40)]
    path = write("x,y\n" + "".join(f"{x:.2f},{row}\n" for row, x in enumerate(readings)))
    (notice,) = read_dataset(path).notes
    assert f"column 'x' holds {code} in 10 of 40 rows" in notice
    assert notice.endswith(f"--na {code}")
    data = read_dataset(path, options=ReadOptions(na=[str(code)]))
    assert (data.rows_dropped, data.notes, data.X.min()) == (10, (), 10.75)


@pytest.mark.parametrize("values", [[-1, 0, 1], [97, 98, 99], [-200, -150, 300], [0, 1]])
def test_ordinary_extremes_get_no_notice(write, values):
    rows = "".join(f"{x},{row}\n" for row, x in enumerate(values * 5))
    assert read_dataset(write("x,y\n" + rows)).notes == ()


def test_words_can_be_named_as_missing(write):
    path = write(lines("x,kind,y/BDL,a,bdl/1,unknown,2/2,a,3/3,b,5"))
    data = read_dataset(path, one_hot=["kind"], options=ReadOptions(na=["bdl", "unknown"]))
    assert (data.X.tolist(), data.rows_dropped) == ([[2, 0], [3, 1]], 2)


def test_skipping_passes_over_a_table_above(write):
    path = write(lines("lat,lon/51.5,0.1//x,y/1,2/2,3/3,5"))
    data = read_dataset(path, options=ReadOptions(skip=2))
    assert (data.target, data.y.tolist(), data.passed_over) == ("y", [2, 3, 5], {"preamble": 3})
    with pytest.raises(InputError, match="empty after the lines to skip"):
        read_dataset(path, options=ReadOptions(skip=99))
