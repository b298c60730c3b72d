"""Rows of a text table that are not data: empty ones, repeated headers, a closing total and footnotes."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.io.tables.base import Block, TableWarning
from weald.io.tables.numbers import is_number_text, spelled_numbers
from weald.io.tables.strings import BLANKS, could_be

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale?|totaal):?", re.IGNORECASE)
_ROUNDING = 1e-3
_WORDS = re.compile(r"[^\W\d_]{2}\S*\s+\S")
_LAST_ROWS = 20


def data_rows(blocks: Iterator[Block]) -> Iterator[Block]:
    """The blocks with only their rows of data; none is empty."""
    held, is_whole = None, True
    for block in blocks:
        if not block.typed:
            block = _without(block, _rows_of(block, [""] * block.cells.num_columns))
            if block.cells.num_columns > 1:
                block = _without(block, _rows_of(block, block.cells.column_names))
        if len(block.rows):
            if held is not None:
                is_whole = False
                yield held
            held = block
    if held is not None:
        yield held if held.typed else _without_total(_without_footnotes(held), is_whole)


def _rows_of(block: Block, texts: list[str]) -> np.ndarray:
    """Positions of the rows that hold just these texts. The first column rules out nearly all."""
    positions = np.flatnonzero(np.concatenate([could_be(chunk, texts[0]) for chunk in block.cells[0].chunks]))
    for cells, text in zip(block.cells.itercolumns(), texts, strict=True):
        if not len(positions):
            break
        cells = cells.take(positions)
        positions = positions[pc.equal(pc.utf8_trim(cells, BLANKS), text).fill_null(not text).to_numpy()]
    return positions


def _without(block: Block, positions: np.ndarray) -> Block:
    if not len(positions):
        return block
    keep = np.ones(len(block.rows), dtype=bool)
    keep[positions] = False
    return replace(block, cells=block.cells.filter(keep), rows=block.rows[keep])


def _without_footnotes(block: Block) -> Block:
    """Closing rows of just a few words, under a column of numbers. They would turn it into labels."""
    columns = (column[-_LAST_ROWS:].to_pylist() for column in block.cells.itercolumns())
    rows = [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]
    n_notes = 0
    while rows and len(rows[-1]) > 1 and _WORDS.search(rows[-1][0]) and not any(rows[-1][1:]):
        n_notes, rows = n_notes + 1, rows[:-1]
    above = [row[0] for row in rows if row[0]]
    if not (n_notes and above and all(map(is_number_text, above))):
        return block
    warnings.warn(f"The note from row {block.rows[-n_notes]} on was left out.", TableWarning, stacklevel=2)
    return _without(block, np.arange(-n_notes, 0))


def _without_total(block: Block, is_whole: bool) -> Block:
    last = (column[-1].as_py() or "" for column in block.cells.itercolumns())
    is_labelled = any(_TOTAL.fullmatch(cell.strip()) for cell in last)
    if not is_labelled or not any(
        _ends_in_sum(column, block.decimal, is_whole) for column in block.cells.columns
    ):
        return block
    warnings.warn(f"Row {block.rows[-1]} holds totals and was left out.", TableWarning, stacklevel=2)
    return _without(block, np.array([-1]))


def _ends_in_sum(cells: pa.ChunkedArray, decimal: str | None, is_whole: bool) -> bool:
    """Whether the last cell adds up those above, or exceeds them when earlier blocks are gone."""
    texts = pc.utf8_trim(cells.combine_chunks(), BLANKS)
    bare, _ = spelled_numbers(texts, decimal or ".", fixed=False, with_unit=True)
    numbers = bare.cast(pa.float64()).to_numpy(zero_copy_only=False)
    above = numbers[:-1][np.isfinite(numbers[:-1]) & (numbers[:-1] != 0)]
    if not is_whole and numbers[-1] > above.sum() >= 0:
        return True
    return len(above) > 1 and bool(np.isclose(numbers[-1], above.sum(), rtol=_ROUNDING, atol=0))
