"""Asking any model about a table's rows, as they are or with some cells taken from other rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import is_classifier

from weald._columns.encoding import encode_column
from weald._columns.frames import as_frame, is_frame
from weald._columns.inference import learn_column
from weald._columns.schema import DATE, Column
from weald._engine.buffers import Array


class Probe:
    """Cells only move between rows, so the model always gets a table of the kind that the user gave."""

    def __init__(self, model: Any, X: Any) -> None:
        self.model = model
        self._schema = getattr(getattr(model, "_inputs", None), "schema", None)
        if is_frame(X):
            self.X = self._with_real_dates(as_frame(X))
        else:
            self.X = X.tocsr() if issparse(X) else as_frame(X).to_numpy()
        self.n_rows, self.n_columns = self.X.shape

    def _with_real_dates(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Only the whole column may show whether 03/04/2024 puts the day first."""
        frame = frame.copy(deep=False)
        for position, column in enumerate(self._schema.columns[: frame.shape[1]] if self._schema else ()):
            cells = frame.iloc[:, position]
            if column.kind == DATE and cells.dtype.kind != "M" and column.name == str(cells.name):
                frame.isetitem(position, moments(column, encode_column(column, cells)).array)
        return frame

    def rows(self, rows: Array) -> Any:
        return self.X.iloc[rows] if is_frame(self.X) else self.X[rows]

    def column(self, position: int) -> tuple[Column, Array]:
        """How the model reads a column, and the numbers that it becomes."""
        alone = self.X.iloc[:, [position]] if is_frame(self.X) else self.X[:, [position]]
        cells = as_frame(alone).iloc[:, 0]
        if self._schema:
            column = self._schema.columns[position]
        else:
            column = learn_column(str(cells.name), cells, declared=False, parse_text=True)
        return column, encode_column(column, cells)

    def predict(self, rows: Array) -> Array:
        """Rows x classes, or rows x 1."""
        return self._ask(self.rows(rows))

    def predict_borrowing(self, rows: Array, columns: Sequence[int], lenders: Array) -> Array:
        """Repeats x rows x width. `lenders` is repeats x rows: where the rows' `columns` come from."""
        X, taken = self.rows(np.tile(rows, len(lenders))), lenders.ravel()
        if is_frame(X):
            for position in columns:
                X.isetitem(position, self.X.iloc[:, position].array.take(taken))
        elif issparse(X):
            swapped = np.isin(np.arange(self.n_columns), columns)
            X = (X.multiply(~swapped) + self.X[taken].multiply(swapped)).tocsr()
        else:
            X[:, columns] = self.X[taken[:, None], columns]
        return self._ask(X).reshape(*lenders.shape, -1)

    def _ask(self, X: Any) -> Array:
        answers = self.model.predict_proba(X) if is_classifier(self.model) else self.model.predict(X)
        return np.asarray(answers, np.float64).reshape(X.shape[0], -1)


def moments(column: Column, counts: Array) -> pd.DatetimeIndex:
    """The dates that a date column's numbers stand for."""
    dates = pd.DatetimeIndex(pd.to_datetime(counts, unit=column.unit))
    return dates if column.zone is None else dates.tz_localize("UTC").tz_convert(column.zone)


def sample(random: np.random.RandomState, rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else np.sort(random.permutation(rows)[:most])
