"""Looking through a table's columns for an identifier whose rows go together, and a date that they run along.

"Going together" is measured on pairs of rows, as the part of the squared distance between two rows that is
gone when they belong together: 0 for independent rows, and 1 for equal ones. Numbers count by their ranks.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from weald._base.fingerprints import hash_cells
from weald._caching import cached_property
from weald._columns.column import CATEGORY, DATE, NUMBER, Column
from weald._columns.names import is_named_as_identifier, is_named_as_subject, is_named_as_time
from weald._engine.buffers import Array
from weald._engine.samples import spread_rows
from weald._engine.targets import Targets

_FEWEST_ROWS = 40
_SAMPLED_ROWS = 2**12
_ROWS_FOR_PAIRS = 40  # times the root of the table's size: a sample that still holds 800 pairs of twins
_MOST_COLUMNS = 48  # that are compared, and that are tried without a telling name
_FEWEST_GROUPS, _FEWEST_UNNAMED_GROUPS = 8, 30
_MOST_IN_ONE_GROUP = 0.05  # of the rows, for a column without a telling name
_FEWEST_PAIRED = 0.1  # of the rows, in the whole table
# Rows in a group. Where each value has many, as a store or a product does, new rows will have the same ones.
_TINY_GROUP, _SMALL_GROUP = 8, 12
_FEWEST_OTHER_COLUMNS = 3
_CLEAR, _HALF, _STRONG, _FIXED = 0.3, 0.5, 0.7, 0.98
_STANDARD_ERRORS = 4.0
_FEWEST_MOMENTS = 5
_IN_ORDER = _NEARLY_ALL = 0.9
_MOST_DIFFERENCES = 256  # columns
_FAR_APART = 0.03  # of the rows, in the order of time

Pairs = tuple[Array, Array]


class Sample:
    """Some distinct rows of a table, and how alike pairs of them are."""

    def __init__(self, X: Array, columns: Sequence[Column], targets: Targets, distinct: Array) -> None:
        most = max(_SAMPLED_ROWS, int(_ROWS_FOR_PAIRS * len(distinct) ** 0.5))
        self.random = np.random.default_rng(0)
        self.rows = self.random.permutation(distinct[spread_rows(len(distinct), most)])
        self.fraction = len(self.rows) / len(distinct)
        self._X, self._columns, self._targets = X, columns, targets

    def table(self) -> Array:
        return self._X[self.rows]

    def values(self, position: int) -> Array:
        return self._X[self.rows, position]

    @cached_property
    def _target(self) -> Array:
        values = self._targets.values[self.rows, 0]
        return values if self._targets.n_classes else rankdata(values)

    def target_tie(self, together: Pairs, apart: Pairs) -> float:
        """0 unless it is beyond chance."""
        near, far = (
            _distances(self._target, bool(self._targets.n_classes), each) for each in (together, apart)
        )
        error = np.sqrt(far.var() * (1 / len(near) + 1 / len(far)))
        return 1 - near.mean() / far.mean() if far.mean() - near.mean() > _STANDARD_ERRORS * error else 0.0

    @cached_property
    def _compared(self) -> dict[int, Array]:
        found = {}
        for position in spread_rows(len(self._columns), _MOST_COLUMNS).tolist():
            values = np.nan_to_num(self.values(position), nan=-np.inf)
            found[position] = values if self._columns[position].kind == CATEGORY else rankdata(values)
        return found

    def column_tie(self, together: Pairs, apart: Pairs, but: int) -> float:
        """The mean over the other columns that vary."""
        ties = []
        for position, values in self._compared.items():
            are_labels = self._columns[position].kind == CATEGORY
            near, far = (_distances(values, are_labels, each).mean() for each in (together, apart))
            if far and position != but:
                ties.append(1 - near / far)
        return float(np.mean(ties)) if ties else 0.0


def _distances(values: Array, are_labels: bool, pairs: Pairs) -> Array:
    first, second = values[pairs[0]], values[pairs[1]]
    return (first != second).astype(np.float64) if are_labels else (first - second) ** 2


def has_telling_name(column: Column) -> bool:
    return is_named_as_identifier(column.name) or is_named_as_subject(column.name)


def find_group_column(sample: Sample, columns: Sequence[Column], must_fix_target: bool) -> int | None:
    """The position of the column whose equal values tie rows most clearly, if any does.

    A name such as `patient_id` is evidence, so such a column needs less from its rows. A column that merely
    predicts the target, as a job title does a salary, is a category: its rows differ in the other columns.
    """
    if len(sample.rows) < _FEWEST_ROWS:
        return None
    usable = [i for i, column in enumerate(columns) if column.kind in (NUMBER, CATEGORY)]
    named = [i for i in usable if has_telling_name(columns[i])]
    others = [usable[i] for i in spread_rows(len(usable), _MOST_COLUMNS) if usable[i] not in named]
    for candidates, is_named in ((named[:_MOST_COLUMNS], True), (others, False)):
        found = [(_tie_by(sample, i, columns[i], is_named, must_fix_target), i) for i in candidates]
        if tied := [(rank, -i) for rank, i in found if rank]:
            return -max(tied)[1]
    return None


def _tie_by(
    sample: Sample, position: int, column: Column, is_named: bool, must_fix_target: bool
) -> tuple[float, ...]:
    """Empty if the column ties no rows. Else what ranks it among those that do."""
    values = sample.values(position)
    known = np.flatnonzero(~np.isnan(values))
    if len(known) < _FEWEST_ROWS:
        return ()
    steps = np.diff(np.sort(values[known])) != 0
    sizes = np.diff(np.flatnonzero(np.r_[True, steps, True]))
    if len(sizes) < (_FEWEST_GROUPS if is_named else _FEWEST_UNNAMED_GROUPS):
        return ()
    too_few = len(known) - len(sizes) < _FEWEST_PAIRED * sample.fraction * len(values)
    if too_few or (not is_named and sizes.max() > _MOST_IN_ONE_GROUP * len(values)):
        return ()
    order = known[values[known].argsort(kind="stable")]
    paired = np.flatnonzero(~steps)
    together = order[paired], order[paired + 1]
    if is_named or column.kind == CATEGORY:
        partners = sample.random.permutation(order)[paired]
    else:  # an amount may predict the target, but then so do the amounts next to it
        ends = sizes.cumsum().repeat(sizes)[paired]
        partners = order[np.where(ends < len(order), ends, ends - sizes[-1] - 1)]
    apart = together[0], partners
    of_target = sample.target_tie(together, apart)
    if not of_target or (must_fix_target and of_target < _FIXED):
        return ()
    if not is_named and of_target < _STRONG:
        return ()
    of_columns = sample.column_tie(together, apart, but=position)
    is_fixed, size = of_target >= _FIXED, 1 + (len(known) / len(sizes) - 1) / sample.fraction
    if is_named_as_subject(column.name):
        is_tied = of_target >= _STRONG or of_columns >= _CLEAR
    elif is_named and is_fixed:
        is_tied = of_columns >= _CLEAR or size <= _TINY_GROUP
    else:
        needed = _CLEAR if is_fixed else _HALF if is_named else _STRONG
        is_tied = size <= _SMALL_GROUP and min(of_target, of_columns) >= needed
    return (round(of_target + of_columns, 1), column.kind == CATEGORY, len(sizes)) if is_tied else ()


def find_sole_difference(sample: Sample, columns: Sequence[Column]) -> int | None:
    """The position of a column without which many rows are copies, such as their number or their source."""
    if len(sample.rows) < _FEWEST_ROWS or not _FEWEST_OTHER_COLUMNS < len(columns) <= _MOST_DIFFERENCES:
        return None
    cells = hash_cells(sample.table())
    others = cells.sum(axis=1) - cells.T
    n_equal = (np.diff(np.sort(others, axis=1), axis=1) == 0).sum(axis=1)
    position = int(n_equal.argmax())
    fraction = n_equal[position] / len(sample.rows)
    if not _CLEAR * sample.fraction <= fraction <= 1 - 1 / _TINY_GROUP:
        return None
    order = others[position].argsort(kind="stable")
    paired = np.flatnonzero(np.diff(others[position][order]) == 0)
    together = order[paired], order[paired + 1]
    if sample.target_tie(together, (together[0], sample.random.permutation(order)[paired])) < _FIXED:
        return None
    return None if _is_coarse(cells, position) else position


def _is_coarse(cells: Array, position: int) -> bool:
    """Whether leaving out one more column makes still more rows equal, so that chance may be all there is."""
    rest = np.delete(cells, position, axis=1)
    whole = rest.sum(axis=1)
    n_distinct = (np.diff(np.sort(whole - rest.T, axis=1), axis=1) != 0).sum(axis=1) + 1
    return bool(n_distinct.min() < _NEARLY_ALL * len(np.unique(whole)))


def find_time_column(X: Array, columns: Sequence[Column], sample: Sample) -> int | None:
    """The position of a date that the rows are sorted by, or else of one whose near rows go together."""
    dates = [i for i, column in enumerate(columns) if column.kind == DATE]
    numbers = [
        i for i, column in enumerate(columns) if column.kind == NUMBER and is_named_as_time(column.name)
    ]
    if len(X) < _FEWEST_ROWS:
        return None
    orders = {i: _orderliness(X[:, i]) for i in (*dates, *numbers)}
    if max(orders.values(), default=0.0) >= _IN_ORDER:
        return max(orders, key=orders.__getitem__)
    ties = {i: _serial_tie(sample, i) for i in dates}
    return max(ties, key=ties.__getitem__) if max(ties.values(), default=0.0) >= _CLEAR else None


def _orderliness(values: Array) -> float:
    """Near 1 if values rise or fall from row to row, perhaps anew for each shop, or do so on the whole."""
    known = values[~np.isnan(values)]
    if 2 * len(known) < len(values) or len(np.unique(known)) < _FEWEST_MOMENTS:
        return 0.0
    steps = np.diff(known)
    rising = np.count_nonzero(steps > 0) / np.count_nonzero(steps)
    ranks = rankdata(known[spread_rows(len(known), _SAMPLED_ROWS)])
    on_the_whole = abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) if np.ptp(ranks) else 0.0
    return max(rising, 1 - rising, on_the_whole)


def _serial_tie(sample: Sample, position: int) -> float:
    """Neighbours in time against rows a little further apart, so that age or seniority does not count."""
    values = sample.values(position)
    known = np.flatnonzero(~np.isnan(values))
    if 2 * len(known) < max(len(values), 2 * _FEWEST_ROWS) or len(np.unique(values[known])) < _FEWEST_MOMENTS:
        return 0.0
    order, lag = known[values[known].argsort(kind="stable")], max(int(_FAR_APART * len(known)), 2)
    return sample.target_tie((order[:-1], order[1:]), (order[:-lag], order[lag:]))
