"""What can be made of the leaves that rows reach. Each sink's arrays cover the whole table.

The last kernels predict a few rows in one call, as each call from Python costs about as much as walking a
forest. Their forest has no categorical columns. They fill a zeroed result, and return the FOUND flags.
"""

from typing import NamedTuple

from weald._kernels.probabilities import finish_rows
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.spans import Span, spans, window
from weald._kernels.walk import WALKERS, Block, Forest, Sink, collect, fill_rows, walk_trees

FEWEST_WALKERS = 256  # with fewer rows than this, several trees are walked at once
_LIST = FEWEST_WALKERS + WALKERS
LISTS_SIZE = 3 * _LIST
Weighing = tuple[Span, Span, Span, Span]  # `WeightedSums`' weights and choices, then what `finish_rows` takes


class Sums(NamedTuple):
    """Leaf values, added up in tree order."""

    totals: Span  # rows x value width


class GroupSums(NamedTuple):
    """The same, for each group of trees apart."""

    totals: Span  # rows x groups x value width
    groups: Span  # by tree, rising


class Leaves(NamedTuple):
    numbers: Span  # trees x rows: the leaf's place among its tree's stored nodes


class TreeVotes(NamedTuple):
    votes: Span  # trees x rows
    n_rows: int
    choices: Span  # the leading class of each stored value


class WeightedSums(NamedTuple):
    """A tree adds its weight for the leaf's class. Without `choices`, a mixed leaf splits its vote."""

    totals: Span  # rows x classes
    weights: Span  # trees x classes
    choices: Span


@part
def _add_leaf(totals: Span, place: int, forest: Forest, first_value: int, leaf: int) -> None:
    width, value = forest.value_width, forest.nodes[leaf].threshold
    if value < 0:
        totals[place * width + ~value] += 1.0
    else:
        for j in range(width):
            totals[place * width + j] += forest.values[(first_value + value) * width + j]


@collect.register(Sums)
def _add_values(sink: Sums, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span) -> None:
    first_value = forest.value_starts[tree]
    for i in range(len(rows)):
        _add_leaf(sink.totals, block.first_row + rows[i], forest, first_value, leaves[i])


@collect.register(GroupSums)
def _add_to_group(sink: GroupSums, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span) -> None:
    n_groups = sink.groups[len(sink.groups) - 1] + 1
    for i in range(len(rows)):
        place = (block.first_row + rows[i]) * n_groups + sink.groups[tree]
        _add_leaf(sink.totals, place, forest, forest.value_starts[tree], leaves[i])


@collect.register(Leaves)
def _note_leaves(sink: Leaves, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span) -> None:
    first = tree * (len(sink.numbers) // (len(forest.node_starts) - 1)) + block.first_row
    for i in range(len(rows)):
        sink.numbers[first + rows[i]] = leaves[i] - forest.node_starts[tree]


@collect.register(TreeVotes)
def _note_votes(sink: TreeVotes, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span) -> None:
    first, first_value = tree * sink.n_rows + block.first_row, forest.value_starts[tree]
    for i in range(len(rows)):
        value = forest.nodes[leaves[i]].threshold
        sink.votes[first + rows[i]] = ~value if value < 0 else sink.choices[first_value + value]


@collect.register(WeightedSums)
def _add_weights(
    sink: WeightedSums, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span
) -> None:
    width, first_value = forest.value_width, forest.value_starts[tree]
    weights = window(sink.weights, tree * width, width)
    for i in range(len(rows)):
        at, value = (block.first_row + rows[i]) * width, forest.nodes[leaves[i]].threshold
        if value < 0:
            sink.totals[at + ~value] += weights[~value]
        elif len(sink.choices):
            choice = sink.choices[first_value + value]
            sink.totals[at + choice] += weights[choice]
        else:
            for c in range(width):
                sink.totals[at + c] += weights[c] * forest.values[(first_value + value) * width + c]


@part
def _walk_few(sink: Sink, forest: Forest, table: Span, n_rows: int, scratch: Span) -> int:
    """`scratch` holds a block's three lists, and then the rows' keys with their NaN-left copies."""
    n_columns, copy_offset = len(table) // n_rows, 1 << (forest.column_bits - 1)
    keys, nothing = window(scratch, LISTS_SIZE, len(scratch) - LISTS_SIZE), window(scratch, 0, 0)
    found = fill_rows(table, n_columns, 1, n_rows, n_columns, keys, copy_offset)
    block = Block(
        keys,
        first_row=0,
        n_rows=n_rows,
        stride=copy_offset + 1 + n_columns,
        has_missing=True,
        row_mask=nothing,
        walkers=window(scratch, 0, _LIST),
        rows=window(scratch, _LIST, _LIST),
        leaves=window(scratch, 2 * _LIST, _LIST),
        codes=nothing,
    )
    walk_trees(sink, forest, block)
    return found


@kernel
def mean_of_few(forest: Forest, table: Span, n_rows: int, scratch: Span, means: Span, divisor: int) -> int:
    forest, table, scratch, means = spans((forest, table, scratch, means))
    found = _walk_few(Sums(means), forest, table, n_rows, scratch)
    for i in range(len(means)):
        means[i] /= divisor
    return found


@kernel
def weigh_few(
    forest: Forest, table: Span, n_rows: int, scratch: Span, probabilities: Span, weighing: Weighing
) -> int:
    forest, table, scratch, probabilities, weighing = spans((forest, table, scratch, probabilities, weighing))
    weights, choices, terms, odds_of_none = weighing
    found = _walk_few(WeightedSums(probabilities, weights, choices), forest, table, n_rows, scratch)
    finish_rows(probabilities, forest.value_width, terms, odds_of_none)
    return found
