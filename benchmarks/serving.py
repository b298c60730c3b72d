"""One record and one row of a frame beside CatBoost, a new process's first answer, and the files' sizes.

python -m benchmarks.serving DATA [SET ...]
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor

import weald
from benchmarks.tables import read_sample, text_columns
from benchmarks.timing import print_ratios
from weald.evaluation.models import make_model

SETS = {
    "arena/credit_g": "classification",
    "arena/hr_job_change": "classification",
    "arena/bank_deposit": "classification",
    "arena/anneal": "classification",
    "arena/diamonds": "regression",
    "messy/employee_salaries": "regression",
}
FIRST_ANSWER = (
    "import json, os, sys, weald; weald.load(sys.argv[1]).predict(json.loads(sys.argv[2])); os._exit(0)"
)


def median_seconds(predict, rows):
    seconds = []
    for row in 3 * rows:
        began = time.perf_counter()
        predict(row)
        seconds.append(time.perf_counter() - began)
    return np.median(seconds)


def first_answer_seconds(path, record):
    command = [sys.executable, "-Wignore", "-c", FIRST_ANSWER, path, json.dumps(record)]
    return median_seconds(lambda _: subprocess.run(command, check=True), [None])


def measure(data, name, folder):
    X, y = read_sample(data, name, 20_000)
    task, filled = SETS[name], X.fillna(dict.fromkeys(text_columns(X), ""))
    boosted, deep = (make_model(each, task).fit(X[100:], y[100:]) for each in ("boosted", "deep"))
    peer = (CatBoostRegressor if task == "regression" else CatBoostClassifier)(
        cat_features=text_columns(X), thread_count=1, verbose=False, allow_writing_files=False
    ).fit(filled[100:], y[100:])
    method = "predict" if task == "regression" else "predict_proba"

    def seconds(model, rows, **options):
        return median_seconds(lambda row: getattr(model, method)(row, **options), rows)

    records, frames = X[:100].to_dict("records"), [X[at : at + 1] for at in range(100)]
    theirs = seconds(peer, filled[:100].to_numpy(object).tolist(), thread_count=1)
    their_frames = seconds(peer, [filled[at : at + 1] for at in range(100)], thread_count=1)
    weald.save(deep, path := str(Path(folder) / "deep.weald"))
    return {
        "boosted record, µs": 1e6 * (ours := seconds(boosted, records)),
        "CatBoost's over it": theirs / ours,
        "boosted frame row, µs": 1e6 * (ours := seconds(boosted, frames)),
        "CatBoost's over that": their_frames / ours,
        "default record, µs": 1e6 * seconds(deep, records),
        "first answer, s": first_answer_seconds(path, records[0]),
        "default's file, MB": Path(path).stat().st_size / 1e6,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        print_ratios("Serving", {name: measure(sys.argv[1], name, folder) for name in sys.argv[2:] or SETS})
