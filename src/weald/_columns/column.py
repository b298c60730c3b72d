"""The spec of one column: what it meant in training, and how it was written."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from weald._caching import cached_property
from weald._rules import BOOLEAN as IS_BOOLEAN
from weald._rules import NONE, instance, number, one_of
from weald._saving import Field, Saveable, require

NUMBER = "number"
BOOLEAN = "boolean"
CATEGORY = "category"
ORDERED = "ordered"
DATE = "date"
DURATION = "duration"
EMPTY = "empty"  # no value in training, so nothing was learned and any later value is ignored
TEXT = "text"  # cells as written: free text, which only some models read, or an identifier
KINDS = (NUMBER, BOOLEAN, CATEGORY, ORDERED, DATE, DURATION, EMPTY, TEXT)

PERCENT = "%"
DATE_ORDERS = tuple(order.replace("/", mark) for mark in "/-." for order in ("day/month", "month/day"))
BLANKS = " \t\r\n\0\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}\N{ZERO WIDTH SPACE}"
MISSING_LABELS = frozenset({"", "?"})
_NUMBER_LABEL = re.compile(r"(?P<sign>-?)0*(?P<whole>\d+)(?P<fraction>\.\d+)?")
_WORDS_AS_DIGITS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_INTERVAL = re.compile(r"[(\[].+, .+[)\]]")  # as `pandas.cut` names them


class Notation(NamedTuple):
    """What a whole table says about the numbers in its text."""

    shown_decimal: str | None = None  # by cells that can be read in only one way
    usual_decimal: str | None = None  # for tables of its form
    hides_units: bool = False  # it may hold 0.125 where its owner sees 12.5%


@dataclass(frozen=True)
class Spelling(Saveable, saved_as="spelling"):
    """How a column of numbers or dates was written as text. None is unknown."""

    decimal: str | None = None
    is_decimal_assumed: bool = False  # it has cells such as 1.234, and nothing showed what they mean
    date_order: str | None = None
    unit: str | None = None  # "%", "$", "kg", or "" for bare numbers
    largest: float | None = None  # the largest magnitude, if there is a unit

    saved_fields: ClassVar = {
        "decimal_mark": Field("decimal", one_of(".", ",") | NONE),
        "is_decimal_mark_assumed": Field("is_decimal_assumed", IS_BOOLEAN),
        "date_order": Field("date_order", one_of(*DATE_ORDERS) | NONE),
        "unit": Field("unit", instance(str) | NONE),
        "largest": Field("largest", number("[0.0, inf]") | NONE),
    }


UNKNOWN_SPELLING = Spelling()


@dataclass
class Column(Saveable, saved_as="column"):
    """One column as it was in training."""

    name: str
    kind: str
    levels: tuple[str | int | float, ...] = ()  # all text or all numbers; a level's position is its code
    zone: str | None = None  # time zone of a date column
    tick: str = "s"  # what dates and durations are counted in
    spelling: Spelling = field(default=UNKNOWN_SPELLING, compare=False)
    is_ignored: bool = False  # it had values, but its kind is EMPTY since none was learned from
    has_words: bool = False  # free text, or labels that are also read word by word

    saved_fields: ClassVar = {
        "name": Field("name", instance(str)),
        "kind": Field("kind", one_of(*KINDS)),
        "categories": Field("levels", instance(tuple)),
        "time_zone": Field("zone", instance(str) | NONE),
        "time_unit": Field("tick", instance(str)),
        "spelling": Field("spelling", instance(Spelling), optional=True),
        "is_ignored": Field("is_ignored", IS_BOOLEAN, optional=True),
        "has_words": Field("has_words", IS_BOOLEAN, optional=True),
    }

    def check_fields(self) -> None:
        are_labels = all(isinstance(level, str | int | float) and level == level for level in self.levels)
        require(are_labels and (self.levels or self.kind not in (CATEGORY, ORDERED)), "bad categories")

    @cached_property
    def codes(self) -> dict[str | int | float, int]:
        """The code of each level."""
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def codes_by_look(self) -> dict[str, float]:
        """The code for each `label_key`; NaN where levels share one, so that the difference matters."""
        return self._codes_by(label_key)

    @cached_property
    def codes_by_meaning(self) -> dict[str, float]:
        """The same for each `label_meaning`."""
        return self._codes_by(label_meaning)

    def respelled_code(self, value: object, text: str) -> float:
        """Another program may have made "male" of "Male", 7 or 7.0 of "007", or True of "yes"."""
        text = tidy_label(text)
        for label in (text, str(value)):
            if label in self.codes:
                return self.codes[label]
        if (key := label_key(text)) in self.codes_by_look:
            return self.codes_by_look[key]
        # As text, "07" is another code than "007", and "1.10" another version than "1.1".
        is_plain = not isinstance(value, str) or not re.match(r"-?0\d|.*\.0*[1-9]", text)
        return self.codes_by_meaning.get(label_meaning(text), np.nan) if is_plain else np.nan

    def _codes_by(self, key_of: Callable[[str], str]) -> dict[str, float]:
        codes: dict[str, float] = {}
        for code, level in enumerate(self.levels):
            key = key_of(str(level))
            codes[key] = np.nan if key in codes else code
        return codes


def label_meaning(label: str) -> str:
    """One spelling for "007" and "7.0", and for "yes", "TRUE" and "1"."""
    if number := _NUMBER_LABEL.fullmatch(label):
        return number["sign"] + number["whole"] + (number["fraction"] or "").rstrip("0").rstrip(".")
    return _WORDS_AS_DIGITS.get(label.lower(), label)


def tidy_label(text: str) -> str:
    """Spellings that look the same on screen are one label."""
    text = text.strip(BLANKS)
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def label_key(label: str) -> str:
    """A label without stray spaces or letter case. Single letters are codes, whose case counts."""
    plain = " ".join(unicodedata.normalize("NFKC", label).split())
    if _INTERVAL.fullmatch(plain):
        return re.sub(r"\.0+\b", "", plain)
    return plain.casefold() if len(plain) > 1 else plain
