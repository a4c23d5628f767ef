"""The result of `linbench fit` as plain data. Both the JSON and the text are made from it."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from linbench.model.evaluation.dependence import DependentColumns
from linbench.model.polynomial import term_names
from linbench.model.workflow.analysis import Analysis

_OF_EACH_TERM = ("standard_error", "t", "p", "low", "high")
_OF_THE_MODEL = (
    *("level", "robust", "residual_standard_error", "degrees_of_freedom"),
    *("r2", "adjusted_r2", "f", "f_p"),
)


def as_document(analysis: Analysis) -> dict[str, Any]:
    fit, table = analysis.fit, analysis.table
    held_out = analysis.test_metrics.rows if analysis.test_metrics else 0
    dropped = int(table.rows - analysis.metrics.rows - held_out)
    names = term_names(table.features, fit.degree)
    terms, refusal = analysis.terms.select(names), analysis.why_no_summary
    ties = refusal if isinstance(refusal, DependentColumns) else DependentColumns("")
    return {
        "target": table.target,
        "features": list(table.features),
        "date_origins": {
            f.name: f.format.origin for f in table.encoding if f.format and f.format.origin
        },
        "weights": table.weights_column,
        "intercept": float(fit.intercept),
        "coef": _named(fit.coef, terms, analysis),
        "centred": _centred(analysis, table.features, terms),
        "rows_used": int(analysis.metrics.rows),
        "rows_dropped": dropped,
        "passed_over": _passed_over(table.passed_over, dropped),
        "left_out": dict(table.left_out),
        "status": fit.status,
        "solver": fit.solver,
        "backend": fit.backend,
        "epochs": fit.epochs,
        "rank": fit.rank,
        "dependent": [names[column] for column in ties.dependent],
        "constant": [names[column] for column in ties.constant],
        "has_intercept": fit.has_intercept,
        "degree": fit.degree,
        "l1": fit.options.l1,
        "l2": fit.options.l2,
        "metrics": _metrics(analysis.metrics),
        "test_metrics": analysis.test_metrics and _metrics(analysis.test_metrics),
        "uncertainty": _uncertainty(analysis, terms),
        "why_no_uncertainty": refusal and str(refusal),
        "cross_validation": analysis.validation and _validation(analysis.validation),
        "scikit_learn": analysis.peer and _peer(analysis.peer, terms, analysis),
    }


def _passed_over(counts: dict[str, int], dropped: int) -> dict[str, int]:
    """Every line that is neither the header nor an observation."""
    reasons = "preamble", "comments", "empty", "totals", "notes"
    found = {reason: counts.get(reason, 0) for reason in reasons}
    return found | {"incomplete": dropped - found["totals"] - found["notes"]}


def as_json(summary: dict[str, Any]) -> str:
    return json.dumps(_finite(summary), indent=2, allow_nan=False)


def _named(coef: Any, terms: list[str], analysis: Analysis) -> dict[str, float]:
    values = analysis.terms.select(analysis.terms.gathered(coef).tolist())
    return dict(zip(terms, values, strict=True))


def _metrics(metrics: Any) -> dict[str, Any]:
    return {**{k: float(v) for k, v in metrics._asdict().items()}, "rows": int(metrics.rows)}


def _centred(
    analysis: Analysis, features: Sequence[str], terms: list[str]
) -> dict[str, Any] | None:
    if analysis.fit.centred is None:
        return None
    intercept, coef, _, *form = analysis.fit.centred
    centre, scale = np.array(form).tolist()
    return {
        "centre": dict(zip(features, centre, strict=True)),
        "scale": dict(zip(features, scale, strict=True)),
        "intercept": intercept,
        "coef": _named(coef, terms, analysis),
    }


def _uncertainty(analysis: Analysis, terms: list[str]) -> dict[str, Any] | None:
    if (summary := analysis.summary) is None:
        return None
    columns = [getattr(summary, key).tolist() for key in _OF_EACH_TERM]
    rows = [dict(zip(_OF_EACH_TERM, row, strict=True)) for row in zip(*columns, strict=True)]
    intercept = rows.pop(0) if analysis.fit.has_intercept else None
    whole = {key: getattr(summary, key) for key in _OF_THE_MODEL}
    return whole | {"intercept": intercept, "coef": dict(zip(terms, rows, strict=True))}


def _validation(validation: Any) -> dict[str, Any]:
    return {
        "folds": len(validation.best.folds),
        "best": validation.best.options,
        "candidates": [
            {
                "options": candidate.options,
                "mean": _metrics(candidate.mean),
                "folds": [_metrics(fold) for fold in candidate.folds],
            }
            for candidate in validation.candidates
        ],
    }


def _peer(peer: Any, terms: list[str], analysis: Analysis) -> dict[str, Any]:
    return {
        "estimator": peer.estimator,
        "intercept": peer.intercept,
        "coef": _named(peer.coef, terms, analysis),
        "metrics": _metrics(peer.metrics),
    }


def _finite(node: Any) -> Any:
    """JSON has no NaN or infinity, so an undefined R² becomes null."""
    if isinstance(node, dict):
        return {key: _finite(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_finite(item) for item in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node
