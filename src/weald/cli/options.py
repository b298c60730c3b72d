"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from weald.cli import paths

if TYPE_CHECKING:
    from distributed import Client


def column(flags: str, help: str) -> Any:
    return Option(*flags.split(), metavar="COLUMN", help=help)


def output(metavar: str, help: str) -> Any:
    return Option("--output", "-o", metavar=metavar, help=help, callback=paths.expanded)


def _input(metavar: str, help: str) -> Any:
    return Argument(metavar=metavar, help=help, readable=False, callback=paths.only_match)


TablePath = Annotated[Path, _input("TABLE", "A CSV, TSV, Parquet, Excel, ARFF or libsvm file.")]
ModelPath = Annotated[Path, _input("MODEL", "A file that `weald fit` wrote.")]
TablePaths = Annotated[
    list[Path],
    Argument(metavar="TABLE...", help="Files with the same target column.", callback=paths.matches),
]
Target = Annotated[str, column("--target -t", "The column to predict.")]
KnownTarget = Annotated[str | None, column("--target -t", "The true values, if not named as in training.")]
Task = Literal["classification", "regression"]
ChosenTask = Annotated[Task | None, Option("--task", help="Told from the target if not given.")]
Ignored = Annotated[list[str] | None, column("--ignore", "Leave this column out.")]
Kept = Annotated[list[str] | None, column("--keep", "Use this column, though it looks like an identifier.")]
Categories = Annotated[list[str] | None, column("--category", "Read this column as labels, not numbers.")]
Group = Annotated[
    str | None, column("--group", "Hold out together the rows that share its value; or 'none'.")
]
Time = Annotated[str | None, column("--time", "Hold out the later rows by this date or number; or 'none'.")]
Weight = Annotated[str | None, column("--weight", "What each row counts.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")]
Jobs = Annotated[int, Option("--jobs", "-j", metavar="N", help="Threads; -1 is all cores.")]
_SCHEDULER_HELP = "Work on a Dask cluster, such as tcp://host:8786; 'local' starts one."
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help=_SCHEDULER_HELP)]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
_HEADER = Option("--header/--no-header", help="Without one, columns are column_1, column_2...")
_DAY_FIRST = Option("--day-first/--month-first", help="How to read 01/02/2024.")


@dataclass
class _ReadFlags:
    """`ReadOptions`, as flags."""

    header: Annotated[bool | None, _HEADER] = None
    skip_rows: Annotated[int, Option(min=0, metavar="N", help="Rows to pass over first.")] = 0
    separator: Annotated[str | None, Option(metavar="CHARACTER", help="Between cells; \\t is a tab.")] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    day_first: Annotated[bool | None, _DAY_FIRST] = None
    encoding: Annotated[str, Option(metavar="NAME", help="Of a text file.")] = "utf-8"
    sheet: Annotated[str | None, Option(metavar="NAME", help="Of a workbook.")] = None

    def __post_init__(self) -> None:
        self.separator = "\t" if self.separator == "\\t" else self.separator
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding: there is no encoding {self.encoding!r}.") from None


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of `ReadOptions`, gathered in its parameter `reading`."""
    flags = inspect.signature(_ReadFlags).parameters
    parameters = (inspect.signature(command).parameters | flags).values()

    @functools.wraps(command)
    def gathering(**options: Any) -> None:
        from weald.io.tables.base import ReadOptions

        given = _ReadFlags(**{name: options.pop(name) for name in flags})
        command(**options, reading=ReadOptions(**vars(given)))

    merged = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters if each.name != "reading"]
    gathering.__signature__ = inspect.Signature(merged)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in merged}
    return gathering


@contextmanager
def connected(scheduler: str | None) -> Iterator["Client | None"]:
    """A checked client, or None without an address. Entered before a table is read, to fail early."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import KilledWorker

        from weald.dask import connect
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'dask[array,dataframe,distributed]'") from None
    try:
        with connect(scheduler) as client:
            yield client
    except KilledWorker as error:
        raise MemoryError(f"Workers keep dying, perhaps for lack of memory. {error}") from None
