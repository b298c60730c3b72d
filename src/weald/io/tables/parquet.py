"""Parquet files, and folders of them."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from weald.io.tables.base import Block, Request, TableError
from weald.io.tables.names import name_key

_BLOCK_CELLS = 2_000_000
_BUFFER_BYTES = 1 << 20
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: Path, request: Request) -> Iterator[Block]:
    """The rows of a file, or of a folder's files in the order of their names."""
    if not path.is_dir():
        yield from _read_file(path, request, None, {})
        return
    found = (file.relative_to(path) for file in path.rglob("*") if file.suffix.lower() in (".parquet", ".pq"))
    parts = sorted(
        part
        for part in found
        if (path / part).is_file() and not any(name.startswith(("_", ".")) for name in part.parts)
    )
    if not parts:
        raise TableError("the folder holds no Parquet files.")
    for part, partition in zip(parts, _partitions(parts), strict=True):
        try:
            yield from _read_file(path / part, request, str(part), partition)
        except (pa.ArrowException, OSError) as error:
            raise TableError(f"{part}: {error}") from None


def _partitions(parts: list[Path]) -> list[dict[str, pa.Scalar]]:
    """The columns that folders named like year=2024 give each file."""
    keyed = [dict(unquote(name).split("=", 1) for name in part.parent.parts if "=" in name) for part in parts]
    columns = {}
    for name in dict.fromkeys(name for keys in keyed for name in keys):
        texts = [None if keys.get(name) == _NULL_PARTITION else keys.get(name) for keys in keyed]
        whole = all(
            text is None or (text.isdecimal() and len(text) < 19 and str(int(text)) == text) for text in texts
        )
        columns[name] = pa.array(texts, pa.string()).cast(pa.int64() if whole else pa.string())
    return [{name: values[index] for name, values in columns.items()} for index in range(len(parts))]


def _read_file(
    path: Path, request: Request, part: str | None, partition: dict[str, pa.Scalar]
) -> Iterator[Block]:
    # Arrow would take a string for a URI. Without a buffer it would hold whole row groups.
    with pa.OSFile(str(path)) as source:
        file = ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        keys = set(map(name_key, request.wanted))
        if request.columns is not None and keys <= set(map(name_key, [*names, *partition])):
            names = [name for name in names if name_key(name) in keys]
        done = 0
        for batch in file.iter_batches(max(1, _BLOCK_CELLS // max(1, len(names))), columns=names):
            cells = pa.table(batch)
            for name, value in partition.items():
                if name not in names:
                    cells = cells.append_column(name, pa.repeat(value, len(batch)))
            yield Block.of_typed(cells, done, part)
            done += len(batch)
