"""`shap_values`: how much each of a row's columns moves its prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import RandomState
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from weald._base.estimators import Estimator
from weald._base.parameters import Seed
from weald._caching import cached_property
from weald._columns.background import count_background_rows, make_background
from weald._columns.inference import as_frame
from weald._columns.inputs import TableLike
from weald._columns.names import in_model_order
from weald._columns.records import Record, as_records
from weald._engine import budget
from weald._engine.buffers import Array, Matrix
from weald._engine.samples import spread_rows
from weald._text import counted, listed
from weald.explanation.exact_shap import exact_scale, exact_shap
from weald.explanation.mixing import ReadTable
from weald.explanation.sampled_shap import count_repeats, sampled_shap
from weald.forest.importance import column_names
from weald.report.findings import SCALES

ROUGH_PATHS = 16

_MOST_BACKGROUND_ROWS = 256


@dataclass(frozen=True, repr=False, eq=False)
class ShapValues:
    """A row's base value and its columns' values add up to its prediction, in the `scale` given.

    Attributes
    ----------
    values : rows x columns, and x classes for a classifier or x outputs if there are several
    base_values : rows, or rows x classes or outputs
    standard_errors : like `values`; 0 where `is_exact`
    scale : "probability", "target", or for boosted trees also "log_odds" or "log"
    """

    values: Array
    base_values: Array
    standard_errors: Array
    feature_names: list[str]
    classes: list[Any]  # empty for a regressor
    scale: str
    is_exact: bool
    X: TableLike  # the model's columns of the rows
    numbers: Matrix  # the same, as the model read them
    positive: int = 1  # of two classes

    @cached_property
    def data(self) -> pd.DataFrame:
        """The rows' cells."""
        return as_frame(self.X).set_axis(self.feature_names, axis=1)

    def towards(self, outputs: Array | int) -> Array:
        """Rows x columns: the values for one class or output, or for one of each row's own, by number."""
        if self.values.ndim == 2:
            return self.values
        return self.values[np.arange(len(self.values)), :, outputs]

    @property
    def leading_outputs(self) -> Any:
        """By row, the number of the positive one of two classes, or else of its likeliest."""
        if len(self.classes) > 2:
            return (self.base_values + self.values.sum(axis=1)).argmax(axis=1)
        return np.full(len(self.values), self.positive if len(self.classes) == 2 else 0)

    def to_frame(self, label: Any = None) -> pd.DataFrame:
        """Rows x columns, for a class or an output's number.

        By default that is the positive one of two classes, or else each row's likeliest.
        """
        labels = self.classes or list(range(self.values[0, 0].size))
        if label is None and len(labels) > 1 and not self.classes:
            raise ValueError(f"There are {len(labels)} outputs, so to_frame needs the number of one.")
        if label is not None and label not in labels:
            raise ValueError(f"There is no class or output {label!r}, but {listed(map(repr, labels))}.")
        outputs = self.leading_outputs if label is None else labels.index(label)
        index = self.X.index if isinstance(self.X, pd.DataFrame) else None
        return pd.DataFrame(self.towards(outputs), index, self.feature_names)

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that package's plots. `[:, :, 1]` picks a classifier's second class."""
        try:
            import shap
        except ImportError:
            raise ImportError("to_shap needs the package shap: pip install shap") from None
        return shap.Explanation(
            self.values,
            self.base_values,
            data=self.numbers if isinstance(self.numbers, np.ndarray) else self.numbers.toarray(),
            display_data=self.data.to_numpy(),
            feature_names=self.feature_names,
            output_names=list(map(str, self.classes)) or None,
        )

    def __repr__(self) -> str:
        kind, rows = "Exact" if self.is_exact else "Sampled", counted(len(self.values), "row")
        table = self.to_frame(0 if self.values.ndim == 3 and not self.classes else None)
        towards = f", towards {self.classes[self.positive]!r}" if len(self.classes) == 2 else ""
        return f"{kind} SHAP values of {rows}, in {SCALES[self.scale]}{towards}\n{table}"


def _frame_of(model: BaseEstimator, records: Sequence[Record]) -> pd.DataFrame:
    return pd.DataFrame(map(model.inputs_.record_reader(model).cells_of, records))


def has_shap_values(model: BaseEstimator) -> bool:
    return isinstance(model, Estimator) and hasattr(model, "predict")


def _background(table: ReadTable, given: TableLike) -> ReadTable:
    model, n_columns = table.model, table.cells.shape[1]
    if given is not None:
        rows = ReadTable.of(model, given)
        return rows.take(spread_rows(len(rows), _MOST_BACKGROUND_ROWS))
    if getattr(model, "background_", None) is not None:
        return ReadTable.of_numbers(model, model.background_)
    if issparse(table.cells):
        return ReadTable(model, np.zeros((1, n_columns)), [])
    if len(table) == 1:
        raise ValueError(
            "This model keeps no background rows, so one row alone has no reasons. Give it more rows."
        )
    return table.take(spread_rows(len(table), count_background_rows(n_columns)))


def shap_values(
    model: BaseEstimator,
    X: TableLike,
    *,
    background: TableLike = None,
    progress: bool = True,
    random_state: Seed = 0,
) -> ShapValues:
    """How much each column of each row moves a weald model's prediction from its base value.

    They are exact for trees, forests, bagged trees and boosted trees, and sampled for other models.

    Parameters
    ----------
    background : rows to measure against, of which up to 256 are used. Values are then always sampled.
        Deep and weighted forests keep made-up rows like their training table's. Other models take rows of X.
    progress : report on standard error once sampling has taken a few seconds.
    """
    if not has_shap_values(model):
        hint = "weald.from_sklearn converts scikit-learn's trees and forests."
        raise TypeError(f"shap_values needs a weald classifier or regressor, not {model!r}. {hint}")
    check_is_fitted(model)
    if is_classifier(model) and getattr(model, "n_outputs_", 1) > 1:
        raise ValueError("SHAP values of a classifier need a model with one output.")
    table = ReadTable.of(model, X)
    if background is None and exact_scale(model):
        return _result(table, X, *exact_shap(table))
    others, random = _background(table, background), check_random_state(random_state)
    with budget.reporting("Sampling SHAP values", progress):
        return _result(table, X, *sampled_shap(table, others, count_repeats(*others.cells.shape), random))


def rough_shap_values(model: BaseEstimator, X: TableLike, random: RandomState) -> ShapValues:
    """For a summary, which gains more from many rows than from precise ones."""
    background = getattr(model, "background_", None)
    if background is None or exact_scale(model) or len(background) < ROUGH_PATHS:
        return shap_values(model, X, progress=False, random_state=random)
    table, fewer = ReadTable.of(model, X), make_background(background, None, ROUGH_PATHS)
    assert fewer is not None
    return _result(table, X, *sampled_shap(table, ReadTable.of_numbers(model, fewer), 1, random))


def _result(
    table: ReadTable, X: TableLike, values: Array, bases: Array, errors: Array | None = None
) -> ShapValues:
    model, classifies, is_exact = table.model, is_classifier(table.model), errors is None
    scale = exact_scale(model) if is_exact else None
    errors = np.broadcast_to(0.0, values.shape) if errors is None else errors
    if not classifies and len(bases) == 1:
        values, bases, errors = values[..., 0], bases[0], errors[..., 0]
    positive = getattr(getattr(model, "validation_", None), "positive", None)
    return ShapValues(
        values=values,
        base_values=np.full((len(values), *bases.shape), bases),
        standard_errors=errors,
        feature_names=column_names(model, values.shape[1]),
        classes=model.classes_.tolist() if classifies else [],
        scale=scale or ("probability" if classifies else "target"),
        is_exact=is_exact,
        X=in_model_order(model, X) if (records := as_records(X)) is None else _frame_of(model, records),
        numbers=table.cells,
        positive=1 if positive is None else positive,
    )
