"""What the xlsx parser does not tell beforehand, or at all, read from a workbook's XML."""

import html
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np

from linbench.errors import InputError
from linbench.model.tables.limits import check_size

# What a cell of the sheet's rectangle costs: in the parser, and then as a Python object.
_CELL_BYTES = 16
# The parser, Python and Arrow each hold a shared string once for every cell that shows it.
_STRING_COPIES = 2
_WINDOW_BYTES = 2**22
_CELL = rb"<(?:\w+:)?c\s(?=[^>]{0,200}?\br=[\"']([A-Za-z]{1,8})([0-9]{1,12}))"
_FILLED = re.compile(_CELL + rb"[^>]{0,200}+(?<!/)>")
_SHARED = re.compile(rb"\bt=[\"']s[\"'][^>]{0,200}+>\s*+<(?:\w+:)?v>\s*+([0-9]{1,12})")
_FORMULA = re.compile(
    _CELL + rb"([^>]{0,200}+)>\s*+<(?:\w+:)?f\b[^>]{0,200}+>([^<]*+)(?:</(?:\w+:)?f>)?\s*+"
    rb"(<(?:\w+:)?(?:v|is)\b[^>]{0,200}+>)?([^<]*+)"
)


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**at for at, code in enumerate(letters.upper()[::-1]))


def _found(pattern: re.Pattern[bytes], xml: bytes) -> Iterator[list]:
    """The matches, some rows at a time, since they take more memory than the XML."""
    start = 0
    while start < len(xml):
        end = xml.find(b"row>", start + _WINDOW_BYTES)
        yield pattern.findall(xml, start, start := end if end > 0 else len(xml))


class Archive:
    def __init__(self, data: bytes, source: str) -> None:
        self.source, self.zip = source, zipfile.ZipFile(io.BytesIO(data))
        self.members = {member.filename.lower(): member for member in self.zip.infolist()}
        if "xl/workbook.xml" not in self.members:
            raise InputError(f"{source} is a zip archive but not xlsx; unpack it, or save as xlsx")
        size = sum(member.file_size for member in self.zip.infolist())
        check_size(size, f"{source}, unpacked,", in_parts=False)

    def _read(self, name: str) -> bytes:
        member = self.members.get(name.lower())
        return self.zip.read(member) if member else b""

    def _sheet(self, name: str) -> bytes:
        book = ElementTree.fromstring(self._read("xl/workbook.xml"))
        links = ElementTree.fromstring(self._read("xl/_rels/workbook.xml.rels"))
        sheets = [s for s in book.iterfind(".//{*}sheet") if s.get("name") == name]
        ids = [value for sheet in sheets for key, value in sheet.items() if key.endswith("}id")]
        target = next((link.get("Target", "") for link in links if link.get("Id") in ids), "")
        return self._read(posixpath.join("xl", target).lstrip("/")) or self._read(target)

    def inspect(self, name: str) -> dict[tuple[int, int], str]:
        """Refuses a sheet too large to parse. Returns its formulas with no value, by their cell."""
        xml = self._sheet(name)
        rows, last = 0, b""
        for cells in filter(None, _found(_FILLED, xml)):
            letters, numbers = map(set, zip(*cells, strict=True))
            rows, last = max(rows, *map(int, numbers)), max(last, *letters, key=_column_number)
        what = f"{self.source}, whose cells reach column {last.decode()} and row {rows},"
        check_size(rows * _column_number(last) * _CELL_BYTES, what, in_parts=False)
        strings = self._read("xl/sharedStrings.xml")
        starts = (found.start() for found in re.finditer(rb"<(?:\w+:)?si\b", strings))
        lengths, text = np.diff(np.fromiter(starts, np.int64), append=[len(strings)] * 2), 0
        for shown in _found(_SHARED, xml):
            text += int(lengths.take(np.fromiter(map(int, shown), np.int64), mode="clip").sum())
        what = f"{self.source}, with its repeated text unpacked,"
        check_size(_STRING_COPIES * text, what, in_parts=False)
        return self._formulas(xml) if re.search(rb"[<:]f[\s>/]", xml) else {}

    def _formulas(self, xml: bytes) -> dict[tuple[int, int], str]:
        # Some writers store 0 for every formula, and ask the spreadsheet to work them out.
        all_zero = b'fullCalcOnLoad="1"' in self._read("xl/workbook.xml")
        absent, zeros = {}, {}
        for found in _FORMULA.finditer(xml):
            letters, row, attributes, formula, stores, value = found.groups()
            cell = int(row) - 1, _column_number(letters) - 1
            shown = "=" + html.unescape(formula[:60].decode(errors="replace"))
            is_text = stores and re.search(rb"\bt=.(?:str|inlineStr)", attributes)
            if not value.strip() and not is_text:
                absent[cell] = shown
            elif all_zero := all_zero and value == b"0":
                zeros[cell] = shown
        return absent | zeros if all_zero else absent
