"""The work of `linbench fit`: hold out, cross-validate, fit and judge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import linbench
from linbench.cli.fit_indicators import Terms
from linbench.cli.terminal import notice
from linbench.model.inference import summary_of_terms
from linbench.model.options import Options

if TYPE_CHECKING:
    from linbench.cli.fit_peer import Peer
    from linbench.cli.fit_plan import Plan
    from linbench.cli.fit_progress import Progress
    from linbench.cli.fit_source import Source
    from linbench.model.inference import Summary
    from linbench.model.scoring import Metrics
    from linbench.model.validation import CrossValidation


@dataclass
class Outcome:
    """A fit and all that was learned about it."""

    fit: linbench.Fit
    terms: Terms
    metrics: Metrics
    validation: CrossValidation | None
    test_metrics: Metrics | None = None
    summary: Summary | None = None
    why_no_summary: linbench.InputError | None = None
    peer: Peer | None = None
    rows_to_draw: Any = None


def analyse(source: Source, plan: Plan, progress: Progress) -> Outcome:
    table, X, weights = source.table, source.X, source.weights
    y: Any = source.y
    held_out = None
    if plan.test_size is not None:
        split = plan.test_size, plan.options["seed"]
        X, y, *held_out = linbench.hold_out(X, y, *split)
        if weights is not None:
            # The same seed and number of rows give the same split.
            _, weights, _, held_weights = linbench.hold_out(weights, weights, *split)
            held_out.append(held_weights)
    validation, chosen = None, {name: values[0] for name, values in plan.candidates.items()}
    if plan.folds is not None:
        progress.begin("cross-validating")
        validation = linbench.cross_validate(
            X, y, plan.folds, plan.shuffle, weights, **plan.options, **plan.candidates
        )
        chosen = validation.best.options
    progress.begin("fitting")
    watching = _watching(plan, chosen, progress)
    fit = linbench.fit(X, y, sample_weight=weights, **plan.options, **chosen, **watching)
    progress.begin("scoring")
    terms = Terms.of(fit, X)
    fit = replace(terms.tidy(fit), columns=table.features)
    outcome = Outcome(fit, terms, linbench.score(fit, X, y, weights), validation)
    if held_out:
        outcome.test_metrics = linbench.score(fit, *held_out)
    progress.begin("finding standard errors")
    try:
        outcome.summary = summary_of_terms(fit, X, y, plan.level, weights, plan.robust, terms.kept)
    except linbench.InputError as reason:
        outcome.why_no_summary = reason
    if plan.compare:
        from linbench.cli.fit_peer import fit_peer

        progress.begin("fitting with scikit-learn")
        outcome.peer = fit_peer(fit, X, y, weights)
    if plan.plot:
        outcome.rows_to_draw = X, y
        if y is None:
            from linbench.cli.fit_parts import sample

            progress.begin("sampling rows to draw")
            outcome.rows_to_draw = sample(X, fit)
    return outcome


def _watching(plan: Plan, chosen: dict[str, Any], progress: Progress) -> dict[str, Any]:
    """The options of `fit` that feed the progress line, the log and the plot."""
    if Options(**plan.options, **chosen).chosen_solver() == "direct":
        if plan.log_every:
            notice("note: the direct solver takes no steps to log; add --solver gd to see some")
        return {}

    def callback(snapshot: Any) -> None:
        progress.epoch_done(snapshot)
        if plan.log_every:
            notice(f"epoch {snapshot.epoch:>6}  cost {snapshot.cost:.10g}")

    for_plot = max(1, (plan.options.get("epochs") or 0) // 1000) if plan.plot else None
    return {"callback": callback, "history": plan.log_every or for_plot}
