"""The result of `linbench fit`, laid out for people."""

import math
from typing import Any

from linbench.backends.solvers.catalog import SOLVERS
from linbench.cli.render.columns import aligned
from linbench.cli.terminal import printable
from linbench.model.evaluation.dependence import describe_dependence
from linbench.model.polynomial import term_names

_LINE_WIDTH = 96
_METRICS = {"mse": "MSE", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}

Document = dict[str, Any]


def as_text(document: Document) -> str:
    parts = [_equation, _coefficients, _tests, _metrics, _validation, _circumstances]
    blocks = (part(document) for part in parts)
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _variable(name: str, centre: float, scale: float) -> str:
    if not centre:
        return name
    # These two are exact: the coefficients hold for them alone.
    shifted = f"({name} {'-' if centre > 0 else '+'} {_exact(abs(centre))})"
    return shifted if scale == 1 else f"({shifted} / {_exact(scale)})"


def _equation(document: Document) -> list[str]:
    model, names = document["centred"] or document, {}
    if document["centred"]:
        features, degree = document["features"], document["degree"]
        variables = [
            _variable(name, model["centre"][name], model["scale"][name]) for name in features
        ]
        names = dict(zip(term_names(features, degree), term_names(variables, degree), strict=True))
    terms = [
        (value, f" * {names.get(name, name)}") for name, value in model["coef"].items() if value
    ]
    if document["has_intercept"] or model["intercept"] or not terms:
        terms.insert(0, (model["intercept"], ""))
    lines = [f"{document['target']} = {_coefficient(terms[0][0])}{terms[0][1]}"]
    for value, factor in terms[1:]:
        term = f" {'-' if value < 0 else '+'} {_coefficient(abs(value))}{factor}"
        if len(lines[-1] + term) > _LINE_WIDTH:
            lines.append("   ")
        lines[-1] += term
    return lines


def _coefficients(document: Document) -> list[str]:
    first = 0 if document["has_intercept"] else 1

    def column(source: Document) -> list[Any]:
        return [source["intercept"], *source["coef"].values()][first:]

    columns = {
        "term": ["(intercept)", *document["coef"]][first:],
        "coefficient": [_coefficient(value) for value in column(document)],
    }
    if peer := document["scikit_learn"]:
        columns["scikit-learn"] = [_coefficient(value) for value in column(peer)]
    if uncertainty := document["uncertainty"]:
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
    if document["centred"]:
        lines.append("So far from zero these terms cancel: predict from the equation above.")
    if reason := document["why_no_uncertainty"]:
        lines.append(f"No standard errors: {reason}")
    return lines


def _tests(document: Document) -> list[str]:
    if not (found := document["uncertainty"]):
        return []
    spare, kind = found["degrees_of_freedom"], "Robust F" if found["robust"] else "F"
    lines = [
        f"Residual standard error {_number(found['residual_standard_error'])}"
        f" on {spare:,} degree{'' if spare == 1 else 's'} of freedom.",
        f"Adjusted R² {_number(found['adjusted_r2'])}."
        f" {kind}({len(document['coef'])}, {spare}) = {_statistic(found['f'])},"
        f" p {_probability(found['f_p'])}.",
    ]
    if not document["has_intercept"]:
        lines.append("With no intercept, these two compare the model with zero, as R does.")
    return lines


def _metrics(document: Document) -> list[str]:
    scored = {"fitted": document["metrics"], "held out": document["test_metrics"]}
    if peer := document["scikit_learn"]:
        scored[f"scikit-learn's {peer['estimator']}"] = peer["metrics"]
    rows = [[name, f"{m['rows']:,}", *_scores(m)] for name, m in scored.items() if m]
    lines = _table(["", "rows", *_METRICS.values()], rows)
    if not document["has_intercept"]:
        lines.append("R² compares the model with the target's mean, even with no intercept.")
    return lines


def _validation(document: Document) -> list[str]:
    if not (validation := document["cross_validation"]):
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


def _circumstances(document: Document) -> list[str]:
    rows = f"Rows: {document['rows_used']:,} used"
    if document["test_metrics"]:
        rows += f", {document['test_metrics']['rows']:,} held out"
    passed_over = document["passed_over"]
    if document["rows_dropped"]:
        lacking = "a missing value or no weight" if document["weights"] else "a missing value"
        reasons = {"incomplete": lacking, "totals": "totals", "notes": "text alone"}
        rows += f", {document['rows_dropped']:,} dropped ({_counted(passed_over, reasons)})"
    lines = [rows + "."]
    reasons = {"preamble": "above the table", "comments": "comments", "empty": "empty or ruled"}
    if others := _counted(passed_over, reasons):
        lines.append(f"Other lines passed over: {others}.")
    if document["weights"]:
        lines.append(f"Weights: {document['weights']}, in the fit and in every score.")
    lines += [
        f"Dates: {name} counts days since {day}." for name, day in document["date_origins"].items()
    ]
    lines += [f"Left out: {name} ({reason})." for name, reason in document["left_out"].items()]
    solver = f"Solver: {document['solver']} on {document['backend']}"
    solver += "".join(f", {name} {document[name]:g}" for name in ("l1", "l2") if document[name])
    solver += f", {document['status']}"
    if SOLVERS[document["solver"]].iterative:
        solver += f" after {document['epochs']:,} epoch{'' if document['epochs'] == 1 else 's'}"
    lines.append(solver + ".")
    rank, width = document["rank"], len(document["coef"])
    if rank is not None and rank < width and not document["l2"]:
        cause = describe_dependence(document["dependent"], document["constant"])
        lines.append(
            f"Rank {rank} of {width}: {cause or 'there are too few rows to settle every term'}."
            " Of the equally good answers, this has the smallest coefficients."
        )
    return lines


def _counted(counts: dict[str, int], reasons: dict[str, str]) -> str:
    return ", ".join(f"{text}: {counts[key]:,}" for key, text in reasons.items() if counts[key])


def _scores(metrics: Document) -> list[str]:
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
    return aligned([header, *body], right=range(1, len(header)))
