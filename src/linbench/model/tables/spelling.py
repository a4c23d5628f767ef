"""How people write numbers. The patterns suit both Python's `re` and Arrow's RE2."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from linbench.model.tables.arrays import (
    from_numpy,
    is_among,
    matches,
    pc,
    select,
    text_scalar,
    to_floats,
)

MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "nil"),
    *("missing", "?", ":", ".", "..", "...", "-", "--", "---", "–", "—", "−", "\\n"),
    *("*" * count for count in range(1, 9)),
)
_MISSING_SET = frozenset(MISSING)
PLAIN = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
CODE = r"0[0-9]+"
# A plain number whose point cannot be there to group thousands.
SURE_POINT = r"[-+]?(?:(?:0?|[0-9]{4,})\.[0-9]+|[0-9]+\.(?:[0-9]{0,2}|[0-9]{4,}))(?:[eE].+)?"
TRUE, FALSE = "(?i)^true$", "(?i)^false$"

_GAP = "[ \u00a0\u202f\u2009]"
_GROUPING = " \u00a0\u202f\u2009'’"
_CURRENCY = r"(?:US|CA|AU|NZ|HK|MX|[ACRS])?\$|[€£¥￥₹₩₽₺₪฿¢]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|zł"
_SIGN = f"{_CURRENCY}|%"
_UNIT = rf"(?:{_GAP}[A-Za-z°µ][A-Za-z/²³]{{0,7}}|°[CF]?|[kmc]?[gm]|m[²³sl]|lbs?|ft)"
_INFINITY = "[-+]?(?i:inf|infinity)"
_FULL_WIDTH = "^[\uff01-\uff5e0-9.,+-]+$"
_ALL_BUT_UNIT = f"[0-9.,][0-9.,{_GROUPING}]*(?:[eEdD][-+−]?[0-9]+)?|[-+−–‐()]|{_GAP}"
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


_BARE = f"^(?:{_number('.')}|{_number(',')}|{_INFINITY})$"
# A quick first sieve, which spares dates and names all the other patterns.
_COULD_BE_NUMBER = (
    f"^[^0-9]{{0,7}}[0-9][0-9.,{_GROUPING}]*(?:[eEdD][-+−]?[0-9]+)?[^0-9]{{0,10}}$"
    f"|{_FULL_WIDTH}|^{_INFINITY}$"
)
is_currency = re.compile(_CURRENCY).fullmatch
_is_plain = re.compile(PLAIN).fullmatch


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING_SET


def without_unit(cell: str) -> str:
    return re.sub(f"(?<=[0-9]){_UNIT}$", "", cell) if cell[-1:] > "9" and cell[0] <= "9" else cell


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
class CellValues:
    """A column's values under each decimal mark: NaN where a cell is no such number."""

    missing: np.ndarray
    by_mark: dict[str, np.ndarray]
    # Each cell's currency, percent sign or unit, if some have one.
    units: pa.DictionaryArray | None = None

    @property
    def is_number(self) -> np.ndarray:
        return ~(np.isnan(self.by_mark["."]) & np.isnan(self.by_mark[","]))


def missing_values(na: Sequence[str]) -> list[float]:
    """The numbers among the user's codes, so that -999 also stands for -999.0."""
    return [float(code.replace(",", ".")) for code in na if _is_plain(code.replace(",", "."))]


def read_numbers(cells: pa.Array, na: Sequence[str]) -> CellValues:
    missing = is_among(pc.ascii_lower(cells), [*MISSING, *na, *map(str.lower, na)])
    tried, units = ~missing, None
    bare = select(cells, tried)
    quick = {".": _cast(bare), ",": None}
    if quick["."] is None and not matches(bare, r"\.").any():
        quick[","] = _cast(pc.replace_substring(bare, ",", "."))
    if all(values is None for values in quick.values()) and not matches(bare, _BARE).all():
        tried &= matches(cells, _COULD_BE_NUMBER)
        bare = select(cells, tried)
        if len(bare):
            bare, found = _undress(bare)
            blank = pa.repeat(text_scalar(""), len(cells))
            units = pc.replace_with_mask(blank, from_numpy(tried), found).dictionary_encode()

    def reading(mark: str) -> np.ndarray:
        values = np.full(len(cells), np.nan)
        values[tried] = _read_with(bare, mark) if quick[mark] is None else quick[mark]
        return values

    point = reading(".")
    comma = reading(",") if matches(bare, "[.,]").any() else point
    if codes := missing_values(na):
        # 1,000 is not the code 1 just because one mark would make it so.
        missing = missing | np.isin(np.where(np.isnan(point), comma, point), codes)
        point[missing] = comma[missing] = np.nan
    return CellValues(missing, {".": point, ",": comma}, units)


def _cast(cells: pa.Array) -> np.ndarray | None:
    try:
        # A failing cast is slow, so try a few cells first.
        cells[:32].cast(pa.float64())
        return to_floats(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _undress(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The numbers without brackets or units, and the units: currency and percent signs too."""
    if (wide := matches(cells, _FULL_WIDTH) & matches(cells, "[^ -~]")).any():
        cells = pc.if_else(from_numpy(wide), pc.utf8_normalize(cells, "NFKC"), cells)
    units = pc.replace_substring_regex(cells, _ALL_BUT_UNIT, "")
    for pattern, replacement in ((f"([0-9]){_UNIT}$", r"\1"), *_UNDRESS):
        if matches(cells, pattern).any():
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells, units


def _read_with(bare: pa.Array, mark: str) -> np.ndarray:
    valid = matches(bare, f"^(?:{_number(mark)}|{_INFINITY})$")
    values = np.full(len(bare), np.nan)
    if valid.any():
        digits = select(bare, valid)
        grouping = f"[{',' if mark == '.' else '.'}{_GROUPING}]"
        if matches(digits, grouping).any():
            digits = pc.replace_substring_regex(digits, grouping, "")
        values[valid] = to_floats(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    return values
