"""Categorical columns. Each tree puts a column's categories in an order of its own, then cuts it as numbers.

The order comes from that tree's own rows alone, so no row's target reaches a tree that left the row out.
A category that the tree has not seen counts as missing.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._kernels.columns import Columns
from .._kernels.levels import sum_by_level
from .buffers import Array, flat, starts

if TYPE_CHECKING:
    from .targets import Targets

UNSEEN = -1
_PRIOR_ROWS = 10.0  # a category's mean is shrunk to the tree's as if by this many rows


def read_codes(codes: Array, n_levels: Array) -> Array:
    """Codes as integers, with each column's number of levels standing for a missing or unknown one."""
    return np.where((codes >= 0) & (codes < n_levels), codes, n_levels).astype(np.int32)


@dataclass
class Categories:
    columns: Array
    starts: Array  # of each column's slots: one for each level, and a last for missing
    slots: Array  # rows x columns

    @classmethod
    def of(cls, X: Any, n_levels: Array | None) -> "Categories | None":
        """None if no column needs an order: two levels can be parted in only one way."""
        if n_levels is None or not (n_levels > 2).any():
            return None
        columns = np.flatnonzero(n_levels > 2)
        first_slots = starts(n_levels[columns] + 1)
        slots = read_codes(X[:, columns], n_levels[columns]) + first_slots[:-1].astype(np.int32)
        return cls(columns, first_slots, np.ascontiguousarray(slots))

    @property
    def n_levels(self) -> Array:
        return np.diff(self.starts) - 1

    @property
    def n_spare_values(self) -> int:
        return int(self.n_levels.max()) + 2

    def install(self, columns: Columns, ranked: bool) -> None:
        """Store the codes themselves; the grower looks each up in its tree's order."""
        n_rows, info, n_places = len(self.slots), columns.info, self.n_spare_values - 2
        for i, (column, n_levels) in enumerate(zip(self.columns, self.n_levels, strict=True)):
            store = columns.narrow if n_levels < 2**8 else columns.wide
            start = column * n_rows * 4 // store.itemsize
            store[start : start + n_rows] = self.slots[:, i] - self.starts[i]
            info["start"][column], info["width"][column] = start, store.itemsize
        info["order_at"][self.columns], info["close_span"][self.columns] = self.starts[:-1], 0
        if ranked:
            columns.values[-self.n_spare_values :] = np.r_[np.nan, np.arange(n_places), np.nan]
            info["values_at"][self.columns] = len(columns.values) - n_places - 1
            info["missing_key"][self.columns] = self.n_levels

    def order(self, targets: "Targets", weights: Array, seed: int) -> Array:
        """Each slot's place in one tree's order, or UNSEEN."""
        random = np.random.default_rng(seed)
        sums = np.zeros((self.starts[-1], 2))
        sum_by_level(self.slots.ravel(), np.abs(weights), flat(targets.project(random)), sums.ravel())
        tree_weight, tree_total = sums[: self.starts[1]].sum(axis=0)
        prior = _PRIOR_ROWS * tree_weight / np.count_nonzero(weights)
        means = (sums[:, 1] + prior * tree_total / tree_weight) / (sums[:, 0] + prior)
        unseen = sums[:, 0] == 0
        unseen[self.starts[1:] - 1] = True
        owner = np.repeat(np.arange(len(self.columns)), self.n_levels + 1)
        places = np.empty(len(sums), np.int32)
        places[np.lexsort((random.random(len(sums)), means, unseen, owner))] = (
            np.arange(len(sums)) - self.starts[owner]
        )
        places[unseen] = UNSEEN
        return places

    def ranks(self, places: Array) -> Array:
        """An order as the keys of ranked columns."""
        return np.where(places == UNSEEN, np.repeat(self.n_levels, self.n_levels + 1), places).astype(
            np.int32
        )

    def seen_through(self, features: Array | None, places: Array) -> tuple[Array, Array, Array]:
        """The categorical columns, their slots' starts and their places, for a tree that sees only `features`."""
        if features is None:
            return self.columns, self.starts, places
        columns = np.flatnonzero(np.isin(features, self.columns))
        own = self.columns.searchsorted(features[columns])
        stretches = [places[self.starts[i] : self.starts[i + 1]] for i in own]
        return columns, starts(self.n_levels[own] + 1), np.concatenate([places[:0], *stretches])
