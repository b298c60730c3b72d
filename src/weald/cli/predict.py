"""`weald predict`: a model's answers for a table, piece by piece."""

import json
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

from typer import Option

from weald.cli import options
from weald.cli.cluster import connected, open_folder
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
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    reading: options.Reading,
) -> None:
    """Predict each row of a table. Columns are matched by name."""
    from weald.cli.saved import SavedModel

    output = None if str(output) == "-" else output
    options.check_output(output, [model, table])
    if output and output.suffix.lower() in _NOT_CSV:
        raise ValueError(f"{output}: predictions are written as plain CSV, so name the file .csv.")
    saved = SavedModel.load(model, 1 if scheduler else jobs)  # a worker's threads each take a stretch
    if proba and not hasattr(saved.estimator, "predict_proba"):
        raise ValueError(f"{model} predicts numbers, so it has no probabilities. Leave out --proba.")
    with connected(scheduler) as client:
        job = _Job(saved, table, reading, list(dict.fromkeys(ids or ())), proba)
        _write(job.on_cluster(client) if client else job.here(), output, as_json)


def _write(pieces: Iterable["pa.Table"], output: Path | None, as_json: bool) -> None:
    from weald.io.atomic import atomic_write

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


@dataclass
class _Job:
    saved: "SavedModel"
    path: Path
    reading: options.Reading
    ids: list[str]
    proba: bool

    def here(self) -> Iterator["pa.Table"]:
        from weald.io.tables import iter_table

        return self._predictions(partial(iter_table, self.path), warnings.warn)

    def on_cluster(self, client: Any) -> Iterator["pa.Table"]:
        folder = open_folder(self.path, self.reading, client)
        for pieces, messages in folder.each(replace(self, path=folder.path)._on_worker):
            for message in messages:
                warnings.warn(message, stacklevel=2)
            yield from pieces

    def _on_worker(self, stretch: Any) -> tuple[list["pa.Table"], list[str]]:
        from weald.io.tables import read_stretch

        messages: list[str] = []
        pieces = self._predictions(
            lambda **options: iter([read_stretch(self.path, stretch, **options)]), messages.append
        )
        return list(pieces), messages

    def _predictions(self, read: Callable[..., Iterator[Any]], warn: Any) -> Iterator["pa.Table"]:
        import pyarrow as pa

        from weald.io.tables import TEXT

        saved, ids, as_written = self.saved, self.ids, dict.fromkeys(self.ids, TEXT)
        kinds = saved.kinds(self.path, self.reading, as_written)
        read = partial(read, columns=[*kinds, *ids], **vars(self.reading))
        # An identifier that is also an input is needed both typed and as written.
        again = kinds.keys() & ids and read(kinds=kinds | as_written)
        for piece in read(kinds=as_written | kinds):
            texts = next(again) if again else piece
            answers = _answers(
                saved.estimator, saved.as_input(piece[list(kinds)], self.path, warn), self.proba
            )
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
