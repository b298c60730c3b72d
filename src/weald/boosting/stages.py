"""The boosters that an automatic fit of a large table needs. So many rows hold out enough for a single one.

Nothing here reads a column, so a cluster plans the same from the targets, weights, groups and times alone.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.losses import Loss
from weald._engine.binning import SAMPLED_ROWS
from weald._engine.buffers import Array
from weald._engine.samples import draw_seeds, spread_rows
from weald._engine.scramble import scramble
from weald.boosting.selection import choose_large_tables_features, features_without_selection
from weald.boosting.training import BaseTrainer, Folds, Settings, Trainer

LARGE_ROWS = 400_000
_FOLDS, _FOLDS_OF_EARLIER_ROWS = 20, 10  # of which two are held out
_MOST_SCORED_ROWS = 2**17
_ROWS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Stage:
    """The first is the model. With a time, a second learns from earlier rows, and is scored on later ones."""

    data: Dataset
    folds: Folds
    scored: Dataset | None  # rows that it neither learns from nor is stopped by


class Stages(Protocol):
    """Of a table in memory, or on a cluster."""

    def __len__(self) -> int: ...
    def trainer(self, number: int, settings: Settings, random: RandomState) -> BaseTrainer: ...
    def scored(self, number: int) -> Dataset | None: ...


def is_large(data: Dataset) -> bool:
    return len(data) >= LARGE_ROWS and (data.holdout.tied_units is None or data.holdout.n_units >= _FOLDS)


def _folds(data: Dataset, n_folds: int, random: RandomState) -> Folds:
    """A row that is tied to none gets its fold from a hash of its place, which takes no memory."""
    if data.holdout.tied_units is not None:
        return Folds(data.holdout.folds(n_folds, random).astype(np.int8), [[0, 1]])
    start, by_row = int(draw_seeds(random, 1)[0]) << 32, np.empty(len(data), np.int8)
    for first in range(0, len(data), _ROWS_AT_ONCE):
        own = by_row[first : first + _ROWS_AT_ONCE]
        own[:] = scramble(start + first + np.arange(len(own))) % np.uint64(n_folds)
    return Folds(by_row, [[0, 1]])


def _some(data: Dataset, rows: Array) -> Dataset:
    return data.take(rows[spread_rows(len(rows), _MOST_SCORED_ROWS)])


def plan_stages(data: Dataset, random: RandomState) -> list[Stage]:
    """Fold 0 chooses the trees' size, so fold 1 is scored."""
    folds, later = _folds(data, _FOLDS, random), []
    for split in data.holdout.later_splits()[-1:]:
        if (earlier := data.take(split.train)).holdout.n_units > 2:
            later.append(
                Stage(earlier, _folds(earlier, _FOLDS_OF_EARLIER_ROWS, random), _some(data, split.test))
            )
    return [Stage(data, folds, None if later else _some(data, np.flatnonzero(folds.by_row == 1))), *later]


def is_never_negative(data: Dataset) -> bool:
    return bool(data.targets.values.min(initial=0, where=data.mean_one_weights[:, None] > 0) >= 0)


@dataclass(frozen=True)
class Outline:
    """What stands for a table where its rows are too many to hold."""

    sample: Dataset
    n_rows: int
    prior: Array
    never_negative: bool

    @classmethod
    def of(cls, data: Dataset) -> "Outline":
        return cls(
            data.take(spread_rows(len(data), SAMPLED_ROWS)), len(data), data.prior, is_never_negative(data)
        )


@dataclass(frozen=True)
class StagesInMemory:
    stages: list[Stage]
    loss: Loss
    makes_features: bool
    n_jobs: int | None

    def __len__(self) -> int:
        return len(self.stages)

    def trainer(self, number: int, settings: Settings, random: RandomState) -> BaseTrainer:
        data, folds, own = (
            self.stages[number].data,
            self.stages[number].folds,
            RandomState(draw_seeds(random, 1)),
        )
        if self.makes_features:
            made = choose_large_tables_features(data, folds.seen[0], own, self.n_jobs)
        else:
            made = features_without_selection(data, folds.seen, None, own)
        return Trainer(data, self.loss, folds, made, settings.max_bins, self.n_jobs)

    def scored(self, number: int) -> Dataset | None:
        return self.stages[number].scored
