"""Agreeing on columns and classes across partitions.

Each column is boiled down to a few witnesses: values from which an ordinary fit learns the same kind, levels
and scaling as from them all. So the rules for those stand in one place, whatever the size of the table.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from weald._columns.frames import as_frame, declared_categorical
from weald._columns.inputs import check_target
from weald._columns.labels import MAX_CLASSES
from weald._columns.scaling import are_narrow
from weald._engine.buffers import Array
from weald.dask.parcels import Parcel
from weald.dask.partitions import Part, lazily

MAX_LEVELS = 1_000_000  # every tree stores its own order of them
_NUMBERS_KEPT = 2**11  # in a range narrow enough for scaling, some of so many values must merge
_MERGED_AT_ONCE = 8


@dataclass
class Survey:
    sizes: list[int]  # of the partitions
    columns: list[pd.Series]  # the witnesses; none if there are no rows
    declared: Array  # by column: is it among `categorical_features`?
    labels: Array  # the distinct classes, or one amount
    is_frame: bool

    def table(self) -> Any:
        """The witnesses side by side, as the kind of table that the partitions are."""
        rows = np.arange(max(map(len, self.columns)))
        frame = pd.concat([each.iloc[rows % len(each)].set_axis(rows) for each in self.columns], axis=1)
        return frame if self.is_frame else frame.to_numpy()


def survey(parts: list[Any], forest: Any) -> Any:
    """A delayed `Survey`. `forest` stands for a `Parcel`."""
    surveys = [lazily(_survey, part, forest) for part in parts]
    while len(surveys) > 1:
        firsts = range(0, len(surveys), _MERGED_AT_ONCE)
        surveys = [lazily(_merge, *surveys[first : first + _MERGED_AT_ONCE]) for first in firsts]
    return surveys[0]


def _survey(part: Part, parcel: Parcel) -> Survey:
    forest, is_frame = parcel.content, hasattr(part.X, "columns")
    if not len(part.y):
        return Survey([0], [], np.empty(0, bool), part.y, is_frame)
    frame, y = as_frame(part.X), check_target(forest, part.y, part.X)
    declared = declared_categorical(frame, forest.categorical_features, named=is_frame)
    columns = [_witnesses(values, each) for (_, values), each in zip(frame.items(), declared, strict=True)]
    return Survey([len(y)], columns, declared, _distinct(y if is_classifier(forest) else y[:1]), is_frame)


def _distinct(labels: Array) -> Array:
    """One more than the limit is enough for the fit to refuse them."""
    return pd.unique(labels)[: MAX_CLASSES + 1].astype(labels.dtype)


def _witnesses(values: pd.Series, declared: bool) -> pd.Series:
    values = values.reset_index(drop=True)
    if declared or values.dtype.kind not in "biufmM":
        return values.drop_duplicates().iloc[: MAX_LEVELS + 2].copy()
    some = values.iloc[: 2 * _NUMBERS_KEPT].dropna()
    if values.dtype.kind in "iuf" and len(some):  # a few rows show that most columns need no scaling
        ends = some.iloc[[some.argmin(), some.argmax()]]
        with np.errstate(all="ignore"):
            if not are_narrow(*ends.to_numpy(np.float64)):
                return ends
    if not (present := values.notna()).any():
        return values.iloc[:1].copy()
    some = some.drop_duplicates()
    some = some if len(some) >= _NUMBERS_KEPT else values.drop_duplicates()
    return values.iloc[np.r_[values.argmin(), values.argmax(), present.argmin(), some.index[:_NUMBERS_KEPT]]]


def _merge(*surveys: Survey) -> Survey:
    sizes = [size for each in surveys for size in each.sizes]
    filled = [each for each in surveys if each.columns] or [surveys[0]]
    first = filled[0]
    names = [column.name for column in first.columns]
    for each in filled:
        if (others := [column.name for column in each.columns]) != names:
            raise ValueError(f"One partition has the columns {names}, and another {others}.")
    declared = np.any([each.declared for each in filled], axis=0)
    columns = [_witnesses(_joined([each.columns[i] for each in filled]), d) for i, d in enumerate(declared)]
    kinds = {each.labels.dtype.kind in "OUS" for each in filled}  # NumPy would make text of the numbers
    labels = np.concatenate([each.labels for each in filled], dtype=object if len(kinds) > 1 else None)
    return Survey(sizes, columns, declared, _distinct(labels), first.is_frame)


def _joined(columns: list[pd.Series]) -> pd.Series:
    """pandas would forget that a column is categorical where partitions know different categories."""
    columns = [column for column in columns if column.notna().any()] or columns[:1]
    dtypes = [column.dtype for column in columns if isinstance(column.dtype, pd.CategoricalDtype)]
    joined = pd.concat(columns)
    if not dtypes or isinstance(joined.dtype, pd.CategoricalDtype):
        return joined
    if any(dtype.ordered for dtype in dtypes):
        raise ValueError(f"Column {joined.name!r} is ordered, but its partitions have different categories.")
    return joined.astype("category")
