"""How people write numbers. The patterns suit both Python's `re` and Arrow's RE2."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from linbench.model.tables.arrays import (
    from_numpy,
    from_texts,
    matches,
    pc,
    select,
    to_floats,
    to_mask,
)

MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "nil"),
    *("missing", "?", ".", "..", "...", "-", "--", "---", "–", "—", "−", "\\n"),
)
_MISSING_SET = frozenset(MISSING)
PLAIN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
CODE = r"0[0-9]+"

_GAP = "[ \u00a0\u202f\u2009]"
_GROUPING = " \u00a0\u202f\u2009'’"
_CURRENCY = r"(?:US|CA|AU|NZ|HK|MX|[ACRS])?\$|[€£¥￥₹₩₽₺₪฿¢]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|zł"
_SIGN = f"{_CURRENCY}|%"
_UNIT = rf"(?:{_GAP}[A-Za-z°µ][A-Za-z/²³]{{0,7}}|°[CF]?|[kmc]?[gm]|m[²³sl]|lbs?|ft)"
_FULL_WIDTH = "^[\uff01-\uff5e0-9.,+-]+$"
_UNDRESS = (
    ("^[−–‐]", "-"),
    ("([0-9][eE])−", r"\1-"),
    (f"^([-+(]?){_GAP}?(?:{_CURRENCY}){_GAP}*", r"\1"),
    (rf"{_GAP}?(?:{_SIGN})(\)?)$", r"\1"),
    (r"^\(([0-9.,][^()]*)\)$", r"-\1"),
    ("^([0-9.,].*)[-−]$", r"-\1"),
    (f"^(?:-{_GAP}|−)", "-"),
    (r"^([-+]?[0-9]*\.[0-9]+)[dD]([-+][0-9]+)$", r"\1e\2"),
)


def _number(mark: str) -> str:
    """A bare number whose decimal mark is `mark`. Groups of thousands must be regular."""
    other = "," if mark == "." else "."
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}})+"
    if mark == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    return f"[-+]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_BARE = f"^(?:{_number('.')}|{_number(',')}|[-+]?(?i:inf|infinity))$"
# A quick first sieve, which spares dates and names all the other patterns.
_COULD_BE_NUMBER = (
    f"^[^0-9]{{0,7}}[0-9][0-9.,{_GROUPING}]*(?:[eEdD][-+−]?[0-9]+)?[^0-9]{{0,10}}$"
    f"|^[\uff01-\uff5e0-9.,+-]+$|^[-+]?(?i:inf|infinity)$"
)
_is_plain = re.compile(PLAIN).fullmatch


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING_SET


def is_number(cell: str) -> bool:
    return bool(_is_plain(cell)) or (len(cell) < 64 and _is_dressed_number(cell))


@lru_cache(maxsize=4096)
def _is_dressed_number(cell: str) -> bool:
    if re.match(_BARE, cell):
        return True
    if re.match(_FULL_WIDTH, cell):
        cell = unicodedata.normalize("NFKC", cell)
    for pattern, replacement in _UNDRESS:
        cell = re.sub(pattern, replacement, cell)
    return bool(re.match(_BARE, cell))


@dataclass(frozen=True)
class Readings:
    """A text column's values under each decimal mark: NaN where a cell is no such number."""

    cells: pa.Array
    missing: np.ndarray
    by_mark: dict[str, np.ndarray]
    # The first row whose currency or percent sign differs from the rows before it.
    clash: int | None = None


def read_numbers(cells: pa.Array) -> Readings:
    missing = to_mask(pc.is_in(pc.ascii_lower(cells), value_set=from_texts(MISSING)))
    tried = ~missing
    bare = select(cells, tried)
    quick = {".": _cast(bare), ",": None}
    if quick["."] is None and not matches(bare, r"\.").any():
        quick[","] = _cast(pc.replace_substring(bare, ",", "."))
    dressed = all(values is None for values in quick.values()) and not matches(bare, _BARE).all()
    if dressed:
        tried &= matches(cells, _COULD_BE_NUMBER)
        bare = _undress(select(cells, tried))
    by_mark = {mark: np.full(len(cells), np.nan) for mark in ".,"}
    for mark, values in quick.items():
        if values is None and mark == "," and not matches(bare, "[.,]").any():
            values = by_mark["."][tried]
        by_mark[mark][tried] = _read_with(bare, mark) if values is None else values
    clash = _first_clash(cells, np.fmax(*by_mark.values())) if dressed and len(bare) else None
    return Readings(cells, missing, by_mark, clash)


def _cast(cells: pa.Array) -> np.ndarray | None:
    try:
        # A failing cast is slow, so try a few cells first.
        cells[:32].cast(pa.float64())
        return to_floats(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _undress(cells: pa.Array) -> pa.Array:
    """Takes off currency signs, percent signs, brackets and a unit that every cell shares."""
    if not len(cells):
        return cells
    if (wide := matches(cells, _FULL_WIDTH) & matches(cells, "[^ -~]")).any():
        cells = pc.if_else(from_numpy(wide), pc.utf8_normalize(cells, "NFKC"), cells)
    if unit := re.search(f"[0-9]({_UNIT})$", cells[0].as_py()):
        shared = to_mask(pc.ends_with(cells, unit[1]))
        if shared.mean() > 0.5:
            cells = pc.replace_substring_regex(cells, f"{unit[1]}$", "")
    for pattern, replacement in _UNDRESS:
        if matches(cells, pattern).any():
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _read_with(bare: pa.Array, mark: str) -> np.ndarray:
    valid = matches(bare, f"^(?:{_number(mark)}|[-+]?(?i:inf|infinity))$")
    values = np.full(len(bare), np.nan)
    if valid.any():
        digits = select(bare, valid)
        grouping = f"[{',' if mark == '.' else '.'}{_GROUPING}]"
        if matches(digits, grouping).any():
            digits = pc.replace_substring_regex(digits, grouping, "")
        values[valid] = to_floats(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    return values


def _first_clash(cells: pa.Array, values: np.ndarray) -> int | None:
    """5% beside 0.05, or $5 beside €5, are not on one scale. $5 beside 5 is, and zero is zero."""
    counted = np.abs(values) > 0
    signed = counted & matches(cells, _SIGN)
    if not signed.any():
        return None
    signs = re.findall(_SIGN, cells[int(signed.argmax())].as_py())
    alike = to_mask(pc.match_substring(cells, signs[0]))
    odd = (counted if signs[0] == "%" else signed) & ~alike
    if odd.sum() > (signed & alike).sum():
        odd = signed & alike
    return int(odd.argmax()) if odd.any() else None
