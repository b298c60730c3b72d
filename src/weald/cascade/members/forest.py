"""A random forest or extra trees, grown on the level's shared table and judged out of bag."""

import math
from dataclasses import dataclass, field, replace
from numbers import Integral
from time import monotonic
from typing import ClassVar, Self

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._base.holdout import HoldOut, cross_fit
from weald._base.losses import LOG_LOSS
from weald._columns.features.word_scores import Words
from weald._engine import budget
from weald._engine.buffers import Array, Matrix
from weald._engine.executors import count_threads
from weald._engine.predict import out_of_bag_mask
from weald._engine.samples import Sampler, draw_seeds
from weald._engine.tree_arrays import join
from weald._engine.trees import Trees
from weald._rules import instance
from weald._saving import Field
from weald.cascade.members.base import Member
from weald.forest.fitting import fit_forest
from weald.forest.forests import BaseForest, RandomForestClassifier, RandomForestRegressor

_GROWING = 0.7  # of the time left; the rest is for predicting the held-out rows


@dataclass(eq=False, repr=False, kw_only=True)
class TreeMember(Member):
    """`forest` is never fitted: it says how many trees to grow, and how. None is a random forest."""

    forest: BaseForest | None = field(default=None, kw_only=False)
    subsample: float | None = None  # out of bag, a tree takes this fraction of the rows and no bootstrap

    @property
    def template(self) -> BaseForest:
        if self.forest is not None:
            return self.forest
        return RandomForestClassifier() if self._loss is LOG_LOSS else RandomForestRegressor()

    def resized(self, factor: float) -> Self:
        n_trees = max(round(self.template.n_estimators * factor), 1)
        return replace(self, forest=replace(self.template, n_estimators=n_trees))

    def draw_fraction(self, n_rows: int) -> float:
        size = self.template.max_samples or 1.0
        return size / n_rows if isinstance(size, Integral) else size

    def bags(self, holdout: HoldOut) -> Sampler:
        if self.subsample is not None:
            return holdout.subsample(self.subsample)
        return holdout.bootstrap(self.draw_fraction(len(holdout.strata)))

    def grow(self, data: Dataset, sampler: Sampler, seeds: Array, n_jobs: int | None) -> TreeEnsemble:
        tree = self.template.make_tree(match_sklearn=False, monotonic_cst=data.constraints)
        return TreeEnsemble.mean_of(fit_forest(tree, data, sampler, seeds, n_jobs))


class ForestMember(TreeMember, saved_as="forest_member"):
    """Predicts its training rows out of bag. With `cv`, it has a whole forest for each fold instead."""

    obeys_constraints: ClassVar = True
    saved_fields: ClassVar = {"ensemble": Field("ensemble_", instance(TreeEnsemble))}

    def check_fields(self) -> None:
        super().check_fields()
        self.ensemble_.check_shape(self.n_table_columns, self.width)

    def cross_fit(self, data: Dataset, random: RandomState) -> Array:
        n_trees, fraction = self.template.n_estimators, self.draw_fraction(len(data))
        seconds = _GROWING * budget.seconds_left() / (self.cv or 1)
        if self.cv is None or len(data) == 1:
            seeds, bags = draw_seeds(random, n_trees), self.bags(data.holdout)
            self.ensemble_ = self._grow_in_time(data, data.sampler_in_bags(bags, fraction), seeds, seconds)
            row_mask = out_of_bag_mask(bags, seeds[: len(self.ensemble_.trees)], self.n_jobs)
            predictions = self.ensemble_.predict(data.X, self.n_jobs, row_mask)
            return np.where(np.isnan(predictions), data.prior, predictions)

        def fit(held_out: Array) -> tuple[TreeEnsemble, Array]:
            sampler = data.sampler_in_rows(~held_out, self.template.bootstrap, fraction)
            forest = self._grow_in_time(data, sampler, draw_seeds(random, n_trees), seconds)
            return forest, forest.predict(data.X[held_out], self.n_jobs)

        forests, predictions = cross_fit(data.holdout.folds(self.cv, random), fit)
        self.ensemble_ = TreeEnsemble.mean_of(join([forest.trees for forest in forests]))
        return predictions

    def _grow_in_time(self, data: Dataset, sampler: Sampler, seeds: Array, seconds: float) -> TreeEnsemble:
        """The trees of the first seeds, as many as there is time for."""
        started, parts, n_grown = monotonic(), [], 0
        count = len(seeds) if math.isinf(seconds) else count_threads(self.n_jobs)
        while len(some := seeds[n_grown : n_grown + count]):
            parts.append(self.grow(data, sampler, some, self.n_jobs).trees)
            n_grown += len(some)
            affordable = n_grown * seconds / max(monotonic() - started, 1e-9)
            count = int(np.clip(affordable - n_grown, 0, 4 * n_grown))
        return TreeEnsemble.mean_of(parts[0] if len(parts) == 1 else Trees.concatenate(parts))

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        return self.ensemble_.predict(X, n_jobs)

    @property
    def feature_importances_(self) -> Array:
        return self.by_users_column(self.ensemble_.feature_importances())
