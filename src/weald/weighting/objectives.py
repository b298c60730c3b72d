"""The two losses that vote weights can minimise. Both serve `optimiser.descend`."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._engine.buffers import Array
from .votes import Rows, Votes

_VOTE_CURVATURE = (
    10.0  # of the mean loss by one weight: a few at most, as a tree holds a small part of a row's vote
)
_HALF_NEWTON = 5.0  # a learning rate of 0.1 then takes half of Newton's step


@dataclass
class VoteObjective:
    votes: Votes
    training_rows: Rows
    validation_rows: Rows
    l2: float
    links: Array

    as_logits: ClassVar[bool]
    default_l2: ClassVar[float]

    @property
    def step_unit(self) -> Array | float:
        return 1.0

    def effective(self, weights: Array) -> Array:
        """The weights that votes get."""
        return weights

    def training(self, weights: Array, present: Array) -> tuple[float, Array]:
        """The cross-entropy alone, and its gradient by the effective weights."""
        mask = present[:, None]
        loss, gradient = self.votes.loss_and_gradient(weights * mask, self.training_rows, self.as_logits)
        return loss, gradient * mask

    def validation(self, weights: Array) -> float:
        if not len(self.validation_rows.numbers):
            return np.nan
        return self.votes.loss(self.effective(weights), self.validation_rows, self.as_logits)


class PublishedObjective(VoteObjective):
    """A class's logit is the sum of its voters' weights, and the penalty pulls weights to 0."""

    as_logits, default_l2 = True, 0.01

    def training(self, weights: Array, present: Array) -> tuple[float, Array]:
        loss, gradient = super().training(weights, present)
        return loss + self.l2 / 2 * np.vdot(weights, weights), gradient + self.l2 * weights


class ShareObjective(VoteObjective):
    """A class's probability is its share of the weight that voted, however few trees left the row out.

    Each class's weights are scaled to sum to 1, which leaves the balance between classes to calibration.
    The penalty is l2·sum((weight / equal weight - 1)²), against the summed cross-entropy.
    """

    as_logits, default_l2 = False, 10.0

    @cached_property
    def _n_experts(self) -> Array:
        return self.links.sum(axis=0)

    @property
    def _pull(self) -> float:
        return self.l2 / max(len(self.training_rows.numbers), 1)

    @property
    def step_unit(self) -> Array:
        return _HALF_NEWTON / (2 * self._pull * self._n_experts**2 + _VOTE_CURVATURE)

    def effective(self, weights: Array) -> Array:
        return weights / _class_totals(weights)

    def training(self, weights: Array, present: Array) -> tuple[float, Array]:
        totals = _class_totals(weights)
        shares = weights / totals
        loss, gradient = super().training(shares, present)
        excess = shares * self._n_experts - self.links
        gradient += 2 * self._pull * self._n_experts * excess
        gradient -= np.einsum("tc,tc->c", shares, gradient)
        return loss + self._pull * np.vdot(excess, excess), gradient / totals


def _class_totals(weights: Array) -> Array:
    totals = weights.sum(axis=0)
    return np.where(totals > 0, totals, 1.0)


OBJECTIVES: dict[str, type[VoteObjective]] = {"calibrated": ShareObjective, "published": PublishedObjective}
