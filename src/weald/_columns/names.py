"""Finding a table's columns by their names, and what a name says of a column."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from weald._columns.errors import TableError
from weald._text import listed

_NAMES_SHOWN = 8
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uid|key)$|^(id[\W_]|(no|nr|index|row|row.?names|unnamed: 0)\.?$))|[a-z]I[Dd]$"
)
_SUBJECT = re.compile(
    r"id|(entity|group)id|(account|client|cust|customer|device|employee|household|member|participant|patient"
    r"|person|player|respondent|session|speaker|student|subject|user|visitor)"
    r"(id|uuid|key|no|nr|nbr|num|number|code|name|#)?"
)
_TIME = re.compile(r"(?i:(^|[\W_])(date|datetime|timestamp)$|^(time|epoch)$)|[a-z](Date|Timestamp)$")


def name_key(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(name))


def is_named_as_subject(name: str) -> bool:
    """As someone whom several rows may be about, and whom the rows to come seldom are."""
    return bool(_SUBJECT.fullmatch(name_key(name)))


def is_named_as_time(name: str) -> bool:
    return bool(_TIME.search(name))


def match_columns(required: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """The present name for each required one: itself, or else the only one that is spelled nearly alike."""
    asked, names = dict.fromkeys(required), dict.fromkeys(present)
    if asked.keys() <= names.keys():
        return {name: name for name in asked}
    alike = defaultdict(list)
    for name in names:
        if name not in asked:
            alike[name_key(name)].append(name)
    matches = {}
    for name in asked:
        found = [name] if name in names else alike.pop(name_key(name), [])
        if len(found) > 1:
            raise TableError(f"column {name!r} could be any of {listed(map(repr, found), _NAMES_SHOWN)}.")
        if not found:
            close = get_close_matches(name, list(names), n=1)
            shown = listed(map(repr, names), _NAMES_SHOWN)
            hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {shown}."
            raise TableError(f"there is no column {name!r}. {hint}")
        matches[name] = found[0]
    return matches


def reads_like_sklearn(model: object) -> bool:
    """scikit-learn's namesakes do wherever that is sound, and so are other libraries' models taken to."""
    return getattr(model, "reads_like_sklearn", True)


def from_arrow(X: Any) -> Any:
    return X.to_pandas(date_as_object=False) if hasattr(X, "column_names") else X


def _names_of(X: Any) -> list[Any]:
    columns = getattr(X, "columns", [])
    return columns.tolist() if hasattr(columns, "tolist") else list(columns)  # iterating an Index is slow


def _non_string_names(columns: list[Any]) -> tuple[str, ...] | None:
    """A frame's column names as text, if some are not text already. scikit-learn ignores such names."""
    if all(isinstance(name, str) for name in columns):
        return None
    from weald._columns.inference import as_text

    return tuple(map(as_text, columns))


def learn_names(model: Any, X: Any) -> Any:
    """Set `non_string_names_`, such as years, and return X as scikit-learn can validate it."""
    vars(model).pop("non_string_names_", None)
    if (names := _non_string_names(_names_of(X := from_arrow(X)))) is None:
        return X
    model.non_string_names_ = names
    return X if reads_like_sklearn(model) else X.set_axis(range(len(names)), axis=1)


def model_names(model: Any) -> Sequence[object]:
    """The names of a fitted model's columns, or else their positions."""
    return getattr(model, "non_string_names_", None) or getattr(
        model, "feature_names_in_", range(model.n_features_in_)
    )


def in_model_order(model: Any, X: Any) -> Any:
    """A frame with just the model's columns, as in training. Anything else goes by position.

    So do columns that are only numbered from 0, on either side, unless both have the same numbers.
    """
    X, others = from_arrow(X), getattr(model, "non_string_names_", None)
    goes_by_name = not reads_like_sklearn(model) and hasattr(model, "feature_names_in_")
    if not (hasattr(X, "columns") and (others or goes_by_name)):
        return X
    renamed = _non_string_names(columns := _names_of(X))
    names, trained = list(renamed or columns), list(others or model.feature_names_in_)
    if names == trained and not (renamed or others):
        return X
    from weald._columns.inference import as_frame

    frame = as_frame(X)
    if names != trained:
        if set(names) != set(trained) and (_are_positions(names) or _are_positions(trained)):
            return X
        frame = frame.iloc[:, _places(trained, names, may_move=not reads_like_sklearn(model))]
    return frame.set_axis(range(len(trained)) if others else trained, axis=1)


def _are_positions(names: list[str]) -> bool:
    return all(name == str(position) for position, name in enumerate(names))


def _places(trained: list[str], names: list[str], may_move: bool) -> list[int]:
    if not may_move:
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order: "
            f"X has {listed(names)}, but the model needs {listed(trained)}."
        )
    try:
        sources = match_columns(trained, names)
    except TableError as error:
        raise error.within("X") from None
    counts = Counter(names) | Counter(trained)
    if repeated := [name for name in sources.values() if counts[name] > 1]:
        raise ValueError(f"Several columns are named {repeated[0]!r}, so X must have the order of training.")
    places = {name: place for place, name in enumerate(names)}
    return [places[sources[name]] for name in trained]
