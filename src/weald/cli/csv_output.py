"""Writing CSV that a spreadsheet will not run."""

import csv
import io
import warnings
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

_FORMULA = r"^[\t\r]|^\s*[-+=@]"
_HARMLESS = r"^[-+]*$|^[-+]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?%?$"  # bare signs, and numbers
_NEEDS_QUOTES = r'[",\r\n]'


def write_header(names: list[str], stream: BinaryIO) -> None:
    line = io.StringIO()
    csv.writer(line).writerow(_as_text(pa.array(names)).to_pylist())
    stream.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")


def write_rows(table: pa.Table, stream: BinaryIO) -> None:
    columns, needs_quotes = [], False
    for column in table.columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            needs_quotes |= bool(pc.any(pc.match_substring_regex(column.unique(), _NEEDS_QUOTES)).as_py())
            column = _as_text(column)
        columns.append(column)
    # Arrow's "needed" quotes all text, which other tools then have to strip.
    style = arrow_csv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")
    arrow_csv.write_csv(pa.table(columns, table.column_names), stream, style)


def _as_text(cells: pa.Array) -> pa.Array:
    """An apostrophe before what would be taken for a formula."""
    distinct = cells.unique().drop_null()
    starts_so = distinct.filter(pc.match_substring_regex(distinct, _FORMULA))
    formulas = starts_so.filter(pc.invert(pc.match_substring_regex(starts_so, _HARMLESS)))
    if not len(formulas):
        return cells
    warnings.warn(
        "Text that a spreadsheet would run as a formula was written with an apostrophe before it. "
        "--json gives it unchanged.",
        stacklevel=2,
    )
    return pc.if_else(pc.is_in(cells, formulas), pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
