"""Whether the parts of a loaded model agree. Later estimators bring their own `_check_loaded`."""

from functools import singledispatch
from typing import Any

import numpy as np

from weald._columns.inputs import Inputs
from weald._columns.scaling import Scaling
from weald._columns.schema import CATEGORY, KINDS, ORDERED, Column, Schema
from weald._engine.groups import GroupBootstrap
from weald._engine.samples import AllRows, Bootstrap
from weald._engine.table import MAX_COLUMNS, MAX_ROWS
from weald._engine.trees import Trees
from weald.forest.bagging import BaseBagging
from weald.forest.bags import Bags
from weald.forest.base import Classifying, TreeModel
from weald.forest.forests import BaseForest
from weald.forest.trees import BaseTree
from weald.io.models.errors import require


def check_loaded(part: Any) -> None:
    check_part(part)
    if hasattr(type(part), "_check_loaded"):
        type(part)._check_loaded(part)


def is_count(number: Any, most: int) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool) and 0 < int(number) <= most


def is_vector(array: Any, kinds: str, size: int) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.shape == (size,)


@singledispatch
def check_part(part: Any) -> None:
    """Most parts have nothing that could disagree."""


@check_part.register
def _check_column(column: Column) -> None:
    require(isinstance(column.name, str) and column.kind in KINDS, "a column of an unknown kind")
    has_levels = isinstance(column.levels, tuple) and all(
        isinstance(level, str | int | float) for level in column.levels
    )
    require(has_levels and (column.levels or column.kind not in (CATEGORY, ORDERED)), "bad categories")


@check_part.register
def _check_schema(schema: Schema) -> None:
    require(all(isinstance(column, Column) for column in schema.columns), "a bad list of columns")


@check_part.register
def _check_scaling(scaling: Scaling) -> None:
    size = len(scaling.columns)
    require(size and is_vector(scaling.columns, "i", size) and scaling.columns.min() >= 0, "bad scaling")
    require(is_vector(scaling.shifts, "f", size) and is_vector(scaling.scales, "f", size), "bad scaling")


@check_part.register
def _check_inputs(inputs: Inputs) -> None:
    require(isinstance(inputs.schema, Schema | None), "a bad list of columns")
    require(isinstance(inputs.scaling, Scaling | None), "bad scaling")


@check_part.register
def _check_sampler(sampler: AllRows | Bootstrap | Bags) -> None:
    n_draws, weights = getattr(sampler, "n_draws", 1), sampler.row_weights
    require(is_count(sampler.n_rows, MAX_ROWS) and is_count(n_draws, 2**31 - 1), "a bad number of rows")
    require(
        weights is None or (is_vector(weights, "fiu", sampler.n_rows) and np.isfinite(weights.sum())),
        "bad row weights",
    )


@check_part.register
def _check_tree_model(model: TreeModel) -> None:
    if not {"_trees", "_inputs"} & vars(model).keys():
        return  # not fitted
    trees, inputs = model._trees, model._inputs
    require(isinstance(trees, Trees) and isinstance(inputs, Inputs), "an estimator has no trees")
    require(model.n_features_in_ == trees.n_features, "the trees were grown on another number of columns")
    check_features(model, trees.n_features, inputs)
    _check_categories(trees, inputs)
    _check_outputs(model, trees)
    if isinstance(model, BaseTree):
        require(len(trees) == 1, "a single tree holds several")
    if (marks := getattr(model, "_row_marks", None)) is not None:
        require(is_vector(marks, "u", len(marks)) and len(marks) > 1, "bad marks of the training rows")
    if isinstance(model, BaseForest):
        require(is_vector(model._seeds, "iu", len(trees)), "the trees and their seeds disagree")
        bag = getattr(model, "_bag", None)
        require(isinstance(bag, AllRows | Bootstrap | GroupBootstrap | None), "a bad sample of rows")


@check_part.register
def _check_bagging(model: BaseBagging) -> None:
    """The members' columns are written into their trees' links, for one walk through all."""
    if "estimators_" not in vars(model):
        return  # not fitted
    require(is_count(model.n_features_in_, MAX_COLUMNS), "a bad number of columns")
    require(isinstance(model._inputs, Inputs | None), "a bad list of columns")
    check_features(model, model.n_features_in_, model._inputs or Inputs())
    require(len(model.estimators_) and isinstance(model._bag, Bags), "an ensemble has no members")
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        fits = is_vector(columns, "iu", member.n_features_in_)
        require(
            fits and 0 <= columns.min() <= columns.max() < model.n_features_in_, "a member has bad columns"
        )


def check_features(model: Any, n_features: int, inputs: Inputs) -> None:
    names = getattr(model, "feature_names_in_", None)
    agree = (
        (names is None or is_vector(names, "OU", n_features))
        and (inputs.schema is None or len(inputs.schema.columns) == n_features)
        and (inputs.scaling is None or inputs.scaling.columns.max() < n_features)
    )
    require(agree, "an estimator's parts disagree on the number of columns")


def _check_categories(trees: Trees, inputs: Inputs) -> None:
    if len(trees.category_columns):
        n_levels, stored = inputs.n_levels, np.diff(trees.category_starts) - 1
        agree = n_levels is not None and np.array_equal(n_levels[trees.category_columns], stored)
        require(agree, "the trees and their estimator disagree on the categories")


def _check_outputs(model: TreeModel, trees: Trees) -> None:
    require(is_count(model.n_outputs_, trees.value_width), "a bad number of outputs")
    most_classes = 1
    if isinstance(model, Classifying):
        classes = [model.classes_] if model.n_outputs_ == 1 else model.classes_
        sizes = [len(each) if isinstance(each, np.ndarray) and each.ndim == 1 else 0 for each in classes]
        counted = len(sizes) == model.n_outputs_ and np.array_equal(sizes, np.ravel(model.n_classes_))
        require(counted and all(sizes), "a bad list of classes")
        most_classes = max(sizes)
    require(trees.value_width == model.n_outputs_ * most_classes, "the leaves do not fit the outputs")
