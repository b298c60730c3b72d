"""Scoring any model on its own training table, by clones that are fitted on a part of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing

from weald._base.metrics import has_rare_class, metrics_for, positive_class, score_each
from weald._base.ties import Ties
from weald._base.validated import ValidatedEstimator
from weald._base.validation import Scores, mean_scores
from weald._base.weights import for_scoring, truncated
from weald._caching import cached_property
from weald._columns.errors import expecting_new_labels
from weald._columns.inputs import TableLike
from weald._engine.buffers import Array
from weald._engine.targets import Targets

_N_FOLDS = 4
_MOST_TRAINING_ROWS = 50_000
_ENOUGH_SCORED_ROWS = 5_000
Fit = Callable[..., BaseEstimator]  # takes the model, and then what its `fit` does


def fit_here(model: BaseEstimator, *arguments: Any, **options: Any) -> BaseEstimator:
    return model.fit(*arguments, **options)


def sample(random: RandomState, rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else np.sort(random.permutation(rows)[:most])


@dataclass(frozen=True)
class Refit:
    model: BaseEstimator
    rows: Array  # that it has not seen
    predictions: Array  # for them: rows x 1, or a column for each of the original's classes
    decided: Array | None = None  # class numbers, where those need not be the likeliest


@dataclass(frozen=True)
class TiedTable:
    X: TableLike
    y: Array
    weights: Array | None
    ties: Ties
    targets: Targets

    @property
    def is_plain(self) -> bool:
        """Whether a namesake's out-of-bag score is fair. Its bags never leave a heavy row out."""
        return self.ties.are_none and self.weights is None

    @cached_property
    def _class_totals(self) -> Array:
        rows = self.ties.without_copies(np.arange(len(self.y)))
        return np.bincount(self.targets.values[rows, 0]) if self.targets.n_classes else np.empty(0)

    @property
    def positive(self) -> int | None:
        return positive_class(np.unique(self.y), self._class_totals) if len(self._class_totals) == 2 else None

    @property
    def has_rare_class(self) -> bool:
        return has_rare_class(self._class_totals)

    def fit_arguments(self, model: BaseEstimator, rows: Array | None = None) -> dict[str, Any]:
        rows = np.arange(len(self.y)) if rows is None else rows
        arguments = self.ties.fit_arguments(rows) if isinstance(model, ValidatedEstimator) else {}
        return arguments if self.weights is None else arguments | {"sample_weight": self.weights[rows]}

    def refits(
        self,
        model: BaseEstimator,
        random: RandomState,
        fit: Fit = fit_here,
        most_rows: int = _MOST_TRAINING_ROWS,
    ) -> Iterator[Refit]:
        """Fold by fold, until enough rows are predicted. `model` is fitted on the whole table."""
        n_scored = 0
        for split in self.ties.holdout(self.targets).splits(_N_FOLDS, random):
            training = sample(random, split.train, most_rows)
            unseen = sample(random, self.ties.without_copies(split.test), _ENOUGH_SCORED_ROWS)
            refitted = clone(model)
            refitted.set_params(**{name: False for name in ("oob_score", "verbose") if hasattr(model, name)})
            fit(
                refitted,
                _safe_indexing(self.X, training),
                self.y[training],
                **self.fit_arguments(model, training),
            )
            predictions = _predictions(model, refitted, _safe_indexing(self.X, unseen))
            decided = None
            if getattr(model, "decision", None) is not None:
                own = predictions[:, model.classes_.searchsorted(refitted.classes_)]
                decided = model.classes_.searchsorted(refitted.decide(own))
            yield Refit(refitted, unseen, predictions, decided)
            if (n_scored := n_scored + len(unseen)) >= _ENOUGH_SCORED_ROWS:
                return

    def scores(self, rows: Array, predictions: Array) -> Scores:
        targets = replace(self.targets, values=self.targets.values[rows])
        weights = None if self.weights is None else for_scoring(self.weights[rows], targets, predictions)
        metrics = metrics_for("classification" if self.targets.n_classes else "regression", self.positive)
        return score_each(metrics, targets.values[:, 0], predictions, weights)

    def commonest_class_accuracy(self) -> float:
        """On the rows that the scores are of."""
        later = [split.test for split in self.ties.holdout(self.targets).later_splits()]
        rows = self.ties.without_copies(np.concatenate(later) if later else np.arange(len(self.y)))
        weights = truncated(self.weights, self.targets)
        totals = np.bincount(self.targets.values[rows, 0], None if weights is None else weights[rows])
        return float(totals.max() / totals.sum())

    def refitted_scores(self, model: BaseEstimator, random: RandomState, fit: Fit) -> Scores:
        refits = [(each.rows, each.predictions) for each in self.refits(model, random, fit, len(self.y))]
        if (
            self.ties.time is not None
        ):  # pooled, the change from one period to the next would count as explained
            return mean_scores([self.scores(*each) for each in refits])
        return self.scores(*map(np.concatenate, zip(*refits, strict=True)))

    def out_of_bag_scores(self, forest: BaseEstimator) -> Scores | None:
        predictions = (
            forest.oob_decision_function_ if self.targets.n_classes else forest.oob_prediction_[:, None]
        )
        rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
        return self.scores(rows, predictions[rows]) if len(rows) else None


@expecting_new_labels()
def _predictions(original: BaseEstimator, refitted: BaseEstimator, X: TableLike) -> Array:
    if not hasattr(original, "classes_"):
        return np.reshape(refitted.predict(X), (-1, 1))
    predictions = np.zeros((X.shape[0], len(original.classes_)))
    predictions[:, original.classes_.searchsorted(refitted.classes_)] = refitted.predict_proba(X)
    return predictions
