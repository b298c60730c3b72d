"""Leaves for the quantile loss, whose gradients say only which way to go and not how far."""

from weald._kernels.boosting.losses import LossState
from weald._kernels.boosting.rows import count_rows, extent_of
from weald._kernels.boosting.state import LOW_HALF, Booster, BoostingParameters
from weald._kernels.toolkit.jit import part
from weald._kernels.toolkit.scalars import greater, lesser, widen
from weald._kernels.toolkit.spans import Record, Span, window
from weald._kernels.toolkit.threads import Team, wait_for_team

ALMOST = 1 - 1e-12  # so that rounding does not push a quantile past a row that just reaches it


@part
def _move_to_front(
    values: Span, weights: Span, low: int, high: int, pivot: float, or_equal: bool
) -> tuple[int, float]:
    """Those below the pivot, between two places. Returns where the others start, and the moved weight."""
    moved = 0.0
    for i in range(low, high):
        value, weight = values[i], weights[i]
        moves = (value < pivot) | (or_equal & (value == pivot))
        values[i], weights[i] = values[low], weights[low]
        values[low], weights[low] = value, weight
        low, moved = low + moves, moved + weight * moves
    return low, moved


@part
def weighted_quantile(values: Span, weights: Span, wanted: float) -> float:
    """The least value up to which the weights reach `wanted`, by quickselect."""
    low, high, pivot = 0, len(values), 0.0
    while low < high:
        pivot = values[(low + high) >> 1]
        middle, below = _move_to_front(values, weights, low, high, pivot, False)
        if below >= wanted and middle > low:
            high = middle
            continue
        low, equal = _move_to_front(values, weights, middle, high, pivot, True)
        wanted -= below + equal
        if wanted <= 0:
            break
    return pivot


@part
def _leaf_quantile(loss: LossState, booster: Booster, node: int, first: int) -> float:
    """Rows weigh their packed Hessians, whose sums are exact in any order."""
    at, total = first, 0.0
    for shard in range(len(booster.shard_sums)):
        extent = extent_of(booster, shard, node)
        for i in range(widen(extent.start), widen(extent.end)):
            row = booster.partition[i]
            booster.residuals[at] = loss.targets[row] - booster.raw[row]
            booster.residual_weights[at] = weight = booster.packed[row] & LOW_HALF
            at, total = at + 1, total + weight
    values, weights = (
        window(booster.residuals, first, at - first),
        window(booster.residual_weights, first, at - first),
    )
    return weighted_quantile(values, weights, loss.parameter * total * ALMOST)


@part
def bound_children(parameters: BoostingParameters, parent: Record, left: Record, right: Record) -> None:
    """Keep their steps within the parent's bounds. Under a constraint, all below them stay on their sides."""
    left.lower = right.lower = parent.lower
    left.upper = right.upper = parent.upper
    left.step = lesser(greater(left.step, parent.lower), parent.upper)
    right.step = lesser(greater(right.step, parent.lower), parent.upper)
    constraint = parameters.constraints[parent.column] if len(parameters.constraints) else 0
    middle = (left.step + right.step) / 2
    if constraint and (right.step - left.step) * constraint < 0:
        left.step = right.step = middle
    if constraint > 0:
        left.upper = right.lower = middle
    elif constraint < 0:
        left.lower = right.upper = middle


@part
def refit_leaves(
    loss: LossState, parameters: BoostingParameters, booster: Booster, splits: Span, team: Team
) -> None:
    """Each gets the quantile of its rows' residuals. Threads take turns through the leaves."""
    first = n_leaves = 0
    for node in range(len(splits)):
        if not splits[node].left:
            if n_leaves % team.size == team.member:
                booster.refitted[node] = _leaf_quantile(loss, booster, node, first)
            first, n_leaves = first + count_rows(booster, node), n_leaves + 1
    wait_for_team(team)
    take_refitted_steps(parameters, booster, splits)


@part
def take_refitted_steps(parameters: BoostingParameters, booster: Booster, splits: Span) -> None:
    for node in range(len(splits) - 1, -1, -1):
        split = splits[node]
        split.step = booster.refitted[node]
        if split.left:
            left, right = splits[split.left], splits[split.left + 1]
            to_left = (left.total & LOW_HALF) / (split.total & LOW_HALF)
            split.step = to_left * left.step + (1 - to_left) * right.step
    for node in range(len(splits)):
        if splits[node].left:
            bound_children(parameters, splits[node], splits[splits[node].left], splits[splits[node].left + 1])
