"""Predictions for a table's rows that are as fair as the model and the table allow."""

import warnings
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd
from numpy.random import RandomState
from sklearn.base import BaseEstimator, is_classifier

from weald._base.estimators import Estimator
from weald._base.ties import Basis, Tie, Ties
from weald._base.validated import ValidatedClassifier, ValidatedEstimator
from weald._columns.errors import expecting_new_labels
from weald._engine.buffers import Array
from weald.evaluation.refits import Refit, TiedTable, sample
from weald.explanation.rows import Predictor, Provenance, for_shuffling, tied_table
from weald.report.findings import COVERAGE

_MOST_ROWS = 100_000
_MOST_CELLS = 2**24  # rows x classes
_CELLS_AT_ONCE = 2**24
_FEWEST_REFITTED_ROWS = 40


@dataclass(frozen=True)
class Scored:
    seen: Provenance
    rows: Array
    predictions: Array  # rows x the model's classes, or rows x 1
    decided: Array | None = None  # class numbers, where those need not be the likeliest
    intervals: Array | None = None
    validation_basis: Basis | None = None
    copy: tuple[Predictor, Array, Provenance] | None = None  # whose columns are shuffled in the model's place
    is_from_fit: bool = False
    periods: Array | None = None


def score_rows(
    predictor: Predictor,
    y: Array,
    seen: Provenance,
    weights: Array | None,
    groups: Tie,
    time: Tie,
    random: RandomState,
) -> Scored:
    """Its training table is scored by what a model kept from its fit, out of bag, or else by copies."""
    model = predictor.model
    rows = sample(random, seen.rows, min(_MOST_ROWS, _MOST_CELLS // len(getattr(model, "classes_", [0]))))
    if not seen.is_training_table:
        return _by_the_model(predictor, seen, rows)
    if groups is None and time is None and (kept := _from_the_fit(model, seen)):
        return kept
    table = tied_table(predictor, y, weights, groups, time)
    if seen.basis == "out-of-bag" and not _bags_keep(model, table.ties, groups):
        seen = Provenance("training", 1.0, seen.rows, seen.X)
    refits = []
    if seen.oob_mask is None:  # stored predictions give the scores, but shuffling needs a model
        refits = _refits(model, table, random, most=1 if seen.basis == "out-of-bag" else None)
    if seen.basis == "out-of-bag":
        rows = table.ties.without_copies(rows)
        scored = Scored(seen, rows, seen.out_of_bag(model, rows))
    elif refits:
        rows = np.concatenate([each.rows for each in refits])
        predictions = np.concatenate([each.predictions for each in refits])
        decided = [each.decided for each in refits if each.decided is not None]
        seen = replace(seen, basis="cross-validated")
        scored = Scored(seen, rows, predictions, np.concatenate(decided) if decided else None)
        if table.ties.time is not None:
            scored = replace(
                scored, periods=np.arange(len(refits)).repeat([len(each.rows) for each in refits])
            )
    else:
        return _by_the_model(predictor, seen, rows)
    copy = for_shuffling(refits[0], table) if refits else None
    return replace(scored, validation_basis=table.ties.basis, copy=copy)


def _from_the_fit(model: BaseEstimator, seen: Provenance) -> Scored | None:
    if not isinstance(model, ValidatedEstimator) or (kept := model.validation_.sample) is None:
        return None
    predictions, basis = kept.predictions.astype(np.float64), model.validation_basis_
    is_out_of_bag = seen.basis == "out-of-bag" and basis != "later_rows"
    return Scored(
        replace(seen, basis="out-of-bag" if is_out_of_bag else "cross-validated"),
        kept.rows.astype(np.intp),
        predictions,
        decided=None if kept.decided is None else kept.decided.astype(np.intp),
        intervals=None if kept.spreads is None else model.bounds(predictions[:, 0], kept.spreads, COVERAGE),
        validation_basis=basis,
        is_from_fit=True,
        periods=kept.periods,
    )


@expecting_new_labels()
def _by_the_model(predictor: Predictor, seen: Provenance, rows: Array) -> Scored:
    model = predictor.model
    blocks = np.array_split(rows, min(1 + len(rows) * predictor.n_columns // _CELLS_AT_ONCE, len(rows)))
    scored = Scored(seen, rows, np.concatenate([predictor.predict(block) for block in blocks]))
    if isinstance(model, ValidatedClassifier):
        return replace(scored, decided=model.choose(scored.predictions))
    if is_classifier(model) and not isinstance(model, Estimator):  # it may have a threshold of its own
        labels = np.concatenate([np.ravel(model.predict(predictor.rows(block))) for block in blocks])
        numbers = pd.Index(model.classes_).get_indexer(labels)
        return replace(scored, decided=numbers if numbers.min() >= 0 else None)
    if getattr(model, "intervals_", None) is not None and isinstance(model, ValidatedEstimator):
        intervals = [model.predict_interval(predictor.rows(block), COVERAGE) for block in blocks]
        return replace(scored, intervals=np.concatenate(intervals))
    return scored


def _bags_keep(model: BaseEstimator, ties: Ties, given_groups: Tie) -> bool:
    """A namesake's bags know nothing of ties, and no model's bags tell how it does on later rows."""
    if isinstance(model, ValidatedClassifier) and model.decision_ is not None:
        return False  # its thresholds were chosen on those predictions
    if isinstance(model, ValidatedEstimator) and given_groups is None:
        return ties.time is None
    return ties.are_none


def _refits(model: BaseEstimator, table: TiedTable, random: RandomState, most: int | None) -> list[Refit]:
    """Empty if the model cannot be fitted on a part of the table."""
    if len(table.y) < _FEWEST_REFITTED_ROWS:
        return []
    try:
        return list(islice(table.refits(model, random), most))
    except ValueError as error:  # such as a frozen forest, which refuses other rows than its own
        warnings.warn(f"The model cannot be fitted on a part of its table: {error}", stacklevel=4)
        return []
