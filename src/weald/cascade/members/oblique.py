"""Forests that split across the axes. Every few trees see their own linear projection of the columns."""

from dataclasses import dataclass, replace
from itertools import pairwise
from time import time
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset, append_columns
from weald._base.ensemble import TreeEnsemble
from weald._columns.features.word_scores import Words
from weald._columns.preprocessor import Preprocessor
from weald._engine import budget
from weald._engine.algebra import combine, products, solve_ridge
from weald._engine.buffers import Array, Matrix, starts
from weald._engine.executors import run_batches
from weald._engine.predict import count_masked, out_of_bag_mask, sum_values, walk
from weald._engine.samples import draw_seeds
from weald._engine.tree_arrays import join
from weald._engine.trees import Trees
from weald._kernels.sinks import GroupSums
from weald._rules import NONE, array, instance, list_of
from weald._saving import Field, Saveable, require
from weald.cascade.members.base import in_blocks, require_two_rows
from weald.cascade.members.forest import TreeMember

_TREES_A_PROJECTION = 5
_FEW_ROWS, _ROWS_A_BLOCK = 16, 2**13
_GROWING = 0.7  # of the time left, in which projections are begun
_ROTATED_TOGETHER = 3
_ROWS_A_ROTATION = 64  # few, so that rotations differ
_DISCRIMINANT_FOLDS = 5
_ROWS_A_RIDGE = 2**12
_RIDGES_A_PROJECTION = 3
_LOG_PENALTIES = (-6.0, 0.5)  # from next to none, for columns that are nearly alike, to more than a variance
_MOST_DIRECTIONS = 32  # of one ridge


@dataclass(frozen=True, eq=False)
class Projection(Saveable, saved_as="projection"):
    """New columns, and the trees grown on them."""

    weights: Array  # new columns x terms
    terms: Array | None  # each one's column of the design matrix; None for all, with the table's columns kept
    ensemble: TreeEnsemble

    saved_fields: ClassVar = {
        "weights": Field("weights", array("f", 2)),
        "terms": Field("terms", array("i", 2) | NONE),
        "ensemble": Field("ensemble", instance(TreeEnsemble)),
    }

    def check_shape(self, n_columns: int, n_design_columns: int, width: int) -> None:
        if self.terms is None:
            require(len(self.weights) and self.weights.shape[1] == n_design_columns, "a bad projection")
            self.ensemble.check_shape(n_columns + len(self.weights), width)
        else:
            exist = 0 <= self.terms.min() <= self.terms.max() < n_design_columns
            require(exist and self.terms.shape == self.weights.shape, "a projection has bad columns")
            self.ensemble.check_shape(len(self.weights), width)


def _project(weights: Array, terms: Array | None, X: Array, design_matrix: Array) -> Array:
    columns = combine(weights, design_matrix, terms).T
    return append_columns(X, columns) if terms is None else columns


def rotation(design_matrix: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Weights and terms that turn random triples of columns onto the principal axes of a few random rows."""
    n_columns, n_rows = design_matrix.shape
    size = min(_ROTATED_TOGETHER, n_columns)
    order = random.permutation(n_columns)
    triples = np.resize(order, (-(-n_columns // size), size))
    sample = design_matrix[:, random.integers(n_rows, size=_ROWS_A_ROTATION)][triples].astype(np.float64)
    sample -= sample.mean(axis=2, keepdims=True)
    axes = np.linalg.eigh(np.einsum("tar,tbr->tab", sample, sample))[1]
    return axes.transpose(0, 2, 1).reshape(-1, size).astype(np.float32), triples.repeat(size, axis=0)


def discriminants(design_matrix: Array, targets: Array, random: np.random.Generator) -> Array:
    """Directions x columns: ridge regressions on random columns, with random penalties."""
    (n_columns, n_rows), n_targets = design_matrix.shape, targets.shape[1]
    stacked = np.concatenate([design_matrix, targets.T])
    sums = products(stacked - stacked.mean(axis=1, keepdims=True)) / n_rows
    directions = np.zeros((_RIDGES_A_PROJECTION, n_targets, n_columns), np.float32)
    for ridge, fraction in zip(
        directions, (1.0, *random.uniform(0.3, 0.9, _RIDGES_A_PROJECTION - 1)), strict=True
    ):
        used = random.permutation(n_columns)[: max(round(fraction * n_columns), 1)]
        own = sums[used]
        found = solve_ridge(own[:, used], own[:, n_columns:], 10 ** random.uniform(*_LOG_PENALTIES))
        ridge[:, used] = (found / np.abs(found).max(axis=0).clip(1e-300)).T
    return directions.reshape(-1, n_columns)


# A projection, the sum of its trees' held-out predictions for each row, and their number.
Grown = tuple[Projection, Array, Array]


@dataclass
class _Job:
    member: "ObliqueForest"
    data: Dataset
    seeds: Array  # projections x trees
    held_out: Array  # projections x rows, if the member sets rows aside
    deadline: float  # by the calendar's clock, which a cluster's machines share

    def __call__(self, numbers: Array) -> list[Grown | None]:
        """None for a projection that there is no time for."""
        grow = self.member._grow_projection
        return [
            None if i and time() > self.deadline else grow(self.data, self.seeds[i], self.held_out[i])
            for i in numbers
        ]


@dataclass(frozen=True)
class _Joined:
    """All projections side by side. For a few rows, one walk through all trees saves most of the time."""

    weights: Array
    terms: Array | None
    trees: Trees
    sizes: Array  # by projection, its trees
    groups: Array  # by tree, its projection

    @classmethod
    def of(cls, member: "ObliqueForest") -> "_Joined":
        projections = member.projections_
        if projections[0] not in _joined:
            firsts, n_kept = starts([len(each.weights) for each in projections]), 0
            if projections[0].terms is None:
                n_kept = member.n_table_columns
            parts = [
                each.ensemble.trees.relinked(
                    np.r_[:n_kept, n_kept + first : n_kept + last], int(n_kept + firsts[-1])
                )
                for each, (first, last) in zip(projections, pairwise(firsts), strict=True)
            ]
            terms = None if n_kept else np.concatenate([each.terms for each in projections])
            weights, sizes = (
                np.concatenate([each.weights for each in projections]),
                np.array(list(map(len, parts))),
            )
            groups = np.arange(len(parts), dtype=np.int64).repeat(sizes)
            _joined[projections[0]] = cls(weights, terms, join(parts), sizes, groups)
        return _joined[projections[0]]

    def predict(self, X: Array, design_matrix: Array) -> Array:
        """With the bits that the projections give one after another."""
        totals = np.zeros((len(X), len(self.sizes), self.trees.value_width))
        table = np.ascontiguousarray(_project(self.weights, self.terms, X, design_matrix))
        walk(self.trees, table, GroupSums(totals.reshape(-1), self.groups))
        return (totals / self.sizes[:, None]).cumsum(axis=1)[:, -1] / len(self.sizes)


_joined: WeakKeyDictionary[Projection, _Joined] = WeakKeyDictionary()  # predicting leaves a member as it is


class ObliqueForest(TreeMember):
    saved_fields: ClassVar = {
        "preprocessor": Field("preprocessor_", instance(Preprocessor)),
        "projections": Field("projections_", list_of(instance(Projection))),
    }

    def check_fields(self) -> None:
        super().check_fields()
        self.preprocessor_.check_columns(self.n_table_columns)
        for projection in self.projections_:
            projection.check_shape(self.n_table_columns, len(self.preprocessor_), self.width)

    def check_table(self, data: Dataset) -> None:
        require_two_rows(data)
        _ = data.preprocessor

    def cross_fit(self, data: Dataset, random: RandomState) -> Array:
        count = -(-self.template.n_estimators // _TREES_A_PROJECTION)
        seeds = draw_seeds(random, count * _TREES_A_PROJECTION).reshape(count, -1)
        deadline = time() + _GROWING * budget.seconds_left()
        job = _Job(replace(self), data, seeds, self._set_aside(data, count, random), deadline)
        _ = data.design_matrix, data.scaled_targets  # once, before threads want them
        self.preprocessor_, self.projections_ = data.preprocessor, []
        totals, counts = np.zeros((len(data), data.targets.width)), np.zeros(len(data))
        for batch in run_batches(job, np.arange(count), data.X.shape, self.n_jobs):
            for projection, sums, n_trees in filter(None, batch):
                self.projections_.append(projection)
                totals += sums
                counts += n_trees
        totals[counts == 0] = data.prior
        return totals / counts.clip(1)[:, None]

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        if isinstance(X, np.ndarray) and len(X) <= _FEW_ROWS:
            return _Joined.of(self).predict(X, self.preprocessor_.apply(X))
        return in_blocks(self._predict_block, X, _ROWS_A_BLOCK, n_jobs)

    def _predict_block(self, X: Array) -> Array:
        design_matrix = self.preprocessor_.apply(X)
        means = (
            each.ensemble.predict(_project(each.weights, each.terms, X, design_matrix), 1)
            for each in self.projections_
        )
        return sum(means, np.zeros(1)) / len(self.projections_)

    @property
    def feature_importances_(self) -> Array:
        """A new column's is divided among its terms, by the size of their weights."""
        totals, sources = np.zeros(self.n_table_columns), self.preprocessor_.sources
        for each in self.projections_:
            own, sizes = each.ensemble.feature_importances(), np.abs(each.weights)
            parts = own[-len(sizes) :, None] * sizes / sizes.sum(axis=1, keepdims=True).clip(1e-30)
            if each.terms is None:
                totals += own[: len(totals)] + np.bincount(sources, parts.sum(axis=0), len(totals))
            else:
                totals += np.bincount(sources[each.terms].ravel(), parts.ravel(), len(totals))
        return self.by_users_column(totals / (totals.sum() or 1.0))

    def _set_aside(self, data: Dataset, count: int, random: RandomState) -> Array:
        """For each projection, a mask of the rows that neither it nor its trees may see."""
        return np.empty((count, 0), bool)

    def _grow_projection(self, data: Dataset, seeds: Array, held_out: Array) -> Grown:
        raise NotImplementedError


class RotationForest(ObliqueForest, saved_as="rotation_forest"):
    """Trees on random triples of columns, turned onto their principal axes. No target enters a rotation."""

    def _grow_projection(self, data: Dataset, seeds: Array, held_out: Array) -> Grown:
        weights, terms = rotation(data.design_matrix, np.random.default_rng(seeds))
        rotated = replace(data, X=_project(weights, terms, data.X, data.design_matrix), n_levels=None)
        bags = self.bags(data.holdout)
        ensemble = self.grow(rotated, data.sampler_in_bags(bags), seeds, 1)
        row_mask = out_of_bag_mask(bags, seeds, 1)
        sums = sum_values(ensemble.trees, rotated.X, 1, row_mask)
        return Projection(weights, terms, ensemble), sums, count_masked(row_mask, len(data))


class DiscriminantForest(ObliqueForest, saved_as="discriminant_forest"):
    """Trees on the columns and a few ridge regressions of the target, which see no held-out row."""

    def _set_aside(self, data: Dataset, count: int, random: RandomState) -> Array:
        """Projections take turns through folds, so that all rows are held out equally often."""
        masks: list[Array] = []
        while len(masks) < count:
            folds = data.holdout.folds(_DISCRIMINANT_FOLDS, random)
            masks.extend(folds == fold for fold in range(folds.max() + 1))
        return np.array(masks[:count])

    def _grow_projection(self, data: Dataset, seeds: Array, held_out: Array) -> Grown:
        random = np.random.default_rng(seeds)
        rows = random.permutation(np.flatnonzero(~held_out))[:_ROWS_A_RIDGE]
        if data.weights is not None:
            rows = random.choice(rows, len(rows), p=data.weights[rows] / data.weights[rows].sum())
        outputs = random.permutation(data.targets.width)[: 1 if data.n_classes == 2 else _MOST_DIRECTIONS]
        targets = data.scaled_targets[np.ix_(rows, outputs)]
        weights = discriminants(data.design_matrix[:, rows], targets, random)
        widened = data.with_columns(combine(weights, data.design_matrix).T)
        ensemble = self.grow(widened, data.sampler_in_rows(~held_out, bootstrap=False), seeds, 1)
        sums = np.zeros((len(data), data.targets.width))
        sums[held_out] = sum_values(ensemble.trees, widened.X[held_out], 1)
        return Projection(weights, None, ensemble), sums, len(seeds) * held_out
