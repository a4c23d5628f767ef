"""The result of `linbench fit`, laid out for people."""

import math
import unicodedata
from typing import Any

from linbench.cli.terminal import printable
from linbench.model.covariance import describe_dependence
from linbench.model.polynomial import term_names

_LINE_WIDTH = 96
_METRICS = {"mse": "MSE", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}

Summary = dict[str, Any]


def as_text(summary: Summary) -> str:
    parts = [_equation, _coefficients, _tests, _metrics, _validation, _circumstances]
    blocks = (part(summary) for part in parts)
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _variable(name: str, centre: float, scale: float) -> str:
    if not centre:
        return name
    # These two are exact: the coefficients hold for them alone.
    shifted = f"({name} {'-' if centre > 0 else '+'} {_exact(abs(centre))})"
    return shifted if scale == 1 else f"({shifted} / {_exact(scale)})"


def _equation(summary: Summary) -> list[str]:
    model, names = summary["centred"] or summary, {}
    if summary["centred"]:
        features, degree = summary["features"], summary["degree"]
        variables = [
            _variable(name, model["centre"][name], model["scale"][name]) for name in features
        ]
        names = dict(zip(term_names(features, degree), term_names(variables, degree), strict=True))
    terms = [
        (value, f" * {names.get(name, name)}") for name, value in model["coef"].items() if value
    ]
    if summary["has_intercept"] or model["intercept"] or not terms:
        terms.insert(0, (model["intercept"], ""))
    lines = [f"{summary['target']} = {_coefficient(terms[0][0])}{terms[0][1]}"]
    for value, factor in terms[1:]:
        term = f" {'-' if value < 0 else '+'} {_coefficient(abs(value))}{factor}"
        if len(lines[-1] + term) > _LINE_WIDTH:
            lines.append("   ")
        lines[-1] += term
    return lines


def _coefficients(summary: Summary) -> list[str]:
    def column(source: Summary) -> list[Any]:
        return [source["intercept"]] * summary["has_intercept"] + list(source["coef"].values())

    columns = {
        "term": ["(intercept)"] * summary["has_intercept"] + list(summary["coef"]),
        "coefficient": [_coefficient(value) for value in column(summary)],
    }
    if peer := summary["scikit_learn"]:
        columns["scikit-learn"] = [_coefficient(value) for value in column(peer)]
    if uncertainty := summary["uncertainty"]:
        percent = f"{100 * uncertainty['level']:g}%"
        titles = {
            "standard_error": ("HC3 error" if uncertainty["robust"] else "std. error", _number),
            "t": ("t", _statistic),
            "p": ("p", _probability),
            "low": (f"{percent} low", _number),
            "high": (f"{percent} high", _number),
        }
        for key, (title, spell) in titles.items():
            columns[title] = [spell(row[key]) for row in column(uncertainty)]
    lines = _table(list(columns), list(zip(*columns.values(), strict=True)))
    if summary["centred"]:
        lines.append("So far from zero these terms cancel: predict from the equation above.")
    if reason := summary["why_no_uncertainty"]:
        lines.append(f"No standard errors: {reason}")
    return lines


def _tests(summary: Summary) -> list[str]:
    if not (found := summary["uncertainty"]):
        return []
    spare, kind = found["degrees_of_freedom"], "Robust F" if found["robust"] else "F"
    lines = [
        f"Residual standard error {_number(found['residual_standard_error'])}"
        f" on {spare:,} degree{'' if spare == 1 else 's'} of freedom.",
        f"Adjusted R² {_number(found['adjusted_r2'])}."
        f" {kind}({len(summary['coef'])}, {spare}) = {_statistic(found['f'])},"
        f" p {_probability(found['f_p'])}.",
    ]
    if not summary["has_intercept"]:
        lines.append("With no intercept, these two compare the model with zero, as R does.")
    return lines


def _metrics(summary: Summary) -> list[str]:
    scored = {"fitted": summary["metrics"], "held out": summary["test_metrics"]}
    if peer := summary["scikit_learn"]:
        scored[f"scikit-learn's {peer['estimator']}"] = peer["metrics"]
    rows = [[name, f"{m['rows']:,}", *_scores(m)] for name, m in scored.items() if m]
    lines = _table(["", "rows", *_METRICS.values()], rows)
    if not summary["has_intercept"]:
        lines.append("R² compares the model with the target's mean, even with no intercept.")
    return lines


def _validation(summary: Summary) -> list[str]:
    if not (validation := summary["cross_validation"]):
        return []
    candidates = validation["candidates"]
    varied = [
        k for k, v in validation["best"].items() if any(c["options"][k] != v for c in candidates)
    ]
    rows = [
        [
            ", ".join(f"{name} {candidate['options'][name]:g}" for name in varied) or "mean",
            *_scores(candidate["mean"]),
            "chosen" if varied and candidate["options"] == validation["best"] else "",
        ]
        for candidate in candidates
    ]
    return _table([f"{validation['folds']}-fold cross-validation", *_METRICS.values(), ""], rows)


def _circumstances(summary: Summary) -> list[str]:
    rows = f"Rows: {summary['rows_used']:,} used"
    if summary["test_metrics"]:
        rows += f", {summary['test_metrics']['rows']:,} held out"
    passed_over = summary["passed_over"]
    if summary["rows_dropped"]:
        lacking = "a missing value or no weight" if summary["weights"] else "a missing value"
        reasons = {"incomplete": lacking, "totals": "totals", "notes": "text alone"}
        rows += f", {summary['rows_dropped']:,} dropped ({_counted(passed_over, reasons)})"
    lines = [rows + "."]
    reasons = {"preamble": "above the table", "comments": "comments", "empty": "empty or ruled"}
    if others := _counted(passed_over, reasons):
        lines.append(f"Other lines passed over: {others}.")
    if summary["weights"]:
        lines.append(f"Weights: {summary['weights']}, in the fit and in every score.")
    lines += [
        f"Dates: {name} counts days since {day}." for name, day in summary["date_origins"].items()
    ]
    lines += [f"Left out: {name} ({reason})." for name, reason in summary["left_out"].items()]
    solver = f"Solver: {summary['solver']} on {summary['backend']}"
    solver += "".join(f", {name} {summary[name]:g}" for name in ("l1", "l2") if summary[name])
    solver += f", {summary['status']}"
    if summary["solver"] != "direct":
        solver += f" after {summary['epochs']:,} epoch{'s' * (summary['epochs'] != 1)}"
    lines.append(solver + ".")
    rank, width = summary["rank"], len(summary["coef"])
    if rank is not None and rank < width and not summary["l2"]:
        cause = describe_dependence(summary["dependent"], summary["constant"])
        lines.append(
            f"Rank {rank} of {width}: {cause or 'there are too few rows to settle every term'}."
            " Of the equally good answers, this has the smallest coefficients."
        )
    return lines


def _counted(counts: dict[str, int], reasons: dict[str, str]) -> str:
    return ", ".join(f"{text}: {counts[key]:,}" for key, text in reasons.items() if counts[key])


def _scores(metrics: Summary) -> list[str]:
    return [_number(metrics[key]) for key in _METRICS]


def _coefficient(value: float) -> str:
    return f"{value + 0.0:.10g}"


def _exact(value: float) -> str:
    return repr(value).removesuffix(".0")


def _statistic(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.4g}"


def _probability(value: float) -> str:
    return "< 1e-300" if value < 1e-300 else "undefined" if math.isnan(value) else f"{value:.3g}"


def _number(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.7g}"


def _table(header: list[str], body: list[Any]) -> list[str]:
    """The first column is set left and the others right."""
    rows = [[printable(cell) for cell in row] for row in [header, *body]]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            [name + " " * (widths[0] - _width(name)), *map(str.rjust, cells, widths[1:])]
        ).rstrip()
        for name, *cells in rows
    ]


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(bool(unicodedata.combining(c)) for c in text)
