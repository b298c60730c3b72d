"""Rounds of boosting. Each grows a tree for every output, best split first, and takes a Newton step.

Every thread of a team runs all of this, on its own rows and columns, and they meet twice for each split.
"""

from weald._kernels.boosting.losses import QUANTILE, LossState
from weald._kernels.boosting.refitting import bound_children, refit_leaves
from weald._kernels.boosting.rows import (
    add_histogram,
    add_step,
    column_total,
    count_rows,
    derived_seed,
    draw_bag,
    own_shards,
    pack_gradients,
    partition_node,
    sum_gradients,
    sum_losses,
)
from weald._kernels.boosting.splits import find_split, histogram_of, next_seed, order_categories, take_best
from weald._kernels.boosting.state import (
    HALF,
    LOW_HALF,
    N_PARTS,
    TOTAL_UNITS,
    Bins,
    Booster,
    BoostingParameters,
    GrownTrees,
    Workspace,
)
from weald._kernels.categories import UNSEEN
from weald._kernels.nodes import LEAF
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.lanes import LANES, load, store, where
from weald._kernels.toolkit.scalars import greater, lesser
from weald._kernels.toolkit.spans import Record, Span, spans, window
from weald._kernels.toolkit.threads import Team, wait_for_team


@part
def choose_units(booster: Booster, units: Span) -> None:
    gradients, hessians = 1e-100, 1e-6
    for shard in range(len(booster.shard_sums)):
        gradients += booster.shard_sums[shard].gradients
        hessians += booster.shard_sums[shard].hessians
    units[0], units[1] = TOTAL_UNITS / gradients, TOTAL_UNITS / hessians


@part
def _open(parameters: BoostingParameters, units: Span, split: Record, total: int, depth: int) -> None:
    hessian = (total & LOW_HALF) / units[1] + parameters.l2_regularization
    split.total, split.depth, split.left, split.gain = total, depth, 0, 0.0
    split.step = -(total >> HALF) / units[0] / hessian if hessian else 0.0


@part
def split_node(parameters: BoostingParameters, workspace: Workspace, split: Record, n_nodes: int) -> None:
    left, right = workspace.splits[n_nodes], workspace.splits[n_nodes + 1]
    _open(parameters, workspace.units, left, split.left_total, split.depth + 1)
    _open(parameters, workspace.units, right, split.total - split.left_total, split.depth + 1)
    bound_children(parameters, split, left, right)
    left.seed, right.seed = derived_seed(split.seed, 1), derived_seed(split.seed, 2)
    split.left, split.gain = n_nodes, 0.0


@part
def _grow(
    bins: Bins,
    parameters: BoostingParameters,
    loss: LossState,
    booster: Booster,
    workspace: Workspace,
    team: Team,
) -> int:
    """Returns the number of nodes. Of two children the smaller is summed; the other gets what remains."""
    splits, most_nodes = workspace.splits, len(workspace.splits)
    slots = window(booster.slots, team.member * most_nodes, most_nodes)
    n_nodes, n_searched, summed = 1, 0, 0
    while True:
        slots[summed] = n_nodes >> 1
        cells = histogram_of(bins, booster, team.member, summed)
        for i in range(0, len(cells), LANES):
            store(cells, i, 0)
        add_histogram(bins, booster, team, summed, cells)
        if summed:
            rest = histogram_of(bins, booster, team.member, 2 * n_nodes - 3 - summed)
            for i in range(0, len(rest), LANES):
                store(rest, i, load(rest, i) - load(cells, i))
        else:
            booster.totals[team.member] = column_total(bins, cells, 0)
        wait_for_team(team)
        if not summed:
            open_root(parameters, loss, booster, workspace)
            order_categories(bins, booster, workspace, team)
        for node in range(n_searched, n_nodes):
            best = booster.candidates[2 * team.member + node - n_searched]
            find_split(bins, parameters, booster, workspace, team, node, best)
        wait_for_team(team)
        for node in range(n_searched, n_nodes):
            take_best(booster, team, splits[node], node - n_searched)
        chosen = 0
        for node in range(n_nodes):
            chosen = where(splits[node].gain > splits[chosen].gain, node, chosen)
        if splits[chosen].gain <= 0:
            return n_nodes
        split_node(parameters, workspace, splits[chosen], n_nodes)
        right_is_smaller = partition_node(bins, booster, workspace, team, chosen)
        summed, slots[n_nodes + 1 - right_is_smaller] = n_nodes + right_is_smaller, slots[chosen]
        n_searched, n_nodes = n_nodes, n_nodes + 2
        if n_nodes == most_nodes:
            wait_for_team(team)
            return n_nodes


@part
def open_root(
    parameters: BoostingParameters, loss: LossState, booster: Booster, workspace: Workspace
) -> None:
    root, total = workspace.splits[0], 0
    for thread in range(len(booster.totals)):
        total += booster.totals[thread]
    _open(parameters, workspace.units, root, total, 0)
    root.lower, root.upper = -loss.largest_step, loss.largest_step
    root.step = lesser(greater(root.step, root.lower), root.upper)


@part
def write_tree(
    bins: Bins,
    parameters: BoostingParameters,
    booster: Booster,
    workspace: Workspace,
    grown: GrownTrees,
    tree: int,
) -> None:
    """A node's impurity is such that its weighted decrease is the split's gain."""
    first = tree * len(workspace.splits)
    for i in range(grown.sizes[tree]):
        split, node = workspace.splits[i], grown.nodes[first + i]
        gradient, hessian = (
            (split.total >> HALF) / workspace.units[0],
            (split.total & LOW_HALF) / workspace.units[1],
        )
        node.n_rows, node.weight, node.value = count_rows(booster, i), hessian, i
        node.impurity = -gradient * gradient / hessian / hessian if hessian else 0.0
        node.feature, node.missing_left = LEAF, 0
        grown.values[first + i] = parameters.learning_rate * split.step
        if split.left:
            node.feature, node.left, node.missing_left = (
                bins.features[split.column],
                split.left,
                split.missing_left,
            )
            node.threshold = bins.edges[bins.starts[split.column] + split.place]
    slot = tree * (len(grown.places) // len(grown.sizes))
    for column in range(len(bins.n_bins) if len(grown.places) else 0):
        if bins.is_categorical[column]:
            for cell in range(bins.starts[column], bins.starts[column] + bins.n_bins[column]):
                grown.places[slot], slot = workspace.places[cell] - bins.starts[column], slot + 1
            grown.places[slot], slot = UNSEEN, slot + 1


@kernel
def boost(
    bins: Bins,
    parameters: BoostingParameters,
    loss: LossState,
    booster: Booster,
    workspace: Workspace,
    team: Team,
    grown: GrownTrees,
) -> None:
    """As many trees as `grown` has space for. Its losses must be zeroed."""
    bins, parameters, loss, booster = spans((bins, parameters, loss, booster))
    workspace, team, grown = spans((workspace, team, grown))
    n_rows, splits = len(booster.weights), workspace.splits
    n_outputs = len(booster.raw) // n_rows
    for tree in range(len(grown.sizes)):
        output, seed = tree % n_outputs, next_seed(workspace.stream)
        for shard in own_shards(booster, team):
            if output == 0:
                sum_losses(loss, booster, shard)
            sum_gradients(loss, booster, shard, output)
        wait_for_team(team)
        if output == 0 and team.member == 0:
            for i in range(len(booster.shard_losses)):
                grown.losses[tree // n_outputs * N_PARTS + i % N_PARTS] += booster.shard_losses[i]
        choose_units(booster, workspace.units)
        for shard in own_shards(booster, team):
            pack_gradients(loss, booster, workspace.units, shard, output)
            draw_bag(bins, booster, workspace.spare, shard, parameters.subsample, seed)
        splits[0].seed = seed
        n_nodes = _grow(bins, parameters, loss, booster, workspace, team)
        if loss.kind == QUANTILE:
            refit_leaves(loss, parameters, booster, window(splits, 0, n_nodes), team)
        raw = window(booster.raw, output * n_rows, n_rows)
        for shard in own_shards(booster, team):
            for node in range(n_nodes):
                if not splits[node].left:
                    add_step(booster, raw, shard, node, parameters.learning_rate * splits[node].step)
        if team.member == 0:
            grown.sizes[tree] = n_nodes
            write_tree(bins, parameters, booster, workspace, grown, tree)
