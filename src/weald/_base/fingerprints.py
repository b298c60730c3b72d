"""Hashes of rows, by which copies are found and a model recognises the rows that it has seen."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import ClassVar

import numpy as np

from weald._engine.buffers import Array, Matrix
from weald._engine.scramble import scramble
from weald._engine.table import float_keys
from weald._rules import NONE, array, integer
from weald._saving import Field, Saveable, require

_KEPT = 512
_FEWEST_SAMPLED = 8
_CELLS_AT_ONCE = 2**17


def hash_rows(X: Matrix, y: Array) -> Array:
    """A hash of each row as the trees see it, dense or sparse, with its class numbers or targets."""
    n_rows, n_columns = X.shape
    with np.errstate(over="ignore"):  # as float32, since a trip through a text file may change a last bit
        y = float_keys(np.asarray(y, np.float64).reshape(n_rows, -1))
    factors = (scramble(np.arange(n_columns + y.shape[1])) | np.uint64(1)).view(np.int64)
    if not isinstance(X, np.ndarray):
        keys = X.tocsr(copy=True)
        keys.sum_duplicates()
        keys.data = float_keys(keys.data).astype(np.int64)
        sums = keys @ factors[:n_columns]
    else:
        step = max(_CELLS_AT_ONCE // n_columns, 1)
        blocks = (float_keys(X[first : first + step]) for first in range(0, n_rows, step))
        sums = np.concatenate([keys @ factors[:n_columns] for keys in blocks])
    return scramble(sums + scramble(y).view(np.int64) @ factors[n_columns:])


def hash_cells(X: Array) -> Array:
    """A hash of each cell with its column, so that sums of them hash parts of rows."""
    return scramble(float_keys(X).astype(np.int64) + (np.arange(X.shape[1]) << 32))


def hash_examples(examples: Array) -> Array:
    """A hash of each example's bytes, strong enough to look every one of them up by."""
    return np.frombuffer(b"".join(blake2b(each.data, digest_size=8).digest() for each in examples), "<u8")


def _digest(hashes: Array, seeds: Array | None) -> int:
    words = hashes if seeds is None else np.concatenate([hashes, seeds.astype(np.uint64)])
    return int(scramble(words + np.arange(len(words), dtype=np.uint64)).sum())


def lowest_hashes(hashes: Array) -> Array:
    return np.sort(hashes if len(hashes) <= _KEPT else np.partition(hashes, _KEPT)[:_KEPT])


@dataclass(frozen=True, eq=False)
class RowFingerprints(Saveable, saved_as="row_fingerprints"):
    """Rows with the lowest hashes are a fair sample of any table, so they show how two tables overlap."""

    lowest: Array
    digest: int | None = None  # of all rows in order; None if the trees saw different tables

    saved_fields: ClassVar = {
        "lowest_hashes": Field("lowest", array("u")),
        "digest": Field("digest", integer(0, 2**64) | NONE),
    }

    @classmethod
    def of(cls, hashes: Array, seeds: Array | None = None) -> "RowFingerprints":
        """A forest's `seeds` go into the digest, so that it holds only while its trees' bags do."""
        return cls(lowest_hashes(hashes), _digest(hashes, seeds))

    def check_fields(self) -> None:
        require(len(self.lowest), "no fingerprints of the training rows")

    def extended(self, hashes: Array, old_seeds: Array, seeds: Array | None = None) -> "RowFingerprints":
        """After learning from these rows too, as in a warm start."""
        if self.is_training_table(hashes, old_seeds):
            return RowFingerprints.of(hashes, seeds)
        return RowFingerprints(lowest_hashes(np.union1d(self.lowest, hashes)))

    def is_training_table(self, hashes: Array, seeds: Array | None = None) -> bool:
        """All of its rows, with their targets, in their order."""
        return self.digest == _digest(hashes, seeds)

    def are_all_among(self, hashes: Array) -> bool:
        """In any order, perhaps among others."""
        values, counts = np.unique(self.lowest, return_counts=True)
        ordered = np.sort(hashes)
        found = ordered.searchsorted(values, "right") - ordered.searchsorted(values)
        return bool((found[:-1] == counts[:-1]).all() and found[-1] >= counts[-1])

    def fraction_seen(self, hashes: Array) -> float:
        """About how many of these rows equal a training row, target and all. NaN if there is no telling."""
        sampled = hashes if len(self.lowest) < _KEPT else hashes[hashes <= self.lowest[-1]]
        if len(sampled) < min(_FEWEST_SAMPLED, len(hashes)):
            return np.nan
        return float(np.isin(sampled, self.lowest).mean())
