"""From probabilities to a class: by a metric or by costs, with thresholds chosen on held-out predictions."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array

from weald._base.calibration import enough_rows, fit_calibration
from weald._base.dataset import Dataset
from weald._base.metrics import Metric, is_positive_class_clear, metrics_for, positive_class
from weald._base.scorers import find_metric, on_labels
from weald._engine.buffers import Array
from weald._rules import ARRAY_LIKE, CALLABLE, FLOATS, NONE, array, instance
from weald._saving import Field, Saveable, require
from weald._text import listed

DECISION = instance(str) | CALLABLE | ARRAY_LIKE | NONE
MOST_CLASSES = 1000

_MOST_CLASSES_MOVED_SINGLY = 10
_ROWS_FOR_HALF_TRUST = 1000  # of the rarest class
_TRIED = 17  # thresholds, and as many again around the best
_FOLDS = 3
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Decision(Saveable, saved_as="decision"):
    """The class with the highest probability, or expected gain, times its factor."""

    factors: Array
    costs: Array | None = None  # actual x predicted classes

    saved_fields: ClassVar = {
        "factors": Field("factors", FLOATS),
        "costs": Field("costs", array("f", 2) | NONE),
    }

    def check_classes(self, n_classes: int) -> None:
        fit = len(self.factors) == n_classes and (self.costs is None or self.costs.shape == (n_classes,) * 2)
        require(fit and self.factors.min() > 0, "a decision does not fit its classes")

    def merits(self, proba: Array) -> Array:
        if self.costs is None:
            return proba * self.factors
        gains = self.costs.max(axis=1, keepdims=True) - self.costs
        return np.einsum("ra,ap->rp", proba, gains * self.factors)

    def choose(self, proba: Array) -> Array:
        """Class numbers."""
        return self.merits(proba).argmax(axis=1)

    def threshold(self, positive: int) -> float:
        """Of two classes: the positive one's probability above which it is chosen."""
        if_sure = self.merits(np.eye(2)).diagonal()
        return float(if_sure[1 - positive] / if_sure.sum())


def _entries(given: Any) -> dict[Any, Any]:
    """Such as those of "fn=20,fp=1" or "f1,positive=bad". Empty for a matrix."""
    if isinstance(given, dict):
        return dict(given)
    if not isinstance(given, str):
        return {"metric": given} if callable(given) else {}
    pairs = (each.rpartition("=") for each in re.split("[,;]", given))
    return {name.strip().lower() or "metric": value.strip() for name, _, value in pairs}


def decided_positive(given: Any, classes: Array, totals: Array) -> int | None:
    """The positive class of two: as the parameter `decision` names it, or else by the table."""
    if (named := _entries(given).get("positive")) is None:
        return positive_class(classes, totals)
    labels = [str(each) for each in classes.tolist()]
    if len(labels) != 2 or str(named) not in labels:
        raise ValueError(f"In decision, positive must be one of two classes, but y has {listed(labels)}.")
    return labels.index(str(named))


def read_decision(given: Any, classes: Array, totals: Array) -> Metric | Array:
    """The parameter `decision` as a metric or a matrix of costs. `totals` are the rows of each class."""
    n_classes, entries, positive = len(classes), _entries(given), decided_positive(given, classes, totals)
    if n_classes > MOST_CLASSES:
        raise ValueError(f"decision takes at most {MOST_CLASSES:,} classes, but y has {n_classes:,}.")
    if not entries:
        return _checked_costs(given, n_classes)
    is_named = entries.pop("positive", None) is not None
    if entries.keys() == {"metric"}:
        return _checked_metric(entries["metric"], classes, positive)
    costs = _checked_costs(_costs_of_two(entries, positive), n_classes)
    if not (is_named or is_positive_class_clear(classes, totals)):
        raise ValueError(
            f"{listed(map(repr, classes.tolist()))} are about equally common, so it is open which of them fn "
            f"misses. Name it in decision, as in fn={entries['fn']},fp={entries['fp']},positive={classes[0]}."
        )
    return costs


def _checked_metric(given: Any, classes: Array, positive: int | None) -> Metric:
    metric, numbers = find_metric(given, "classification"), np.arange(len(classes))
    if metric.needs_probabilities:
        able = ", ".join(each.name for each in metrics_for("classification") if not each.needs_probabilities)
        raise ValueError(f"No threshold changes {metric.name}, so it cannot be the decision. Try {able}.")
    metric = on_labels(metric, classes) if callable(given) else replace(metric, positive=positive)
    try:
        metric.score(numbers, numbers, np.ones(len(classes)))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"decision cannot go by {metric.name} for these {len(classes)} classes: {error}"
        ) from error
    return metric


def _costs_of_two(given: dict[Any, Any], positive: int | None) -> list[list[Any]]:
    if positive is None:
        raise ValueError("The costs fn and fp are for two classes. Give decision a matrix of costs instead.")
    if not {"fn", "fp"} <= given.keys() <= {"fn", "fp", "tn", "tp"}:
        raise ValueError(
            f"decision needs the costs fn and fp, and may have tn and tp, but has {list(given)}."
        )
    costs = [[given.get("tn", 0), given["fp"]], [given["fn"], given.get("tp", 0)]]
    return costs if positive else [row[::-1] for row in costs[::-1]]


def _checked_costs(given: Any, n_classes: int) -> Array:
    try:
        costs = np.array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The costs in decision must be numbers: {error}") from None
    if costs.shape != (n_classes, n_classes) or not np.isfinite(costs).all():
        raise ValueError(
            f"decision needs {n_classes} x {n_classes} finite costs: a row for each actual class, "
            "and a column for each predicted one."
        )
    if (costs.min(axis=1) < costs.diagonal()).any() or not np.ptp(costs):
        raise ValueError("In decision, mistakes must cost more than right answers.")
    return costs


def _softened(labels: Array, proba: Array, weights: Array) -> Array:
    """Rows x classes: each row's weight, shared between its own class and the calibrated probabilities.

    On a few dozen positives the best threshold is mostly luck. The probabilities smooth that out, and give
    way to the labels as those grow many.
    """
    totals = np.bincount(labels, weights, proba.shape[1])
    proba = proba + _TINY
    for _ in range(20):  # undo class weights, which calibration does only in part on few rows
        proba *= (totals + _TINY) / np.einsum("r,rc->c", weights, proba)
        proba /= np.einsum("rc->r", proba)[:, None]
    counts = np.bincount(labels)
    trust = 1 / (1 + _ROWS_FOR_HALF_TRUST / counts[counts > 0].min())
    soft = (1 - trust) * fit_calibration(proba, labels, weights).apply(proba)
    soft[np.arange(len(labels)), labels] += trust
    return soft * weights[:, None]


def _best_step(worth: Callable[[float], float], steps: Array) -> float:
    """Of some steps, and then of others around the best of them. Of equally good ones, the shortest."""
    for _ in range(2):
        steps = np.union1d(steps, 0.0)
        best = np.lexsort((np.abs(steps), -np.nan_to_num([worth(each) for each in steps], nan=-np.inf)))[0]
        step = steps[best]
        below, above = steps.take([best - 1, best + 1], mode="clip")
        steps = np.append(np.linspace(below, above, _TRIED), step)
    return float(step)


def fit_decision(goal: Metric | Array, labels: Array, proba: Array, weights: Array) -> Decision:
    """`proba` are held out. With fewer than two classes among the rows, they are taken at face value."""
    n_classes = proba.shape[1]
    plain = Decision(np.ones(n_classes), None if isinstance(goal, Metric) else goal)
    if np.count_nonzero(np.bincount(labels, weights)) < 2:
        return plain
    rows, weights = enough_rows(labels, weights, n_classes)
    soft, logs = (
        _softened(labels[rows], proba[rows], weights),
        np.log(plain.merits(proba[rows] + _TINY) + 1e-300),
    )
    predicted, actual = np.divmod(np.arange(n_classes**2), n_classes)

    def worth(offsets: Array) -> float:
        choices = np.ones(len(rows)), (logs + offsets).argmax(axis=1), np.arange(len(rows) + 1)
        cells = (csr_array(choices, soft.shape).T @ soft).ravel()
        if isinstance(goal, Metric):
            return goal.direction * goal.score(actual, predicted, cells)
        return -(cells * goal[actual, predicted]).sum()

    def moved(offsets: Array, direction: Array, steps: Array) -> Array:
        return offsets + direction * _best_step(lambda step: worth(offsets + step * direction), steps)

    offsets, rarity = np.zeros(n_classes), -np.log(soft.sum(axis=0) / soft.sum() + _TINY)
    if n_classes > 2:
        offsets = moved(offsets, rarity, np.linspace(-1, 2, _TRIED))
    singly = range(n_classes) if n_classes <= _MOST_CLASSES_MOVED_SINGLY else range(0)
    for one in singly[1:] if n_classes == 2 else singly:
        gaps = np.delete(logs + offsets, one, axis=1).max(axis=1) - (logs + offsets)[:, one]
        evenly = (soft / (soft.sum(axis=0) + _TINY)).sum(axis=1)
        steps = np.quantile(gaps, np.linspace(0, 1, _TRIED), weights=evenly, method="inverted_cdf")
        offsets = moved(
            offsets, np.eye(n_classes)[one], (steps + np.linspace(-1e-6, 1e-6, _TRIED)).clip(-50, 50)
        )
    return replace(plain, factors=np.exp(offsets - offsets.max()))


def cross_decide(goal: Metric | Array, data: Dataset, proba: Array) -> tuple[Decision, Array]:
    """The decision from all held-out rows, and each row's class by one that was chosen on other rows."""
    weights = data.scoring_weights(proba)
    weights = data.holdout.is_predictable * (np.ones(len(data)) if weights is None else weights)
    folds, decided = data.holdout.folds(_FOLDS, RandomState(0)), np.empty(len(data), np.intp)
    for fold in range(folds.max() + 1):
        decision = fit_decision(goal, data.labels, proba, weights * (folds != fold))
        decided[folds == fold] = decision.choose(proba[folds == fold])
    return fit_decision(goal, data.labels, proba, weights), decided
