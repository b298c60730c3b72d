"""The folds that every model shares, and the folds inside them on which a grid is searched."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, TimeSeriesSplit

from weald.evaluation.datasets import Dataset


class Split(NamedTuple):
    """Row numbers in the whole data set."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class FoldPlan:
    """The arguments of `compare` that decide the folds."""

    cv: Any
    repeats: int
    ordered: bool
    inner_cv: int
    seed: int | None

    def __post_init__(self) -> None:
        _check_count("repeats", self.repeats, 1)
        _check_count("inner_cv", self.inner_cv, 2)
        if self.seed is not None:
            _check_count("random_state", self.seed, 0)
        if not hasattr(self.cv, "split") or isinstance(self.cv, str):
            _check_count("cv, unless it is a splitter,", self.cv, 2)
        elif self.repeats > 1 or self.ordered:
            raise ValueError("repeats and ordered need a number as cv; a splitter makes its own folds.")
        if self.ordered and self.repeats > 1:
            raise ValueError("Folds in time order cannot be repeated: each repeat would be the same.")

    def outer(self, data: Dataset) -> list[Split]:
        rows = np.arange(len(data.y))
        with warnings.catch_warnings():
            _allow_rare_classes()
            if not isinstance(self.cv, Integral):
                splits = _checked(self.cv.split(data.X, data.y, data.groups), data)
            elif self.ordered:
                splits = list(_in_time_order(data, rows, int(self.cv)))
            else:
                random = np.random.RandomState(self.seed)
                splits = [s for _ in range(self.repeats) for s in _shuffled(data, rows, int(self.cv), random)]
        return splits

    def inner(self, data: Dataset, outer: list[Split]) -> list[list[Split]]:
        """For each outer fold, folds of its training rows that respect the same groups and time order."""
        # Judged from the folds, so that a user's own time-series splitter is recognised too.
        ordered = all(split.train.max() < split.test.min() for split in outer)
        with warnings.catch_warnings():
            _allow_rare_classes()
            return [self._inside(data, np.sort(split.train), ordered) for split in outer]

    def _inside(self, data: Dataset, rows: np.ndarray, ordered: bool) -> list[Split]:
        units = len(rows) if data.groups is None else len(np.unique(data.groups[rows]))
        count = max(2, min(self.inner_cv, units - ordered))
        if ordered:
            return list(_in_time_order(data, rows, count))
        return list(_shuffled(data, rows, count, np.random.RandomState(self.seed)))


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def _allow_rare_classes() -> None:
    warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")


def _shuffled(data: Dataset, rows: np.ndarray, count: int, random: np.random.RandomState) -> Iterator[Split]:
    y, groups = data.y[rows], None if data.groups is None else data.groups[rows]
    units, unit = (len(rows), "rows") if groups is None else (len(np.unique(groups)), "groups")
    if units < count:
        raise ValueError(f"{count} folds need at least {count} {unit}, but there are {units}.")
    stratify = False
    if data.classes is not None:
        y = pd.factorize(y, sort=True)[0]
        stratify = np.bincount(y).max() >= count  # scikit-learn refuses when every class is rarer
    if groups is None:
        kind = StratifiedKFold if stratify else KFold
    else:
        kind = StratifiedGroupKFold if stratify else GroupKFold
    for train, test in kind(count, shuffle=True, random_state=random).split(rows, y, groups):
        if len(test):  # stratifying a few uneven groups can leave a fold empty
            yield Split(rows[train], rows[test])


def _in_time_order(data: Dataset, rows: np.ndarray, count: int) -> Iterator[Split]:
    steps = np.arange(len(rows)) if data.groups is None else pd.factorize(data.groups[rows])[0]
    if (np.diff(steps) < 0).any():
        raise ValueError("folds in time order need the rows of each group to be next to each other.")
    for past, future in TimeSeriesSplit(count).split(np.arange(steps[-1] + 1)):
        yield Split(rows[steps <= past[-1]], rows[(steps >= future[0]) & (steps <= future[-1])])


def _checked(pairs: Iterable[tuple[Any, Any]], data: Dataset) -> list[Split]:
    rows = np.arange(len(data.y))
    splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("the splitter gave no folds, or an empty one.")
    units, unit = (rows, "row") if data.groups is None else (data.groups, "group")
    if any(np.isin(units[test], units[train]).any() for train, test in splits):
        raise ValueError(f"the splitter puts the same {unit} in a training fold and in its test fold.")
    return splits
