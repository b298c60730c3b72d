"""What "auto" means for boosted trees."""

from dataclasses import replace

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.losses import Loss, Tweedie
from weald._engine.binning import MAX_BINS
from weald._engine.buffers import Array
from weald._engine.samples import draw_seeds
from weald.boosting import stages
from weald.boosting.training import BaseTrainer, Folds, Settings

_FOLDS = 5
_MANY_ROWS = 5000
_WORK = 2e10  # rounds x rows x columns x outputs, for all boosters
_FEWEST_ROUNDS, _MOST_ROUNDS = 200, 2000
_TRIAL_RATE, _ROUNDS_WANTED = 0.25, 400
_FEWEST_TRIAL_ROWS = 500
_FEWEST_COLUMNS_TRIED = 3  # or a table of few columns would be split on noise for want of a choice
# Beside a number of rounds. Nothing stops such a booster early, so its leaves are shrunk more.
FIXED_SETTINGS = Settings(
    min_samples_leaf=10,
    min_child_weight=0.1,
    l2_regularization=3.0,
    subsample=1.0,
    max_features=1.0,
)


def held_out_folds(data: Dataset, random: RandomState) -> Folds:
    return Folds.in_turn(data.holdout.folds(_FOLDS, random))


def automatic_settings(data: Dataset, loss: Loss, n_rows: int) -> Settings:
    """More rows bear larger trees, finer bins and more rounds. Where rounds cost too much, the rate rises.

    Amounts always get the finest bins: a step that is put in the wrong place costs its height squared.
    `data` may be a sample of the `n_rows`.
    """
    large, n_boosters = n_rows >= _MANY_ROWS, 1 if n_rows >= stages.LARGE_ROWS else _FOLDS
    n_cells = data.X.size * n_rows // len(data) * len(loss.starting_values(data)) * n_boosters
    n_rounds = int(np.clip(_WORK / max(n_cells, 1), _FEWEST_ROUNDS, _MOST_ROUNDS))
    # Under a log link, a leaf that has only zeros by chance takes a long step, so a split needs every column.
    columns = 0.5 if large else 1.0 if isinstance(loss, Tweedie) else 0.3
    return Settings(
        max_iter=n_rounds,
        learning_rate=max(0.05, 40 / n_rounds),
        max_leaf_nodes=int(np.clip(n_rows**0.5 / 3, 8, 255)),
        min_child_weight=(1.0 if data.n_classes else 10.0) * (1.0 if large else 0.5),
        max_features=float(np.clip(_FEWEST_COLUMNS_TRIED / data.X.shape[1], columns, 1)),
        max_bins=int(np.clip(n_rows // 16, 31, MAX_BINS)) if data.n_classes else MAX_BINS,
    )


def is_size_tried(folds: Array) -> bool:
    """A fold of fewer rows could not tell one size from another."""
    return bool(np.count_nonzero(folds == 0) >= _FEWEST_TRIAL_ROWS)


def with_best_size(
    trainer: BaseTrainer, settings: Settings, keeps_rate: bool, random: RandomState
) -> Settings:
    """Try a quarter of the leaves, and again while that is better, with quick boosters judged on fold 0.

    The rounds that the best one needed show how low a rate can be afforded.
    """
    rate, seeds = max(_TRIAL_RATE, settings.learning_rate), draw_seeds(random, 1)
    quick = replace(
        settings, learning_rate=rate, max_iter=round(settings.max_iter * settings.learning_rate / rate) + 1
    )

    def curve(n_leaves: int) -> Array:
        (booster,) = trainer.grow(replace(quick, max_leaf_nodes=n_leaves), seeds)
        return booster.losses[:, 0]

    n_leaves, best = settings.max_leaf_nodes, curve(settings.max_leaf_nodes)
    while n_leaves > 4 and (losses := curve(max(n_leaves // 4, 3))).min() < best.min():
        n_leaves, best = max(n_leaves // 4, 3), losses
    if keeps_rate:
        return replace(settings, max_leaf_nodes=n_leaves)
    affordable = min(max(settings.learning_rate, rate * best.argmin() / _ROUNDS_WANTED), rate)
    return replace(
        settings,
        max_leaf_nodes=n_leaves,
        learning_rate=affordable,
        max_iter=min(settings.max_iter, 2 * _ROUNDS_WANTED),
    )
