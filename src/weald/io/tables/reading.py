"""`read_table` and `iter_table`: choose a file's reader, then pick and type its columns."""

import csv
import lzma
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from weald._columns.column import BOOLEAN, DATE, KINDS, NUMBER, TEXT, Column
from weald._columns.errors import TableError, TableWarning
from weald._columns.inference import as_text
from weald._columns.names import match_columns
from weald._columns.parser import ColumnParser
from weald._columns.spellings import note_spellings
from weald._engine.executors import run_tasks
from weald.io.tables.base import Block, ReadOptions, Request, RowGroupRange, unique_names
from weald.io.tables.delimited import first_lines, read_delimited
from weald.io.tables.research import is_arff, is_libsvm, read_arff, read_libsvm
from weald.io.tables.rows import data_rows, empty_rows, joined

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ROWS_FOR_THREADS = 100_000
_ROWS_NOT_COPIED = 5000
_FITS = {
    NUMBER: lambda t: pa.types.is_integer(t) or pa.types.is_floating(t) or pa.types.is_boolean(t),
    BOOLEAN: pa.types.is_boolean,
    DATE: lambda t: pa.types.is_timestamp(t) or pa.types.is_date(t),
    TEXT: lambda t: False,
}
_EMPTY_ROWS = "The table has empty rows within it. Each keeps its line, so that later rows do not shift."
_DAMAGE = (pa.ArrowException, csv.Error, EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    kinds: Mapping[str, str | Column] | None = None,
    header: bool | None = None,
    skip_rows: int = 0,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel, ARFF or libsvm file.

    Options left at None are worked out from the file. Where it could be read in two ways, a
    `TableError` (a ValueError) names the option that settles it.

    Parameters
    ----------
    path : str or path
        A local file, or a folder of Parquet files. Text may be compressed.
    columns : list of str, optional
        The columns to keep, in this order. Here and in `kinds`, names match whatever their letter
        case, spaces and underscores, and the frame uses the names as given.
    kinds : dict, optional
        By column name: "number", "boolean", "date", "duration", "category", or "text" for cells as written.
    header : bool, optional
        Whether the first row names the columns. If not, they are column_1, column_2 and so on.
    skip_rows : int
        Rows to pass over first. Titles and notes are found without it.
    separator : str, optional
        One character. A space stands for any run of spaces and tabs.
    decimal : "." or ",", optional
    day_first : bool, optional
        Whether 01/02/2024 is in February.
    encoding : str
    sheet : str, optional
        The name of a workbook's sheet.
    """
    options = ReadOptions(header, skip_rows, separator, decimal, day_first, encoding, sheet)
    return _read_whole(path, Request(**vars(options), columns=columns, kinds=kinds or {}))


def _read_whole(path: str | os.PathLike[str], request: Request) -> pd.DataFrame:
    file = _checked(path, request)
    with _naming(file, request):
        blocks = list(_blocks(file, replace(request, whole=True)))
        if not blocks[0].typed:  # a text column's type depends on all its cells
            blocks = [joined(blocks)] if blocks[1:] else blocks
        parsers: list[ColumnParser] = []
        tables = list(_typed_tables(iter(blocks), request, parsers))
        return _as_frame(pa.concat_tables(tables, promote_options="permissive"), parsers)


def iter_table(path: str | os.PathLike[str], **options: Any) -> Iterator[pd.DataFrame]:
    """Read a table piece by piece, with the options of `read_table`.

    Memory is bounded for CSV and Parquet. The index counts on from piece to piece. A column that
    `kinds` does not name keeps the kind of its first values.
    """
    request = Request(**{name: value for name, value in options.items() if value is not None})
    file = _checked(path, request)
    done = 0
    with _naming(file, request):
        parsers: list[ColumnParser] = []
        for table in _typed_tables(_blocks(file, request), request, parsers):
            frame = _as_frame(table, parsers)
            frame.index += done
            done += len(frame)
            yield frame


def split_table(path: str | os.PathLike[str]) -> list[RowGroupRange] | None:
    """A Parquet file or folder in row-group ranges, for `read_row_groups`. None for any other format."""
    from weald.io.tables.parquet import row_group_ranges

    file = _checked(path, Request())
    with _naming(file, Request()):
        if not (file.is_dir() or _is_parquet(file)):
            return None
        if not (ranges := row_group_ranges(file)):
            raise TableError("there are no rows of data.")
        return ranges


def read_row_groups(path: str | os.PathLike[str], row_range: RowGroupRange, **options: Any) -> pd.DataFrame:
    """With the options of `read_table`. The index holds the rows' places in the whole table."""
    frame = _read_whole(path, Request(**options, row_range=row_range))
    frame.index += row_range.rows_before
    return frame


def _checked(path: str | os.PathLike[str], request: Request) -> Path:
    for name, kind in request.kinds.items():
        if not isinstance(kind, Column) and kind not in (*KINDS, None):
            raise ValueError(f"kinds gives {name!r} the kind {kind!r}; choose from {KINDS}.")
    if isinstance(request.columns, str):
        raise TypeError("columns must be a list of names.")
    if not isinstance(request.header, bool | None):
        raise TypeError("header must be True, False or None; skip_rows passes over rows above it.")
    if request.decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {request.decimal!r}.")
    if request.separator is not None and len(request.separator) != 1:
        raise ValueError(f"separator must be one character, got {request.separator!r}.")
    file = Path(path).expanduser()
    if not file.exists():
        hint = " Only local files are read." if "://" in str(path) else ""
        raise FileNotFoundError(f"{os.fspath(path)}: there is no such file.{hint}")
    if not (file.is_file() or file.is_dir()):
        raise TableError(f"{file}: a pipe or device cannot be read. Save the table to a file first.")
    return file


@contextmanager
def _naming(file: Path, request: Request) -> Iterator[None]:
    """Turn whatever goes wrong into one line that names the file."""
    try:
        yield
    except TableError as error:
        raise error.within(file) from None
    except UnicodeError:
        problem = f"{file}: this is not {request.encoding} text."
        raise TableError(problem, "encoding", "its encoding, such as encoding='cp1252' or 'utf-16'") from None
    except PermissionError:
        raise
    except _DAMAGE as error:
        raise TableError(f"{file}: cannot be read ({' '.join(str(error).split())[:200]}).") from error


def _blocks(file: Path, request: Request) -> Iterator[Block]:
    blocks = data_rows(_read_format(file, request), request.keeps_empty_rows)
    first = next(blocks, None)
    if first is None:
        raise TableError("there are no rows of data.")
    for block in chain([first], blocks):
        if request.keeps_empty_rows and not block.typed and len(empty_rows(block)):
            warnings.warn(_EMPTY_ROWS, TableWarning, stacklevel=2)
        yield block


def _read_format(file: Path, request: Request) -> Iterator[Block]:
    if file.is_dir() or _is_parquet(file):
        from weald.io.tables.parquet import read_parquet

        return read_parquet(file, request)
    if file.suffix.lower() in _WORKBOOKS:
        from weald.io.tables.spreadsheet import read_spreadsheet

        return read_spreadsheet(file, request)
    lines = first_lines(file, request)
    if is_arff(lines):
        return read_arff(file, request)
    if request.separator is None and is_libsvm(lines):
        return read_libsvm(file, request)
    return read_delimited(file, lines, request)


def _is_parquet(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix.lower() == ".parquet" or stream.read(5) == b"PAR1\x15"


def _typed_tables(
    blocks: Iterator[Block], request: Request, parsers: list[ColumnParser]
) -> Iterator[pa.Table]:
    """Fills `parsers`, which know how the columns were spelled."""
    for block in blocks:
        try:
            cells = block.cells
            if len(set(cells.column_names)) < cells.num_columns:
                cells = cells.rename_columns(unique_names(cells.column_names))
            if not parsers:
                names = _chosen_names(cells, block.spare, request)
                parser = partial(
                    ColumnParser,
                    notation=block.notation,
                    decimal=request.decimal,
                    day_first=request.day_first,
                )
                parsers += [parser(name, request.kinds.get(name)) for name in names]
            sources = match_columns(names, cells.column_names)
            if block.part and request.columns is None and cells.num_columns > len(names):
                extra = next(name for name in cells.column_names if name not in sources.values())
                raise TableError(f"column {extra!r} is not in the folder's first file.")
            by_name = dict(zip(cells.column_names, cells.columns, strict=True))
            yield pa.table(_read_columns(parsers, [by_name[sources[name]] for name in names], block), names)
        except TableError as error:
            raise error.within(block.part) if block.part else error from None


def _read_columns(parsers: list[ColumnParser], columns: list[pa.ChunkedArray], block: Block) -> list[Any]:
    """Long columns are typed side by side, on as many threads as Arrow would use."""
    n_threads = pa.cpu_count() if len(block.rows) >= _ROWS_FOR_THREADS else 1
    return run_tasks(lambda i: _read_column(parsers[i], columns[i], block), range(len(parsers)), n_threads)


def _read_column(parser: ColumnParser, cells: pa.ChunkedArray, block: Block) -> pa.Array | pa.ChunkedArray:
    if not block.typed and not pa.types.is_large_string(kind := cells.type):
        parser.note_plain_numbers(pa.types.is_floating(kind))
        return cells
    try:
        if block.typed and pa.types.is_decimal(cells.type) and parser.kind != TEXT:
            cells = cells.cast(pa.string()).cast(pa.float64())  # the direct cast rounds wrongly
        if parser.kind not in (None, NUMBER) and str(cells.type).startswith("extension<pandas."):
            values = cells.to_pandas()  # periods or intervals, whose storage says nothing by itself
            is_date = parser.kind == DATE and isinstance(values.dtype, pd.PeriodDtype)
            values = (
                values.dt.start_time if is_date else values.astype(object).map(as_text, na_action="ignore")
            )
            cells = pa.chunked_array([pa.array(values, None if is_date else pa.large_string())])
        if block.typed and (parser.kind not in _FITS or _FITS[parser.kind](cells.type)):
            return cells
        return parser.parse(cells, block.rows)
    except pa.ArrowNotImplementedError:
        raise TableError(f"column {parser.name!r} holds {cells.type}, not {parser.kind}.") from None
    except TableError as error:
        raise error.within(f"column {parser.name!r}") from None


def _chosen_names(cells: pa.Table, spare: frozenset[str], request: Request) -> list[str]:
    """The frame's column names: the caller's spelling where there is one."""
    given = {source: name for name, source in match_columns(request.required, cells.column_names).items()}
    if request.columns is not None:
        return list(dict.fromkeys(request.columns))
    unused = {
        name
        for name in spare - set(given)
        if not any(c is not None and str(c).strip() for c in cells[name].unique().to_pylist())
    }
    return [given.get(name, name) for name in cells.column_names if name not in unused]


def _as_frame(table: pa.Table, parsers: list[ColumnParser]) -> pd.DataFrame:
    if len(table) < _ROWS_NOT_COPIED:
        frame = table.to_pandas(date_as_object=False, use_threads=False)
    else:
        frame = pd.DataFrame(
            dict(zip(table.column_names, map(_uncopied, table.columns), strict=True)), copy=False
        )
    for name, kind in zip(table.column_names, table.schema.types, strict=True):
        if pa.types.is_boolean(kind) and table[name].null_count:
            frame[name] = frame[name].astype("boolean")
    note_spellings(frame, {parser.name: parser.spelling for parser in parsers})
    return frame


def _uncopied(column: pa.ChunkedArray) -> Any:
    """Numbers in the memory that they have. Arrow itself would hand that over as read-only."""
    if column.num_chunks == 1 and not column.null_count and column.type in (pa.int64(), pa.float64()):
        numbers = column.chunk(0)
        values = np.frombuffer(numbers.buffers()[1], column.type.to_pandas_dtype())[numbers.offset :]
        if values.flags.writeable:
            return values[: len(numbers)]
    return column.to_pandas(date_as_object=False).copy()
