"""The `Explanation` that `explain` returns, and the tables that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from weald._base.metrics import Metric, Ranking, Task, has_rare_class, metrics_for, score_each
from weald._base.ties import Basis
from weald._base.validation import Scores, mean_scores
from weald._caching import cached_property
from weald._engine.buffers import Array
from weald.forest.importance import Importances
from weald.report import findings
from weald.report.page import Page, Report, as_text

_BINS = 10
_FLAGGED = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)  # of the rows
_FIFTHS = ("lowest", "second", "middle", "fourth", "highest")


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Report, findings.ExplanationData):
    """Print it for the main figures. A notebook shows the whole page.

    Attributes
    ----------
    basis : str
        What the rows are: "out-of-bag", "cross-validated", "held-out", "training", "partly seen" or
        "possibly seen". Only the first three give scores that will hold on new rows.
    validation_basis : str or None
        Where training rows were held out, what the scores are true of: as a model's `validation_basis_`.
    share_seen : float
        About what fraction of the rows equal a training row; NaN if unknown.
    rows : array
        The scored rows' positions among those that have a target.
    truth, predictions : arrays
        Positions in `classes` and rows x classes probabilities; or the targets and their predictions.
    decided : array or None
        The positions in `classes` of what a classifier's `predict` gives.
    intervals : array or None
        The 90% intervals of a regressor that has them.
    reasons : object or None
        SHAP values of a sample of the rows, in `summary`, and of three `examples`.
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
    decided: Array | None = None
    positive: int | None = None  # of two classes
    intervals: Array | None = None
    reasons: findings.Reasons | None = None
    is_from_fit: bool = False  # the predictions are those that the model kept
    periods: Array | None = None  # by row, where later rows are scored period by period

    @cached_property
    def class_totals(self) -> Array:
        return np.bincount(self.truth, self.weights, len(self.classes)) if self.classes else np.empty(0)

    @cached_property
    def has_rare_class(self) -> bool:
        return has_rare_class(self.class_totals, self.positive)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row a metric: the model, and a baseline that knows only this table's class priors or mean."""
        task: Task = "classification" if self.classes else "regression"
        metrics = metrics_for(task, self.positive, self.has_rare_class)
        if not self.has_rare_class:
            metrics.sort(key=lambda metric: metric.needs_probabilities)
        periods = (
            [slice(None)]
            if self.periods is None
            else [self.periods == each for each in np.unique(self.periods)]
        )
        own, baselines = zip(*(self._scores_of(rows, metrics) for rows in periods), strict=True)
        return pd.DataFrame({"model": mean_scores(list(own)), "baseline": mean_scores(list(baselines))})

    def _scores_of(self, rows: Any, metrics: list[Metric]) -> tuple[Scores, Scores]:
        truth, predictions = self.truth[rows], self.predictions[rows]
        weights, decided = (None if each is None else each[rows] for each in (self.weights, self.decided))
        if self.classes:
            constant = (totals := np.bincount(truth, weights, len(self.classes))) / totals.sum()
        else:
            constant = np.average(truth, weights=weights)
        baseline = score_each(metrics, truth, np.broadcast_to(constant, predictions.shape), weights)
        return score_each(metrics, truth, predictions, weights, decided), baseline

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """A row for each pair of actual and predicted class that occurs, with its number of rows."""
        self._need(classifier=True)
        n_classes, labels = len(self.classes), np.array(self.classes, object)
        pairs, counts = np.unique(self.truth * n_classes + self.decided, return_counts=True)
        actual, predicted = np.divmod(pairs, n_classes)
        return pd.DataFrame({"actual": labels[actual], "predicted": labels[predicted], "rows": counts})

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Counts, with a row for each actual class and a column for each predicted one."""
        self._need(classifier=True)
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(counts, (self.truth, np.asarray(self.decided)), 1)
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

        With two classes that is the positive one's probability, and with more the likeliest one's. For a
        regressor or a rare class, the groups are tenths of the rows.
        """
        if not self.classes:
            predicted, observed = self.predictions, self.truth
        else:
            named = self.predictions.argmax(axis=1) if self.positive is None else self.positive
            predicted, observed = self.predictions[np.arange(len(self.truth)), named], self.truth == named
        edges = np.arange(1, _BINS) / _BINS
        if self.has_rare_class or not self.classes:
            edges = np.quantile(predicted, edges)
        pairs = pd.DataFrame({"predicted": predicted, "observed": observed.astype(float)})
        groups = pairs.groupby(edges.searchsorted(predicted, "right"))
        table = groups.mean().assign(standard_error=groups["observed"].sem(), rows=groups.size())
        return table.reset_index(drop=True)

    def ranking(self, number: int) -> Ranking | None:
        """Of one class against the rest. None unless the rows have both."""
        if not 0 < self.class_totals[number] < self.class_totals.sum():
            return None
        return Ranking.of(self.predictions[:, number], self.truth == number, self.weights)

    @cached_property
    def thresholds(self) -> pd.DataFrame:
        """What flagging the positive class from each of some probabilities on would catch, miss and cost.

        The row "model" is the model's own `predict`. Counts are of weights, if the rows have any.
        """
        if self.positive is None or (ranking := self.ranking(self.positive)) is None:
            raise AttributeError("Only a classifier of two classes, on rows of both, has this table.")
        places = np.unique(ranking.flagged.searchsorted(_FLAGGED))
        weights, is_positive = 1.0 if self.weights is None else self.weights, self.truth == self.positive
        is_flagged, n_positive = self.decided == self.positive, ranking.caught[-1]
        table = pd.DataFrame(
            {
                "threshold": [getattr(self.model, "threshold_", np.nan), *ranking.thresholds[places]],
                "caught": [np.sum(weights * (is_flagged & is_positive)), *ranking.caught[places]],
                "false_alarms": [
                    np.sum(weights * (is_flagged & ~is_positive)),
                    *ranking.false_alarms[places],
                ],
            },
            index=["model", *range(len(places))],
        )
        flagged, total = table["caught"] + table["false_alarms"], self.class_totals.sum()
        table = table.assign(
            missed=n_positive - table["caught"],
            flagged=flagged / total,
            recall=table["caught"] / n_positive,
            precision=table["caught"] / flagged,
        )
        if (costs := getattr(getattr(self.model, "decision_", None), "costs", None)) is not None:
            cells = [
                total - flagged - table["missed"],
                table["false_alarms"],
                table["missed"],
                table["caught"],
            ]
            table["cost"] = (costs if self.positive else costs[::-1, ::-1]).ravel() @ np.array(cells) / total
        return table.sort_values("flagged", kind="stable")

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """For all rows, and each fifth of them by prediction: how many the intervals cover, and how wide."""
        if self.intervals is None:
            raise AttributeError("Only a regressor with intervals has this table.")
        (lower, upper), rows = self.intervals.T, self.predictions.argsort(kind="stable")
        by_row = np.column_stack(
            [self.predictions, (lower <= self.truth) & (self.truth <= upper), upper - lower]
        )
        weights = np.ones(len(rows)) if self.weights is None else self.weights
        parts = {"all": rows} | dict(zip(_FIFTHS, np.array_split(rows, len(_FIFTHS)), strict=True))
        means = {
            name: [*np.average(by_row[own], 0, weights[own]), len(own)]
            for name, own in parts.items()
            if weights[own].any()
        }
        return pd.DataFrame.from_dict(means, "index", columns=["prediction", "covered", "width", "rows"])

    def _need(self, classifier: bool) -> None:
        if bool(self.classes) != classifier:
            raise AttributeError(f"Only a {'classifier' if classifier else 'regressor'} has this table.")

    def _page(self) -> Page:
        from weald.report.explanation import explanation_page  # loads matplotlib

        return explanation_page(self)

    def __repr__(self) -> str:
        return as_text(findings.tables(self), findings.findings(self))
