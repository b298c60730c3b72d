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
from weald._base.estimators import TableEstimator
from weald._base.losses import Loss
from weald._columns.features.word_scores import Words
from weald._columns.inputs import Inputs
from weald._engine import budget
from weald._engine.binning import MAX_BINS, bin_table
from weald._engine.boosting import BoosterTrees, BoostingJob, best_rounds, count_shards
from weald._engine.buffers import Array, Matrix, flat
from weald._engine.executors import count_threads, run_batches, run_tasks
from weald._engine.progress import progress_bar
from weald._engine.samples import draw_seeds
from weald._engine.trees import Trees
from weald._kernels.boosting.state import Bins, BoostingParameters
from weald._rules import instance
from weald._saving import Field, Saveable
from weald.boosting.categories import FrequentCategories, count_categories
from weald.boosting.features import FoldFeatures, MadeFeatures

_UNLIMITED = 2**30
_GROWING = 0.8  # of the time left; the rest is for packing the trees and predicting held-out rows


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
        constraints = np.empty(0)
        if data.constraints is not None:  # made features, which follow the columns, have none
            constraints = np.append(data.constraints, 0).take(bins.features, mode="clip")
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
    frequent_categories_: FrequentCategories
    features_ = MadeFeatures()
    saved_fields: ClassVar = {
        "ensemble": Field("ensemble_", instance(TreeEnsemble)),
        "frequent_categories": Field("frequent_categories_", instance(FrequentCategories)),
        "made_features": Field("features_", instance(MadeFeatures), optional=True),
    }

    def check_trees(self, n_columns: int, width: int, inputs: Inputs) -> None:
        self.features_.check_columns(n_columns, inputs)
        self.ensemble_.check_shape(n_columns + len(self.features_), width)
        self.frequent_categories_.check_columns(n_columns)

    def keep(self, trainer: "BaseTrainer", ensemble: TreeEnsemble) -> None:
        self.ensemble_ = ensemble.without_stumps()
        self.frequent_categories_, self.features_ = trainer.frequent, trainer.features

    def trees_table(self, X: Matrix, words: Words) -> Matrix:
        """What the trees read."""
        table = self.features_.append(X, words)
        return self.frequent_categories_.apply(table, overwrite=table is not X)

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        return self.ensemble_.predict(self.trees_table(X, words), n_jobs)


class BoostedEstimator(BoostedModel, TableEstimator):
    @property
    def feature_importances_(self) -> Array:
        self._check_fitted()
        return self.by_users_column(self.ensemble_.gains(), self.features_.sources(self.inputs_.text_columns))


@dataclass(frozen=True)
class BoostingResult:
    ensemble: TreeEnsemble
    n_rounds: int
    rows: Array  # that were held out
    predictions: Array  # for each, by the booster that left it out, at the length that the other folds chose


@dataclass(frozen=True)
class Folds:
    by_row: Array
    held_out: Sequence[Sequence[int]]  # for each booster, the folds that it does not learn from
    weights: Array | None = None  # by row, in the held-out loss, if not the dataset's own

    @classmethod
    def in_turn(cls, by_row: Array) -> "Folds":
        return cls(by_row, [[fold] for fold in range(by_row.max() + 1)])

    @classmethod
    def none(cls, n_rows: int) -> "Folds":
        return cls(np.zeros(n_rows, np.int8), [()])

    @property
    def seen(self) -> list[Array]:
        """For each booster, a mask."""
        return [~np.isin(self.by_row, own) for own in self.held_out]


class BaseTrainer:
    """Grows boosters on rows that are in bins, wherever those lie."""

    frequent: FrequentCategories
    features: MadeFeatures
    _n_jobs: int | None

    def grow(self, settings: Settings, seeds: Array, verbose: bool = False) -> list[BoosterTrees]:
        """As many of the boosters as there are seeds."""
        raise NotImplementedError

    def ensemble(self, booster: BoosterTrees, n_rounds: int) -> TreeEnsemble:
        """Of the first booster."""
        raise NotImplementedError

    def fit_all_rounds(self, settings: Settings, random: RandomState, verbose: bool = False) -> TreeEnsemble:
        (booster,) = self.grow(settings, draw_seeds(random, 1), verbose)
        return self.ensemble(booster, settings.max_iter)

    def predict(self, ensemble: TreeEnsemble, others: Dataset) -> Array:
        model = BoostedModel()
        model.keep(self, ensemble)
        return model.predict_rows(others.X, others.words, self._n_jobs)


class Trainer(BaseTrainer):
    """Each booster's table in bins, to be fitted with any settings that have these `max_bins`."""

    def __init__(
        self,
        data: Dataset,
        loss: Loss,
        folds: Folds,
        made: FoldFeatures | None,
        max_bins: int,
        n_jobs: int | None,
    ) -> None:
        self.data, self.folds, self._loss, self._n_jobs = data, folds, loss, n_jobs
        self.features = MadeFeatures() if made is None else made.features
        n_levels = np.zeros(data.X.shape[1], int) if data.n_levels is None else data.n_levels.copy()
        n_levels[[] if made is None else made.replaced] = 0
        self.frequent = FrequentCategories.of_counts(count_categories(data.X, n_levels))
        n_levels = self.frequent.count_levels(n_levels)
        X, seen, n_threads = self.frequent.apply(data.X), folds.seen, count_threads(n_jobs)
        self._n_columns = X.shape[1] + len(self.features)

        def with_features(number: int) -> tuple[Bins, Matrix]:
            assert made is not None
            kept = np.delete(np.arange(X.shape[1]), made.replaced)
            features = np.concatenate([kept, X.shape[1] + made.places[number]])
            table = np.concatenate([X.T[kept], made.columns(number).T]).T
            n_own = np.pad(n_levels[kept], (0, len(features) - len(kept)))
            held_out = np.zeros((np.count_nonzero(~seen[number]), self._n_columns), np.float32)
            held_out[:, features] = table[~seen[number]]
            return bin_table(table, n_own, max_bins, n_threads // len(seen) or 1)._replace(
                features=features
            ), held_out

        if len(self.features):
            self._bins, self._held_out_tables = zip(
                *run_tasks(with_features, range(len(seen)), n_threads), strict=True
            )
        else:
            self._bins = (bin_table(X, n_levels, max_bins, n_threads),) * len(seen)
            self._held_out_tables = tuple(X[np.flatnonzero(~own)] for own in seen)

    def grow(self, settings: Settings, seeds: Array, verbose: bool = False) -> list[BoosterTrees]:
        data, n_threads = self.data, count_threads(self._n_jobs)
        n_inside = min(n_threads, cpu_count()) if count_shards(len(data)) > 1 else 1
        n_beside = 1 if n_inside > 1 else n_threads
        held_out_weights = self.folds.weights
        if held_out_weights is None:
            held_out_weights = data.held_out_weights if any(self.folds.held_out) else np.empty(0)
        n_rounds, whole = len(seeds) * settings.max_iter, budget.current()
        with progress_bar("Boosting", n_rounds, verbose) as advance:
            job = BoostingJob(
                bins=self._bins,
                parameters=[settings.for_kernel(data, bins) for bins in self._bins],
                loss=self._loss.kernel_state(data),
                starting_values=self._loss.starting_values(data),
                weights=data.mean_one_weights,
                held_out_weights=held_out_weights,
                folds=self.folds.by_row,
                held_out=self.folds.held_out,
                seeds=seeds,
                max_rounds=settings.max_iter,
                seconds=_GROWING * budget.seconds_each(len(seeds), n_beside),
                n_threads=n_inside,
                advance=advance if verbose else lambda steps: whole.advance(steps / n_rounds),
            )
            numbers = np.arange(len(seeds))
            batches = run_batches(job, numbers, data.X.shape, n_beside, is_slow=True, abandon=job.abandon)
            return list(chain.from_iterable(batches))

    def ensemble(self, booster: BoosterTrees, n_rounds: int) -> TreeEnsemble:
        return self._loss.ensemble(self.trees(0, booster, n_rounds), 1, self.data)

    def fit(self, settings: Settings, random: RandomState, verbose: bool = False) -> BoostingResult:
        """Between them, the boosters must leave out at least two folds."""
        folds, held_out = self.folds.by_row, self.folds.held_out
        boosters = self.grow(settings, draw_seeds(random, len(held_out)), verbose)
        curves = {
            fold: booster.losses[:, part]
            for booster, own in zip(boosters, held_out, strict=True)
            for part, fold in enumerate(own)
        }
        n_rounds, kept, rows, predictions = best_rounds(list(curves.values())), [], [], []
        for number, (booster, own) in enumerate(zip(boosters, held_out, strict=True)):
            judged = [best_rounds([curves[other] for other in curves if other != fold]) for fold in own]
            trees = self.trees(number, booster, max(n_rounds, *judged))
            kept.append(_first(trees, n_rounds))
            for fold, length in zip(own, judged, strict=True):
                rows.append(np.flatnonzero(folds == fold))
                table = self._held_out_tables[number][np.flatnonzero(folds[np.isin(folds, own)] == fold)]
                ensemble = self._loss.ensemble(_first(trees, length), 1, self.data)
                predictions.append(ensemble.predict(table, self._n_jobs))
        joined = [Trees.concatenate(each) for each in zip(*kept, strict=True)]
        order = np.argsort(all_rows := np.concatenate(rows))
        ensemble = self._loss.ensemble(joined, len(boosters), self.data)
        return BoostingResult(ensemble, n_rounds, all_rows[order], np.concatenate(predictions)[order])

    def trees(self, number: int, booster: BoosterTrees, n_rounds: int) -> list[Trees]:
        """By output."""
        outputs = range(booster.sizes.shape[1])
        return [booster.trees(self._bins[number], self._n_columns, output, n_rounds) for output in outputs]


def _first(by_output: list[Trees], n_rounds: int) -> list[Trees]:
    return [trees.between(0, min(n_rounds, len(trees))) for trees in by_output]
