"""Dates in the spellings that people use.

Patterns decide what counts as a date, since pandas alone would also accept "May" or "10-19".
"""

import pandas as pd

_TIME = r"(?:(?:T|,? +)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:[12]\d{3}|9999)"  # databases write 9999-12-31 for "no end"
_YEAR_FIRST = _YEAR + r"(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?"
# With a short year, dots and dashes need two digits throughout: 1.2.10 is a version.
_YEAR_LAST = rf"(?:\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d)"
_NAMED = (
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}[- /]?{_MONTH}[- /,]*|{_MONTH}[- ]{_DAY}(?:, ?|[- ]))(?:\d{{4}}|\d\d)"
)
DATE_PATTERN = rf"(?i:(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}){_TIME})"

_ZONED = r"(?i:.*:\d\d(?:\.\d+)? ?(?:[ap]m)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))"
_PARTS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)"
_MONTHS = 12


class AmbiguousDatesError(ValueError):
    """Nothing in a column tells whether the day or the month comes first."""


def parse_dates(texts: pd.Series, day_first: bool | None = None) -> pd.Series:
    """Text as dates, NaT where it is none. The result is in UTC if any text gives an offset."""
    texts = texts.where(texts.str.fullmatch(DATE_PATTERN, na=False))
    if day_first is None:
        day_first = infer_day_first(texts)
    texts = texts.str.replace(_PARTS, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True).where(
        texts.str.match(_YEAR_LAST, na=False), texts
    )
    # Short years follow POSIX: 69 is 1969 and 68 is 2068.
    texts = texts.str.replace(r"^(69|[7-9]\d)(-\d\d?-)", r"19\1\2", regex=True)
    texts = texts.str.replace(r"^(\d\d-\d\d?-)", r"20\1", regex=True)

    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    rest = texts[dates.isna() & texts.notna()]
    if len(rest):
        # Given the chance, the lenient parser would mend 2024-13-01 by swapping day and month.
        rest = rest[~rest.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)")]
        dates = dates.fillna(pd.to_datetime(rest, format="mixed", errors="coerce", utc=True).dt.as_unit("us"))
    return dates if texts.str.fullmatch(_ZONED, na=False).any() else dates.dt.tz_localize(None)


def infer_day_first(texts: pd.Series) -> bool | None:
    """Whether dates such as 25/12/2024 put the day first; None if it makes no difference to these."""
    written = texts[texts.str.match(_YEAR_LAST, na=False)]
    first, second = (
        written.str.replace(_PARTS + ".*", part, regex=True).astype(int) for part in (r"\1", r"\2")
    )
    if (first == second).all():
        return None
    if (first > _MONTHS).any() or (second > _MONTHS).any():
        return bool((first > _MONTHS).sum() >= (second > _MONTHS).sum())
    if written.str.match(r"\d+\.").all():  # no country writes the month first with dots
        return True
    raise AmbiguousDatesError(f"{written[first != second].iloc[0]!r} could be day/month or month/day.")
