"""Objects on their way to a worker. Large arrays travel apart, so that several objects can share them."""

import hashlib
import io
import pickle
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np

import weald
from weald._engine.buffers import Array
from weald.dask.cluster import check_version

_LARGE_BYTES = 2**14


@dataclass(eq=False)
class Cargo:
    """An array that arrives as kernels need it. Dask's own buffers may be read-only or unaligned."""

    array: Array

    def digest(self) -> tuple[Any, ...]:
        array = self.array
        content = hashlib.sha256(array.ravel("A").view(np.uint8).data).digest()
        return content, array.dtype, array.shape, array.flags.f_contiguous

    def __sizeof__(self) -> int:
        return self.array.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        sent = self.array
        if sent.dtype.kind == "i" and sent.min() >= 0:  # class numbers and codes mostly fit a byte
            sent = sent.astype(np.min_scalar_type(sent.max()), copy=False)
        return _arrived, (sent, self.array.dtype)


def _arrived(array: Array, dtype: Any) -> Cargo:
    return Cargo(np.require(array, dtype, ["ALIGNED", "WRITEABLE"]))


@dataclass(eq=False)
class Parcel:
    version: str
    pickled: bytes
    cargo: list[Cargo]

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        numbers: dict[int, int] = {}
        cargo: list[Cargo] = []

        class Packer(cloudpickle.Pickler):
            def persistent_id(self, part: Any) -> int | None:
                if type(part) is not np.ndarray or part.nbytes < _LARGE_BYTES or part.dtype.hasobject:
                    return None
                if id(part) not in numbers:
                    numbers[id(part)] = len(cargo)
                    cargo.append(Cargo(part))
                return numbers[id(part)]

        Packer(stream := io.BytesIO()).dump(value)
        return cls(weald.__version__, stream.getvalue(), cargo)

    @cached_property
    def content(self) -> Any:
        """The version is checked again here, for workers that have joined since the work began."""
        check_version("a worker", weald.__version__, self.version)
        cargo = self.cargo

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, number: int) -> Array:
                return cargo[number].array

        return Unpacker(io.BytesIO(self.pickled)).load()

    def __sizeof__(self) -> int:
        return len(self.pickled) + sum(each.array.nbytes for each in self.cargo)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.version, self.pickled, self.cargo)
