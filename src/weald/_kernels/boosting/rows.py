"""A thread's passes over its shards of rows: gradients, the bag, histograms and partitions."""

from weald._kernels.boosting.losses import LossState, gradient_and_hessian, row_loss, start_round
from weald._kernels.boosting.state import HALF, N_PARTS, Bins, Booster, Workspace
from weald._kernels.toolkit.jit import part
from weald._kernels.toolkit.lanes import LANES, as_integers, float_total, load, store, total, where, zeros
from weald._kernels.toolkit.scalars import greater, lesser, widen
from weald._kernels.toolkit.spans import Record, Span, prefetch, window
from weald._kernels.toolkit.threads import Team

_COLUMNS_AT_ONCE = 8  # their cells stay in the L1 cache
_ROWS_AT_ONCE = 1024
_AHEAD = 24  # rows


@part
def own_shards(booster: Booster, team: Team) -> range:
    return range(team.member, len(booster.shard_sums), team.size)


@part
def extent_of(booster: Booster, shard: int, node: int) -> Record:
    return booster.extents[shard * len(booster.refitted) + node]


@part
def _bounds(booster: Booster, shard: int) -> tuple[int, int]:
    first = shard * booster.shard_size
    return first, lesser(first + booster.shard_size, len(booster.weights))


@part
def sum_losses(loss: LossState, booster: Booster, shard: int) -> None:
    """Begin a round."""
    first, last = _bounds(booster, shard)
    start_round(loss, booster.raw, first, last)
    sums = window(booster.shard_losses, shard * N_PARTS, N_PARTS)
    for i in range(N_PARTS):
        sums[i] = 0.0
    for i in range(booster.held_out_starts[shard], booster.held_out_starts[shard + 1]):
        own = row_loss(loss, booster.raw, booster.held_out_rows[i], len(booster.weights))
        sums[booster.held_out_parts[i]] += booster.held_out_weights[i] * own


@part
def sum_gradients(loss: LossState, booster: Booster, shard: int, output: int) -> None:
    """Their sizes, from which the finest units follow whose sums cannot overflow."""
    first, last = _bounds(booster, shard)
    offset, gradients, hessians = output * len(booster.weights), zeros(), zeros()
    for row in range(first, last, LANES):
        gradient, hessian = gradient_and_hessian(loss, booster.raw, output, row, offset + row)
        gradients += load(booster.weights, row) * greater(gradient, 0 - gradient)
        hessians += load(booster.weights, row) * hessian
    booster.shard_sums[shard].gradients = float_total(gradients)
    booster.shard_sums[shard].hessians = float_total(hessians)


@part
def pack_gradients(loss: LossState, booster: Booster, units: Span, shard: int, output: int) -> None:
    """Gradients are rounded to the nearest unit and Hessians up, so that no row weighs nothing."""
    first, last = _bounds(booster, shard)
    offset, gradient_unit, hessian_unit = output * len(booster.weights), units[0], units[1]
    for row in range(first, last, LANES):
        gradient, hessian = gradient_and_hessian(loss, booster.raw, output, row, offset + row)
        weights = load(booster.weights, row)
        scaled = weights * gradient * gradient_unit
        high = as_integers(where(scaled < 0, scaled - 0.5, scaled + 0.5))
        store(booster.packed, row, (high << HALF) + as_integers(weights * hessian * hessian_unit) + 1)


@part
def derived_seed(seed: int, number: int) -> int:
    mixed = (seed + number) * 6364136223846793005
    return (mixed ^ (mixed >> 29)) * 6364136223846793005


@part
def draw_bag(bins: Bins, booster: Booster, spare: Span, shard: int, subsample: float, seed: int) -> None:
    """A row's lot is a hash of its number and the tree's seed."""
    first, last = _bounds(booster, shard)
    last, limit = lesser(last, bins.n_rows), int(subsample * 2.0**31)
    middle, n_rest = first, 0
    if subsample >= 1 and not len(booster.held_out_rows):
        for row in range(first, last):
            booster.partition[row] = row
        middle = last
    for row in range(middle, last):
        lot = (derived_seed(seed, row) >> HALF) & (2**31 - 1)
        drawn = (lot < limit) & (booster.weights[row] > 0)
        booster.partition[middle] = spare[n_rest] = row
        middle, n_rest = middle + drawn, n_rest + 1 - drawn
    _copy(spare, booster.partition, middle, n_rest)
    root = extent_of(booster, shard, 0)
    root.start, root.end, root.rest_start, root.rest_end = first, middle, middle, last


@part
def _copy(source: Span, target: Span, start: int, size: int) -> None:
    whole = size & -LANES
    for i in range(0, whole, LANES):
        store(target, start + i, load(source, i))
    for i in range(whole, size):
        target[start + i] = source[i]


@part
def _add_columns(bins: Bins, packed: Span, rows: Span, cells: Span, first: int, count: int) -> None:
    """Up to eight columns from `first`, spelt out so that each one's cells are found in a register."""
    n_columns, starts = len(bins.n_bins), window(bins.starts, first, count)
    a, b = starts[0], starts[lesser(1, count - 1)]
    c, d = starts[lesser(2, count - 1)], starts[lesser(3, count - 1)]
    e, f = starts[lesser(4, count - 1)], starts[lesser(5, count - 1)]
    g, h = starts[lesser(6, count - 1)], starts[lesser(7, count - 1)]
    size = len(cells)
    of_a, of_b, of_c = window(cells, a, size - a), window(cells, b, size - b), window(cells, c, size - c)
    of_d, of_e, of_f = window(cells, d, size - d), window(cells, e, size - e), window(cells, f, size - f)
    of_g, of_h = window(cells, g, size - g), window(cells, h, size - h)
    for i in range(len(rows)):
        row = rows[i]
        if first == 0:
            ahead = rows[lesser(i + _AHEAD, len(rows) - 1)]
            prefetch(packed, ahead)
            prefetch(bins.by_row, ahead * n_columns)
            prefetch(bins.by_row, ahead * n_columns + lesser(n_columns - 1, 63))
        amount, own = packed[row], window(bins.by_row, row * n_columns + first, count)
        of_a[own[0]] += amount
        if count > 1:
            of_b[own[1]] += amount
        if count > 2:
            of_c[own[2]] += amount
        if count > 3:
            of_d[own[3]] += amount
        if count > 4:
            of_e[own[4]] += amount
        if count > 5:
            of_f[own[5]] += amount
        if count > 6:
            of_g[own[6]] += amount
        if count > 7:
            of_h[own[7]] += amount


@part
def _add_dense(bins: Bins, packed: Span, rows: Span, cells: Span) -> None:
    n_columns = len(bins.n_bins)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = window(rows, start, lesser(_ROWS_AT_ONCE, len(rows) - start))
        if n_columns >= _COLUMNS_AT_ONCE:
            _add_columns(bins, packed, some, cells, 0, _COLUMNS_AT_ONCE)
        for first in range(_COLUMNS_AT_ONCE, n_columns - _COLUMNS_AT_ONCE + 1, _COLUMNS_AT_ONCE):
            _add_columns(bins, packed, some, cells, first, _COLUMNS_AT_ONCE)
        n_left = n_columns % _COLUMNS_AT_ONCE
        if n_left:
            _add_columns(bins, packed, some, cells, n_columns - n_left, n_left)


@part
def _add_sparse(bins: Bins, packed: Span, rows: Span, cells: Span) -> int:
    """The stored values alone. Returns the rows' total."""
    everything = 0
    for i in range(len(rows)):
        row = rows[i]
        everything += packed[row]
        for at in range(bins.row_starts[row], bins.row_starts[row + 1]):
            cells[bins.stored_cells[at]] += packed[row]
    return everything


@part
def column_total(bins: Bins, cells: Span, column: int) -> int:
    found = 0
    for i in range(bins.starts[column], bins.starts[column + 1], LANES):
        found += total(load(cells, i))
    return found


@part
def add_histogram(bins: Bins, booster: Booster, team: Team, node: int, cells: Span) -> None:
    """A sparse table needs the cells zeroed."""
    everything = 0
    for shard in own_shards(booster, team):
        extent = extent_of(booster, shard, node)
        rows = window(booster.partition, widen(extent.start), widen(extent.end - extent.start))
        if len(bins.row_starts):
            everything += _add_sparse(bins, booster.packed, rows, cells)
        else:
            _add_dense(bins, booster.packed, rows, cells)
    for column in range(len(bins.zero_cells)):
        cells[bins.zero_cells[column]] += everything - column_total(bins, cells, column)


@part
def _sparse_place(bins: Bins, row: int, column: int) -> int:
    first, low, high = bins.starts[column], bins.row_starts[row], bins.row_starts[row + 1]
    while low < high:
        middle = (low + high) >> 1
        is_before = bins.stored_cells[middle] < first
        low, high = where(is_before, middle + 1, low), where(is_before, high, middle)
    if low < bins.row_starts[row + 1] and bins.stored_cells[low] < bins.starts[column + 1]:
        return int(bins.stored_cells[low] - first)
    return int(bins.zero_cells[column] - first)


@part
def _partition(bins: Bins, rows: Span, workspace: Workspace, column: int) -> int:
    """Keeps the rows' order on both sides, and returns how many go left."""
    goes_left, spare, n_left = workspace.goes_left, workspace.spare, 0
    if len(bins.row_starts):
        for i in range(len(rows)):
            rows[n_left] = spare[i - n_left] = row = rows[i]
            n_left += goes_left[_sparse_place(bins, row, column)]
    elif not len(bins.by_column):
        n_columns = len(bins.n_bins)
        for i in range(len(rows)):
            prefetch(bins.by_row, rows[lesser(i + _AHEAD, len(rows) - 1)] * n_columns + column)
            rows[n_left] = spare[i - n_left] = row = rows[i]
            n_left += goes_left[bins.by_row[row * n_columns + column]]
    else:
        places = window(bins.by_column, column * bins.n_rows, bins.n_rows)
        for i in range(len(rows)):
            row = rows[i]
            left = goes_left[places[row]]
            rows[n_left] = spare[i - n_left] = row
            n_left += left
    _copy(spare, rows, n_left, len(rows) - n_left)
    return n_left


@part
def partition_node(bins: Bins, booster: Booster, workspace: Workspace, team: Team, node: int) -> bool:
    """By the node's split. True if fewer of this thread's rows in the bag go right than left."""
    split = workspace.splits[node]
    column, excess = widen(split.column), 0
    first, size = bins.starts[column], bins.starts[column + 1] - bins.starts[column]
    for place in range(size):
        workspace.goes_left[place] = workspace.places[first + place] - first <= split.place
    workspace.goes_left[size - 1] = split.missing_left
    for shard in own_shards(booster, team):
        parent, left = extent_of(booster, shard, node), extent_of(booster, shard, widen(split.left))
        right = extent_of(booster, shard, split.left + 1)
        left.start, left.rest_start = parent.start, parent.rest_start
        right.end, right.rest_end = parent.end, parent.rest_end
        bag = window(booster.partition, widen(parent.start), widen(parent.end - parent.start))
        rest = window(booster.partition, widen(parent.rest_start), widen(parent.rest_end - parent.rest_start))
        left.end = right.start = parent.start + _partition(bins, bag, workspace, column)
        left.rest_end = right.rest_start = parent.rest_start + _partition(bins, rest, workspace, column)
        excess += 2 * (left.end - left.start) - len(bag)
    return excess > 0


@part
def add_step(booster: Booster, raw: Span, shard: int, node: int, step: float) -> None:
    extent = extent_of(booster, shard, node)
    for at in range(widen(extent.start), widen(extent.end)):
        raw[booster.partition[at]] += step
    for at in range(widen(extent.rest_start), widen(extent.rest_end)):
        raw[booster.partition[at]] += step


@part
def count_rows(booster: Booster, node: int) -> int:
    """Those in the bag, in all shards."""
    count = 0
    for shard in range(len(booster.shard_sums)):
        extent = extent_of(booster, shard, node)
        count += extent.end - extent.start
    return count
