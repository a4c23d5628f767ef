"""Reads the table on a sheet of an xlsx workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from linbench.backends.errors import InputError
from linbench.model.tables.arrays import from_numpy, from_texts
from linbench.model.tables.layout import (
    SAMPLE_ROWS,
    Layout,
    UnclearHeader,
    find_layout,
    first_filled,
    header_labels,
    index_columns,
)
from linbench.model.tables.limits import check_size, check_width
from linbench.model.tables.table import ReadOptions, Table, listed, quoted

# What one cell of a sheet's rectangle costs, in the parser and then as a Python object.
_CELL_BYTES = 16
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)([0-9]+)["'][^>]*(?<!/)>""")


def read_workbook(data: bytes, source: str, options: ReadOptions, verbatim: bool) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_unpacked_size(data, source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        if options.sheet is not None:
            names = [_named_sheet(book.sheet_names, str(options.sheet), source)]
        best = None
        for name in names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            where = f"{source} (sheet {quoted(name)})" if len(book.sheet_names) > 1 else source
            table, numeric = _sheet_table(rows, where, options.header, verbatim)
            if len(names) > 1:
                table.notes = (f"read sheet {quoted(name)}; --sheet chooses among {listed(names)}",)
            # A cover sheet may hold a number or two, but not two columns of them.
            rank = (min(numeric, 2), min(table.rows, 3))
            if best is None or rank > best[0]:
                best = rank, table
            if rank == (2, 3):
                break
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{source} is not a readable xlsx workbook: {error}") from None
    if best is None or not best[1].labels:
        raise InputError(f"{source} is empty")
    return best[1]


def _check_unpacked_size(data: bytes, source: str) -> None:
    """The parser fills in the whole rectangle around a sheet's cells, however few they are."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{source} is a zip archive but not xlsx; unpack it, or save as xlsx")
        members = archive.infolist()
        check_size(sum(m.file_size for m in members), f"{source}, unpacked,", in_parts=False)
        for member in members:
            if cells := _FILLED_CELL.findall(archive.read(member)):
                letters, numbers = map(set, zip(*cells, strict=True))
                last = max(letters, key=lambda name: (len(name), name.upper())).upper()
                columns = sum((code - 64) * 26**at for at, code in enumerate(last[:8][::-1]))
                rows = max(int(number[:12]) for number in numbers)
                what = f"{source}, whose cells reach column {last.decode()} and row {rows},"
                check_size(rows * columns * _CELL_BYTES, what, in_parts=False)


def _named_sheet(names: list[str], wanted: str, source: str) -> str:
    for name in names:
        if name.casefold() == wanted.casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{source} has no sheet {quoted(wanted)}; its sheets are {listed(names)}")


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        # A stored 1.234 is no thousand: one more zero puts that beyond doubt.
        return re.sub(r"(\.[0-9]{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
    return str(getattr(cell, "value", cell)).strip()


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    values = np.array(cells, object)
    empty = values == ""
    if set(map(type, values[~empty])) <= {float, int}:
        values[empty] = np.nan
        return pa.chunked_array([from_numpy(values.astype(np.float64))])
    return pa.chunked_array([from_texts([*map(_text, cells)])])


def _sheet_table(
    rows: list[list[Any]], source: str, header: bool | None, verbatim: bool
) -> tuple[Table, int]:
    """The sheet's table, and how many numeric columns its first rows show."""
    filled = [at for at, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    sample = [[*map(_text, rows[at])] for at in filled[:SAMPLE_ROWS]]
    width = len(sample[0]) if sample else 0
    check_width(width, source)
    try:
        layout = find_layout(sample, header)
    except UnclearHeader as error:
        raise InputError(f"{source}: row {filled[error.row] + 1} {error}") from None
    if layout is None:
        named = header is not False and bool(sample)
        layout = Layout(0 if named else None, int(named), width, ())
    body = filled[layout.start :]
    if verbatim and body:
        body = list(range(body[0], body[-1] + 1))
    labels = [""] * width if layout.header is None else header_labels(sample[layout.header])
    by_column = zip(*(rows[at] for at in body), strict=True) if body else [()] * width
    columns = [_column(cells) for cells in by_column]
    index = index_columns(labels, first_filled(sample[layout.start :]))
    table = Table(
        source, labels, len(body), columns.__getitem__, lambda row: f"row {body[row] + 1}", index
    )
    return table, len(layout.numeric)
