"""The table of metrics.

They follow scikit-learn's definitions, but take arrays that are already checked: on a small table, its
validation would take longer than fitting a forest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from weald._columns.column import label_meaning

Task = Literal["classification", "regression"]
Weights = np.ndarray | None
Scorer = Callable[..., float]  # scikit-learn's kind: called with a model, X and y, and higher is better

# A forest gives exact zeros, and so does any model for a class that its training fold lacks. The floor
# keeps one such row from deciding the log loss.
PROBABILITY_FLOOR = 1e-6
TOP = 0.1  # of the rows, whose lift is taken
_RARE, _FEWER = 0.2, 0.4  # of the rows
_FOR_RARE_CLASSES = ("average_precision", "roc_auc", "lift", "recall", "precision", "f1")


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Callable[
        ..., float
    ]  # of the truth, predictions and weights; and `positive`, if it is `of_class`
    title: str
    meaning: str
    task: Task
    direction: Literal[1, -1] = 1  # -1 where lower is better
    needs_probabilities: bool = False
    scorer: Scorer | None = None  # behind a metric that is not in the table
    of_class: bool = False  # it is of the positive class, or else the mean over the classes
    positive: int | None = None

    def score(self, truth: np.ndarray, predictions: np.ndarray, weights: Weights = None) -> float:
        """NaN where the metric is not defined, such as R² of a constant target.

        Classification takes class numbers and rows x classes probabilities; a metric that needs no
        probabilities also takes predicted class numbers. Regression takes rows, or rows x outputs.
        """
        positive = 1 if self.positive is None and predictions.shape[1:] == (2,) else self.positive
        if self.task == "regression":
            truth, predictions = truth.reshape(len(truth), -1), predictions.reshape(len(truth), -1)
        elif predictions.ndim == 2 and not self.needs_probabilities:
            predictions = predictions.argmax(axis=1)
        if self.of_class:
            return float(self.formula(truth, predictions, weights, positive))
        return float(self.formula(truth, predictions, weights))


def has_rare_class(totals: np.ndarray, positive: int | None = None) -> bool:
    """Whether accuracy says little, as the commonest class has most rows and is not the one to be caught."""
    if positive is not None and totals.argmax() == positive:
        return False
    return bool(np.count_nonzero(totals) > 1 and totals.max() > (1 - _RARE) * totals.sum())


def positive_class(classes: Any, totals: np.ndarray) -> int | None:
    """Of two classes, the one to be caught: the second, unless the first is rare.

    Names other than yes and no are in no telling order, so there the first need only be clearly the fewer.
    """
    if len(classes) != 2:
        return None
    return int(not 0 < totals[0] < (_RARE if _are_ordered(classes) else _FEWER) * totals.sum())


def is_positive_class_clear(classes: Any, totals: np.ndarray) -> bool:
    return _are_ordered(classes) or bool(totals.min() < _FEWER * totals.sum())


def _are_ordered(classes: Any) -> bool:
    return not isinstance(classes[0], str) or label_meaning(classes[0]) == "0"


def what_is_caught(label: Any, share: float, scores: Any) -> list[str]:
    """For a rare class that `share` of the rows have. `scores` are by name."""
    top = f"The tenth of the rows that rank highest holds {min(scores['lift'] * TOP, 1):.0%} of them"
    ranking = f"average precision {scores['average_precision']:.3f}, ROC AUC {scores['roc_auc']:.3f}"
    recall, precision = scores["recall"], scores["precision"]
    caught = f"The model catches {recall:.0%} of them, and {precision:.0%} of its flags are right."
    if not recall:
        caught = "At its threshold the model catches none of them."
    return [f"{label!r} is rare: {share:.1%} of the rows. {top} ({ranking}).", caught]


def _hits(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> np.ndarray:
    return truth == predicted if weights is None else weights * (truth == predicted)


def _accuracy(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    return _hits(truth, predicted, weights).sum() / (len(truth) if weights is None else weights.sum())


def _tallies(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> list[np.ndarray]:
    """By class: the rows that are rightly named so, that are of it, and that are named so."""
    n_classes, hits = max(truth.max(), predicted.max(), 1) + 1, _hits(truth, predicted, weights)
    pairs = (truth, hits), (truth, weights), (predicted, weights)
    return [np.bincount(labels, amounts, n_classes) for labels, amounts in pairs]


def _rate(parts: np.ndarray, wholes: np.ndarray, is_defined: np.ndarray, positive: int | None) -> float:
    rates = np.where(is_defined, parts / np.where(wholes > 0, wholes, 1), np.nan)
    return np.mean(rates[is_defined]) if positive is None else rates[positive]


def _recall(truth: np.ndarray, predicted: np.ndarray, weights: Weights, positive: int | None = None) -> float:
    right, actual, _ = _tallies(truth, predicted, weights)
    return _rate(right, actual, actual > 0, positive)


def _precision(truth: np.ndarray, predicted: np.ndarray, weights: Weights, positive: int | None) -> float:
    right, actual, named = _tallies(truth, predicted, weights)
    return _rate(right, named, actual + named > 0, positive)


def _f1(truth: np.ndarray, predicted: np.ndarray, weights: Weights, positive: int | None = None) -> float:
    right, actual, named = _tallies(truth, predicted, weights)
    return _rate(2 * right, actual + named, actual + named > 0, positive)


def _log_loss(truth: np.ndarray, proba: np.ndarray, weights: Weights) -> float:
    floored = np.clip(proba, PROBABILITY_FLOOR, 1)
    of_truth = floored[np.arange(len(truth)), truth] / np.einsum("rc->r", floored)
    return float(-np.average(np.log(of_truth), weights=weights))


def _brier(truth: np.ndarray, proba: np.ndarray, weights: Weights) -> float:
    floored = np.clip(proba, PROBABILITY_FLOOR, 1)
    totals = np.einsum("rc->r", floored)
    of_truth = floored[np.arange(len(truth)), truth] / totals
    squares = np.einsum("rc,rc->r", floored, floored) / totals**2
    return np.average(squares - 2 * of_truth + 1, weights=weights)


class Ranking(NamedTuple):
    """What is flagged at each threshold, from the highest down. A row at the threshold is flagged."""

    thresholds: np.ndarray
    caught: np.ndarray  # the weight of the positive rows
    false_alarms: np.ndarray  # and of the others

    @classmethod
    def of(cls, scores: np.ndarray, is_positive: np.ndarray, weights: Weights = None) -> "Ranking":
        order = np.argsort(-scores)
        scores, amounts = scores[order], np.ones(len(order)) if weights is None else weights[order]
        lasts, is_positive = np.flatnonzero(np.append(scores[1:] != scores[:-1], True)), is_positive[order]
        caught, others = (np.cumsum(amounts * mask, dtype=np.float64) for mask in (is_positive, ~is_positive))
        return cls(scores[lasts], caught[lasts], others[lasts])

    @property
    def recall(self) -> np.ndarray:
        return self.caught / self.caught[-1]

    @property
    def precision(self) -> np.ndarray:
        return self.caught / (self.caught + self.false_alarms).clip(1e-300)

    @property
    def flagged(self) -> np.ndarray:
        """As a fraction of all rows."""
        return (self.caught + self.false_alarms) / (self.caught[-1] + self.false_alarms[-1])


def _of_ranks(
    formula: Callable[[np.ndarray, np.ndarray, Weights], float],
    truth: np.ndarray,
    proba: np.ndarray,
    weights: Weights,
    positive: int | None = None,
) -> float:
    """Each class that occurs against the rest."""
    present = np.flatnonzero(np.bincount(truth, weights))
    if len(present) < 2:
        return np.nan
    classes = present if positive is None else [positive]
    return float(np.mean([formula(proba[:, code], truth == code, weights) for code in classes]))


def _roc_auc(scores: np.ndarray, is_positive: np.ndarray, weights: Weights) -> float:
    """The fraction of (positive, negative) pairs in the right order, a tie counting half."""
    if weights is None:
        ours, others = np.sort(scores.compress(is_positive)), np.sort(scores.compress(~is_positive))
        half_wins = others.searchsorted(ours, "left").sum() + others.searchsorted(ours, "right").sum()
        return half_wins / (2 * len(ours) * len(others))
    ranking = Ranking.of(scores, is_positive, weights)
    return np.trapezoid(np.r_[0, ranking.recall], np.r_[0, ranking.false_alarms]) / ranking.false_alarms[-1]


def _average_precision(scores: np.ndarray, is_positive: np.ndarray, weights: Weights) -> float:
    if weights is None:
        ours, every = np.sort(scores.compress(is_positive)), np.sort(scores)
        return float(np.mean((len(ours) - ours.searchsorted(ours)) / (len(every) - every.searchsorted(ours))))
    ranking = Ranking.of(scores, is_positive, weights)
    return (np.diff(ranking.recall, prepend=0) * ranking.precision).sum()


def _lift(scores: np.ndarray, is_positive: np.ndarray, weights: Weights) -> float:
    """Rows that tie at the edge of the top count in part."""
    if weights is None:
        edge = np.quantile(scores, 1 - TOP, method="higher")
        above, at = is_positive.compress(scores > edge), is_positive.compress(scores == edge)
        return (above.sum() + at.mean() * (TOP * len(scores) - len(above))) / is_positive.sum() / TOP
    ranking = Ranking.of(scores, is_positive, weights)
    return float(np.interp(TOP, np.r_[0, ranking.flagged], np.r_[0, ranking.recall])) / TOP


def _r2(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    """The mean over the outputs that vary."""
    varies = np.ptp(truth if weights is None else truth[weights > 0], axis=0) > 0
    if not varies.any():
        return np.nan
    variance = np.average((truth - np.average(truth, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
    errors = np.average((predicted - truth) ** 2, axis=0, weights=weights)
    return np.mean(1 - errors[varies] / variance[varies])


def _rmse(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    return np.sqrt(np.average((predicted - truth) ** 2, axis=0, weights=weights)).mean()


def _mae(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    return np.average(np.abs(predicted - truth), axis=0, weights=weights).mean()


def _mape(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    """A target of 0 has no error in percent."""
    if not truth.all():
        return np.nan
    return np.average(np.abs(predicted / truth - 1), axis=0, weights=weights).mean()


_of_labels = partial(Metric, task="classification")
_of_proba = partial(Metric, task="classification", needs_probabilities=True)
_of_amounts = partial(Metric, task="regression")


def _of_ranking(name: str, formula: Callable[..., float], title: str, meaning: str) -> Metric:
    return _of_proba(name, partial(_of_ranks, formula), title, meaning, of_class=True)


# The first of each task is its default. R² has no unit, so it can be compared across data sets.
_TABLE = (
    _of_labels("accuracy", _accuracy, "Accuracy", "share of rows predicted rightly"),
    _of_proba("log_loss", _log_loss, "Log loss", "error of the probabilities; lower is better", direction=-1),
    _of_proba(
        "brier", _brier, "Brier score", "squared error of the probabilities; lower is better", direction=-1
    ),
    _of_labels("balanced_accuracy", _recall, "Balanced accuracy", "accuracy if all classes counted equally"),
    _of_labels("f1_macro", _f1, "Macro F1", "precision and recall, averaged over classes"),
    _of_ranking("roc_auc", _roc_auc, "ROC AUC", "how well rows are ranked; 0.5 is chance"),
    _of_ranking(
        "average_precision", _average_precision, "Average precision", "precision over all thresholds"
    ),
    _of_ranking("lift", _lift, "Lift", "how much commoner in the top tenth of rows"),
    _of_labels(
        "precision", _precision, "Precision", "share of the flagged rows that are right", of_class=True
    ),
    _of_labels("recall", _recall, "Recall", "share of the class that is caught", of_class=True),
    _of_labels("f1", _f1, "F1", "precision and recall in one", of_class=True),
    _of_amounts("r2", _r2, "R²", "share of the variance explained"),
    _of_amounts("rmse", _rmse, "RMSE", "root of the mean squared error", direction=-1),
    _of_amounts("mae", _mae, "MAE", "mean size of an error", direction=-1),
    _of_amounts("mape", _mape, "MAPE", "the same, as a share of the actual value", direction=-1),
)
METRICS = {metric.name: metric for metric in _TABLE}


def metrics_for(task: Task, positive: int | None = None, is_rare: bool = False) -> list[Metric]:
    """The task's default comes first. Where a class `is_rare`, ranking and what is caught do."""
    names = dict.fromkeys([*(_FOR_RARE_CLASSES if is_rare else ()), *METRICS])
    return [replace(METRICS[name], positive=positive) for name in names if METRICS[name].task == task]


def score_each(
    metrics: Sequence[Metric],
    truth: np.ndarray,
    predictions: np.ndarray,
    weights: Weights = None,
    decided: np.ndarray | None = None,
) -> dict[str, float]:
    """By name, for unchecked predictions. `decided` are the classes, if those are not the likeliest."""
    if len(predictions) != len(truth):
        raise ValueError(f"The model's predictions have shape {predictions.shape}, not {truth.shape}.")
    if not np.isfinite(predictions).all():
        raise ValueError("The model predicted NaN or infinity.")
    if decided is None:
        is_proba = predictions.ndim == 2 and metrics[0].task == "classification"
        decided = predictions.argmax(axis=1) if is_proba else predictions  # once for all that need it
    return {
        one.name: one.score(truth, predictions if one.needs_probabilities else decided, weights)
        for one in metrics
    }
