"""Trees' votes, and the two losses of weights on them. Both serve `optimiser.descend`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from weald._base.ensemble import leading_classes
from weald._caching import cached_property
from weald._engine.buffers import Array, Matrix, aligned, flat
from weald._engine.predict import walk
from weald._engine.trees import Trees
from weald._kernels.probabilities import FLOOR
from weald._kernels.sinks import TreeVotes
from weald._kernels.votes import TILE, VoteTiles, fill_tiles, sum_gradients, sum_weights

_CELLS_A_BLOCK = 2**16  # of sums; they stay in the processor's cache
_MANY_ROWS = 2**13  # from here float32 halves an epoch's time, and errs far less than the sample does

# Takes classes x rows of summed weights, the flat places of the true classes in them, the rows' weights and
# whether gradients are wanted. Returns the weighted loss, and leaves its gradients in place of the sums.
BlockLoss = Callable[[Array, Array, Array, bool], float]
# Of the mean loss by one weight: a few at most, as a tree holds a small part of a row's vote.
_VOTE_HESSIAN = 10.0
_HALF_NEWTON = 5.0  # a learning rate of 0.1 then takes half of Newton's step


@dataclass(frozen=True)
class Votes:
    choices: Array  # trees x rows: a class's number, or `n_classes` for no vote
    n_classes: int

    @classmethod
    def of_trees(cls, trees: Trees, X: Matrix, row_mask: Array, n_jobs: int | None = None) -> "Votes":
        n_classes, n_rows = trees.value_width, X.shape[0]
        votes = np.full((len(trees), n_rows), n_classes, np.min_scalar_type(n_classes))
        walk(trees, X, TreeVotes(votes.reshape(-1), n_rows, leading_classes(trees)), n_jobs, row_mask)
        return cls(votes, n_classes)

    @property
    def n_trees(self) -> int:
        return len(self.choices)

    @cached_property
    def has_votes(self) -> Array:
        return self.choices.min(axis=0) < self.n_classes

    def tiles(self, rows: Array) -> VoteTiles:
        n_tiles, n_trees, n_classes = -(-len(rows) // TILE), self.n_trees, self.n_classes
        votes = aligned(n_tiles * n_trees * TILE, self.choices.dtype)
        votes[:] = n_classes
        n_listed = n_tiles * n_trees * min(n_classes, TILE) + 1
        trees = np.empty(n_listed, np.uint16 if n_trees < 2**16 else np.int64)
        tiles = VoteTiles(votes, trees, np.zeros(n_tiles * n_classes + 1, np.int64), n_trees, n_classes)
        fill_tiles(flat(self.choices), rows, tiles, np.zeros((n_classes + 1) * n_trees, np.uint8))
        return tiles._replace(trees=trees[: tiles.tree_starts[-1]].copy())


class VoteBatch:
    """The votes on the rows that have weight, laid out for epochs."""

    def __init__(self, votes: Votes, labels: Array, row_weights: Array) -> None:
        rows = np.flatnonzero(row_weights)
        # Rows of one class get votes for few others, so tiles sorted by class have short lists.
        rows = rows[labels[rows].astype(votes.choices.dtype).argsort(kind="stable")]
        self.n_rows, self._tiles = len(rows), votes.tiles(rows)
        self._dtype = np.float32 if len(rows) >= _MANY_ROWS else np.float64
        padding, size = (0, -len(rows) % TILE), max(_CELLS_A_BLOCK // (votes.n_classes * TILE), 1) * TILE
        row_weights = np.pad(row_weights[rows] / row_weights[rows].sum(), padding).astype(self._dtype)
        labels = np.pad(labels[rows].astype(np.intp), padding)
        scratch = aligned(votes.n_classes * min(size, len(labels)), self._dtype)
        self._blocks = []
        for first in range(0, len(labels), size):
            own = labels[first : first + size]
            sums = scratch[: votes.n_classes * len(own)].reshape(-1, len(own))
            of_truth = own * len(own) + np.arange(len(own))
            self._blocks.append((first // TILE, sums, of_truth, row_weights[first : first + size]))

    def _mean(self, loss: BlockLoss, weights: Array, gradient: Array | None) -> float:
        by_class, mean = flat(weights.T, self._dtype), 0.0
        for first_tile, sums, of_truth, row_weights in self._blocks:
            sum_weights(self._tiles, first_tile, by_class, sums.reshape(-1))
            mean += float(loss(sums, of_truth, row_weights, gradient is not None))
            if gradient is not None:
                sum_gradients(self._tiles, first_tile, sums.reshape(-1), gradient.reshape(-1))
        return mean

    def loss(self, loss: BlockLoss, weights: Array) -> float:
        """The mean loss, with weights of trees x classes."""
        return self._mean(loss, weights, None)

    def loss_and_gradient(self, loss: BlockLoss, weights: Array) -> tuple[float, Array]:
        gradient = np.zeros(weights.shape[::-1])
        return self._mean(loss, weights, gradient), gradient.T


@dataclass
class VoteObjective:
    training_votes: VoteBatch
    validation_votes: VoteBatch
    l2: float
    links: Array

    default_l2: ClassVar[float]

    @staticmethod
    def _loss(sums: Array, of_truth: Array, row_weights: Array, with_gradients: bool) -> float:
        """A `votes.BlockLoss`."""
        raise NotImplementedError

    @property
    def step_unit(self) -> Array | float:
        return 1.0

    def effective(self, weights: Array) -> Array:
        """The weights that votes get."""
        return weights

    def training(self, weights: Array, present: Array) -> tuple[float, Array]:
        """The cross-entropy alone, and its gradient by the effective weights."""
        mask = present[:, None]
        loss, gradient = self.training_votes.loss_and_gradient(self._loss, weights * mask)
        return loss, gradient * mask

    def validation(self, weights: Array) -> float:
        if not self.validation_votes.n_rows:
            return np.nan
        return self.validation_votes.loss(self._loss, self.effective(weights))


class PublishedObjective(VoteObjective):
    """A class's logit is the sum of its trees' weights, and the penalty pulls weights to 0."""

    default_l2 = 0.01

    @staticmethod
    def _loss(sums: Array, of_truth: Array, row_weights: Array, with_gradients: bool) -> float:
        sums -= sums.max(axis=0)
        logits = sums.take(of_truth)
        totals = np.exp(sums, out=sums).sum(axis=0)
        if with_gradients:
            sums *= row_weights / totals
            np.subtract.at(sums.reshape(-1), of_truth, row_weights)
        return row_weights @ (np.log(totals) - logits)

    def training(self, weights: Array, present: Array) -> tuple[float, Array]:
        loss, gradient = super().training(weights, present)
        return loss + self.l2 / 2 * np.vdot(weights, weights), gradient + self.l2 * weights


class CalibratedObjective(VoteObjective):
    """A class's probability is its fraction of the weight that voted, however few trees left the row out.

    Each class's weights are scaled to sum to 1, which leaves the balance between classes to calibration.
    The penalty is l2·sum((weight / equal weight - 1)²), against the summed cross-entropy.
    """

    default_l2 = 10.0

    @staticmethod
    def _loss(sums: Array, of_truth: Array, row_weights: Array, with_gradients: bool) -> float:
        totals = sums.sum(axis=0)
        silent = totals == 0  # all of the row's trees sit the epoch out, or weigh nothing
        totals += silent
        right = sums.take(of_truth) / totals
        if with_gradients:
            gradients = row_weights * ~silent / (totals * (right + FLOOR))
            sums[:] = gradients * right
            np.subtract.at(sums.reshape(-1), of_truth, gradients)
        return row_weights @ np.log((1 + len(sums) * FLOOR) / (right + FLOOR))

    @cached_property
    def _n_experts(self) -> Array:
        return self.links.sum(axis=0)

    @property
    def _regularisation(self) -> float:
        return self.l2 / max(self.training_votes.n_rows, 1)

    @property
    def step_unit(self) -> Array:
        return _HALF_NEWTON / (2 * self._regularisation * self._n_experts**2 + _VOTE_HESSIAN)

    def effective(self, weights: Array) -> Array:
        return weights / _class_totals(weights)

    def training(self, weights: Array, present: Array) -> tuple[float, Array]:
        totals = _class_totals(weights)
        scaled = weights / totals
        loss, gradient = super().training(scaled, present)
        excess = scaled * self._n_experts - self.links
        gradient += 2 * self._regularisation * self._n_experts * excess
        gradient -= np.einsum("tc,tc->c", scaled, gradient)
        return loss + self._regularisation * np.vdot(excess, excess), gradient / totals


def _class_totals(weights: Array) -> Array:
    totals = weights.sum(axis=0)
    return np.where(totals > 0, totals, 1.0)


OBJECTIVES: dict[str, type[VoteObjective]] = {
    "calibrated": CalibratedObjective,
    "published": PublishedObjective,
}
