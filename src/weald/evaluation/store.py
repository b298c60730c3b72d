"""The results folder: one small JSON file for each finished fold, named by all that decided its scores."""

import json
import os
import uuid
import warnings
from pathlib import Path

import joblib
import numpy as np
import scipy
import sklearn

import weald
from weald.evaluation.datasets import Dataset
from weald.evaluation.fingerprint import fingerprint
from weald.evaluation.folds import Split
from weald.evaluation.models import Model
from weald.evaluation.trial import Outcome


class Store:
    def __init__(
        self, folder: str | os.PathLike, models: dict[str, Model], datasets: dict[str, Dataset], metric: str
    ) -> None:
        self._folder = Path(folder).expanduser()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._models = {name: _model_key(name, model, metric) for name, model in models.items()}
        self._datasets = {name: joblib.hash(data, hash_name="sha1") for name, data in datasets.items()}

    def path(self, model: str, dataset: str, splits: list[Split]) -> Path | None:
        """Where this trial is kept, or None if its model cannot be recognised again."""
        if self._models[model] is None:
            return None
        key = joblib.hash((self._models[model], self._datasets[dataset], splits), hash_name="sha1")
        return self._folder / f"{key}.json"


def _model_key(name: str, model: Model, metric: str) -> str | None:
    versions = [library.__version__ for library in (weald, np, scipy, sklearn)]
    try:
        return fingerprint((model.candidates, metric if model.settings else None, versions))
    except Exception as error:  # pickling runs the model's own code, which may raise anything
        message = f"Results of {name!r} are not stored, as a change to it could not be noticed: {error}"
        warnings.warn(message, stacklevel=2)
        return None


def read_outcome(path: Path | None) -> Outcome | None:
    """None if the trial has to run: it never did, or its file is damaged."""
    if path is None:
        return None
    try:
        outcome = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return outcome if isinstance(outcome, dict) and "scores" in outcome else None


def write_outcome(path: Path | None, outcome: Outcome) -> None:
    """Failures are not kept: their cause, such as a lack of memory, may be gone next time."""
    if path is None or "error" in outcome:
        return
    unfinished = path.with_suffix(f".{uuid.uuid4().hex}.part")
    unfinished.write_text(json.dumps(outcome), encoding="utf-8")
    unfinished.replace(path)
