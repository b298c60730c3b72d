"""What a model file holds, as plain facts and as text."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from weald._base.metrics import METRICS
from weald._base.validation import BASES, Validation
from weald._columns.column import DATE, DURATION, Column
from weald._columns.encoding import as_dates
from weald._columns.schema import Schema
from weald._text import counted, listed
from weald.forest.importance import column_names
from weald.io.models import read_model_file
from weald.report.page import Section, as_text, number

_MOST_COLUMNS = 200  # in the text


def _range_of(column: Column, ends: np.ndarray) -> list[Any] | None:
    if np.isnan(ends).any():
        return None
    if column.kind == DATE:
        return [str(each).removesuffix(" 00:00:00") for each in as_dates(column, ends)]
    return (
        list(map(str, pd.to_timedelta(ends, unit=column.tick))) if column.kind == DURATION else ends.tolist()
    )


def _columns(model: BaseEstimator) -> list[dict[str, Any]]:
    names, inputs = column_names(model, getattr(model, "n_features_in_", 0)), getattr(model, "inputs_", None)
    columns = (inputs and inputs.columns) or Schema.of_numbers(names).columns
    ranges = np.full((2, len(names)), np.nan) if inputs is None or inputs.ranges is None else inputs.ranges
    return [
        {
            "name": name,
            "kind": "ignored" if column.is_ignored else column.kind,
            "range": _range_of(column, ends),
            "unit": column.spelling.unit or None,
            "has_words": column.has_words,
            "categories": list(column.levels) or None,
        }
        for name, column, ends in zip(names, columns, ranges.T, strict=True)
    ]


def model_facts(path: Path) -> dict[str, Any]:
    model, notes, file_format, version = read_model_file(path)
    validation = getattr(model, "validation_", notes.get("validation"))
    basis, scores = None, None
    if isinstance(validation, Validation) and not np.isnan(list(validation.scores.values())).all():
        basis, scores = validation.basis, validation.scores
    elif (
        isinstance(score := getattr(model, "oob_score_", None), float)
        and model.get_params()["oob_score"] is True
    ):
        basis, scores = "random_rows", {"accuracy" if is_classifier(model) else "r2": score}
    ensemble, board = getattr(model, "ensemble_", None), getattr(model, "leaderboard_", None)
    return {
        "model": type(model).__name__,
        "task": "classification" if is_classifier(model) else "regression" if is_regressor(model) else None,
        "target": notes["target"] if isinstance(notes.get("target"), str) else None,
        "columns": _columns(model),
        "classes": getattr(model, "classes_", None),
        "positive_class": getattr(model, "positive_class_", None),
        "threshold": getattr(model, "threshold_", None),
        "basis": basis,
        "scores": scores,
        "trees": ensemble and sum(map(len, ensemble.outputs)),
        "members": None if board is None else board.drop(columns="seconds").to_dict("records"),
        "bytes": path.stat().st_size,
        "format": file_format,
        "version": version,
    }


def _values(column: dict[str, Any]) -> str:
    if labels := column["categories"]:
        return f"{len(labels):,}: {listed(labels)}"
    ends = [each if isinstance(each, str) else f"{each:.10g}" for each in column["range"] or ()]
    return " to ".join(ends) + {None: "", "%": " (1 is 100%)"}.get(column["unit"], f" {column['unit']}")


def model_text(facts: dict[str, Any]) -> str:
    columns, sections = facts["columns"], []
    target, trees = facts["target"], facts["trees"]
    lines = [
        facts["model"]
        + (f" of {counted(trees, 'tree')}" if trees else "")
        + (f", predicting {target}." if target else ".")
    ]
    if not columns:
        lines.append("It is not fitted.")
    if (classes := facts["classes"]) is not None:
        lines.append(f"Classes: {listed(map(str, classes))}.")
    if facts["threshold"] not in (None, 0.5):
        lines.append(
            f"It predicts {facts['positive_class']!r} from a probability of {facts['threshold']:.3g} on."
        )
    if facts["scores"]:
        each = ", ".join(
            f"{METRICS[name].title} {number(score)}"
            for name, score in facts["scores"].items()
            if score == score
        )
        lines.append(f"Scores {BASES[facts['basis']]}: {each}.")
    lines.append(
        f"{facts['bytes'] / 1e6:,.2f} MB in format {facts['format']}, written by weald {facts['version']}."
    )
    if columns:
        rows = [
            (each["name"], each["kind"] + ", words" * each["has_words"], _values(each))
            for each in columns[:_MOST_COLUMNS]
        ]
        note = "--json has all columns and labels."
        sections.append(
            Section("Columns", note, pd.DataFrame(rows, columns=["Name", "Kind", "In training"]), labels=3)
        )
    if facts["members"]:
        board = pd.DataFrame(facts["members"])
        cells = board.assign(score=board["score"].map(number), weight=board["weight"].map("{:.0%}".format))
        sections.append(
            Section(
                "Members",
                "Scores are held-out accuracy, or R².",
                cells.rename(columns=str.capitalize),
                labels=2,
            )
        )
    return "\n\n".join([as_text([], lines), *(as_text([each], []).rstrip() for each in sections)])
