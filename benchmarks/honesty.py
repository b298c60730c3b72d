"""A model's own score against its score on the rows to come, on public sets (docs/results/honesty.md).

python -m benchmarks.honesty awkward DATA [--model weighted]
python -m benchmarks.honesty coin-flips DATA
python -m benchmarks.honesty repeated DATA
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.awkward import Case, measure, parted, report
from benchmarks.tables import read_frame
from weald.evaluation.models import make_model

MOST_ROWS = 30_000


def read_case(data, name, random=None, classifies=True, learned=0.7):
    """Shuffled, or without `random` in the file's order."""
    frame = read_frame(data / f"{name}.csv.gz")
    if random is not None:
        frame = frame.iloc[random.permutation(len(frame))[:MOST_ROWS]].reset_index(drop=True)
    y = frame.pop("target").to_numpy()
    y = np.unique(y, return_inverse=True)[1] if classifies else y.astype(float)
    return parted(frame, y, int(learned * len(y)))


def awkward_cases(data, random):
    pima = read_case(data, "arena/pima", random)
    yield "pima", pima
    yield "pima twice", pima.rows(np.tile(np.arange(len(pima.y)), 2))
    yield "pima, log-normal weights", replace(pima, weights=random.lognormal(sigma=4, size=len(pima.y)))

    credit = read_case(data, "arena/credit_g", random)
    X, X_new = (each.loc[each.index.repeat(6)] for each in (credit.X, credit.X_new))
    X, X_new = (
        each.assign(customer_id=each.index, noise=random.normal(size=len(each))) for each in (X, X_new)
    )
    yield "credit_g, six rows a customer", Case(X, credit.y.repeat(6), X_new, credit.y_new.repeat(6))

    yield "bike_demand, last fifth", read_case(data, "messy/bike_demand", classifies=False, learned=0.8)
    electricity = read_case(data, "classification/electricity", learned=0.8)
    yield "electricity, last fifth", replace(electricity, given={"time": np.arange(len(electricity.y))})

    arm = read_case(data, "regression/kin8nm", random, classifies=False)
    days = [pd.to_timedelta(random.integers(365, size=len(each)), "D") for each in (arm.X, arm.X_new)]
    X, X_new = (
        arm.X.assign(date=pd.Timestamp("2020") + days[0]),
        arm.X_new.assign(date=pd.Timestamp("2022") + days[1]),
    )
    yield "kin8nm, unrelated date", replace(arm, X=X, X_new=X_new)

    diamonds = read_case(data, "arena/diamonds", random, classifies=False)
    yield "diamonds", diamonds
    is_mistyped = np.arange(len(diamonds.y)) % 2500 == 0
    yield "diamonds, mistyped prices", replace(diamonds, y=np.where(is_mistyped, 1000, 1) * diamonds.y)


def awkward(args):
    cases = [
        (seed, *each)
        for seed in range(args.seeds)
        for each in awkward_cases(args.data, np.random.default_rng(seed))
    ]
    report(
        {"case": name} | measure(case, args.model, seed)
        for seed, name, case in cases
        if args.model != "weighted" or case.task == "classification"
    )


def arena_cases(data, random, only_classes=False):
    for name, task in pd.read_csv(data / "arena" / "index.csv", index_col="dataset")["task"].items():
        if task != "regression" or not only_classes:
            yield name, read_case(data, f"arena/{name}", random, task != "regression")


def coin_flips(args):
    """How far the own accuracy is from a half, also in standard errors."""
    random, rows = np.random.default_rng(0), {}
    for name, case in arena_cases(args.data, random):
        y = random.integers(2, size=len(case.y))
        scores = make_model(args.model, "classification").fit(case.X, y).validation_scores_
        rows[name] = scores | {"standard errors": (scores["accuracy"] - 0.5) * 2 * len(y) ** 0.5}
    table = pd.DataFrame(rows).T[["accuracy", "roc_auc", "log_loss", "standard errors"]]
    print(pd.concat([table, table.agg(["mean", "max"])]).round(3).to_string())


def repeated(args):
    """The log loss on new rows after every row twice or three times, over that after the rows once."""
    rows = {}
    for name, case in arena_cases(args.data, np.random.default_rng(0), only_classes=True):
        once = np.arange(min(len(case.y), 5000))
        losses = [measure(case.rows(np.tile(once, times)), args.model)["error"] for times in (1, 2, 3)]
        rows[name] = {"twice": losses[1] / losses[0], "three times": losses[2] / losses[0]}
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.agg(["min", "max"])]).round(3).to_string())


def main(arguments=None):
    runs = {"awkward": awkward, "coin-flips": coin_flips, "repeated": repeated}
    parser = argparse.ArgumentParser(description="Check a model's own score on public sets.")
    parser.add_argument("run", choices=runs)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", choices=["deep", "boosted", "weighted"], default="deep")
    parser.add_argument("--seeds", type=int, default=2, help="of the awkward cases")
    args = parser.parse_args(arguments)
    runs[args.run](args)


if __name__ == "__main__":
    main()
