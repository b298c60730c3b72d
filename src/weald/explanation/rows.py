"""A model and a table's rows: its predictions for them, and whether it has seen them before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing

from weald._base.estimators import TableReader
from weald._base.fingerprints import hash_rows
from weald._base.ties import Tie
from weald._base.validated import ValidatedEstimator
from weald._caching import cached_property
from weald._columns.column import DATE, Column
from weald._columns.encoding import as_dates, encode_column
from weald._columns.errors import expecting_new_labels
from weald._columns.inference import as_frame, is_frame, learn_column
from weald._columns.inputs import TableLike
from weald._columns.names import in_model_order
from weald._engine.buffers import Array, Matrix
from weald._engine.predict import mask_of_rows
from weald.evaluation.refits import Refit, TiedTable
from weald.explanation.mixing import ReadTable, ask, makes_features
from weald.forest.forests import BaseForest
from weald.forest.importance import encode_truth

Basis = Literal["out-of-bag", "cross-validated", "held-out", "training", "partly seen", "possibly seen"]
_BY_CHANCE = 0.05  # most tables repeat a few rows. The summary still gives their fraction.


class Predictor:
    """A model and a table. Cells only move between rows, so the model gets the kind that the user gave."""

    def __init__(self, model: BaseEstimator, X: TableLike) -> None:
        self.model = model
        self._schema = getattr(getattr(model, "inputs_", None), "schema", None)
        if is_frame(X):
            self.X = self._with_real_dates(as_frame(in_model_order(model, X)))
        else:
            self.X = X.tocsr() if issparse(X) else as_frame(X).to_numpy()
        self.n_rows, self.n_columns = self.X.shape

    def _with_real_dates(self, frame: pd.DataFrame) -> pd.DataFrame:
        """If training did not, only the whole column may show whether 03/04/2024 puts the day first."""
        frame = frame.copy(deep=False)
        for position, column in enumerate(self._schema.columns[: frame.shape[1]] if self._schema else ()):
            cells = frame.iloc[:, position]
            if column.kind == DATE and cells.dtype.kind != "M" and column.name == str(cells.name):
                frame.isetitem(position, as_dates(column, encode_column(column, cells)).array)
        return frame

    def rows(self, rows: Array) -> TableLike:
        return self.X.iloc[rows] if is_frame(self.X) else self.X[rows]

    def column(self, position: int) -> tuple[Column, Array]:
        """How the model reads a column, and the numbers that it becomes."""
        alone = self.X.iloc[:, [position]] if is_frame(self.X) else self.X[:, [position]]
        cells = as_frame(alone).iloc[:, 0]
        if self._schema:
            column = self._schema.columns[position]
        else:
            column = learn_column(str(cells.name), cells, as_sklearn=True)
        return column, encode_column(column, cells)

    @cached_property
    def _read(self) -> ReadTable | None:
        if issparse(self.X) or not makes_features(self.model):
            return None
        with expecting_new_labels():
            return ReadTable.of(self.model, self.X)

    def predict(self, rows: Array) -> Array:
        """Rows x classes, or rows x 1."""
        return ask(self.model, self.rows(rows)) if self._read is None else self._read.take(rows).predict()

    def predict_permuted(self, rows: Array, groups: Sequence[Sequence[int]], indices: Array) -> Array:
        """Groups x repeats x rows x width. `indices` is repeats x rows: where a group's columns come from."""
        rows, taken = np.tile(rows, len(indices)), indices.ravel()
        masks = np.array([np.isin(np.arange(self.n_columns), columns) for columns in groups])
        if self._read is None:
            predictions = np.array([ask(self.model, self._swapped(rows, mask, taken)) for mask in masks])
        else:
            sources = np.where(masks[:, None], taken[:, None], rows[:, None])
            predictions = self._read.mixed(sources.reshape(-1, self.n_columns)).predict()
        return predictions.reshape(len(groups), *indices.shape, -1)

    def _swapped(self, rows: Array, mask: Array, taken: Array) -> TableLike:
        X, columns = self.rows(rows), np.flatnonzero(mask)
        if is_frame(X):
            for position in columns.tolist():
                X.isetitem(position, self.X.iloc[:, position].array.take(taken))
        elif issparse(X):
            X = (X.multiply(~mask) + self.X[taken].multiply(mask)).tocsr()
        else:
            X[:, columns] = self.X[taken[:, None], columns]
        return X


@dataclass
class Provenance:
    basis: Basis
    share_seen: float
    rows: Array  # those that can be scored
    X: Matrix | None = None  # prepared for a forest's kernels
    oob_mask: Array | None = None
    stored: Array | None = None  # out-of-bag predictions that the model kept from its fit
    is_training_table: bool = False  # all of it, in its order

    def out_of_bag(self, model: BaseEstimator, rows: Array) -> Array:
        if self.stored is not None:
            return self.stored[rows]
        assert self.oob_mask is not None and self.X is not None
        row_mask = np.ascontiguousarray(mask_of_rows(self.oob_mask, rows))
        return model.ensemble_.predict(self.X[rows], model.n_jobs, row_mask)


def trace_rows(model: BaseEstimator, X: TableLike, truth: Array, held_out: bool) -> Provenance:
    fingerprints, rows = getattr(model, "row_fingerprints_", None), np.arange(len(truth))
    is_forest = isinstance(model, BaseForest)
    X = model.inputs_.prepare_float32(model, X) if is_forest or fingerprints is not None else None
    if fingerprints is None:
        return Provenance("held-out" if held_out else "possibly seen", np.nan, rows, X)
    hashes = hash_rows(X, truth)
    if is_forest and (bags := model.out_of_bag_rows(hashes)):
        return Provenance("out-of-bag", 1.0, bags[1], X, oob_mask=bags[0], is_training_table=True)
    stored = getattr(model, "oob_decision_function_", getattr(model, "oob_prediction_", None))
    if stored is not None and fingerprints.is_training_table(hashes):
        stored = stored.reshape(len(rows), -1)
        if (scored := np.isfinite(stored).all(axis=1)).any():
            return Provenance("out-of-bag", 1.0, rows[scored], X, stored=stored, is_training_table=True)
    seen = fingerprints.fraction_seen(hashes)
    if seen == 1:
        is_whole = fingerprints.is_training_table(hashes, model.seeds_ if is_forest else None)
        return Provenance("training", seen, rows, X, is_training_table=is_whole)
    if held_out or seen < _BY_CHANCE:
        return Provenance("held-out", seen, rows, X)
    return Provenance("possibly seen" if np.isnan(seen) else "partly seen", seen, rows, X)


def tied_table(predictor: Predictor, y: Array, weights: Array | None, groups: Tie, time: Tie) -> TiedTable:
    """The model's training table. Unless told otherwise, our own models hold out what they did in `fit`."""
    model = predictor.model
    if isinstance(model, ValidatedEstimator):
        groups, time = model.validation_.ties_for(len(y), groups, time)
    ties, targets = TableReader().ties(predictor.X, y, is_classifier(model), groups, time)
    ties.warn()
    return TiedTable(predictor.X, y, weights, ties, targets)


@expecting_new_labels()
def for_shuffling(refit: Refit, table: TiedTable) -> tuple[Predictor, Array, Provenance]:
    """The refitted model with the rows that it has not seen, their truth, and that they are new."""
    model = refit.model
    predictor = Predictor(model, _safe_indexing(table.X, refit.rows))
    X = model.inputs_.prepare_float32(model, predictor.X)
    seen = Provenance("cross-validated", 0.0, np.arange(len(refit.rows)), X)
    return predictor, encode_truth(model, table.y[refit.rows])[0], seen
