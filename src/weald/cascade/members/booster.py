"""Boosted trees as a member. Forests lower variance; these lower the bias that remains on large tables."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._columns.preprocessor import UnsuitableTableError
from weald._engine.buffers import Array
from weald.boosting.training import BoostedModel, Settings, Trainer
from weald.cascade.members.base import Member, require_two_rows

_FOLDS = 5
_QUICKEST_RATE = 0.4


@dataclass(eq=False, repr=False, kw_only=True)
class CrossFittedBooster(Settings, BoostedModel, Member, saved_as="booster"):
    """The mean of five boosters. Each leaves a fold out, and the five folds choose one length for all."""

    obeys_constraints: ClassVar = True

    def check_fields(self) -> None:
        super().check_fields()
        self.check_trees(self.n_features_in_, self.width)

    def check_table(self, data: Dataset) -> None:
        require_two_rows(data)
        if data.n_classes == 1:
            raise UnsuitableTableError("it has only one class")

    def miniature(self, fraction: float) -> Self:
        rate = max(min(self.learning_rate / fraction, _QUICKEST_RATE), self.learning_rate)
        return replace(self, max_iter=max(round(self.max_iter * fraction), 1), learning_rate=rate)

    def cross_fit(self, data: Dataset, random: RandomState) -> Array:
        trainer, folds = (
            Trainer(data, self._loss, self.max_bins, self.n_jobs),
            data.holdout.folds(_FOLDS, random),
        )
        boosted = trainer.fit(self, folds, [[fold] for fold in range(folds.max() + 1)], random)
        self.ensemble_, self.frequent_categories_ = boosted.ensemble, trainer.frequent
        return boosted.predictions
