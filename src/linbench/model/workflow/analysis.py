"""From files to a judged model: read, hold out, cross-validate, fit and judge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import linbench
from linbench.backends.solvers.catalog import SOLVERS
from linbench.model.options import Options
from linbench.model.workflow.indicators import Terms
from linbench.model.workflow.reading import Cluster, load_table
from linbench.model.workflow.request import FitRequest, Listener

if TYPE_CHECKING:
    from linbench.model.evaluation.cross_validation import CrossValidation
    from linbench.model.evaluation.inference import Summary
    from linbench.model.evaluation.scoring import Metrics
    from linbench.model.tables import Dataset, Scan
    from linbench.model.workflow.comparison import PeerFit
    from linbench.model.workflow.reading import LoadedTable


@dataclass
class Analysis:
    """A fit and all that was learned about it."""

    table: Dataset | Scan
    fit: linbench.Fit
    terms: Terms
    metrics: Metrics
    validation: CrossValidation | None
    test_metrics: Metrics | None = None
    summary: Summary | None = None
    why_no_summary: linbench.InputError | None = None
    peer: PeerFit | None = None
    rows_to_draw: Any = None


def fit_table(
    paths: list[str],
    reading: dict[str, Any],
    request: FitRequest,
    cluster: Cluster | None = None,
    listener: Listener | None = None,
) -> Analysis:
    """`reading` holds the arguments of `tables.read_dataset`."""
    listener, reading = (
        listener or Listener(),
        reading | {"degree": max(request.candidates["degree"])},
    )
    with load_table(paths, reading, request, cluster or Cluster(), listener) as loaded:
        return _analyse(loaded, request, listener)


def _analyse(source: LoadedTable, request: FitRequest, listener: Listener) -> Analysis:
    from linbench.model.evaluation.inference import summary_of_terms

    table, X, weights = source.table, source.X, source.weights
    y: Any = source.y
    held_out = None
    if request.test_size is not None:
        split = request.test_size, request.options.get("seed", 0)
        X, y, *held_out = linbench.hold_out(X, y, *split)
        if weights is not None:
            # The same seed and number of rows give the same split.
            _, weights, _, held_weights = linbench.hold_out(weights, weights, *split)
            held_out.append(held_weights)
    validation, chosen = None, {name: values[0] for name, values in request.candidates.items()}
    if request.folds is not None:
        listener.begin("cross-validating")
        validation = linbench.cross_validate(
            X, y, request.folds, request.shuffle, weights, **request.options, **request.candidates
        )
        chosen = validation.best.options
    listener.begin("fitting")
    watching = _watching(request, chosen, listener)
    fit = linbench.fit(X, y, sample_weight=weights, **request.options, **chosen, **watching)
    listener.begin("scoring")
    terms = Terms.of(fit, X)
    fit = replace(terms.tidy(fit), columns=table.features)
    analysis = Analysis(table, fit, terms, linbench.score(fit, X, y, weights), validation)
    if held_out:
        analysis.test_metrics = linbench.score(fit, *held_out)
    listener.begin("finding standard errors")
    try:
        analysis.summary = summary_of_terms(
            fit, X, y, request.level, weights, request.robust, terms.kept
        )
    except linbench.InputError as reason:
        analysis.why_no_summary = reason
    if request.compare:
        from linbench.model.workflow.comparison import fit_peer

        listener.begin("fitting with scikit-learn")
        analysis.peer = fit_peer(fit, X, y, weights, listener)
    if request.plot:
        analysis.rows_to_draw = X, y
        if y is None:
            from linbench.model.workflow.on_cluster import sample

            listener.begin("sampling rows to draw")
            analysis.rows_to_draw = sample(X, fit)
    return analysis


def _watching(request: FitRequest, chosen: dict[str, Any], listener: Listener) -> dict[str, Any]:
    """The options of `fit` that feed the listener line, the log and the plot."""
    if not SOLVERS[Options(**request.options, **chosen).chosen_solver()].iterative:
        if request.log_every:
            listener.note("the direct solver takes no steps to log; add --solver gd to see some")
        return {}
    for_plot = max(1, (request.options.get("epochs") or 0) // 1000) if request.plot else None
    return {"callback": listener.epoch_done, "history": request.log_every or for_plot}
