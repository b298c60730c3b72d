"""Absolute error. A restart finds the weighted median and error of every prefix and suffix of the rows."""

from typing import NamedTuple

import numpy as np

from ..formulas import impurity_proxy
from ..keys import item_row, make_item
from ..toolkit.jit import part
from ..toolkit.lanes import where
from ..toolkit.scalars import bit_length
from ..toolkit.spans import Span, window
from .criteria import (
    Sides,
    add_rows,
    leave_out_rows,
    needs_every_row,
    node_impurity,
    proxy,
    restart,
    side_impurities,
    side_values,
    sum_node,
    write_mean,
)
from .sorting import SortScratch, sort_items

CELL = np.dtype([("weight", "f8"), ("total", "f8")])  # of a Fenwick tree over the targets' ranks
SIDE = np.dtype([("error", "f8"), ("median", "f8")])


class AbsoluteError(NamedTuple):
    targets: Span  # rows x outputs, like the next
    target_keys: Span
    tie_rate: float
    any_order: bool
    medians: Span  # the node's, by output
    sides: Span  # SIDE: for each cut, the left one and then the right one
    cells: Span  # CELL: twice the rows, and two
    by_target: Span
    ranks: Span
    sorted_targets: Span
    sorting: SortScratch


@part
def _rank_targets(criterion: AbsoluteError, items: Span, output: int) -> None:
    n_outputs, by_target = len(criterion.medians), window(criterion.by_target, 0, len(items))
    for i in range(len(items)):
        by_target[i] = make_item(criterion.target_keys[item_row(items[i]) * n_outputs + output], i)
    sort_items(by_target, criterion.sorting, criterion.tie_rate, criterion.any_order)
    for rank in range(len(items)):
        i = item_row(by_target[rank])
        criterion.ranks[i] = rank
        criterion.sorted_targets[rank] = criterion.targets[item_row(items[i]) * n_outputs + output]


@part
def _descend(cells: Span, n: int, target: float, strictly: bool) -> tuple[int, float, float, bool]:
    """How many ranks weigh at most (or under) `target`, their sums, and whether it was met exactly."""
    rank, weight, total, met = 0, 0.0, 0.0, False
    step = 1 << (bit_length(n) - 1)
    while step:
        cell = cells[rank + step]
        equal = cell.weight == target
        take = (rank + step <= n) & ((cell.weight < target) | (equal & (not strictly)))
        taken = where(take, cell.weight, 0.0)
        target, weight, total = target - taken, weight + taken, total + where(take, cell.total, 0.0)
        rank, step, met = rank + where(take, step, 0), step >> 1, met | (take & equal)
    return rank, weight, total, met


@part
def _sweep(criterion: AbsoluteError, items: Span, weights: Span, backwards: bool) -> None:
    cells, targets, n = criterion.cells, criterion.sorted_targets, len(items)
    for rank in range(n + 1):
        cells[rank].weight = cells[rank].total = 0.0
    all_weight = all_total = 0.0
    for count in range(n):
        i = n - 1 - count if backwards else count
        own, at = weights[item_row(items[i])], criterion.ranks[i] + 1
        amount = own * targets[at - 1]
        all_weight, all_total = all_weight + own, all_total + amount
        while at <= n:
            cells[at].weight += own
            cells[at].total += amount
            at += at & -at
        rank, weight, total, met = _descend(cells, n, 0.5 * all_weight, False)
        median = targets[where(rank < n, rank, n - 1)]
        if met:
            lower = _descend(cells, n, 0.5 * all_weight, True)[0]
            median = median if lower == rank else (targets[lower] + median) / 2
        side = criterion.sides[2 * i + 1 if backwards else 2 * i + 2]
        side.error += ((all_total - total) - median * (all_weight - weight)) + (median * weight - total)
        side.median = median


@restart.register(AbsoluteError)
def _restart(criterion: AbsoluteError, items: Span, weights: Span) -> None:
    for i in range(2 * len(items) + 2):
        criterion.sides[i].error = 0.0
    for output in range(len(criterion.medians)):
        _rank_targets(criterion, items, output)
        for direction in range(2):
            _sweep(criterion, items, weights, direction == 1)
        criterion.medians[output] = criterion.sides[1].median


@add_rows.register(AbsoluteError)
def _add_rows(
    criterion: AbsoluteError, items: Span, weights: Span, begin: int, end: int, left_weight: float
) -> float:
    for i in range(begin, end):
        left_weight += weights[item_row(items[i])]
    return left_weight


@leave_out_rows.register(AbsoluteError)
def _leave_out_rows(criterion: AbsoluteError, items: Span, weights: Span, begin: int, weight: float) -> float:
    return np.nan  # never asked for: see `needs_every_row`


@needs_every_row.register(AbsoluteError)
def _needs_every_row(criterion: AbsoluteError) -> bool:
    return True


@sum_node.register(AbsoluteError)
def _sum_node(criterion: AbsoluteError, ids: Span, weights: Span) -> float:
    restart(criterion, ids, weights)
    return add_rows(criterion, ids, weights, 0, len(ids), 0.0)


@node_impurity.register(AbsoluteError)
def _node_error(criterion: AbsoluteError, ids: Span, weights: Span, weight: float) -> float:
    return criterion.sides[1].error / (weight * len(criterion.medians))


@part
def _errors(criterion: AbsoluteError, n_left: int, sides: Sides) -> Sides:
    n_outputs = len(criterion.medians)
    left, right = criterion.sides[2 * n_left], criterion.sides[2 * n_left + 1]
    return left.error / (sides[0] * n_outputs), right.error / (sides[1] * n_outputs)


@side_impurities.register(AbsoluteError)
def _side_errors(criterion: AbsoluteError, items: Span, weights: Span, n_left: int, sides: Sides) -> Sides:
    return _errors(criterion, n_left, sides)


@proxy.register(AbsoluteError)
def _proxy(criterion: AbsoluteError, n_left: int, sides: Sides, to_beat: float) -> float:
    left, right = _errors(criterion, n_left, sides)
    return impurity_proxy(left, sides[0], right, sides[1])


@side_values.register(AbsoluteError)
def _side_medians(criterion: AbsoluteError, n_left: int, sides: Sides) -> Sides:
    return criterion.sides[2 * n_left].median, criterion.sides[2 * n_left + 1].median


@write_mean.register(AbsoluteError)
def _write_medians(criterion: AbsoluteError, weight: float, value: Span) -> None:
    for output in range(len(value)):
        value[output] = criterion.medians[output]
