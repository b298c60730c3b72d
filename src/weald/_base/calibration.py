"""From any model's class scores to probabilities that mean what they say.

A class whose score is the fraction p of the row's gets the logit
a·log(p + FLOOR) - b·log(1 + FLOOR - p) + e[class] + f[class]·p.
With a = 1 and the rest 0 that changes next to nothing, and the penalties pull towards it.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import Bounds, minimize

from weald._caching import cached_property
from weald._engine.buffers import Array, flat
from weald._kernels.probabilities import FLOOR, to_probabilities
from weald._rules import FLOATS
from weald._saving import Field, Saveable, require

_SHARED_PENALTY, _CLASS_PENALTY = 1.0, 3.0  # against the summed cross-entropy, so they fade as rows grow
LARGEST_TERM = 30.0  # far above what data asks for; below it no exponential overflows
_LEAST_POWER = 0.01  # of a: at 0, the order of the scores would be lost
_MOST_CELLS = 2**19  # rows x classes: more would not change so few terms
_FEWEST_ROWS_A_CLASS = 100


@dataclass(frozen=True, eq=False)
class Calibration(Saveable, saved_as="calibration"):
    terms: Array  # a, b, e for each class, f for each class

    saved_fields: ClassVar = {"terms": Field("terms", FLOATS)}

    def check_fields(self) -> None:
        shaped = self.terms.dtype == np.float64 and len(self.terms) == 2 + 2 * self.n_classes
        require(shaped and np.abs(self.terms).max() <= LARGEST_TERM, "a calibration has bad terms")

    @property
    def n_classes(self) -> int:
        return len(self.terms) // 2 - 1

    @cached_property
    def for_kernel(self) -> tuple[Array, Array]:
        offsets = self.terms[2:].reshape(2, -1)[0]
        of_none = self.terms[0] * np.log(FLOOR) - self.terms[1] * np.log(1 + FLOOR) + offsets
        return flat(self.terms, np.float64), np.exp(of_none)

    def apply(self, scores: Array, overwrite: bool = False) -> Array:
        """Rows x classes, like `scores`, whose rows are first scaled to sum to 1. NaN stays NaN."""
        table = np.array(scores, np.float64, order="C", copy=None if overwrite else True)
        if table.shape[1] != self.n_classes:
            raise ValueError(f"This calibration is not for {table.shape[1]} classes.")
        to_probabilities(table.reshape(-1), self.n_classes, *self.for_kernel)
        return table


def enough_rows(labels: Array, row_weights: Array, n_classes: int) -> tuple[Array, Array]:
    """The rows that calibration needs, and their weights. Large classes are thinned and keep their weight."""
    rows = np.flatnonzero(row_weights)
    most = max(_MOST_CELLS // n_classes**2, _FEWEST_ROWS_A_CLASS)
    if len(rows) <= most * n_classes:
        return rows, row_weights[rows]
    chances = np.minimum(most * row_weights / np.bincount(labels, row_weights)[labels].clip(1e-300), 1.0)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(labels)) < chances)
    return rows, row_weights[rows] / chances[rows]


def mean_one_weights(usable: Array, row_weights: Array | None) -> Array:
    """Weights that are 0 off the usable rows and average 1 elsewhere, so that their unit does not matter."""
    weights = usable * (1.0 if row_weights is None else row_weights.astype(np.float64))
    return weights * (np.count_nonzero(weights) / weights.sum()) if weights.any() else weights


class _CrossEntropy:
    """Tables here are classes x rows: NumPy is slow along a short last axis.

    Sums over rows are `einsum`'s, since BLAS adds them in an order that depends on its threads.
    """

    def __init__(self, scores: Array, labels: Array, row_weights: Array) -> None:
        self.scores = np.ascontiguousarray((scores / scores.sum(axis=1, keepdims=True)).T)
        self.logs = np.stack([np.log(self.scores + FLOOR), -np.log(1 + FLOOR - self.scores)])
        self.row_weights, truth = row_weights, np.zeros_like(self.scores)
        truth[labels, np.arange(len(labels))] = row_weights
        self.of_truth = self._moments(truth)

    def _moments(self, table: Array) -> Array:
        """What each term multiplies, summed with these weights."""
        shared = np.einsum("tcr,cr->t", self.logs, table)
        return np.concatenate([shared, table.sum(axis=1), np.einsum("cr,cr->c", table, self.scores)])

    def _odds(self, terms: Array) -> Array:
        offsets, slopes = terms[2:].reshape(2, -1, 1)
        logits = np.einsum("t,tcr->cr", terms[:2], self.logs)
        logits += offsets
        logits += slopes * self.scores
        return np.exp(logits, out=logits)

    def __call__(self, terms: Array) -> tuple[float, Array]:
        odds = self._odds(terms)
        totals = odds.sum(axis=0)
        odds *= self.row_weights / totals
        loss = np.einsum("r,r", self.row_weights, np.log(totals)) - terms @ self.of_truth
        return loss, self._moments(odds) - self.of_truth

    def hessian_diagonal(self, terms: Array) -> Array:
        """The second derivative by each term."""
        probabilities = self._odds(terms)
        probabilities /= probabilities.sum(axis=0)
        centred = self.logs - (self.logs * probabilities).sum(axis=1, keepdims=True)
        variances = probabilities * (1 - probabilities)
        each = [(centred**2 * probabilities).sum(axis=1), variances, variances * self.scores**2]
        return np.einsum("tr,r->t", np.concatenate(each), self.row_weights)


def fit_calibration(scores: Array, labels: Array, row_weights: Array | None = None) -> Calibration:
    """`scores` are rows x classes, from models that never saw the row. Rows of NaN or zeros are skipped."""
    n_classes = scores.shape[1]
    rows, weights = enough_rows(labels, mean_one_weights(scores.sum(axis=1) > 0, row_weights), n_classes)
    neutral = np.r_[1.0, np.zeros(1 + 2 * n_classes)]
    penalties = np.r_[np.full(2, _SHARED_PENALTY), np.full(2 * n_classes, _CLASS_PENALTY)]
    cross_entropy = _CrossEntropy(scores[rows].astype(np.float64), labels[rows], weights)
    # In these units every term curves alike, which saves most of the solver's steps.
    units = (cross_entropy.hessian_diagonal(neutral) + 2 * penalties) ** -0.5

    def objective(moves: Array) -> tuple[float, Array]:
        change = moves * units
        loss, gradient = cross_entropy(neutral + change)
        return loss + penalties @ change**2, (gradient + 2 * penalties * change) * units

    # Held-out scores lean against a row's own class when nothing predicts it. So that no term learns that,
    # a higher score never means a lower probability. A class without rows keeps its own terms neutral.
    has_rows = np.bincount(labels[rows], minlength=n_classes) > 0
    lowest = np.r_[_LEAST_POWER, 0.0, -LARGEST_TERM * has_rows, np.zeros(n_classes)]
    highest = LARGEST_TERM * np.r_[1.0, 1.0, has_rows, has_rows]
    bounds = Bounds((lowest - neutral) / units, (highest - neutral) / units)
    options = {"gtol": 0.01, "ftol": 1e-8, "maxiter": 200, "maxcor": 20}
    found = minimize(objective, 0 * neutral, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return Calibration(np.clip(neutral + found.x * units, lowest, highest))
