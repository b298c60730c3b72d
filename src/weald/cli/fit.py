"""`weald fit`: from a table to a model file."""

import ast
import sys
import time
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import weald
from weald.cli import options
from weald.cli.cluster import connected, open_folder
from weald.cli.console import counted, listed, note, show
from weald.cli.models import MODELS, make_model

if TYPE_CHECKING:
    from weald.cli.training import TrainingTable

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_FITTED_IN_SHARES = ("forest", "extra-trees")  # the others need their table in memory


@options.reads_tables
def fit(
    *,
    table: options.TablePath,
    target: options.Target,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"One of {', '.join(MODELS)}. Default: deep; forest for a folder on a cluster.",
        ),
    ] = None,
    task: options.ChosenTask = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter, such as n_estimators=500.")
    ] = None,
    ignore: options.Ignored = None,
    keep: options.Kept = None,
    category: options.Categories = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    rows_per_tree: Annotated[
        int | None, Option(min=1, metavar="N", help="For a folder on a cluster. Default: what fits a worker.")
    ] = None,
    as_json: options.AsJson = False,
    reading: options.Reading,
) -> None:
    """Train a model on a table, score it and save it."""
    from weald.cli.training import fingerprint, read_training_table

    options.check_output(output, [table])
    may_be_huge = scheduler is not None and table.is_dir()
    model = model or ("forest" if may_be_huge else "deep")
    if model not in MODELS:
        raise ValueError(f"There is no model {model!r}. Choose from {', '.join(MODELS)}.")
    parameters = dict(map(_parsed, settings or ()))
    in_shares = may_be_huge and model in _FITTED_IN_SHARES
    if rows_per_tree and not in_shares:
        raise ValueError("--rows-per-tree needs --scheduler, a folder, and the model forest or extra-trees.")
    with connected(scheduler) as client:
        if may_be_huge and not in_shares:
            note(f"The model {model} needs its table in memory, so this machine reads the whole folder.")
        folder = open_folder(table, reading, client) if in_shares else None
        columns: dict[str, Any] = {"ignore": ignore, "keep": keep, "categories": category}
        data = read_training_table(table, target, task, reading, **columns, sample=folder and folder.sample)
        estimator = make_model(model, data.task, random_state=seed, n_jobs=jobs)
        ours: dict[str, Any] = {"categorical_features": data.label_columns() or None}
        _configure(estimator, ours | ({"oob_score": False} if in_shares else {}) | parameters)
        if folder:
            began = time.perf_counter()
            whole = folder.fit(estimator, data, target, rows_per_tree)
            facts = _facts(data, estimator) | whole | {"fit_seconds": time.perf_counter() - began}
        else:
            facts = _fit_and_score(estimator, data, client, may_use_twin="oob_score" not in parameters)
    if hasattr(estimator, "verbose"):
        estimator.verbose = 0
    facts |= {"target": target, "model": model}
    weald.save(estimator, output, notes={"target": target, "table": fingerprint(table)})
    facts["output"] = str(output)
    show(_summary(facts, data), facts, as_json)


def _parsed(setting: str) -> tuple[str, Any]:
    """A value is a Python literal, or else a word."""
    name, equals, text = map(str.strip, setting.partition("="))
    if not (name and equals):
        raise ValueError(f"--set needs NAME=VALUE, such as n_estimators=500, not {setting!r}.")
    try:
        return name.replace("-", "_"), ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), _WORDS.get(text.lower(), text)


def _configure(estimator: Any, parameters: dict[str, Any]) -> None:
    known = estimator.get_params()
    for name in sorted(parameters.keys() - known.keys()):
        close = get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(known)}."
        raise ValueError(f"--set: {type(estimator).__name__} has no parameter {name!r}. {hint}")
    asked = known | parameters
    leaves_out = asked.get("bootstrap", True) and asked.get("votes", "out_of_bag") == "out_of_bag"
    ours = {"verbose": int(sys.stderr.isatty()), "oob_score": leaves_out}
    estimator.set_params(**{name: value for name, value in ours.items() if name in known} | parameters)


def _fit_and_score(estimator: Any, data: "TrainingTable", client: Any, may_use_twin: bool) -> dict[str, Any]:
    began = time.perf_counter()
    _fitted(estimator, data, client)
    seconds = time.perf_counter() - began
    facts = _facts(data, estimator) | {"fit_seconds": seconds}
    if hasattr(estimator, "level_scores_"):
        scores, n_kept = estimator.level_scores_.tolist(), estimator.n_levels_
        facts |= {"oob_score": estimator.validation_score_, "level_scores": scores, "levels": n_kept}
    elif may_use_twin and not hasattr(estimator, "oob_score_"):
        facts |= {"oob_score": _score_of_twin(estimator, data, client), "oob_from_twin": True}
    return facts


def _fitted(estimator: Any, data: "TrainingTable", client: Any) -> Any:
    if client is None:
        return estimator.fit(data.X, data.y)
    return weald.dask.fit(estimator, data.X, data.y, client=client)


def _score_of_twin(estimator: Any, data: "TrainingTable", client: Any) -> float | None:
    """Trees that see every row leave none out to be scored on, so a bootstrapped copy stands in."""
    from sklearn.base import clone

    if not {"bootstrap", "oob_score"} <= estimator.get_params().keys():
        return None
    return _fitted(
        clone(estimator).set_params(bootstrap=True, oob_score=True, verbose=0), data, client
    ).oob_score_


def _facts(data: "TrainingTable", estimator: Any) -> dict[str, Any]:
    import pandas as pd

    classifies = data.task == "classification"
    return {
        "task": data.task,
        "rows": len(data.y),
        "columns": list(data.X.columns),
        "left_out_columns": data.left_out,
        "rows_without_target": data.n_without_target,
        "classes": estimator.classes_.tolist() if classifies else None,
        "metric": "accuracy" if classifies else "r2",
        "oob_score": getattr(estimator, "oob_score_", None),
        "oob_from_twin": False,
        "baseline": pd.Series(data.y).value_counts(normalize=True).max() if classifies else 0.0,
    }


def _summary(facts: dict[str, Any], data: "TrainingTable") -> list[str]:
    if classes := facts["classes"]:
        found, other = f"{counted(len(classes), 'class')} ({listed(classes)})", "regression"
        metric, guess = "accuracy", "the commonest class"
    else:
        found, other = f"numbers from {data.y.min():.6g} to {data.y.max():.6g}", "classification"
        metric, guess = "R2", "the mean"
    could_be_either = data.y.dtype.kind in "if" and len(classes or ()) != 2
    doubt = f" If that is wrong, pass --task {other}." if could_be_either else ""
    lines = [
        f"Task: {data.task}. {facts['target']} holds {found}.{doubt}",
        *data.omissions(),
        f"Fitted {facts['model']} on {counted(facts['rows'], 'row')} and "
        f"{counted(len(facts['columns']), 'column')} in {facts['fit_seconds']:.2f} s.",
    ]
    if n_rows := facts.get("rows_per_tree"):
        share = f"a random {counted(n_rows, 'row')}" if n_rows < facts["rows"] else "the whole table"
        lines.append(f"Each tree drew from {share}. For a score, run weald evaluate on held-out rows.")
    if scores := facts.get("level_scores"):
        each = ", ".join(f"{score:.4f}" for score in scores)
        lines.append(f"Kept {facts['levels']} of {counted(len(scores), 'level')}, which scored {each}.")
    if facts["oob_score"] is not None:
        twin = " of a bootstrapped copy" if facts["oob_from_twin"] else ""
        baseline = f"always guessing {guess} gives {facts['baseline']:.4f}"
        lines.append(
            f"{'Held-out' if scores else 'Out-of-bag'} {metric}{twin}: {facts['oob_score']:.4f} ({baseline})."
        )
    return [*lines, f"Saved {facts['output']}."]
