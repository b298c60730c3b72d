"""A model's own scores, and what they are true of."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from weald._base.dataset import Dataset
from weald._base.metrics import METRICS, Metric, score_each
from weald._base.ties import Basis, Tie, Ties
from weald._engine.buffers import Array
from weald._engine.samples import spread_rows
from weald._rules import FLOATS, NONE, array, instance, integer, one_of
from weald._saving import Field, Saveable, require

Scores = dict[str, float]
BASES: dict[Basis, str] = {
    "random_rows": "on rows like those that it learned from",
    "new_groups": "on other groups than it learned from",
    "later_rows": "on later rows than it learned from",
}


_MOST_KEPT_CELLS, _FEWEST_KEPT_ROWS = 2**17, 200  # the first is rows x classes


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """Predictions for rows by models that never saw them."""

    data: Dataset
    predictions: Array
    periods: Array | None = None  # by row. Pooled, the change from one to the next would count as explained.
    decided: Array | None = None  # class numbers, by thresholds that were chosen on other rows
    spreads: Array | None = None  # the expected size of each error, as learned from other rows

    @classmethod
    def in_periods(cls, data: Dataset, predicted: list[tuple[Array, Array]]) -> "HeldOutRows | None":
        """From each period's rows and their predictions."""
        if not predicted:
            return None
        rows, predictions = zip(*predicted, strict=True)
        periods = np.arange(len(rows)).repeat(list(map(len, rows)))
        return cls(data.take(np.concatenate(rows)), np.concatenate(predictions), periods)

    def take(self, rows: Array) -> "HeldOutRows":
        if len(rows) == len(self.data):
            return self
        by_row = self.predictions, self.periods, self.decided, self.spreads
        predictions, *others = (None if each is None else each[rows] for each in by_row)
        return HeldOutRows(self.data.take(rows), np.asarray(predictions), *others)

    def sample(self) -> "HeldOutRows":
        """As many of the rows that count as a model keeps."""
        weights = self.data.scoring_weights(self.predictions)
        rows = np.arange(len(self.data)) if weights is None or not weights.any() else np.flatnonzero(weights)
        most = max(_MOST_KEPT_CELLS // max(self.predictions.shape[1], 2), _FEWEST_KEPT_ROWS)
        return self.take(rows[spread_rows(len(rows), most)])

    def scores(self, metrics: list[Metric]) -> Scores:
        if self.periods is not None:
            periods = (np.flatnonzero(self.periods == each) for each in np.unique(self.periods))
            return mean_scores([replace(self.take(rows), periods=None).scores(metrics) for rows in periods])
        weights = self.data.scoring_weights(self.predictions)
        if weights is not None and not weights.any():
            return {metric.name: np.nan for metric in metrics}
        return score_each(metrics, self.data.truth, self.predictions, weights, self.decided)


@dataclass(frozen=True, eq=False)
class HeldOutSample(Saveable, saved_as="held_out_sample"):
    """What a model keeps of `HeldOutRows`, to report on its training table: no cell and no target."""

    rows: Array
    predictions: Array
    decided: Array | None = None
    spreads: Array | None = None
    periods: Array | None = None

    saved_fields: ClassVar = {
        "rows": Field("rows", array("u")),
        "predictions": Field("predictions", array("f", 2)),
        "classes": Field("decided", array("u") | NONE),
        "spreads": Field("spreads", FLOATS | NONE),
        "periods": Field("periods", array("u") | NONE),
    }

    @classmethod
    def of(cls, held_out: HeldOutRows) -> "HeldOutSample | None":
        if (rows := _narrowed(held_out.data.positions)) is None:
            return None
        predictions = held_out.predictions.astype(np.float32 if held_out.data.n_classes else np.float64)
        return cls(
            rows, predictions, _narrowed(held_out.decided), held_out.spreads, _narrowed(held_out.periods)
        )

    def check_width(self, width: int) -> None:
        sized = all(
            each is None or len(each) == len(self.rows) for each in (self.decided, self.spreads, self.periods)
        )
        fit = sized and self.predictions.shape == (len(self.rows), width)
        require(fit and (self.decided is None or self.decided.max() < width), "bad held-out predictions")


@dataclass(frozen=True, eq=False)
class Validation(Saveable, saved_as="validation"):
    """The groups and times of the training rows are kept, so that `explain` holds the same rows together."""

    basis: Basis
    scores: Scores  # the task's default metric first
    groups: Array | None = None
    time: Array | None = None
    group_column: str | None = None
    positive: int | None = None  # of two classes, the one that the scores are of
    sample: HeldOutSample | None = None

    saved_fields: ClassVar = {
        "basis": Field("basis", one_of(*BASES)),
        "scores": Field("scores", instance(dict)),
        "groups": Field("groups", array("iu") | NONE),
        "time": Field("time", array("iu") | NONE),
        "group_column": Field("group_column", instance(str) | NONE),
        "positive_class": Field("positive", integer(0, 2) | NONE, optional=True),
        "held_out": Field("sample", instance(HeldOutSample) | NONE, optional=True),
    }

    @classmethod
    def of(
        cls, ties: Ties, scores: Scores, positive: int | None, sample: HeldOutSample | None = None
    ) -> "Validation":
        groups, time = (_narrowed(each) for each in (ties.groups, ties.time))
        group_column = None if ties.identifier is None else ties.group_column
        return cls(ties.basis, scores, groups, time, group_column, positive, sample)

    def check_fields(self) -> None:
        are_scores = all(name in METRICS and isinstance(score, float) for name, score in self.scores.items())
        require(self.scores and are_scores, "bad validation scores")

    def ties_for(self, n_rows: int, groups: Tie, time: Tie) -> tuple[Tie, Tie]:
        """For the training table: those of `fit`, in place of a None."""
        own = [
            each if each is not None and len(each) == n_rows else False for each in (self.groups, self.time)
        ]
        return (self.group_column or own[0]) if groups is None else groups, own[1] if time is None else time

    def __str__(self) -> str:
        name, score = next(iter(self.scores.items()))
        return f"{METRICS[name].title} {score:.4f} {BASES[self.basis]}."


def _narrowed(numbers: Array | None) -> Array | None:
    return None if numbers is None else numbers.astype(np.min_scalar_type(numbers.max()))


def mean_scores(by_split: list[Scores]) -> Scores:
    """Of each metric, over the splits on which it is defined."""
    defined = {name: [each[name] for each in by_split if not np.isnan(each[name])] for name in by_split[0]}
    return {name: float(np.mean(scores)) if scores else np.nan for name, scores in defined.items()}
