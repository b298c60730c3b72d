"""Seeds, and the weights that each tree gives the rows. A sampler derives them from a tree's seed alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from weald._caching import cached_property
from weald._engine.buffers import Array, flat
from weald._engine.scramble import scramble
from weald._engine.table import MAX_ROWS
from weald._engine.trees import Trees
from weald._engine.units import common_unit
from weald._kernels.random import RAND_MAX, TWISTER_WORDS, draw_with_replacement
from weald._rules import INTEGERS, NONE, array, integer, number
from weald._saving import Field, Saveable, require

_DRAWS_AT_ONCE = 2**20  # max_samples may far exceed the rows
_NO_FLOATS, _NO_INTEGERS = np.empty(0), np.empty(0, np.int32)
# How often a tree may take one group, per unit of `fraction`. Chance never reaches it; it bounds the weights.
_MOST_COPIES = 32
_MOST_UNCHECKED_ROWS = 2**24  # warm starts and edits leave a sampler that only roughly matches the trees
N_ROWS_FIELD, N_DRAWS_FIELD = Field("n_rows", integer(1, MAX_ROWS + 1)), Field("n_draws", integer(1, 2**31))


class WeightRange(NamedTuple):
    """What holds for the weights of every tree of a sampler."""

    unit: float  # all are whole multiples of this power of two; 0 if none is known
    total: float  # a tree's absolute weights sum to at most this
    signed: bool = False


class Sampler(Protocol):
    @property
    def range(self) -> WeightRange: ...

    def weights(self, seeds: Array) -> Array:
        """Trees x rows, float64. A row of weight 0 is out of the tree's bag."""


def draw_seeds(random: np.random.RandomState, n_trees: int, n_skipped: int = 0) -> Array:
    return random.randint(RAND_MAX, size=n_skipped + n_trees)[n_skipped:].astype(np.int64)


def spread_rows(n_rows: int, most: int) -> Array:
    """At most so many rows, in order, and the same ones every time. A stride could miss periodic rows."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def _draw(seeds: Array, bound: int, n_draws: int, cdf: Array, guide: Array, counts: Array) -> Array:
    draws, scratch = np.empty((len(seeds), n_draws), np.int32), np.empty(2 * TWISTER_WORDS, np.uint32)
    draw_with_replacement(flat(seeds, np.int64), bound, cdf, guide, scratch, draws.ravel(), counts.ravel())
    return draws


def first_draws(seeds: Array) -> Array:
    """`RandomState(seed).randint(RAND_MAX)` for each seed: how a tree's seed starts its splitter."""
    return _draw(seeds, RAND_MAX, 1, _NO_FLOATS, _NO_INTEGERS, _NO_FLOATS)[:, 0].astype(np.int64)


class SavedSampler(Saveable):
    """A sampler that a model keeps, to derive each tree's rows again."""

    n_rows: int
    row_weights: Array | None
    saved_fields: ClassVar = {"row_weights": Field("row_weights", array("fiu") | NONE)}

    def check_fields(self) -> None:
        if self.row_weights is not None:
            finite = np.isfinite(self.row_weights.sum())
            require(finite and len(self.row_weights) == self.n_rows, "bad row weights")

    def check_size(self, grown: Iterable[Trees], draws_as_many_as_rows: bool) -> None:
        """For the model that holds a loaded sampler. Counts that no array backs must agree with the trees."""
        size = max(getattr(self, "n_draws", self.n_rows), self.n_rows * draws_as_many_as_rows)
        if size > max(_MOST_UNCHECKED_ROWS, 0 if self.row_weights is None else self.n_rows):
            held = sum(each.n_rows.sum() + np.abs(each.weights).sum() * each.weight_unit for each in grown)
            require(size <= held, "a sampler has far more rows than its trees")


@dataclass
class AllRows(SavedSampler, saved_as="all_rows"):
    """Every tree gets the same weights."""

    n_rows: int
    row_weights: Array | None = None
    saved_fields: ClassVar = {"n_rows": N_ROWS_FIELD}

    @property
    def range(self) -> WeightRange:
        if self.row_weights is None:
            return WeightRange(1.0, self.n_rows)
        weights = self.row_weights.astype(np.float64)
        return WeightRange(common_unit(weights), float(np.abs(weights).sum()), bool((weights < 0).any()))

    def weights(self, seeds: Array) -> Array:
        weights = np.empty((len(seeds), self.n_rows))
        weights[:] = 1.0 if self.row_weights is None else self.row_weights
        return weights

    def rows(self, seeds: Array) -> Array:
        return np.tile(np.arange(self.n_rows, dtype=np.int32), (len(seeds), 1))


@dataclass
class Bootstrap(SavedSampler, saved_as="bootstrap"):
    """Rows drawn with replacement as in scikit-learn 1.9: in proportion to `row_weights`, if given."""

    n_rows: int
    n_draws: int
    row_weights: Array | None = None
    saved_fields: ClassVar = {"n_rows": N_ROWS_FIELD, "n_draws": N_DRAWS_FIELD}

    def check_fields(self) -> None:
        super().check_fields()
        self.__post_init__()

    def __post_init__(self) -> None:
        if self.row_weights is not None and not (self.row_weights.min() >= 0 and self.row_weights.sum() > 0):
            raise ValueError(
                "A bootstrap draws rows by weight, but these probabilities are not non-negative."
            )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Bootstrap, (self.n_rows, self.n_draws, self.row_weights)

    @property
    def range(self) -> WeightRange:
        return WeightRange(1.0, self.n_draws)

    @cached_property
    def _cdf(self) -> tuple[Array, Array]:
        if self.row_weights is None:
            return _NO_FLOATS, _NO_INTEGERS
        cdf = np.cumsum(self.row_weights / np.sum(self.row_weights), dtype=np.float64)
        cdf /= cdf[-1]
        n_steps = 2 << self.n_rows.bit_length()
        return cdf, cdf.searchsorted(np.arange(n_steps) / n_steps, side="right").astype(np.int32)

    def weights(self, seeds: Array) -> Array:
        counts = np.zeros((len(seeds), self.n_rows))
        step = max(_DRAWS_AT_ONCE // self.n_draws, 1)
        for i in range(0, len(seeds), step):
            _draw(seeds[i : i + step], self.n_rows, self.n_draws, *self._cdf, counts[i : i + step])
        return counts

    def rows(self, seeds: Array) -> Array:
        """Trees x draws."""
        return _draw(seeds, self.n_rows, self.n_draws, *self._cdf, _NO_FLOATS)


@dataclass
class BalancedBootstrap:
    """A bootstrap reweighted so that, in each tree, all classes drawn weigh the same."""

    bootstrap: Bootstrap
    labels: Array  # rows x outputs

    @property
    def range(self) -> WeightRange:
        n_draws = float(self.bootstrap.n_draws)
        return WeightRange(0.0, n_draws ** self.labels.shape[1])

    def weights(self, seeds: Array) -> Array:
        weights = self.bootstrap.weights(seeds)
        for counts in weights:
            factors = np.ones_like(counts)
            for labels in self.labels.T:
                drawn = np.bincount(labels, counts)
                factors *= (self.bootstrap.n_draws / (np.count_nonzero(drawn) * np.maximum(drawn, 1)))[labels]
            counts *= factors
        return weights


@dataclass
class GroupBootstrap(SavedSampler, saved_as="group_bootstrap"):
    """Groups drawn with replacement. A row weighs its group's count times its own weight.

    Weights play no part in the draw, so a heavy row is left out as often as a light one. With a group for
    each row and no weights, this is `Bootstrap`.
    """

    groups: Array  # by row, numbered from 0
    row_weights: Array | None = None  # not negative
    fraction: float = 1.0  # draws for each group
    saved_fields: ClassVar = {
        "groups": Field("groups", INTEGERS),
        "fraction": Field("fraction", number("(0, inf)")),
    }

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return GroupBootstrap, (self.groups, self.row_weights, self.fraction)

    def check_fields(self) -> None:
        super().check_fields()
        numbered = 0 <= self.groups.min() <= self.groups.max() < self.n_rows
        require(numbered and self.fraction * self.n_rows < 2**31 and self._places[1], "bad groups")

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return len(self.groups)

    @cached_property
    def _places(self) -> tuple[Array, int]:
        """Each row's place among the groups that weigh anything: a tree must not draw only empty ones."""
        weighs = np.bincount(self.groups, self.row_weights) > 0
        return np.maximum(np.cumsum(weighs) - 1, 0)[self.groups], int(weighs.sum())

    @property
    def _draw(self) -> Bootstrap:
        n_groups = self._places[1]
        return Bootstrap(n_groups, max(round(self.fraction * n_groups), 1))

    @property
    def _most_copies(self) -> int:
        return _MOST_COPIES * math.ceil(self.fraction)

    @property
    def range(self) -> WeightRange:
        unit = 1.0 if self.row_weights is None else common_unit(self.row_weights.astype(np.float64))
        totals = np.bincount(self.groups, self.row_weights)
        most = min(self._draw.n_draws * totals.max(), self._most_copies * totals.sum())
        return WeightRange(unit, float(most))

    def _copies(self, seeds: Array) -> Array:
        return np.minimum(self._draw.weights(seeds), self._most_copies).take(self._places[0], axis=1)

    def weights(self, seeds: Array) -> Array:
        return self._copies(seeds) if self.row_weights is None else self._copies(seeds) * self.row_weights

    def rows(self, seeds: Array) -> list[Array]:
        """For each tree, its rows as often as they were drawn."""
        rows = np.arange(len(self.groups)) if self.row_weights is None else np.flatnonzero(self.row_weights)
        return [rows.repeat(self._copies(seed)[0, rows].astype(np.intp)) for seed in seeds[:, None]]


@dataclass
class Redrawn:
    """A draw by weight from the rows in another sampler's bag.

    In a plain weighted bootstrap every tree draws the heavy rows, so none could predict them out of bag.
    """

    bag: Sampler
    draws: Bootstrap  # over all rows

    @property
    def range(self) -> WeightRange:
        return self.draws.range

    def weights(self, seeds: Array) -> Array:
        weights, draws = self.bag.weights(seeds), self.draws
        for counts, seed in zip(weights, first_draws(seeds)[:, None] ^ 1, strict=True):
            in_bag = np.where(counts > 0, draws.row_weights, 0.0)  # type: ignore[arg-type]
            counts[:] = Bootstrap(draws.n_rows, draws.n_draws, in_bag).weights(seed)[0]
        return weights


@dataclass
class Scaled:
    """Another sampler's weights times whole numbers: the way into the split criterion."""

    sampler: Sampler
    factors: Array

    @property
    def range(self) -> WeightRange:
        unit, total, _ = self.sampler.range
        return WeightRange(unit, total * float(self.factors.max()))

    def weights(self, seeds: Array) -> Array:
        weights = self.sampler.weights(seeds)
        weights *= self.factors
        return weights


@dataclass
class Subsample:
    """A fraction of the groups, without replacement."""

    groups: Array  # by row, numbered from 0
    fraction: float

    @property
    def range(self) -> WeightRange:
        return WeightRange(1.0, len(self.groups))

    def weights(self, seeds: Array) -> Array:
        n_groups = int(self.groups.max()) + 1
        last = max(int(self.fraction * n_groups), 1) - 1
        lots = scramble(scramble(seeds)[:, None] + np.arange(n_groups, dtype=np.uint64))
        drawn = lots <= np.partition(lots, last, axis=1)[:, last, None]
        return drawn.take(self.groups, axis=1).astype(np.float64)
