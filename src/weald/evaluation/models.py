"""Models by the names that `fit`, `compare` and the benchmarks use."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from weald._base.metrics import Task


# Each classifier and regressor, by name only: the command line's help must load nothing heavy.
MODELS = {
    "forest": ("forest.forests:RandomForestClassifier", "forest.forests:RandomForestRegressor"),
    "extra-trees": ("forest.forests:ExtraTreesClassifier", "forest.forests:ExtraTreesRegressor"),
    "weighted": ("weighting.estimator:WeightedForestClassifier", None),
    "boosted": ("boosting.estimators:BoostedTreesClassifier", "boosting.estimators:BoostedTreesRegressor"),
    "deep": ("cascade.estimators:DeepForestClassifier", "cascade.estimators:DeepForestRegressor"),
}
SHARDED_MODELS = ("forest", "extra-trees")  # on a cluster, each tree sees a shard of the rows
DECIDING_MODELS = ("weighted", "boosted", "deep")  # choose thresholds
TEXT_MODELS = ("boosted", "deep")  # learn from the words of free text


def our_models(task: "Task") -> list[str]:
    return [name for name, (_, regressor) in MODELS.items() if regressor or task == "classification"]


def make_model(name: str, task: "Task", *, random_state: int = 0, n_jobs: int = 1) -> "BaseEstimator":
    """One of ours or another library's, at its defaults."""
    if name in our_models(task):
        classifier, regressor = MODELS[name]
        build = resolve_name(f"weald.{classifier if task == 'classification' else regressor}")
        return build(random_state=random_state, n_jobs=n_jobs)
    if name in MODELS:
        raise ValueError(f"The model {name!r} cannot do {task}. Choose from {', '.join(our_models(task))}.")

    from weald.evaluation.peers import PEERS, make_peer

    if name not in PEERS:
        raise ValueError(f"There is no model {name!r}. Choose from {', '.join([*MODELS, *PEERS])}.")
    return make_peer(name, task, random_state=random_state, n_jobs=n_jobs)


def has_out_of_bag_rows(model: "BaseEstimator") -> bool:
    return getattr(model, "bootstrap", True) and getattr(model, "votes", "out_of_bag") == "out_of_bag"
