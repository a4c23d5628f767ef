"""Small files that would take much memory or time, read by a process with a cap on both."""

import os
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

LIMIT = 50_000_000
# The watch ends the process as soon as it has taken more than the limit allows.
SCRIPT = f"""
import os, re, resource, sys, threading, time
import pyarrow.compute, pyarrow.parquet
from linbench import InputError
from linbench.model.tables import Feature, read_dataset, read_features, scan_dataset

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

def check():
    if peak() - before > 6 * {LIMIT}:
        os._exit(3)

def watch():
    while True:
        check()
        time.sleep(0.01)

before, path = peak(), sys.argv[1]
resource.setrlimit(resource.RLIMIT_CPU, (25, 25))
threading.Thread(target=watch, daemon=True).start()
readers = dict(
    fit=lambda: len(read_dataset(path).y),
    scan=lambda: sum(len(load()[1]) for load in scan_dataset(path).loaders),
    predict=lambda: len(read_features(path, [Feature("y")]).X),
)
for name in sys.argv[2:]:
    try:
        print(readers[name]())
    except InputError as error:
        print(error)
check()
"""


def capped(path, readers="fit scan predict"):
    env = os.environ | {"LINBENCH_TABLE_LIMIT": str(LIMIT)}
    command = [sys.executable, "-c", SCRIPT, path, *readers.split()]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.parametrize(
    "cell", ["1" * 10_000 + "x", "-" * 100_000 + "x", "1 " * 30_000 + "x"], ids=len
)
def test_very_long_cells(write, cell):
    rows = "".join(f"{cell},{row % 7},{row % 5}\n" for row in range(30))
    assert capped(write("id,x,y\n" + rows)) == ["30"] * 3


@pytest.mark.parametrize("rows", ["1,2\n3,5\n", "1,2\n\n3,\n"], ids=["clean", "untidy"])
@pytest.mark.thorough
def test_very_short_rows_are_refused(write, rows):
    for answer in capped(write("x,y\n" + rows * 6_000_000), "fit predict"):
        assert "over the limit" in answer


@pytest.mark.thorough
def test_very_short_rows_within_the_limit_are_read(write):
    assert capped(write("x,y\n" + "1,2\n\n3,5\n" * 2_500_000), "fit scan") == ["5000000"] * 2


def test_short_rows_under_a_wide_header(write):
    names = ",".join(f"x{at}" for at in range(5000)) + ",y\n"
    for answer in capped(write(names + "1," * 5000 + "1\n" + "1,2\n" * 500_000)):
        assert "short rows, filled out, is over the limit" in answer


@pytest.mark.parametrize("encoding", ["dictionary", "DELTA_BYTE_ARRAY"])
def test_one_long_string_repeated_in_parquet(tmp_path, encoding):
    rows = 20_000
    notes = pa.DictionaryArray.from_arrays([0] * rows, ["a" * 30_000])
    options = {"store_schema": False}
    if encoding != "dictionary":
        notes = pa.chunked_array([pa.array(["a" * 30_000] * 100)] * (rows // 100))
        options |= {"use_dictionary": False, "column_encoding": {"note": encoding}}
    table = pa.table({"note": notes, "x": range(rows), "y": range(rows)})
    pq.write_table(table, tmp_path / "t.parquet", **options)
    for answer in capped(tmp_path / "t.parquet"):
        assert "text in column 'note' unpacked, is over the limit" in answer


def test_one_long_string_repeated_in_a_workbook(tmp_path):
    openpyxl.Workbook().save(tmp_path / "empty.xlsx")
    rows = "".join(
        f'<row r="{r}"><c r="A{r}" t="s"><v>0</v></c><c r="B{r}"><v>{r}</v></c></row>'
        for r in range(1, 20_000)
    )
    members = {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst><si><t>{'a' * 30_000}</t></si></sst>",
    }
    with (
        zipfile.ZipFile(tmp_path / "empty.xlsx") as empty,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w") as book,
    ):
        for name, content in (
            {name: empty.read(name) for name in empty.namelist()} | members
        ).items():
            book.writestr(name, content)
    for answer in capped(tmp_path / "t.xlsx"):
        assert "repeated text unpacked, is over the limit" in answer
