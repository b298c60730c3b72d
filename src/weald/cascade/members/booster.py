"""Boosted trees as a member. Forests lower variance; these lower the bias that remains on large tables."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._columns.preprocessor import UnsuitableTableError
from weald._engine.boosting import QUICKEST_RATE
from weald._engine.buffers import Array
from weald.boosting.selection import choose_features, features_without_selection
from weald.boosting.training import BoostedEstimator, Folds, Settings, Trainer
from weald.cascade.members.base import FEWEST_FOLDS, Member, require_two_rows


@dataclass(eq=False, repr=False, kw_only=True)
class CrossFittedBooster(Settings, BoostedEstimator, Member, saved_as="booster"):
    """The mean of a booster for each fold, which leaves it out. The folds choose one length for all."""

    n_folds: int = 5
    made_features: bool = False

    obeys_constraints: ClassVar = True

    @property
    def cost(self) -> float:
        return 3.0 if self.made_features else 1.5

    def check_fields(self) -> None:
        super().check_fields()
        self.check_trees(self.n_table_columns, self.width, self.inputs_)

    def check_table(self, data: Dataset) -> None:
        require_two_rows(data)
        if data.n_classes == 1:
            raise UnsuitableTableError("it has only one class")

    def miniature(self, fraction: float) -> Self:
        if fraction == 1:
            return replace(self)
        fraction = min(fraction * self.n_folds / FEWEST_FOLDS, 1)
        rate = max(min(self.learning_rate / fraction, QUICKEST_RATE), self.learning_rate)
        return replace(
            self, max_iter=max(round(self.max_iter * fraction), 1), learning_rate=rate, n_folds=FEWEST_FOLDS
        )

    def cross_fit(self, data: Dataset, random: RandomState) -> Array:
        folds = Folds.in_turn(data.holdout.folds(self.n_folds, random))
        if self.made_features:
            made = choose_features(data, folds.seen, random, self.n_jobs)
        else:
            made = features_without_selection(data, folds.seen, None, random)
        trainer = Trainer(data, self._loss, folds, made, self.max_bins, self.n_jobs)
        boosted = trainer.fit(self, random)
        self.keep(trainer, boosted.ensemble)
        return boosted.predictions
