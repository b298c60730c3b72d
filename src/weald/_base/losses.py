"""The losses that our own models minimise. `_kernels.boosting.losses` has their gradients and Hessians."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._base.metrics import METRICS, Metric
from weald._engine.boosting import padded_to_lanes
from weald._engine.buffers import Array
from weald._engine.trees import Trees
from weald._kernels.boosting import losses as kinds
from weald._kernels.boosting.losses import LossState

_LEAST_PROBABILITY = 1e-6
_ALL = slice(None)
# A Newton step is far too long where the loss curves little, as for a rare class or a large claim.
_UNBOUNDED, _LARGEST_LOGIT_STEP, _LARGEST_LOG_STEP = 1e30, 20.0, 3.0


class Loss:
    """A booster's trees add up to raw scores, which a link turns into predictions."""

    name: ClassVar[str]
    metric: ClassVar[Metric] = METRICS["r2"]  # what a model with this loss reports of itself

    def score(self, data: Dataset, predictions: Array) -> float:
        return data.score(self.metric, predictions)

    def by_row(self, data: Dataset, predictions: Array, rows: Array | slice = _ALL) -> Array:
        """Each row's loss, in no particular unit. Only the losses of a cascade have it."""
        raise NotImplementedError

    def check_targets(self, y: Array) -> None:
        """Raise a `ValueError` that names the first row whose target the loss cannot take."""

    def kernel_state(self, data: Dataset) -> LossState:
        """With targets in the unit of the raw scores."""
        raise NotImplementedError

    def starting_values(self, data: Dataset) -> Array:
        """By output, the raw score with the least loss, or nearly."""
        return np.zeros(data.targets.width)

    def ensemble(self, trees: list[Trees], n_boosters: int, data: Dataset) -> TreeEnsemble:
        """The mean of some boosters, with the link. `trees` has all of theirs for each output."""
        base_score = data.prior + self.starting_values(data) * data.target_range
        return TreeEnsemble(trees, n_boosters, scale=data.target_range, base_score=base_score)

    def valid_predictions(self, estimates: Array) -> Array:
        """From unconstrained estimates of the encoded targets."""
        return estimates


def _state(kind: int, targets: Array, parameter: float = 0.0, largest_step: float = _UNBOUNDED) -> LossState:
    return LossState(kind, float(parameter), largest_step, padded_to_lanes(targets), np.empty(0))


def _quantile(data: Dataset, values: Array, quantile: float) -> float:
    return float(np.quantile(values, quantile, weights=data.weights, method="inverted_cdf"))


class SquaredError(Loss):
    name = "squared_error"

    def by_row(self, data: Dataset, predictions: Array, rows: Array | slice = _ALL) -> Array:
        return (((predictions - data.targets.values[rows]) / data.target_range) ** 2).sum(axis=1)

    def kernel_state(self, data: Dataset) -> LossState:
        return _state(kinds.SQUARED, data.scaled_targets.T)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss. For the median, it is half the absolute error."""

    quantile: float = 0.5
    name = "quantile"

    def kernel_state(self, data: Dataset) -> LossState:
        return _state(kinds.QUANTILE, data.scaled_targets.T, self.quantile)

    def starting_values(self, data: Dataset) -> Array:
        return np.array([_quantile(data, data.scaled_targets[:, 0], self.quantile)])


class Huber(Loss):
    """Squared up to an error as large as nine in ten targets' distance from their median, and then linear."""

    name = "huber"

    def kernel_state(self, data: Dataset) -> LossState:
        distances = np.abs(data.scaled_targets[:, 0] - self.starting_values(data))
        return _state(kinds.HUBER, data.scaled_targets.T, _quantile(data, distances, 0.9) or distances.mean())

    def starting_values(self, data: Dataset) -> Array:
        return Quantile().starting_values(data)


@dataclass(frozen=True)
class Tweedie(Loss):
    """Half its deviance, under a log link. Power 1 is Poisson's, and 2 the gamma distribution's."""

    power: float = 1.5
    name = "tweedie"

    def check_targets(self, y: Array) -> None:
        is_bad, needed = (y <= 0, "above 0") if self.power == 2 else (y < 0, "of 0 or more")
        if is_bad.any():
            row = int(is_bad.argmax())
            raise ValueError(
                f"This loss needs targets {needed}, but row {row} (counting from 0) has {y[row]:g}."
            )
        if not y.any():
            raise ValueError("This loss needs a target above 0, but every row has 0.")

    def kernel_state(self, data: Dataset) -> LossState:
        return _state(kinds.TWEEDIE, data.targets.values.T / self._mean(data), self.power, _LARGEST_LOG_STEP)

    def ensemble(self, trees: list[Trees], n_boosters: int, data: Dataset) -> TreeEnsemble:
        return TreeEnsemble(trees, n_boosters, base_score=np.log(self._mean(data)), link="log")

    @staticmethod
    def _mean(data: Dataset) -> Array:
        return data.prior.clip(np.finfo(np.float64).tiny)


class LogLoss(Loss):
    """Two classes need a single raw score, the second one's logit."""

    name, metric = "log_loss", METRICS["accuracy"]

    def by_row(self, data: Dataset, predictions: Array, rows: Array | slice = _ALL) -> Array:
        return -np.log(predictions[np.arange(len(predictions)), data.labels[rows]].clip(_LEAST_PROBABILITY))

    def kernel_state(self, data: Dataset) -> LossState:
        kind = kinds.LOGISTIC if data.n_classes == 2 else kinds.SOFTMAX
        return _state(kind, data.labels, largest_step=_LARGEST_LOGIT_STEP)

    def starting_values(self, data: Dataset) -> Array:
        logits = np.log(data.prior.clip(_LEAST_PROBABILITY))
        return np.diff(logits) if data.n_classes == 2 else logits

    def ensemble(self, trees: list[Trees], n_boosters: int, data: Dataset) -> TreeEnsemble:
        link = "logit" if data.n_classes == 2 else "softmax"
        return TreeEnsemble(trees, n_boosters, base_score=self.starting_values(data), link=link)

    def valid_predictions(self, estimates: Array) -> Array:
        clipped = np.ascontiguousarray(estimates).clip(_LEAST_PROBABILITY)
        return clipped / clipped.sum(axis=1, keepdims=True)


LOG_LOSS, SQUARED_ERROR = LogLoss(), SquaredError()
LOSSES = {loss.name: loss for loss in (LOG_LOSS, SQUARED_ERROR)}  # a cascade's
