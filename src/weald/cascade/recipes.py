"""Members by name, and the levels of the default deep forest."""

from dataclasses import dataclass
from typing import Any

from ..forest.checks import check_parameters
from ..forest.forests import (
    BaseForest,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .foreign import ForeignMember
from .members import ForestMember, Member
from .oblique import ObliqueMember

NAMES = ("random", "extra", "completely_random", "wide", "wide_extra", "rotated", "discriminant")
_SUBSAMPLE = 0.75
_MANY_COLUMNS = 60


@dataclass(frozen=True)
class Recipe:
    """Makes the members for a table of one shape."""

    n_trees: int
    criterion: str
    classifies: bool
    n_rows: int = 1
    n_columns: int = 1

    def levels(self, members: Any) -> tuple[tuple[Member, ...], ...]:
        """From the `members` parameter."""
        if isinstance(members, str):
            members = [["wide", "rotated", "discriminant", "wide_extra"], ["random", "extra"]]
        elif not all(isinstance(each, list | tuple) and each for each in members):
            members = [members]
        return tuple(tuple(map(self.member, level)) for level in members)

    def member(self, given: Any) -> Member:
        """From a name, a weald forest or any other estimator."""
        return self._named(given) if isinstance(given, str) else _adopted(given, self.classifies)

    def _forest(self, random_cuts: bool, subsample: float | None = None, **options: Any) -> ForestMember:
        kinds: tuple[type[BaseForest], ...] = (RandomForestRegressor, ExtraTreesRegressor)
        if self.classifies:
            kinds = (RandomForestClassifier, ExtraTreesClassifier)
        return ForestMember(kinds[random_cuts](criterion=self.criterion, **options), self.n_trees, subsample)

    def _named(self, name: str) -> Member:
        n_columns = self.n_columns
        wide = 0.6 if n_columns <= _MANY_COLUMNS else min(0.25, 4 / n_columns**0.5)
        match name:
            case "random" | "extra":
                return self._forest(name == "extra")
            case "completely_random":
                return self._forest(True, max_features=1)
            case "wide":
                return self._forest(False, max_features=wide)
            case "wide_extra":
                return self._forest(True, _SUBSAMPLE, max_features=wide)
            case "rotated":
                return ObliqueMember(self._forest(False, _SUBSAMPLE, max_features="sqrt"), discriminant=False)
            case "discriminant":
                return ObliqueMember(self._forest(True, _SUBSAMPLE, max_features=wide), discriminant=True)
        raise ValueError(f"There is no member named {name!r}. The names are {', '.join(NAMES)}.")


def _adopted(given: Any, classifies: bool) -> Member:
    needed = "predict_proba" if classifies else "predict"
    if isinstance(given, type) or not hasattr(given, needed) or hasattr(given, "predict_proba") != classifies:
        wanted = "a classifier with predict_proba" if classifies else "a regressor"
        raise ValueError(f"A member must be a name or {wanted}. Got {given!r} instead.")
    if not isinstance(given, BaseForest):
        return ForeignMember(given)
    check_parameters(given, given._rules)
    for name in ("class_weight", "monotonic_cst", "categorical_features"):
        if getattr(given, name, None) is not None:
            raise ValueError(
                f"A member cannot have a {name} of its own: it takes the cascade's rows, weights and columns."
            )
    return ForestMember(given, given.n_estimators)
