"""Adding levels to a cascade until it is time to stop, and deciding how many to keep."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from weald._base.validation import Scores
from weald._engine.buffers import Array
from weald.cascade.training import TrainingState
from weald.cascade.validation import NestedCheck, gain, scores_on_later_rows

_STANDARD_ERRORS = 1.5


@dataclass(frozen=True)
class Stopping:
    max_levels: int
    patience: int | None = None  # None keeps every level
    time_limit: float | None = None
    is_automatic: bool = False  # the user left the depth to us

    def depth(self, scores: list[float]) -> int:
        """How many levels to keep. Of equal scores the shallowest wins."""
        return len(scores) if self.patience is None else int(np.argmax(scores)) + 1

    def is_done(self, scores: list[float], elapsed: float, last_took: float) -> bool:
        return (
            len(scores) == self.max_levels
            or len(scores) - self.depth(scores) == self.patience
            or (self.time_limit is not None and elapsed + last_took > self.time_limit)
        )


def grow_levels(
    state: TrainingState, stopping: Stopping, nests: bool, random: RandomState, started: float, verbose: bool
) -> list[Scores]:
    """The scores after each level grown. Only the levels to keep remain. `random` serves the checks alone."""
    level_started, metric = time.monotonic(), state.parameters.defaults.loss.metric.name
    state.add_level("Level 1", verbose)
    check = NestedCheck(state, random, is_quick=stopping.is_automatic)
    scores = [state.data.scores(check.predictions)]
    while True:
        now, leading = time.monotonic(), [each[metric] for each in scores]
        if not state.has_rows or stopping.is_done(leading, now - started, now - level_started):
            break
        level_started, before, depth = now, state.predictions.copy(), len(scores)
        level = state.add_level(f"Level {depth + 1} (level {depth} scored {leading[-1]:.4f})", verbose)
        if nests:
            level.scores[:] = np.nan
            gains = gain(state, before, state.predictions)
            if level.blend is None and not stopping.is_automatic:
                check.check_last_level(None)
            elif _is_clear(gains):
                check.check_last_level(gains.mean())
            else:  # not even its own predictions, which flatter it, speak for the level
                level.weight = 0.0
        if not level.weight:
            state.predictions = before
        scores.append(state.data.scores(check.predictions if nests else state.predictions))
    later = scores_on_later_rows(state, random)
    del state.levels[stopping.depth(leading) :]
    return later or scores


def _is_clear(gains: Array) -> bool:
    return bool(gains.sum() > _STANDARD_ERRORS * gains.std() * len(gains) ** 0.5)
