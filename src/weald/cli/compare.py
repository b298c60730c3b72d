"""`weald compare`: our models and other libraries' on the same folds of some tables."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import weald
from weald.cli import options
from weald.cli.cluster import connected
from weald.cli.console import note, show
from weald.cli.models import MODELS, make_model, our_models

if TYPE_CHECKING:
    from weald.cli.training import TrainingTable
    from weald.evaluation import Comparison


@options.reads_tables
def compare(
    *,
    tables: Annotated[list[Path], Argument(metavar="TABLE...", help="Files with the same target column.")],
    target: options.Target,
    models: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help=f"Some of {', '.join(MODELS)}, sklearn, lightgbm, xgboost, catboost. Default: all at hand.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="REPORT.html", help="Also write a page with plots.")
    ] = None,
    task: options.ChosenTask = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="By default, accuracy or r2.")] = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="Folds of each table.")] = 5,
    repeats: Annotated[int, Option(min=1, metavar="N", help="How often the folds are drawn.")] = 1,
    ordered: Annotated[bool, Option("--ordered", help="Rows are in time order: test on later ones.")] = False,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows that share its value stay in one fold.")
    ] = None,
    results: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep finished folds here, and resume from them.")
    ] = None,
    ignore: options.Ignored = None,
    keep: options.Kept = None,
    category: options.Categories = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    reading: options.Reading,
) -> None:
    """Cross-validate several models, and test the differences."""
    from joblib import effective_n_jobs

    from weald.cli.training import read_training_table
    from weald.evaluation.peers import installed_peers

    tables, names = _tables_and_models(tables, models or [])
    options.check_output(output, tables)
    with connected(scheduler) as client:
        data = {}
        for name, path in _named(tables).items():
            data[name] = read_training_table(
                path, target, task, reading, ignore=ignore, keep=keep, categories=category, group=group
            )
            for line in [f"the task is {data[name].task}.", *data[name].omissions()]:
                note(f"{name}: {line}")
        shared_task, threads = _shared_task(data), effective_n_jobs(jobs)
        names = names or [*our_models(shared_task), *installed_peers()]
        # Here folds take turns and every model gets all threads, so that the times can be compared.
        run = partial(weald.dask.compare, client=client) if client else weald.compare
        result = run(
            {name: _entrant(name, shared_task, seed, threads) for name in names},
            {name: (table.with_labels_by_dtype(), table.y, table.groups) for name, table in data.items()},
            cv=folds,
            repeats=repeats,
            ordered=ordered,
            metric=metric,
            results_dir=results,
            random_state=seed,
        )
    _report(result, output, as_json)


def _entrant(name: str, task: str, seed: int, threads: int) -> Any:
    model = make_model(name, task, random_state=seed, n_jobs=threads)
    return model.set_params(categorical_features="from_dtype") if name in MODELS else model


def _tables_and_models(paths: list[Path], given: list[str]) -> tuple[list[Path], list[str]]:
    """In `--models forest sklearn`, the parser takes the second name for a table."""
    from weald.evaluation.peers import PEERS

    strays = [path for path in paths if given and str(path) in (*MODELS, *PEERS) and not path.is_file()]
    names = [name for names in given for name in names.replace(",", " ").split()]
    return [path for path in paths if path not in strays], [*names, *map(str, strays)]


def _named(paths: list[Path]) -> dict[str, Path]:
    """By bare name, unless two share one. A table that is given twice must not count twice."""
    paths = list({path.resolve(): path for path in paths}.values())
    short = {path.name.partition(".")[0] or path.name: path for path in paths}
    return short if len(short) == len(paths) else {str(path): path for path in paths}


def _shared_task(data: dict[str, "TrainingTable"]) -> str:
    examples = {table.task: name for name, table in data.items()}
    if not examples:
        raise ValueError("Name at least one table.")
    if len(examples) > 1:
        found = " and ".join(f"{name} for {task}" for task, name in examples.items())
        raise ValueError(f"The tables are for different tasks: {found}. Compare them apart, or pass --task.")
    return next(iter(examples))


def _report(result: "Comparison", output: Path | None, as_json: bool) -> None:
    if result.scores.empty:
        first = result.failures.iloc[0]
        raise ValueError(f"Nothing could be scored. {first['model']} on {first['dataset']}: {first['error']}")
    if output:
        from weald.io.atomic import atomic_write
        from weald.report.comparison import comparison_page

        with atomic_write(output) as stream:
            stream.write(comparison_page(result).encode())
        note(f"Wrote {output}.")
    frames = {"summary": result.summary.rename_axis("model").reset_index()}
    frames |= {name: getattr(result, name) for name in ("pairs", "scores", "failures")}
    facts: dict[str, Any] = {name: frame.to_dict("records") for name, frame in frames.items()}
    facts |= {"task": result.task, "metric": result.metric, "verdict": result.verdict}
    show(str(result).splitlines(), facts, as_json)
