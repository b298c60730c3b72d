"""The adaptive deep forest paper's tables and plots, rerun (docs/results/adaptive-weights.md).

    python -m benchmarks.deep_papers DATA --results FOLDER --plot docs/results/deep-forest-trees.png

Finished fits are kept in FOLDER, so a run can be stopped and resumed. Empty it after changing weald.
"""

import argparse
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split

from weald import DeepForestClassifier

BASELINE, PRESET = "gcforest", "1-sqrt(p)"
FUNCTIONS = ["1-p^2", PRESET, "distance", "1-p"]
VARIANTS: dict[str, dict[str, Any]] = {
    "strategy 2": {"weight_strategy": "split"},
    "strategy 1": {"weight_strategy": "draw"},
    "strategy 2 with threshold 0.95": {"weight_strategy": "split", "exit_threshold": 0.95},
}
LARGE = ["nursery", "eeg_eye_state", "letter", "imdb", "adult"]  # quickest first
# The paper's account of website_phishing fits this set in part, so it is set beside the same figures.
ALSO = {"phishing_websites_2456": "website_phishing"}
PLOTTED_SETS, PLOTTED_TREES = ["ionosphere", "diabetic_retinopathy", "car"], [3, 10, 30, 100]

# Accuracy in percent, for BASELINE and then FUNCTIONS, from the three tables of Utkin, Konstantinov,
# Chukanov, Kots and Meldo, "An Adaptive Weighted Deep Forest Classifier", arXiv 1901.01334.
PUBLISHED = {
    "strategy 2": {
        "adult": (86.12, 86.20, 86.26, 86.11, 86.30),
        "car": (98.28, 98.42, 98.74, 98.45, 98.51),
        "diabetic_retinopathy": (69.05, 69.06, 69.69, 69.16, 69.13),
        "eeg_eye_state": (95.75, 95.82, 96.16, 95.74, 95.94),
        "haberman": (74.15, 73.90, 74.77, 74.09, 73.65),
        "ionosphere": (94.32, 94.32, 94.37, 94.26, 94.64),
        "seeds": (93.17, 93.62, 93.62, 93.08, 92.72),
        "seismic_bumps": (93.50, 93.63, 93.53, 93.67, 93.61),
        "tae": (52.76, 53.76, 55.14, 55.26, 55.76),
        "tic_tac_toe": (99.03, 99.09, 99.11, 99.11, 98.99),
        "website_phishing": (90.15, 90.45, 90.59, 90.00, 90.25),
        "wholesale_customers": (72.81, 72.47, 72.64, 72.29, 72.47),
        "letter": (97.14, 97.06, 97.08, 97.18, 97.07),
        "yeast": (63.03, 62.92, 63.26, 62.56, 62.81),
        "nursery": (66.40, 66.49, 66.56, 66.67, 66.28),
        "ecoli": (89.15, 85.27, 87.50, 89.14, 84.52),
        "dermatology": (58.10, 59.47, 59.47, 59.21, 60.30),
        "imdb": (88.74, 89.21, 89.44, 88.95, 89.35),
    },
    "strategy 1": {
        "adult": (86.12, 85.98, 85.72, 85.95, 85.84),
        "car": (98.28, 98.16, 98.27, 97.88, 98.39),
        "diabetic_retinopathy": (69.05, 68.57, 69.62, 68.25, 68.38),
        "eeg_eye_state": (95.75, 94.92, 95.29, 94.70, 95.13),
        "haberman": (74.15, 72.17, 73.22, 73.35, 72.97),
        "ionosphere": (94.32, 93.94, 94.10, 94.21, 93.78),
        "seeds": (93.17, 92.90, 92.09, 92.45, 91.88),
        "seismic_bumps": (93.50, 93.79, 93.79, 93.60, 93.47),
        "tae": (52.76, 51.88, 52.38, 53.63, 53.65),
        "tic_tac_toe": (99.03, 98.33, 98.81, 98.41, 98.63),
        "website_phishing": (90.15, 90.03, 88.92, 89.86, 89.67),
        "wholesale_customers": (72.81, 71.52, 72.12, 72.68, 73.33),
        "letter": (97.14, 96.47, 96.59, 96.40, 96.55),
        "nursery": (66.40, 66.55, 66.31, 66.38, 66.44),
        "dermatology": (58.10, 65.22, 60.68, 65.21, 58.15),
    },
    "strategy 2 with threshold 0.95": {
        "adult": (86.12, 86.09, 86.10, 86.04, 86.13),
        "car": (98.28, 96.46, 96.83, 96.16, 96.54),
        "diabetic_retinopathy": (69.05, 69.71, 69.71, 69.92, 69.84),
        "eeg_eye_state": (95.75, 92.54, 92.44, 92.45, 92.47),
        "haberman": (74.15, 74.52, 73.47, 73.10, 73.59),
        "ionosphere": (94.32, 95.18, 94.26, 94.91, 93.51),
        "seeds": (93.17, 93.26, 92.90, 93.71, 93.17),
        "seismic_bumps": (93.50, 93.37, 93.68, 93.73, 93.54),
        "tae": (52.76, 53.26, 54.39, 53.88, 53.38),
        "tic_tac_toe": (99.03, 97.42, 97.62, 97.20, 97.22),
        "website_phishing": (90.15, 90.27, 90.32, 90.25, 90.52),
        "wholesale_customers": (72.81, 72.60, 72.94, 72.16, 72.21),
        "letter": (97.14, 96.35, 96.35, 96.35, 96.35),
        "yeast": (63.03, 62.97, 63.00, 63.11, 63.04),
        "nursery": (66.40, 65.24, 65.51, 66.13, 65.95),
        "dermatology": (58.10, 58.98, 58.39, 58.64, 57.99),
    },
}


@lru_cache(1)
def load(data: Path, name: str, n_reviews: int = 0) -> tuple[Any, Any]:
    if name == "imdb":
        table = pd.read_csv(data / "large/imdb_reviews_25k.csv.gz").sample(n_reviews, random_state=0)
        return TfidfVectorizer(max_features=5000).fit_transform(table["text"]), table["target"]
    table = pd.read_csv(data / f"classification/{name}.csv.gz", keep_default_na=False, na_values=[""])
    return table.drop(columns="target"), table["target"]


def fit_once(data: Path, name: str, n_reviews: int, split: int, options: dict[str, Any]) -> dict[str, float]:
    X, X_test, y, y_test = train_test_split(*load(data, name, n_reviews), test_size=0.2, random_state=split)
    model = DeepForestClassifier.as_published(
        "gcforest", **options, nested_scores=False, random_state=split, n_jobs=1
    )
    started = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - started
    scores = {"accuracy": model.score(X_test, y_test), "own_score": model.validation_score_}
    return {name: 100 * value for name, value in scores.items()} | {"seconds": seconds}


def run_cell(args: argparse.Namespace, name: str, variant: str, function: str, n_trees: int) -> pd.DataFrame:
    options = {} if function == BASELINE else VARIANTS[variant] | {"row_weights": function}
    fit = Memory(args.results, verbose=0).cache(fit_once, ignore=["data"])
    splits = range(min(args.splits, 3) if name in LARGE else args.splits)
    n_reviews = args.reviews if name == "imdb" else 0
    fits = [fit(args.data, name, n_reviews, split, options | {"n_trees": n_trees}) for split in splits]
    return pd.DataFrame(fits).assign(dataset=name, variant=variant, function=function, split=splits)


def published_scores() -> pd.DataFrame:
    rows = [(variant, name, *scores) for variant, sets in PUBLISHED.items() for name, scores in sets.items()]
    published = pd.DataFrame(rows, columns=["variant", "dataset", BASELINE, *FUNCTIONS])
    copies = [published[published.dataset == theirs].assign(dataset=ours) for ours, theirs in ALSO.items()]
    return pd.concat([published, *copies]).set_index(["variant", "dataset"])


def run_tables(args: argparse.Namespace, published: pd.DataFrame) -> pd.DataFrame:
    names = sorted(set(published.index.unique("dataset")) - set(LARGE)) + LARGE
    cells = []
    for name in (name for name in names if name in (args.sets or names)):
        n_trees = args.large_trees if name in LARGE else args.trees
        baseline = run_cell(args, name, "", BASELINE, n_trees)
        for variant in (variant for variant in VARIANTS if (variant, name) in published.index):
            cells.append(baseline.assign(variant=variant))
            cells += [run_cell(args, name, variant, function, n_trees) for function in FUNCTIONS]
    return pd.concat(cells, ignore_index=True)


def markdown(table: pd.DataFrame) -> str:
    table = table.reset_index()
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def beside_published(fits: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """Cells read "ours ± standard error (the paper's)". One point and two errors away, they get an arrow."""
    cells = fits.groupby(["dataset", "function"]).accuracy.agg(["mean", "sem"])
    cells["paper"] = published.stack().reindex(cells.index)
    gaps = cells["mean"] - cells.paper
    marks = np.select([gaps.abs() <= np.fmax(1, 2 * cells["sem"]), gaps > 0], ["", " ↑"], " ↓")
    texts = [f"{mean:.1f} ± {error:.1f} ({paper:.1f})" for mean, error, paper in cells.to_numpy()]
    return (pd.Series(texts, cells.index) + marks).unstack()[[BASELINE, *FUNCTIONS]]


def gains(fits: pd.DataFrame) -> pd.DataFrame:
    """Points over gcForest, by set, for each way of choosing the weight function."""
    table = fits.pivot(index=["dataset", "split"], columns="function", values=["accuracy", "own_score"])
    gain = table["accuracy"][FUNCTIONS].sub(table["accuracy"][BASELINE], axis=0)
    chosen = table["own_score"][FUNCTIONS].to_numpy().argmax(axis=1)
    ways = {
        f"{PRESET}, fixed": gain[PRESET],
        "chosen on the training rows": pd.Series(gain.to_numpy()[np.arange(len(gain)), chosen], gain.index),
    }
    by_set = pd.DataFrame(ways).groupby("dataset").mean()
    return by_set.assign(**{"best on the test rows (biased)": gain.groupby("dataset").mean().max(axis=1)})


def verdicts(fits: pd.DataFrame) -> pd.DataFrame:
    rows = {}
    for variant, own in fits.groupby("variant", sort=False):
        seconds = own.groupby([own.function == BASELINE, "dataset"]).seconds.mean()
        row = {
            way: f"{each.mean():+.2f} ± {each.sem():.2f} (p = {stats.ttest_1samp(each, 0).pvalue:.3f})"
            for way, each in gains(own).items()
        }
        rows[variant] = row | {"fit time": f"{stats.gmean(seconds[False] / seconds[True]):.2f}"}
    return pd.DataFrame(rows).T.rename_axis("variant")


def plot_tree_counts(args: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 5), layout="constrained")
    columns = figure.subplots(2, len(PLOTTED_SETS), sharex=True).T
    for name, axes in zip(PLOTTED_SETS, columns, strict=True):
        for function, label in (BASELINE, "gcForest"), (PRESET, "adaptive weights"):
            fits = {n: run_cell(args, name, "strategy 2", function, n) for n in PLOTTED_TREES}
            by_count = pd.concat(fits).groupby(level=0)
            for ax, measure in zip(axes, ["accuracy", "seconds"], strict=True):
                ax.errorbar(PLOTTED_TREES, by_count[measure].mean(), by_count[measure].sem(), label=label)
        axes[0].set(title=name)
        axes[1].set(xscale="log", xlabel="trees a forest and fold")
        axes[1].set_xticks(PLOTTED_TREES, map(str, PLOTTED_TREES))
    columns[0][0].set(ylabel="accuracy (%)")
    columns[0][1].set(ylabel="seconds to fit")
    columns[0][1].legend()
    figure.savefig(args.plot)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Rerun the adaptive deep forest paper's tables.")
    parser.add_argument("data", type=Path, help="the folder that holds classification/ and large/")
    parser.add_argument("--results", type=Path, help="keep finished fits here, and resume from them")
    parser.add_argument("--plot", type=Path, help="draw accuracy and time against the number of trees")
    parser.add_argument("--sets", nargs="+", help="only these sets")
    parser.add_argument("--splits", type=int, default=10, help="the large sets get at most 3")
    parser.add_argument("--trees", type=int, default=30, help="for each forest and fold")
    parser.add_argument("--large-trees", type=int, default=10, help="the same on the five large sets")
    parser.add_argument("--reviews", type=int, default=5000, help="of IMDB's 25,000")
    args = parser.parse_args(arguments)
    published = published_scores()
    fits = run_tables(args, published)
    for variant, own in fits.groupby("variant", sort=False):
        print(f"\n## {variant.capitalize()}\n\n{markdown(beside_published(own, published.loc[variant]))}")
    print(f"\n## Points over gcForest\n\n{markdown(verdicts(fits))}")
    if args.plot:
        plot_tree_counts(args)


if __name__ == "__main__":
    main()
