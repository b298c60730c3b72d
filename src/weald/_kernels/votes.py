"""Sinks for trees' votes, and a whole weighted prediction of a few rows in one call."""

from typing import Any, NamedTuple

from .blocks import fill_rows
from .probabilities import finish_rows
from .toolkit.jit import kernel
from .toolkit.spans import Span, spans, window
from .walk import Block, Forest, collect, walk_trees


class Ballots(NamedTuple):
    ballots: Span  # trees x rows
    n_rows: int
    choices: Span  # the leading class of each stored value


class WeightedSums(NamedTuple):
    """A tree adds its weight for the leaf's class. Without `choices`, a mixed leaf splits its vote."""

    totals: Span  # rows x classes
    weights: Span  # trees x classes
    choices: Span


@collect.register(Ballots)
def _note_votes(sink: Ballots, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span) -> None:
    first, first_value = tree * sink.n_rows + block.first_row, forest.value_starts[tree]
    for i in range(len(rows)):
        value = forest.nodes[leaves[i]].bar
        sink.ballots[first + rows[i]] = ~value if value < 0 else sink.choices[first_value + value]


@collect.register(WeightedSums)
def _add_weights(
    sink: WeightedSums, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span
) -> None:
    width, first_value = forest.value_width, forest.value_starts[tree]
    weights = window(sink.weights, tree * width, width)
    for i in range(len(rows)):
        at, value = (block.first_row + rows[i]) * width, forest.nodes[leaves[i]].bar
        if value < 0:
            sink.totals[at + ~value] += weights[~value]
        elif len(sink.choices):
            choice = sink.choices[first_value + value]
            sink.totals[at + choice] += weights[choice]
        else:
            for c in range(width):
                sink.totals[at + c] += weights[c] * forest.values[(first_value + value) * width + c]


@kernel
def weigh_few(
    forest: Forest, table: Span, n_rows: int, scratch: Span, totals: Span, weighing: Any, n_walkers: int
) -> int:
    """As `few_rows.mean_of_few`. `weighing` holds the weights, the choices and what `finish_rows` takes."""
    forest, table, scratch, totals, weighing = spans((forest, table, scratch, totals, weighing))
    weights, choices, terms, odds_of_none = weighing
    width, twin, none = len(table) // n_rows, 1 << (forest.column_bits - 1), window(scratch, 0, 0)
    lists = (
        window(scratch, 0, n_walkers),
        window(scratch, n_walkers, n_walkers),
        window(scratch, 2 * n_walkers, n_walkers),
    )
    keys = window(scratch, 3 * n_walkers, n_rows << forest.column_bits)
    found = fill_rows(table, width, 1, n_rows, width, keys, twin)
    block = Block(keys, 0, n_rows, twin + 1 + width, True, none, lists[0], lists[1], lists[2], none)
    walk_trees(WeightedSums(totals, weights, choices), forest, block)
    finish_rows(totals, forest.value_width, terms, odds_of_none)
    return found
