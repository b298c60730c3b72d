"""Path-dependent SHAP values of trees, for a block of rows at once.

A player is a column, or several that count as one. On the path to a leaf, r is the fraction of the training
weight that follows it at a player's splits, and p is 1 if the row does. The leaf's value v then gives the
player v (p - r) times the integral over [0, 1] of the product of the other players' factors r + t (p - r).
That is a polynomial, so a few Gauss-Legendre points give it exactly. Every factor lies in (0, 1], so nothing
cancels in a deep tree.

One pass, depth first, carries the product down and the leaves' sum up. A player's factor changes at each of
its splits, so each step credits it with the change since its step before.
"""

from typing import NamedTuple

from weald._kernels.keys import HIGHEST_KEY
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.lanes import LANES, load, look_up, multiply_add, repeated, store, where, zeros
from weald._kernels.toolkit.scalars import greater, widen
from weald._kernels.toolkit.spans import Span, spans
from weald._kernels.walk import Forest

ROWS = 4 * LANES
_BITS = 63


class Game(NamedTuple):
    """What the trees are worth to the players, for one output."""

    players: Span  # by column of the block
    is_category: Span  # likewise
    fractions: Span  # by node: its part of its parent's weight
    values: Span  # by node: a leaf's. A split's is 0 only if all leaves below it are.
    n_points: Span  # by tree
    points: Span  # for each number of points, `stride` entries; like the next
    point_weights: Span
    stride: int


class Path(NamedTuple):
    """By depth, the steps from the root. The root's entries say that no player has had a step yet."""

    nodes: Span
    turns: Span  # how many of the node's children are done
    players: Span
    earlier: Span  # the depth of the same player's step before
    reach: Span  # r
    follows: Span  # x ROWS: p
    inverses: Span  # x stride: one over the factor of a row that follows
    products: Span  # x points x ROWS, like the next
    sums: Span
    latest: Span  # by player: the depth of its last step
    following: Span  # by point, like the next: for the rows that follow this step
    straying: Span  # and for those that followed the player's steps before


@kernel
def measure_paths(
    forest: Forest, players: Span, fractions: Span, scratch: Span, reach: Span, n_players: Span, depths: Span
) -> None:
    """Each node's part of its root's weight; each tree's depth, and at least the most players on a path.

    `reach` comes as ones, and the last two as zeros. So does `scratch`, which is nodes x 3.
    """
    forest, players, fractions, scratch = spans((forest, players, fractions, scratch))
    reach, n_players, depths = spans((reach, n_players, depths))
    for tree in range(len(depths)):
        for node in range(forest.node_starts[tree], forest.node_starts[tree + 1]):
            link = widen(forest.nodes[node].link)
            seen, count, depth = scratch[3 * node], scratch[3 * node + 1], scratch[3 * node + 2]
            n_players[tree], depths[tree] = greater(n_players[tree], count), greater(depths[tree], depth)
            ahead = link >> forest.column_bits
            if ahead:
                player = players[link & ((1 << (forest.column_bits - 1)) - 1)]
                bit = 1 << player if player < _BITS else 0
                for child in range(node + ahead, node + ahead + 2):
                    reach[child] = reach[node] * fractions[child]
                    scratch[3 * child] = seen | bit
                    scratch[3 * child + 1] = count + (seen & bit == 0)
                    scratch[3 * child + 2] = depth + 1


@part
def _note_followers(
    forest: Forest, game: Game, path: Path, cells: Span, n_rows: int, tree: int, depth: int
) -> None:
    split = forest.nodes[path.nodes[depth - 1]]
    link, nan_bit = widen(split.link), 1 << (forest.column_bits - 1)
    column, side = link & (nan_bit - 1), path.turns[depth - 1] - 1
    slots = tree * forest.category_starts[len(forest.category_columns)]
    for row in range(0, n_rows, LANES):
        if game.is_category[column]:
            keys = look_up(forest.category_orders, slots, cells, column * ROWS + row)
        else:
            keys = load(cells, column * ROWS + row)
        sides = where(keys > split.threshold, repeated(keys, 1), 0)
        sides = where(keys == HIGHEST_KEY, int(link & nan_bit == 0), sides)
        followed = load(path.follows, path.earlier[depth] * ROWS + row)
        store(path.follows, depth * ROWS + row, where(sides == side, followed, 0))


@part
def _step_down(game: Game, path: Path, n_rows: int, n_points: int, depth: int, is_leaf: bool) -> None:
    """The player's factor in the product is replaced by its new one. A leaf's product is its sum."""
    node, earlier = path.nodes[depth], path.earlier[depth]
    reach = path.reach[depth] = path.reach[earlier] * game.fractions[node]
    value = game.values[node] if is_leaf else 1.0
    for point in range(0, n_points, LANES):
        t = load(game.points, n_points * game.stride + point)
        factor, inverse = t * (1 - reach) + reach, load(path.inverses, earlier * game.stride + point) * value
        store(path.inverses, depth * game.stride + point, 1.0 / factor)
        store(path.following, point, factor * inverse)
        store(path.straying, point, (1.0 - t) * reach * inverse)
    astray, target = game.fractions[node] * value, path.sums if is_leaf else path.products
    for row in range(0, n_rows, LANES):
        follows = load(path.follows, depth * ROWS + row) == 1
        followed = load(path.follows, earlier * ROWS + row) == 1
        for point in range(n_points):
            at = (depth * n_points + point) * ROWS + row
            ratio = where(followed, zeros() + path.straying[point], astray)
            ratio = where(follows, path.following[point], ratio)
            store(target, at, load(path.products, at - n_points * ROWS) * ratio)


@part
def _step_up(
    game: Game, path: Path, n_rows: int, n_points: int, depth: int, is_first: bool, totals: Span
) -> None:
    """Credit the player, and hand the sum to the parent. A row that strayed earlier brings no change."""
    earlier = path.earlier[depth]
    for point in range(0, n_points, LANES):
        t = load(game.points, n_points * game.stride + point)
        weight = load(game.point_weights, n_points * game.stride + point)
        before = load(path.inverses, earlier * game.stride + point) * (1 - path.reach[earlier])
        now = load(path.inverses, depth * game.stride + point) * (1 - path.reach[depth])
        store(path.following, point, weight * (now - before))
        store(path.straying, point, weight * (1.0 / (t - 1.0) - before))
    for row in range(0, n_rows, LANES):
        if_following = if_straying = zeros()
        for point in range(n_points):
            at = (depth * n_points + point) * ROWS + row
            sums, above = load(path.sums, at), at - n_points * ROWS
            if_following = multiply_add(sums, path.following[point], if_following)
            if_straying = multiply_add(sums, path.straying[point], if_straying)
            store(path.sums, above, sums if is_first else sums + load(path.sums, above))
        change = where(load(path.follows, earlier * ROWS + row) == 1, if_straying, 0.0)
        change = where(load(path.follows, depth * ROWS + row) == 1, if_following, change)
        at = path.players[depth] * ROWS + row
        store(totals, at, load(totals, at) + change)


@kernel
def add_shap_values(forest: Forest, game: Game, path: Path, cells: Span, n_rows: int, totals: Span) -> None:
    """Add to `totals`, players x ROWS. `cells` is (1 + columns) x ROWS: keys, or a category's slot."""
    forest, game, path, cells, totals = spans((forest, game, path, cells, totals))
    for tree in range(len(game.n_points)):
        n_points, depth = game.n_points[tree], 0
        path.nodes[0], path.turns[0] = forest.node_starts[tree], 0
        for at in range(0, n_points * ROWS, LANES):
            store(path.products, at, 1.0)
        while depth >= 0:
            node, turn = path.nodes[depth], path.turns[depth]
            link = widen(forest.nodes[node].link)
            left = node + (link >> forest.column_bits)
            if left == node or turn == 2:
                if depth:
                    is_first = path.turns[depth - 1] == 1 or game.values[node - 1] == 0
                    _step_up(game, path, n_rows, n_points, depth, is_first, totals)
                    path.latest[path.players[depth]] = path.earlier[depth]
                depth -= 1
                continue
            path.turns[depth], child = turn + 1, left + turn
            if game.values[child] != 0:
                depth += 1
                player = game.players[link & ((1 << (forest.column_bits - 1)) - 1)]
                path.nodes[depth], path.turns[depth], path.players[depth] = child, 0, player
                path.earlier[depth], path.latest[player] = path.latest[player], depth
                _note_followers(forest, game, path, cells, n_rows, tree, depth)
                is_leaf = widen(forest.nodes[child].link) >> forest.column_bits == 0
                _step_down(game, path, n_rows, n_points, depth, is_leaf)
