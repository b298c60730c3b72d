"""Words as hashes, and their tf-idf weights."""

import math

from weald._kernels.features import find
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.scalars import greater, lesser
from weald._kernels.toolkit.spans import Span, spans, window

HASHES = 2**22  # of one column's words
_SPACE, _END = ord(" "), ord("\n")
_LOW = 0xFFFFFFFF


@part
def _rotated(bits: int, steps: int) -> int:
    return (bits << steps | bits >> (32 - steps)) & _LOW


@part
def _hash(text: Span) -> int:
    """The size of MurmurHash3's signed 32 bits, as in scikit-learn's `HashingVectorizer`."""
    state = 0
    for first in range(0, len(text), 4):
        block, size = 0, lesser(len(text) - first, 4)
        for i in range(size):
            block |= text[first + i] << 8 * i
        state ^= _rotated(block * 0xCC9E2D51 & _LOW, 15) * 0x1B873593 & _LOW
        if size == 4:
            state = _rotated(state, 13) * 5 + 0xE6546B64 & _LOW
    state ^= len(text)
    state = (state ^ state >> 16) * 0x85EBCA6B & _LOW
    state = (state ^ state >> 13) * 0xC2B2AE35 & _LOW
    state ^= state >> 16
    return lesser(state, 2**32 - state) % HASHES


@kernel
def hash_words(texts: Span, n_columns: int, hashes: Span, row_starts: Span) -> None:
    """Of each word and each pair of them, with a block of HASHES for each column.

    `texts` is UTF-8, row after row. A space follows each word, and a line feed each text.
    """
    texts, hashes, row_starts = spans((texts, hashes, row_starts))
    count = n_texts = start = before = row_starts[0] = 0
    for end in range(len(texts)):
        if texts[end] == _END:
            n_texts += 1
            row_starts[(n_texts + n_columns - 1) // n_columns] = count
            start = before = end + 1
        elif texts[end] == _SPACE:
            block = n_texts % n_columns * HASHES
            if before < start:
                hashes[count] = block + _hash(window(texts, before, end - before))
                count += 1
            hashes[count] = block + _hash(window(texts, start, end - start))
            count, before, start = count + 1, start, end + 1


@kernel
def weigh_words(
    row_starts: Span, hashes: Span, counts: Span, kept: Span, idf: Span, places: Span, weights: Span
) -> None:
    """Each count's place among the `kept` hashes, and its weight, which is 0 if it has none.

    A row's hashes are sorted. Each column's weights get a length of 1, so that a long text drowns no title.
    """
    row_starts, hashes, counts, kept = spans((row_starts, hashes, counts, kept))
    idf, places, weights = spans((idf, places, weights))
    for row in range(len(row_starts) - 1):
        first, squares, end = row_starts[row], 0.0, row_starts[row + 1]
        for i in range(row_starts[row], end):
            place = find(kept, hashes[i])
            places[i] = greater(place, 0)
            weights[i] = (1 + math.log(counts[i])) * idf[place] if place >= 0 else 0.0
            squares += weights[i] * weights[i]
            if i + 1 == end or hashes[i + 1] // HASHES != hashes[i] // HASHES:
                for own in range(first, i + 1):
                    weights[own] /= math.sqrt(squares + 1e-30)
                first, squares = i + 1, 0.0


@kernel
def add_word_scores(row_starts: Span, places: Span, weights: Span, coefficients: Span, scores: Span) -> None:
    """The sparse product, whose matrix would take longer to build than one row takes."""
    row_starts, places, weights = spans((row_starts, places, weights))
    coefficients, scores = spans((coefficients, scores))
    width = len(scores) // (len(row_starts) - 1)
    for row in range(len(row_starts) - 1):
        for i in range(row_starts[row], row_starts[row + 1]):
            for output in range(width):
                scores[row * width + output] += weights[i] * coefficients[places[i] * width + output]
