"""The estimators' base classes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.utils import Tags, assert_all_finite, column_or_1d
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from weald._base.constraints import by_position, checked_constraints
from weald._base.dataset import Dataset, by_rows
from weald._base.fingerprints import RowFingerprints, hash_rows
from weald._base.parameters import with_class_weights
from weald._base.ties import Tie, Ties, find_ties
from weald._base.weights import refuse_negative, truncated
from weald._columns.column import DATE, Column
from weald._columns.features.calendar import learn_calendar
from weald._columns.features.word_scores import Words
from weald._columns.forgetting import without_column, without_one_off_labels
from weald._columns.inputs import (
    ByRow,
    Inputs,
    TableLike,
    always_checked,
    check_target,
    check_weights,
    encode_labels,
    learn_inputs,
    without_nullable_dtypes,
)
from weald._columns.names import in_model_order, model_names
from weald._columns.schema import Schema
from weald._engine.binning import SAMPLED_ROWS
from weald._engine.buffers import Array, Matrix
from weald._engine.samples import spread_rows
from weald._engine.table import MAX_COLUMNS
from weald._engine.targets import Targets
from weald._rules import NONE, array, instance, integer
from weald._saving import Field, Saveable, require

CLASSES = array("biufmMOSU")
N_OUTPUTS_FIELD = Field("n_outputs_", integer(1, MAX_COLUMNS))


def ask_for_weights(requests: MetadataRequest) -> bool:
    """Request `sample_weight` by default, as scikit-learn's estimators do from 1.10. False before that."""
    if not hasattr(requests.fit, "add_auto_request"):
        return False
    for method in (requests.fit, requests.score):
        if "sample_weight" in method.requests:
            method.add_auto_request("sample_weight")
    return True


@always_checked
def regression_targets(y: Array) -> Targets:
    targets = Targets.numbers(y)
    assert_all_finite(targets.values, input_name="y")
    return targets


def _is_one_column_of_text(X: TableLike) -> bool:
    is_flat = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    return is_flat and isinstance(next(iter(X), None), str)


class Estimator(Saveable, BaseEstimator):
    """An estimator that a model file can hold."""

    reads_like_sklearn = False  # it finds columns by name, and takes a category for a category
    n_features_in_: int
    row_fingerprints_: RowFingerprints | None = None  # None if the training rows are unknown
    saved_fields: ClassVar = {
        "n_columns": Field("n_features_in_", integer(1, MAX_COLUMNS + 1)),
        "column_names": Field("feature_names_in_", array("OU"), optional=True),
        "other_names": Field("non_string_names_", instance(tuple), optional=True),
        "training_rows": Field("row_fingerprints_", instance(RowFingerprints) | NONE, optional=True),
    }

    def saved_state(self) -> dict[str, Any]:
        return cast(dict[str, Any], self.__getstate__())

    def check_fields(self) -> None:
        require(len(model_names(self)) == self.n_features_in_, "too many or too few column names")

    def copy_columns_from(self, other: BaseEstimator) -> None:
        """Take over the count and names of the columns."""
        self.n_features_in_ = other.n_features_in_
        for name in ("feature_names_in_", "non_string_names_"):
            self.__dict__.pop(name, None)
            if hasattr(other, name):
                setattr(self, name, getattr(other, name))


class TableEstimator(Estimator):
    """An estimator that reads its tables through `inputs_`, which only a fitted one has."""

    inputs_: Inputs
    saved_fields: ClassVar = {"inputs": Field("inputs_", instance(Inputs))}

    def check_fields(self) -> None:
        super().check_fields()
        self.inputs_.check_columns(self.n_features_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return "inputs_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def get_metadata_routing(self) -> MetadataRequest:
        ask_for_weights(requests := super().get_metadata_routing())
        return requests

    def _check_fitted(self) -> None:
        """scikit-learn's own check takes longer than predicting a row."""
        if "inputs_" not in self.__dict__:
            check_is_fitted(self)

    def _prepare_rows(self, X: TableLike) -> tuple[Matrix, Words]:
        self._check_fitted()
        table, words = self.inputs_.prepare_rows(self, X)
        return by_rows(table), words

    @property
    def width(self) -> int:
        """Of a prediction for one output's classes, or for several outputs' numbers."""
        return len(self.classes_) if hasattr(self, "classes_") else self.n_outputs_

    @property
    def n_table_columns(self) -> int:
        """The user's columns, and the calendar's features."""
        return self.n_features_in_ + self.inputs_.n_calendar_features

    def by_users_column(self, amounts: Array, made_of: Sequence[Sequence[int]] = ()) -> Array:
        """What belongs to a made feature is divided among its columns. `made_of` has those past the table."""
        n_columns, totals = self.n_table_columns, amounts[: self.n_table_columns].copy()
        for amount, columns in zip(amounts[n_columns:], made_of, strict=True):
            totals[columns] += amount / len(columns)
        if (calendar := self.inputs_.calendar) is None:
            return totals
        own = np.arange(len(calendar)) + calendar.position
        np.add.at(totals, calendar.sources, totals[own, None] / 2)
        return np.delete(totals, own)

    def _learn_dataset(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ByRow,
        groups: Tie,
        time: Tie,
        looks_for_copies: bool = True,
    ) -> tuple[Dataset, Ties]:
        """Learn the columns, and the classes or outputs. Rows that add nothing are dropped."""
        if _is_one_column_of_text(X):
            raise ValueError(
                "X must be a table, but is one column of text. Pass pandas.DataFrame({'text': X})."
            )
        categories, makes_features = getattr(self, "categorical_features", None), self._makes_features
        texts = getattr(self, "text_features", None)
        if texts is None and not makes_features:
            texts = ()
        table, self.inputs_ = learn_inputs(self, X, categories, text_features=texts)
        y = check_target(self, y, table)
        if is_classifier(self):
            y = column_or_1d(y, warn=True)
            self.classes_, labels = encode_labels(y)
            targets = Targets.classes(labels, len(self.classes_))
        else:
            targets = regression_targets(y)
            self._check_amounts(targets)
            self.n_outputs_ = targets.n_outputs
        table, ties = self._learn_ties(X, by_rows(table), targets, groups, time, looks_for_copies)
        self.row_fingerprints_ = RowFingerprints.of(hash_rows(table, targets.values))
        weights = check_weights(sample_weight, len(y))
        data = self.weighted_dataset(table, y, targets, weights, ties)
        data = self.with_dates_and_words(data, X)
        return data.without_weightless_rows(), ties

    @property
    def _makes_features(self) -> bool:
        return bool(getattr(self, "made_features", False))

    def with_dates_and_words(self, data: Dataset, X: TableLike) -> Dataset:
        """The features of a column with a monotonic constraint could not obey it, so it has none."""
        columns, constraints = self.inputs_.columns, data.constraints
        dates = [at for at, each in enumerate(columns) if each.kind == DATE and self._makes_features]
        dates = [at for at in dates if constraints is None or not constraints[at]]
        if not (dates or self.inputs_.text_columns):
            return data
        if constraints is not None and constraints[self.inputs_.text_columns].any():
            raise ValueError("Text has no order, so it cannot have a monotonic constraint.")
        from weald._columns.encoding import encode_column
        from weald._columns.inference import as_frame

        frame = as_frame(in_model_order(self, X))
        seconds = {at: encode_column(columns[at], frame.iloc[:, at]) for at in dates}
        rows = spread_rows(len(data), SAMPLED_ROWS)
        calendar = learn_calendar(columns, {at: own[rows] for at, own in seconds.items()})
        self.inputs_ = inputs = replace(self.inputs_, calendar=calendar)
        more = 0, inputs.n_calendar_features
        return replace(
            data,
            X=inputs.extended(data.X, seconds.__getitem__),
            n_levels=None if data.n_levels is None else np.pad(data.n_levels, more),
            constraints=None if constraints is None else np.pad(constraints, more),
            words=inputs.words(self, X),
        )

    def _check_amounts(self, targets: Targets) -> None:
        """Refuse a regression's targets, while rows still have their numbers."""

    def _columns(self, table: Matrix) -> list[Column]:
        """Empty for a sparse table, which may have millions and holds no identifier or date."""
        if not isinstance(table, np.ndarray):
            return []
        return (self.inputs_.schema or Schema.of_numbers(model_names(self))).columns

    def _learn_ties(
        self,
        X: TableLike,
        table: Matrix,
        targets: Targets,
        groups: Tie,
        time: Tie,
        looks_for_copies: bool = True,
    ) -> tuple[Matrix, Ties]:
        """What ties the rows, and the table without what only identifies them."""
        ties = find_ties(X, table, self._columns(table), targets, groups, time, looks_for_copies)
        if ties.identifier is not None:
            table, self.inputs_ = without_column(table, self.inputs_, model_names(self), ties.identifier)
        table, self.inputs_ = without_one_off_labels(table, self.inputs_, ties.sources)
        return table, ties

    def weighted_dataset(
        self, table: Matrix, y: Array, targets: Targets, weights: Array | None, ties: Ties
    ) -> Dataset:
        """Class weights steer the model, but the rows to come will not have them, so its scores do not."""
        refuse_negative(weights)
        if ties.copies is not None and ties.copies.originals is not None:
            totals, counts = (np.bincount(ties.copies.originals, each, len(y)) for each in (weights, None))
            weights = totals / counts.clip(1)
        weights, score_weights = truncated(weights, targets), weights
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            weights = check_weights(with_class_weights(weights, class_weight, y, targets), len(y))
            refuse_negative(weights)
        return Dataset(
            table,
            self.inputs_.n_levels,
            targets,
            weights=weights,
            groups=ties.units,
            time=ties.time,
            copy_counts=None if ties.copies is None else ties.copies.counts,
            score_weights=score_weights,
            positions=np.arange(len(y), dtype=np.int32),
            constraints=self.constraints_for(targets),
        )

    def constraints_for(self, targets: Targets) -> Array | None:
        if (given := by_position(getattr(self, "monotonic_cst", None), self)) is None:
            return None
        if not np.any(given) and np.shape(given) == (self.n_features_in_,):
            return None
        return checked_constraints(given, self.n_features_in_, self.inputs_.n_levels, targets)


class TableReader(TableEstimator):
    """Reads a table as our own models do, for whoever holds out its rows for other models."""

    def ties(self, X: TableLike, y: Array, classifies: bool, groups: Tie, time: Tie) -> tuple[Ties, Targets]:
        """Nothing is found in what is no table, such as the texts for a pipeline."""
        if classifies:
            classes, labels = encode_labels(y)
            targets = Targets.classes(labels, len(classes))
        else:
            targets = Targets.numbers(y)
        try:
            with warnings.catch_warnings(action="ignore"):  # each model says for itself what it makes of X
                table, self.inputs_ = learn_inputs(self, X, text_features=None)
            columns = self._columns(table)
        except (TypeError, ValueError):
            if isinstance(groups, str) or isinstance(time, str):
                raise
            table, columns = np.arange(len(y), dtype=np.float32)[:, None], []
        return find_ties(X, table, columns, targets, groups, time), targets


class Classifier(ClassifierMixin):
    def score(self, X: TableLike, y: TableLike, sample_weight: ByRow = None) -> float:
        """The accuracy."""
        return super().score(X, without_nullable_dtypes(y), sample_weight)
