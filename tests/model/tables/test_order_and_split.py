"""Neither the order of the rows nor their split over files and parts changes what is read."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linbench import InputError
from linbench.model.tables import blocks, dialect, read_dataset, scan_dataset

SPELLINGS = [
    ["500", "950", "7", "-3"],
    ["1.000", "1.499", "2.100"],
    ["1,000", "2,500"],
    ["2.5", "0.125", "1,200.5"],
    ["2,5", "1.200,5"],
    ["$10", "$25"],
    ["¥1500"],
    ["10%", "0"],
    ["1.2 k", "3 k"],
    ["02134", "10001"],
    ["NA", "", "-200"],
    ["oops"],
    ["TRUE", "FALSE"],
    ["01/02/2024", "03/04/2024"],
    ["13/02/2024", "2024-01-05"],
]
# A column draws on one or two ways of spelling, so that many tables can be read.
COLUMN = st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=2).map(
    lambda pools: st.sampled_from([cell for pool in pools for cell in pool])
)
NAME = st.sampled_from(["a", "b", "c", "a", "b", "c", "Total", "Max", "Average"])
CAUSES = "ambiguous|decimal mark|one unit|not a number|not a date|totals row|no complete|no numeric"


def outcome(read):
    """The rows as a sorted list, with all that is said of them; or the cause of the refusal."""
    try:
        found = read()
    except InputError as error:
        return re.search(CAUSES, str(error))[0]
    loaded = (
        [load() for load in found.loaders] if hasattr(found, "loaders") else [(found.X, found.y)]
    )
    rows = sorted(row for arrays in loaded for row in np.column_stack(arrays).tolist())
    if not rows:
        return "no complete"
    return rows, found.encoding, found.target, found.left_out, found.rows, found.passed_over


@settings(max_examples=100)
@given(st.data(), COLUMN, st.sampled_from("\t;"), st.sampled_from([None, ["x"]]))
def test_order_and_split_change_nothing(tmp_path_factory, data, x, separator, features):
    y = st.sampled_from(data.draw(st.sampled_from([["1", "2", "3"], ["1", "2,5"], ["1", "2.5"]])))
    rows = data.draw(st.lists(st.tuples(NAME, x, y).map(separator.join), min_size=2, max_size=9))
    shuffled = data.draw(st.permutations(rows))
    cuts = sorted(data.draw(st.sets(st.integers(1, len(rows) - 1), max_size=3)))
    folder = tmp_path_factory.mktemp("order")

    def save(name, rows):
        text = "\n".join([separator.join(["name", "x", "y"]), *rows])
        (folder / name).write_text(text, encoding="utf-8")
        return folder / name

    whole = outcome(lambda: read_dataset(save("whole.csv", rows), "y", features))
    spans = zip([0, *cuts], [*cuts, None], strict=True)
    files = [save(f"{start}.csv", shuffled[start:end]) for start, end in spans]
    assert outcome(lambda: scan_dataset(files, "y", features)) == whole
    with pytest.MonkeyPatch.context() as patch:
        # The first rows are a poor sample, and each part has only a row or two.
        patch.setattr(dialect, "SAMPLE_ROWS", 3)
        patch.setattr(blocks, "BLOCK_BYTES", 16)
        path = save("shuffled.csv", shuffled)
        assert outcome(lambda: read_dataset(path, "y", features)) == whole
        assert outcome(lambda: scan_dataset(path, "y", features, part_bytes=16)) == whole


@given(st.lists(st.sampled_from(["a,1,2", "b,3,NA", "", ",,", "# note", "----", "See page two,,"])))
def test_every_line_is_accounted_for(tmp_path_factory, body):
    lines = ["Title", "", "name,x,y", "c,5,7", *body, "d,6,9"]
    path = tmp_path_factory.mktemp("lines") / "table.csv"
    path.write_text("\n".join(lines))
    data = read_dataset(path)
    assert len(data.y) == 2 + body.count("a,1,2")
    assert data.rows_dropped == body.count("b,3,NA") + body.count("See page two,,")
    others = sum(data.passed_over.get(reason, 0) for reason in ("preamble", "comments", "empty"))
    assert 1 + len(data.y) + data.rows_dropped + others == len(lines)
