"""Adding levels to a cascade until it is time to stop, and deciding how many to keep."""

from dataclasses import dataclass
from time import monotonic

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.holdout import spread_by_class
from weald._base.validation import HeldOutRows
from weald._engine import budget
from weald._engine.buffers import Array
from weald.boosting.features import MOST_WORD_SCORES
from weald.cascade.levels import Level
from weald.cascade.training import TrainingState
from weald.cascade.validation import NestedCheck, gain, predict_later_rows

_STANDARD_ERRORS = 1.5
# Of the time left: for the first level, and for it where later rows must be scored too; for a further level;
# and for a check. What remains of each is a margin.
_FIRST, _FIRST_OF_TWO, _FURTHER, _CHECK = 0.8, 0.55, 0.35, 0.6
_CELLS_A_SECOND = 6e5  # that the least of fits gets through, with a margin
_CELLS_A_ROW, _FEWEST_ROWS = 10, 500


def affordable_rows(data: Dataset) -> Dataset:
    """A sample, if the time left would not do for even a small model of all rows."""
    n_cells = data.X.size + len(data) * (_CELLS_A_ROW + data.targets.width)
    if data.words is not None:
        n_cells += data.words.nnz * (1 + min(data.targets.width, MOST_WORD_SCORES) / 4)
    most = max(budget.seconds_left() * _CELLS_A_SECOND / n_cells * len(data), _FEWEST_ROWS)
    return data if len(data) <= most else data.take(spread_by_class(data.holdout.strata, int(most)))


@dataclass(frozen=True)
class Stopping:
    max_levels: int
    patience: int | None = None  # None keeps every level
    is_automatic: bool = False  # the user left the depth to us

    def depth(self, scores: list[float]) -> int:
        """How many levels to keep. Of equal scores the shallowest wins."""
        return len(scores) if self.patience is None else int(np.argmax(scores)) + 1

    def is_done(self, scores: list[float]) -> bool:
        return len(scores) == self.max_levels or len(scores) - self.depth(scores) == self.patience

    def work(self, depth: int) -> float:
        """The next level's part of the work that is expected to be left."""
        if self.is_automatic and depth == 0 and self.max_levels == 2:
            return 0.7
        return 1 / min(self.max_levels - depth, 1 + (self.patience or self.max_levels))


def grow_levels(
    state: TrainingState, stopping: Stopping, nests: bool, random: RandomState
) -> tuple[list[float], HeldOutRows]:
    """The score after each level grown, and the predictions after the last one that is kept.

    Only the levels to keep remain. `random` serves the checks alone.
    """
    level_started, data, loss = monotonic(), state.data, state.parameters.defaults.loss
    with budget.part(_FIRST if data.time is None else _FIRST_OF_TWO, 0.95 * stopping.work(0)):
        state.add_level()
    check = NestedCheck(state, random, is_quick=stopping.is_automatic)
    kept, scores = check.predictions, [loss.score(data, check.predictions)]
    while True:
        now = monotonic()
        if (
            not state.has_rows
            or stopping.is_done(scores)
            or budget.seconds_left() < 2 * (now - level_started)
        ):
            break
        level_started, before, work = now, state.predictions.copy(), stopping.work(len(scores))
        with budget.part(_FURTHER, work / 2):
            level = state.add_level()
        if nests:
            with budget.part(_CHECK, work / 2):
                _check(check, level, gain(state, before, state.predictions), stopping.is_automatic)
        if not level.weight:
            state.predictions = before
        predictions = check.predictions if nests else state.predictions.copy()
        scores.append(loss.score(data, predictions))
        if stopping.depth(scores) == len(scores):
            kept = predictions
    with budget.part(_CHECK, 1.0):
        later = predict_later_rows(state, random)
    del state.levels[stopping.depth(scores) :]
    if later:
        return [each.scores([loss.metric])[loss.metric.name] for each in later], later[len(state.levels) - 1]
    return scores, HeldOutRows(data, kept)


def _check(check: NestedCheck, level: Level, gains: Array, is_automatic: bool) -> None:
    level.scores[:] = np.nan
    if level.blend is None and not is_automatic:
        check.check_last_level(None)
    elif _is_clear(gains):
        check.check_last_level(gains.mean())
    else:  # not even its own predictions, which flatter it, speak for the level
        level.weight = 0.0


def _is_clear(gains: Array) -> bool:
    return bool(gains.sum() > _STANDARD_ERRORS * gains.std() * len(gains) ** 0.5)
