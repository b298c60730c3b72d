"""Random forests and extra trees."""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Integral
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state

from weald._base.constraints import by_position
from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._base.fingerprints import RowFingerprints, hash_rows
from weald._base.parameters import ClassWeight, Seed, all_or_nothing, check_parameters, with_class_weights
from weald._columns.inputs import ByRow, Inputs, TableLike, check_target, check_weights, learn_inputs
from weald._engine.buffers import Array, Matrix
from weald._engine.predict import count_masked, out_of_bag_mask
from weald._engine.samples import AllRows, BalancedBootstrap, Bootstrap, GroupBootstrap, Sampler
from weald._engine.targets import Targets
from weald._engine.tree_arrays import join
from weald._engine.trees import Trees
from weald._rules import BOOLEAN, CALLABLE, NONE, Rule, fraction, instance, integer, list_of, one_of
from weald._saving import Field, require
from weald.forest import importance
from weald.forest.base import (
    CLASSIFIER_CRITERIA,
    REGRESSOR_CRITERIA,
    Classifying,
    MemberList,
    Regressing,
    TreeModel,
    check_same_classes,
    score_out_of_bag,
)
from weald.forest.fitting import TREE_RULES, TreeParameters, TreeTemplate, count_draws, fit_forest
from weald.forest.namesakes import check_exportable
from weald.forest.tree_view import path_matrix
from weald.forest.trees import (
    BaseTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

Stage = tuple[int, BaseTree]  # a number of consecutive trees, and an unfitted one with their parameters

_TEMPLATE_PARAMETERS = [each.name for each in fields(TreeTemplate) if each.name != "random_state"]
_STAGE = Rule("a count and a tree", lambda pair: integer(1).allows(pair[0]) and isinstance(pair[1], BaseTree))
_FOREST_RULES = TREE_RULES | {
    "n_estimators": integer(1),
    "bootstrap": BOOLEAN,
    "oob_score": BOOLEAN | CALLABLE,
    "warm_start": BOOLEAN,
    "max_samples": NONE | fraction("(0.0, inf)") | integer(1),
}


def seeds_of(members: list[BaseEstimator]) -> Array:
    states = [member.random_state for member in members]
    return np.array([state if isinstance(state, Integral) else 0 for state in states], np.int64)


def _tree_parameters(owner: BaseEstimator) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in _TEMPLATE_PARAMETERS if hasattr(owner, name)}


class TreeList(MemberList, TreeModel):
    """Trees are stored together. `estimators_` is built when asked for, and may be edited."""

    # Derives each tree's rows from its seed. A forest that was fitted from partitions has none.
    sampler_: AllRows | Bootstrap | GroupBootstrap | None = None
    _stages: list[Stage]
    _members: tuple[list[BaseTree], list[TreeEnsemble]] | None = None  # and their trees, to notice edits by
    _member_type: ClassVar[type[BaseTree]]
    estimator_params: ClassVar = tuple(each.name for each in fields(TreeParameters))
    saved_fields: ClassVar = {"stages": Field("_stages", list_of(_STAGE))}

    def check_fields(self) -> None:
        super().check_fields()
        n_staged = sum(n_trees for n_trees, _ in self._stages)
        require(len(self._ensemble.trees) == len(self.seeds_) == n_staged, "trees and seeds disagree")

    def make_tree(self, **changes: Any) -> BaseTree:
        """An unfitted tree with this forest's parameters."""
        constraints = {"monotonic_cst": by_position(self.monotonic_cst, self)}
        return self._member_type(**_tree_parameters(self) | constraints | changes)

    def set_trees(self, trees: Trees, seeds: Array, inputs: Inputs, stages: Sequence[Stage] = ()) -> None:
        """Become the forest of these trees. Without `stages`, they had the present parameters."""
        self._forget_out_of_bag()
        self.__dict__.pop("rows_per_tree_", None)
        self._ensemble, self.seeds_, self.inputs_ = TreeEnsemble.mean_of(trees), seeds, inputs
        self._stages, self._members = list(stages) or [(len(trees), self.make_tree())], None

    def _stages_of(self, members: list[BaseEstimator]) -> list[Stage]:
        stages: list[Stage] = []
        for parameters in map(_tree_parameters, members):
            if stages and all(value is getattr(stages[-1][1], name) for name, value in parameters.items()):
                stages[-1] = stages[-1][0] + 1, stages[-1][1]
            else:
                stages.append((1, self._member_type(**parameters)))
        return stages

    def _take_edits(self) -> None:
        if self._members is not None:
            members, stored = self._members
            if [getattr(member, "_ensemble", None) for member in members] != stored:
                self.estimators_ = members

    def __getstate__(self) -> dict[str, Any]:
        self._take_edits()
        return {name: value for name, value in super().__getstate__().items() if name != "_members"}

    @property
    def ensemble_(self) -> TreeEnsemble:
        if self._members is not None or "inputs_" not in self.__dict__:  # calls would slow a single row
            self._take_edits()
            self._check_fitted()
        return self._ensemble

    @property
    def estimator(self) -> BaseTree:
        return self._member_type()  # type: ignore[call-arg]

    @property
    def estimator_(self) -> BaseTree:
        self._check_fitted()
        return self.estimator

    @property
    def estimators_(self) -> list[BaseTree]:
        if self._members is None:
            trees, classes = self.ensemble_.trees, None
            if hasattr(self, "n_classes_"):
                by_output = [np.arange(size, dtype=float) for size in np.atleast_1d(self.n_classes_)]
                classes = by_output[0] if self.n_outputs_ == 1 else by_output
            templates = [template for n_trees, template in self._stages for _ in range(n_trees)]
            members = [
                replace(template, random_state=seed)._adopt(tree, self.inputs_, self.n_outputs_, classes)
                for template, seed, tree in zip(templates, self.seeds_.tolist(), trees, strict=True)
            ]
            self._members = members, [member._ensemble for member in members]
        return self._members[0]

    @estimators_.setter
    def estimators_(self, members: Iterable[BaseTree]) -> None:
        members = members if isinstance(members, list) else list(members)
        if not all(isinstance(member, BaseTree) for member in members):
            raise TypeError(
                "A weald forest holds weald trees. Convert scikit-learn's with weald.from_sklearn."
            )
        trees = join([member.ensemble_.trees for member in members])
        shape = trees.n_features, trees.value_width
        if hasattr(self, "n_outputs_") and shape != (self.n_features_in_, self._value_width):
            raise ValueError("These trees were grown on other features, classes or outputs than the forest.")
        if not all(member.inputs_.reads_like(members[0].inputs_) for member in members):
            raise ValueError("These trees read their columns differently (other categories or scales).")
        self._ensemble, self.inputs_ = TreeEnsemble.mean_of(trees), members[0].inputs_
        self.seeds_, self._stages = seeds_of(members), self._stages_of(members)
        self._members = members, [member._ensemble for member in members]


@dataclass(eq=False, repr=False, kw_only=True)
class BaseForest(TreeParameters, TreeList):
    """Fitting, out-of-bag scores and importances, for all four forests."""

    n_estimators: int = field(default=100, kw_only=False)
    bootstrap: bool = True
    oob_score: bool | Callable[..., float] = False
    n_jobs: int | None = None
    verbose: int = 0
    warm_start: bool = False
    max_samples: float | None = None

    saved_fields: ClassVar = {
        "sampler": Field("sampler_", instance(AllRows, Bootstrap, GroupBootstrap) | NONE, optional=True),
        "rows_per_tree": Field("rows_per_tree_", integer(1), optional=True),
    }

    def check_fields(self) -> None:
        super().check_fields()
        if isinstance(self.sampler_, AllRows | Bootstrap):
            self.sampler_.check_size([self._ensemble.trees], self.max_samples is None)

    @all_or_nothing
    def fit(self, X: TableLike, y: TableLike, sample_weight: ByRow = None) -> Self:
        self.validate_parameters()
        grown = self.ensemble_.trees if self.warm_start and self.__sklearn_is_fitted__() else None
        if grown and hasattr(self, "rows_per_tree_"):
            raise ValueError("A forest that was fitted from partitions cannot go on with warm_start.")
        X, inputs = learn_inputs(self, X, self.categorical_features, self.inputs_ if grown else None)
        if sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported.")
        y = check_target(self, y, X)
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Please pass y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        weights, classes_before = check_weights(sample_weight, len(y)), getattr(self, "classes_", None)
        targets = self.learn_targets(y)
        if grown:
            check_same_classes(classes_before, getattr(self, "classes_", None))
        sampler = self.learn_sampler(y, targets, weights)
        seeds = self._new_seeds(len(grown or ()))
        if len(seeds):
            tree, stages = self.make_tree(), self._stages if grown else []
            data = Dataset(X, inputs.n_levels, targets)
            trees = fit_forest(tree, data, sampler, seeds, self.n_jobs, verbose=self.verbose)
            del data  # frees the ranked columns
            stages, hashes = [*stages, (len(seeds), tree)], hash_rows(X, targets.values)
            if not grown:
                self.row_fingerprints_ = RowFingerprints.of(hashes, seeds)
            else:
                trees, seeds = join([grown, trees]), np.r_[self.seeds_, seeds]
                if self.row_fingerprints_ is not None:  # a converted forest has none
                    self.row_fingerprints_ = self.row_fingerprints_.extended(hashes, self.seeds_, seeds)
            self.set_trees(trees, seeds, inputs, stages)
        if self.oob_score and not hasattr(self, "oob_score_"):
            assert self.sampler_ is not None
            row_mask = out_of_bag_mask(self.sampler_, self.seeds_, self.n_jobs)
            predictions = self._ensemble.predict(X, self.n_jobs, row_mask)
            self._set_out_of_bag(targets, predictions, count_masked(row_mask, len(y)))
        return self

    def validate_parameters(self) -> None:
        check_parameters(self, self._rules)
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` "
                "or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")

    def learn_sampler(self, y: Array, targets: Targets, weights: Array | None) -> Sampler:
        """What draws the trees' rows, with any class weights. Also sets `sampler_`."""
        class_weight = getattr(self, "class_weight", None)
        balances_each_tree = self.bootstrap and class_weight == "balanced_subsample"
        if isinstance(class_weight, str) and self.warm_start:
            warnings.warn(
                f"class_weight={class_weight!r} is not recommended for warm_start if the data changes "
                "between fits: each fit balances its own rows. Pass the weights from compute_class_weight.",
                stacklevel=4,
            )
        if class_weight is not None and not balances_each_tree:
            weights = check_weights(with_class_weights(weights, class_weight, y, targets), len(y))
        if not self.bootstrap:
            self.sampler_ = AllRows(len(y))  # the weights are not needed again
            return AllRows(len(y), weights)
        self.sampler_ = Bootstrap(len(y), count_draws(self.max_samples, len(y), weights), weights)
        return BalancedBootstrap(self.sampler_, targets.values) if balances_each_tree else self.sampler_

    def out_of_bag_rows(self, hashes: Array) -> tuple[Array, Array] | None:
        """`out_of_bag_mask` and the rows that have a tree in it, if these are bagged training rows."""
        self._take_edits()
        if not self._is_training_table(hashes) or not isinstance(self.sampler_, Bootstrap | GroupBootstrap):
            return None
        if self.sampler_.n_rows != len(hashes):
            return None
        row_mask = out_of_bag_mask(self.sampler_, self.seeds_, self.n_jobs)
        rows = np.flatnonzero(np.unpackbits(np.bitwise_or.reduce(row_mask), bitorder="little"))
        return (row_mask, rows) if len(rows) else None

    def _is_training_table(self, hashes: Array) -> bool:
        known = self.row_fingerprints_
        return known is not None and known.is_training_table(hashes, self.seeds_)

    def _export(self, converted: BaseEstimator) -> None:
        members = copy.copy(self).estimators_  # a copy's, so that the model itself stays compact
        check_exportable(self, np.arange(self.n_features_in_), [member.tree_ for member in members])
        converted.estimator_ = converted.estimator
        converted.estimators_ = [member.to_sklearn() for member in members]
        if self.sampler_ is not None:
            converted._n_samples = self.sampler_.n_rows
            converted._sample_weight = copy.copy(self.sampler_.row_weights)
            converted._n_samples_bootstrap = getattr(self.sampler_, "n_draws", None)
            if not isinstance(self.sampler_, Bootstrap if self.bootstrap else AllRows):
                # scikit-learn would draw other rows from the seeds, so each tree carries its own.
                for member, rows in zip(converted.estimators_, self.estimators_samples_, strict=True):
                    member.drawn_rows_ = rows.astype(np.int32)
                converted._get_estimators_indices = partial(map, attrgetter("drawn_rows_"), converted)

    def _set_out_of_bag(self, targets: Targets, values: Array, counts: Array) -> None:
        raise NotImplementedError

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew."""
        self._take_edits()
        self._check_fitted()
        if self.sampler_ is None:
            raise AttributeError(
                "This forest does not know which rows its trees drew, as after a fit from partitions."
            )
        return list(self.sampler_.rows(self.seeds_))

    @property
    def feature_importances_(self) -> Array:
        return self.ensemble_.feature_importances()

    def permutation_importance(
        self,
        X: TableLike,
        y: ArrayLike,
        *,
        held_out: bool = False,
        scoring: str | None = None,
        n_repeats: int = 5,
        random_state: Seed = 0,
    ) -> importance.Importances:
        """How much the forest's score worsens when each column is shuffled.

        X and y are the training rows, each judged by the trees that left it out; any others are refused.
        With `held_out` they are rows that the forest has not seen, judged by all trees. `scoring` is
        "brier" (the default) or "accuracy" for a classifier, and "r2" for a regressor.
        """
        self._check_fitted()
        self._take_edits()
        scoring, X = importance.checked_scoring(self, scoring), self.inputs_.prepare_float32(self, X)
        truth, _ = importance.encode_truth(self, check_target(self, y, X))
        permutations = importance.draw_permutations(check_random_state(random_state), len(truth), n_repeats)
        hashes = hash_rows(X, truth)
        if held_out:
            if self.row_fingerprints_ is not None and self.row_fingerprints_.are_all_among(hashes):
                raise ValueError("held_out=True, but X and y hold the rows that the forest was trained on.")
            rows = np.arange(len(truth))
            return importance.permutation_importances(
                self, X, truth, rows, permutations, None, scoring, "held-out"
            )
        if not self._is_training_table(hashes):
            raise ValueError(
                "Out-of-bag importance needs the X and y that this very forest was fitted on, in the same "
                "order. For rows that it has not seen, pass held_out=True."
            )
        if not (out_of_bag := self.out_of_bag_rows(hashes)):
            raise ValueError(
                "No row is out of bag. Fit with bootstrap=True, or pass other rows and held_out=True."
            )
        row_mask, rows = out_of_bag
        return importance.permutation_importances(
            self, X, truth, rows, permutations, row_mask, scoring, "out-of-bag"
        )

    def apply(self, X: TableLike) -> Array:
        """Rows x trees: the number of each row's leaf."""
        return self._leaves(X)

    def decision_path(self, X: TableLike) -> tuple[Matrix, Array]:
        """Rows x all trees' nodes, marking those that each row passes; and where each tree's nodes start."""
        leaves, trees = self.apply(X), self.ensemble_.trees
        return path_matrix(trees, leaves), trees.node_starts.copy()


@dataclass(eq=False, repr=False, kw_only=True)
class ForestClassifier(BaseForest, Classifying):
    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: ClassWeight = None
    _rules: ClassVar = (
        _FOREST_RULES
        | CLASSIFIER_CRITERIA
        | {"class_weight": instance(dict, list) | one_of("balanced", "balanced_subsample") | NONE}
    )

    def _set_out_of_bag(self, targets: Targets, values: Array, counts: Array) -> None:
        from sklearn.metrics import accuracy_score

        if self.n_outputs_ > 1 and max(targets.n_classes) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates. Got multiclass-multioutput."
            )
        if self.n_outputs_ > 1:
            values = values.reshape(len(values), self.n_outputs_, -1).transpose(0, 2, 1)
        self.oob_decision_function_ = values
        score = self.oob_score if callable(self.oob_score) else accuracy_score
        self.oob_score_ = score_out_of_bag(score, targets.values.astype(float), values.argmax(axis=1), counts)


@dataclass(eq=False, repr=False, kw_only=True)
class ForestRegressor(BaseForest, Regressing):
    criterion: str = "squared_error"
    max_features: float | str | None = 1.0
    _rules: ClassVar = _FOREST_RULES | REGRESSOR_CRITERIA

    def _set_out_of_bag(self, targets: Targets, values: Array, counts: Array) -> None:
        from sklearn.metrics import r2_score

        self.oob_prediction_ = values[:, 0] if self.n_outputs_ == 1 else values
        score = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_score_ = score_out_of_bag(score, targets.values, self.oob_prediction_, counts)


class RandomForestClassifier(ForestClassifier, saved_as="random_forest_classifier"):
    """`sklearn.ensemble.RandomForestClassifier`, with `categorical_features` and `match_sklearn` added."""

    _member_type = DecisionTreeClassifier


class RandomForestRegressor(ForestRegressor, saved_as="random_forest_regressor"):
    """`sklearn.ensemble.RandomForestRegressor`, with `categorical_features` and `match_sklearn` added."""

    _member_type = DecisionTreeRegressor


@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesClassifier(ForestClassifier, saved_as="extra_trees_classifier"):
    """`sklearn.ensemble.ExtraTreesClassifier`, with `categorical_features` and `match_sklearn` added."""

    bootstrap: bool = False
    _member_type = ExtraTreeClassifier


@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressor, saved_as="extra_trees_regressor"):
    """`sklearn.ensemble.ExtraTreesRegressor`, with `categorical_features` and `match_sklearn` added."""

    bootstrap: bool = False
    _member_type = ExtraTreeRegressor
