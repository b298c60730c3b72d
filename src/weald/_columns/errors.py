"""What goes wrong with a table, in a file or in memory."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from weald._text import listed

LABELS_SHOWN = 3


class TableError(ValueError):
    """A file cannot be read as a table. `option` names the argument that would settle it, if one does."""

    def __init__(self, problem: str, option: str | None = None, usage: str | None = None) -> None:
        super().__init__(problem, option, usage)
        self.problem, self.option, self.usage = problem, option, usage

    def __str__(self) -> str:
        return f"{self.problem} Pass {self.usage}." if self.usage else self.problem

    def within(self, place: object) -> "TableError":
        """The same error, with the file or column that it is about."""
        return TableError(f"{place}: {self.problem}", self.option, self.usage)


class TableWarning(UserWarning):
    """A table was read, but holds something that its owner should look at."""


_new_labels_are_expected = ContextVar("new_labels_are_expected", default=False)


@contextmanager
def expecting_new_labels() -> Iterator[None]:
    """For callers that predict many times, or tell of new labels themselves. It holds for this thread."""
    token = _new_labels_are_expected.set(True)
    try:
        yield
    finally:
        _new_labels_are_expected.reset(token)


def warn_of_new_labels(by_column: Mapping[str, Iterable[object]]) -> None:
    """Of the columns in which most labels are new."""
    if by_column and not _new_labels_are_expected.get():
        shown = listed(
            f"{name!r} ({listed(map(repr, new), LABELS_SHOWN)})" for name, new in by_column.items()
        )
        problem = f"The model never saw most of the labels in {shown}, or did not keep them."
        warnings.warn(f"{problem} They count as missing.", TableWarning, stacklevel=2)
