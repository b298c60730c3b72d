"""What the default makes of a raw timestamp and of free text (docs/results/arena.md).

python -m benchmarks.dates_and_text DATA
"""

import argparse
import warnings
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from benchmarks import arena
from benchmarks.tables import read_sample
from weald.evaluation.models import make_model

REVIEWS = 15_000  # to learn from


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Score models on a timestamp and on reviews.")
    parser.add_argument("data", type=Path)
    data = parser.parse_args(arguments).data
    warnings.filterwarnings("ignore", "The rows run along")
    X, y = arena.read(data / "messy", "bike_demand")
    n_rows = 4 * len(y) // 5
    for name in "deep", "boosted":
        model = make_model(name, "regression").fit(X[:n_rows], y[:n_rows])
        print(f"bike_demand, {name}: R² {model.score(X[n_rows:], y[n_rows:]):.3f}. Own {model.validation_}")
    X, y = read_sample(data, "large/imdb_reviews_25k")
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    models = {name: (make_model(name, "classification"), X) for name in ("deep", "boosted")}
    models["tf-idf"] = make_pipeline(words, LogisticRegression(C=10)), X["text"]
    for name, (model, table) in models.items():
        probabilities = model.fit(table[:REVIEWS], y[:REVIEWS]).predict_proba(table[REVIEWS:])
        print(f"reviews, {name}: AUC {roc_auc_score(y[REVIEWS:], probabilities[:, 1]):.3f}")


if __name__ == "__main__":
    main()
