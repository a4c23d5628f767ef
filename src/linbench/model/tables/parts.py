"""The one way from files to a plan, whether their rows then fit in memory or not."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from linbench.errors import InputError
from linbench.model.tables import totals
from linbench.model.tables.bare_totals import FEW_ROWS, find_bare_totals, stands_out
from linbench.model.tables.dates import settle_dates
from linbench.model.tables.files import read_tables
from linbench.model.tables.limits import check_size, fits
from linbench.model.tables.matrix import with_levels
from linbench.model.tables.plan import Feature, Plan, Request, make_plan
from linbench.model.tables.survey import Survey
from linbench.model.tables.table import Reading, Table
from linbench.model.tables.totals import DATA, NOTE, TOTAL


@dataclass
class Part:
    """A run of one file's rows."""

    reload: Callable[[], Table]
    source: str
    rows: int
    # The rows that are not observations, or claim not to be, each with its role.
    aside: np.ndarray
    roles: np.ndarray
    kept: Table | None = None

    @property
    def data_rows(self) -> int:
        return self.rows - len(self.aside)

    def whole(self) -> tuple[Table, np.ndarray]:
        table = self.kept or self.reload()
        if table.rows != self.rows:
            raise InputError(f"{self.source} changed while it was being read")
        return table, self.all_roles()

    def all_roles(self) -> np.ndarray:
        roles = np.zeros(self.rows, np.uint8)
        roles[self.aside] = self.roles
        return roles

    def assign(self, roles: np.ndarray) -> None:
        self.aside = np.flatnonzero(roles)
        self.roles = roles[self.aside]

    def observations(self) -> Table:
        table, roles = self.whole()
        return table.take(roles == DATA)


@dataclass
class Parts:
    """All the rows of some files."""

    parts: list[Part] = field(default_factory=list)
    # How many lines are not observations, for each reason.
    passed_over: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def tables(self) -> Iterator[Table]:
        return (part.observations() for part in self.parts)

    def plan(self, paths: Sequence[str], request: Request, reading: Reading) -> Plan:
        survey = self._survey(paths, reading)
        if any((part.roles != NOTE).any() for part in self.parts):
            self._set_summaries_aside(totals.Quantities(survey, reading.options))
        self._set_bare_total_aside(totals.Quantities(survey, reading.options))
        self._report("totals", totals.SUMMARIES)
        self._report("notes", [NOTE])
        plan = make_plan(survey, request, reading.options)
        plan = replace(plan, encoding=tuple(map(self._with_origin, plan.encoding)))
        for feature in (*plan.encoding, plan.target):
            profile = survey.profiles[survey.first.find(feature.name)]
            if feature.levels is None and (notice := profile.code_notice()):
                self.notes.append(notice)
        return with_levels(plan, self.tables)

    def _survey(self, paths: Sequence[str], reading: Reading) -> Survey:
        survey, held, rows, whole = None, 0, 0, reading.part_bytes is None
        for path in paths:
            for table in read_tables(path, reading):
                self.passed_over += table.skipped
                self.notes += table.notes
                if not table.rows:
                    continue
                if survey is None:
                    survey = Survey(table)
                    reading = replace(reading, expected=[*filter(None, table.labels)])
                held, rows = held + table.nbytes, rows + table.rows
                if whole:
                    check_size(8 * rows, f"{table.source}, as numbers,", path != "-")
                roles = totals.find_roles(table)
                survey.add(table.take(roles == DATA))
                aside = np.flatnonzero(roles)
                kept = table if whole and (not self.parts or fits(held)) else None
                part = Part(table.reload, table.source, table.rows, aside, roles[aside], kept)
                self.parts.append(part)
        if survey is None:
            source = "standard input" if paths[0] == "-" else paths[0]
            raise InputError(f"{source} has no rows of data")
        if not any(survey.first.labels) and self.passed_over["preamble"]:
            self.notes.append(
                "no line above the numbers plainly names each column, so they are col0, col1, ..."
            )
        return survey

    def _set_summaries_aside(self, quantities: totals.Quantities) -> None:
        summaries, doubts = totals.summary_roles(quantities, (p.whole() for p in self.parts))
        self.notes += doubts
        for part in self.parts:
            if not np.isin(part.roles, [*summaries, NOTE]).all():
                table, roles = part.whole()
                cleared = ~np.isin(roles, [*summaries, NOTE, DATA])
                quantities.survey.add(table.take(cleared))
                part.assign(np.where(cleared, DATA, roles))

    def _set_bare_total_aside(self, quantities: totals.Quantities) -> None:
        rows, largest = (
            sum(part.data_rows for part in self.parts),
            max(self.parts, key=lambda part: part.data_rows),
        )
        if rows <= 3 or (
            rows > FEW_ROWS and not stands_out(quantities, self.tables, largest.observations)
        ):
            return
        found = find_bare_totals(quantities, self.tables)
        # Of two rows that are each the sum of the rest, neither is a total.
        if sum(map(len, found)) == 1:
            for part, among in zip(self.parts, found, strict=True):
                roles = part.all_roles()
                roles[np.flatnonzero(roles == DATA)[among]] = TOTAL
                part.assign(roles)

    def _report(self, reason: str, roles: Sequence[int]) -> None:
        found = [(part, part.aside[np.isin(part.roles, roles)]) for part in self.parts]
        if count := sum(len(rows) for _, rows in found):
            self.passed_over[reason] = count
            part, row = next((part, int(rows[0])) for part, rows in found if len(rows))
            others = f" and {count - 1:,} more" if count > 1 else ""
            place = f"{part.source}, {part.whole()[0].locate(row)}"
            self.notes.append(f"dropped as {reason}: {place}{others}")

    def _with_origin(self, feature: Feature) -> Feature:
        if feature.format is None or feature.format.origin is None:
            return feature
        origin, day_first = settle_dates(self.tables(), feature.name, feature.format.day_first)
        return replace(feature, format=replace(feature.format, origin=origin, day_first=day_first))
