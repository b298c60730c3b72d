"""From whatever users pass to what the engine takes, in training and ever after."""

import copy
from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from weald._columns.column import DATE, DURATION, NUMBER, TEXT, Column
from weald._columns.features.calendar import Calendar
from weald._columns.features.word_scores import Words
from weald._columns.names import from_arrow, in_model_order, learn_names, model_names, reads_like_sklearn
from weald._columns.records import RecordReader, as_records
from weald._columns.scaling import Scaling, column_extremes, learn_scaling
from weald._columns.schema import Schema, is_plainly_numeric, learn_schema, with_empty_columns
from weald._columns.spellings import has_spellings
from weald._engine.buffers import Array, Matrix
from weald._engine.table import check_size
from weald._rules import NONE, array, instance
from weald._saving import Field, Saveable, require

TableLike: TypeAlias = Any  # an array, a sparse matrix, a list of rows, or a pandas, polars or Arrow frame
ByRow: TypeAlias = ArrayLike | None  # a value for each row, if any
MAX_CLASSES = 2**15  # time and memory grow with rows x classes; more are identifiers or measurements
_FEW_ROWS = 32
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
always_checked = config_context(assume_finite=False)  # kernels trust their input, whatever the user assumes


@dataclass
class Inputs(Saveable, saved_as="inputs"):
    """What a model remembers of its training columns, beside scikit-learn's count and names."""

    schema: Schema | None = None
    scaling: Scaling | None = None
    calendar: Calendar | None = None
    ranges: Array | None = field(default=None, compare=False)  # 2 x columns: the least and greatest number

    saved_fields: ClassVar = {
        "columns": Field("schema", instance(Schema) | NONE),
        "scaling": Field("scaling", instance(Scaling) | NONE),
        "calendar": Field("calendar", instance(Calendar) | NONE, optional=True),
        "ranges": Field("ranges", array("f", 2, finite=False) | NONE, optional=True),
    }

    def check_columns(self, n_columns: int) -> None:
        listed = self.schema is None or len(self.schema.columns) == n_columns
        scaled = self.scaling is None or self.scaling.columns.max() < n_columns
        ranged = self.ranges is None or self.ranges.shape == (2, n_columns)
        require(listed and scaled and ranged, "an estimator's parts disagree on the number of columns")
        if self.calendar is not None:
            self.calendar.check_columns(self.columns)

    @property
    def columns(self) -> list[Column]:
        """Empty for plain numbers."""
        return [] if self.schema is None else self.schema.columns

    @property
    def text_columns(self) -> list[int]:
        return [] if self.schema is None else self.schema.text_columns

    @property
    def n_calendar_features(self) -> int:
        return len(self.calendar or ())

    @property
    def n_levels(self) -> Array | None:
        return None if self.schema is None else self.schema.n_levels

    @property
    def is_numeric(self) -> bool:
        return self.schema is None or self.schema.is_numeric

    def as_numbers(self, estimator: BaseEstimator, X: TableLike) -> Matrix:
        """Numbers keep their own type for now, as float32 would lose the digits that scaling saves."""
        X = in_model_order(estimator, X)
        numbers = _plain_frame(estimator, X) if self.is_numeric else None
        if numbers is None:
            numbers = _as_numbers(estimator, X, self.schema, reset=False)
        if self.schema is not None and not issparse(X):
            self.schema.check_spellings(X)
        return numbers

    def reads_like(self, other: "Inputs") -> bool:
        are_numeric = self.is_numeric and other.is_numeric
        return (are_numeric or self.schema == other.schema) and _as_lists(self.scaling) == _as_lists(
            other.scaling
        )

    def seen_through(self, features: Array) -> "Inputs":
        """The same for a model that sees only `features`."""
        schema = self.schema and Schema([self.schema.columns[feature] for feature in features])
        return Inputs(schema, self.scaling and self.scaling.seen_through(features))

    def with_numbers(self, n_more: int) -> "Inputs":
        """The same for a table with more columns of numbers on its right."""
        schema = self.schema and Schema(self.schema.columns + [Column("prediction", NUMBER)] * n_more)
        return replace(self, schema=schema, ranges=None)

    def prepare_rows(self, estimator: BaseEstimator, X: TableLike) -> tuple[Matrix, Words]:
        """For a model that makes features: its table, with any calendar's, and the rows' words."""
        if (few := self._cell_by_cell(estimator, X)) is not None:
            return self.table_of(estimator, few[0]), few[1]
        if self.is_numeric or not (self.calendar or self.text_columns):
            return self.prepare(estimator, X), None
        return self.table_of(estimator, self.as_numbers(estimator, X)), self.words(estimator, X)

    def read(self, estimator: BaseEstimator, X: TableLike) -> tuple[Matrix, Words]:
        """`as_numbers` and `words`, also of records."""
        return self._cell_by_cell(estimator, X) or (self.as_numbers(estimator, X), self.words(estimator, X))

    def _cell_by_cell(self, estimator: BaseEstimator, X: TableLike) -> tuple[Array, Words] | None:
        """None unless X is records, or a few rows of a frame that has the model's columns."""
        if type(X) is np.ndarray:
            return None
        if (records := as_records(X)) is not None:
            reader = self.record_reader(estimator)
            return reader.read([reader.cells_of(record) for record in records], are_apart=True)
        if self.schema is None or self.is_numeric or not (hasattr(X, "iloc") and X.ndim == 2):
            return None
        reader = self.schema.records
        if not 0 < len(X) <= _FEW_ROWS or has_spellings(X) or not hasattr(estimator, "feature_names_in_"):
            return None
        if (names := X.columns.tolist()) == reader.names:
            return reader.read(X.to_numpy(object).tolist(), are_apart=False)
        if (
            reads_like_sklearn(estimator)
            or len(set(names)) < len(names)
            or not set(names) >= set(reader.names)
        ):
            return None
        places = list(map(names.index, reader.names))
        return reader.read(X.to_numpy(object)[:, places].tolist(), are_apart=False)

    def record_reader(self, estimator: BaseEstimator) -> RecordReader:
        if not (hasattr(estimator, "feature_names_in_") or hasattr(estimator, "non_string_names_")):
            raise ValueError(
                "A record's cells go by name, but the model was fitted on columns without names."
            )
        return (self.schema or _plain_schema(tuple(model_names(estimator)))).records

    def table_of(self, estimator: BaseEstimator, numbers: Matrix) -> Matrix:
        """From `as_numbers` to what a model reads."""
        table = self._finish(numbers, _checked_float32(estimator, numbers))
        return self.extended(table, lambda position: numbers[:, position])

    def extended(self, table: Array, seconds_of: Callable[[int], Array]) -> Array:
        """With the calendar's features, and nothing in place of free text. It may overwrite the table."""
        for position in self.text_columns:
            if self.columns[position].kind == TEXT:
                table[:, position] = np.nan
        if self.calendar is None:
            return table
        at = self.calendar.position
        return np.hstack([table[:, :at], self.calendar.apply(self.columns, seconds_of), table[:, at:]])

    def words(self, estimator: BaseEstimator, X: TableLike) -> Words:
        if not self.text_columns:
            return None
        from weald._columns.features.text import words_of_frame
        from weald._columns.inference import as_frame

        return words_of_frame(self.columns, as_frame(in_model_order(estimator, X)))

    def prepare(self, estimator: BaseEstimator, X: TableLike) -> Matrix:
        """Checked rows to predict: a float array or a sparse matrix. The engine refuses infinities itself."""
        clean = (
            type(X) is np.ndarray
            and X.dtype in _FLOATS
            and X.ndim == 2
            and X.shape[1] == estimator.n_features_in_
            and len(X) > 0
            and self.schema is None
            and self.scaling is None
            and not hasattr(estimator, "feature_names_in_")
        )
        if clean:
            return X
        if reads_like_sklearn(estimator) and (few := self._cell_by_cell(estimator, X)) is not None:
            return self.table_of(estimator, few[0])
        X = self.as_numbers(estimator, X)
        if self.scaling is None and not issparse(X):
            return X if X.dtype in _FLOATS else X.astype(np.float32)
        return self._finish(X, _checked_float32(estimator, X))

    @always_checked
    def prepare_float32(self, estimator: BaseEstimator, X: TableLike) -> Matrix:
        """X exactly as trees see it, in a form whose rows can be picked."""
        X = self.prepare(estimator, X)
        return _checked_float32(estimator, X.tocsr() if issparse(X) else X)

    def _finish(self, X: Matrix, as_float32: Matrix) -> Matrix:
        return as_float32 if self.scaling is None else self.scaling.apply(X)


@lru_cache(maxsize=64)
def _plain_schema(names: tuple[object, ...]) -> Schema:
    return Schema.of_numbers(names)


def _as_lists(scaling: Scaling | None) -> Any:
    return scaling and [array.tolist() for array in astuple(scaling)]


def check_sparse_structure(X: TableLike) -> None:
    """SciPy builds a matrix without looking at its indices, and kernels trust them."""
    if issparse(X) and hasattr(X, "check_format"):
        copy.copy(X).check_format(full_check=True)  # which may swap the matrix's arrays for tidier ones


def _plain_frame(estimator: BaseEstimator, X: TableLike) -> Array | None:
    """The short way for a pandas frame of numbers under the model's names, which needs no more checks."""
    names = getattr(estimator, "feature_names_in_", None)
    if (
        names is None
        or not hasattr(X, "iloc")
        or X.ndim != 2
        or not len(X)
        or X.columns.tolist() != names.tolist()
    ):
        return None
    numbers = X.to_numpy()
    if numbers.dtype.kind not in "fiu":
        return None
    return numbers if numbers.dtype in _FLOATS else numbers.astype(np.float64)


def _as_numbers(estimator: BaseEstimator, X: TableLike, schema: Schema | None, reset: bool) -> Matrix:
    check_sparse_structure(X)
    if schema is None and not reset and not reads_like_sklearn(estimator) and not is_plainly_numeric(X):
        schema = Schema.of_numbers(model_names(estimator))  # scikit-learn would take dates for numbers
    if schema is None or (schema.is_numeric and is_plainly_numeric(X)):
        plain = (isinstance(X, np.ndarray) or issparse(X)) and X.dtype.kind in "fiu"
        dtype: Any = None if plain else list(_FLOATS)
        try:
            return validate_data(
                estimator, X, reset=reset, dtype=dtype, accept_sparse=["csr", "csc"], ensure_all_finite=False
            )
        except (TypeError, ValueError):
            if reset or is_plainly_numeric(X):
                raise
        schema = Schema.of_numbers(model_names(estimator))  # text such as "NA" or "1,234.5"
    if issparse(X):
        raise ValueError("A model with categorical, text or date columns needs dense input.")
    if not hasattr(X, "columns"):
        X = check_array(
            X, dtype=None if hasattr(X, "dtype") else object, ensure_all_finite=False, estimator=estimator
        )
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return check_array(schema.encode(X), ensure_all_finite=False, estimator=estimator)


def _checked_float32(estimator: BaseEstimator, X: TableLike) -> Matrix:
    with np.errstate(over="ignore"):
        X = X.astype(np.float32, copy=False)
    if not isinstance(X, np.ndarray) or np.count_nonzero(np.isinf(X)):
        always_checked(assert_all_finite)(
            X, allow_nan=not issparse(X), estimator_name=type(estimator).__name__, input_name="X"
        )
    return X


@always_checked
def learn_inputs(
    estimator: BaseEstimator,
    X: TableLike,
    categorical_features: Any = None,
    known: Inputs | None = None,
    text_features: Any = (),
) -> tuple[Matrix, Inputs]:
    """X as float32, and what was learned. Sets the estimator's `n_features_in_` and `feature_names_in_`.

    A model that goes on growing passes what it has `known` since its first fit.
    """
    check_size(X)
    if known is None:
        X, inputs = learn_columns(estimator, X, categorical_features, text_features)
    else:
        X, inputs = known.as_numbers(estimator, X), known
    as_float32 = _checked_float32(estimator, X)
    if known is None:
        inputs.scaling = learn_scaling(X)
    schema = with_empty_columns(inputs.schema, as_float32, model_names(estimator), known is None)
    return inputs._finish(X, as_float32), replace(inputs, schema=schema, ranges=_ranges(X, schema, known))


def _ranges(X: Matrix, schema: Schema | None, known: Inputs | None) -> Array | None:
    """NaN for labels and text. None for a sparse table, which may have millions of columns."""
    if not isinstance(X, np.ndarray) or (known is not None and known.ranges is None):
        return None
    ranges = column_extremes(X)
    if known is not None and known.ranges is not None:
        ranges = column_extremes(np.concatenate([ranges, known.ranges]))
    if schema is not None:
        ranges[:, [each.kind not in (NUMBER, DATE, DURATION) for each in schema.columns]] = np.nan
    return ranges


def learn_columns(
    estimator: BaseEstimator, X: TableLike, categorical_features: Any = None, text_features: Any = ()
) -> tuple[Matrix, Inputs]:
    """X as numbers of their own type and scale, and how it was read."""
    X = from_arrow(X)
    inputs = Inputs(learn_schema(X, categorical_features, reads_like_sklearn(estimator), text_features))
    X = learn_names(estimator, X)
    return _as_numbers(estimator, X, inputs.schema, reset=True), inputs


@always_checked
def check_weights(sample_weight: ByRow, n_rows: int) -> Array | None:
    """Float32 weights stay float32, as scikit-learn's bootstrap draws depend on it."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=list(_FLOATS), order="C", copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    with np.errstate(over="ignore"):
        if np.isinf(np.abs(weights).sum()):
            raise ValueError(f"The sum of the sample weights is too large for {weights.dtype}.")
    return weights


@always_checked
def check_target(estimator: BaseEstimator, y: TableLike, X: TableLike) -> Array:
    """y as a finite array of one or two dimensions, as long as X."""
    if y is None:
        raise ValueError(
            f"This {type(estimator).__name__} estimator requires y to be passed, but the target y is None."
        )
    try:
        y = check_array(
            without_nullable_dtypes(y), ensure_2d=False, dtype=None, input_name="y", estimator=estimator
        )
    except TypeError as error:
        if "NA is ambiguous" not in str(error):  # how pandas' missing text fails scikit-learn's test for NaN
            raise
        raise ValueError("Input y contains NaN, or a missing label.") from None
    check_consistent_length(X, y)
    return y


def without_nullable_dtypes(y: TableLike) -> TableLike:
    """scikit-learn makes floats of pandas' nullable booleans and integers, and so merges long ones."""
    if not hasattr(y, "isna") or np.any(y.isna()):
        return y
    dtypes = [getattr(dtype, "categories", dtype) for dtype in (y.dtypes if y.ndim == 2 else [y.dtype])]
    dtypes = [getattr(dtype, "dtype", dtype) for dtype in dtypes]
    if not all(dtype.kind in "biu" for dtype in dtypes):
        return y
    return y.to_numpy(np.result_type(*(getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes)))


def encode_labels(labels: Array) -> tuple[Array, Array]:
    """The sorted distinct labels of one output, and each row's place among them."""
    if labels.dtype.kind in "OU":  # hashing text is many times quicker than sorting it
        texts = labels.tolist()
        distinct = set(texts) if isinstance(texts[0], str) else {None}
        if not all(isinstance(text, str) for text in distinct):
            check_classification_targets(labels)
            raise ValueError("Labels must be all text or all numbers, with none missing.")
        places = {text: place for place, text in enumerate(sorted(distinct, key=str))}
        classes, numbers = np.array(list(places), labels.dtype), np.fromiter(map(places.get, texts), np.intp)
    else:
        classes, numbers = np.unique(labels, return_inverse=True)
    # Its check sorts what it is given, and warns if most labels are distinct.
    check_classification_targets(labels if 2 * len(classes) > len(labels) else classes.repeat(2))
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, but the limit is {MAX_CLASSES:,}. Is it a quantity?"
        )
    return classes, numbers
