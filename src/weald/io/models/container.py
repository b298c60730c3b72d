"""The bytes of a model file: a preamble, a JSON header, the arrays and a checksum."""

import json
import math
import re
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np
import zstandard

from weald._engine.buffers import Array
from weald._engine.executors import count_threads, run_tasks
from weald._saving import ModelFileError, require

FORMAT = 2
MAGIC = b"\x89weald\r\n"  # a transfer in text mode spoils it, as it does PNG's
PREAMBLE = struct.Struct("<8sIQ")  # magic, format, bytes of JSON
CHECKSUM = struct.Struct("<I")
PLAIN_DTYPE = re.compile(r"\|(b1|[iu]1|S[1-9]\d*)|<([iuf][248]|U[1-9]\d*|[mM]8(\[\w+\])?)")

_PIECE_BYTES = 1 << 20  # regrouped and compressed within the processor's cache
_FEWEST_COMPRESSED = 256
_MOST_EXPANSION = 1000  # bounds the memory that a file of a given size can ask for
_LONGEST_EMPTY = 1 << 20  # an array without items takes no bytes, but its shape may size others
_BYTES_A_THREAD = 1 << 22


def write_container(stream: BinaryIO, header: dict[str, Any], arrays: list[Array]) -> None:
    arrays = [array.astype(array.dtype.newbyteorder("<"), copy=False) for array in arrays]
    orders: list[Any] = ["F" if array.flags.fnc else "C" for array in arrays]
    split = [_pieces(array.ravel(order)) for array, order in zip(arrays, orders, strict=True)]
    stored = run_tasks(_packed, [piece for pieces in split for piece in pieces], _threads_for(arrays))
    sizes = map(len, stored)
    entries = [
        {"dtype": array.dtype.str, "shape": array.shape, "order": order, "pieces": [next(sizes) for _ in own]}
        for array, order, own in zip(arrays, orders, split, strict=True)
    ]
    text = json.dumps({**header, "arrays": entries}, allow_nan=False, separators=(",", ":")).encode()
    checksum = 0
    for part in (PREAMBLE.pack(MAGIC, FORMAT, len(text)), text, *stored):
        checksum = zlib.crc32(part, checksum)
        stream.write(part)
    stream.write(CHECKSUM.pack(checksum))


def read_container(stream: BinaryIO) -> tuple[int, dict[str, Any], list[Array]]:
    """The format, the header and the arrays."""
    version, text, data = _checked_parts(stream)
    header, arrays, tasks = json.loads(text), [], []
    for entry in header["arrays"]:
        array = _allocated(entry, len(data))
        for piece, size in zip(_pieces(array.ravel(entry["order"])), entry["pieces"], strict=True):
            tasks.append((data[:size], piece))
            data = data[size:]
        arrays.append(array)
    require(not data, "it is longer than its arrays")
    run_tasks(lambda task: _unpack(*task), tasks, _threads_for(arrays))
    return version, header, arrays


def _checked_parts(stream: BinaryIO) -> tuple[int, bytes, memoryview]:
    preamble = stream.read(PREAMBLE.size)
    if not preamble.startswith(MAGIC):
        hint = " It looks like a pickle, which weald.load never runs." if preamble[:1] == b"\x80" else ""
        raise ModelFileError(f"this is not a weald model file.{hint}")
    rest = memoryview(stream.read())
    require(len(rest) >= CHECKSUM.size, "it is cut short")
    _, version, n_text = PREAMBLE.unpack(preamble)
    if version > FORMAT:
        raise ModelFileError(
            f"the file has format {version}, but this weald reads up to {FORMAT}. Upgrade weald."
        )
    body, (checksum,) = rest[: -CHECKSUM.size], CHECKSUM.unpack(rest[-CHECKSUM.size :])
    require(zlib.crc32(body, zlib.crc32(preamble)) == checksum, "it was cut short or altered")
    return version, bytes(body[:n_text]), body[n_text:]


def _allocated(entry: dict[str, Any], n_left: int) -> Array:
    shape, sizes = entry["shape"], entry["pieces"]
    require(PLAIN_DTYPE.fullmatch(entry["dtype"]) and entry["order"] in ("C", "F"), "an unknown array type")
    require(all(type(n) is int and 0 <= n < 2**40 for n in (*shape, *sizes)), "an array has no valid size")
    n_bytes = math.prod(shape) * np.dtype(entry["dtype"]).itemsize
    require(sum(sizes) <= n_left and n_bytes <= _MOST_EXPANSION * sum(sizes), "an array exceeds the file")
    require(n_bytes or math.prod(filter(None, shape)) <= _LONGEST_EMPTY, "an empty array has a huge shape")
    return np.empty(shape, entry["dtype"], entry["order"])


def _threads_for(arrays: list[Array]) -> int:
    most = sum(array.nbytes for array in arrays) // _BYTES_A_THREAD
    return min(most, count_threads(-1)) if most > 1 else 1


def _pieces(flat: Array) -> list[Array]:
    """Views of whole items, each as items x bytes. Text is left in its order, as one byte an item."""
    width = 1 if flat.dtype.kind in "SU" else flat.itemsize
    items, step = flat.view(np.uint8).reshape(-1, width), _PIECE_BYTES // width
    return [items[first : first + step] for first in range(0, len(items), step)]


def _packed(piece: Array) -> bytes:
    """All first bytes, then all second bytes and so on: high bytes then compress to nearly nothing."""
    if piece.size >= _FEWEST_COMPRESSED:
        codec = zstandard.ZstdCompressor(1)
        # A frame for each, since each has statistics of its own.
        packed = b"".join(codec.compress(plane) for plane in np.ascontiguousarray(piece.T))
        if len(packed) < piece.size:
            return _padded(packed, -(-piece.size // _MOST_EXPANSION))
    return piece.tobytes()


def _padded(packed: bytes, size: int) -> bytes:
    """At least `size` bytes, by way of a frame that Zstandard skips."""
    n_short = size - len(packed)
    return packed + struct.pack("<II", 0x184D2A50, n_short) + bytes(n_short) if n_short > 0 else packed


def _unpack(stored: memoryview, piece: Array) -> None:
    if len(stored) == piece.size:
        piece[:] = np.frombuffer(stored, np.uint8).reshape(piece.shape)
        return
    try:
        planes = (
            zstandard.ZstdDecompressor().stream_reader(stored, read_across_frames=True).read(piece.size + 1)
        )
    except zstandard.ZstdError as error:
        raise ValueError(error) from None
    for place, plane in enumerate(np.frombuffer(planes, np.uint8).reshape(piece.shape[::-1])):
        piece[:, place] = plane
