"""Cuts text into records, which are lines except where a quoted cell holds a line break."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from linbench.model.tables.arrays import from_offsets, matches, pc, to_integers

# Space-aligned text: cells are parted by any white space, or only by gaps wider than one space.
SPACES, GAPS = " ", "  "
ALIGNED = (SPACES, GAPS)
# A ruled line under a header, or the fence around a pasted table.
RULE = r"[-=+|: \t]*(?:----|===|---[ :]*\|)[-=+|: \t]*|```\w*"


@dataclass(frozen=True)
class Records:
    data: bytes
    # Where each record starts, and where the last one ends.
    offsets: np.ndarray
    # How many lines come before each record, and how many there are in all.
    lines: np.ndarray
    # Whether the last record has a quote that is never closed.
    unclosed: bool

    def array(self, kind: pa.DataType) -> pa.Array:
        return from_offsets(self.data, self.offsets, kind)


def escaped(separator: str) -> str:
    return r" \t" if separator in ALIGNED else f"\\x{ord(separator):02x}"


def _line_offsets(data: bytes) -> np.ndarray:
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    if b"\r" in data:
        returns = np.flatnonzero(codes[:-1] == ord("\r"))
        ends = np.sort(np.concatenate([ends, returns[codes[returns + 1] != ord("\n")]]))
    starts = np.concatenate([[0], ends + 1])
    return starts if starts[-1] == len(data) else np.append(starts, len(data))


def split_records(data: bytes, separator: str) -> Records:
    offsets = _line_offsets(data)
    starts_record = np.ones(len(offsets), bool)
    opened = None
    if b'"' in data:
        lines = from_offsets(data, offsets, pa.large_binary())
        odd = np.flatnonzero(to_integers(pc.count_substring(lines, '"')) % 2)
        # A quote in the middle of a cell, as in 5" pipe, opens nothing.
        opens = re.compile(f'(?:^|[{escaped(separator)}]) ?"(?:[^"]++|"")*+$'.encode()).search
        for line in odd.tolist():
            if opened is not None:
                starts_record[opened + 1 : line + 1] = False
                opened = None
            elif opens(data[offsets[line] : offsets[line + 1]]):
                opened = line
        if opened is not None:
            starts_record[opened + 1 : -1] = False
    kept = np.flatnonzero(starts_record)
    return Records(data, offsets[kept], kept, opened is not None)


def data_rows(
    records: Records, separator: str, width: int, verbatim: bool, ends_file: bool
) -> tuple[np.ndarray, Counter[str]]:
    """Which records are rows of the table, and how many of the others are of each kind.

    With `verbatim`, whatever could be a row is one.
    """
    lines = records.array(pa.large_binary())
    parting = escaped(separator)
    delimited = width > 1 and separator not in ALIGNED
    comment = r"#+(?:\s|$)" + (f"|#[^{parting}]*$" if delimited else "")
    comments = matches(lines, f"^(?:{comment})")
    empty = matches(lines, rf'^[\s"\x1a{parting}]*$')
    if verbatim and width == 1:
        comments = np.zeros(len(lines), bool)
        written = np.flatnonzero(matches(lines, r"[^\s\x1a]"))
        empty = ends_file & (np.arange(len(lines)) > written.max(initial=-1))
    elif verbatim and separator != SPACES:
        has_cells = matches(lines, f"[{parting}]" if delimited else r"\S(?:  |\t)\s*\S")
        comments, empty = comments & ~has_cells, empty & ~has_cells
    empty = empty | matches(lines, rf"^(?:{RULE})\s*$")
    counts = Counter(comments=int(comments.sum()), empty=int(empty.sum()))
    return ~(comments | empty), counts
