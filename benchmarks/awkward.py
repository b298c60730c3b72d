"""Seeded tables that are awkward in one way each, beside a plain forest (docs/results/honesty.md).

    python -m benchmarks.awkward [--model weighted] [--seeds 3] [--cases NAME ...]

Each case has rows to learn from and the rows to come. Both models are scored on those, by accuracy or R².
"""

import argparse
import warnings
from dataclasses import dataclass, field, replace
from time import process_time

import numpy as np
import pandas as pd
from scipy.special import expit

from weald._base.metrics import METRICS
from weald.evaluation.models import make_model

N_NEW = 3000
CLEARLY = 0.03  # behind by more than this, in accuracy or R²


@dataclass
class Case:
    X: pd.DataFrame
    y: np.ndarray
    X_new: pd.DataFrame
    y_new: np.ndarray
    weights: np.ndarray | None = None
    given: dict = field(default_factory=dict)  # what only our own models are told

    @property
    def task(self):
        return "regression" if self.y.dtype.kind == "f" else "classification"

    def rows(self, rows):
        return replace(self, X=self.X.iloc[rows].reset_index(drop=True), y=self.y[rows])


def columns(random, n_rows, n_columns=8):
    return pd.DataFrame(random.normal(size=(n_rows, n_columns))).add_prefix("x")


def signal(X):
    return (X["x0"] + np.sin(2 * X["x1"]) + X["x2"] * X["x3"] / 2).to_numpy()


def labels(random, logits):
    return (random.random(len(logits)) < expit(logits)).astype(int)


def parted(X, y, n_rows):
    return Case(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def noisy_classes(random, n_rows=800, offset=0.0):
    X = columns(random, n_rows + N_NEW)
    return parted(X, labels(random, 1.3 * signal(X) + offset), n_rows)


def noisy_amounts(random, n_rows=1500, n_columns=8):
    X = columns(random, n_rows + N_NEW, n_columns)
    return parted(X, signal(X) + random.normal(size=len(X)) / 2, n_rows)


def every_row_twice(random):
    return noisy_classes(random).rows(np.tile(np.arange(800), 2))


def bad_join(random):
    return noisy_classes(random).rows(np.arange(800).repeat(random.integers(1, 6, 800)))


def copies_with_row_numbers(random):
    case = bad_join(random)
    X, X_new = (each.assign(row_id=random.permutation(len(each))) for each in (case.X, case.X_new))
    return replace(case, X=X, X_new=X_new)


def copies_from_two_sources(random):
    case = every_row_twice(random)
    return replace(case, X=case.X.assign(source=np.arange(1600) // 800), X_new=case.X_new.assign(source=0))


def some_rows_many_times(random):
    return noisy_classes(random).rows(np.r_[np.arange(800), np.arange(60).repeat(11)])


def oversampled(random):
    case = noisy_classes(random, offset=-2.4)
    rare = np.flatnonzero(case.y)
    return case.rows(np.r_[np.arange(800), random.choice(rare, 800 - 2 * len(rare))])


def coarse_columns(random):
    """Rows recur by chance, and go on doing so."""
    X = pd.DataFrame(random.integers(3, size=(1000 + N_NEW, 5))).add_prefix("x")
    effects = 2 * random.normal(size=3**5)
    return parted(X, labels(random, effects[X.to_numpy() @ 3 ** np.arange(5)]), 1000)


def customers(random, name="customer_id"):
    """Six rows for each, alike but for one column."""
    case = noisy_classes(random, 400)

    def visits(X, first):
        X = X.loc[X.index.repeat(6)].reset_index(drop=True)
        ids = {name: [f"C{first + row // 6}" for row in X.index]} if name else {}
        return X.assign(amount=random.normal(size=len(X)), **ids)

    return Case(visits(case.X, 0), case.y.repeat(6), visits(case.X_new, 400), case.y_new.repeat(6))


def customers_without_identifier(random):
    return customers(random, name=None)


def patients(random):
    """No column is fixed, but each patient has a level of their own in all of them and in the target."""
    patient = np.arange(1600 + N_NEW) // 8
    X = (
        columns(random, patient[-1] + 1).iloc[patient].reset_index(drop=True)
        + columns(random, len(patient)) / 3
    )
    y = signal(X) + random.normal(size=patient[-1] + 1)[patient] + random.normal(size=len(X)) / 3
    return parted(X.assign(patient=patient), y, 1600)


def shops_with_coin_flips(random):
    X = columns(random, 100, 6).iloc[random.integers(100, size=2000 + N_NEW)].reset_index(drop=True)
    return parted(X.assign(amount=random.normal(size=len(X))), random.integers(2, size=len(X)), 2000)


def few_columns_with_coin_flips(random):
    X = columns(random, 1500 + N_NEW, 2)
    return parted(X, random.integers(2, size=len(X)), 1500)


def stores_as_a_category(random):
    """The identifier is the best predictor, and the rows to come are of the same stores."""
    X, store = columns(random, 2000 + N_NEW), random.integers(60, size=2000 + N_NEW)
    y = signal(X) + 2 * random.normal(size=60)[store] + random.normal(size=len(X)) / 2
    return parted(X.assign(store_id=[f"S{each}" for each in store]), y, 2000)


def weeks_of_stores(random):
    """Each store has fixed attributes and a level of its own, and the rows to come are its next weeks."""
    week, store = np.divmod(np.arange(3000), 60)
    X = columns(random, 60, 3).iloc[store].reset_index(drop=True).assign(store_id=store, week=week)
    return parted(
        X, X["x0"].to_numpy() + 2 * random.normal(size=60)[store] + random.normal(size=3000) / 2, 2400
    )


def dated(X, step="h"):
    return X.assign(date=pd.date_range("2020-01-01", periods=len(X), freq=step))


def drifting_level(random):
    X = columns(random, 3600)
    level = np.convolve(random.normal(size=3639), np.ones(40) / 40**0.5, "valid")
    return parted(dated(X), signal(X) + level + random.normal(size=len(X)) / 2, 3000)


def drifting_level_shuffled(random):
    return drifting_level(random).rows(random.permutation(3000))


def unrelated_date(random):
    case = noisy_amounts(random)
    days = [pd.to_timedelta(random.integers(365, size=len(each)), "D") for each in (case.X, case.X_new)]
    X, X_new = (
        case.X.assign(date=pd.Timestamp("2020") + days[0]),
        case.X_new.assign(date=pd.Timestamp("2023") + days[1]),
    )
    return replace(case, X=X, X_new=X_new)


def sorted_by_an_unrelated_date(random):
    X = columns(random, 1500 + N_NEW)
    return parted(dated(X), signal(X) + random.normal(size=len(X)) / 2, 1500)


def column_beyond_its_range(random):
    case = noisy_classes(random, 1500)
    return replace(case, X_new=case.X_new.assign(x7=case.X_new["x7"] + 1000))


def heavy_weights(random):
    return replace(noisy_classes(random), weights=random.lognormal(sigma=4, size=800))


def heavy_weights_on_amounts(random):
    return replace(noisy_amounts(random), weights=random.lognormal(sigma=4, size=1500))


def mistyped_prices(random):
    case = noisy_amounts(random, 4000)
    y = np.exp(case.y / 2)
    y[:4] *= 1000
    return replace(case, y=y, y_new=np.exp(case.y_new / 2))


def dear_segment(random):
    """Far targets that are no mistake: a column says which rows have them."""
    X = columns(random, 2000 + N_NEW).assign(is_dear=random.random(2000 + N_NEW) < 0.01)
    return parted(X, np.exp(signal(X) / 8) * np.where(X["is_dear"], 1000, 1), 2000)


def mostly_zero_amounts(random):
    X = columns(random, 2000 + N_NEW)
    return parted(X, random.poisson(np.exp(signal(X).clip(max=3) - 1.5)).astype(float), 2000)


def clusters(random, sizes):
    centres = 2 * random.normal(size=(len(sizes), 8))
    y, y_new = (
        np.arange(len(sizes)).repeat(sizes),
        random.choice(len(sizes), N_NEW, p=np.divide(sizes, sum(sizes))),
    )
    return Case(
        columns(random, len(y)) / 2 + centres[y], y, columns(random, N_NEW) / 2 + centres[y_new], y_new
    )


def classes_of_one_row(random):
    return clusters(random, [1] * 10)


def classes_of_two_rows(random):
    return clusters(random, [2] * 10)


def classes_of_one_row_among_large_ones(random):
    return clusters(random, [40] * 2 + [1] * 10)


def classes_of_one_group(random):
    case = clusters(random, [20] * 10)
    return replace(case, given={"groups": case.y})


def very_wide(random):
    X = columns(random, 300 + 1000, 3000)
    return parted(X, signal(X) + random.normal(size=len(X)), 300)


def very_wide_classes(random):
    X = columns(random, 400 + 1000, 3000)
    return parted(X, labels(random, 2 * X.iloc[:, :3].sum(axis=1).to_numpy()), 400)


def free_text(random):
    case = noisy_classes(random)
    X, X_new = (
        each.assign(note=[f"Call back about order {row}" for row in each.index])
        for each in (case.X, case.X_new)
    )
    return replace(case, X=X, X_new=X_new)


CASES = {
    make.__name__: make
    for make in (
        *(noisy_classes, noisy_amounts, every_row_twice, bad_join, copies_with_row_numbers, oversampled),
        *(coarse_columns, customers, customers_without_identifier, patients, stores_as_a_category),
        *(shops_with_coin_flips, few_columns_with_coin_flips, drifting_level, drifting_level_shuffled),
        *(unrelated_date, sorted_by_an_unrelated_date, column_beyond_its_range, heavy_weights),
        *(heavy_weights_on_amounts, mistyped_prices, dear_segment, mostly_zero_amounts, classes_of_one_row),
        *(classes_of_two_rows, classes_of_one_row_among_large_ones, classes_of_one_group, very_wide),
        *(very_wide_classes, free_text, copies_from_two_sources, some_rows_many_times, weeks_of_stores),
    )
}


def scores_on_new_rows(model, case):
    if case.task == "regression":
        predictions = model.predict(case.X_new)
        error = np.median(np.abs(predictions - case.y_new))
        return {"score": METRICS["r2"].score(case.y_new, predictions), "error": error}
    proba = model.predict_proba(case.X_new)
    return {
        name: METRICS[metric].score(case.y_new, proba)
        for name, metric in [("score", "accuracy"), ("error", "log_loss")]
    }


def measure(case, model="deep", seed=0):
    """`error` is the log loss, or the median absolute error."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours, forest = (make_model(name, case.task, random_state=seed) for name in (model, "forest"))
        started = process_time()
        ours.fit(case.X, case.y, case.weights, **case.given)
        facts = {
            "basis": ours.validation_basis_,
            "own": ours.validation_score_,
            "seconds": process_time() - started,
        }
        plain = scores_on_new_rows(forest.fit(case.X, case.y, case.weights), case)
        return (
            facts
            | scores_on_new_rows(ours, case)
            | {f"forest's {name}": each for name, each in plain.items()}
        )


def report(rows):
    """Means over the seeds of each case."""
    by_case = pd.DataFrame(rows).groupby("case", sort=False)
    table = by_case.mean(numeric_only=True).assign(
        basis=by_case["basis"].agg(lambda each: " ".join(each.unique()))
    )
    print(
        table[["basis", "own", "score", "forest's score", "error", "forest's error", "seconds"]]
        .round(3)
        .to_string()
    )
    behind = table.index[table["score"] < table["forest's score"] - CLEARLY]
    print(f"\nClearly behind the forest: {', '.join(behind) or 'nowhere'}.")


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Try a model on awkward tables, beside a plain forest.")
    parser.add_argument("--model", choices=["deep", "boosted", "weighted"], default="deep")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args, rows = parser.parse_args(arguments), []
    for name in args.cases:
        for seed in range(args.seeds):
            case = CASES[name](np.random.default_rng(seed))
            if args.model != "weighted" or case.task == "classification":
                rows.append({"case": name} | measure(case, args.model, seed))
    report(rows)


if __name__ == "__main__":
    main()
