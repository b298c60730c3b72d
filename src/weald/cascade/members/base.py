"""What a cascade asks of a member, and the member that serves any other estimator."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils import ClassifierTags, RegressorTags, Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from weald._base.dataset import Dataset
from weald._base.estimators import CLASSES, N_OUTPUTS_FIELD, Estimator, TableEstimator
from weald._base.holdout import cross_fit
from weald._base.losses import LOG_LOSS, LOSSES, Loss
from weald._base.parameters import Seed, all_or_nothing, check_parameters
from weald._base.validated import ValidatedEstimator
from weald._columns.features.word_scores import Words
from weald._columns.inputs import ByRow, TableLike, without_nullable_dtypes
from weald._columns.preprocessor import UnsuitableTableError
from weald._engine.buffers import Array, Matrix
from weald._engine.executors import count_threads, run_tasks
from weald._engine.samples import draw_seeds
from weald._rules import FLOATS, instance, list_of, one_of
from weald._saving import Field, require

FEWEST_FOLDS = 3
_FEWEST_ROWS_A_THREAD = 256


@dataclass(eq=False, repr=False, kw_only=True)
class Member(TableEstimator):
    """An estimator that predicts its own training rows as if they were new.

    It is a classifier or a regressor as its `loss` says. A cascade sets the loss, `cv` and `n_jobs`.
    """

    loss: str = LOG_LOSS.name
    cv: int | None = None  # folds, for the members that do not hold rows out in a way of their own
    n_jobs: int | None = None
    random_state: Seed = None

    obeys_constraints: ClassVar = False  # the monotonic ones of a dataset
    saved_fields: ClassVar = {
        "classes": Field("classes_", CLASSES, optional=True),
        "n_outputs": N_OUTPUTS_FIELD._replace(optional=True),
    }

    def cross_fit(self, data: Dataset, random: RandomState) -> Array:
        """Learn, and return each row's prediction by a model that saw neither the row nor its group.

        Members deal their own folds. Shared ones make deeper levels score worse than they are.
        """
        raise NotImplementedError

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        """Rows x classes, or rows x outputs, for checked numbers. X may be sparse after a dense fit."""
        raise NotImplementedError

    @property
    def cost(self) -> float:
        """Roughly, in forests. It sets the member's part of a time limit, and of the progress bar."""
        return 1.0

    def check_table(self, data: Dataset) -> None:
        """Raise an `UnsuitableTableError` if the member cannot learn from it."""

    def resized(self, factor: float) -> Self:
        """An unfitted copy, with `factor` times the trees if it has a set number of them."""
        return replace(self)

    def miniature(self, fraction: float) -> Self:
        """An unfitted copy that learns much the same with about this fraction of the work."""
        return self.resized(fraction)

    @all_or_nothing
    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ByRow = None, groups: ByRow = None) -> Self:
        check_parameters(self, {"loss": one_of(*LOSSES)})
        data, _ = self._learn_dataset(X, y, sample_weight, False if groups is None else groups, time=False)
        require_suitable(self, type(self).__name__, data)
        self.cross_fit(data, check_random_state(self.random_state))
        return self

    @available_if(is_classifier)
    def predict_proba(self, X: TableLike) -> Array:
        return self.predict_rows(*self._prepare_rows(X), self.n_jobs)

    def predict(self, X: TableLike) -> Array:
        predictions = self.predict_rows(*self._prepare_rows(X), self.n_jobs)
        if is_classifier(self):
            return self.classes_.take(predictions.argmax(axis=1))
        return predictions[:, 0] if self.width == 1 else predictions

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ByRow = None) -> float:
        return (ClassifierMixin if is_classifier(self) else RegressorMixin).score(
            self, X, without_nullable_dtypes(y), sample_weight
        )

    @property
    def _loss(self) -> Loss:
        return LOSSES[self.loss]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.loss == LOG_LOSS.name:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        return tags


def check_suitable(member: Member, data: Dataset) -> None:
    if data.constraints is not None and not member.obeys_constraints:
        raise UnsuitableTableError("it has monotonic constraints")
    member.check_table(data)


def require_suitable(member: Member, name: str, data: Dataset, table: str = "this table") -> None:
    try:
        check_suitable(member, data)
    except UnsuitableTableError as reason:
        raise ValueError(
            f"The member {name!r} cannot take {table}: {reason}. Leave it out, or use members='auto'."
        ) from None


def require_two_rows(data: Dataset) -> None:
    if len(data) < 2:
        raise UnsuitableTableError("it has only 1 sample, so none can be held out")


def in_blocks(predict: Callable[[Array], Array], X: Matrix, n_rows: int, n_jobs: int | None) -> Array:
    """The predictions for dense blocks of at most so many rows."""
    if isinstance(X, np.ndarray) and len(X) <= _FEWEST_ROWS_A_THREAD:
        return predict(X)
    n_threads = count_threads(n_jobs)
    n_rows = min(n_rows, max(-(-X.shape[0] // n_threads), _FEWEST_ROWS_A_THREAD))

    def block(first: int) -> Array:
        rows = X[first : first + n_rows]
        return predict(rows if isinstance(rows, np.ndarray) else rows.toarray())

    return np.concatenate(run_tasks(block, range(0, X.shape[0], n_rows), n_threads))


@dataclass(eq=False, repr=False, kw_only=True)
class CrossFitted(Member, saved_as="cross_fitted"):
    """The mean of a clone of any estimator for each fold. The clones are in `estimators_`.

    Where a fold leaves nothing to learn, as with a single class, its constant prediction is there instead.
    """

    estimator: BaseEstimator = field(kw_only=False)

    saved_fields: ClassVar = {
        "estimators": Field("estimators_", list_of(instance(BaseEstimator) | FLOATS)),
        "prior": Field("prior_", FLOATS),
    }

    def check_fields(self) -> None:
        super().check_fields()
        require(len(self.prior_) == self.width, "a member's prior does not fit its outputs")
        for model in self.estimators_:
            if isinstance(model, np.ndarray):
                require(len(model) == self.width, "a member's constant does not fit its outputs")
            else:
                require(model.n_features_in_ == self.n_table_columns, "a member's estimators do not fit it")

    def check_table(self, data: Dataset) -> None:
        if isinstance(self.estimator, Estimator):
            tags = get_tags(self.estimator)
            if not (isinstance(data.X, np.ndarray) or tags.input_tags.sparse):
                raise UnsuitableTableError("it is sparse")
            if data.targets.n_outputs > 1 and not tags.target_tags.multi_output:
                raise UnsuitableTableError("it has several outputs")

    def cross_fit(self, data: Dataset, random: RandomState) -> Array:
        def fit(held_out: Array) -> tuple[BaseEstimator | Array, Array]:
            model = self._fit_rows(data, np.flatnonzero(~held_out), random)
            return model, self._mean([model], data.X[held_out])

        self.prior_ = data.prior
        self.estimators_, predictions = cross_fit(data.holdout.folds(self.cv or FEWEST_FOLDS, random), fit)
        if not np.isfinite(predictions).all():
            raise ValueError(f"The member {self.estimator!r} predicted NaN or infinity.")
        return predictions

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        return self._mean(self.estimators_, X)

    @property
    def feature_importances_(self) -> Array:
        """If its estimators have them."""
        models = [each for each in self.estimators_ if not isinstance(each, np.ndarray)]
        totals = sum((each.feature_importances_ for each in models), np.zeros(self.n_table_columns))
        return self.by_users_column(totals / (totals.sum() or 1.0))

    def _mean(self, models: list[BaseEstimator | Array], X: Matrix) -> Array:
        X, totals = X.astype(np.float64), np.zeros((X.shape[0], len(self.prior_)))
        for model in models:
            if isinstance(model, np.ndarray):
                totals += model
            elif self._loss is LOG_LOSS:
                totals[:, model.classes_] += model.predict_proba(X)
            else:
                totals += model.predict(X).reshape(totals.shape)
        return totals / len(models)

    def _fit_rows(self, data: Dataset, rows: Array, random: RandomState) -> BaseEstimator | Array:
        if not len(rows):
            return data.prior
        model = self._clone_for(data, random)
        options: dict[str, Any] = {}
        if given := [each[rows] for each in (data.draw_weights, data.split_weights) if each is not None]:
            weights = np.prod(given, axis=0)
            if data.draw_factors is None and has_fit_parameter(model, "sample_weight"):
                options["sample_weight"] = weights / weights.mean()
            else:
                rows = random.choice(rows, len(rows), p=weights / weights.sum())
        if isinstance(model, ValidatedEstimator):  # the cascade has looked for ties already
            options |= {"groups": False, "time": False}
        units = data.holdout.tied_units
        if units is not None and has_fit_parameter(model, "groups") and np.ptp(units[rows]):
            options["groups"] = units[rows]
        y = data.targets.values[rows]
        if data.n_classes and y.min() == y.max():  # most classifiers refuse a single class
            return data.encoded_targets[rows[0]].copy()
        X = data.X[rows].astype(np.float64)  # linear models would round y to the type of X
        return model.fit(X, y[:, 0] if y.shape[1] == 1 else y, **options)

    def _clone_for(self, data: Dataset, random: RandomState) -> BaseEstimator:
        """Seeded, and told which columns are categories if it is one of ours."""
        model = clone(self.estimator)
        has_categories = isinstance(model, Estimator) and data.n_levels is not None and data.n_levels.any()
        for name, value in model.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                model.set_params(**{name: int(draw_seeds(random, 1)[0])})
            elif name == "categorical_features" and value is None and has_categories:
                model.set_params(categorical_features=data.n_levels != 0)
        return model
