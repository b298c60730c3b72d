"""Fitting boosters that each leave some folds out, and choosing their one length by those folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

import numpy as np
from joblib import cpu_count
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._base.losses import Loss
from weald._engine.binning import MAX_BINS, bin_table
from weald._engine.boosting import BoosterTrees, BoostingJob, best_rounds, count_shards
from weald._engine.buffers import Array, Matrix, flat
from weald._engine.categories import read_codes
from weald._engine.executors import count_threads, run_batches
from weald._engine.progress import progress_bar
from weald._engine.samples import draw_seeds
from weald._engine.trees import Trees
from weald._kernels.boosting.state import Bins, BoostingParameters
from weald._rules import INTEGERS, instance
from weald._saving import Field, Saveable, require

_FEW_CATEGORIES, _ROWS_A_CATEGORY = 8, 5
_UNLIMITED = 2**30
Frequent = dict[int, Array]  # the codes that are kept in each column that has rare categories


@dataclass(eq=False, repr=False, kw_only=True)
class Settings:
    """The public estimators describe these."""

    max_iter: int = 300
    learning_rate: float = 0.1
    max_leaf_nodes: int = 31
    max_depth: int | None = None
    min_samples_leaf: int = 1
    min_child_weight: float = 1.0  # a leaf's least sum of Hessians
    l2_regularization: float = 1.0
    subsample: float = 0.8
    max_features: float = 0.3
    max_bins: int = MAX_BINS

    def for_kernel(self, data: Dataset, bins: Bins) -> BoostingParameters:
        constraints = np.empty(0) if data.constraints is None else data.constraints[bins.features]
        return BoostingParameters(
            learning_rate=float(self.learning_rate),
            max_leaf_nodes=int(
                max(min(self.max_leaf_nodes, len(data), 2 ** min(self.max_depth or 30, 30)), 2)
            ),
            max_depth=int(min(self.max_depth or _UNLIMITED, _UNLIMITED)),
            l2_regularization=float(self.l2_regularization),
            min_child_weight=float(self.min_child_weight),
            min_samples_leaf=float(self.min_samples_leaf),
            subsample=float(self.subsample),
            max_features=float(self.max_features),
            constraints=flat(constraints, np.int64),
        )


class BoostedModel(Saveable):
    """What an estimator that boosts holds once it is fitted."""

    ensemble_: TreeEnsemble
    frequent_categories_: Frequent
    saved_fields: ClassVar = {
        "ensemble": Field("ensemble_", instance(TreeEnsemble)),
        "frequent_categories": Field("frequent_categories_", instance(dict)),
    }

    def check_trees(self, n_columns: int, width: int) -> None:
        self.ensemble_.check_shape(n_columns, width)
        for column, codes in self.frequent_categories_.items():
            listed = INTEGERS.allows(codes) and len(codes)
            require(listed and column in range(n_columns), "a bad list of frequent categories")

    def predict_matrix(self, X: Matrix, n_jobs: int | None) -> Array:
        return self.ensemble_.predict(_recoded(X, self.frequent_categories_), n_jobs)


def _frequent_categories(data: Dataset) -> tuple[Frequent, Array]:
    """Also every column's number of categories after the rare ones are gone.

    A rare category is absent from many a tree's rows, and would go to whichever side it happened to.
    """
    frequent, n_levels = {}, np.zeros(data.X.shape[1], int) if data.n_levels is None else data.n_levels.copy()
    for column in np.flatnonzero(n_levels > _FEW_CATEGORIES).tolist():
        count = n_levels[column]
        sizes = np.bincount(read_codes(data.X[:, column], count), minlength=count)[:count]
        n_kept = np.clip((sizes >= _ROWS_A_CATEGORY).sum(), _FEW_CATEGORIES, MAX_BINS)
        if n_kept < count:
            frequent[column], n_levels[column] = np.sort(np.argsort(-sizes, kind="stable")[:n_kept]), n_kept
    return frequent, n_levels


def _recoded(X: Matrix, frequent: Frequent) -> Matrix:
    """Frequent categories get their place among the frequent, and the others count as missing."""
    if not frequent:
        return X
    X = X.copy(order="K") if isinstance(X, np.ndarray) else X.toarray()
    for column, codes in frequent.items():
        places = np.full(codes[-1] + 2, np.nan)
        places[codes] = np.arange(len(codes))
        X[:, column] = places[read_codes(X[:, column], np.array(codes[-1] + 1))]
    return X


@dataclass(frozen=True)
class Boosted:
    ensemble: TreeEnsemble
    n_rounds: int
    rows: Array  # that were held out
    predictions: Array  # for each, by the booster that left it out, at the length that the other folds chose


class Trainer:
    """A table in bins, on which boosters of any settings with these `max_bins` can be fitted."""

    def __init__(
        self, data: Dataset, loss: Loss, max_bins: int, n_jobs: int | None, verbose: bool = False
    ) -> None:
        self.data, self._loss, self._n_jobs, self._verbose = data, loss, n_jobs, verbose
        self.frequent, n_levels = _frequent_categories(data)
        self._X = _recoded(data.X, self.frequent)
        self._bins = bin_table(self._X, n_levels, max_bins, count_threads(n_jobs))

    def grow(
        self, settings: Settings, folds: Array, held_out: Sequence[Sequence[int]], seeds: Array
    ) -> list[BoosterTrees]:
        """A booster for each entry of `held_out`, which lists the folds that it does not learn from."""
        data, threads_inside = self.data, count_shards(len(self.data)) > 1
        with progress_bar("Boosting", len(held_out) * settings.max_iter, self._verbose) as advance:
            job = BoostingJob(
                bins=self._bins,
                parameters=settings.for_kernel(data, self._bins),
                loss=self._loss.kernel_state(data),
                starting_values=self._loss.starting_values(data),
                weights=data.mean_one_weights,
                held_out_weights=data.held_out_weights if any(held_out) else np.empty(0),
                folds=folds,
                held_out=held_out,
                seeds=seeds,
                max_rounds=settings.max_iter,
                n_threads=min(count_threads(self._n_jobs), cpu_count()) if threads_inside else 1,
                advance=advance,
            )
            numbers, n_jobs = np.arange(len(held_out)), 1 if threads_inside else self._n_jobs
            batches = run_batches(job, numbers, data.X.shape, n_jobs, is_slow=True, abandon=job.abandon)
            return list(chain.from_iterable(batches))

    def fit_all_rows(self, settings: Settings, random: RandomState) -> TreeEnsemble:
        (booster,) = self.grow(settings, np.empty(0, int), [()], draw_seeds(random, 1))
        return self._loss.ensemble(self.trees(booster, settings.max_iter), 1, self.data)

    def fit(
        self, settings: Settings, folds: Array, held_out: Sequence[Sequence[int]], random: RandomState
    ) -> Boosted:
        """Between them, the boosters must leave out at least two folds."""
        boosters = self.grow(settings, folds, held_out, draw_seeds(random, len(held_out)))
        curves = {
            fold: booster.losses[:, part]
            for booster, own in zip(boosters, held_out, strict=True)
            for part, fold in enumerate(own)
        }
        n_rounds, kept, rows, predictions = best_rounds(list(curves.values())), [], [], []
        for booster, own in zip(boosters, held_out, strict=True):
            judged = [best_rounds([curves[other] for other in curves if other != fold]) for fold in own]
            trees = self.trees(booster, max(n_rounds, *judged))
            kept.append(_first(trees, n_rounds))
            for fold, length in zip(own, judged, strict=True):
                rows.append(np.flatnonzero(folds == fold))
                ensemble = self._loss.ensemble(_first(trees, length), 1, self.data)
                predictions.append(ensemble.predict(self._X[rows[-1]], self._n_jobs))
        joined = [Trees.concatenate(each) for each in zip(*kept, strict=True)]
        order = np.argsort(all_rows := np.concatenate(rows))
        ensemble = self._loss.ensemble(joined, len(boosters), self.data)
        return Boosted(ensemble, n_rounds, all_rows[order], np.concatenate(predictions)[order])

    def trees(self, booster: BoosterTrees, n_rounds: int) -> list[Trees]:
        n_outputs = booster.sizes.shape[1]
        return [booster.trees(self._bins, self._X.shape[1], output, n_rounds) for output in range(n_outputs)]


def _first(by_output: list[Trees], n_rounds: int) -> list[Trees]:
    return [trees.between(0, min(n_rounds, len(trees))) for trees in by_output]
