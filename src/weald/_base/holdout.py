"""Holding rows out: the folds and bags that keep tied rows together. `ties` finds what ties them.

Whether a row is held out never depends on its weight.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import RandomState
from scipy.sparse import coo_array

from weald._caching import cached_property
from weald._columns.inputs import ByRow
from weald._engine.buffers import Array
from weald._engine.samples import Bootstrap, GroupBootstrap, Subsample, spread_rows

Model = TypeVar("Model")
_BLOCKS_OF_TIME = 20
_LATER_FOLDS = 4
_ENOUGH_LATER_ROWS = 1000


class Split(NamedTuple):
    """Row numbers."""

    train: Array
    test: Array


@contextmanager
def allowing_rare_classes() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        yield


@dataclass(frozen=True)
class HoldOut:
    """A unit is what is held out whole: a group, or else a block of time, or else a single row."""

    strata: Array  # by row: its class number, or 0 in regression
    groups: Array | None = None  # by row, numbered from 0
    time: Array | None = None  # by row: whole numbers from 0 that rise with it

    def take(self, rows: Array) -> "HoldOut":
        groups = None if self.groups is None else renumbered(self.groups[rows])
        return HoldOut(self.strata[rows], groups, None if self.time is None else self.time[rows])

    @cached_property
    def tied_units(self) -> Array | None:
        """By row, its unit. None if that is the row alone."""
        if self.groups is not None or self.time is None:
            return self.groups
        counts = np.bincount(self.time)
        n_earlier = counts.cumsum() - counts
        blocks = renumbered(n_earlier[self.time] * _BLOCKS_OF_TIME // len(self.time))
        return blocks if blocks.any() else None

    @property
    def _units(self) -> Array:
        return np.arange(len(self.strata)) if self.tied_units is None else self.tied_units

    @property
    def n_units(self) -> int:
        return int(self._units.max()) + 1

    @cached_property
    def is_predictable(self) -> Array:
        """False for the rows of a class that lies in one unit: holding them out leaves none to learn from."""
        if not self.strata.any():
            return np.ones(len(self.strata), bool)
        any_unit = np.zeros(self.strata.max() + 1, np.intp)
        any_unit[self.strata] = self._units
        return np.bincount(self.strata, self._units != any_unit[self.strata])[self.strata] > 0

    def _shuffle(self, random: RandomState) -> tuple[Array, Array]:
        """Each unit's stratum, and its rank when they are shuffled and then sorted by stratum."""
        strata = np.zeros(self.n_units, np.min_scalar_type(self.strata.max()))  # NumPy sorts these by radix
        strata[self._units] = self.strata
        order, ranks = random.permutation(len(strata)), np.empty(len(strata), np.intp)
        ranks[order[strata[order].argsort(kind="stable")]] = np.arange(len(strata))
        return strata, ranks

    def folds(self, n_folds: int, random: RandomState) -> Array:
        """Each row's fold, stratified. With fewer units than `n_folds`, there is a fold for each."""
        return self._shuffle(random)[1][self._units] % n_folds

    def shuffled_splits(self, n_folds: int, random: RandomState) -> list[Split]:
        """scikit-learn's own shuffled folds, for scores that its `cross_validate` must be able to repeat."""
        from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

        if self.n_units < n_folds:
            unit = "rows" if self.groups is None else "groups"
            raise ValueError(f"{n_folds} folds need at least {n_folds} {unit}, but there are {self.n_units}.")
        stratify = self.strata.any() and np.bincount(self.strata).max() >= n_folds  # or it would refuse
        if self.groups is None:
            kind = StratifiedKFold if stratify else KFold
        else:
            kind = StratifiedGroupKFold if stratify else GroupKFold
        with allowing_rare_classes():
            splitter = kind(n_folds, shuffle=True, random_state=random)
            splits = splitter.split(self.strata, self.strata, self.groups)
            return [Split(train, test) for train, test in splits if len(test)]  # groups can leave one empty

    def ordered_splits(self, n_folds: int) -> list[Split]:
        """Each fold is tested after training on earlier rows of other groups. Without a time, rows are in it.

        Equal times can leave a fold with nothing on one side, and then there are fewer.
        """
        from sklearn.model_selection import TimeSeriesSplit

        rows = np.arange(len(self.strata))
        time = rows if self.time is None else self.time
        groups = rows if self.groups is None else self.groups
        beginnings = np.full(groups.max() + 1, time.max())
        np.minimum.at(beginnings, groups, time)
        places = beginnings.argsort(kind="stable").argsort()[groups]
        ordered, splits = np.sort(time), []
        for _, tested in TimeSeriesSplit(n_folds).split(beginnings):
            earlier = places < tested[0]
            is_past = time < ordered[earlier.sum()]
            splits.append(Split(rows[earlier & is_past], rows[~earlier & (places <= tested[-1]) & ~is_past]))
        return [split for split in splits if len(split.train) and len(split.test)]

    def later_splits(self) -> list[Split]:
        """What scores a model on later rows: the last fifth, and on a small table the one before too."""
        n_groups = len(self.strata) if self.groups is None else self.n_units
        if self.time is None or n_groups < 3:
            return []
        splits = self.ordered_splits(min(_LATER_FOLDS, n_groups - 1))[-2:]
        return splits[-1:] if splits and len(splits[-1].test) >= _ENOUGH_LATER_ROWS else splits

    def splits(self, n_folds: int, random: RandomState) -> list[Split]:
        """For copies of a model that are to score it on the rows to come."""
        if later := self.later_splits():
            return later
        folds = self.folds(n_folds, random)
        return [Split(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(folds.max() + 1)]

    def sample(self, fraction: float, random: RandomState) -> Array:
        """A mask of that fraction of each stratum. Up to a half, every stratum has rows outside it."""
        strata, ranks = self._shuffle(random)
        sizes = np.bincount(strata)
        quantiles = (ranks + 0.5 - (sizes.cumsum() - sizes)[strata]) / sizes[strata]
        return quantiles[self._units] < fraction

    def bootstrap(self, fraction: float = 1.0, weights: Array | None = None) -> Bootstrap | GroupBootstrap:
        """Bags drawn with replacement. Weights multiply the counts, and do not steer the draws."""
        if self.tied_units is None and weights is None:
            return Bootstrap(len(self.strata), max(round(fraction * len(self.strata)), 1))
        return GroupBootstrap(self._units, weights, fraction)

    def subsample(self, fraction: float) -> Subsample:
        """Bags drawn without replacement."""
        return Subsample(self._units, fraction)


def cross_fit(folds: Array, fit: Callable[[Array], tuple[Model, Array]]) -> tuple[list[Model], Array]:
    """A model for each fold, and every row's prediction by the model that did not see it.

    `fit` takes the mask of a fold, and returns a model of the other rows with its predictions for the fold.
    """
    models, parts = zip(*(fit(folds == fold) for fold in range(folds.max() + 1)), strict=True)
    predictions = np.empty((len(folds), parts[0].shape[1]))
    predictions[folds.argsort(kind="stable")] = np.concatenate(parts)
    return list(models), predictions


def spread_by_class(strata: Array, most: int) -> Array:
    """About so many rows, in order, among which is at least one of every stratum."""
    return np.union1d(spread_rows(len(strata), most), np.unique(strata, return_index=True)[1])


def renumbered(values: Array) -> Array:
    """Each value's place among the sorted distinct ones."""
    return np.unique(values, return_inverse=True)[1]


def number_groups(groups: ByRow, n_rows: int) -> Array | None:
    """Each row's group as a number from 0. Groups may be named by numbers or text."""
    if groups is None:
        return None
    import pandas as pd

    names = groups if hasattr(groups, "dtype") else np.asarray(groups, object)
    if np.shape(names) != (n_rows,):
        raise ValueError(
            f"groups must name a group for each of {n_rows} rows, but has shape {np.shape(names)}."
        )
    numbers, distinct = pd.factorize(np.asarray(names))
    if (numbers < 0).any():
        raise ValueError(f"groups has no value for row {np.argmin(numbers)}.")
    if len(distinct) < 2:
        raise ValueError("groups must name at least two groups, so that a tree can leave one out.")
    return numbers


def join_groups(groups: Array, others: Array | None) -> Array:
    """The finest grouping that parts the rows of neither of two groupings."""
    if others is None:
        return groups
    from scipy.sparse.csgraph import connected_components

    n_rows = len(groups)
    edges = coo_array((np.ones(n_rows), (groups, n_rows + others)), shape=(2 * n_rows, 2 * n_rows))
    return connected_components(edges, directed=False)[1][groups]
