"""Exact SHAP values of a model that is a sum of trees, by the user's columns."""

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from weald._base.ensemble import TreeEnsemble
from weald._columns.features.word_scores import Words, WordScores
from weald._engine.buffers import Array, Matrix
from weald._engine.shap import tree_shap
from weald._kernels.words import HASHES
from weald.boosting.training import BoostedModel
from weald.explanation.mixing import ReadTable

_SCALES = {"logit": "log_odds", "softmax": "log_odds", "log": "log"}


def exact_scale(model: BaseEstimator) -> str | None:
    """What the model's trees add up to. None if they do not, or it has more than trees."""
    ensemble = getattr(model, "ensemble_", None)
    if not isinstance(ensemble, TreeEnsemble) or ensemble.weights is not None:
        return None
    return _SCALES.get(str(ensemble.link), "probability" if is_classifier(model) else "target")


def _of_scores(ensemble: TreeEnsemble, X: Matrix, players: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """Rows x players x raw scores, and the base values. A booster's nodes count by their rows."""
    is_boosted = ensemble.base_score is not None
    parts = [
        tree_shap(trees, X, players, range(trees.value_width), is_boosted, n_jobs)
        for trees in ensemble.outputs
    ]
    values, bases = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    factors = (1.0 if ensemble.scale is None else ensemble.scale) / ensemble.n_averaged
    return values * factors, bases * factors + (ensemble.base_score if is_boosted else 0.0)


def _of_classes_or_outputs(model: BaseEstimator, X: Matrix, players: Array) -> tuple[Array, Array]:
    """Of two classes, one gains what the other loses."""
    ensemble, n_jobs = model.ensemble_, getattr(model, "n_jobs", 1)
    if ensemble.link == "logit":
        values, bases = _of_scores(ensemble, X, players, n_jobs)
        return values * [-1, 1], bases * [-1, 1]
    if is_classifier(model) and len(model.classes_) == 2:
        values, bases = tree_shap(ensemble.trees, X, players, [1], False, n_jobs)
        return values * [-1, 1] / ensemble.n_averaged, bases * [-1, 1] / ensemble.n_averaged + [1, 0]
    return _of_scores(ensemble, X, players, n_jobs)


def _sources(model: BaseEstimator) -> list[tuple[int, ...]]:
    """For each column that the trees read, the user's columns that it is made of."""
    own: list[tuple[int, ...]] = [(column,) for column in range(model.n_features_in_)]
    if (calendar := model.inputs_.calendar) is not None:
        own[calendar.position : calendar.position] = [tuple(np.unique(each)) for each in calendar.sources]
    text_columns = model.inputs_.text_columns
    made = model.features_.sources(text_columns) if isinstance(model, BoostedModel) else []
    return own + [tuple(sorted({user for column in each for user in own[column]})) for each in made]


def _parts_of_texts(scores: WordScores, words: Words) -> Array:
    """Rows x columns of text: each one's part in the word scores."""
    assert words is not None
    weights, blocks = scores.tf_idf(words), range(words.shape[1] // HASHES)
    own = (scores.coefficients * (scores.hashes // HASHES == block)[:, None] for block in blocks)
    sizes = np.column_stack([np.abs(weights @ each).sum(axis=1) for each in own]).astype(np.float64) + 1e-30
    return sizes / sizes.sum(axis=1, keepdims=True)


def exact_shap(table: ReadTable) -> tuple[Array, Array]:
    """Rows x columns x classes or outputs, and the base values.

    Features that are made of one column play as that column. The value of others is divided among theirs.
    """
    model, (X, words) = table.model, table.for_model()
    if isinstance(model, BoostedModel):
        X = model.trees_table(X, words)
    n_columns, sources = table.cells.shape[1], _sources(model)
    numbers = {each: number for number, each in enumerate(dict.fromkeys(sorted(sources, key=len)))}
    by_player, bases = _of_classes_or_outputs(model, X, np.array([numbers[each] for each in sources]))
    values = by_player[:, :n_columns].copy()
    scores = model.features_.word_scores if isinstance(model, BoostedModel) else None
    for columns, number in list(numbers.items())[n_columns:]:
        parts = np.full((1, len(columns)), 1 / len(columns))
        if scores and list(columns) == table.text_columns:
            parts = _parts_of_texts(scores, words)
        values[:, columns] += by_player[:, [number]] * parts[..., None]
    return values, bases
