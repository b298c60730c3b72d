"""Rows that are copies of one another, and whether the rows to come will have such copies too.

A table of few, coarse columns repeats rows by chance, and new rows will equal training rows as often. Those
are held out like any others. Copies from oversampling or a bad join will not recur, so they stay together.
"""

from dataclasses import dataclass, replace

import numpy as np

from weald._base.dataset import by_rows
from weald._base.fingerprints import hash_rows
from weald._base.holdout import renumbered
from weald._engine.buffers import Array, Matrix
from weald._engine.scramble import scramble
from weald._engine.targets import Targets

_FEWEST_DISTINCT = 30  # a smaller table may well list every case that there is
_NEGLIGIBLE = 0.01  # of the rows; so few copies add less than that to an accuracy
_BLOCKS_OF_COLUMNS = 8
_BY_CHANCE = 0.15  # of the copied rows. Dependent columns coincide far more often than the estimate says.
_BY_CHANCE_ALONE = 0.7  # the same where few rows are single, which chance does only if it fills every cell
_FEW_STOCK_ROWS = 3
_STRAY = 0.03  # of the distinct rows of a repeated table
_STOCK_ROW = 10  # times as common as the typical one, such as a form left blank
_LEFT_SINGLE = 0.2  # of an oversampled class's rows, against the largest class's
_STANDARD_ERRORS = 4.0


@dataclass(frozen=True)
class Copies:
    """Each array has an entry for each row."""

    groups: Array  # to be held out together
    counts: Array  # for the first of a row's copies, how many there are; 0 for the others
    originals: Array | None = None  # where the whole table is repeated: the same row in its first showing


def find_copies(X: Matrix, targets: Targets, labels_of_rows: list[Array]) -> Copies | None:
    """The copies that will not recur. Rows that differ in `labels_of_rows`, such as their group, are none."""
    n_rows = X.shape[0]
    inputs = hash_rows(X, np.zeros(n_rows))
    for labels in labels_of_rows:
        inputs = scramble(inputs + labels.astype(np.uint64))
    if np.count_nonzero(np.diff(np.sort(inputs)) == 0) <= (negligible := 2 + _NEGLIGIBLE * n_rows):
        return None
    hashes = inputs + hash_rows(np.zeros((n_rows, 1), np.float32), targets.values)
    _, firsts, sets, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    if len(firsts) < _FEWEST_DISTINCT or n_rows - len(firsts) <= negligible:
        return None
    if (n_repeats := _count_repeats(counts)) > 1:
        originals = _bundles(sets, n_repeats)
        kept, places = np.unique(originals, return_inverse=True)
        once = replace(targets, values=targets.values[kept])
        if (within := find_copies(by_rows(X)[kept], once, [each[kept] for each in labels_of_rows])) is None:
            return Copies(places, np.bincount(kept, minlength=n_rows), originals)
        return Copies(within.groups[places], np.bincount(kept, within.counts, n_rows), originals)
    if targets.n_classes and _is_oversampled(targets.values[firsts, 0], counts):
        return Copies(renumbered(inputs), np.bincount(firsts[sets], minlength=n_rows))
    is_stock = counts > _STOCK_ROW * np.median(counts)
    is_copied = (counts > 1) & ~(is_stock & (is_stock.sum() <= _FEW_STOCK_ROWS))
    once, twice, thrice = np.bincount(counts, minlength=4)[1:4]
    needed = _BY_CHANCE if once > max(twice, 2 * thrice) else _BY_CHANCE_ALONE
    n_conflicts = len(firsts) - len(np.unique(inputs))  # no copying makes equal rows with other targets
    if max(n_conflicts, _expected_coincidences(by_rows(X)[np.sort(firsts)])) >= needed * is_copied.sum():
        return None
    leaders = np.where(is_copied[sets], firsts[sets], np.arange(n_rows))
    is_alone = ((counts > 1) & ~is_copied)[sets]
    groups = np.where(
        is_alone, -1 - np.arange(n_rows), renumbered(inputs)
    )  # with equal rows of other targets
    return Copies(_in_order_of_rows(groups), np.bincount(leaders, minlength=n_rows))


def _in_order_of_rows(groups: Array) -> Array:
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    return renumbered(firsts[places])


def _count_repeats(counts: Array) -> int:
    """How often the whole table is there, but for a few stray rows."""
    usual = int(np.quantile(counts, _STRAY, method="higher"))
    divisors = [size for size in range(usual, 1, -1) if usual % size == 0]
    return next((size for size in divisors if np.mean(counts % size > 0) <= _STRAY), 1)


def _bundles(sets: Array, size: int) -> Array:
    """Deal each set into bundles of this size. For each row, the first of its bundle.

    Those are the table's rows as they were, whether each was repeated in its place or the table as a whole.
    """
    order = sets.argsort(kind="stable")
    starts = sets[order].searchsorted(sets[order])
    places = np.arange(len(sets)) - starts
    if np.mean(sets[1:] == sets[:-1]) > 1 / 3:
        firsts = places - places % size
    else:
        firsts = places % -(-np.bincount(sets)[sets[order]] // size)
    originals = np.empty(len(sets), np.intp)
    originals[order] = order[starts + firsts]
    return originals


def _is_oversampled(labels: Array, counts: Array) -> bool:
    """Whether nearly all rows of some class are copied, while most of the largest class's are not."""
    sizes = np.bincount(labels)
    single = np.bincount(labels, counts == 1)
    usual = (single / sizes.clip(1))[sizes.argmax()]
    expected = usual * sizes
    is_clear = expected - single > _STANDARD_ERRORS * np.sqrt(expected * (1 - usual))
    return bool(usual > 0.5 and (is_clear & (single < _LEFT_SINGLE * expected)).any())


def _expected_coincidences(X: Matrix) -> float:
    """How many of these distinct rows chance would have made equal.

    Rows that are equal but for one block of columns would be equal in it too, as often as any two rows are.
    If most rows are so with most blocks, they fill the space of all cases, and any of them may recur.
    """
    n_rows, n_columns = X.shape
    are_indicators = X.min() == 0 and X.max() == 1  # a block must then hold all of some category's
    n_blocks = _BLOCKS_OF_COLUMNS // 2 if are_indicators else _BLOCKS_OF_COLUMNS
    blocks = np.array_split(np.arange(n_columns), min(n_blocks, n_columns))
    hashes = [hash_rows(X[:, block[0] : block[-1] + 1], np.full(n_rows, i)) for i, block in enumerate(blocks)]
    whole, estimates, n_nears = np.sum(hashes, axis=0), [], []
    for own in hashes:
        chance = _equal_pairs(own) / (n_rows * (n_rows - 1) / 2)
        n_near = n_rows - len(np.unique(whole - own))
        estimates.append(n_near * chance / (1 - chance) if chance < 1 else 0.0)
        n_nears.append(n_near)
    return n_rows if len(blocks) > 1 and 2 * np.median(n_nears) > n_rows else max(estimates)


def _equal_pairs(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1) / 2)
