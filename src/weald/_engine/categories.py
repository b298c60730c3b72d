"""Categorical columns. Each tree gives a column's categories an order of its own, and splits on that order.

The order comes from that tree's own rows alone, so no row's target reaches a tree that left the row out.
A category that the tree has not seen counts as missing.

Sorting by the mean target would make any high-cardinality column look decisive on those same rows. So a tree
first estimates how much the categories truly differ, and then sorts by a random draw of each one's effect
given its rows. Such a draw fits the rows only as well as the true effects would: a strong column gets the
order of its means, and a useless one a random order.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from weald._engine.buffers import Array, Matrix, flat, starts
from weald._engine.scramble import normals
from weald._engine.targets import Targets
from weald._kernels.categories import N_SUMS, UNSEEN, sum_by_category
from weald._kernels.columns import Columns

_STANDARD_ERRORS = 1.5  # taken off the estimate of how much categories differ
_MANY_SINGLETONS = 32  # categories with a single row each; see `_singletons`


def read_codes(codes: Array, n_levels: Array) -> Array:
    """Codes as integers, with a column's number of categories standing for a missing or unknown one."""
    return np.where((codes >= 0) & (codes < n_levels), codes, n_levels).astype(np.int32)


@dataclass
class Categories:
    columns: Array
    starts: Array  # of each column's slots: one for each category, and a last for missing
    slots: Array  # columns x rows

    @classmethod
    def of(cls, X: Matrix, n_levels: Array | None) -> "Categories | None":
        """None if no column needs an order: two categories can be split in only one way."""
        if n_levels is None or not (n_levels > 2).any():
            return None
        columns = np.flatnonzero(n_levels > 2)
        first_slots = starts(n_levels[columns] + 1)
        slots = read_codes(X[:, columns], n_levels[columns]) + first_slots[:-1].astype(np.int32)
        return cls(columns, first_slots, np.ascontiguousarray(slots.T))

    @property
    def n_levels(self) -> Array:
        return np.diff(self.starts) - 1

    @property
    def n_spare_values(self) -> int:
        return int(self.n_levels.max()) + 2

    def install(self, columns: Columns, ranked: bool) -> None:
        """Store the codes themselves; the grower looks each up in its tree's order."""
        n_rows, info, n_places = self.slots.shape[1], columns.info, self.n_spare_values - 2
        for i, (column, n_levels) in enumerate(zip(self.columns, self.n_levels, strict=True)):
            store = columns.narrow if n_levels < 2**8 else columns.wide
            start = column * n_rows * 4 // store.itemsize
            store[start : start + n_rows] = self.slots[i] - self.starts[i]
            info["start"][column], info["width"][column] = start, store.itemsize
        info["order_at"][self.columns], info["close_span"][self.columns] = self.starts[:-1], 0
        if ranked:
            columns.values[-self.n_spare_values :] = np.r_[np.nan, np.arange(n_places), np.nan]
            info["values_at"][self.columns] = len(columns.values) - n_places - 1
            info["missing_key"][self.columns] = self.n_levels

    def order(self, targets: Targets, weights: Array, seeds: Array) -> Array:
        """Trees x slots: each slot's place in the tree's order, or UNSEEN."""
        n_slots = int(self.starts[-1])
        noise, directions = np.split(normals(seeds, n_slots + targets.width), [n_slots], axis=1)
        sums, bag = np.zeros((len(seeds), n_slots, N_SUMS)), np.empty(weights.shape[1], np.int32)
        sum_by_category(
            self.slots.ravel(), flat(weights), flat(targets.project(directions)), bag, sums.ravel()
        )
        by_kind = np.ascontiguousarray(sums.transpose(2, 0, 1))
        effects, has_signal = self._draw_effects(by_kind, noise)
        unseen = (by_kind[0] == 0) | (self._singletons(by_kind[0], by_kind[1]) & ~has_signal)
        unseen[:, self.starts[1:] - 1] = True
        effects[unseen] = np.inf
        places = np.empty(effects.shape, np.int32)
        for first, last in pairwise(self.starts.tolist()):
            order = effects[:, first:last].argsort(axis=1, kind="stable")
            np.put_along_axis(places[:, first:last], order, np.arange(last - first), axis=1)
        places[unseen] = UNSEEN
        return places

    def _column_sums(self, by_slot: Array) -> Array:
        """Trees x slots: the sum over the slots of each slot's column."""
        return np.add.reduceat(by_slot, self.starts[:-1], axis=1).repeat(np.diff(self.starts), axis=1)

    def _draw_effects(self, sums: Array, noise: Array) -> tuple[Array, Array]:
        """A draw from each category's posterior in a one-way random-effects model, and whether they differ.

        The variance between categories is estimated from pairs of different rows of one category, so a row
        that the bootstrap repeats does not vouch for itself.
        """
        weight, weight_squares, total, total_squares = sums
        with np.errstate(all="ignore"):
            inverse = np.where(weight > 0, 1 / weight, 0.0)
            inverse_size = weight_squares * inverse**2  # one over the category's effective number of rows
            paired = np.maximum(1 - inverse_size, 0) * (weight > 0)
            overall = self._column_sums(total_squares) / self._column_sums(weight_squares)
            agreement = self._column_sums((total**2 - total_squares) * inverse) / overall
            chance = np.sqrt(2 * self._column_sums((total_squares * inverse / overall) ** 2 * paired))
            pairs = self._column_sums(weight * paired)
            between = (agreement - _STANDARD_ERRORS * chance) / pairs  # as a fraction of the overall variance
            has_signal = (between > 0) & (pairs > 0.5)
            between = np.minimum(between, 1.0)
            reliability = between / (between + (1 - between) * inverse_size)
            drawn = reliability * total * inverse + noise * np.sqrt(overall * between * (1 - reliability))
        return np.where(has_signal, drawn, noise), has_signal

    def _singletons(self, weight: Array, weight_squares: Array) -> Array:
        """Categories with one row, in columns that have many. Where there is no signal these are identifiers.

        Counting them as missing keeps the tree from splitting on them, and shows it where new ones belong.
        """
        alone = (weight > 0) & (weight_squares == weight**2)
        return alone & (self._column_sums(alone.astype(np.int64)) >= _MANY_SINGLETONS)

    def ranks(self, places: Array) -> Array:
        """Orders as the keys of ranked columns."""
        missing = np.repeat(self.n_levels, self.n_levels + 1).astype(np.int32)
        return np.where(places == UNSEEN, missing, places)

    def restricted_to(self, features: Array | None, places: Array) -> tuple[Array, Array, Array]:
        """The categorical columns, their slots' starts and places, for trees that see only `features`."""
        if features is None:
            return self.columns, self.starts, places.ravel()
        columns = np.flatnonzero(np.isin(features, self.columns))
        own = self.columns.searchsorted(features[columns])
        segments = [places[:, self.starts[i] : self.starts[i + 1]] for i in own]
        return columns, starts(self.n_levels[own] + 1), np.hstack([places[:, :0], *segments]).ravel()
