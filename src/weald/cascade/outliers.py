"""Wild targets, such as a price typed a thousand times too large.

Under squared error a few of them would decide every smooth or boosted member, and the blend. So members
learn from targets that are cut back. A far target that the columns do predict is left as it is.
"""

from dataclasses import replace

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._engine.buffers import Array
from weald._engine.targets import Targets
from weald.cascade.members.forest import ForestMember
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
    forest = ForestMember(RandomForestRegressor(_TREES), loss="squared_error", n_jobs=n_jobs)
    expected = unit * np.sinh(forest.cross_fit(compressed, random)[:, 0])
    is_wild = (np.abs(offsets) > _GAP * edge) & (np.abs(offsets) > _FAR * np.abs(expected))
    tame = np.where(is_wild, median + offsets.clip(-edge, edge), values)
    if np.abs(offsets[is_wild]).min(initial=np.inf) > _GAP * np.abs(offsets[~is_wild]).max():
        return tame
    # The wild ones continue the tail of the others, as large claims do, so they belong in the mean. What was
    # cut goes back to all rows, as far as that is lost in their errors anyway.
    most = _MOST_SHIFT * np.abs(tame - median - expected).mean()
    return tame + np.clip(np.average(values - tame, weights=data.weights), -most, most)
