"""Bagging: copies of any estimator, each fitted on its own draw of rows and columns."""

import copy
import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from weald._base.ensemble import TreeEnsemble
from weald._base.estimators import CLASSES, Classifier, Estimator, ask_for_weights
from weald._base.fingerprints import RowFingerprints, hash_rows
from weald._base.parameters import Seed, all_or_nothing, check_parameters
from weald._columns.inputs import (
    ByRow,
    Inputs,
    TableLike,
    check_target,
    check_weights,
    encode_labels,
    learn_inputs,
    without_nullable_dtypes,
)
from weald._columns.names import in_model_order, learn_names
from weald._engine.buffers import Array, Matrix
from weald._engine.predict import count_masked, out_of_bag_mask, sum_values
from weald._rules import BOOLEAN, INTEGERS, NONE, Rule, fraction, instance, integer, list_of
from weald._saving import Field, require
from weald.forest import bagged_members
from weald.forest.base import MemberList, TreeModel, check_same_classes, score_out_of_bag
from weald.forest.namesakes import Convertible, check_exportable, is_own_namesake, sklearn_type, unfitted_as
from weald.forest.trees import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor

_MEMBER = Rule(
    "an object implementing 'fit' and 'predict'",
    lambda value: all(callable(getattr(value, name, None)) for name in ("fit", "predict")),
)
_RULES = {
    "estimator": _MEMBER | NONE,
    "n_estimators": integer(1),
    "max_samples": NONE | integer(1) | fraction(),
    "max_features": integer(1) | fraction(),
    **dict.fromkeys(("bootstrap", "bootstrap_features", "oob_score", "warm_start"), BOOLEAN),
}
_LEFT_TO_MEMBERS: dict[str, Any] = {
    "accept_sparse": ["csr", "csc"],
    "dtype": None,
    "ensure_all_finite": False,
}


@dataclass(eq=False, repr=False, kw_only=True)
class BaseBagging(Convertible, MemberList, Estimator):
    """`inputs_` is None unless the members are trees that were grown together."""

    estimator: BaseEstimator | None = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False)
    max_samples: float | None = None
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: bool = False
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    _default_member: ClassVar[Callable[[], BaseTree]]
    _averaged: ClassVar[str]  # the members' method whose predictions are averaged
    estimator_params: ClassVar = ()
    _joined: ClassVar[tuple[list[object], TreeEnsemble | None]] = [], None  # see `_as_forest`
    saved_fields: ClassVar = {
        "template": Field("estimator_", instance(Estimator)),
        "members": Field("estimators_", list_of(instance(Estimator))),
        "member_columns": Field("estimators_features_", list_of(INTEGERS)),
        "sampler": Field("sampler_", instance(bagged_members.Bags)),
        "inputs": Field("inputs_", instance(Inputs) | NONE),
    }

    def check_fields(self) -> None:
        """The members' columns are written into their trees' links, for one walk through all."""
        super().check_fields()
        (self.inputs_ or Inputs()).check_columns(self.n_features_in_)
        for member, columns in zip(self.estimators_, self.estimators_features_, strict=True):
            exist = 0 <= columns.min() <= columns.max() < self.n_features_in_
            require(exist and len(columns) == member.n_features_in_, "a member has bad columns")
        bags = self.sampler_
        require(bags.n_chosen <= bags.n_features == self.n_features_in_, "the bags have other columns")
        if all(isinstance(member, TreeModel) for member in self.estimators_):
            bags.check_size((member.ensemble_.trees for member in self.estimators_), self.max_samples is None)

    @all_or_nothing
    def fit(self, X: TableLike, y: TableLike, sample_weight: ByRow = None, **fit_params: Any) -> Self:
        self._check_parameters()
        metadata = bagged_members.routed(self, "fit", fit_params).get("fit", {})
        warm = self.warm_start and hasattr(self, "estimators_")
        self.estimator_, tree = self._template(), None
        if not metadata and bagged_members.takes_weights(self.estimator_):
            tree = bagged_members.as_own_tree(self.estimator_, isinstance(self, ClassifierMixin))
        X, y = self._learn_table(X, y, tree, warm)
        self.sampler_ = bagged_members.learn_bags(
            self, X.shape[0], X.shape[1], check_weights(sample_weight, X.shape[0])
        )
        if not warm:
            self.estimators_, self.seeds_ = [], np.empty(0, np.int64)
            self.estimators_features_: list[Array] = []
        self._forget_out_of_bag()
        seeds = self._new_seeds(len(self.estimators_))
        if len(seeds):
            new = (
                bagged_members.grow_members(self, tree, X, y, seeds)
                if tree
                else bagged_members.fit_members(self, X, y, seeds, metadata)
            )
            self.estimators_ = [*self.estimators_, *(member for member, _ in new)]
            self.estimators_features_ = [*self.estimators_features_, *(features for _, features in new)]
            self.seeds_ = np.r_[self.seeds_, seeds]
        self._as_forest()  # now, so that predicting changes nothing
        self.row_fingerprints_ = RowFingerprints.of(hash_rows(X, y)) if tree and not warm else None
        if self.oob_score:
            self._set_out_of_bag(y, *self._out_of_bag_totals(X, y))
        return self

    def _check_parameters(self) -> None:
        check_parameters(self, _RULES)
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.oob_score and self.warm_start:
            raise ValueError("Out of bag estimate only available if warm_start=False")

    def _template(self) -> BaseEstimator:
        return type(self)._default_member() if self.estimator is None else self.estimator

    def _learn_table(self, X: TableLike, y: TableLike, tree: BaseTree | None, warm: bool) -> tuple[Any, Any]:
        known: Inputs | None = self.inputs_ if warm else None
        self.inputs_: Inputs | None = known
        if tree is None:
            X = in_model_order(self, X) if warm else learn_names(self, X)
            X, y = validate_data(
                self, X, without_nullable_dtypes(y), reset=not warm, multi_output=True, **_LEFT_TO_MEMBERS
            )
        else:
            X, self.inputs_ = learn_inputs(self, X, tree.categorical_features, known)
            y = check_target(self, y, X)
        classes_before = getattr(self, "classes_", None)
        y = self._learn_target(y)
        if warm:
            check_same_classes(classes_before, getattr(self, "classes_", None))
        return X, y

    def _learn_target(self, y: Any) -> Any:
        return column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _out_of_bag_totals(self, X: TableLike, y: Array) -> tuple[Array, Array]:
        joined = self._as_forest()
        if joined is None:
            return bagged_members.out_of_bag_totals(
                self, self._averaged, X, getattr(self, "n_classes_", y.size // len(y))
            )
        row_mask = out_of_bag_mask(self.sampler_, self.seeds_, self.n_jobs)
        return sum_values(joined.trees, X, self.n_jobs, row_mask), count_masked(row_mask, len(y))

    def _set_out_of_bag(self, y: Array, totals: Array, counts: Array) -> None:
        raise NotImplementedError

    def _as_forest(self) -> TreeEnsemble | None:
        """The members joined for one walk, and joined afresh whenever the lists have been edited."""
        parts = [getattr(member, "_ensemble", member) for member in self.estimators_]
        parts.extend(self.estimators_features_)
        before = self._joined[0]
        if len(before) != len(parts) or not all(map(operator.is_, before, parts)):
            self.__dict__["_joined"] = parts, bagged_members.join_members(self)
        return self._joined[1]

    @property
    def ensemble_(self) -> TreeEnsemble:
        """The members as one forest on the whole table."""
        check_is_fitted(self)
        if (joined := self._as_forest()) is None:
            raise AttributeError("Only bagged trees of weald's own make a forest.")
        return joined

    def _for_one_walk(
        self, X: TableLike, metadata: bagged_members.Routed
    ) -> tuple[TreeEnsemble, Matrix] | None:
        if "estimators_" not in vars(self):
            check_is_fitted(self)
        joined = self._as_forest()
        if joined is None or self.inputs_ is None or any(metadata.values()):
            return None
        return joined, self.inputs_.prepare(self, X)

    def _member_predictions(
        self, method: str, X: TableLike, metadata: bagged_members.Routed
    ) -> Iterable[Array]:
        check_is_fitted(self)
        X = validate_data(self, in_model_order(self, X), reset=False, **_LEFT_TO_MEMBERS)
        return bagged_members.member_predictions(self, method, X, metadata)

    def _average(self, X: TableLike, metadata: bagged_members.Routed) -> Array:
        if not (walk := self._for_one_walk(X, metadata)):
            totals = np.asarray(sum(self._member_predictions(self._averaged, X, metadata)))
            return totals / len(self.estimators_)
        joined, rows = walk
        means = joined.predict(rows, self.n_jobs)
        return means[:, 0] if self._averaged == "predict" and means.shape[1] == 1 else means

    def _export(self, converted: BaseEstimator) -> None:
        """Members that are not among the ten are copied as they are."""
        if self._as_forest() is not None:
            for member, features in zip(self.estimators_, self.estimators_features_, strict=True):
                check_exportable(self, features, [member.tree_])
        for name in ("estimator", "estimator_"):
            template = getattr(self, name)
            if is_own_namesake(template):
                template = unfitted_as(sklearn_type(type(template).__name__), template)
            setattr(converted, name, template)
        converted.estimators_ = [
            each.to_sklearn() if is_own_namesake(each) else copy.deepcopy(each) for each in self.estimators_
        ]
        converted.n_estimators = len(self.estimators_)  # scikit-learn divides by it
        bags = self.sampler_
        converted._n_samples, converted._max_samples = bags.n_rows, bags.n_draws
        converted._max_features, converted._sample_weight = bags.n_chosen, copy.copy(bags.row_weights)
        converted._seeds = self.seeds_.astype(np.int64)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew."""
        check_is_fitted(self)
        return self.sampler_.rows(self.seeds_)

    def get_metadata_routing(self) -> MetadataRouter:
        member = self._template()
        methods = bagged_members.member_methods(member, self._averaged)
        router = MetadataRouter(owner=self).add(estimator=member, method_mapping=methods)
        own = super().get_metadata_routing()
        return router.add_self_request(own) if ask_for_weights(own) else router

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_joined"}

    def __sklearn_tags__(self) -> Tags:
        tags, members = super().__sklearn_tags__(), get_tags(self._template()).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = members.sparse, members.allow_nan
        return tags


def _members_decide(ensemble: BaseBagging) -> bool:
    member: BaseEstimator = (
        ensemble.estimators_[0] if hasattr(ensemble, "estimators_") else ensemble.estimator
    )
    return callable(member.decision_function)  # the member's own AttributeError says what is missing


class BaggingClassifier(Classifier, BaseBagging, saved_as="bagging_classifier"):
    """`sklearn.ensemble.BaggingClassifier`. Trees, weald's or scikit-learn's, are grown by weald."""

    _default_member = DecisionTreeClassifier
    _averaged = "predict_proba"
    saved_fields: ClassVar = {
        "classes": Field("classes_", CLASSES),
        "n_classes": Field("n_classes_", integer(1)),
    }

    def check_fields(self) -> None:
        super().check_fields()
        require(len(self.classes_) == self.n_classes_, "bad classes")
        for member in self.estimators_:
            numbers = getattr(member, "classes_", np.zeros(1))
            require(0 <= numbers.min() <= numbers.max() < self.n_classes_, "a member has bad classes")

    def _learn_target(self, y: Any) -> Array:
        self.classes_, numbers = encode_labels(column_or_1d(y, warn=True))
        self.n_classes_ = len(self.classes_)
        return numbers

    def _set_out_of_bag(self, y: Array, totals: Array, counts: Array) -> None:
        from sklearn.metrics import accuracy_score

        with np.errstate(invalid="ignore"):
            self.oob_decision_function_ = totals / totals.sum(axis=1, keepdims=True)
        self.oob_score_ = score_out_of_bag(accuracy_score, y, totals.argmax(axis=1), counts)

    def predict(self, X: TableLike, **params: Any) -> Array:
        numbers = self._average(X, bagged_members.routed(self, "predict", params)).argmax(axis=1)
        return self.classes_.take(numbers)

    def predict_proba(self, X: TableLike, **params: Any) -> Array:
        """The members' mean probabilities, or the fraction of their votes if they give none."""
        return self._average(X, bagged_members.routed(self, "predict_proba", params))

    def predict_log_proba(self, X: TableLike, **params: Any) -> Array:
        metadata = bagged_members.routed(self, "predict_log_proba", params)
        logs: Iterable[Array]
        if walk := self._for_one_walk(X, metadata):
            joined, rows = walk
            logs = (np.log(sum_values(tree, rows, self.n_jobs)) for tree in joined.trees)
        elif hasattr(self.estimator_, "predict_log_proba"):
            logs = self._member_predictions("predict_log_proba", X, metadata)
        else:
            return np.log(self._average(X, metadata))
        with np.errstate(divide="ignore"):
            total = functools.reduce(np.logaddexp, logs, np.full(self.n_classes_, -np.inf))
        return total - np.log(len(self.estimators_))

    @available_if(_members_decide)
    def decision_function(self, X: TableLike, **params: Any) -> Array:
        metadata = bagged_members.routed(self, "decision_function", params)
        predictions = self._member_predictions("decision_function", X, metadata)
        return np.asarray(sum(predictions)) / len(self.estimators_)


class BaggingRegressor(RegressorMixin, BaseBagging, saved_as="bagging_regressor"):
    """`sklearn.ensemble.BaggingRegressor`. Trees, weald's or scikit-learn's, are grown by weald."""

    _default_member = DecisionTreeRegressor
    _averaged = "predict"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self._template()).target_tags.multi_output
        return tags

    def _set_out_of_bag(self, y: Array, totals: Array, counts: Array) -> None:
        from sklearn.metrics import r2_score

        with np.errstate(invalid="ignore"):
            self.oob_prediction_ = (totals / counts[:, None]).reshape(y.shape)
        self.oob_score_ = score_out_of_bag(r2_score, y, self.oob_prediction_, counts)

    def predict(self, X: TableLike, **params: Any) -> Array:
        return self._average(X, bagged_members.routed(self, "predict", params))
