"""How much each member of a level counts, learned from its held-out vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._engine.buffers import Array
from ..weighting.blend import Blend, fit_blend, fit_shares, mix
from .task import Task

# Towards equal shares, in the squared errors of one row. Held-out vectors are noisier than those of new rows,
# so they make too much of small differences between members.
_PULL = 15.0


@dataclass(frozen=True, eq=False)
class Shares:
    """A regressor's blend: there is nothing to calibrate."""

    shares: Array

    def apply(self, vectors: Sequence[Array]) -> Array:
        return mix(self.shares, vectors)


def weigh_members(task: Task, votes: list[Array]) -> Blend | Shares:
    if task.n_classes:
        return fit_blend(votes, task.labels, task.weights, _PULL)
    errors = (np.stack(votes) - task.truth) / task.unit
    if task.weights is not None:
        errors *= np.sqrt(task.weights)[:, None]
    errors = errors.reshape(len(votes), -1)
    typical = (errors**2).sum(axis=1).min() / len(task)
    return Shares(fit_shares(errors, _PULL * typical or 1.0))
