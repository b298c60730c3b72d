"""`explain`: one pass over a model and a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.validation import check_is_fitted

from weald._base.parameters import Seed
from weald._base.ties import Tie
from weald._base.validated import positive_of
from weald._columns.inputs import ByRow, TableLike, check_target, check_weights, without_nullable_dtypes
from weald._engine import budget
from weald._engine.buffers import Array
from weald.explanation import effects
from weald.explanation.result import Explanation
from weald.explanation.rows import Predictor, trace_rows
from weald.explanation.scoring import score_rows
from weald.forest.importance import column_names, encode_truth


def explain(
    model: BaseEstimator,
    X: TableLike,
    y: TableLike,
    *,
    columns: Sequence[str] | None = None,
    held_out: bool = False,
    sample_weight: ByRow = None,
    groups: Tie = None,
    time: Tie = None,
    n_repeats: int = 5,
    progress: bool = True,
    random_state: Seed = 0,
) -> Explanation:
    """Scores, errors, thresholds, importances, SHAP values and partial dependence of a model on a table.

    A model's own training table is scored by the held-out predictions that it kept from its fit, out of bag,
    or else by copies fitted on part of it. The result always says whether the model has seen the rows.
    Large tables are sampled, and rows without a target are left out.

    Parameters
    ----------
    columns : the columns whose partial dependence is wanted. By default, the nine most important.
    held_out : promises that the model was not trained on these rows, where weald cannot tell by itself.
    sample_weight : what each row counts in the scores.
    groups, time : for the training table, which rows are held out together, as in a deep forest's `fit`.
    n_repeats : how often each column is shuffled.
    progress : report on standard error once a run has taken a few seconds.
    """
    check_is_fitted(model)
    if not (is_regressor(model) or (is_classifier(model) and hasattr(model, "predict_proba"))):
        raise TypeError(f"explain needs a regressor, or a classifier with predict_proba, not {model!r}.")
    target = getattr(y, "name", None)
    predictor = Predictor(model, X)
    by_row = (
        check_weights(sample_weight, predictor.n_rows),
        *(_as_values(X, predictor, each) for each in (groups, time)),
    )
    predictor, y, (weights, groups, time) = _labelled_rows(predictor, y, by_row)
    names = column_names(model, predictor.n_columns)
    asked = None if columns is None else _positions(columns, names)
    (truth, classes), random = encode_truth(model, y), check_random_state(random_state)
    with budget.reporting("Explaining", progress):
        with budget.part(1, 0.25):
            seen = trace_rows(model, predictor.X, truth, held_out)
            scored = score_rows(predictor, y, seen, weights, groups, time, random)
        rows, predictions = scored.rows, scored.predictions
        with budget.part(1, 0.4):
            found, measured = effects.importances(
                *scored.copy or (predictor, truth, scored.seen), n_repeats, random
            )
        outputs, curves = classes[: predictions.shape[1]] or ["prediction"], {}
        plotted = measured[found.ranking[: effects.COLUMNS_PLOTTED]].tolist() if asked is None else asked
        for column in plotted:
            with budget.part(1, 0.5 / len(plotted)):
                curves[names[column]] = effects.partial_dependence(predictor, column, outputs, random)
        positive = positive_of(model, classes, truth)
        amounts = (
            predictions.max(axis=1) if positive is None or len(outputs) < 2 else predictions[:, positive]
        )
        with budget.part(1, 1):
            reasons = effects.reasons(predictor, rows, amounts, random)
    decided = scored.decided
    if classes:
        decided = predictions.argmax(axis=1) if decided is None else decided
        predictions = np.pad(predictions, ((0, 0), (0, len(classes) - len(outputs))))
    return Explanation(
        model=model,
        target=str(target) if target not in (None, "") else "the target",
        shape=predictor.X.shape,
        basis=scored.seen.basis,
        share_seen=scored.seen.share_seen,
        rows=rows,
        classes=classes,
        truth=truth[rows],
        predictions=predictions if classes else predictions[:, 0],
        importances=found,
        dependence={name: curve for name, curve in curves.items() if len(curve)},
        validation_basis=scored.validation_basis,
        weights=None if weights is None else weights[rows],
        decided=decided,
        positive=positive,
        intervals=scored.intervals,
        reasons=reasons,
        is_from_fit=scored.is_from_fit,
        periods=scored.periods,
    )


def _as_values(X: TableLike, predictor: Predictor, tie: Tie) -> Tie:
    """A name stays one, unless it is that of a column which the model does not have."""
    is_spare = isinstance(tie, str) and tie in getattr(X, "columns", ())
    return X[tie] if is_spare and tie not in getattr(predictor.X, "columns", ()) else tie


def _labelled_rows(
    predictor: Predictor, y: TableLike, by_row: Sequence[Any]
) -> tuple[Predictor, Array, Sequence[Any]]:
    """`by_row` are further arguments, of which some have a value for each row."""
    y = without_nullable_dtypes(y)
    y = y.to_numpy() if hasattr(y, "to_numpy") else np.asarray(y, None if hasattr(y, "dtype") else object)
    if y.shape[:1] != (predictor.n_rows,):
        raise ValueError(f"X has {predictor.n_rows:,} rows, but y has shape {y.shape}.")
    labelled = np.flatnonzero(~pd.isna(y).any(axis=tuple(range(1, y.ndim))))
    if not len(labelled):
        raise ValueError("No row has a target, so there is nothing to score.")
    if len(labelled) < len(y):
        predictor, y = Predictor(predictor.model, predictor.rows(labelled)), y[labelled]
        by_row = [_safe_indexing(each, labelled) if np.ndim(each) else each for each in by_row]
    return predictor, check_target(predictor.model, y, predictor.X), by_row


def _positions(columns: Sequence[str], names: list[str]) -> list[int]:
    asked = [columns] if isinstance(columns, str) else list(map(str, columns))
    if unknown := [name for name in asked if name not in names]:
        raise ValueError(f"The model has no column named {unknown[0]!r}.")
    return [names.index(name) for name in asked]
