"""A forest whose trees have a learned weight for each class."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, column_or_1d

from weald._base.blending import cross_blend
from weald._base.calibration import Calibration, enough_rows, fit_calibration, mean_one_weights
from weald._base.dataset import Dataset
from weald._base.decisions import DECISION
from weald._base.ensemble import TreeEnsemble, weighted_sums
from weald._base.holdout import cross_fit
from weald._base.metrics import METRICS
from weald._base.parameters import CLASS_WEIGHT, ClassWeight, Seed, all_or_nothing, check_parameters
from weald._base.ties import Tie, Ties, find_ties
from weald._base.validated import ValidatedClassifier
from weald._base.validation import HeldOutRows
from weald._columns.features.word_scores import Words
from weald._columns.inputs import ByRow, TableLike, check_target, check_weights, encode_labels, learn_inputs
from weald._engine.buffers import Array, Matrix
from weald._engine.samples import spread_rows
from weald._engine.targets import Targets
from weald._rules import BOOLEAN, NONE, array, instance, integer, number, one_of
from weald._saving import Field, require
from weald.forest.base import OUT_OF_BAG_FIELDS, score_out_of_bag
from weald.forest.forests import ForestClassifier, RandomForestClassifier
from weald.weighting import forests
from weald.weighting.objectives import OBJECTIVES, VoteBatch, VoteObjective
from weald.weighting.optimiser import ORDERS, Descent, FractionalStep, Schedule, descend, top_links

_RULES = {
    "objective": one_of(*OBJECTIVES),
    "alpha": number("(0.0, inf)") | one_of("auto"),
    "memory": one_of("both", "left", "right"),
    "eps": number("(0.0, inf)"),
    "learning_rate": number("(0.0, inf)"),
    "l2": number("[0.0, inf)") | NONE,
    "dropout": number("[0.0, 1.0)"),
    "clip": BOOLEAN,
    "max_epochs": integer(0),
    "patience": integer(1) | NONE,
    "validation_fraction": number("[0.0, 0.5]"),
    "top_k": integer(1) | NONE,
    "n_estimators": integer(1),
    "extra_trees": number("[0.0, 1.0]"),
    "votes": one_of("out_of_bag", "in_bag", "held_out"),
    "class_weight": CLASS_WEIGHT,
    "oob_score": BOOLEAN,
    "decision": DECISION,
}
_HISTORY = ("pass", "epoch", "training", "validation")
_FOLDS, _OOB_FOLDS = 2, 5
_MOST_SCORED_CELLS, _FEWEST_SCORED_ROWS = 2**18, 2000  # rows x classes, unless `oob_score` asks for all
_EARLIER_TREES = 0.5  # of the forest's own, in a copy that learns from earlier rows


@dataclass(frozen=True)
class FitResult:
    ensemble: TreeEnsemble
    links: Array
    alpha: float
    passes: list[Descent]  # the dense one, then Top-K's


@dataclass(eq=False, repr=False, kw_only=True)
class WeightedForestClassifier(ValidatedClassifier, saved_as="weighted_forest_classifier"):
    """A forest with a weight for every tree and class, and calibrated probabilities.

    Parameters
    ----------
    n_estimators, extra_trees
        How many trees to grow, and the fraction of them that split at random. Ignored if `forest` is given.
    forest
        A random forest or extra trees, weald's or scikit-learn's. An unfitted one says how to grow the
        trees; a fitted one, which may be in a `FrozenEstimator`, is used as it is.
    votes
        "out_of_bag": a tree votes on the training rows that it never saw. "in_bag": on all of them.
        "held_out": on the table given to `fit` if the forest is fitted, or else on 30% that are set aside.
    objective
        "calibrated", or "published" for a softmax of the summed weights.
    alpha, memory, eps, learning_rate
        The fractional step. Order 1 is gradient descent; "auto" takes the best of eleven on the validation
        rows. `memory` is "both", "left" or "right".
    l2, dropout, clip
        The penalty (None: 10 if calibrated, 0.01 as published), the chance that a tree sits an epoch out,
        and whether weights stay in [0, 1].
    max_epochs, patience, validation_fraction
        Training stops after `patience` epochs without a better validation loss, and keeps the best weights.
    top_k
        Each tree keeps its weights for this many classes, and these are trained again.
    class_weight
        Multiplies the sample weights, for the trees and for the probabilities.
    decision
        As for `DeepForestClassifier`.
    oob_score
        Also score each row out of bag, with weights and calibration that were learned on other rows.

    Attributes
    ----------
    weights_, links_
        Trees x classes: the weights, and which of them Top-K kept.
    experts_
        For each class, the trees that keep a weight for it, heaviest first.
    loss_history_
        A dict of columns: "pass" (2 is Top-K's), "epoch", "training" and "validation".
    alpha_, best_epoch_, calibration_
        The order used, the last pass's epoch that was kept, and the calibration (None as published).
    forest_
        The same trees with equal votes.
    validation_scores_, validation_score_, validation_basis_
        As for `DeepForestClassifier`.
    """

    n_estimators: int = field(default=100, kw_only=False)
    objective: str = "calibrated"
    alpha: float | str = 1.0
    memory: str = "both"
    eps: float = 0.01
    learning_rate: float = 0.1
    l2: float | None = None
    dropout: float = 0.1
    clip: bool = True
    max_epochs: int = 100
    patience: int | None = 20
    validation_fraction: float = 0.2
    top_k: int | None = None
    extra_trees: float = 0.5
    forest: BaseEstimator | None = None
    votes: str = "out_of_bag"
    class_weight: ClassWeight = None
    categorical_features: ArrayLike | None = None
    oob_score: bool = False
    decision: Any = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    saved_fields: ClassVar = {
        "forest": Field("forest_", instance(ForestClassifier)),
        "ensemble": Field("ensemble_", instance(TreeEnsemble)),
        "links": Field("links_", array("b", 2)),
        "order": Field("alpha_", number("(0.0, inf)")),
        "best_epoch": Field("best_epoch_", integer(0)),
        "loss_history": Field("loss_history_", instance(dict)),
        **OUT_OF_BAG_FIELDS,
    }

    @classmethod
    def as_published(cls, alpha: float | str = 0.7, top_k: int | None = None, **options: Any) -> Self:
        """fCWRFO with its paper's settings, on a plain random forest."""
        return cls(alpha=alpha, top_k=top_k, **{"objective": "published", "extra_trees": 0.0, **options})

    def saved_state(self) -> dict[str, Any]:
        """A model file holds only weald's classes, so a given forest is saved as weald's."""
        state = super().saved_state()
        return state if self.forest is None else state | {"forest": forests.own_forest(self.forest)}

    def check_fields(self) -> None:
        super().check_fields()
        self.ensemble_.check_shape(self.n_features_in_, len(self.classes_))
        agree = (
            self.n_features_in_ == self.forest_.n_features_in_
            and np.array_equal(
                self.forest_.ensemble_.trees.category_starts, self.ensemble_.trees.category_starts
            )
            and self.links_.shape == self.weights_.shape
            and len({self.loss_history_[name].shape for name in _HISTORY}) == 1
            and self.best_epoch_ < len(self.loss_history_["epoch"])
        )
        require(agree, "a weighted forest disagrees with its trees or weights")

    @all_or_nothing
    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ByRow = None, groups: Tie = None, time: Tie = None
    ) -> Self:
        """`groups` and `time` say which rows are left out together, as for `DeepForestClassifier`."""
        self._check_parameters()
        for stale in ("oob_score_", "oob_decision_function_"):
            self.__dict__.pop(stale, None)
        random, forest = check_random_state(self.random_state), self._unweighted_forest()
        is_fitted = forest.__sklearn_is_fitted__()
        data, ties = self._read_table(forest, X, y, sample_weight, groups, time)
        ties.warn()
        self.goal(data)
        if is_fitted:
            voting = forests.adopt_voting_forest(forest, data, self.votes, self.n_jobs)
        else:
            voting = self._grow(forest, data, random)
        result = self._learn(voting, voting.weights, random)
        self.forest_, self.row_fingerprints_ = voting.forest, voting.fingerprints
        self.ensemble_, self.links_ = result.ensemble, result.links
        self.alpha_, self.best_epoch_ = result.alpha, result.passes[-1].best_epoch
        lengths = [len(each.training_losses) for each in result.passes]
        self.loss_history_ = {
            "pass": np.repeat(np.arange(len(lengths)) + 1, lengths),
            "epoch": np.concatenate([np.arange(length) for length in lengths]),
            "training": np.concatenate([each.training_losses for each in result.passes]),
            "validation": np.concatenate([each.validation_losses for each in result.passes]),
        }
        rows, held_out = self._held_out_predictions(voting, random)
        if self.oob_score:
            self._score_out_of_bag(voting, rows, held_out)
        later = None if is_fitted else self._predict_later_rows(data, random)
        self.validate(data, ties, later or (HeldOutRows(data.take(rows), held_out) if len(rows) else None))
        return self

    def _check_parameters(self) -> None:
        check_parameters(self, _RULES)
        if self.objective == "calibrated" and not self.clip:
            raise ValueError("clip=False needs objective='published': a part of the vote cannot be negative.")
        if self.oob_score and self.votes != "out_of_bag":
            raise ValueError("oob_score=True needs votes='out_of_bag'.")

    def _unweighted_forest(self) -> ForestClassifier:
        forest = (
            RandomForestClassifier(self.n_estimators)
            if self.forest is None
            else forests.own_forest(self.forest)
        )
        if not forest.__sklearn_is_fitted__():
            for name in ("categorical_features", "n_jobs"):
                if getattr(self, name) is not None:
                    setattr(forest, name, getattr(self, name))
            forest.verbose = forest.verbose or self.verbose
        return forest

    def _read_table(
        self,
        forest: ForestClassifier,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ByRow,
        groups: Tie,
        time: Tie,
    ) -> tuple[Dataset, Ties]:
        """Learn the columns and classes, or take over those of a fitted forest. Every row is kept."""
        if is_fitted := forest.__sklearn_is_fitted__():
            self.copy_columns_from(forest)
            table, self.inputs_ = forest.inputs_.prepare_float32(self, X), forest.inputs_
        else:
            table, self.inputs_ = learn_inputs(self, X, forest.categorical_features)
        self.classes_, labels = encode_labels(column_or_1d(check_target(self, y, table), warn=True))
        if is_fitted:
            self.classes_, labels = forest.classes_, forests.numbers_in(forest, self.classes_)[labels]
        targets = Targets.classes(labels, len(self.classes_))
        if not is_fitted:
            table, ties = self._learn_ties(X, table, targets, groups, time)
        elif self.votes == "held_out":
            ties = find_ties(X, table, self._columns(table), targets, groups, time)
        else:  # its bags are drawn, and nothing that is found now can change them
            groups, time = (False if each is None else each for each in (groups, time))
            ties = find_ties(X, table, self._columns(table), targets, groups, time, looks_for_copies=False)
        weights = check_weights(sample_weight, len(labels))
        return self.weighted_dataset(table, self.classes_[labels], targets, weights, ties), ties

    def _grow(self, forest: ForestClassifier, data: Dataset, random: RandomState) -> forests.VotingForest:
        forest.copy_columns_from(self)
        forest.classes_, forest.n_classes_, forest.n_outputs_ = self.classes_, len(self.classes_), 1
        extra_fraction = self.extra_trees if self.forest is None else 0
        return forests.grow_voting_forest(forest, data, self.inputs_, self.votes, extra_fraction, random)

    def _objective(self, voting: forests.VotingForest, weights: Array, random: RandomState) -> VoteObjective:
        votes, labels, kind = voting.votes, voting.data.labels, OBJECTIVES[self.objective]
        weights = weights * votes.has_votes
        held_out = forests.sample_weighted_rows(voting.data, weights, self.validation_fraction, random)
        return kind(
            training_votes=VoteBatch(votes, labels, weights * ~held_out),
            validation_votes=VoteBatch(votes, labels, weights * held_out),
            l2=kind.default_l2 if self.l2 is None else self.l2,
            links=np.ones((votes.n_trees, votes.n_classes), bool),
        )

    def _descend(self, objective: VoteObjective, start: Array, alpha: float, seed: int) -> Descent:
        step = FractionalStep(alpha, self.learning_rate, self.memory, self.eps)
        schedule = Schedule(self.max_epochs, self.patience, self.dropout, self.clip)
        return descend(objective, start, step, schedule, seed)

    def _learn(self, voting: forests.VotingForest, weights: Array, random: RandomState) -> FitResult:
        """`weights` are the rows', with 0 for those that are not to be learned from."""
        if self.votes != "in_bag":
            weights = weights * voting.data.held_out_factors
        objective, seed = self._objective(voting, weights, random), random.randint(2**31 - 1)
        start = objective.links / len(objective.links)
        orders = ORDERS if self.alpha == "auto" else (float(self.alpha),)
        tried = {alpha: self._descend(objective, start, alpha, seed) for alpha in orders}
        alpha = min(orders, key=lambda alpha: (tried[alpha].loss, abs(alpha - 1)))
        passes = [tried[alpha]]
        if self.top_k is not None and self.top_k < voting.votes.n_classes:
            dense = objective.effective(passes[0].weights)
            objective = replace(objective, links=top_links(dense, self.top_k))
            passes.append(self._descend(objective, objective.effective(dense * objective.links), alpha, seed))
        vote_weights = objective.effective(passes[-1].weights)
        link = "softmax" if self.objective == "published" else _calibrate(voting, weights, vote_weights)
        ensemble = TreeEnsemble([voting.trees], weights=vote_weights, link=link)
        return FitResult(ensemble, objective.links, alpha, passes)

    def _held_out_predictions(self, voting: forests.VotingForest, random: RandomState) -> tuple[Array, Array]:
        """Rows, each predicted by trees that never saw it, with weights and calibration from other rows."""
        data, unseen = voting.data, voting.unseen_mask
        turnout = voting.turnout()
        rows = np.flatnonzero(turnout)
        if not self.oob_score and self.decision is None:
            rows = rows[
                spread_rows(len(rows), max(_MOST_SCORED_CELLS // data.n_classes, _FEWEST_SCORED_ROWS))
            ]
        if unseen is None or not len(rows):
            return rows, np.empty((0, data.n_classes))
        folds = data.holdout.take(rows).folds(_OOB_FOLDS if self.oob_score else _FOLDS, random)
        if self.objective == "calibrated" and self.top_k is None and not self.oob_score:
            # These weights stay so near to equal ones that learning them again would not show in a score.
            X, row_mask = voting.subset(rows, unseen)
            votes = TreeEnsemble.mean_of(voting.trees).predict(X, voting.n_jobs, row_mask)
            return rows, cross_blend(data.take(rows), votes[None], folds, voting.weights[rows] > 0)

        def fit(fold: Array) -> tuple[None, Array]:
            weights = np.zeros(len(data))
            weights[rows[~fold]] = voting.weights[rows[~fold]]
            ensemble = self._learn(voting, weights, random).ensemble
            assert ensemble.weights is not None
            ensemble = replace(
                ensemble, weights=ensemble.weights / turnout[rows].mean()
            )  # as if all trees voted
            X, row_mask = voting.subset(rows[fold], unseen)
            return None, ensemble.predict(X, voting.n_jobs, row_mask)

        return rows, cross_fit(folds, fit)[1]

    def _score_out_of_bag(self, voting: forests.VotingForest, rows: Array, predictions: Array) -> None:
        found = self.oob_decision_function_ = np.full((len(voting.data), voting.data.n_classes), np.nan)
        found[rows], counted = predictions, voting.weights > 0
        scored = voting.data.labels[counted], found[counted], voting.votes.has_votes[counted]
        self.oob_score_ = score_out_of_bag(METRICS["accuracy"].score, *scored)

    def _predict_later_rows(self, data: Dataset, random: RandomState) -> HeldOutRows | None:
        """By smaller copies that learn from earlier rows only."""
        predicted = []
        if data.time is not None and data.weights is not None:
            data = data.take(np.flatnonzero(data.weights))
        for split in data.holdout.later_splits():
            forest, later = self._unweighted_forest(), data.take(split.test)
            forest.n_estimators, forest.verbose = max(round(_EARLIER_TREES * forest.n_estimators), 1), 0
            voting = self._grow(forest, data.take(split.train), random)
            ensemble = self._learn(voting, voting.weights, random).ensemble
            predicted.append((split.test, ensemble.predict(later.X, voting.n_jobs)))
        return HeldOutRows.in_periods(data, predicted)

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        return self.ensemble_.predict(X, n_jobs)

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def weights_(self) -> Array:
        self._check_fitted()
        assert self.ensemble_.weights is not None
        return self.ensemble_.weights

    @property
    def calibration_(self) -> Calibration | None:
        self._check_fitted()
        return self.ensemble_.link if isinstance(self.ensemble_.link, Calibration) else None

    @property
    def experts_(self) -> dict[Any, Array]:
        ranked = np.argsort(-self.weights_, axis=0, kind="stable").T
        kept = (self.links_ & (self.weights_ != 0)).T
        return {name: ranked[c][kept[c, ranked[c]]] for c, name in enumerate(self.classes_.tolist())}

    @property
    def feature_importances_(self) -> Array:
        """Those of `forest_`: the weights do not enter."""
        self._check_fitted()
        return self.forest_.feature_importances_


def _calibrate(voting: forests.VotingForest, weights: Array, vote_weights: Array) -> Calibration:
    labels = voting.data.labels
    weights = mean_one_weights(voting.votes.has_votes, weights)
    rows, weights = enough_rows(labels, weights, vote_weights.shape[1])
    X, row_mask = voting.subset(rows, voting.row_mask)
    sums = weighted_sums(voting.trees, X, vote_weights, voting.n_jobs, row_mask)
    return fit_calibration(sums, labels[rows], weights)
