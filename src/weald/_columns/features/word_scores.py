"""What a row's words say of its target: ridge regression on their tf-idf weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from scipy import sparse

from weald._engine import budget
from weald._engine.buffers import Array, flat
from weald._kernels.words import HASHES, add_word_scores, hash_words, weigh_words
from weald._rules import FLOATS, INTEGERS, array
from weald._saving import Field, Saveable, require

Words: TypeAlias = sparse.csr_array | None  # rows x hashes: how often each occurs
_WORD = re.compile(r"\w+")
_MOST_WORDS = 2**18
_PENALTY = 1.0
_SOLVING = 0.3  # of an output's even share of the time left
_MOST_STEPS, _TOLERANCE = 30, 1e-3  # of the squared residual at the start


@dataclass(frozen=True, eq=False)
class WordScores(Saveable, saved_as="word_scores"):
    hashes: Array  # sorted: those that are kept
    idf: Array  # by those
    coefficients: Array  # those x outputs

    saved_fields: ClassVar = {
        "hashes": Field("hashes", INTEGERS),
        "idf": Field("idf", FLOATS),
        "coefficients": Field("coefficients", array("f", 2)),
    }

    def check_fields(self) -> None:
        require(0 < len(self.hashes) == len(self.idf) == len(self.coefficients), "bad word scores")

    def __len__(self) -> int:
        return self.coefficients.shape[1]

    def _weighed(self, counts: sparse.csr_array) -> tuple[Array, Array, Array]:
        row_starts, size = flat(counts.indptr, np.int64), len(counts.data)
        places, weights = np.empty(size, np.int32), np.empty(size, np.float32)
        kept = flat(self.hashes, np.int64), flat(self.idf, np.float32)
        weigh_words(
            row_starts, flat(counts.indices, np.int64), flat(counts.data, np.float32), *kept, places, weights
        )
        return row_starts, places, weights

    def tf_idf(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Rows x kept words."""
        row_starts, places, weights = self._weighed(counts)
        matrix = sparse.csr_array(
            (weights, places, counts.indptr.copy()), (len(row_starts) - 1, len(self.hashes))
        )
        matrix.eliminate_zeros()
        return matrix

    def apply(self, counts: sparse.csr_array) -> Array:
        scores = np.zeros((counts.shape[0], len(self)), np.float32)
        add_word_scores(*self._weighed(counts), flat(self.coefficients, np.float32), scores.reshape(-1))
        return scores


def count_words(by_column: Sequence[Sequence[str]]) -> sparse.csr_array:
    """Rows x hashes of words and of pairs of them, with a block of HASHES for each column of texts."""
    lines = (
        " ".join([*_WORD.findall(text.lower()), "\n"]) for row in zip(*by_column, strict=True) for text in row
    )
    texts, n_rows = bytearray("".join(lines).encode()), len(by_column[0])
    hashes, row_starts = np.empty(2 * texts.count(b" "), np.int64), np.empty(n_rows + 1, np.int64)
    hash_words(np.frombuffer(texts, np.uint8), len(by_column), hashes, row_starts)
    hashes, shape = hashes[: row_starts[-1]], (n_rows, len(by_column) * HASHES)
    counts = sparse.csr_array((np.ones(len(hashes), np.float32), hashes, row_starts), shape)
    counts.sum_duplicates()
    return counts


def _ridges(A: sparse.csr_array, targets: Array, weights: Array) -> Array:
    """Words x models, by conjugate gradients. `weights` is rows x models. No sum depends on threads."""

    def dots(one: Array, other: Array) -> Array:
        return np.einsum("wm,wm->m", one, other)

    residuals = A.T @ (weights * targets[:, None])
    scales = 1 / (A.power(2).T @ weights.mean(axis=1, keepdims=True) + np.float32(_PENALTY))
    solution, direction = np.zeros_like(residuals), residuals * scales
    first = size = dots(residuals, direction)
    for number in range(_MOST_STEPS):
        if (size <= _TOLERANCE * first).all() or (number and budget.seconds_left() < 0):
            break
        image = A.T @ (weights * (A @ direction)) + np.float32(_PENALTY) * direction
        step = size / dots(direction, image).clip(1e-30)
        solution += step * direction
        residuals -= step * image
        scaled = residuals * scales
        size, before = dots(residuals, scaled), size
        direction = scaled + size / before.clip(1e-30) * direction
    return solution


def fit_word_scores(
    counts: sparse.csr_array, targets: Array, weights: Array
) -> tuple[WordScores, Array] | None:
    """The model of the first column of `weights`, and every column's scores: models x rows x outputs.

    `targets` are centred. Words of a single row are dropped, and None is returned if all are.
    """
    hashes, n_rows = np.unique(counts.indices, return_counts=True)
    kept = np.sort(np.argsort(-n_rows, kind="stable")[: min(np.count_nonzero(n_rows > 1), _MOST_WORDS)])
    if not len(kept):
        return None
    idf = np.log((1 + counts.shape[0]) / (1 + n_rows[kept])) + 1
    model = WordScores(
        hashes[kept].astype(np.int64),
        idf.astype(np.float32),
        np.empty((len(kept), targets.shape[1]), np.float32),
    )
    A, scores = model.tf_idf(counts), np.empty((weights.shape[1], *targets.shape), np.float32)
    for output, own in enumerate(targets.T.astype(np.float32)):
        with budget.part(time=_SOLVING / (targets.shape[1] - output)):
            solution = _ridges(A, own, np.ascontiguousarray(weights, np.float32))
        model.coefficients[:, output], scores[:, :, output] = solution[:, 0], (A @ solution).T
    return model, scores
