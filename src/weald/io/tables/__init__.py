"""Table files as pandas frames.

A reader per format yields blocks of cells; `reading` picks columns and gives each its type.
"""

from weald.io.tables.base import TEXT, Stretch, TableError, TableWarning
from weald.io.tables.names import match_columns
from weald.io.tables.reading import iter_table, read_stretch, read_table, split_table

__all__ = [
    "TEXT",
    "Stretch",
    "TableError",
    "TableWarning",
    "iter_table",
    "match_columns",
    "read_stretch",
    "read_table",
    "split_table",
]
