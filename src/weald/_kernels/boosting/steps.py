"""The steps of `rounds`, one call each, for rows that lie in blocks on other machines.

The first kernels work on a block's rows. The others work on the tree, from histograms that are summed over
all blocks. Each has a team of one.
"""

from weald._kernels.boosting.losses import QUANTILE, LossState
from weald._kernels.boosting.refitting import take_refitted_steps
from weald._kernels.boosting.rounds import choose_units, open_root, split_node, write_tree
from weald._kernels.boosting.rows import (
    add_histogram,
    add_step,
    column_total,
    count_rows,
    draw_bag,
    extent_of,
    pack_gradients,
    partition_node,
    sum_gradients,
    sum_losses,
)
from weald._kernels.boosting.splits import find_split, histogram_of, next_seed, order_categories, take_best
from weald._kernels.boosting.state import LOW_HALF, Bins, Booster, BoostingParameters, GrownTrees, Workspace
from weald._kernels.toolkit.jit import kernel
from weald._kernels.toolkit.scalars import float_bits, widen
from weald._kernels.toolkit.spans import Span, spans, window
from weald._kernels.toolkit.threads import Team

DIGIT_BITS = 8  # of a residual, that one count finds


@kernel
def sum_block(loss: LossState, booster: Booster, output: int) -> None:
    loss, booster = spans((loss, booster))
    for shard in range(len(booster.shard_sums)):
        if output == 0:
            sum_losses(loss, booster, shard)
        sum_gradients(loss, booster, shard, output)


@kernel
def draw_block(
    bins: Bins,
    loss: LossState,
    booster: Booster,
    workspace: Workspace,
    output: int,
    subsample: float,
    seed: int,
    first_row: int,
) -> int:
    """Returns the rows in the bag."""
    bins, loss, booster, workspace = spans((bins, loss, booster, workspace))
    for shard in range(len(booster.shard_sums)):
        pack_gradients(loss, booster, workspace.units, shard, output)
        draw_bag(bins, booster, workspace.spare, shard, subsample, seed + first_row)
    return count_rows(booster, 0)


@kernel
def partition_block(
    bins: Bins, booster: Booster, workspace: Workspace, team: Team, nodes: Span, counts: Span
) -> None:
    """Add the rows in the bag of each node's two children to `counts`."""
    bins, booster, workspace, team, nodes, counts = spans((bins, booster, workspace, team, nodes, counts))
    for i in range(len(nodes)):
        partition_node(bins, booster, workspace, team, nodes[i])
        for side in range(2):
            counts[2 * i + side] += count_rows(booster, workspace.splits[nodes[i]].left + side)


@kernel
def add_histograms(bins: Bins, booster: Booster, team: Team, nodes: Span, histograms: Span) -> None:
    bins, booster, team, nodes, histograms = spans((bins, booster, team, nodes, histograms))
    for i in range(len(nodes)):
        add_histogram(bins, booster, team, nodes[i], window(histograms, i * len(bins.edges), len(bins.edges)))


@kernel
def add_steps(booster: Booster, output: int, leaves: Span, steps: Span) -> None:
    booster, leaves, steps = spans((booster, leaves, steps))
    raw = window(booster.raw, output * len(booster.weights), len(booster.weights))
    for shard in range(len(booster.shard_sums)):
        for i in range(len(leaves)):
            add_step(booster, raw, shard, leaves[i], steps[i])


@kernel
def count_residuals(
    loss: LossState, booster: Booster, leaves: Span, lowest: Span, shift: int, counts: Span
) -> None:
    """Leaves x digits: the weight of the residuals whose bits, in the order of their values, have each digit.

    The digit is at `shift`, and counts from that of the leaf's `lowest`.
    """
    loss, booster, leaves, lowest, counts = spans((loss, booster, leaves, lowest, counts))
    for shard in range(len(booster.shard_sums)):
        for i in range(len(leaves)):
            extent = extent_of(booster, shard, leaves[i])
            for at in range(widen(extent.start), widen(extent.end)):
                row = booster.partition[at]
                bits = float_bits(loss.targets[row] - booster.raw[row])
                digit = ((bits ^ (bits >> 63 & 2**63 - 1)) >> shift) - (lowest[i] >> shift)
                if 0 <= digit < 1 << DIGIT_BITS:
                    counts[(i << DIGIT_BITS) + digit] += booster.packed[row] & LOW_HALF


@kernel
def begin_tree(booster: Booster, workspace: Workspace) -> int:
    """From the sums of all shards. Returns the tree's seed."""
    booster, workspace = spans((booster, workspace))
    choose_units(booster, workspace.units)
    workspace.splits[0].seed = seed = next_seed(workspace.stream)
    return seed


@kernel
def search_nodes(
    bins: Bins,
    parameters: BoostingParameters,
    loss: LossState,
    booster: Booster,
    workspace: Workspace,
    team: Team,
    nodes: Span,
) -> None:
    bins, parameters, loss, booster = spans((bins, parameters, loss, booster))
    workspace, team, nodes = spans((workspace, team, nodes))
    for i in range(len(nodes)):
        if nodes[i] == 0:
            booster.totals[0] = column_total(bins, histogram_of(bins, booster, 0, nodes[i]), 0)
            open_root(parameters, loss, booster, workspace)
            order_categories(bins, booster, workspace, team)
        find_split(bins, parameters, booster, workspace, team, nodes[i], booster.candidates[0])
        take_best(booster, team, workspace.splits[nodes[i]], 0)


@kernel
def split_nodes(parameters: BoostingParameters, workspace: Workspace, nodes: Span, n_nodes: int) -> None:
    parameters, workspace, nodes = spans((parameters, workspace, nodes))
    for i in range(len(nodes)):
        split_node(parameters, workspace, workspace.splits[nodes[i]], n_nodes + 2 * i)


@kernel
def end_tree(
    bins: Bins,
    parameters: BoostingParameters,
    loss: LossState,
    booster: Booster,
    workspace: Workspace,
    grown: GrownTrees,
    tree: int,
) -> None:
    bins, parameters, loss, booster, workspace, grown = spans(
        (bins, parameters, loss, booster, workspace, grown)
    )
    if loss.kind == QUANTILE:
        take_refitted_steps(parameters, booster, window(workspace.splits, 0, grown.sizes[tree]))
    write_tree(bins, parameters, booster, workspace, grown, tree)
