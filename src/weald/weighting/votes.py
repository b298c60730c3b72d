"""What trees say about rows: one small integer for each row and tree, or their weighted sum by class."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._engine.buffers import Array, aligned, flat
from .._engine.predict import walk
from .._engine.trees import Trees
from .._kernels.toolkit.lanes import LANES
from .._kernels.votes import Ballots, Poll, WeightedValues, WeightedVotes, list_voted, vote_loss

EVERY_VOTE = np.empty(0, np.uint8)  # in place of the bits from `left_out_rows`
_NO_GRADIENT = np.empty(0)


class Rows(NamedTuple):
    numbers: Array
    weights: Array  # they sum to 1

    @classmethod
    def among(cls, chosen: Array, row_weights: Array) -> "Rows":
        numbers = np.flatnonzero(chosen & (row_weights > 0))
        return cls(numbers, row_weights[numbers] / row_weights[numbers].sum())


def _empty_ballots(n_rows: int, n_voters: int, n_classes: int) -> Array:
    return np.full((n_rows, -(-n_voters // LANES) * LANES), n_classes, np.min_scalar_type(n_classes))


def leading_classes(trees: Trees) -> Array:
    """The vote of each leaf that holds several classes."""
    return trees.values.argmax(axis=1).astype(np.int32)


@dataclass(frozen=True)
class Votes:
    poll: Poll
    n_voters: int
    n_classes: int

    @classmethod
    def of_trees(
        cls, trees: Trees, X: Any, labels: Array, wanted: Array, n_jobs: int | None = None
    ) -> "Votes":
        ballots = _empty_ballots(len(labels), len(trees), trees.value_width)
        walk(trees, X, Ballots(ballots.reshape(-1), ballots.shape[1], leading_classes(trees)), n_jobs, wanted)
        return cls._indexed(ballots, labels, len(trees), trees.value_width)

    @classmethod
    def of_choices(cls, choices: Array, labels: Array, n_classes: int) -> "Votes":
        """From any voters. `choices` is rows x voters: a class's number, or -1 for no vote."""
        if choices.max() >= n_classes or len(choices) != len(labels):
            raise ValueError(f"Expected {len(labels)} rows of class numbers under {n_classes}.")
        ballots = _empty_ballots(len(choices), choices.shape[1], n_classes)
        ballots[:, : choices.shape[1]] = np.where(choices < 0, n_classes, choices)
        return cls._indexed(ballots, labels, choices.shape[1], n_classes)

    @classmethod
    def _indexed(cls, ballots: Array, labels: Array, n_voters: int, n_classes: int) -> "Votes":
        starts = np.zeros(len(labels) + 1, np.int64)
        poll = Poll(
            flat(ballots), ballots.shape[1], np.empty(0, ballots.dtype), starts, flat(labels, np.int32)
        )
        list_voted(poll, np.full(n_classes + 1, -1))
        poll = poll._replace(voted=np.empty(starts[-1], ballots.dtype))
        list_voted(poll, np.full(n_classes + 1, -1))
        return cls(poll, n_voters, n_classes)

    @property
    def has_votes(self) -> Array:
        return np.diff(self.poll.voted_starts) > 0

    def _zeros(self) -> Array:
        """Classes x padded voters. Lanes that straddle cache lines would take twice as long."""
        table = aligned(self.n_classes * self.poll.stride, np.float64)
        table[:] = 0
        return table.reshape(self.n_classes, -1)

    def loss(self, weights: Array, rows: Rows, as_logits: bool, gradient: Array = _NO_GRADIENT) -> float:
        """The rows' mean cross-entropy, with summed weights read as logits or else as shares."""
        by_class = self._zeros()
        by_class[:, : self.n_voters] = weights.T
        return vote_loss(
            self.poll, *rows, by_class.reshape(-1), as_logits, np.empty(self.n_classes), gradient
        )

    def loss_and_gradient(self, weights: Array, rows: Rows, as_logits: bool) -> tuple[float, Array]:
        gradient = self._zeros()
        return self.loss(weights, rows, as_logits, gradient.reshape(-1)), gradient[:, : self.n_voters].T


def weighted_sums(
    trees: Trees,
    X: Any,
    weights: Array,
    choices: Array | None,
    n_jobs: int | None,
    wanted: Array = EVERY_VOTE,
) -> Array:
    """Rows x classes. Given `leading_classes`, a mixed leaf casts one vote; otherwise it splits its vote."""
    if weights.shape != (len(trees), trees.value_width):
        raise ValueError(f"Expected {len(trees)} x {trees.value_width} weights, but got {weights.shape}.")
    totals = np.zeros((X.shape[0], trees.value_width))
    arrays = totals.reshape(-1), flat(weights, np.float64)
    walk(
        trees,
        X,
        WeightedValues(*arrays) if choices is None else WeightedVotes(*arrays, choices),
        n_jobs,
        wanted,
    )
    return totals
