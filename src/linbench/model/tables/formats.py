"""Settles the one format of a column, and refuses any cell that departs from it."""

from dataclasses import dataclass, replace

from linbench.errors import InputError
from linbench.model.tables.spelling import is_currency
from linbench.model.tables.survey import DAY_NUMBERS, Profile, Survey
from linbench.model.tables.table import ReadOptions, quoted

_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class Format:
    """How a column's cells are written. A saved model keeps it."""

    # None if no number showed it. The other mark may group thousands.
    decimal: str | None = None
    # A currency, "%" or a unit such as "kg".
    unit: str = ""
    # The user's codes for a missing value.
    na: tuple[str, ...] = ()
    # For dates: the day that counts as 0, and whether 01/02/2024 is in February.
    origin: str | None = None
    day_first: bool | None = None


def settle_format(
    survey: Survey,
    position: int,
    options: ReadOptions,
    as_days: bool = False,
    fitted: Format | None = None,
) -> Format:
    """`fitted` is the format in the data that a model was fitted to, and binds these cells too.

    Dates come back with an empty origin, which takes another look at their cells.
    """
    profile, form = survey.profiles[position], Format(na=tuple(options.na))
    if absence := profile.examples.get("absent"):
        raise InputError(absence)
    if as_days and not profile.is_within(DAY_NUMBERS):
        return replace(form, origin="", day_first=options.day_first)
    if (profile.counts["word"] or profile.kind == "text") and profile.kind != "truths":
        raise InputError(
            profile.stray(
                "Correct it, or pass it to --na if it means a missing value; --features can leave "
                "the column out, and --one-hot can encode it as categories"
            )
        )
    if infinite := profile.examples.get("infinite"):
        raise InputError(f"{infinite} is not finite; correct it, or empty the cell")
    unit = _settle_unit(profile, fitted)
    return replace(form, decimal=_settle_mark(survey, profile, options, fitted), unit=unit)


def _settle_unit(profile: Profile, fitted: Format | None) -> str:
    """5% beside 0.05, or 1.2 k beside 950, are not on one scale. $5 beside 5 is."""
    unit, others = profile.unit, "the column's other cells"
    if fitted and (fitted.unit or not is_currency(unit)):
        unit, others = fitted.unit, "the cells that the model was fitted to"
    for odd in sorted(profile.units.keys() - {unit} - ({""} if is_currency(unit) else set())):
        raise InputError(
            f"{profile.examples[f'unit {odd}']} differs from {others}, which have "
            f"{f'the unit {quoted(unit)}' if unit else 'no unit'}; write them all in one unit"
        )
    return unit


def _marks_in_use(survey: Survey) -> set[str]:
    return {p.own_mark for p in survey.profiles if p.own_mark and p.kind == "numbers"}


def likely_mark(survey: Survey, profile: Profile, options: ReadOptions) -> str:
    return options.mark or profile.own_mark or max(_marks_in_use(survey), default=".")


def _settle_mark(
    survey: Survey, profile: Profile, options: ReadOptions, fitted: Format | None
) -> str | None:
    """By the options, or the column's own numbers, or the model, or the other columns."""
    sign = next((sign for sign in ",." if profile.counts[f"unclear {sign}"]), None)
    mark = options.mark or profile.own_mark
    if mark and (odd := profile.examples.get(_OTHER_MARK[mark])):
        proof = "" if options.mark else f", as in {profile.examples[mark]}"
        raise InputError(
            f"{odd} is not a number with the decimal mark '{mark}'{proof}; "
            "correct it, or see --decimal"
        )
    known = None if options.mark or not fitted else fitted.decimal
    if mark and not (sign and known):
        return mark
    in_use = {mark} if mark else _marks_in_use(survey)
    if sign is None:
        return in_use.pop() if len(in_use) == 1 else None
    if known:
        suggests_comma = not in_use and sign == "," and ";" in survey.separators
        mark = None if in_use - {known} or (suggests_comma and known == ".") else known
    else:
        mark = _mark_from_context(profile, sign, in_use, survey.separators)
    if mark is None:
        doubt = f", since the model was fitted with the decimal mark '{known}'" if known else ""
        raise InputError(
            f"{profile.examples[f'unclear {sign}']} is ambiguous{doubt}. Pass --thousands '{sign}' "
            f"if the '{sign}' separates thousands, or --decimal '{sign}' if it is the decimal mark"
        )
    return mark


def _mark_from_context(
    profile: Profile, sign: str, in_use: set[str], separators: set[str | None]
) -> str | None:
    """For a column in which every `sign` has three digits after it. None if in doubt."""
    if in_use == {","}:
        # Decimal commas in a comma-separated file show that it has been through two locales.
        return None if "," in separators and sign == "." else ","
    if len(in_use) > 1:
        return None
    if in_use or (profile.unit in ("$", "£") and ";" not in separators):
        return "."
    # Alone, 1.234 is a decimal, unless semicolons or a neighbour such as 950 suggest otherwise.
    return None if sign == "," or ";" in separators or profile.counts["hundreds"] else "."
