"""Single trees."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Bunch, check_random_state, metadata_routing

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._base.fingerprints import RowFingerprints, hash_rows
from weald._base.parameters import ClassWeight, all_or_nothing, check_parameters, class_factors
from weald._caching import cached_property
from weald._columns.inputs import ByRow, Inputs, TableLike, check_target, check_weights, learn_inputs
from weald._engine.buffers import Array, Matrix
from weald._engine.samples import AllRows, draw_seeds
from weald._engine.statistics import tree_importances
from weald._engine.tree_arrays import expand, pruning_path
from weald._engine.trees import Trees
from weald._rules import NONE, instance, integer, one_of
from weald._saving import Field, require
from weald.forest.base import CLASSIFIER_CRITERIA, REGRESSOR_CRITERIA, Classifying, Regressing, TreeModel
from weald.forest.fitting import TREE_RULES, TreeTemplate, count_features, fit_forest
from weald.forest.namesakes import check_exportable, export_tree
from weald.forest.tree_view import TreeView, path_matrix

_UNROUTED = {"check_input": metadata_routing.UNUSED}


@dataclass(eq=False, repr=False, kw_only=True)
class BaseTree(TreeTemplate, TreeModel):
    """Methods take `check_input` as scikit-learn's do, but always check: kernels trust their input."""

    saved_fields: ClassVar = {"max_features": Field("max_features_", integer(1))}
    __metadata_request__fit = _UNROUTED
    __metadata_request__predict = _UNROUTED

    @all_or_nothing
    def fit(self, X: TableLike, y: TableLike, sample_weight: ByRow = None, check_input: bool = True) -> Self:
        check_parameters(self, self._rules)
        X, inputs = learn_inputs(self, X, self.categorical_features)
        y = check_target(self, y, X)
        targets, weights = self.learn_targets(y), check_weights(sample_weight, len(y))
        weights = self._weigh_classes(y, None if weights is None else weights.astype(np.float64))
        seeds = draw_seeds(check_random_state(self.random_state), 1)
        data = Dataset(X, inputs.n_levels, targets)
        tree = fit_forest(self, data, AllRows(len(y), weights), seeds, n_jobs=1, is_lone_tree=True)
        self.row_fingerprints_ = RowFingerprints.of(hash_rows(X, targets.values))
        return self._adopt(tree, inputs, self.n_outputs_, getattr(self, "classes_", None))

    def _weigh_classes(self, y: Array, weights: Array | None) -> Array | None:
        class_weight = getattr(self, "class_weight", None)
        if class_weight is None:
            return weights
        factors = class_factors(class_weight, y)
        return check_weights(factors if weights is None else factors * weights, len(y))

    def _adopt(self, tree: Trees, inputs: Inputs, n_outputs: int, classes: Any) -> Self:
        """Become the estimator of a tree that is already grown."""
        self.__dict__.pop("tree_", None)
        self._ensemble, self.inputs_ = TreeEnsemble.mean_of(tree), inputs
        self.n_features_in_, self.n_outputs_ = tree.n_features, n_outputs
        self.max_features_ = count_features(self.max_features, tree.n_features)
        if classes is not None:
            self.classes_ = classes
            self.n_classes_ = np.intp(len(classes)) if n_outputs == 1 else np.array(list(map(len, classes)))
        return self

    def check_fields(self) -> None:
        super().check_fields()
        require(len(self._ensemble.trees) == 1, "a single tree holds several")

    def _export(self, converted: BaseEstimator) -> None:
        check_exportable(self, np.arange(self.n_features_in_), [self.tree_])
        converted.tree_ = export_tree(self.tree_)
        del self.tree_  # several times the size of the stored tree, and rebuilt on demand

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "tree_"}

    @cached_property
    def tree_(self) -> TreeView:
        return TreeView(self.ensemble_.trees, self.inputs_, self.n_outputs_, getattr(self, "n_classes_", 1))

    @property
    def feature_importances_(self) -> Array:
        return tree_importances(self.ensemble_.trees)[0]

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return (len(self.ensemble_.trees.nodes) + 1) // 2

    def predict(self, X: TableLike, check_input: bool = True) -> Array:
        return super().predict(X)

    def apply(self, X: TableLike, check_input: bool = True) -> Array:
        """The number of each row's leaf."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: TableLike, check_input: bool = True) -> Matrix:
        leaves = self.apply(X)
        return path_matrix(self._ensemble.trees, leaves)

    def cost_complexity_pruning_path(self, X: TableLike, y: ArrayLike, sample_weight: ByRow = None) -> Bunch:
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight=sample_weight)
        alphas, impurities = pruning_path(expand(whole.ensemble_.trees))
        return Bunch(ccp_alphas=alphas, impurities=impurities)


@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeClassifier(BaseTree, Classifying, saved_as="decision_tree_classifier"):
    """`sklearn.tree.DecisionTreeClassifier`, with `categorical_features` and `match_sklearn` added."""

    criterion: str = "gini"
    class_weight: ClassWeight = None
    _rules: ClassVar = (
        TREE_RULES | CLASSIFIER_CRITERIA | {"class_weight": instance(dict, list) | one_of("balanced") | NONE}
    )
    __metadata_request__predict_proba = _UNROUTED

    def predict_proba(self, X: TableLike, check_input: bool = True) -> Any:
        return super().predict_proba(X)


@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeRegressor(BaseTree, Regressing, saved_as="decision_tree_regressor"):
    """`sklearn.tree.DecisionTreeRegressor`, with `categorical_features` and `match_sklearn` added."""

    criterion: str = "squared_error"
    _rules: ClassVar = TREE_RULES | REGRESSOR_CRITERIA


@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreeClassifier(DecisionTreeClassifier, saved_as="extra_tree_classifier"):
    """`sklearn.tree.ExtraTreeClassifier`, with `categorical_features` and `match_sklearn` added."""

    splitter: str = "random"
    max_features: float | str | None = "sqrt"


@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreeRegressor(DecisionTreeRegressor, saved_as="extra_tree_regressor"):
    """`sklearn.tree.ExtraTreeRegressor`, with `categorical_features` and `match_sklearn` added."""

    splitter: str = "random"
    max_features: float | str | None = 1.0
