"""The losses that our own models minimise. `_kernels.boosting.losses` has their gradients and Hessians."""

from typing import ClassVar

import numpy as np

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._base.metrics import METRICS, Metric
from weald._engine.buffers import Array
from weald._engine.trees import Trees
from weald._kernels.boosting.losses import LogLossState, LossState, SquaredErrorState

_LEAST_PROBABILITY = 1e-6


class Loss:
    """A booster's trees add up to raw scores, which a link turns into predictions."""

    name: ClassVar[str]
    metric: ClassVar[Metric]  # what a model with this loss reports of itself

    def score(self, data: Dataset, predictions: Array) -> float:
        return data.score(self.metric, predictions)

    def by_row(self, data: Dataset, predictions: Array) -> Array:
        """Each row's loss, in no particular unit."""
        raise NotImplementedError

    def raw_targets(self, data: Dataset) -> Array:
        """Outputs x rows, for `kernel_state`."""
        raise NotImplementedError

    def starting_values(self, data: Dataset) -> Array:
        """By output, the raw score with the least loss."""
        raise NotImplementedError

    def kernel_state(self, targets: Array) -> LossState:
        """Its class chooses the gradient and Hessian that kernels are compiled with."""
        raise NotImplementedError

    def ensemble(self, trees: list[Trees], n_boosters: int, data: Dataset) -> TreeEnsemble:
        """The mean of some boosters, with the link. `trees` has all of theirs for each output."""
        raise NotImplementedError

    def valid_predictions(self, estimates: Array) -> Array:
        """From unconstrained estimates of the encoded targets."""
        return estimates


class SquaredError(Loss):
    name, metric = "squared_error", METRICS["r2"]

    def by_row(self, data: Dataset, predictions: Array) -> Array:
        return (((predictions - data.targets.values) / data.target_range) ** 2).sum(axis=1)

    def raw_targets(self, data: Dataset) -> Array:
        return data.scaled_targets.T

    def starting_values(self, data: Dataset) -> Array:
        return np.zeros(data.targets.width)

    def kernel_state(self, targets: Array) -> LossState:
        return SquaredErrorState(targets)

    def ensemble(self, trees: list[Trees], n_boosters: int, data: Dataset) -> TreeEnsemble:
        return TreeEnsemble(trees, n_boosters, scale=data.target_range, base_score=data.prior)


class LogLoss(Loss):
    """Two classes need a single raw score, the second one's logit."""

    name, metric = "log_loss", METRICS["accuracy"]

    def by_row(self, data: Dataset, predictions: Array) -> Array:
        return -np.log(predictions[np.arange(len(data)), data.labels].clip(_LEAST_PROBABILITY))

    def raw_targets(self, data: Dataset) -> Array:
        return data.encoded_targets.T[1:] if data.n_classes == 2 else data.encoded_targets.T

    def starting_values(self, data: Dataset) -> Array:
        logits = np.log(data.prior.clip(_LEAST_PROBABILITY))
        return np.diff(logits) if data.n_classes == 2 else logits

    def kernel_state(self, targets: Array) -> LossState:
        return LogLossState(targets, np.zeros_like(targets))

    def ensemble(self, trees: list[Trees], n_boosters: int, data: Dataset) -> TreeEnsemble:
        link = "logit" if data.n_classes == 2 else "softmax"
        return TreeEnsemble(trees, n_boosters, base_score=self.starting_values(data), link=link)

    def valid_predictions(self, estimates: Array) -> Array:
        clipped = np.ascontiguousarray(estimates).clip(_LEAST_PROBABILITY)
        return clipped / clipped.sum(axis=1, keepdims=True)


LOG_LOSS, SQUARED_ERROR = LogLoss(), SquaredError()
LOSSES = {loss.name: loss for loss in (LOG_LOSS, SQUARED_ERROR)}
