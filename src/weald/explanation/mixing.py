"""Predicting rows that are put together from the cells of others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier

from weald._columns.errors import expecting_new_labels
from weald._columns.features.word_scores import Words, count_words
from weald._columns.inference import as_frame
from weald._columns.inputs import TableLike
from weald._columns.names import in_model_order, model_names
from weald._engine.buffers import Array, Matrix
from weald._kernels.words import HASHES


def makes_features(model: BaseEstimator) -> bool:
    """Our own models and the members of a deep forest do. They predict from numbers and words."""
    return hasattr(model, "predict_rows")


@expecting_new_labels()
def ask(model: BaseEstimator, X: TableLike) -> Array:
    """Rows x classes, or rows x outputs."""
    predictions = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.asarray(predictions, np.float64).reshape(X.shape[0], -1)


def by_column(words: Words) -> list[sparse.csr_array]:
    return [] if words is None else [words[:, at : at + HASHES] for at in range(0, words.shape[1], HASHES)]


@dataclass(frozen=True)
class ReadTable:
    """A table that a model has read once, so that mixing its rows costs no more reading."""

    model: BaseEstimator
    cells: Matrix  # numbers, if the model has `inputs_`
    words: list[sparse.csr_array]  # of each column that has any

    @classmethod
    def of(cls, model: BaseEstimator, X: TableLike) -> "ReadTable":
        if (inputs := model.inputs_) is None:
            return cls(
                model, X.tocsr() if sparse.issparse(X) else as_frame(in_model_order(model, X)).to_numpy(), []
            )
        numbers, words = inputs.read(model, X)
        return cls(model, numbers.tocsr() if sparse.issparse(numbers) else numbers, by_column(words))

    @classmethod
    def of_numbers(cls, model: BaseEstimator, numbers: Array) -> "ReadTable":
        """A label brings its words, and free text is empty."""
        words = []
        for at in model.inputs_.text_columns:
            labels = dict(enumerate(model.inputs_.columns[at].levels))
            words.append(count_words([[labels.get(code, "") for code in numbers[:, at].tolist()]]))
        return cls(model, numbers, words)

    def __len__(self) -> int:
        return int(self.cells.shape[0])

    @property
    def text_columns(self) -> list[int]:
        return self.model.inputs_.text_columns if self.words else []

    def take(self, rows: Array) -> "ReadTable":
        """These rows, dense."""
        cells = self.cells[rows]
        dense = cells if isinstance(cells, np.ndarray) else cells.toarray()
        return ReadTable(self.model, dense, [each[rows] for each in self.words])

    def above(self, other: "ReadTable") -> "ReadTable":
        words = [sparse.vstack(pair, format="csr") for pair in zip(self.words, other.words, strict=True)]
        return ReadTable(self.model, np.concatenate([self.cells, other.cells]), words)

    def for_model(self) -> tuple[Matrix, Words]:
        """As `predict_rows` takes them."""
        words = sparse.hstack(self.words, format="csr") if self.words else None
        return self.model.inputs_.table_of(self.model, self.cells), words

    def mixed(self, sources: Array) -> "ReadTable":
        """`sources` is new rows x columns: the row that each cell comes from."""
        words = [each[sources[:, at]] for at, each in zip(self.text_columns, self.words, strict=True)]
        return ReadTable(self.model, np.take_along_axis(self.cells, sources, axis=0), words)

    def predict(self) -> Array:
        model = self.model
        if makes_features(model):
            return model.predict_rows(*self.for_model(), model.n_jobs)
        if model.inputs_ is not None:
            return model.ensemble_.predict(self.for_model()[0], getattr(model, "n_jobs", 1))
        is_named = hasattr(model, "feature_names_in_")
        return ask(model, pd.DataFrame(self.cells, columns=model_names(model)) if is_named else self.cells)
