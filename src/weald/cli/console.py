"""Results go to standard output, and everything else to standard error."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any

_MOST_LISTED = 12


def printable(text: object) -> str:
    """One line. Names from a file must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(str(text).splitlines()))


def note(text: object) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show(lines: Iterable[str], facts: Mapping[str, Any], as_json: bool) -> None:
    """A result, in words for people or as one JSON object for scripts."""
    print(json.dumps(_plain(facts), allow_nan=False) if as_json else "\n".join(map(printable, lines)))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    rest = len(texts) - _MOST_LISTED
    return ", ".join(texts[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
