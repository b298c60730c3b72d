"""The split that lowers the loss most by a second-order estimate, from the threads' histograms."""

from typing import NamedTuple

from weald._kernels.boosting.rows import count_rows
from weald._kernels.boosting.state import HALF, LOW_HALF, Bins, Booster, BoostingParameters, Workspace
from weald._kernels.toolkit.jit import part
from weald._kernels.toolkit.lanes import (
    LANES,
    Lanes,
    as_floats,
    bits,
    highest,
    last_lane,
    load,
    repeated,
    running_sum,
    store,
    where,
)
from weald._kernels.toolkit.scalars import bit_length, greater, lesser, widen
from weald._kernels.toolkit.spans import Record, Span, window
from weald._kernels.toolkit.threads import Team

_CATEGORY_SMOOTHING = 5.0  # pulls a rare category towards the middle of the order


class Limits(NamedTuple):
    """Of a node's children, in the units of packed sums."""

    l2: float
    least_hessian: float
    is_constrained: bool
    lower: float
    upper: float


@part
def next_seed(stream: Span) -> int:
    """Knuth's 64-bit congruential generator."""
    stream[0] = stream[0] * 6364136223846793005 + 1442695040888963407
    return int(stream[0])


@part
def _uniform(stream: Span) -> float:
    return ((next_seed(stream) >> HALF) & LOW_HALF) * 2.0**-HALF


@part
def histogram_of(bins: Bins, booster: Booster, thread: int, node: int) -> Span:
    n_cells, n_nodes = len(bins.edges), len(booster.refitted)
    slot = thread * ((n_nodes + 1) >> 1) + booster.slots[thread * n_nodes + node]
    return window(booster.histograms, slot * n_cells, n_cells)


@part
def _column_cells(bins: Bins, booster: Booster, merged: Span, team: Team, node: int, column: int) -> Span:
    """Of the rows of all threads."""
    first, size = bins.starts[column], bins.starts[column + 1] - bins.starts[column]
    cells = window(histogram_of(bins, booster, 0, node), first, size)
    for thread in range(1, team.size):
        more = window(histogram_of(bins, booster, thread, node), first, size)
        for i in range(0, size, LANES):
            store(merged, i, load(cells, i) + load(more, i))
        cells = window(merged, 0, size)
    return cells


@part
def order_categories(bins: Bins, booster: Booster, workspace: Workspace, team: Team) -> None:
    """Sort each column's categories by the step that they would take on their own, from the last order."""
    order, effects = workspace.order, workspace.effects
    for column in range(len(bins.n_bins)):
        if not bins.is_categorical[column]:
            continue
        cells, first = _column_cells(bins, booster, workspace.merged, team, 0, column), bins.starts[column]
        for i in range(bins.n_bins[column]):
            cell, place = order[first + i], i
            hessian = (cells[cell - first] & LOW_HALF) + _CATEGORY_SMOOTHING * workspace.units[1]
            effect = -(cells[cell - first] >> HALF) / hessian
            while place and effects[place - 1] > effect:
                order[first + place], effects[place] = order[first + place - 1], effects[place - 1]
                place -= 1
            order[first + place], effects[place] = cell, effect
        for place in range(first, first + bins.n_bins[column]):
            workspace.places[order[place]] = place


@part
def _bounded_step(gradient: Lanes, hessian: Lanes, limits: Limits) -> Lanes:
    return lesser(greater((0 - gradient) / hessian, limits.lower), limits.upper)


@part
def _gains(left: Lanes, total: int, limits: Limits, constraint: int) -> Lanes:
    right = total - left
    left_gradient, left_hessian = as_floats(left >> HALF), as_floats(left & LOW_HALF)
    right_gradient, right_hessian = as_floats(right >> HALF), as_floats(right & LOW_HALF)
    one, other = left_hessian + limits.l2, right_hessian + limits.l2
    allowed = (left_hessian >= limits.least_hessian) & (right_hessian >= limits.least_hessian)
    if not limits.is_constrained:
        both = left_gradient * left_gradient * other + right_gradient * right_gradient * one
        return where(allowed, both / (one * other), -1e300)
    first, second = _bounded_step(left_gradient, one, limits), _bounded_step(right_gradient, other, limits)
    losses = first * (2 * left_gradient + one * first) + second * (2 * right_gradient + other * second)
    return where(allowed & ((second - first) * constraint >= 0), 0 - losses, -1e300)


@part
def _scan(cells: Span, n_bins: int, missing: int, best: Record, limits: Limits, constraint: int) -> bool:
    """Try every split of one column, with `missing` added on the left. True if one is the best so far."""
    before, improved = repeated(cells, missing), False
    for first in range(0, n_bins, LANES):
        left = running_sum(load(cells, first)) + before
        gains, before = _gains(left, best.total, limits, constraint), last_lane(left)
        if bits(gains > best.gain):
            best.gain, improved = highest(gains), True
            lanes = bits(gains == best.gain)
            best.place = first + bit_length(lanes & -lanes) - 1
    return improved


@part
def _in_order(bins: Bins, booster: Booster, workspace: Workspace, team: Team, node: int, column: int) -> Span:
    """A column's cells in the tree's order, with empty ones after them."""
    cells, first = _column_cells(bins, booster, workspace.merged, team, node, column), bins.starts[column]
    if not bins.is_categorical[column]:
        return cells
    for i in range(len(cells)):
        workspace.ordered[i] = cells[workspace.order[first + i] - first]
    return window(workspace.ordered, 0, len(cells))


@part
def _limits(parameters: BoostingParameters, units: Span, split: Record, n_rows: int) -> Limits:
    """A hair is taken off the least Hessian, so that rounding bars no leaf of just enough rows."""
    by_rows = parameters.min_samples_leaf * (split.total & LOW_HALF) / greater(n_rows, 1)
    return Limits(
        l2=parameters.l2_regularization * units[1],
        least_hessian=greater(greater(parameters.min_child_weight * units[1], by_rows) * (1 - 1e-9), 1.0),
        is_constrained=len(parameters.constraints) > 0,
        lower=split.lower * units[0] / units[1],
        upper=split.upper * units[0] / units[1],
    )


@part
def find_split(
    bins: Bins,
    parameters: BoostingParameters,
    booster: Booster,
    workspace: Workspace,
    team: Team,
    node: int,
    best: Record,
) -> None:
    """The best among this thread's columns. If none helps, its gain is that of the unsplit node."""
    split, stream, n_columns = workspace.splits[node], window(workspace.stream, 1, 1), len(bins.n_bins)
    stream[0] = split.seed
    limits = _limits(parameters, workspace.units, split, count_rows(booster, node))
    gradient, hessian = float(split.total >> HALF), (split.total & LOW_HALF) + limits.l2
    best.gain, best.unsplit, best.total = 0.0, 0.0, split.total
    if split.depth >= parameters.max_depth or (split.total & LOW_HALF) < 2 * limits.least_hessian:
        return
    step = _bounded_step(gradient, hessian, limits) if limits.is_constrained else -gradient / hessian
    best.gain = best.unsplit = -step * (2 * gradient + hessian * step)
    certain = int(_uniform(stream) * n_columns)  # so that every node tries a column
    own_from, own_to = team.member * len(bins.edges), (team.member + 1) * len(bins.edges)
    for column in range(n_columns):
        is_drawn = (_uniform(stream) < parameters.max_features) | (column == certain)
        if not (is_drawn and own_from <= bins.starts[column] * team.size < own_to):
            continue
        cells = _in_order(bins, booster, workspace, team, node, column)
        missing = cells[len(cells) - 1]
        constraint = parameters.constraints[column] if limits.is_constrained else 0
        cells[len(cells) - 1] = 0  # or a split in the lanes that hold it would count it twice
        for side in range(2 if missing else 1):
            if _scan(cells, bins.n_bins[column], missing * side, best, limits, constraint):
                best.column, best.missing_left = column, side
        cells[len(cells) - 1] = missing
    if best.gain > best.unsplit:
        _settle(_in_order(bins, booster, workspace, team, node, widen(best.column)), best)


@part
def _settle(cells: Span, best: Record) -> None:
    """Sum the left side. If the node's rows hold no NaN, new ones go with the greater part."""
    missing = cells[len(cells) - 1]
    best.left_total = missing * best.missing_left
    for place in range(best.place + 1):
        best.left_total += cells[place]
    if missing == 0:
        best.missing_left = 2 * (best.left_total & LOW_HALF) > (best.total & LOW_HALF)


@part
def take_best(booster: Booster, team: Team, split: Record, which: int) -> None:
    """Of equal gains, the first column's wins, as it does with one thread."""
    best = booster.candidates[which]
    for thread in range(1, team.size):
        if booster.candidates[2 * thread + which].gain > best.gain:
            best = booster.candidates[2 * thread + which]
    split.gain, split.left_total = best.gain - best.unsplit, best.left_total
    split.column, split.place, split.missing_left = best.column, best.place, best.missing_left
