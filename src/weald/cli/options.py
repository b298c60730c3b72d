"""Arguments and options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

TablePath = Annotated[
    Path, Argument(metavar="TABLE", help="A CSV, TSV, Parquet, Excel, ARFF or libsvm file.", readable=False)
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file that `weald fit` wrote.", readable=False)]
Target = Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")]
KnownTarget = Annotated[
    str | None,
    Option("--target", "-t", metavar="COLUMN", help="The true values, if not named as in training."),
]
ChosenTask = Annotated[
    Literal["classification", "regression"] | None,
    Option("--task", help="Told from the target if not given."),
]
Ignored = Annotated[list[str] | None, Option("--ignore", metavar="COLUMN", help="Leave this column out.")]
Kept = Annotated[
    list[str] | None,
    Option("--keep", metavar="COLUMN", help="Use this column, though it looks like an identifier."),
]
Categories = Annotated[
    list[str] | None, Option("--category", metavar="COLUMN", help="Read this column as labels, not numbers.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")]
Jobs = Annotated[int, Option("--jobs", "-j", metavar="N", help="Threads; -1 is all cores.")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on a Dask cluster, such as tcp://host:8786; 'local' starts one."),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]

# By the option of `read_table` that an error names.
ADVICE = {
    "header": "Pass --header or --no-header.",
    "skip_rows": "If the names are in that row, pass over the rows above it with --skip-rows.",
    "separator": "Pass --separator.",
    "decimal": "Pass --decimal . or --decimal ,",
    "day_first": "Pass --day-first or --month-first.",
    "encoding": "Pass its encoding, such as --encoding cp1252 or --encoding utf-16.",
    "sheet": "Choose one with --sheet.",
    "kinds": "If it does, name it with --category.",
}


@dataclass
class Reading:
    """The options of `read_table`, as flags."""

    header: Annotated[
        bool | None, Option("--header/--no-header", help="Without one, columns are column_1, column_2...")
    ] = None
    skip_rows: Annotated[int, Option(min=0, metavar="N", help="Rows to pass over first.")] = 0
    separator: Annotated[str | None, Option(metavar="CHARACTER", help="Between cells; \\t is a tab.")] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    day_first: Annotated[bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")] = (
        None
    )
    encoding: Annotated[str, Option(metavar="NAME", help="Of a text file.")] = "utf-8"
    sheet: Annotated[str | None, Option(metavar="NAME", help="Of a workbook.")] = None

    def __post_init__(self) -> None:
        self.separator = "\t" if self.separator == "\\t" else self.separator
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding: there is no encoding {self.encoding!r}.") from None


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of `Reading`, gathered in its parameter `reading`."""
    own, flags = inspect.signature(command).parameters, inspect.signature(Reading).parameters

    @functools.wraps(command)
    def gathering(**options: Any) -> None:
        reading = Reading(**{name: options.pop(name) for name in flags})
        command(**options, reading=reading)

    merged = [
        each.replace(kind=each.KEYWORD_ONLY) for name, each in (own | flags).items() if name != "reading"
    ]
    gathering.__signature__ = inspect.Signature(merged)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in merged}
    return gathering


def check_output(output: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse before the work what would fail after it, or would destroy an input."""
    if output is None:
        return
    if output.is_dir():
        raise ValueError(f"{output} is a folder. Name a file to write.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input of this command, and would be overwritten.")
    if not output.parent.is_dir():
        raise ValueError(f"{output}: there is no folder {output.parent}.")
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise ValueError(f"{output}: writing there is not permitted.")
