"""Predictions as CSV in which numbers stay numbers and no text becomes a formula."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from linbench.model.tables import FeatureTable
from linbench.model.tables.arrays import TEXT, from_numpy, from_texts, matches, pc, text_scalar

_BLOCK_ROWS = 1 << 16
# What a spreadsheet takes for the start of a formula, full-width forms included.
_FORMULA = r"^[\pZ\pC]*[-=+@－＝＋＠]"
# A signed number, however it is grouped, is no formula.
_NUMBER = r"^ *[-+](?:[0-9]{1,3}(?: [0-9]{3})+|[0-9.,]*[0-9])[0-9.,]*(?:[eE][-+]?[0-9]+)?%? *$"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
# Other locales' spreadsheets split at semicolons and tabs.
_NEEDS_QUOTES = r'[",;\t\r\n]'


def csv_blocks(table: FeatureTable | None, results: dict[str, np.ndarray]) -> Iterator[pa.Buffer]:
    """The table's columns, if any, then the results under names that are not yet taken."""
    names, columns = (list(table.names), list(table.cells)) if table else ([], [])
    for name in results:
        while name.casefold() in map(str.casefold, names):
            name += "_new"
        names.append(name)
    header, quoted = _defused(from_texts(names))
    yield _written([header[at : at + 1] for at in range(len(header))], quoted)
    # With one column, an unquoted empty cell would be a blank line, which readers skip.
    quoted = len(names) == 1 and not np.isfinite([*results.values()]).all()
    for at, column in enumerate(columns):
        chunks, need_quotes = zip(*map(_defused, column.chunks), strict=True)
        columns[at], quoted = pa.chunked_array(chunks, TEXT), quoted or any(need_quotes)
    for values in results.values():
        # Arrow spells each float in the fewest digits that read back exactly.
        digits = from_numpy(values).cast(TEXT)
        columns.append(pc.if_else(from_numpy(np.isfinite(values)), digits, text_scalar("")))
    for start in range(0, len(columns[-1]), _BLOCK_ROWS):
        yield _written([column[start : start + _BLOCK_ROWS] for column in columns], quoted)


def _defused(cells: pa.Array) -> tuple[pa.Array, bool]:
    """The cells with an apostrophe before any formula, and whether some need quotation marks."""
    if matches(cells, r"^-?[0-9.]+(?:e[-+]?[0-9]+)?$").all():
        return cells, False
    if sys.stdout.isatty():
        cells = pc.replace_substring_regex(cells, _CONTROL, "\N{REPLACEMENT CHARACTER}")
    formula = matches(cells, _FORMULA)
    if formula.any():
        formula = formula & ~matches(cells, _NUMBER)
        marked = pc.binary_join_element_wise(text_scalar("'"), cells, text_scalar(""))
        cells = pc.if_else(from_numpy(formula), marked, cells)
    return cells, bool(matches(cells, _NEEDS_QUOTES).any())


def _written(columns: Sequence[pa.Array], quoted: bool) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    style = "all_valid" if quoted else "none"
    pyarrow.csv.write_csv(
        pa.Table.from_arrays(columns, names=[""] * len(columns)),
        sink,
        pyarrow.csv.WriteOptions(include_header=False, quoting_style=style),
    )
    return sink.getvalue()
