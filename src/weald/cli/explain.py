"""`weald explain`: a page on how well a model does on a table, and why."""

from pathlib import Path
from typing import Annotated

from typer import Option

from weald.cli import options
from weald.cli.console import note, show


@options.reads_tables
def explain(
    *,
    model: options.ModelPath,
    table: options.TablePath,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="REPORT.html", help="Write the page with all plots.")
    ] = None,
    target: options.KnownTarget = None,
    column: Annotated[
        list[str] | None,
        Option("--column", metavar="COLUMN", help="Plot this column's effect, not the most important ones'."),
    ] = None,
    held_out: Annotated[bool, Option("--held-out", help="The model was not trained on these rows.")] = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    as_json: options.AsJson = False,
    reading: options.Reading,
) -> None:
    """Report a model's scores and errors on a table, and the columns that it leans on."""
    options.check_output(output, [model, table])

    import pandas as pd

    import weald
    from weald.cli.saved import SavedModel
    from weald.io.tables import match_columns

    saved = SavedModel.load(model, jobs)
    X, y = saved.read_labelled(table, target, reading)
    y = pd.Series(y, name=target or saved.target)
    if column and hasattr(saved.estimator, "feature_names_in_"):
        column = list(match_columns(column, X.columns).values())
    result = weald.explain(saved.estimator, X, y, columns=column, held_out=held_out, random_state=seed)
    if output:
        result.save_html(output)
    facts = {
        "task": saved.task,
        "basis": result.basis,
        "rows": len(result.rows),
        "scores": result.scores["model"].to_dict(),
        "importances": result.importances.to_frame().to_dict("index"),
    }
    show(repr(result).splitlines(), facts, as_json)
    note(f"Wrote {output}." if output else "For a page with plots, add -o REPORT.html.")
