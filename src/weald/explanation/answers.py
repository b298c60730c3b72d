"""What is said of each row of a table: its prediction and, if asked, how sure that is and why."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, is_classifier

from weald._base.validated import chosen_classes
from weald._columns.errors import expecting_new_labels
from weald._engine.buffers import Array
from weald.boosting.intervals import IntervalRegressor
from weald.explanation.reasons import shap_values

_CELLS_AT_ONCE = 2**22  # of SHAP values


@dataclass(frozen=True)
class Answers:
    """From rows to the columns of `weald predict`."""

    model: BaseEstimator
    with_proba: bool = False
    coverage: float | None = None
    n_reasons: int = 0

    def __post_init__(self) -> None:
        if self.coverage is None:
            return
        if not isinstance(self.model, IntervalRegressor):
            raise ValueError("Intervals are for regression, with the model deep or boosted.")
        self.model.checked_intervals(self.coverage)

    @expecting_new_labels()
    def __call__(self, X: pd.DataFrame) -> dict[str, Any]:
        model, chosen = self.model, np.zeros(len(X), np.intp)
        if is_classifier(model) and (self.with_proba or self.n_reasons):
            proba = model.predict_proba(X)
            chosen = chosen_classes(model, proba)
            columns = {"prediction": model.classes_[chosen]}
            if self.with_proba:
                columns |= {f"proba_{label}": own for label, own in zip(model.classes_, proba.T, strict=True)}
        elif self.coverage is None:
            columns = {"prediction": model.predict(X)}
        else:
            predictions, (lower, upper) = model.predict(X), model.predict_interval(X, self.coverage).T
            columns = {"prediction": predictions, "lower": lower, "upper": upper}
        return columns | self._reasons(X, chosen) if self.n_reasons else columns

    def _reasons(self, X: pd.DataFrame, chosen: Array) -> dict[str, Any]:
        """Each row's columns of the largest SHAP values, towards its predicted class."""
        step = max(_CELLS_AT_ONCE // (X.shape[1] * len(getattr(self.model, "classes_", [0]))), 2)
        blocks = np.array_split(np.arange(len(X)), max(len(X) // step, 1))
        values = np.concatenate(
            [shap_values(self.model, X.iloc[rows]).towards(chosen[rows]) for rows in blocks]
        )
        cells = pa.concat_arrays(
            [pa.array(_as_text(own), pa.string(), from_pandas=True) for _, own in X.items()]
        )
        names, rows, columns = pa.array(map(str, X.columns), pa.string()), np.arange(len(X)), {}
        for rank, own in enumerate(np.argsort(-np.abs(values), axis=1, kind="stable").T[: self.n_reasons], 1):
            columns[f"reason_{rank}"] = names.take(own)
            columns[f"reason_{rank}_value"] = cells.take(own * len(X) + rows)
            columns[f"reason_{rank}_shap"] = values[rows, own]
        return columns


def _as_text(cells: pd.Series) -> Array:
    texts = cells.astype(str)
    return (
        (texts.str.removesuffix(".0") if cells.dtype.kind == "f" else texts)
        .where(cells.notna())
        .to_numpy(object)
    )
