"""How much each of a few models counts in their blend, learned from their held-out predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import nnls

from weald._base.calibration import Calibration, fit_calibration
from weald._base.dataset import Dataset
from weald._base.holdout import cross_fit
from weald._engine.buffers import Array
from weald._rules import FLOATS, NONE, instance
from weald._saving import Field, Saveable, require

# Towards equal weights, in the best model's squared error on a typical row. Held-out predictions are noisier
# than those of new rows, so they make too much of small differences between models.
_REGULARISATION = 20.0


@dataclass(frozen=True, eq=False)
class Blend(Saveable, saved_as="blend"):
    weights: Array  # by model; they sum to 1
    calibration: Calibration | None = None  # of a classifier's blend

    saved_fields: ClassVar = {
        "weights": Field("weights", FLOATS),
        "calibration": Field("calibration", instance(Calibration) | NONE),
    }

    def check_fields(self) -> None:
        require(self.weights.min() >= 0 and np.isclose(self.weights.sum(), 1), "a blend has bad weights")

    def apply(self, predictions: Sequence[Array] | Array) -> Array:
        """From each model's rows x classes, or rows x outputs."""
        blended = np.zeros(predictions[0].shape)
        for weight, each in zip(self.weights, predictions, strict=True):
            blended += weight * each
        return blended if self.calibration is None else self.calibration.apply(blended, overwrite=True)


def convex_weights(errors: Array, regularisation: float) -> Array:
    """The convex combination with the least squared error. `errors` is models x anything, and finite.

    On the simplex, the distance from equal weights differs from their squared length by a constant.
    """
    n_models = len(errors)
    products = np.einsum("ar,br->ab", errors, errors) + regularisation * np.eye(n_models)
    # The non-negative minimum of x'Ax - 2·sum(x), scaled to sum to 1, is the simplex's minimum of x'Ax.
    root = np.linalg.cholesky(products / products.trace() + 1e-12 * np.eye(n_models))
    weights = nnls(root.T, np.linalg.solve(root, np.ones(n_models)))[0]
    return weights / weights.sum()


def _blend_weights(data: Dataset, predictions: Array, rows: Array, weights: Array) -> tuple[Array, Array]:
    """The models' weights, and their weighted errors. `predictions` and `weights` are for the rows."""
    errors = (predictions - data.encoded_targets[rows]) / data.target_range
    errors *= np.sqrt(weights)[:, None]
    errors = errors.reshape(len(errors), -1)
    typical = np.einsum("mr,mr->m", errors, errors).min() / len(rows)
    return convex_weights(errors, _REGULARISATION * typical or 1.0), errors


def blended_error(data: Dataset, predictions: Array) -> float:
    """The squared error of the best blend, in no particular unit."""
    weights, errors = _blend_weights(data, predictions, np.arange(len(data)), data.held_out_weights)
    return float((np.einsum("m,mr->r", weights, errors) ** 2).sum())


def fit_blend(data: Dataset, predictions: Array, mask: Array | None = None) -> Blend:
    """`predictions` is models x rows x width. It learns from the rows of the mask, or from all."""
    weights = data.held_out_weights if mask is None else data.held_out_weights * mask
    rows = np.flatnonzero(weights)
    if not len(rows):
        return Blend(np.full(len(predictions), 1 / len(predictions)))
    predictions, weights = predictions[:, rows], weights[rows] / weights[rows].mean()
    blend = Blend(_blend_weights(data, predictions, rows, weights)[0])
    if not data.n_classes:
        return blend
    return Blend(blend.weights, fit_calibration(blend.apply(predictions), data.labels[rows], weights))


def cross_blend(data: Dataset, predictions: Array, folds: Array, mask: Array) -> Array:
    """Each row's prediction by a blend of the mask's rows in the other folds."""

    def fit(fold: Array) -> tuple[None, Array]:
        return None, fit_blend(data, predictions, mask & ~fold).apply(predictions[:, fold])

    return cross_fit(folds, fit)[1]
