"""A saved model, and tables read as it needs them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from weald._base.fingerprints import hash_rows
from weald._base.metrics import Metric, Task, has_rare_class, metrics_for, score_each
from weald._base.validated import chosen_classes, positive_of
from weald._base.validation import Validation
from weald._columns.column import CATEGORY, NUMBER, PERCENT, TEXT, UNKNOWN_SPELLING, Column, Spelling
from weald._columns.encoding import check_fractions, encode_column
from weald._columns.errors import expecting_new_labels
from weald._columns.names import model_names
from weald._columns.schema import Schema
from weald._engine.buffers import Array
from weald._text import counted, listed
from weald.forest.importance import encode_truth
from weald.io.models import load_with_notes, save
from weald.io.novelty import Novelty
from weald.io.row_columns import NO_ROW_COLUMNS, RowColumns, RowValues
from weald.io.tables.base import ReadOptions, RowGroupRange
from weald.io.tables.reading import iter_table, read_row_groups, read_table
from weald.io.training import (
    Kinds,
    OptionError,
    TargetColumn,
    in_own_unit,
    kind_of_target,
    read_target,
    refuse_infinities,
)

Answer = Callable[[pd.DataFrame], dict[str, Any]]  # from rows to columns, by name
Notify = Callable[[str], None]

_SOME_SEEN = "the model was trained on part of this table"


class TableScores(NamedTuple):
    scores: dict[str, float]
    positive_class: Any = None  # of two
    rare_share: float | None = None  # that class's of the rows, if it is rare


@dataclass
class SavedModel:
    estimator: BaseEstimator
    target: str | None  # known if `weald fit` made the model
    target_spelling: Spelling = UNKNOWN_SPELLING
    validation: Validation | None = None  # of a namesake, whose rows `weald fit` found to be tied

    @classmethod
    def load(cls, path: Path, n_jobs: int = -1) -> "SavedModel":
        estimator, notes = load_with_notes(path)
        if not hasattr(estimator, "predict") or getattr(estimator, "n_outputs_", 1) != 1:
            raise ValueError(f"{path}: the command line needs a model that predicts one column.")
        unfitted = f"{path}: this model was saved before it was fitted."
        check_is_fitted(estimator, msg=unfitted.replace("%", "%%"))
        if hasattr(estimator, "n_jobs"):
            estimator.n_jobs = n_jobs
        spelling, validation = notes.get("target_spelling"), notes.get("validation")
        spelling = spelling if isinstance(spelling, Spelling) else UNKNOWN_SPELLING
        return cls(
            estimator,
            notes.get("target"),
            spelling,
            validation if isinstance(validation, Validation) else None,
        )

    def save(self, path: Path) -> None:
        notes: dict[str, object] = {"target": self.target}
        if self.target_spelling != UNKNOWN_SPELLING:
            notes["target_spelling"] = self.target_spelling
        if self.validation is not None:
            notes["validation"] = self.validation
        save(self.estimator, path, notes=notes)

    @property
    def task(self) -> Task:
        return "classification" if is_classifier(self.estimator) else "regression"

    @expecting_new_labels()
    def overlap(self, X: pd.DataFrame, y: Array) -> str | None:
        """In words, if these rows hold all training rows or are mostly such. A few may match by chance."""
        model, known = self.estimator, self.estimator.row_fingerprints_
        if known is None:
            return None
        hashes = hash_rows(model.inputs_.prepare_float32(model, X), encode_truth(model, y)[0])
        if known.are_all_among(hashes):
            return "the model was trained on this table" if known.fraction_seen(hashes) == 1 else _SOME_SEEN
        return _SOME_SEEN if known.fraction_seen(hashes) > 0.5 else None

    def _columns(self, path: Path, reading: ReadOptions, others: Mapping[str, str | Column]) -> Kinds:
        """The model's columns in order, by their names in the file. Unnamed ones go by position."""
        names = getattr(self.estimator, "feature_names_in_", None)
        if names is None:
            first = next(iter_table(path, kinds=dict.fromkeys(others, TEXT), **vars(reading)))
            names = [name for name in first.columns if name not in others]
            if (numbers := getattr(self.estimator, "non_string_names_", ())) and set(numbers) <= set(names):
                names = numbers
            if len(names) != self.estimator.n_features_in_:
                raise ValueError(
                    f"{path}: the model has no column names, so it needs a table of just its "
                    f"{counted(self.estimator.n_features_in_, 'column')} in order, but this has {len(names)}."
                )
        return dict(zip(names, (self._schema() or Schema.of_numbers(names)).columns, strict=True))

    def _schema(self) -> Schema | None:
        return self.estimator.inputs_ and self.estimator.inputs_.schema

    def _as_input(self, features: pd.DataFrame, path: Path, new: Novelty) -> pd.DataFrame:
        refuse_infinities(features, path)
        new.look_at(features, self.estimator.inputs_)
        return features.set_axis(list(model_names(self.estimator)), axis=1)

    def predictions(
        self, path: Path, reading: ReadOptions, ids: Sequence[str], answer: Answer
    ) -> Iterator[pa.Table]:
        """Piece by piece: the `ids` as written, and then the columns of the answer."""
        new = Novelty()
        yield from self.predict_rows(path, reading, ids, answer, None, new)
        new.warn()

    def predict_rows(
        self,
        path: Path,
        reading: ReadOptions,
        ids: Sequence[str],
        answer: Answer,
        part: RowGroupRange | None,
        new: Novelty,
    ) -> Iterator[pa.Table]:
        """`predictions` for a part of the table, or all of it. Adds to `new` in place of a warning."""

        def read(kinds: Kinds) -> Iterator[pd.DataFrame]:
            options = {"columns": [*inputs, *ids], "kinds": kinds, "keeps_empty_rows": True, **vars(reading)}
            return iter([read_row_groups(path, part, **options)]) if part else iter_table(path, **options)

        as_written: Kinds = dict.fromkeys(ids, TEXT)
        inputs = self._columns(path, reading, as_written)
        # An identifier that is also an input is needed both typed and as written.
        again = read(inputs | as_written) if inputs.keys() & ids else None
        for piece in read(as_written | inputs):
            texts = next(again) if again else piece
            columns = answer(self._as_input(piece[list(inputs)], path, new))
            if clash := columns.keys() & ids:
                raise OptionError("", "ids", f" {min(clash)}: the output has a column of that name already.")
            yield pa.table({name: pa.array(texts[name], pa.large_string()) for name in ids} | columns)

    @expecting_new_labels()
    def scores(
        self, X: pd.DataFrame, y: Array, weights: Array | None = None, others: Sequence[Metric] = ()
    ) -> TableScores:
        """By any `others`, and every metric of the task. An unseen class has probability 0."""
        model, (truth, classes) = self.estimator, encode_truth(self.estimator, y)
        if not classes:
            return TableScores(
                score_each([*others, *metrics_for(self.task)], truth, model.predict(X), weights)
            )
        proba, totals = model.predict_proba(X), np.bincount(truth, weights, len(classes))
        decided = chosen_classes(model, proba)
        proba = np.pad(proba, ((0, 0), (0, len(classes) - proba.shape[1])))
        positive = positive_of(model, classes, truth)
        is_rare = has_rare_class(totals, positive)
        metrics = [
            *(replace(each, positive=positive) for each in others),
            *metrics_for(self.task, positive, is_rare),
        ]
        scores = score_each(metrics, truth, proba, weights, decided)
        if positive is None:
            return TableScores(scores)
        return TableScores(scores, classes[positive], totals[positive] / totals.sum() if is_rare else None)

    def read_labelled(
        self,
        path: Path,
        target: str | None,
        reading: ReadOptions,
        note: Notify,
        row_columns: RowColumns = NO_ROW_COLUMNS,
    ) -> tuple[pd.DataFrame, Array, RowValues]:
        """The rows that have a target: features, true values in the model's spelling, and `row_columns`."""
        target = target or self.target
        if target is None:
            raise OptionError("The model file does not name its target. Pass ", "target")
        amounts = Column(target, NUMBER, spelling=self.target_spelling)
        target_kind: Kinds = {target: amounts if self.task == "regression" else kind_of_target(self.task)}
        kinds = self._columns(path, reading, row_columns.kinds | target_kind)
        if target in kinds:
            raise ValueError(f"{target!r} is one of the model's inputs, so it cannot be the target.")
        wanted = row_columns.kinds | kinds | target_kind
        table = read_table(path, columns=list(wanted), kinds=wanted, **vars(reading))
        column = read_target(table.pop(target), self.task, path, reading, kinds)
        if not column.present.all():
            note(f"Left out {counted(int((~column.present).sum()), 'row')} with no target.")
        y = column.values if self.task == "classification" else self._as_amounts(column, target)
        if self.task == "classification":
            y = self._as_classes(y, target, path, note)
        new = Novelty()
        X = self._as_input(table.loc[column.present, list(kinds)], path, new)
        new.warn()
        return X, y, row_columns.values(table[column.present], path)

    def _as_amounts(self, column: TargetColumn, target: str) -> Array:
        """In the unit that the model predicts."""
        trained = self.target_spelling
        if column.spelling.unit != PERCENT and trained.unit == PERCENT:
            check_fractions(Column(target, NUMBER, spelling=trained), pd.Series(column.values))
        return in_own_unit(column.values, trained)

    def _as_classes(self, labels: Array, target: str, path: Path, note: Notify) -> Array:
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
