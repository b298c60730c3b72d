"""The deep forest beside DF21, and what screening and scanning are worth (docs/results/deep-forests.md).

python -m benchmarks.deep_speed df21 DATA PYTHON        # PYTHON has deep-forest-py310
python -m benchmarks.deep_speed df21-accuracy DATA
python -m benchmarks.deep_speed screening DATA
python -m benchmarks.deep_speed scanning FASHION_MNIST [--images 60000]
"""

import argparse
import gzip
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

from benchmarks.accuracy import print_report, run_protocol, with_stored
from benchmarks.deep_papers import load
from weald import DeepForestClassifier, MultiGrainedScanner

TIMED_SETS = ["ionosphere", "car", "yeast", "spambase", "optdigits", "magic"]
INPUTS = ["both", "vectors", "pixels"]
TIMED_LEVELS = 2  # DF21 waits for two levels without gain, so it always grows both


def like_df21(**changes: Any) -> DeepForestClassifier:
    options = {"members": ["random", "random", "extra", "extra"], "cv": None, "nested_scores": False}
    return DeepForestClassifier.as_published("gcforest", **options | changes, n_jobs=1, random_state=0)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def as_codes(frame: pd.DataFrame) -> np.ndarray:
    """DF21 takes only numbers, and no gaps."""
    coded = frame.apply(lambda values: values if values.dtype.kind in "fi" else pd.factorize(values)[0])
    return coded.fillna(coded.median()).to_numpy(float)


def df21(args: argparse.Namespace) -> None:
    rows, worker = {}, Path(__file__).with_name("df21_worker.py")
    for name in args.sets:
        frame, labels = load(args.data, name)
        X, _, y, _ = train_test_split(as_codes(frame), pd.factorize(labels)[0], test_size=0.2, random_state=0)
        like_df21(n_trees=1, max_levels=2).fit(X, y)  # loads the kernels
        model, ours = timed(like_df21(max_levels=TIMED_LEVELS).fit, X, y)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "table.npz"), X=X, y=y)
            theirs = float(subprocess.check_output([args.python, worker, path, str(TIMED_LEVELS)]))
        rows[name] = len(X), ours / len(model.level_scores_), theirs / TIMED_LEVELS, theirs / ours
    table = pd.DataFrame(rows, ["rows", "weald s/level", "DF21 s/level", "ratio"]).T
    print(table.round(3).to_string(), f"\ngeometric mean {gmean(table.ratio):.1f}")


def df21_accuracy(args: argparse.Namespace) -> None:
    scores = run_protocol({"like DF21": like_df21()}, args.data, results_dir=args.results)
    print_report(with_stored(scores, args.data / "peers.csv"), ["like DF21"])


def screening(args: argparse.Namespace) -> None:
    X, X_test, y, y_test = train_test_split(*load(args.data, "letter"), test_size=0.2, random_state=0)
    DeepForestClassifier(n_trees=1, max_levels=2).fit(X, y).predict(X_test)
    rows = {}
    for name in "gcforest", "screening":
        model = DeepForestClassifier.as_published(name, nested_scores=False, n_jobs=1, random_state=0)
        if args.levels:
            model.set_params(max_levels=args.levels, patience=None)
        fitting = timed(model.fit, X, y)[1]
        accuracy, predicting = min((timed(model.score, X_test, y_test) for _ in range(3)), key=lambda r: r[1])
        rows[name] = fitting, predicting, accuracy
        print(f"{name} keeps {model.n_levels_} levels; rows by level: {model.level_rows_}")
    table = pd.DataFrame(rows, ["fit s", "predict s", "accuracy"])
    print(table.assign(ratio=table.screening / table.gcforest).round(4).to_string())


def read_images(folder: Path, part: str, n_images: int) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    images = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    return images[:n_images], read(f"{part}-labels-idx1-ubyte.gz", 8)[:n_images]


def scanning(args: argparse.Namespace) -> None:
    (X, y), (X_test, y_test) = (
        read_images(args.data, "train", args.images),
        read_images(args.data, "t10k", 10**4),
    )
    scanner = MultiGrainedScanner(n_jobs=1, random_state=0)
    scanned, seconds = timed(scanner.fit_transform, X, y)
    print(f"{len(X)} images to {scanned.shape[1]} features in {seconds:.0f} s")
    scanned_test, n_pixels = scanner.transform(X_test), X[0].size
    for name in args.inputs:
        columns = {"both": slice(None), "vectors": slice(-n_pixels), "pixels": slice(-n_pixels, None)}[name]
        train, test = scanned[:, columns], scanned_test[:, columns]
        model, seconds = timed(like_df21(n_trees=args.trees, max_levels=args.levels).fit, train, y)
        print(f"{name}: accuracy {model.score(test, y_test):.4f}, {model.n_levels_} levels, {seconds:.0f} s")
        print(f"peak memory so far {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Time the deep forest.")
    commands, parsers = parser.add_subparsers(required=True), {}
    for run in df21, df21_accuracy, screening, scanning:
        parsers[run] = commands.add_parser(run.__name__.replace("_", "-"))
        parsers[run].set_defaults(run=run)
        parsers[run].add_argument("data", type=Path)
    parsers[df21].add_argument("python", help="an interpreter that has deep-forest-py310")
    parsers[df21].add_argument("--sets", nargs="+", default=TIMED_SETS)
    parsers[df21_accuracy].add_argument("--results", type=Path, help="keep finished folds here")
    parsers[screening].add_argument("--levels", type=int, help="a fixed depth for both")
    parsers[scanning].add_argument("--images", type=int, default=10_000)
    parsers[scanning].add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parsers[scanning].add_argument("--trees", type=int, default=100)
    parsers[scanning].add_argument("--levels", type=int, default=20, help="at most")
    args = parser.parse_args(arguments)
    args.run(args)


if __name__ == "__main__":
    main()
