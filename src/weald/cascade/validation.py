"""Predictions for a cascade's own rows that owe nothing to those rows' targets, and the levels' weights.

The first level's members predict each row without having seen it. A later level cannot: a row's target has
shaped its neighbours' predictions, from which that level learns, and it can read the target back from them.
So a small cascade is grown without each fold, and its later levels stand in for the real ones. Whatever is
fitted to predictions or chosen by them is, for each fold, fitted or chosen on the other folds.
"""

from dataclasses import replace

import numpy as np
from numpy.random import RandomState

from weald._base.blending import cross_blend
from weald._base.dataset import Dataset
from weald._base.validation import HeldOutRows
from weald._engine import budget
from weald._engine.buffers import Array
from weald._engine.samples import spread_rows
from weald.cascade.levels import ForwardPass, Level
from weald.cascade.training import TrainingState

# Folds, and a stand-in's part of the real work. A quick check decides on one more level. Where the user sets
# the depth, scores must also follow what many levels add. From this many rows on, a quick one does.
_QUICK, _THOROUGH = (2, 0.2), (3, 0.3)
_MANY_ROWS = 10_000
_MOST_QUICK_ROWS = 15_000  # for a stand-in to learn from
_CONFIRMED = 0.2  # of the gain that a level claims
_EARLIER_SIZE = 0.4


def gain(state: TrainingState, before: Array, after: Array) -> Array:
    """By row, how much lower the loss is after."""
    data, loss = state.data, state.parameters.defaults.loss
    return data.held_out_weights * (loss.by_row(data, before) - loss.by_row(data, after))


class NestedCheck:
    """Follows a cascade that has its first level. `predictions` are for its rows, as far as checked."""

    def __init__(self, state: TrainingState, random: RandomState, is_quick: bool) -> None:
        n_folds, self._size = _QUICK if is_quick or len(state.data) >= _MANY_ROWS else _THOROUGH
        self._most_rows = _MOST_QUICK_ROWS if is_quick else len(state.data)
        self._state, self._random, self._first = state, random, state.by_member
        self._folds = state.data.holdout.folds(n_folds, random)
        self._stand_ins: list[tuple[Array, TrainingState, ForwardPass]] = []
        self.predictions = self._combined(state.levels[0], self._first, np.ones(len(state.data), bool))

    def _combined(self, level: Level, by_member: Array, mask: Array) -> Array:
        if level.blend is None:
            return level.combine(by_member)
        return cross_blend(self._state.data, by_member, self._folds, mask)

    def check_last_level(self, claimed: float | None) -> None:
        """Score the level's members, and take its weight away if it does not help.

        `claimed` is its mean gain by its own predictions. If little of that holds, the rest was read back.
        With None, the level keeps its weight whatever it does.
        """
        level, data = self._state.levels[-1], self._state.data
        try:
            by_member, reached = self._stand_in_predictions()
        except ValueError:  # a member cannot learn from so few rows, so nothing shows that the level helps
            level.weight = level.weight if claimed is None else 0.0
            return
        loss, scored = self._state.parameters.defaults.loss, data.take(np.flatnonzero(reached))
        if reached.any():
            level.scores = np.array([loss.score(scored, each[reached]) for each in by_member])
        revised = level.revise(self.predictions, self._combined(level, by_member, reached))
        if claimed is not None:
            excess = reached * gain(self._state, self.predictions, revised) - _CONFIRMED * claimed
            by_fold = np.bincount(self._folds, excess)
            level.weight *= float(by_fold.sum() > 0)
            reached &= (by_fold.sum() - by_fold > 0)[self._folds]
        if level.weight:
            self.predictions = np.where(reached[:, None], revised, self.predictions)

    def _stand_in_predictions(self) -> tuple[Array, Array]:
        """By member of the last level, and a mask of the rows that reach it."""
        state, data = self._state, self._state.data
        if not self._folds.any():
            raise ValueError("A single row cannot be held out.")
        self._stand_ins = self._stand_ins or [self._stand_in(fold) for fold in range(self._folds.max() + 1)]
        by_member = np.tile(self.predictions, (len(state.members[-1]), 1, 1))
        reached = np.zeros(len(data), bool)
        for rows, stand_in, forward in self._stand_ins:
            stand_in.parameters = replace(stand_in.parameters, members=state.members)
            while stand_in.has_rows and len(stand_in.levels) < len(state.levels):
                with budget.part(1 / len(self._stand_ins)):
                    forward.through(stand_in.add_level())
                stand_in.levels[-1].members = []  # nothing else will pass through them
            if len(stand_in.levels) == len(state.levels) and len(forward.rows) and forward.last:
                by_member[:, rows[forward.rows]], reached[rows[forward.rows]] = forward.last[1], True
        return by_member, reached

    def _stand_in(self, fold: int) -> tuple[Array, TrainingState, ForwardPass]:
        """The fold's rows enter its second level with the predictions of the real first one."""
        data, parameters = self._state.data, self._state.parameters
        smaller = replace(parameters, members=self._state.members, size=self._size, blend=False)
        rows, others = np.flatnonzero(self._folds == fold), np.flatnonzero(self._folds != fold)
        others = others[spread_rows(len(others), self._most_rows)]
        stand_in = TrainingState(data.take(others), smaller, self._random)
        forward = ForwardPass(data.X[rows], n_jobs=parameters.n_jobs)
        with budget.part(1 / (self._folds.max() + 2 - fold)):
            forward.past(stand_in.add_level(), self._first[:, rows])
        stand_in.levels[0].members = []
        return rows, stand_in, forward


def predict_later_rows(state: TrainingState, random: RandomState) -> list[HeldOutRows]:
    """After each level, by smaller cascades that learn from earlier rows only. Empty if there are none."""
    data, by_split = state.data, []
    parameters, splits = replace(state.parameters, size=_EARLIER_SIZE), data.holdout.later_splits()
    if parameters.members is None:  # no more of them than there was time for
        parameters = replace(parameters, most_members=len(state.members[0]))
    for number, split in enumerate(splits):
        earlier = TrainingState(data.take(split.train), parameters, random)
        try:
            with budget.part(1 / (len(splits) - number)):
                by_split.append((split.test, _staged(state.levels, earlier, data.take(split.test))))
        except ValueError:  # a member cannot learn from so few rows
            continue
    later = HeldOutRows.in_periods(data, [(rows, staged[0]) for rows, staged in by_split])
    by_level = zip(*(staged for _, staged in by_split), strict=True)
    return [replace(later, predictions=np.concatenate(each)) for each in by_level] if later else []


def _staged(levels: list[Level], state: TrainingState, later: Dataset) -> list[Array]:
    forward, staged = ForwardPass(later.X, later.words, state.parameters.n_jobs), []
    for depth, level in enumerate(levels):
        if state.has_rows and any(each.weight for each in levels[depth:]):
            with budget.part(0.7):
                forward.through(replace(state.add_level(), weight=level.weight))
        staged.append(forward.predictions.copy())
    return staged
