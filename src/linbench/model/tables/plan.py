"""Chooses the target and the features."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from linbench.errors import InputError
from linbench.model.tables.formats import Format, settle_format
from linbench.model.tables.survey import Profile, Survey
from linbench.model.tables.table import ReadOptions, Table, listed, quoted

_REASONS = {
    "empty": "no values",
    "text": "text",
    "truths": "true or false; name it in --features to use it as 1 and 0",
    "dates": "dates; name it in --features to count days",
    "codes": "codes with leading zeros; name it in --features to use it as numbers",
}


@dataclass(frozen=True)
class Feature:
    """A column of the file. With `levels` it gives one column of X for each but the first."""

    name: str
    levels: tuple[str, ...] | None = None
    # How its cells were written. None leaves that to each table that is read.
    format: Format | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        if self.levels is None:
            return (self.name,)
        return tuple(f"{self.name}={level}" for level in self.levels[1:])


@dataclass(frozen=True)
class Request:
    """The columns that the user named."""

    target: str | None
    features: Sequence[str] | None
    one_hot: Sequence[str]
    weights: str | None


@dataclass(frozen=True)
class Plan:
    """All that is needed to turn any part of the data into numbers in the same way."""

    target: Feature
    encoding: tuple[Feature, ...]
    weights: Feature | None
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for feature in self.encoding for name in feature.columns)


def make_plan(survey: Survey, request: Request, options: ReadOptions) -> Plan:
    """One-hot features come back with empty levels, since those depend on the rows kept."""
    table, profiles = survey.first, survey.profiles
    one_hot = _find_all(table, request.one_hot)
    named = None if request.features is None else _find_all(table, request.features)
    weights = None if request.weights is None else table.find(request.weights)
    taken = {*one_hot, *(named or ())}
    if request.target is None:
        target = _default_target(survey, taken, weights)
    elif (target := table.find(request.target)) in taken:
        raise InputError(f"{quoted(table.names[target])} is the target, so it cannot be a feature")
    if weights == target:
        raise InputError(f"{quoted(table.names[target])} cannot be both the target and the weights")
    others = sorted(set(range(len(profiles))) - {target} - ({weights} - taken))
    if named is None:
        features = [p for p in others if p in one_hot or survey.is_quantity(p)]
        left_out = _left_out(table, profiles, sorted(set(others) - set(features)))
    else:
        features, left_out = named + [p for p in one_hot if p not in named], {}
    if not features:
        raise InputError(
            f"{table.source} has no numeric column besides the target "
            f"{quoted(table.names[target])}; its columns are {listed(table.names)}. "
            "--one-hot uses a text column, and --separator corrects a wrong split"
        )

    def feature(position: int) -> Feature:
        name = table.names[position]
        table.find(name)  # refuses a name that two columns share
        if position in one_hot:
            return Feature(name, (), Format(na=tuple(options.na)))
        as_days = position in features and profiles[position].kind == "dates"
        return Feature(name, None, settle_format(survey, position, options, as_days))

    encoding = tuple(map(feature, features))
    return Plan(feature(target), encoding, None if weights is None else feature(weights), left_out)


def _find_all(table: Table, names: Sequence[str]) -> list[int]:
    positions = [table.find(name) for name in ([names] if isinstance(names, str) else names)]
    if len(set(positions)) < len(positions):
        repeated = max(positions, key=positions.count)
        raise InputError(f"column {quoted(table.names[repeated])} is listed twice")
    return positions


def _default_target(survey: Survey, taken: set[int], weights: int | None) -> int:
    table, profiles = survey.first, survey.profiles
    usable = [p for p in range(len(profiles)) if survey.is_quantity(p) and p != weights]
    if not usable:
        raise InputError(
            f"{table.source} has no numeric column; its columns are {listed(table.names)}"
        )
    later = set(range(usable[-1] + 1, len(profiles))) - taken - table.index - {weights}
    for profile in map(profiles.__getitem__, sorted(later)):
        if profile.kind == "text" and 4 * profile.numbers >= profile.words:
            raise InputError(
                profile.stray("Other cells there are: correct it, or name the target with --target")
            )
    if usable[-1] in taken:
        raise InputError(
            f"the last numeric column, {quoted(table.names[usable[-1]])}, would be the target but "
            "is listed as a feature; name the target with --target"
        )
    return usable[-1]


def _left_out(table: Table, profiles: Sequence[Profile], positions: list[int]) -> dict[str, str]:
    reasons = {}
    for position in positions:
        profile, name = profiles[position], table.names[position]
        if profile.kind == "empty" and not table.labels[position]:
            continue
        if position in table.index:
            reasons[name] = "row index"
        elif profile.kind == "text" and profile.numbers:
            cells = profile.words + profile.numbers
            reasons[name] = f"text in {profile.words} of {cells} cells"
        else:
            reasons[name] = _REASONS[profile.kind]
    return reasons
