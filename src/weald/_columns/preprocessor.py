"""The table as numbers of one scale, for models that add columns up or measure distances."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from weald._caching import cached_property
from weald._engine.buffers import Array, Matrix
from weald._engine.categories import read_codes
from weald._engine.predict import INFINITE_INPUT
from weald._engine.samples import spread_rows
from weald._rules import FLOATS, NONE, array
from weald._saving import Field, Saveable, require

NUMBER, _MISSING = -1, -2
_MOST_COLUMNS = 512
_MOST_CELLS = 2**27
_MOST_INDICATORS = 24  # of one column, for its most frequent categories
_INDICATOR_SCALE = (
    2.0  # two rows of different categories are then about as far apart as two of a numeric column
)
_FARTHEST = 100.0  # standard deviations; keeps every sum finite
_SAMPLED_ROWS = 2**14
_FEWEST_STEPS, _FEWEST_MISSING = 4, 5
_LEAST_SPREAD = 1e-4  # of the standard deviation


@dataclass(frozen=True, eq=False)
class Preprocessor(Saveable, saved_as="preprocessor"):
    """Each array has an entry for each column of the design matrix."""

    sources: Array  # columns of the table
    categories: Array  # the category that it indicates, -1 for a number, or -2 if it indicates NaN
    centres: Array
    scales: Array
    ranges: Array | None = None  # 2 x columns: the least and greatest entry in training

    saved_fields: ClassVar = {
        "columns": Field("sources", array("i")),
        "categories": Field("categories", array("i")),
        "centres": Field("centres", FLOATS),
        "scales": Field("scales", FLOATS),
        "ranges": Field("ranges", array("f", 2) | NONE, optional=True),
    }

    def check_fields(self) -> None:
        require(
            len(self) == len(self.categories) == len(self.centres) == len(self.scales), "a bad preprocessor"
        )
        require(self.ranges is None or self.ranges.shape == (2, len(self)), "a preprocessor has bad ranges")

    def check_columns(self, n_columns: int) -> None:
        require(0 <= self.sources.min() <= self.sources.max() < n_columns, "a preprocessor has bad columns")

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def are_flags(self) -> Array:
        """Of a robust one's entries: those that only ever hold 0 or 1, and were left at that scale."""
        assert self.ranges is not None
        return (self.scales == 1) & np.isclose(self.ranges[1] - self.ranges[0], 1)

    @cached_property
    def _indicators(self) -> tuple[Array, Array, Array]:
        indicators = np.flatnonzero(self.categories >= 0)
        return indicators, self.categories[indicators, None], np.flatnonzero(self.categories == _MISSING)

    def apply(self, X: Array) -> Array:
        """The design matrix, columns x rows, as float32. A missing number becomes the mean.

        A number beyond the training range is taken for the range's end, as a tree takes it.
        """
        columns = np.ascontiguousarray(X.T[self.sources], np.float32)
        if np.isinf(columns).any():
            raise ValueError(INFINITE_INPUT)
        indicators, codes, of_missing = self._indicators
        columns[of_missing] = np.isnan(columns[of_missing])
        columns[indicators] = columns[indicators] == codes
        with np.errstate(over="ignore"):
            columns -= self.centres[:, None]
            columns *= self.scales[:, None]
        columns[np.isnan(columns)] = 0
        if self.ranges is not None:
            return columns.clip(*self.ranges[..., None], out=columns)
        return columns.clip(-_FARTHEST, _FARTHEST, out=columns)


def _column_entries(values: Array, n_levels: int) -> list[tuple[int, float, float]]:
    """The category, centre and scale of each column that one of the table's turns into. None is constant."""
    if n_levels > 2:
        counts = np.bincount(read_codes(values, np.array(n_levels)), minlength=n_levels)
        fractions = counts[:n_levels] / len(values)
        frequent = np.argsort(-fractions, kind="stable")[:_MOST_INDICATORS]
        return [(code, fractions[code], _INDICATOR_SCALE) for code in frequent if 0 < fractions[code] < 1]
    known = values[~np.isnan(values)].astype(np.float64)
    if not len(known) or (spread := known.std()) < np.finfo(np.float32).tiny:
        return []
    is_flag = ((known == 0) | (known == 1)).all()  # standardising a rare flag would make outliers of its rows
    return [(NUMBER, known.mean(), _INDICATOR_SCALE if is_flag else 1 / spread)]


def _robust_entries(values: Array, n_levels: int) -> list[tuple[int, float, float]]:
    """Numbers go by their median and quartiles, and missing cells get an indicator."""
    entries, is_missing = _column_entries(values, n_levels), np.isnan(values)
    if entries and entries[0][0] == NUMBER and entries[0][2] != _INDICATOR_SCALE:
        lower, median, upper = np.quantile(values[~is_missing], [0.25, 0.5, 0.75]).tolist()
        deviation = 1 / entries[0][2]
        entries = [(NUMBER, median, 1 / max(upper - lower or 2 * deviation, _LEAST_SPREAD * deviation))]
    if _FEWEST_MISSING <= is_missing.sum() < len(values):
        entries.append((_MISSING, is_missing.mean(), _INDICATOR_SCALE))
    return [(kind, centre, 1.0 if scale == _INDICATOR_SCALE else scale) for kind, centre, scale in entries]


class UnsuitableTableError(ValueError):
    """A model cannot take a table. The message says why, as in "it is sparse"."""


class ConstantTableError(UnsuitableTableError):
    pass


def _runs_with_time(values: Array, order: Array) -> bool:
    """A smooth model would interpolate along such a column, which no row to come allows."""
    known = values[order][~np.isnan(values[order])]
    rises, falls = np.count_nonzero(known[1:] > known[:-1]), np.count_nonzero(known[1:] < known[:-1])
    return bool(min(rises, falls) == 0 and max(rises, falls) >= _FEWEST_STEPS)


def learn_preprocessor(
    X: Matrix, n_levels: Array | None, time: Array | None = None, robust: bool = False
) -> Preprocessor:
    """A `robust` one is for a network, and takes any dense table."""
    if not isinstance(X, np.ndarray):
        raise UnsuitableTableError("it is sparse")
    most = min(_MOST_COLUMNS, _MOST_CELLS // len(X))
    too_wide = UnsuitableTableError(f"with indicators for its categories, it has over {most} columns")
    if X.shape[1] > _MOST_COLUMNS and not robust:
        raise too_wide
    rows = spread_rows(len(X), _SAMPLED_ROWS)
    sample = X[rows].T
    entries = [
        (source, *entry)
        for source, values in enumerate(sample)
        for entry in (_robust_entries if robust else _column_entries)(
            values, 0 if n_levels is None else n_levels[source]
        )
    ]
    if time is not None:
        order = time[rows].argsort(kind="stable")
        clocks = {source for source, values in enumerate(sample) if _runs_with_time(values, order)}
        entries = [entry for entry in entries if entry[0] not in clocks] or entries
    if robust:
        entries = entries or [(0, _MISSING, 0.0, 1.0)]
    elif len(entries) > most:
        raise too_wide
    elif not entries:
        raise ConstantTableError("none of its columns varies")
    sources, categories, centres, scales = zip(*entries, strict=True)
    unbounded = Preprocessor(
        np.array(sources), np.array(categories), np.array(centres, "f4"), np.array(scales, "f4")
    )
    ends = unbounded.apply(np.stack([np.fmin.reduce(X), np.fmax.reduce(X)])).T
    is_number = unbounded.categories == NUMBER
    return replace(unbounded, ranges=np.where(is_number, ends, np.array([[-_FARTHEST], [_FARTHEST]], "f4")))
