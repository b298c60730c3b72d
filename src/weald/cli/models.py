"""Models by the names that `fit`, `compare` and the benchmarks use."""

from typing import Any, NamedTuple

import weald


class Family(NamedTuple):
    """Public class names."""

    classification: str
    regression: str | None = None


MODELS = {
    "forest": Family("RandomForestClassifier", "RandomForestRegressor"),
    "extra-trees": Family("ExtraTreesClassifier", "ExtraTreesRegressor"),
    "weighted": Family("WeightedForestClassifier"),
    "deep": Family("DeepForestClassifier", "DeepForestRegressor"),
}


def our_models(task: str) -> list[str]:
    return [name for name, family in MODELS.items() if getattr(family, task)]


def make_model(name: str, task: Any, *, random_state: int = 0, n_jobs: int = 1) -> Any:
    """One of ours or another library's, at its defaults."""
    if name in our_models(task):
        return getattr(weald, getattr(MODELS[name], task))(random_state=random_state, n_jobs=n_jobs)
    if name in MODELS:
        raise ValueError(f"The model {name!r} cannot do {task}. Choose from {', '.join(our_models(task))}.")

    from weald.evaluation.peers import PEERS, make_peer

    if name not in PEERS:
        raise ValueError(f"There is no model {name!r}. Choose from {', '.join([*MODELS, *PEERS])}.")
    return make_peer(name, task, random_state=random_state, n_jobs=n_jobs)
