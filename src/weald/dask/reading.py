"""What boosted trees learn of a partitioned table's columns and ties, as a local fit would."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from weald._base.estimators import regression_targets
from weald._base.ties import Tie, Ties, find_ties
from weald._columns.encoding import encode_column
from weald._columns.errors import TableWarning, expecting_new_labels
from weald._columns.features.text import is_free_text
from weald._columns.forgetting import LabelCounts, with_forgettable_labels, with_labels, without_column
from weald._columns.inference import as_frame
from weald._columns.inputs import encode_labels, learn_inputs
from weald._columns.names import is_named_as_subject, model_names
from weald._columns.schema import Schema
from weald._engine.binning import SAMPLED_ROWS
from weald._engine.buffers import Array
from weald._engine.categories import read_codes
from weald._engine.samples import spread_rows
from weald._engine.targets import Targets
from weald._text import listed
from weald.boosting.estimators import BaseBoostedTrees
from weald.dask.partitions import MAX_LEVELS, Part, TableSummary, class_numbers, joined_parts
from weald.dask.table import PartitionedTable


def targets_of(model: BaseBoostedTrees, y: Array) -> Targets:
    if is_classifier(model):
        return Targets.classes(class_numbers(model.classes_, y), len(model.classes_))
    return regression_targets(y)


@dataclass(frozen=True)
class TiedBy:
    """Each is a column's position, "beside" for the values of a `Part`, or None."""

    groups: int | str | None = None
    time: int | str | None = None

    def cells(self, part: Part) -> tuple[Any, Any]:
        def of(source: int | str | None, beside: Any) -> Any:
            return (
                None if source is None else beside if source == "beside" else as_frame(part.X).iloc[:, source]
            )

        return of(self.groups, part.groups), of(self.time, part.time)


def group_hashes(cells: Any, first_row: int) -> Array:
    """The same whatever type a partition has given them. A row without a group is one of its own."""
    numbers, distinct = pd.factorize(cells)
    values = np.asarray(distinct)
    if values.dtype.kind == "f" and (values % 1 == 0).all():
        values = values.astype(np.int64)
    hashes = np.append(
        pd.util.hash_array(values.astype(np.int64) if values.dtype.kind in "iu" else values), np.uint64(0)
    )
    return np.where(numbers < 0, first_row + np.arange(len(numbers)), hashes[numbers].view(np.int64))


def learn_columns(
    model: BaseBoostedTrees, table: PartitionedTable, found: TableSummary, groups: Tie, time: Tie
) -> tuple[Part, Ties, TiedBy]:
    """Teach an unfitted model its columns and classes. Gives a sample of the rows, and their ties."""
    _, model.inputs_ = learn_inputs(model, found.table(), model.categorical_features)
    if is_classifier(model):
        model.classes_ = encode_labels(found.labels.repeat(2))[0]  # or they would look like amounts
    else:
        model.n_outputs_ = 1
    sample = joined_parts(table.take(spread_rows(len(table), SAMPLED_ROWS)))
    ties, tied_by = _find_ties(model, table, sample, groups, time)
    frame, unused = as_frame(sample.X), [] if ties.identifier is None else [ties.identifier]

    def holds_words(at: int) -> bool:
        return model.made_features and not found.declared[at] and is_free_text(frame.iloc[:, at])

    texts = [
        at
        for at, column in enumerate(model.inputs_.columns)
        if at not in unused and (len(column.levels) > MAX_LEVELS or holds_words(at))
    ]
    if texts:
        names = listed(repr(model.inputs_.columns[at].name) for at in texts)
        if len(texts) == frame.shape[1]:
            raise ValueError(f"A fit from partitions leaves out free text, but X has only that: {names}.")
        warnings.warn(
            f"A fit from partitions leaves out free text and identifiers: {names}.",
            TableWarning,
            stacklevel=4,
        )
    for at in unused + texts:
        _, model.inputs_ = without_column(
            np.zeros((1, frame.shape[1])), model.inputs_, model_names(model), at
        )
    _forget_one_off_labels(model, table, tied_by)
    return sample, ties, tied_by


@expecting_new_labels()
def _find_ties(
    model: BaseBoostedTrees, table: PartitionedTable, sample: Part, groups: Tie, time: Tie
) -> tuple[Ties, TiedBy]:
    """In the sample. A customer's rows may seldom meet in it, so a telling name is followed up."""
    columns = (model.inputs_.schema or Schema.of_numbers(model_names(model))).columns
    names = [column.name for column in columns]

    def among(rows: Part, groups: Tie, time: Tie) -> Ties:
        numbers, targets = model.inputs_.prepare_float32(model, rows.X), targets_of(model, rows.y)
        ties = find_ties(rows.X, numbers, columns, targets, groups, time, looks_for_copies=False)
        return ties if ties.sole_difference is None else Ties()

    given = groups if sample.groups is None else False, time if sample.time is None else sample.time
    ties = among(sample, *given)
    if given[0] is None and len(table) > len(sample.y):
        for at in (at for at, name in enumerate(names) if is_named_as_subject(name)):
            if ties.are_none and (rows := _some_whole_groups(table, at)) is not None:
                ties = among(rows, None, False)
    of_groups, of_time = (
        None if name is None else names.index(name) for name in (ties.group_column, ties.time_column)
    )
    if sample.groups is not None:
        ties = replace(ties, groups=np.zeros(1, int))
    return ties, TiedBy(
        of_groups if sample.groups is None else "beside", of_time if sample.time is None else "beside"
    )


def _some_whole_groups(table: PartitionedTable, column: int) -> Part | None:
    """The rows whose value in a column has a low hash, unless they are too many or none."""
    fraction = min(SAMPLED_ROWS / len(table), 0.5)

    def with_low_hash(part: Part, first_row: int) -> Array:
        hashes = group_hashes(as_frame(part.X).iloc[:, column], first_row)
        return first_row + np.flatnonzero((hashes < 0) & (hashes >= -fraction * 2.0**64))

    most = 4 * SAMPLED_ROWS
    rows = table.reduce(
        table.lazily(with_low_hash, table.first_rows), lambda *two: np.concatenate(two)[:most]
    )
    return joined_parts(table.take(rows)) if 0 < len(rows) < most else None


def _forget_one_off_labels(model: BaseBoostedTrees, table: PartitionedTable, tied_by: TiedBy) -> None:
    if not (sizes := with_forgettable_labels(model.inputs_)):
        return

    def count(part: Part, first_row: int) -> list[LabelCounts]:
        frame, cells = as_frame(part.X), tied_by.cells(part)[0]
        groups = None if cells is None else group_hashes(cells, first_row)
        codes = {at: encode_column(model.inputs_.columns[at], frame.iloc[:, at]) for at in sizes}
        return [
            LabelCounts.of(read_codes(codes[at], np.array(size)), size, groups) for at, size in sizes.items()
        ]

    counts = table.reduce(
        table.lazily(count, table.first_rows), lambda one, other: list(map(LabelCounts.joined, one, other))
    )
    model.inputs_ = with_labels(
        model.inputs_, {at: each.recur() for at, each in zip(sizes, counts, strict=True)}
    )
