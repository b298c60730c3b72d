"""The default deep forest beside its peers (docs/results/default-deep-forest.md).

    python -m benchmarks.deep_default small DATA
    python -m benchmarks.deep_default large DATA
    python -m benchmarks.deep_default regression DATA

`--scores FILE` keeps results as CSV. A later run takes from it whatever it holds, and adds the rest.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks.accuracy import print_report, run_protocol, with_stored
from weald.evaluation.models import make_model

LARGE = [
    "adult",
    "bank_marketing",
    "electricity",
    "letter",
    "connect_4",
    "covertype_15k",
    "nyc_flights_delay",
]
COMPARED = ["deep", "forest", "lightgbm", "catboost"]
Split = Sequence[Any]  # training rows, test rows, and the targets of each


def one_split(data: Path, name: str, classifies: bool) -> Split:
    folders = ("classification", "large") if classifies else ("regression",)
    (path,) = (path for folder in folders for path in (data / folder).glob(f"{name}.csv*"))
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    y = table.pop("target").to_numpy()
    y = np.unique(y, return_inverse=True)[1] if classifies else y
    return train_test_split(table, y, test_size=0.2, random_state=0, stratify=y if classifies else None)


def measure(name: str, split: Split, classifies: bool = True) -> dict[str, float]:
    """Scores, and the processor time of fitting and predicting."""
    X, X_test, y, y_test = split
    task = "classification" if classifies else "regression"
    if name in ("deep", "forest"):
        make_model(name, task).fit(X[:300], y[:300]).predict(X_test[:300])  # loads the kernels
    model, started = make_model(name, task), time.process_time()
    model.fit(X, y)
    answers = model.predict_proba(X_test) if classifies else model.predict(X_test)
    facts = {
        "seconds": time.process_time() - started,
        "own_score": getattr(model, "validation_score_", np.nan),
    }
    if not classifies:
        error = root_mean_squared_error(y_test, answers)
        return facts | {"rmse": error, "r2": 1 - error**2 / y_test.var()}
    chances = answers.astype(float).clip(1e-6)
    loss = log_loss(y_test, chances / chances.sum(axis=1, keepdims=True), labels=np.unique(y))
    return facts | {"accuracy": np.mean(answers.argmax(axis=1) == y_test), "log_loss": loss}


def gather(
    sets: Sequence[str], models: Sequence[str], run: Callable[[str, str], dict[str, float]], kept: Path | None
) -> pd.DataFrame:
    """Sets x (figure, model)."""
    rows = pd.read_csv(kept).to_dict("records") if kept and kept.exists() else []
    for dataset, model in product(sets, models):
        if not any((row["dataset"], row["model"]) == (dataset, model) for row in rows):
            rows.append({"dataset": dataset, "model": model} | run(dataset, model))
            if kept:
                pd.DataFrame(rows).to_csv(kept, index=False)
    return (
        pd.DataFrame(rows).pivot(index="dataset", columns="model").loc[list(sets)].dropna(axis=1, how="all")
    )


def small_scores(data: Path, kept: Path | None) -> pd.DataFrame:
    if kept and kept.exists():
        scores = pd.read_csv(kept)
    else:
        scores = run_protocol({name: make_model(name, "classification") for name in ("deep", "forest")}, data)
        if kept:
            scores.to_csv(kept, index=False)
    return with_stored(scores, data / "peers.csv")


def small(args: argparse.Namespace) -> None:
    print_report(small_scores(args.data, args.scores), ["deep"])


def large(args: argparse.Namespace) -> None:
    table = gather(LARGE, COMPARED, lambda s, m: measure(m, one_split(args.data, s, True)), args.scores)
    table.loc["mean"] = table.mean()
    for figure in "accuracy", "log_loss", "seconds", "own_score":
        print(f"\n{figure}\n{table[figure].round(4).to_string()}")


def regression(args: argparse.Namespace) -> None:
    sets = sorted(path.name.partition(".csv")[0] for path in (args.data / "regression").glob("*.csv*"))
    table = gather(
        sets, COMPARED, lambda s, m: measure(m, one_split(args.data, s, False), False), args.scores
    )
    for figure in "rmse", "seconds":
        ratios = table[figure].div(table[figure, "forest"], axis=0)
        ratios.loc["geometric mean"] = ratios.apply(gmean)
        print(f"\n{figure}, as a share of the plain forest's\n{ratios.round(3).to_string()}")
    print(f"\n{table[[('own_score', 'deep'), ('r2', 'deep')]].round(4).to_string()}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Compare the default deep forest with its peers.")
    commands, parsers = parser.add_subparsers(required=True), {}
    runs = {"small": small, "large": large, "regression": regression}
    for name, run in runs.items():
        parsers[name] = commands.add_parser(name)
        parsers[name].set_defaults(run=run)
        parsers[name].add_argument("data", type=Path)
        parsers[name].add_argument("--scores", type=Path, help="keep results here, and resume from them")
    args = parser.parse_args(arguments)
    args.run(args)


if __name__ == "__main__":
    main()
