"""The result of `linbench fit` as plain data. Both the JSON and the text are made from it."""

import json
import math
from collections.abc import Sequence
from typing import Any

from linbench.cli.fit_analysis import Outcome
from linbench.cli.fit_plan import Plan
from linbench.cli.fit_source import Source


def summarise(outcome: Outcome, source: Source, plan: Plan) -> dict[str, Any]:
    fit, table = outcome.fit, source.table
    held_out = outcome.test_metrics.rows if outcome.test_metrics else 0
    terms = outcome.terms.select(term_names(table.features, fit.degree))
    return {
        "target": table.target,
        "features": list(table.features),
        "intercept": float(fit.intercept),
        "coef": _named(fit.coef, terms, outcome),
        "rows_used": int(outcome.metrics.rows),
        "rows_dropped": int(source.rows - outcome.metrics.rows - held_out),
        "left_out": dict(table.left_out),
        "status": fit.status,
        "solver": fit.solver,
        "backend": fit.backend,
        "epochs": fit.epochs,
        "rank": fit.rank,
        "has_intercept": fit.has_intercept,
        "degree": fit.degree,
        "l1": fit.options.l1,
        "l2": fit.options.l2,
        "metrics": _metrics(outcome.metrics),
        "test_metrics": outcome.test_metrics and _metrics(outcome.test_metrics),
        "uncertainty": _uncertainty(outcome, terms, plan.level),
        "why_no_uncertainty": outcome.why_no_uncertainty,
        "cross_validation": outcome.validation and _validation(outcome.validation),
        "scikit_learn": outcome.peer and _peer(outcome.peer, terms, outcome),
    }


def as_json(summary: dict[str, Any]) -> str:
    return json.dumps(_finite(summary), indent=2, allow_nan=False)


def term_names(features: Sequence[str], degree: int) -> list[str]:
    """A distinct name for each coefficient, even beside a column that is itself called x^2."""
    names: dict[str, None] = {}
    for power in range(1, degree + 1):
        for base in features:
            suffix = f"^{power}" if power > 1 else ""
            while base + suffix in names:
                base = f"({base})"
            names[base + suffix] = None
    return list(names)


def _named(coef: Any, terms: list[str], outcome: Outcome) -> dict[str, float]:
    values = outcome.terms.select(outcome.terms.gathered(coef).tolist())
    return dict(zip(terms, values, strict=True))


def _metrics(metrics: Any) -> dict[str, Any]:
    return {**{k: float(v) for k, v in metrics._asdict().items()}, "rows": int(metrics.rows)}


def _uncertainty(outcome: Outcome, terms: list[str], level: float) -> dict[str, Any] | None:
    if outcome.uncertainty is None:
        return None
    rows = [
        {"standard_error": float(error), "low": float(low), "high": float(high)}
        for error, low, high in zip(*outcome.uncertainty, strict=True)
    ]
    intercept = rows.pop(0) if outcome.fit.has_intercept else None
    return {"level": level, "intercept": intercept, "coef": dict(zip(terms, rows, strict=True))}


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


def _peer(peer: Any, terms: list[str], outcome: Outcome) -> dict[str, Any]:
    return {
        "estimator": peer.estimator,
        "intercept": peer.intercept,
        "coef": _named(peer.coef, terms, outcome),
        "metrics": _metrics(peer.metrics),
    }


def _finite(node: Any) -> Any:
    """JSON has no NaN or infinity, so an undefined R² becomes null."""
    if isinstance(node, dict):
        return {key: _finite(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_finite(item) for item in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node
