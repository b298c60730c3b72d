"""`weald predict`: a model's answers for a table, piece by piece."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

from typer import Option

from weald.cli import options
from weald.cli.console import counted, note, show

if TYPE_CHECKING:
    import pyarrow as pa

    from weald.cli.saved import SavedModel

_SPOOL_BYTES = 1 << 24
_NOT_CSV = (".bz2", ".gz", ".json", ".parquet", ".tsv", ".xls", ".xlsx", ".xz", ".zip", ".zst")


@options.reads_tables
def predict(
    *,
    model: options.ModelPath,
    table: options.TablePath,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT.csv", help="Instead of standard output.")
    ] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="COLUMN", help="Copy this column to the output.")
    ] = None,
    jobs: options.Jobs = -1,
    as_json: options.AsJson = False,
    reading: options.Reading,
) -> None:
    """Predict each row of a table. Columns are matched by name."""
    from weald.cli.saved import SavedModel
    from weald.io.atomic import atomic_write

    output = None if str(output) == "-" else output
    options.check_output(output, [model, table])
    if output and output.suffix.lower() in _NOT_CSV:
        raise ValueError(f"{output}: predictions are written as plain CSV, so name the file .csv.")
    saved = SavedModel.load(model, jobs)
    if proba and not hasattr(saved.estimator, "predict_proba"):
        raise ValueError(f"{model} predicts numbers, so it has no probabilities. Leave out --proba.")
    pieces = _predictions(saved, table, reading, list(dict.fromkeys(ids or ())), proba)
    if output is None:
        with _printed_when_whole() as stream:
            (_write_json if as_json else _write_csv)(pieces, stream)
        return
    with atomic_write(output) as stream:
        n_rows = _write_csv(pieces, stream)
    if as_json:
        show([], {"rows": n_rows, "output": str(output)}, as_json)
    else:
        note(f"Wrote {counted(n_rows, 'prediction')} to {output}.")


def _predictions(
    saved: "SavedModel", path: Path, reading: options.Reading, ids: list[str], proba: bool
) -> Iterator["pa.Table"]:
    import pyarrow as pa

    from weald.io.tables import TEXT, iter_table

    as_written = dict.fromkeys(ids, TEXT)
    kinds = saved.kinds(path, reading, as_written)
    pieces = iter_table(path, columns=[*kinds, *ids], kinds=as_written | kinds, **vars(reading))
    # An identifier that is also an input is needed both typed and as written.
    again = kinds.keys() & ids and iter_table(
        path, columns=[*kinds, *ids], kinds=kinds | as_written, **vars(reading)
    )
    for piece in pieces:
        texts = next(again) if again else piece
        answers = _answers(saved.estimator, saved.as_input(piece[list(kinds)], path), proba)
        if clashes := answers.keys() & ids:
            raise ValueError(f"--id {min(clashes)}: the output has a column of that name already.")
        yield pa.table({name: pa.array(texts[name], pa.large_string()) for name in ids} | answers)


def _answers(estimator: Any, X: Any, proba: bool) -> dict[str, Any]:
    if not proba:
        return {"prediction": estimator.predict(X)}
    shares, classes = estimator.predict_proba(X), estimator.classes_
    by_class = {f"proba_{label}": column for label, column in zip(classes, shares.T, strict=True)}
    return {"prediction": classes[shares.argmax(axis=1)], **by_class}


@contextmanager
def _printed_when_whole() -> Iterator[Any]:
    """A bad row late in the file must not leave a pipeline with half of the answers."""
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)


def _write_csv(pieces: Iterable["pa.Table"], stream: BinaryIO) -> int:
    from weald.cli.csv_output import write_header, write_rows

    n_rows = 0
    for piece in pieces:
        if not n_rows:
            write_header(piece.column_names, stream)
        write_rows(piece, stream)
        n_rows += len(piece)
    return n_rows


def _write_json(pieces: Iterable["pa.Table"], stream: BinaryIO) -> int:
    n_rows = 0
    stream.write(b'{"predictions": [')
    for piece in pieces:
        stream.write((", " * bool(n_rows) + json.dumps(piece.to_pylist())[1:-1]).encode())
        n_rows += len(piece)
    stream.write(f'], "rows": {n_rows}}}\n'.encode())
    return n_rows
