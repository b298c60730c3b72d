"""A saved model, and tables read as it needs them."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from weald._columns.encoding import encode_column
from weald._columns.schema import CATEGORY, NUMBER, Column, Schema
from weald._engine.buffers import Array
from weald.cli.console import counted, listed, note
from weald.cli.options import Reading
from weald.cli.targets import kind_of_target, understand_target
from weald.cli.training import fingerprint, refuse_infinities
from weald.io.models import load_with_notes
from weald.io.tables import TEXT, iter_table, read_table


@dataclass
class SavedModel:
    estimator: Any
    target: str | None  # known if `weald fit` made the model, like the next
    table: int | None  # the fingerprint of the training file

    @classmethod
    def load(cls, path: Path, n_jobs: int = -1) -> "SavedModel":
        estimator, notes = load_with_notes(path)
        if not hasattr(estimator, "predict") or getattr(estimator, "n_outputs_", 1) != 1:
            raise ValueError(f"{path}: the command line needs a model that predicts one column.")
        check_is_fitted(
            estimator, msg=f"{path}: this model was saved before it was fitted.".replace("%", "%%")
        )
        for part in _parts(estimator):
            if hasattr(part, "n_jobs"):
                part.n_jobs = n_jobs
        return cls(estimator, notes.get("target"), notes.get("table"))

    @property
    def task(self) -> Any:
        return "classification" if is_classifier(self.estimator) else "regression"

    def was_trained_on(self, path: Path) -> bool:
        return self.table is not None and self.table == fingerprint(path)

    def kinds(self, path: Path, reading: Reading, others: Mapping[str, str]) -> dict[str, str]:
        """The model's columns in order, with the kinds they had in training. Unnamed ones go by position."""
        names = getattr(self.estimator, "feature_names_in_", None)
        if names is None:
            first = next(iter_table(path, kinds=dict.fromkeys(others, TEXT), **vars(reading)))
            names = [name for name in first.columns if name not in others]
            if len(names) != self.estimator.n_features_in_:
                raise ValueError(
                    f"{path}: the model has no column names, so it needs a table of just its "
                    f"{counted(self.estimator.n_features_in_, 'column')} in order, but this has {len(names)}."
                )
        schema = self._schema()
        kinds = [column.kind for column in schema.columns] if schema else [NUMBER] * len(names)
        return dict(zip(names, kinds, strict=True))

    def _schema(self) -> Schema | None:
        inputs = (part._inputs for part in _parts(self.estimator) if hasattr(part, "_inputs"))
        return getattr(next(inputs, None), "schema", None)

    def as_input(
        self, features: pd.DataFrame, path: Path, warn: Callable[[str], None] = warnings.warn
    ) -> Any:
        refuse_infinities(features, path)
        self._warn_of_new_labels(features, warn)
        named = hasattr(self.estimator, "feature_names_in_")
        return features if named else features.set_axis(range(features.shape[1]), axis=1)

    def _warn_of_new_labels(self, features: pd.DataFrame, warn: Callable[[str], None]) -> None:
        schema = self._schema()
        for column, (name, cells) in zip(schema.columns if schema else (), features.items(), strict=False):
            if column.levels and np.isnan(encode_column(column, cells.drop_duplicates().dropna())).any():
                warn(f"Column {name!r} has labels that the model never saw. They count as missing.")

    def read_labelled(self, path: Path, target: str | None, reading: Reading) -> tuple[Any, Array]:
        """The rows that have a target: their features, and their true values in the model's spelling."""
        target = target or self.target
        if target is None:
            raise ValueError("The model file does not name its target. Pass --target.")
        wanted = {target: kind_of_target(self.task)}
        kinds = self.kinds(path, reading, wanted)
        if target in kinds:
            raise ValueError(f"{target!r} is one of the model's inputs, so it cannot be the target.")
        table = read_table(path, columns=[*kinds, target], kinds=kinds | wanted, **vars(reading))
        column = understand_target(table.pop(target), self.task, path, reading)
        if not column.present.all():
            note(f"Left out {counted(int((~column.present).sum()), 'row')} with no target.")
        y = column.values if self.task == "regression" else self._as_classes(column.values, target, path)
        return self.as_input(table[column.present], path), y

    def _as_classes(self, labels: Array, target: str, path: Path) -> Array:
        """Labels that the model never saw stay as they are."""
        classes = self.estimator.classes_
        levels = [str(label) if isinstance(label, bool) else label for label in classes.tolist()]
        codes = encode_column(Column(target, CATEGORY, tuple(levels)), pd.Series(labels))
        unseen = np.isnan(codes)
        if not unseen.any():
            return classes[codes.astype(np.intp)]
        found = f"{path}: {target!r} holds {listed(map(repr, pd.unique(labels[unseen]).tolist()))}"
        if unseen.all():
            raise ValueError(f"{found}, but the model predicts {listed(map(repr, levels))}.")
        note(f"{found}, which the model never saw. Those {counted(unseen.sum(), 'row')} count as errors.")
        labels = labels.astype(object)
        labels[~unseen] = classes[codes[~unseen].astype(np.intp)]
        return labels


def _parts(estimator: Any) -> Iterator[Any]:
    """An estimator, and the fitted ones that it is built around."""
    yield estimator
    for part in vars(estimator).values():
        if isinstance(part, BaseEstimator) and hasattr(part, "n_features_in_"):
            yield from _parts(part)
