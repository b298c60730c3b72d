"""A local file's bytes or text, decompressed as its name says."""

import codecs
import io
import lzma
import zipfile
from pathlib import Path
from typing import Any

import pyarrow as pa

from weald.io.tables.base import TableError

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def open_bytes(path: Path) -> Any:
    """A binary stream of the file's content."""
    suffix = path.suffix.lower()
    if suffix == ".xz":
        return lzma.open(path)
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise TableError(f"the archive holds {len(names)} files. Unpack it and name one.")
            return archive.open(names[0])
    return pa.input_stream(pa.OSFile(str(path)), compression=_ARROW_CODECS.get(suffix))


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    """A text stream of the file's content, with line ends as they are."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    return io.TextIOWrapper(open_bytes(path), encoding=codec, newline="")
