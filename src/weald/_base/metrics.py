"""The table of metrics.

They follow scikit-learn's definitions, but take arrays that are already checked: on a small table, its
validation would take longer than fitting a forest.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

Task = Literal["classification", "regression"]
Weights = np.ndarray | None
Scorer = Callable[..., float]  # scikit-learn's kind: called with a model, X and y, and higher is better

# A forest gives exact zeros, and so does any model for a class that its training fold lacks. The floor
# keeps one such row from deciding the log loss.
PROBABILITY_FLOOR = 1e-6
# A scorer says what it computes only in its repr: the function, its sign, the method and any other arguments.
_SCORER_REPR = r"make_scorer\((.+?)(, greater_is_better=False)?, response_method=(.+?)(, \w+=.*)?\)"


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Callable[[np.ndarray, np.ndarray, Weights], float]
    title: str
    meaning: str
    task: Task
    direction: Literal[1, -1] = 1  # -1 where lower is better
    needs_probabilities: bool = False
    scorer: Scorer | None = None  # behind a metric that is not in the table

    def score(self, truth: np.ndarray, predictions: np.ndarray, weights: Weights = None) -> float:
        """NaN where the metric is not defined, such as R² of a constant target.

        Classification takes class numbers and rows x classes probabilities; a metric that needs no
        probabilities also takes predicted class numbers. Regression takes rows, or rows x outputs.
        """
        if self.task == "regression":
            truth, predictions = truth.reshape(len(truth), -1), predictions.reshape(len(truth), -1)
        elif predictions.ndim == 2 and not self.needs_probabilities:
            predictions = predictions.argmax(axis=1)
        return float(self.formula(truth, predictions, weights))


def _hits(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> np.ndarray:
    return truth == predicted if weights is None else weights * (truth == predicted)


def _accuracy(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    return _hits(truth, predicted, weights).sum() / (len(truth) if weights is None else weights.sum())


def _recall(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    actual, right = np.bincount(truth, weights), np.bincount(truth, _hits(truth, predicted, weights))
    return float(np.mean(right[actual > 0] / actual[actual > 0]))


def _f1_macro(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    n_classes = max(truth.max(), predicted.max()) + 1
    either = np.bincount(truth, weights, n_classes) + np.bincount(predicted, weights, n_classes)
    right = np.bincount(truth, _hits(truth, predicted, weights), n_classes)
    return float(np.mean(2 * right[either > 0] / either[either > 0]))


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


def _roc_auc(truth: np.ndarray, proba: np.ndarray, weights: Weights) -> float:
    """Each class that occurs against the rest."""
    present = np.flatnonzero(np.bincount(truth, weights))
    if len(present) < 2:
        return np.nan
    positives = [1] if proba.shape[1] == 2 else present
    return float(np.mean([_binary_auc(proba[:, code], truth == code, weights) for code in positives]))


def _binary_auc(scores: np.ndarray, positive: np.ndarray, weights: Weights) -> float:
    """The fraction of (positive, negative) pairs in the right order, a tie counting half."""
    if weights is None:
        ours, others = np.sort(scores.compress(positive)), np.sort(scores.compress(~positive))
        half_wins = others.searchsorted(ours, "left").sum() + others.searchsorted(ours, "right").sum()
        return half_wins / (2 * len(ours) * len(others))
    ranks = np.unique(scores, return_inverse=True)[1]
    ours, others = np.bincount(ranks, weights * positive), np.bincount(ranks, weights * ~positive)
    return ours @ (others.cumsum() - others / 2) / (ours.sum() * others.sum())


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


_of_labels = partial(Metric, task="classification")
_of_proba = partial(Metric, task="classification", needs_probabilities=True)
_of_amounts = partial(Metric, task="regression")
# The first of each task is its default. R² has no unit, so it can be compared across data sets.
_TABLE = (
    _of_labels("accuracy", _accuracy, "Accuracy", "share of rows predicted rightly"),
    _of_proba("log_loss", _log_loss, "Log loss", "error of the probabilities; lower is better", direction=-1),
    _of_proba(
        "brier", _brier, "Brier score", "squared error of the probabilities; lower is better", direction=-1
    ),
    _of_labels(
        "balanced_accuracy", _recall, "Balanced accuracy", "the same, with every class counting equally"
    ),
    _of_labels("f1_macro", _f1_macro, "Macro F1", "precision and recall, averaged over classes"),
    _of_proba("roc_auc", _roc_auc, "ROC AUC", "how well rows are ranked; 0.5 is chance"),
    _of_amounts("r2", _r2, "R²", "share of the variance explained"),
    _of_amounts("rmse", _rmse, "RMSE", "root of the mean squared error", direction=-1),
    _of_amounts("mae", _mae, "MAE", "mean size of an error", direction=-1),
)
METRICS = {metric.name: metric for metric in _TABLE}


def metrics_for(task: Task) -> list[Metric]:
    """The task's default comes first."""
    return [metric for metric in METRICS.values() if metric.task == task]


def score_each(
    metrics: Sequence[Metric], truth: np.ndarray, predictions: np.ndarray, weights: Weights = None
) -> dict[str, float]:
    """By name, for predictions that have not been checked."""
    if len(predictions) != len(truth):
        raise ValueError(f"The model's predictions have shape {predictions.shape}, not {truth.shape}.")
    if not np.isfinite(predictions).all():
        raise ValueError("The model predicted NaN or infinity.")
    is_proba = predictions.ndim == 2 and metrics[0].task == "classification"
    plain = predictions.argmax(axis=1) if is_proba else predictions  # once for all that need it
    return {
        one.name: one.score(truth, predictions if one.needs_probabilities else plain, weights)
        for one in metrics
    }


def find_metric(metric: str | Scorer | None, task: Task) -> Metric:
    """The task's default, a metric of the table, or a scikit-learn scorer or its name."""
    from sklearn.metrics import get_scorer, get_scorer_names

    ours = [each.name for each in metrics_for(task)]
    if metric is None or metric in ours:
        return METRICS[str(metric or ours[0])]
    if not callable(metric) and (metric not in get_scorer_names() or metric in METRICS):
        choices = f"{', '.join(ours)}, or scikit-learn's scorers"
        raise ValueError(f"Unknown metric {metric!r} for {task}. Choose from {choices}.")
    scorer = get_scorer(metric)
    name, needs_probabilities = getattr(scorer, "__name__", type(scorer).__name__), False
    if described := re.fullmatch(_SCORER_REPR, repr(scorer)):
        function, negated, method, arguments = described.groups()
        name, needs_probabilities = f"neg_{function}" if negated else function, method != "'predict'"
        if arguments:
            name += f"({arguments.removeprefix(', ')})"
    if isinstance(metric, str):
        name = metric
    elif name in METRICS or name in get_scorer_names():
        name += "_scorer"
    formula, meaning = partial(_ask, scorer), "a scikit-learn scorer"
    return Metric(name, formula, name, meaning, task, needs_probabilities=needs_probabilities, scorer=scorer)


def _ask(scorer: Scorer, truth: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
    """A scorer wants a model, so it gets one that hands back the predictions given in place of X."""
    from sklearn.base import BaseEstimator, ClassifierMixin

    class Echo(ClassifierMixin, BaseEstimator):
        classes_ = np.arange(predictions.shape[1] if predictions.ndim == 2 else max(truth.max() + 1, 2))

        def predict(self, X: np.ndarray) -> np.ndarray:
            return X

        def predict_proba(self, X: np.ndarray) -> np.ndarray:
            return X

    return scorer(Echo(), predictions, truth, **({} if weights is None else {"sample_weight": weights}))
