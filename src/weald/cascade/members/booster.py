"""Boosted trees as a member. Forests lower variance; these lower the bias that remains on large tables."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import ClassVar, Self

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._base.holdout import cross_fit
from weald._columns.preprocessor import UnsuitableTableError
from weald._engine.boosting import MAX_CATEGORIES, MAX_TOTAL_BINS, BoostingJob, best_rounds, bin_table
from weald._engine.buffers import Array, Matrix
from weald._engine.categories import read_codes
from weald._engine.executors import run_batches
from weald._engine.samples import draw_seeds
from weald._engine.trees import Trees
from weald._kernels.boosting.state import BoostingParameters
from weald._kernels.toolkit.lanes import LANES
from weald._rules import INTEGERS, instance
from weald._saving import Field, require
from weald.cascade.members.base import Member, in_blocks, require_two_rows

_FOLDS = 5
_QUICKEST_RATE = 0.4
_ROWS_A_BLOCK = 2**12
_FEW_CATEGORIES, _ROWS_A_CATEGORY = 8, 5


def _frequent_categories(data: Dataset) -> tuple[dict[int, Array], Array]:
    """The codes to keep in each column that has rare categories, and every column's number of them after.

    A rare category is absent from many a tree's rows, and would go to whichever side it happened to.
    """
    frequent, n_levels = {}, np.zeros(data.X.shape[1], int) if data.n_levels is None else data.n_levels.copy()
    for column in np.flatnonzero(n_levels > _FEW_CATEGORIES).tolist():
        count = n_levels[column]
        sizes = np.bincount(read_codes(data.X[:, column], count), minlength=count)[:count]
        n_kept = np.clip((sizes >= _ROWS_A_CATEGORY).sum(), _FEW_CATEGORIES, MAX_CATEGORIES)
        if n_kept < count:
            frequent[column], n_levels[column] = np.sort(np.argsort(-sizes, kind="stable")[:n_kept]), n_kept
    return frequent, n_levels


def _bins_left(n_levels: Array) -> int:
    """For each column of numbers, once the categories have theirs."""
    return int((MAX_TOTAL_BINS - n_levels.sum()) // len(n_levels) - LANES)


def _first(by_output: list[Trees], n_rounds: int) -> list[Trees]:
    return [trees.between(0, min(n_rounds, len(trees))) for trees in by_output]


@dataclass(eq=False, repr=False, kw_only=True)
class CrossFittedBooster(Member, saved_as="booster"):
    """The mean of five boosters. Each leaves a fold out, and the five folds choose one length for all."""

    max_iter: int = 300
    learning_rate: float = 0.1
    max_leaf_nodes: int = 31
    min_child_weight: float = 1.0  # a leaf's least sum of Hessians
    l2_regularization: float = 1.0
    subsample: float = 0.8
    max_features: float = 0.3
    max_bins: int = 255

    saved_fields: ClassVar = {
        "ensemble": Field("ensemble_", instance(TreeEnsemble)),
        "frequent_categories": Field("frequent_categories_", instance(dict)),
    }

    def check_fields(self) -> None:
        super().check_fields()
        self.ensemble_.check_shape(self.n_features_in_, self.width)
        for column, codes in self.frequent_categories_.items():
            listed = INTEGERS.allows(codes) and len(codes)
            require(listed and column in range(self.n_features_in_), "a bad list of frequent categories")

    def check_table(self, data: Dataset) -> None:
        require_two_rows(data)
        if not isinstance(data.X, np.ndarray):
            raise UnsuitableTableError("it is sparse")
        if data.n_classes == 1:
            raise UnsuitableTableError("it has only one class")
        if _bins_left(_frequent_categories(data)[1]) < LANES:
            raise UnsuitableTableError(f"its columns need more than {MAX_TOTAL_BINS:,} bins")

    def miniature(self, fraction: float) -> Self:
        rate = max(min(self.learning_rate / fraction, _QUICKEST_RATE), self.learning_rate)
        return replace(self, max_iter=max(round(self.max_iter * fraction), 1), learning_rate=rate)

    def cross_fit(self, data: Dataset, random: RandomState) -> Array:
        loss, folds = self._loss, data.holdout.folds(_FOLDS, random)
        self.frequent_categories_, n_levels = _frequent_categories(data)
        bins = bin_table(self._recoded(data.X), n_levels, min(self.max_bins, _bins_left(n_levels)))
        parameters = BoostingParameters(
            learning_rate=float(self.learning_rate),
            max_leaf_nodes=int(self.max_leaf_nodes),
            l2_regularization=float(self.l2_regularization),
            min_child_weight=float(self.min_child_weight),
            subsample=float(self.subsample),
            max_features=float(self.max_features),
        )
        job = BoostingJob(
            bins=bins,
            parameters=parameters,
            loss_state=loss.kernel_state,
            targets=loss.raw_targets(data),
            starting_values=loss.starting_values(data),
            weights=data.mean_one_weights,
            folds=folds,
            seeds=draw_seeds(random, folds.max() + 1),
            max_rounds=self.max_iter,
        )
        batches = run_batches(job, np.arange(len(job.seeds)), data.X.shape, self.n_jobs, abandon=job.abandon)
        boosters = list(chain.from_iterable(batches))
        n_rounds, in_turn = best_rounds(boosters), iter(boosters)

        def predict(held_out: Array) -> tuple[list[Trees], Array]:
            """A fold is predicted at the length that the other folds would choose."""
            booster = next(in_turn)
            n_judged = best_rounds([other for other in boosters if other is not booster])
            trees = [booster.trees(bins, i, max(n_rounds, n_judged)) for i in range(len(job.targets))]
            judged = loss.ensemble(_first(trees, n_judged), 1, data)
            return _first(trees, n_rounds), self._predict(judged, data.X[held_out], self.n_jobs)

        by_fold, predictions = cross_fit(folds, predict)
        joined = [Trees.concatenate(each) for each in zip(*by_fold, strict=True)]
        self.ensemble_ = loss.ensemble(joined, len(boosters), data)
        return predictions

    def predict_matrix(self, X: Matrix, n_jobs: int | None) -> Array:
        return self._predict(self.ensemble_, X, n_jobs)

    def _predict(self, ensemble: TreeEnsemble, X: Matrix, n_jobs: int | None) -> Array:
        return in_blocks(lambda rows: ensemble.predict(self._recoded(rows), 1), X, _ROWS_A_BLOCK, n_jobs)

    def _recoded(self, X: Array) -> Array:
        """Frequent categories get their place among the frequent, and the others count as missing."""
        X = X.copy() if self.frequent_categories_ else X
        for column, codes in self.frequent_categories_.items():
            places = codes.searchsorted(X[:, column]).clip(max=len(codes) - 1)
            X[:, column] = np.where(codes[places] == X[:, column], places, np.nan)
        return X
