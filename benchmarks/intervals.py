"""90% intervals beside LightGBM's conformalised quantiles (Romano et al., 2019), on three folds.

python -m benchmarks.intervals DATA [MODEL ...]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.model_selection import KFold

from benchmarks.tables import read_sample, text_columns
from weald.evaluation.models import make_model

COVERAGE = 0.9
MOST_ROWS = 15_000


def conformalised_quantiles(X, y, X_new):
    """A quarter of the rows calibrate."""
    n_learned, tail = 3 * len(y) // 4, (1 - COVERAGE) / 2
    low, high = (
        LGBMRegressor(objective="quantile", alpha=alpha, verbose=-1, n_jobs=1).fit(
            X[:n_learned], y[:n_learned]
        )
        for alpha in (tail, 1 - tail)
    )
    misses = np.maximum(
        low.predict(X[n_learned:]) - y[n_learned:], y[n_learned:] - high.predict(X[n_learned:])
    )
    margin = np.quantile(misses, COVERAGE * (1 + 1 / len(misses)), method="higher")
    return np.column_stack([low.predict(X_new) - margin, high.predict(X_new) + margin])


def measure(X, y, name):
    coded = X.astype(dict.fromkeys(text_columns(X), "category")).set_axis(range(X.shape[1]), axis=1)
    predictions, (ours, theirs) = np.empty(len(y)), np.empty((2, len(y), 2))
    for train, test in KFold(3).split(X):
        model = make_model(name, "regression").fit(X.iloc[train], y[train])
        predictions[test], ours[test] = (
            model.predict(X.iloc[test]),
            model.predict_interval(X.iloc[test], COVERAGE),
        )
        theirs[test] = conformalised_quantiles(coded.iloc[train], y[train], coded.iloc[test])
    covered = (ours[:, 0] <= y) & (y <= ours[:, 1])
    return {
        "rows": len(y),
        "coverage": covered.mean(),
        "worst fifth": min(covered[fifth].mean() for fifth in np.array_split(predictions.argsort(), 5)),
        "LightGBM's coverage": np.mean((theirs[:, 0] <= y) & (y <= theirs[:, 1])),
        "width over LightGBM's": np.diff(ours).mean() / np.diff(theirs).mean(),
    }


def main(data, *models):
    sets = [path.name.partition(".")[0] for path in sorted(Path(data).glob("regression/*.csv.gz"))]
    for name in models or ("boosted", "deep"):
        table = pd.DataFrame(
            {each: measure(*read_sample(data, f"regression/{each}", MOST_ROWS), name) for each in sets}
        ).T
        table.loc["geometric mean"] = gmean(table)
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
