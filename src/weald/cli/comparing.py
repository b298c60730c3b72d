"""`weald compare`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import weald
from weald.cli import options
from weald.cli.console import note, show
from weald.cli.paths import check_output, check_results, expanded
from weald.evaluation.models import MODELS, TEXT_MODELS, make_model, our_models

if TYPE_CHECKING:
    from weald.comparison import Comparison
    from weald.io.tables.base import ReadOptions

_MODELS_HELP = f"Some of {', '.join(MODELS)}, sklearn, lightgbm, xgboost, catboost. Default: all at hand."


@options.reads_tables
def compare(
    *,
    tables: options.TablePaths,
    target: options.Target,
    models: Annotated[list[str] | None, Option(metavar="NAMES", help=_MODELS_HELP)] = None,
    output: Annotated[Path | None, options.output("REPORT.html", "Also write a page with plots.")] = None,
    task: options.ChosenTask = None,
    metric: Annotated[
        str | None,
        Option(metavar="NAME", help="Default: r2, accuracy, or for a rare class average_precision."),
    ] = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="Folds of each table.")] = 5,
    repeats: Annotated[int, Option(min=1, metavar="N", help="How often the folds are drawn.")] = 1,
    ordered: Annotated[
        bool, Option("--ordered", help="Test on later rows: by the date, or else their order.")
    ] = False,
    group: options.Group = None,
    time: options.Time = None,
    weight: options.Weight = None,
    results: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep finished folds here, and resume from them.", callback=expanded),
    ] = None,
    ignore: options.Ignored = None,
    keep: options.Kept = None,
    category: options.Categories = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    reading: "ReadOptions",
) -> None:
    """Cross-validate several models, and test the differences."""
    from joblib import effective_n_jobs

    from weald.evaluation.peers import PEERS, installed_peers
    from weald.io.row_columns import RowColumns
    from weald.io.training import read_training_table, shared_task

    tables, names = _sort_arguments(tables, models or [], [*MODELS, *PEERS])
    check_output(output, tables)
    check_results(results, output, tables)
    with options.connected(scheduler) as client:
        data = {}
        for name, path in _named_tables(tables).items():
            data[name] = read_training_table(
                path,
                target,
                task,
                reading,
                ignore=ignore,
                keep=keep,
                categories=category,
                reads_text=not names or not set(names).isdisjoint(TEXT_MODELS),
                row_columns=RowColumns(group, time, weight),
            )
            for line in [f"the task is {data[name].task}.", *data[name].omissions()]:
                note(f"{name}: {line}")
        task, threads = shared_task(data), effective_n_jobs(jobs)
        names = names or [*our_models(task), *installed_peers()]
        estimators = {name: make_model(name, task, random_state=seed, n_jobs=threads) for name in names}
        for name in estimators.keys() & MODELS:
            estimators[name].set_params(categorical_features="from_dtype")
        # Here folds take turns and every model gets all threads, so that the times can be compared.
        run = partial(weald.dask.compare, client=client) if client else weald.compare
        result = run(
            estimators,
            {name: (table.with_labels_by_dtype(), table.y, *table.by_row) for name, table in data.items()},
            cv=folds,
            repeats=repeats,
            ordered=ordered,
            metric=metric,
            results_dir=results,
            random_state=seed,
        )
    _show_comparison(result, output, as_json)


def _sort_arguments(paths: list[Path], given: list[str], known: list[str]) -> tuple[list[Path], list[str]]:
    """In `--models forest sklearn`, the parser takes the second name for a table."""
    strays = [path for path in paths if given and str(path) in known and not path.is_file()]
    names = [name for names in given for name in names.replace(",", " ").split()]
    return [path for path in paths if path not in strays], [*names, *map(str, strays)]


def _named_tables(paths: list[Path]) -> dict[str, Path]:
    """By bare name, unless two share one. A table that is given twice must not count twice."""
    paths = list({path.resolve(): path for path in paths}.values())
    short = {path.name.partition(".")[0] or path.name: path for path in paths}
    return short if len(short) == len(paths) else {str(path): path for path in paths}


def _show_comparison(result: "Comparison", output: Path | None, as_json: bool) -> None:
    if result.scores.empty:
        first = result.failures.iloc[0]
        raise ValueError(f"Nothing could be scored. {first['model']} on {first['dataset']}: {first['error']}")
    if output:
        result.save_html(output)
        note(f"Wrote {output}.")
    frames = {"summary": result.summary.rename_axis("model").reset_index()}
    frames |= {name: getattr(result, name) for name in ("pairs", "scores", "failures")}
    facts: dict[str, Any] = {name: frame.to_dict("records") for name, frame in frames.items()}
    facts |= {"task": result.task, "metric": result.metric, "verdict": result.verdict}
    facts["bases"] = result.validation_bases
    show(str(result).splitlines(), facts, as_json)
