"""The scores of one fold.

They follow scikit-learn's definitions, but share one pass over labels that are already checked: on a small
table, its validation would take longer than fitting a forest.
"""

from typing import Any

import numpy as np
import pandas as pd

from weald.evaluation.datasets import Task

# The first of each task is its default. R² has no unit, so it can be compared across data sets.
METRICS: dict[Task, tuple[str, ...]] = {
    "classification": ("accuracy", "log_loss", "brier", "balanced_accuracy", "f1_macro", "roc_auc"),
    "regression": ("r2", "rmse", "mae"),
}
NEED_PROBABILITIES = ("log_loss", "brier", "roc_auc")
_LOSSES = ("log_loss", "brier", "rmse", "mae")

# A forest gives exact zeros, and so does any model for a class that its training fold lacks. The floor
# keeps one such row from deciding the log loss.
PROBABILITY_FLOOR = 1e-6


def direction(metric: str) -> int:
    """1 where higher is better, -1 where lower is."""
    return -1 if metric in _LOSSES else 1


def checked_metric(metric: str | None, task: Task) -> str:
    if metric is not None and metric not in METRICS[task]:
        raise ValueError(f"Unknown metric {metric!r} for {task}. Choose from {', '.join(METRICS[task])}.")
    return metric or METRICS[task][0]


def class_codes(labels: Any, classes: np.ndarray) -> np.ndarray:
    codes = pd.Index(classes).get_indexer(pd.Index(np.ravel(labels)))
    if (codes < 0).any():
        raise ValueError(f"The model gave the label {np.ravel(labels)[codes < 0][0]!r}, which is no class.")
    return codes


def label_scores(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> dict[str, float]:
    """Both arrays hold class codes. Averages leave out the classes that the fold does not have."""
    _check_predictions(predicted, truth.shape)
    actual = np.bincount(truth, minlength=n_classes)
    either = actual + np.bincount(predicted, minlength=n_classes)
    right = np.bincount(truth[truth == predicted], minlength=n_classes)
    return {
        "accuracy": float(right.sum() / len(truth)),
        "balanced_accuracy": float(np.mean(right[actual > 0] / actual[actual > 0])),
        "f1_macro": float(np.mean(2 * right[either > 0] / either[either > 0])),
    }


def probability_scores(truth: np.ndarray, proba: np.ndarray) -> dict[str, float]:
    """`proba` has a column for every class of the data set."""
    _check_predictions(proba, (len(truth), proba.shape[1]))
    floored = np.clip(proba, PROBABILITY_FLOOR, 1)
    floored /= floored.sum(axis=1, keepdims=True)
    of_truth = floored[np.arange(len(truth)), truth]
    return {
        "log_loss": float(-np.log(of_truth).mean()),
        "brier": float(np.mean(np.einsum("rc,rc->r", floored, floored) - 2 * of_truth + 1)),
        "roc_auc": _one_against_rest_auc(truth, proba),
    }


def _one_against_rest_auc(truth: np.ndarray, proba: np.ndarray) -> float:
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return np.nan
    positives = [1] if proba.shape[1] == 2 else present
    return float(np.mean([_auc(proba[:, code], truth == code) for code in positives]))


def _auc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The share of (positive, negative) pairs in the right order, a tie counting half."""
    ours, others = np.sort(scores[positive]), np.sort(scores[~positive])
    half_wins = others.searchsorted(ours, "left").sum() + others.searchsorted(ours, "right").sum()
    return float(half_wins / (2 * len(ours) * len(others)))


def regression_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    _check_predictions(predicted, truth.shape)
    errors = predicted - truth
    squared = float(np.mean(errors**2))
    return {
        "r2": 1 - squared / float(truth.var()) if np.ptp(truth) > 0 else np.nan,
        "rmse": squared**0.5,
        "mae": float(np.abs(errors).mean()),
    }


def _check_predictions(values: np.ndarray, shape: tuple[int, ...]) -> None:
    if values.shape != shape:
        raise ValueError(f"The model's predictions have shape {values.shape}, not {shape}.")
    if not np.isfinite(values).all():
        raise ValueError("The model predicted NaN or infinity.")
