"""Reads the table on a sheet of an xlsx workbook."""

import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa

from linbench.errors import InputError
from linbench.model.tables.arrays import TEXT, from_numpy, from_texts
from linbench.model.tables.layout import (
    SAMPLE_ROWS,
    UnclearHeader,
    find_layout,
    header_labels,
    index_columns,
)
from linbench.model.tables.limits import check_width
from linbench.model.tables.sheet_xml import Archive
from linbench.model.tables.table import Reading, Table, listed, quoted


def read_workbook(data: bytes, source: str, reading: Reading) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    damage = CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ParseError
    try:
        archive = Archive(data, source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        if reading.options.sheet is not None:
            names = [_named_sheet(book.sheet_names, str(reading.options.sheet), source)]
        best = None
        for name in names:
            formulas = archive.inspect(name)
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = _with_formulas(sheet.to_python(False, preserve_errors=True), formulas)
            where = f"{source} (sheet {quoted(name)})" if len(book.sheet_names) > 1 else source
            table, numeric = _sheet_table(rows, where, reading)
            table.has_formulas = bool(formulas)
            if len(names) > 1:
                table.notes = (f"read sheet {quoted(name)}; --sheet chooses among {listed(names)}",)
            # A cover sheet may hold a number or two, but not two columns of them.
            rank = (min(numeric, 2), min(table.rows, 3))
            if best is None or rank > best[0]:
                best = rank, table
            if rank == (2, 3):
                break
    except damage as error:
        raise InputError(f"{source} is not a readable xlsx workbook: {error}") from None
    if best is None or not best[1].labels:
        raise InputError(f"{source} is empty")
    return best[1]


def _with_formulas(rows: list[list[Any]], formulas: dict[tuple[int, int], str]) -> list[list[Any]]:
    """The parser gives a formula with no stored value as an empty cell."""
    if formulas:
        height, width = (max(ends) + 1 for ends in zip(*formulas, strict=True))
        rows += [[] for _ in range(height - len(rows))]
        width = max(width, len(rows[0]))
        for row in rows:
            row += [""] * (width - len(row))
        for (row_number, column), formula in formulas.items():
            rows[row_number][column] = formula
    return rows


def _named_sheet(names: list[str], wanted: str, source: str) -> str:
    for name in names:
        if name.casefold() == wanted.casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{source} has no sheet {quoted(wanted)}; its sheets are {listed(names)}")


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell).upper() if isinstance(cell, bool) else str(getattr(cell, "value", cell))


def _column(cells: Sequence[Any], verbatim: bool) -> tuple[pa.Array, np.ndarray]:
    """The cells, as numbers if all are; and the numbers among them."""
    numbers = np.array([cell if type(cell) in (float, int) else np.nan for cell in cells], float)
    if not verbatim and cells.count("") == np.isnan(numbers).sum():
        return from_numpy(numbers), numbers
    return from_texts([*map(_text, cells)]), numbers


def _sheet_table(rows: list[list[Any]], source: str, reading: Reading) -> tuple[Table, int]:
    """The sheet's table, and how many numeric columns its first rows show."""
    filled = [at for at, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    filled = [at for at in filled if at >= reading.options.skip]
    width = len(rows[0]) if filled else 0
    check_width(width, source)
    sample = [[_text(cell).strip() for cell in rows[at]] for at in filled[:SAMPLE_ROWS]]
    try:
        layout = find_layout(sample, reading)
    except UnclearHeader as error:
        raise InputError(f"{source}: row {filled[error.row] + 1} {error}") from None
    body, named = filled[layout.start :], layout.header is not None
    top = filled[layout.start - 1] + 1 if named else next(iter(body), 0)
    end = body[-1] + 1 if body else top
    if reading.verbatim:
        body = list(range(top, end))
    labels = [""] * width if layout.header is None else header_labels(sample[layout.header])
    by_column = zip(*(rows[at] for at in body), strict=True) if body else [()] * width
    read = [_column(cells, reading.verbatim) for cells in by_column]
    columns = [pa.chunked_array([cells]) for cells, _ in read]
    stored = {at: numbers for at, (cells, numbers) in enumerate(read) if cells.type == TEXT}
    table = Table(
        source,
        labels,
        len(body),
        columns.__getitem__,
        lambda row: f"row {body[row] + 1}",
        set(stored),
        reading.options.na,
        index_columns(labels, sample[layout.start :]),
        stored=stored,
        skipped=Counter(preamble=top - named, empty=end - top - len(body)),
    )
    return table, len(layout.numeric)
