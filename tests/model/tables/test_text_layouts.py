import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pytest

from linbench import InputError
from linbench.model.tables import ReadOptions, read_dataset

CLEAN = "x,y\n1.5,10\n2.5,30\n4,-20\n"
ROWS = [[1.5, 10], [2.5, 30], [4, -20]]


def values(data):
    return np.column_stack([data.X, data.y]).tolist()


SPELLINGS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "   x     y\n 1.5    10\n 2.5    30\n   4   -20\n",
    "aligned, decimal commas": "x y\n1,5 10\n2,5 30\n4 -20\n",
    "semicolons": "x;y\n1,5;10\n2,5;30\n4;-20\n",
    "quoted decimal commas": 'x,y\n"1,5",10\n"2,5",30\n4,-20\n',
    "all quoted": '"x", "y"\n"1.5", "10"\n"2.5", "30"\n"4", "-20"\n',
    "padded": " x , y \n 1.5 , 10 \n2.5,\u00a030\n4,-20\n",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Sales in 2024, by shop\n\n" + CLEAN,
    "padded title": "Sales,\n,\n" + CLEAN,
    "metadata": "Author,Kim\nSamples,3\n\n" + CLEAN,
    "hash header": "# made by a script\n# x y\n1.5 10\n2.5 30\n4 -20\n",
    "hash header, commas": "#" + CLEAN,
    "comments": "x,y\n# first, a note\n1.5,10\n# 9,9\n2.5,30\n#late\n4,-20\n",
    "units": "x,y\n(m),kg\n1.5,10\n2.5,30\n4,-20\n",
    "one unit": "x,y\n,kg\n1.5,10\n2.5,30\n4,-20\n",
    "empty rows": "\nx,y\n\n1.5,10\n,\n  \n2.5,30\n4,-20\n,\n\n",
    "empty columns": ",x,y,,\n,1.5,10,,\n,2.5,30,,\n,4,-20,,\n",
    "trailing separator": "x,y\n1.5,10,\n2.5,30,\n4,-20,\n",
    "index": ",x,y\n0,1.5,10\n1,2.5,30\n2,4,-20\n",
    "index saved twice": ",Unnamed: 0,x,y\n0,0,1.5,10\n1,1,2.5,30\n2,2,4,-20\n",
    "R row names": '"x","y"\n"1",1.5,10\n"2",2.5,30\n"3",4,-20\n',
    "printed frame": "     x   y\n0  1.5  10\n1  2.5  30\n2  4.0 -20\n",
    "markdown": "| x | y |\n|---|---|\n| 1.5 | 10 |\n| 2.5 | 30 |\n| 4 | -20 |\n",
    "line break in a cell": 'x,y,note\n1.5,10,"a\n1,2,b"\n2.5,30,5" pipe\n4,-20,"""c"""\n',
    "omitted last cell": "x,y,note\n1.5,10\n2.5,30,fine\n4,-20\n",
    "lists in a cell": "x,y,tags\n1.5,10,a;b\n2.5,30,c;d\n4,-20,e;f\n",
    "numbers in a cell": "note,x,y\nJan 5 2020 at 10,1.5,10\nJan 6 2020 at 11,2.5,30\nx,4,-20\n",
    "reference file": "Data:  1 Y\n  B0  1.5  2.5\n\nData:  x  y\n 1.5 10\n 2.5 30\n 4 -20\n",
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("block", [5, 1000])
def test_every_layout_gives_the_clean_table(write, content, block, monkeypatch):
    monkeypatch.setattr("linbench.model.tables.blocks.BLOCK_BYTES", block)
    data = read_dataset(write(content))
    assert (data.features, data.target, values(data), data.rows_dropped) == (("x",), "y", ROWS, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Größe", "é", "€", "m²", "año – “x”"])
def test_names_survive_each_encoding(write, encoding, name):
    assert read_dataset(write(CLEAN.replace("x", name).encode(encoding))).features == (name,)


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "   "])
@pytest.mark.parametrize("title", ["", "Measurements\n"])
def test_no_header(write, separator, title):
    data = read_dataset(write(title + CLEAN[4:].replace(",", separator)))
    assert (data.features, data.target, values(data)) == (("col0",), "col1", ROWS)


def test_a_name_that_is_also_a_unit_stays_in_the_header(write):
    data = read_dataset(write("Study, spring term\n" + CLEAN.replace("x", "hours")))
    assert (data.features, values(data)) == (("hours",), ROWS)


def test_aligned_names_may_hold_single_spaces(write):
    data = read_dataset(write("floor area   sale price\n1.5  10\n2.5  30\n4  -20\n"))
    assert (data.features, data.target, values(data)) == (("floor area",), "sale price", ROWS)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("land,2019,2020\na,1,2\nb,3,5\nc,4,4\n", ("2019", "2020")),
        ("0,1\n0.5,2.5\n1.5,3.5\n2.5,3.0\n", ("0", "1")),
        (",0,1\n0,5,2\n1,1,3\n2,2,3\n", ("0", "1")),
        ("0,1\n1,3\n2,5\n", ("col0", "col1")),
        ("2019,2020\n2001,2004\n2005,2011\n", ("col0", "col1")),
    ],
)
def test_numbers_as_names(write, content, names):
    data = read_dataset(write(content))
    assert (*data.features, data.target) == names
    assert len(data.y) == 3


def test_a_first_row_of_numbers_and_words_needs_the_option(write):
    path = write("400,410,y\n1,2,3\n2,5,4\n3,1,9\n")
    with pytest.raises(InputError, match=r"line 1 .*--header"):
        read_dataset(path)
    assert read_dataset(path, options=ReadOptions(header=True)).features == ("400", "410")
    with pytest.raises(InputError, match="line 1: 'y'"):
        read_dataset(path, options=ReadOptions(header=False))


@pytest.mark.parametrize(
    "footer",
    [
        "Total,8,20",
        "Total,8,20\nAverage,2.67,6.67",
        "Source: our own count",
        "TOTAL:,,20\n\nA note",
    ],
)
def test_footers_are_dropped_and_counted(write, footer):
    data = read_dataset(write(f"shop,x,y\na,1.5,10\nb,2.5,30\nc,4,-20\n{footer}\n"))
    assert values(data) == ROWS
    assert data.rows_dropped == len([line for line in footer.split("\n") if line])
    assert "line 5" in data.notes[0]


@pytest.mark.parametrize("last", ["Total,3,5", "Max,4,30"])
def test_a_label_alone_makes_no_totals_row(write, last):
    assert len(read_dataset(write(f"shop,x,y\na,1.5,10\nb,2.5,30\nc,4,-20\n{last}\n")).y) == 4


def test_a_totals_row_needs_no_label(write):
    assert len(read_dataset(write("x,y\n1,2\n2,1\n3,7\n4,4\n5,9\n15,23\n")).y) == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("a,b\nc,d\n", "no numeric column"),
        (b"\0\1\0\0" * 50, "not Parquet, xlsx, or text"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot read"),
        (b"\xd0\xcf\x11\xe0" + bytes(50), "save it as xlsx"),
        ("Title\n\nx,y\n1,2\n\n2,3,4\n3,4\n", "line 6: 3 cells"),
        ("x,y\n1,2,5\n2,3,5\n3,4,5\n", "line 2: 3 cells"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n", "line 3: 2 cells"),
        ('x,y,n\n1,2,a\n2,3,"b\n3,4,c\n4,4,d\n', "line 3: a quotation mark"),
        ('n,x,y\r\n"a\r\nb",1,2\r\n\r\nc,2,oops\r\nd,3,4\r\n', "line 5: 'oops' in column 'y'"),
        ("x,y\n1,2\n2,3\nx,y\n3,4\n4,4\n", "a second table starts at line 4"),
        ("x,y\noops,NA\n1,2\n2,3\n", "line 2: 'oops'"),
        ("x,y\n1,2\n####,3\n2,3\n", "line 3: '####'"),
        ("#DIV/0!,2\n1,2\n2,3\n3,5\n", "line 1"),
        ("n,x,y\na,1,2\nSubtotal,1,2\nb,2,3\n", "line 3: 'Subtotal'"),
        ("n,x,y\na,1,2\nb,2,3\nc,2,4\nTotal,50,90\n", "line 5: 'Total' .* marks a totals row"),
        ("x,x,y\n1,2,3\n2,3,5\n", "columns 1 and 2 are both named 'x'"),
    ],
)
def test_refusals_name_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write(content))


def test_an_absent_file_or_a_folder_is_bad_input(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="cannot read"):
            read_dataset(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert values(read_dataset("-")) == ROWS


def test_any_separator_can_be_named(write):
    data = read_dataset(write(CLEAN.replace(",", ":")), options=ReadOptions(separator=":"))
    assert values(data) == ROWS


def test_a_wide_table(write):
    table = np.random.default_rng(0).normal(size=(20, 1000))
    data = read_dataset(write("\n".join(",".join(map(repr, row)) for row in table.tolist())))
    assert values(data) == table.tolist()


def test_text_is_read_without_pandas(write):
    path = write('x,kind,y\n"$1,200.5",a,1\nNA,b,2\n3,b,(4)\n5,a,6\n')
    script = (
        "import sys; from linbench.model.tables import *; path = sys.argv[1];"
        "read_features(path, read_dataset(path, one_hot=['kind']).encoding);"
        "scan_dataset(path).loaders[0](); print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "False\n"


def test_public_tables(shared_data):
    for name, expected in json.loads((shared_data / "tables/expected.json").read_text()).items():
        path, options = shared_data / "tables" / name, ReadOptions()
        if name == "Consumo_cerveja.csv":
            with pytest.raises(InputError, match=r"Consumo de cerveja.*--thousands '\.'"):
                read_dataset(path)
            options = ReadOptions(thousands=".")
        data = read_dataset(path, expected["target"], options=options)
        assert (list(data.features), len(data.y)) == (expected["features"], expected["n_rows_used"])
        design = np.column_stack([np.ones(len(data.y)), data.X])
        theta = np.array([expected["intercept"], *expected["coef"].values()])
        error = np.linalg.norm(np.linalg.lstsq(design, data.y)[0] - theta)
        assert error <= 100 * np.finfo(float).eps * np.linalg.cond(design) * np.linalg.norm(theta)


def test_nist_files(shared_data):
    paths = sorted((shared_data / "nist").glob("*.dat"))
    assert len(paths) == 11
    for path in paths:
        data = read_dataset(path, "y")
        assert np.array_equal(np.column_stack([data.y, data.X]), np.loadtxt(path, skiprows=60))
