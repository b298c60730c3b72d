"""Which columns hold words, and those words as hashes, so that no model keeps anybody's sentences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from weald._columns.column import CATEGORY, MISSING_LABELS, TEXT, Column, tidy_label
from weald._columns.features.word_scores import count_words
from weald._columns.inference import as_text, distinct_values, learn_column
from weald._columns.parser import likely_kinds
from weald._engine.buffers import Array
from weald._engine.samples import spread_rows

_SAMPLED_TEXTS = 500
_FEWEST_TEXTS = 30
_WORDS_OF_A_TEXT, _WORDS_OF_A_LABEL = 3.0, 1.5  # on average
_LONGEST_NAME = 40  # characters, on average


def _sample(texts: Any) -> list[str]:
    return list(map(as_text, texts.take(spread_rows(len(texts), _SAMPLED_TEXTS)).tolist()))


def _mean_words(sample: list[str]) -> float:
    """Only what has a letter counts, or dates and lists of numbers would."""
    return sum(any(map(str.isalpha, word)) for text in sample for word in text.split()[:20]) / len(sample)


def _are_names(sample: list[str]) -> bool:
    """Of people, as a rule, by which nobody should be judged unasked."""
    are_short = np.mean([len(text) for text in sample]) <= _LONGEST_NAME
    return bool(are_short and np.mean([text.istitle() for text in sample]) > 0.5)


def _hardly_recur(n_distinct: int, n_rows: int) -> bool:
    return 2 * n_distinct > n_rows


def is_free_text(cells: pd.Series) -> bool:
    """Texts of several words, of which most occur once."""
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    if not pd.api.types.is_string_dtype(cells := cells.dropna()):
        return False
    sample = _sample(cells.array)
    if len(sample) < _FEWEST_TEXTS or _mean_words(sample) < _WORDS_OF_A_TEXT or _are_names(sample):
        return False
    return _hardly_recur(cells.nunique(), len(cells)) and not likely_kinds(sample)


def _with_words(column: Column, n_rows: int, is_asked: bool) -> Column:
    """A category whose labels are made of words, such as job titles, is also read word by word."""
    if column.kind != CATEGORY or not isinstance(column.levels[0], str):
        return column
    if not is_asked:
        sample = _sample(np.array(column.levels, object))
        is_asked = len(sample) >= _FEWEST_TEXTS and _mean_words(sample) >= _WORDS_OF_A_LABEL
        is_asked = is_asked and not (_hardly_recur(len(column.levels), n_rows) and _are_names(sample))
    return replace(column, has_words=True) if is_asked else column


def learn_column_with_words(name: str, cells: pd.Series, *, declared: bool, is_asked: bool) -> Column:
    """Unless `text_features` asks for its words, this guesses. Texts that recur are categories too."""
    if is_asked and cells.dtype.kind != "O" and cells.notna().any():
        raise ValueError(f"text_features names {name!r}, which holds no text but {cells.dtype}.")
    if is_asked:
        is_free = _hardly_recur(len(distinct_values(name, cells)[1]), cells.count())
    else:
        is_free = is_free_text(cells)
    if is_free and not declared:
        return Column(name, TEXT, has_words=True)
    column = learn_column(name, cells, declared=declared or is_asked)
    return _with_words(column, len(cells), is_asked)


def _distinct_texts(name: str, cells: pd.Series) -> tuple[Array, list[str]]:
    """The last text is empty, and the place of missing cells."""
    positions, distinct = distinct_values(name, cells)
    texts = (tidy_label(as_text(each)) for each in distinct)
    return positions, [*("" if text in MISSING_LABELS else text for text in texts), ""]


def text_of_cell(cell: Any) -> str:
    positions, texts = _distinct_texts("text", pd.Series([cell], dtype=object))
    return texts[positions[0]]


def hash_texts(name: str, cells: pd.Series) -> Array:
    """A float32 between 2**-63 and 2**65 for each text, by which equal rows are recognised."""
    positions, texts = _distinct_texts(name, cells)
    hashes = pd.util.hash_array(
        np.array([each.encode(errors="replace") for each in texts], object), categorize=False
    )
    numbers = ((hashes >> np.uint64(34)) + np.uint64(2**29)).astype(np.uint32).view(np.float32)
    return np.where(list(map(bool, texts)), numbers, np.nan)[positions]


def words_of_frame(columns: Sequence[Column], frame: pd.DataFrame) -> sparse.csr_array:
    """`count_words` of the columns that have any. Equal texts are read once."""
    blocks = []
    for position, column in enumerate(columns):
        if column.has_words:
            positions, texts = _distinct_texts(column.name, frame.iloc[:, position])
            blocks.append(count_words([texts])[positions])
    return sparse.hstack(blocks, format="csr")
