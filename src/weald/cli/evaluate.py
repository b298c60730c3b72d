"""`weald evaluate`: a model's scores on a table whose answers are known."""

from typing import Any

from weald.cli import options
from weald.cli.console import counted, note, show


@options.reads_tables
def evaluate(
    *,
    model: options.ModelPath,
    table: options.TablePath,
    target: options.KnownTarget = None,
    jobs: options.Jobs = -1,
    as_json: options.AsJson = False,
    reading: options.Reading,
) -> None:
    """Score a model on a table that it was not trained on."""
    from weald.cli.saved import SavedModel
    from weald.evaluation import metrics

    saved = SavedModel.load(model, jobs)
    X, y = saved.read_labelled(table, target, reading)
    if saved.was_trained_on(table):
        note("Warning: the model was trained on this table, so these scores flatter it.")
    if saved.task == "regression":
        scores = metrics.regression_scores(y, saved.estimator.predict(X))
    else:
        scores = _class_scores(saved.estimator, X, y)
    scores = {name: scores[name] for name in metrics.METRICS[saved.task]}
    lines = [f"{name:<18} {score:.4f}" for name, score in scores.items()]
    heading = f"Scores of {model} on {counted(len(y), 'row')}:"
    show([heading, *lines], {"task": saved.task, "rows": len(y), **scores}, as_json)


def _class_scores(estimator: Any, X: Any, y: Any) -> dict[str, float]:
    """A class that the model never saw has probability 0."""
    import numpy as np
    import pandas as pd

    from weald.evaluation import metrics

    n_known = len(estimator.classes_)
    codes, classes = pd.factorize(np.concatenate([estimator.classes_, y]))
    shares = np.pad(estimator.predict_proba(X), ((0, 0), (0, len(classes) - n_known)))
    truth = codes[n_known:]
    return metrics.label_scores(truth, shares.argmax(axis=1), len(classes)) | metrics.probability_scores(
        truth, shares
    )
