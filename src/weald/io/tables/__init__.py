"""Table files as pandas frames.

A reader per format yields blocks of cells; `reading` picks columns and gives each its type.
"""

from weald.io.tables.base import TEXT, TableError, TableWarning
from weald.io.tables.names import match_columns
from weald.io.tables.reading import iter_table, read_table

__all__ = ["TEXT", "TableError", "TableWarning", "iter_table", "match_columns", "read_table"]
