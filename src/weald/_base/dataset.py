"""The rows that a model learns from, with what its members would otherwise each compute for themselves."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from weald._base.holdout import HoldOut
from weald._base.metrics import Metric
from weald._base.weights import for_scoring, uneven, usable_weights
from weald._caching import cached_property
from weald._columns.features.word_scores import Words
from weald._columns.preprocessor import Preprocessor, learn_preprocessor
from weald._engine.buffers import Array, Matrix
from weald._engine.samples import AllRows, Bootstrap, Redrawn, Sampler, Scaled
from weald._engine.table import Table
from weald._engine.targets import Targets

_KEPT_BY_ROW = ("weights", "time", "copy_counts", "score_weights", "score_targets", "words", "positions")


def append_columns(X: Matrix, columns: Array) -> Matrix:
    """As float32. A sparse X stays sparse."""
    if isinstance(X, np.ndarray):
        return np.concatenate([X, columns], axis=1, dtype=np.float32)
    return sparse.hstack([X, sparse.csr_array(columns)], format="csr", dtype=np.float32)


def by_rows(X: Matrix) -> Matrix:
    """X in a form whose rows are quick to pick."""
    return X if isinstance(X, np.ndarray) else X.tocsr()


@dataclass(frozen=True, eq=False)
class Dataset:
    X: Matrix  # float32, with NaN for missing values and categories as codes
    n_levels: Array | None  # by column: its number of categories, or 0
    targets: Targets
    weights: Array | None = None  # of samples and classes; trees draw rows by them
    groups: Array | None = None  # by row, numbered from 0
    time: Array | None = None  # by row, its rank
    copy_counts: Array | None = None  # as `Copies.counts`
    score_weights: Array | None = None  # of the samples alone, and not truncated
    score_targets: Array | None = None  # the true ones, where wild targets were cut back to learn from
    words: Words = None  # of the columns of text
    positions: Array | None = None  # by row, in the table that `fit` was given
    constraints: Array | None = None  # by column, if any has a monotonic one
    draw_factors: Array | None = None  # adaptive weights that multiply a row's chance to be drawn
    split_weights: Array | None = None  # adaptive weights in the split criterion: small whole numbers

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which is far larger and quick to make again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __len__(self) -> int:
        return len(self.targets.values)

    @property
    def labels(self) -> Array:
        return self.targets.values[:, 0]

    @property
    def n_classes(self) -> int:
        """0 for regression."""
        return max(self.targets.n_classes, default=0)

    @cached_property
    def holdout(self) -> HoldOut:
        strata = self.labels if self.n_classes else np.zeros(len(self), np.uint8)
        return HoldOut(strata, self.groups, self.time)

    @property
    def truth(self) -> Array:
        """As metrics take it."""
        if self.n_classes:
            return self.labels
        return self.targets.values if self.score_targets is None else self.score_targets

    def scoring_weights(self, predictions: Array) -> Array | None:
        """A row and its copies count once."""
        weights = for_scoring(self.score_weights, self.targets, predictions)
        if self.copy_counts is None:
            return weights
        return (self.copy_counts > 0) * (1.0 if weights is None else weights)

    def score(self, metric: Metric, predictions: Array) -> float:
        """NaN if no row counts at all."""
        weights = self.scoring_weights(predictions)
        if weights is not None and not weights.any():
            return np.nan
        return metric.score(self.truth, predictions, weights)

    @cached_property
    def table(self) -> Table:
        """The ranked columns that trees grow on."""
        return Table(self.X, self.n_levels)

    @cached_property
    def preprocessor(self) -> Preprocessor:
        return learn_preprocessor(self.X, self.n_levels, self.time)

    @cached_property
    def design_matrix(self) -> Array:
        """Standardised numbers and indicators, columns x rows."""
        return self.preprocessor.apply(self.X)

    @cached_property
    def encoded_targets(self) -> Array:
        """The perfect prediction for each row: one-hot for a class."""
        if not self.n_classes:
            return self.targets.values
        return (self.labels[:, None] == np.arange(self.n_classes)).astype(np.float64)

    @cached_property
    def prior(self) -> Array:
        """The mean of `encoded_targets`: the prediction for a row about which nothing is known."""
        if not self.n_classes:
            return np.average(self.targets.values, axis=0, weights=self.weights)
        totals = np.bincount(self.labels, self.weights, self.n_classes)
        return totals / totals.sum()

    @cached_property
    def target_range(self) -> Array:
        spans = np.ptp(self.encoded_targets, axis=0)
        return np.where(spans > 0, spans, 1.0)

    @cached_property
    def scaled_targets(self) -> Array:
        """Centred, and free of the user's units."""
        return (self.encoded_targets - self.prior) / self.target_range

    @cached_property
    def mean_one_weights(self) -> Array:
        """Over the rows that have any weight."""
        if self.weights is None:
            return np.broadcast_to(1.0, len(self))
        return self.weights / (self.weights[self.weights > 0].mean() if self.weights.any() else 1.0)

    @property
    def held_out_factors(self) -> Array:
        """On a row's weight, in whatever is fitted to held-out predictions or chosen by them.

        A row that none could get right has no say. Copies add weight, but only as the root of their number:
        oversampling then raises a class's recall, as in a plain forest, and does not swamp the others.
        """
        return self.holdout.is_predictable * (1.0 if self.copy_counts is None else np.sqrt(self.copy_counts))

    @property
    def held_out_weights(self) -> Array:
        return self.mean_one_weights * self.held_out_factors

    @property
    def draw_weights(self) -> Array | None:
        if self.draw_factors is None:
            return self.weights
        return self.draw_factors if self.weights is None else self.weights * self.draw_factors

    def take(self, rows: Array) -> "Dataset":
        """These rows, without adaptive weights. If they are all of one group, they may be parted."""
        targets = replace(self.targets, values=self.targets.values[rows])
        by_row = {name: getattr(self, name) for name in _KEPT_BY_ROW}
        taken = {name: values[rows] for name, values in by_row.items() if values is not None}
        groups = self.holdout.take(rows).groups
        groups = groups if groups is not None and groups.any() else None
        return Dataset(
            self.X[rows], self.n_levels, targets, groups=groups, constraints=self.constraints, **taken
        )

    def without_weightless_rows(self) -> "Dataset":
        """Also without weights that are all the same."""
        rows, weights = usable_weights(self.weights)
        data = self if rows is None else self.take(rows)
        return replace(data, weights=weights, score_weights=uneven(data.score_weights))

    def with_columns(self, columns: Array) -> "Dataset":
        n_levels = None if self.n_levels is None else np.pad(self.n_levels, (0, columns.shape[1]))
        constraints = self.constraints
        if constraints is not None:  # they are predictions, which a constrained model must follow
            signs = np.resize([-1, 1] if self.n_classes else [1], columns.shape[1])
            constraints = np.append(constraints, signs).astype(np.int8)
        return replace(self, X=append_columns(self.X, columns), n_levels=n_levels, constraints=constraints)

    def sampler_in_bags(self, bags: Sampler, fraction: float = 1.0) -> Sampler:
        """Gives each tree the rows of its bag, with their weights."""
        if self.draw_weights is not None:
            bags = Redrawn(bags, Bootstrap(len(self), max(round(fraction * len(self)), 1), self.draw_weights))
        return self._with_split_weights(bags)

    def sampler_in_rows(self, mask: Array, bootstrap: bool, fraction: float = 1.0) -> Sampler:
        """Gives each tree these rows, with their weights. Weights to draw by make it a bootstrap."""
        if not bootstrap and self.draw_weights is None:
            return self._with_split_weights(AllRows(len(self), mask.astype(np.float64)))
        chances = mask * (1.0 if self.draw_weights is None else self.draw_weights)
        n_draws = max(round(fraction * int(mask.sum())), 1)
        return self._with_split_weights(Bootstrap(len(self), n_draws, chances))

    def _with_split_weights(self, sampler: Sampler) -> Sampler:
        return sampler if self.split_weights is None else Scaled(sampler, self.split_weights)
