"""`explain`, one pass over a model and a table, and the `Explanation` that it returns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import RandomState
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.validation import check_is_fitted

from weald._base.metrics import metrics_for, score_each
from weald._base.parameters import Seed
from weald._base.ties import Basis, Tie, Ties
from weald._base.validated import ValidatedEstimator
from weald._caching import cached_property
from weald._columns.inputs import ByRow, TableLike, check_target, check_weights, without_nullable_dtypes
from weald._engine.buffers import Array
from weald.evaluation.refits import Refit, TiedTable, sample
from weald.explanation.effects import importances, partial_dependence
from weald.explanation.rows import Predictor, Provenance, for_shuffling, tied_table, trace_rows
from weald.forest.importance import Importances, column_names, encode_truth
from weald.report import wording
from weald.report.page import Page, Report, as_text

_BINS = 10
_MOST_SCORED_ROWS = 100_000
_MOST_SCORED_CELLS = 2**24  # rows x classes
_CELLS_AT_ONCE = 2**24
_COLUMNS_PLOTTED = 9
_FEWEST_REFITTED_ROWS = 40


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Report, wording.ExplanationData):
    """Print it for the main figures. A notebook shows the whole page.

    Attributes
    ----------
    basis : str
        What the rows are: "out-of-bag", "held-out", "training", "partly seen" or "possibly seen".
        Only the first two give scores that will hold on new rows.
    validation_basis : str or None
        Where training rows were held out, what the scores are true of: as a model's `validation_basis_`.
    share_seen : float
        About what fraction of the rows equal a training row; NaN if unknown.
    rows : array
        The scored rows' positions among those that have a target.
    truth, predictions : arrays
        Positions in `classes` and rows x classes probabilities; or the targets and their predictions.
    dependence : dict
        For each column, a DataFrame of the mean prediction at each value tried.
    """

    model: BaseEstimator
    target: str
    shape: tuple[int, int]
    basis: str
    share_seen: float
    rows: Array
    classes: list[Any]  # the model's, then any that only the table has; empty for regression
    truth: Array
    predictions: Array
    importances: Importances
    dependence: dict[str, pd.DataFrame]
    validation_basis: Basis | None = None
    weights: Array | None = None  # of the scored rows

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row a metric: the model, and a baseline that knows only this table's class priors or mean."""
        truth, n_classes, weights = self.truth, len(self.classes), self.weights
        if n_classes:
            constant = (totals := np.bincount(truth, weights, n_classes)) / totals.sum()
        else:
            constant = np.average(truth, weights=weights)
        both = {"model": self.predictions, "baseline": np.broadcast_to(constant, self.predictions.shape)}
        metrics = metrics_for("classification" if n_classes else "regression")
        metrics.sort(key=lambda metric: metric.needs_probabilities)
        return pd.DataFrame({name: score_each(metrics, truth, each, weights) for name, each in both.items()})

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """A row for each pair of actual and predicted class that occurs, with its number of rows."""
        self._need(classifier=True)
        n_classes, labels = len(self.classes), np.array(self.classes, object)
        pairs, counts = np.unique(self.truth * n_classes + self.predictions.argmax(1), return_counts=True)
        actual, predicted = np.divmod(pairs, n_classes)
        return pd.DataFrame({"actual": labels[actual], "predicted": labels[predicted], "rows": counts})

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Counts, with a row for each actual class and a column for each predicted one."""
        self._need(classifier=True)
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(counts, (self.truth, self.predictions.argmax(axis=1)), 1)
        classes = pd.Index(self.classes)
        return pd.DataFrame(counts, classes.rename("actual"), classes.rename("predicted"))

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """A row for each scored row. A residual is actual minus predicted."""
        self._need(classifier=False)
        table = pd.DataFrame({"actual": self.truth, "predicted": self.predictions}, index=self.rows)
        return table.assign(residual=self.truth - self.predictions)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Rows grouped by their prediction: its mean, the mean outcome and its error, and the count.

        With two classes that is the second one's probability, and with more the likeliest one's. A
        regressor's groups are tenths of the rows.
        """
        if not self.classes:
            predicted, observed = self.predictions, self.truth
            edges = np.quantile(predicted, np.arange(1, _BINS) / _BINS)
        else:
            named = 1 if len(self.classes) == 2 else self.predictions.argmax(axis=1)
            predicted, observed = self.predictions[np.arange(len(self.truth)), named], self.truth == named
            edges = np.arange(1, _BINS) / _BINS
        pairs = pd.DataFrame({"predicted": predicted, "observed": observed.astype(float)})
        groups = pairs.groupby(edges.searchsorted(predicted, "right"))
        table = groups.mean().assign(standard_error=groups["observed"].sem(), rows=groups.size())
        return table.reset_index(drop=True)

    def _need(self, classifier: bool) -> None:
        if bool(self.classes) != classifier:
            raise AttributeError(f"Only a {'classifier' if classifier else 'regressor'} has this table.")

    def _page(self) -> Page:
        from weald.report.explanation import explanation_page  # loads matplotlib

        return explanation_page(self)

    def __repr__(self) -> str:
        return as_text([wording.scores_table(self), wording.importance_table(self)], wording.findings(self))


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
    random_state: Seed = 0,
) -> Explanation:
    """Scores, errors, calibration, importances and partial dependence of a fitted model on a table.

    A model's own training table is scored out of bag, or else by copies fitted on part of it. The result
    always says whether the model has seen the rows.
    Large tables are sampled, and rows without a target are left out.

    Parameters
    ----------
    columns : the columns whose partial dependence is wanted. By default, the nine most important.
    held_out : promises that the model was not trained on these rows, where weald cannot tell by itself.
    sample_weight : what each row counts in the scores.
    groups, time : for the training table, which rows are held out together, as in a deep forest's `fit`.
    n_repeats : how often each column is shuffled.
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
    seen = trace_rows(model, predictor.X, truth, held_out)

    rows = sample(random, seen.rows, min(_MOST_SCORED_ROWS, _MOST_SCORED_CELLS // max(len(classes), 1)))
    refits, ties = [], Ties()
    if seen.is_training_table:
        table = tied_table(predictor, y, weights, groups, time)
        ties = table.ties
        if seen.basis == "out-of-bag" and not _bags_keep(model, ties, groups):
            seen = Provenance("training", 1.0, seen.rows, seen.X)
        if seen.oob_mask is None:  # stored predictions give the scores, but shuffling needs a model
            refits = _refits(model, table, random, most=1 if seen.basis == "out-of-bag" else None)
    if seen.basis == "out-of-bag":
        rows = ties.without_copies(rows)
        predictions = seen.out_of_bag(model, rows)
    elif refits:
        seen.basis, rows = "cross-validated", np.concatenate([refit.rows for refit in refits])
        predictions = np.concatenate([refit.predictions for refit in refits])
    else:
        blocks = np.array_split(rows, min(1 + len(rows) * predictor.n_columns // _CELLS_AT_ONCE, len(rows)))
        predictions = np.concatenate([predictor.predict(block) for block in blocks])

    shuffled, its_truth, its_rows = for_shuffling(refits[0], table) if refits else (predictor, truth, seen)
    found, measured = importances(shuffled, its_truth, its_rows, n_repeats, random)
    outputs = classes[: predictions.shape[1]] or ["prediction"]
    plotted = measured[found.ranking[:_COLUMNS_PLOTTED]].tolist() if asked is None else asked
    curves = {names[column]: partial_dependence(predictor, column, outputs, random) for column in plotted}
    if classes:
        predictions = np.pad(predictions, ((0, 0), (0, len(classes) - len(outputs))))
    return Explanation(
        model=model,
        target=str(target) if target not in (None, "") else "the target",
        shape=predictor.X.shape,
        basis=seen.basis,
        share_seen=seen.share_seen,
        rows=rows,
        classes=classes,
        truth=truth[rows],
        predictions=predictions if classes else predictions[:, 0],
        importances=found,
        dependence={name: curve for name, curve in curves.items() if len(curve)},
        validation_basis=ties.basis if seen.basis in ("out-of-bag", "cross-validated") else None,
        weights=None if weights is None else weights[rows],
    )


def _bags_keep(model: BaseEstimator, ties: Ties, given_groups: Tie) -> bool:
    """A namesake's bags know nothing of ties, and no model's bags tell how it does on later rows."""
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
        warnings.warn(f"The model cannot be fitted on a part of its table: {error}", stacklevel=3)
        return []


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
