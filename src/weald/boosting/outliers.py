"""Wild targets, such as a price typed a thousand times too large.

Under squared error a few of them would decide every booster, smooth member and blend. So those
learn from targets that are cut back. A far target that the columns do predict is left as it is.
"""

from dataclasses import replace

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._engine.buffers import Array
from weald._engine.predict import out_of_bag_mask
from weald._engine.samples import draw_seeds
from weald._engine.targets import Targets
from weald.forest.fitting import fit_forest
from weald.forest.forests import RandomForestRegressor

_BULK = 0.95  # the quantile of the distances from the median within which a target is ordinary
_FAR = 10.0  # times as far out as the bulk's edge, and as the row's held-out prediction
_FEWEST_ROWS = 10
_TREES = 20
_GAP = 3.0
_MOST_SHIFT = 0.25  # of the mean absolute error


def with_tame_targets(data: Dataset, random: RandomState, n_jobs: int | None) -> Dataset:
    if data.n_classes:
        return data
    given = data.targets.values
    tame = np.column_stack([_tamed(data, values, random, n_jobs) for values in given.T])
    if (tame == given).all():
        return data
    return replace(data, targets=Targets.numbers(tame), score_targets=given)


def _out_of_bag(data: Dataset, random: RandomState, n_jobs: int | None) -> Array:
    bags, seeds = data.holdout.bootstrap(), draw_seeds(random, _TREES)
    trees = fit_forest(RandomForestRegressor().make_tree(match_sklearn=False), data, bags, seeds, n_jobs)
    return np.nan_to_num(
        TreeEnsemble.mean_of(trees).predict(data.X, n_jobs, out_of_bag_mask(bags, seeds))[:, 0]
    )


def _tamed(data: Dataset, values: Array, random: RandomState, n_jobs: int | None) -> Array:
    median = np.median(values)
    offsets = values - median
    distances = np.abs(offsets[offsets != 0])  # most claims are 0, which says nothing of the others' size
    if len(distances) < _FEWEST_ROWS:
        return values
    edge = np.quantile(distances, _BULK, method="lower")
    if distances.max() <= _FAR * edge:
        return values
    unit = np.median(distances)
    compressed = replace(data, targets=Targets.numbers(np.arcsinh(offsets / unit)))
    expected = unit * np.sinh(_out_of_bag(compressed, random, n_jobs))
    is_wild = (np.abs(offsets) > _GAP * edge) & (np.abs(offsets) > _FAR * np.abs(expected))
    tame = np.where(is_wild, median + offsets.clip(-edge, edge), values)
    if np.abs(offsets[is_wild]).min(initial=np.inf) > _GAP * np.abs(offsets[~is_wild]).max():
        return tame
    # The wild ones continue the tail of the others, as large claims do, so they belong in the mean. What was
    # cut goes back to all rows, as far as that is lost in their errors anyway.
    most = _MOST_SHIFT * np.abs(tame - median - expected).mean()
    return tame + np.clip(np.average(values - tame, weights=data.weights), -most, most)
