"""Column names: making them unique, and finding them again in another file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from weald.io.tables.base import TableError

_NAMES_SHOWN = 8


def position_name(index: int) -> str:
    """The name of a column that has none."""
    return f"column_{index + 1}"


def unique_names(header: Sequence[str]) -> list[str]:
    """Names for a header's cells; repeats become x, x.1, x.2."""
    written = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in header]
    taken, repeats = set(written), defaultdict[str, int](int)
    names: dict[str, None] = {}
    for index, cell in enumerate(written):
        name = stem = cell or position_name(index)
        while name in names or (name != cell and name in taken):
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return list(names)


def name_key(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_columns(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """The present name for each wanted one: itself, or else the only one that is spelled nearly alike."""
    asked, names = dict.fromkeys(wanted), dict.fromkeys(present)
    alike = defaultdict(list)
    for name in names:
        if name not in asked:
            alike[name_key(name)].append(name)
    matches = {}
    for name in asked:
        found = [name] if name in names else alike.pop(name_key(name), [])
        if len(found) > 1:
            raise TableError(f"column {name!r} could be any of {_listed(found)}.")
        if not found:
            close = get_close_matches(name, list(names), n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {_listed(list(names))}."
            raise TableError(f"there is no column {name!r}. {hint}")
        matches[name] = found[0]
    return matches


def _listed(names: list[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + (f" and {rest} more" if rest > 0 else "")
