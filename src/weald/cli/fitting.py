"""`weald fit`."""

import ast
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import weald
from weald.cli import options
from weald.cli.console import note, show
from weald.cli.fit_summary import fit_facts, fit_summary
from weald.cli.paths import check_output
from weald.evaluation.models import (
    DECIDING_MODELS,
    MODELS,
    SHARDED_MODELS,
    TEXT_MODELS,
    has_out_of_bag_rows,
    make_model,
)

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from weald._base.validation import Validation
    from weald.evaluation.refits import Fit, TiedTable
    from weald.io.tables.base import ReadOptions
    from weald.io.training import TrainingTable

_MODEL_HELP = f"One of {', '.join(MODELS)}. Default: deep; boosted for a folder on a cluster."
_WORDS = {"true": True, "false": False, "none": None, "null": None}


@options.reads_tables
def fit(
    *,
    table: options.TablePath,
    target: options.Target,
    output: Annotated[Path, options.output("MODEL", "The model file to write.")],
    model: Annotated[str | None, Option(metavar="NAME", help=_MODEL_HELP)] = None,
    task: options.ChosenTask = None,
    effort: Annotated[
        str | None, Option(metavar="LEVEL", help="Of a deep forest: low, medium or high.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="A deep forest's fit ends within this time.")
    ] = None,
    decision: Annotated[
        str | None,
        Option(metavar="GOAL", help="Choose thresholds for a metric, such as f1, or for costs: fn=20,fp=1."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A parameter, such as min_samples_leaf=5."),
    ] = None,
    ignore: options.Ignored = None,
    keep: options.Kept = None,
    category: options.Categories = None,
    text: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Learn from this column's words. Default: guessed.")
    ] = None,
    group: options.Group = None,
    time: options.Time = None,
    weight: options.Weight = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    rows_per_tree: Annotated[
        int | None, Option(min=1, metavar="N", help="For a forest on a cluster. Default: what fits a worker.")
    ] = None,
    as_json: options.AsJson = False,
    reading: "ReadOptions",
) -> None:
    """Train a model on a table, score it and save it."""
    from weald.evaluation.refits import fit_here
    from weald.io.row_columns import RowColumns
    from weald.io.saved import SavedModel
    from weald.io.training import read_training_table

    check_output(output, [table])
    may_be_huge = scheduler is not None and table.is_dir()
    model = model or ("forest" if rows_per_tree else "boosted" if may_be_huge else "deep")
    if model not in MODELS:
        raise ValueError(f"There is no model {model!r}. Choose from {', '.join(MODELS)}.")
    parameters = dict(map(_parsed_setting, settings or ()))
    for flag, value in ("effort", effort), ("time-limit", time_limit):
        if value is not None:
            _require_model(flag, model, ["deep"])
            parameters[flag.replace("-", "_")] = value
    if decision is not None:
        _require_model("decision", model, DECIDING_MODELS)
        parameters["decision"] = _parsed_setting(f"decision={decision}")[1]
    if text:
        _require_model("text", model, TEXT_MODELS)
    in_shards = may_be_huge and model in SHARDED_MODELS
    on_partitions = in_shards or (may_be_huge and model == "boosted" and not text)
    if rows_per_tree and not in_shards:
        raise ValueError("--rows-per-tree needs --scheduler, a folder, and the model forest or extra-trees.")
    row_columns = RowColumns(group, time, weight)
    if row_columns.kinds and in_shards:
        raise ValueError("--group, --time and --weight need the model boosted, for a folder on a cluster.")
    with options.connected(scheduler) as client:
        folder = None
        if client and on_partitions:
            from weald.dask.folders import Folder

            folder = Folder(table, reading, client)
            if model == "boosted" and folder.is_small():
                folder = None
        elif may_be_huge:
            needy = "--text" if model == "boosted" else f"The model {model}"
            note(f"{needy} needs its table in memory, so this machine reads the whole folder.")
        sample = folder.sample if folder else None
        data = read_training_table(
            table,
            target,
            task,
            reading,
            ignore=ignore,
            keep=keep,
            categories=category,
            texts=text,
            reads_text=model in TEXT_MODELS and not folder and parameters.get("made_features") is not False,
            row_columns=row_columns,
            sample=sample,
        )
        if decision is not None and data.task == "regression":
            raise ValueError(f"--decision chooses among classes, but {target} holds numbers.")
        tied = None if folder else _tied_table(data)
        estimator = make_model(model, data.task, random_state=seed, n_jobs=jobs)
        columns: dict[str, Any] = {"categorical_features": data.label_columns() or None}
        if text:
            columns["text_features"] = list(data.texts)
        _configure(estimator, columns | parameters, tied)
        fit_on = partial(weald.dask.fit, client=client) if client else fit_here
        began = perf_counter()
        if tied:
            fit_on(estimator, data.X, data.y, **tied.fit_arguments(estimator))
        elif folder:
            folder.fit(estimator, data, target, row_columns, rows_per_tree)
        facts = fit_facts(data, estimator, perf_counter() - began)
        validation = getattr(estimator, "validation_", None)
        if tied and validation is None and parameters.get("oob_score") is not False:
            validation = _forest_validation(estimator, tied, fit_on, seed)
            facts["oob_from_twin"] = not (estimator.oob_score and tied.is_plain)
    if hasattr(estimator, "verbose"):
        estimator.verbose = 0
    is_noted = not hasattr(estimator, "validation_")
    SavedModel(estimator, target, data.target_spelling, validation if is_noted else None).save(output)
    if tied and facts["classes"]:
        facts["baseline"] = tied.commonest_class_accuracy()
    if validation is not None and not math.isnan(validation.scores[facts["metric"]]):
        facts |= {"basis": validation.basis, "scores": validation.scores}
        facts["oob_score"] = validation.scores[facts["metric"]]
        if validation.positive is not None:
            facts["positive_class"] = facts["classes"][validation.positive]
            facts["threshold"] = getattr(estimator, "threshold_", 0.5)
    facts["decision"] = getattr(estimator, "decision", None)
    facts |= {"target": target, "model": model, "output": str(output)}
    show(fit_summary(facts, data, tied), facts, as_json)


def _require_model(flag: str, model: str, able: Sequence[str]) -> None:
    if model not in able:
        raise ValueError(f"--{flag} needs the model {' or '.join(able)}, not {model}.")


def _tied_table(data: "TrainingTable") -> "TiedTable":
    """A column that is found to identify the groups is taken out of `data`, so no later table needs it."""
    from weald._base.estimators import TableReader
    from weald.evaluation.refits import TiedTable

    groups, time, weights = data.by_row
    ties, targets = TableReader().ties(data.X, data.y, data.task == "classification", groups, time)
    if ties.identifier is not None and data.X.shape[1] > 1:
        data.leave_out(ties.identifier, "groups")
    return TiedTable(data.X, data.y, weights, replace(ties, identifier=None), targets)


def _forest_validation(
    forest: "BaseEstimator", table: "TiedTable", fit: "Fit", seed: int
) -> "Validation | None":
    """Out of bag where that is fair. For trees that see every row, a bootstrapped copy stands in."""
    from numpy.random import RandomState
    from sklearn.base import clone

    from weald._base.validation import Validation

    if not table.is_plain:
        return Validation.of(
            table.ties, table.refitted_scores(forest, RandomState(seed), fit), table.positive
        )
    if not forest.oob_score:
        forest = fit(clone(forest).set_params(bootstrap=True, oob_score=True, verbose=0), table.X, table.y)
    scores = table.out_of_bag_scores(forest)
    return Validation.of(table.ties, scores, table.positive) if scores else None


def _parsed_setting(setting: str) -> tuple[str, Any]:
    """A value is a Python literal, or else a word."""
    name, equals, text = map(str.strip, setting.partition("="))
    if not (name and equals):
        raise ValueError(f"--set needs NAME=VALUE, such as min_samples_leaf=5, not {setting!r}.")
    try:
        return name.replace("-", "_"), ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), _WORDS.get(text.lower(), text)


def _configure(estimator: "BaseEstimator", parameters: dict[str, Any], table: "TiedTable | None") -> None:
    known = estimator.get_params()
    if name := min(parameters.keys() - known.keys(), default=None):
        close = get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(known)}."
        raise ValueError(f"--set: {type(estimator).__name__} has no parameter {name!r}. {hint}")
    estimator.set_params(**parameters)
    keeps_ties = table is not None and (
        table.is_plain or isinstance(estimator, weald.WeightedForestClassifier)
    )
    can_score = keeps_ties and has_out_of_bag_rows(estimator)
    ours = {"verbose": int(sys.stderr.isatty()), "oob_score": can_score}
    estimator.set_params(**{name: ours[name] for name in ours.keys() & known.keys() - parameters.keys()})
