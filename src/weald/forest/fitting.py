"""The parameters that shape a tree, and growing trees by them."""

import math
import warnings
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from numbers import Integral

from numpy.typing import ArrayLike

from weald._base.constraints import CONSTRAINTS, Constraints, by_position, checked_constraints
from weald._base.dataset import Dataset
from weald._base.parameters import Seed
from weald._engine.buffers import Array
from weald._engine.executors import Result, count_threads, run_batches
from weald._engine.grower import Grower
from weald._engine.samples import Sampler, first_draws
from weald._engine.searches import UNLIMITED, Settings
from weald._engine.table import MAX_ROWS
from weald._engine.targets import Targets
from weald._engine.trees import Trees
from weald._rules import BOOLEAN, NONE, fraction, integer, number, one_of

TREE_RULES = {
    "splitter": one_of("best", "random"),
    "max_depth": integer(1) | NONE,
    "min_samples_split": integer(2) | fraction(),
    "min_samples_leaf": integer(1) | fraction("(0.0, 1.0)"),
    "min_weight_fraction_leaf": number("[0.0, 0.5]"),
    "max_features": integer(1) | fraction() | one_of("sqrt", "log2") | NONE,
    "max_leaf_nodes": integer(2) | NONE,
    "min_impurity_decrease": number("[0.0, inf)"),
    "ccp_alpha": number("[0.0, inf)"),
    "monotonic_cst": CONSTRAINTS,
    "match_sklearn": BOOLEAN,
}
_SYNONYMS = {"log_loss": "entropy", "friedman_mse": "squared_error"}


def count_features(max_features: float | str | None, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)))
    return int(max_features) if isinstance(max_features, Integral) else max(1, int(max_features * n_features))


def _within_limit(n_draws: float) -> int:
    if not n_draws <= MAX_ROWS:
        raise ValueError(
            f"max_samples asks for {n_draws} draws for each member, but the limit is {MAX_ROWS:,}. "
            "A float max_samples is a fraction of the sum of the sample weights, if there are any."
        )
    return int(n_draws)


def count_draws(max_samples: float | None, n_rows: int, weights: Array | None) -> int:
    if max_samples is None or isinstance(max_samples, Integral):
        return _within_limit(int(max_samples or n_rows))
    total = n_rows if weights is None else weights.sum()
    n_draws = max(_within_limit(max_samples * total), 1)
    if n_draws < max(10, n_rows ** (1 / 3)):
        what = "number of samples" if weights is None else "total sum of sample weights"
        warnings.warn(
            f"Using the fractional value {max_samples=} when the {what} is {total} results in a low number "
            f"({n_draws}) of bootstrap samples. Pass `max_samples` as an integer to set that number.",
            stacklevel=4,
        )
    return n_draws


def _count_rows(size: float, n_rows: int) -> int:
    return int(size) if isinstance(size, Integral) else math.ceil(size * n_rows)


@dataclass(eq=False, repr=False, kw_only=True)
class TreeParameters:
    criterion: str
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    random_state: Seed = None
    ccp_alpha: float = 0.0
    monotonic_cst: Constraints = None
    categorical_features: ArrayLike | None = None
    match_sklearn: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            self.criterion = "squared_error"
            message = 'Value `"friedman_mse"` for `criterion` is deprecated. It means `"squared_error"`.'
            warnings.warn(message, FutureWarning, stacklevel=3)


@dataclass(eq=False, repr=False, kw_only=True)
class TreeTemplate(TreeParameters):
    """All that it takes to grow a tree. A forest makes one of its parameters and its kind."""

    splitter: str = "best"

    def _settings(self, n_features: int, n_levels: Array | None, targets: Targets) -> Settings:
        n_rows, constraints = len(targets.values), None
        if self.monotonic_cst is not None:
            constraints = checked_constraints(
                by_position(self.monotonic_cst, self), n_features, n_levels, targets
            )
            constraints *= -1 if targets.n_classes else 1  # the engine constrains class 0
        if self.criterion == "poisson" and targets.values.min() < 0:
            raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
        if self.criterion == "poisson" and not targets.values.any():
            raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")
        return Settings(
            criterion=_SYNONYMS.get(self.criterion, self.criterion),
            max_features=count_features(self.max_features, n_features),
            random_splits=self.splitter == "random",
            max_depth=int(self.max_depth or UNLIMITED),
            max_leaf_nodes=int(self.max_leaf_nodes or 0),
            min_samples_split=_count_rows(self.min_samples_split, n_rows),
            min_samples_leaf=_count_rows(self.min_samples_leaf, n_rows),
            min_weight_fraction_leaf=float(self.min_weight_fraction_leaf),
            min_impurity_decrease=float(self.min_impurity_decrease),
            ccp_alpha=float(self.ccp_alpha),
            monotonic_cst=constraints,
            match_sklearn=bool(self.match_sklearn),
        )


def run_grower(
    job: Callable[[Array], Result], grower: Grower, seeds: Array, n_jobs: int | None, verbose: int
) -> Generator[Result]:
    """`run_batches` for a job that uses this grower."""
    shape, is_slow = (grower.n_rows, len(grower.columns.info)), grower.settings.criterion == "absolute_error"
    return run_batches(job, seeds, shape, n_jobs, is_slow=is_slow, abandon=grower.abandon, verbose=verbose)


@dataclass
class _ForestJob:
    grower: Grower
    sampler: Sampler
    draws_from_seeds: bool

    def __call__(self, seeds: Array) -> Trees:
        stream_states = first_draws(seeds) if self.draws_from_seeds else seeds
        return self.grower.grow(self.sampler.weights(seeds), stream_states)


def fit_forest(
    tree: TreeTemplate,
    data: Dataset,
    sampler: Sampler,
    seeds: Array,
    n_jobs: int | None = None,
    *,
    verbose: int = 0,
    is_lone_tree: bool = False,
) -> Trees:
    """A tree for each seed, on the rows and weights that the sampler gives it.

    The result depends on neither the executor nor the threads. As in scikit-learn, a forest's splitters start
    from a number drawn with their seed, and a lone tree's from the seed itself.
    """
    settings = tree._settings(data.X.shape[1], data.n_levels, data.targets)
    grower = Grower(data.table, data.targets, settings, sampler.range, count_threads(n_jobs))
    job = _ForestJob(grower, sampler, draws_from_seeds=not is_lone_tree)
    with closing(run_grower(job, grower, seeds, n_jobs, verbose)) as parts:
        return Trees.concatenate(parts, len(seeds))
