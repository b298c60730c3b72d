"""The commands that use a saved model on a table: `weald predict`, `evaluate` and `explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import weald
from weald._text import counted
from weald.cli import options
from weald.cli.console import note, show
from weald.cli.paths import check_output

if TYPE_CHECKING:
    from weald.io.tables.base import ReadOptions

_NOT_CSV = (".bz2", ".gz", ".json", ".parquet", ".tsv", ".xls", ".xlsx", ".xz", ".zip", ".zst")


@options.reads_tables
def predict(
    *,
    model: options.ModelPath,
    table: options.TablePath,
    output: Annotated[Path | None, options.output("OUT.csv", "Instead of standard output.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    reasons: Annotated[
        int, Option(min=0, metavar="N", help="Add the N columns that move each prediction most.")
    ] = 0,
    interval: Annotated[
        float | None,
        Option(metavar="COVERAGE", help="Add bounds that hold this share of values, such as 0.9."),
    ] = None,
    ids: Annotated[list[str] | None, options.column("--id", "Copy this column to the output.")] = None,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    reading: "ReadOptions",
) -> None:
    """Predict each row of a table. Columns are matched by name."""
    from weald.cli.output import write_predictions
    from weald.explanation.answers import Answers
    from weald.io.saved import SavedModel

    output = None if str(output) == "-" else output
    check_output(output, [model, table])
    if output and output.suffix.lower() in _NOT_CSV:
        raise ValueError(f"{output}: predictions are written as plain CSV, so name the file .csv.")
    saved = SavedModel.load(model, 1 if scheduler else jobs)  # each thread of a worker has its own rows
    if proba and not hasattr(saved.estimator, "predict_proba"):
        raise ValueError(f"{model} predicts numbers, so it has no probabilities. Leave out --proba.")
    ids, answer = list(dict.fromkeys(ids or ())), Answers(saved.estimator, proba, interval, reasons)
    with options.connected(scheduler) as client:
        if client:
            from weald.dask.folders import Folder

            pieces = Folder(table, reading, client).predictions(saved, ids, answer)
        else:
            pieces = saved.predictions(table, reading, ids, answer)
        write_predictions(pieces, output, as_json)


@options.reads_tables
def evaluate(
    *,
    model: options.ModelPath,
    table: options.TablePath,
    target: options.KnownTarget = None,
    metric: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also score by this scikit-learn scorer.")
    ] = None,
    weight: options.Weight = None,
    jobs: options.Jobs = -1,
    as_json: options.AsJson = False,
    reading: "ReadOptions",
) -> None:
    """Score a model on a table that it was not trained on."""
    from weald._base.metrics import what_is_caught
    from weald._base.scorers import find_metric
    from weald.io.row_columns import RowColumns
    from weald.io.saved import SavedModel

    saved = SavedModel.load(model, jobs)
    others = [find_metric(name, saved.task) for name in metric or ()]
    X, y, by_row = saved.read_labelled(table, target, reading, note, RowColumns(weight=weight))
    if overlap := saved.overlap(X, y):
        note(f"Warning: {overlap}, so these scores flatter it.")
    scores, positive, rare_share = saved.scores(X, y, by_row.weights, others)
    lines = [] if rare_share is None else what_is_caught(positive, rare_share, scores)
    lines += [f"Scores of {model} on {counted(len(y), 'row')}:"]
    lines += [f"{name:<18} {score:.4f}" for name, score in scores.items()]
    facts = {"task": saved.task, "rows": len(y), **scores}
    if positive is not None:
        facts["positive_class"] = positive
        lines.append(f"Precision, recall, f1 and lift are of {positive!r}.")
    show(lines, facts, as_json)


@options.reads_tables
def explain(
    *,
    model: options.ModelPath,
    table: options.TablePath,
    output: Annotated[Path | None, options.output("REPORT.html", "Write the page with all plots.")] = None,
    target: options.KnownTarget = None,
    column: Annotated[
        list[str] | None,
        options.column("--column", "Plot this column's effect, not the most important ones'."),
    ] = None,
    held_out: Annotated[bool, Option("--held-out", help="The model was not trained on these rows.")] = False,
    group: options.Group = None,
    time: options.Time = None,
    weight: options.Weight = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    as_json: options.AsJson = False,
    reading: "ReadOptions",
) -> None:
    """Report a model's scores and errors on a table, and the columns that it leans on."""
    import pandas as pd

    from weald._columns.names import match_columns
    from weald.io.row_columns import RowColumns
    from weald.io.saved import SavedModel

    check_output(output, [model, table])
    saved = SavedModel.load(model, jobs)
    X, y, by_row = saved.read_labelled(table, target, reading, note, RowColumns(group, time, weight))
    groups, times = by_row.groups, by_row.time
    if saved.validation is not None:
        groups, times = saved.validation.ties_for(len(y), groups, times)
    y = pd.Series(y, name=target or saved.target)
    if column and hasattr(saved.estimator, "feature_names_in_"):
        column = list(match_columns(column, X.columns).values())
    result = weald.explain(
        saved.estimator,
        X,
        y,
        columns=column,
        held_out=held_out,
        sample_weight=by_row.weights,
        groups=groups,
        time=times,
        random_state=seed,
    )
    if output:
        result.save_html(output)
    facts = {
        "task": saved.task,
        "basis": result.basis,
        "validation_basis": result.validation_basis,
        "rows": len(result.rows),
        "scores": result.scores["model"].to_dict(),
        "importances": result.importances.to_frame().to_dict("index"),
    }
    show(repr(result).splitlines(), facts, as_json)
    note(f"Wrote {output}." if output else "For a page with plots, add -o REPORT.html.")
