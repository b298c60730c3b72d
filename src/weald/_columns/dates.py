"""Dates and durations in the spellings that people use.

Patterns decide what counts as a date, since pandas alone would also accept "May" or "10-19".
"""

import numpy as np
import pandas as pd

from weald._columns.errors import TableError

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
MONTH_PATTERN = r"[12]\d{3}-(?:0[1-9]|1[0-2])"  # alone, 2011-12 may be a season
DURATION_PATTERN = r"(?:-?\d+ days?,? \+?)?\d+:[0-5]\d:[0-5]\d(?:\.\d+)?"

_ZONED = r"(?i:.*:\d\d(?:\.\d+)? ?(?:[ap]m)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))"
_PARTS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)"
_MONTHS = 12
_FOUR_CENTURIES = np.timedelta64(146_097, "D").astype("m8[us]")


def parse_dates(texts: pd.Series, order: str | None) -> pd.Series:
    """Text as dates, NaT where it is none. The result is in UTC if any text gives an offset."""
    texts = texts.str.replace(f"^({MONTH_PATTERN})$", r"\1-01", regex=True)
    texts = texts.where(texts.str.fullmatch(DATE_PATTERN, na=False))
    day_first = order is not None and order.startswith("day")
    texts = texts.str.replace(_PARTS, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True).where(
        texts.str.match(_YEAR_LAST, na=False), texts
    )
    # Short years follow POSIX: 69 is 1969 and 68 is 2068.
    texts = texts.str.replace(r"^(69|[7-9]\d)(-\d\d?-)", r"19\1\2", regex=True)
    texts = texts.str.replace(r"^(\d\d-\d\d?-)", r"20\1", regex=True)

    dates = _in_utc(texts)
    if len(rest := texts[dates.isna() & texts.notna()]):
        dates = dates.fillna(_far_dates(rest))
    return dates if texts.str.fullmatch(_ZONED, na=False).any() else dates.dt.tz_localize(None)


def have_offsets(texts: list[str]) -> np.ndarray:
    return pd.Series(texts, dtype="string[pyarrow]").str.strip().str.fullmatch(_ZONED).to_numpy(bool)


def _far_dates(texts: pd.Series) -> pd.Series:
    """pandas 2 parses only the years 1678 to 2261, but the calendar repeats every 400."""
    parts = texts.astype(object).str.extract(rf"^(.*?)({_YEAR})(.*)").dropna()
    cycles, years = divmod(parts[1].astype(int) - 1800, 400)
    near = _in_utc(parts[0] + (1800 + years).astype(str).astype(object) + parts[2])
    return near + cycles.to_numpy() * _FOUR_CENTURIES


def _in_utc(texts: pd.Series) -> pd.Series:
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    rest = texts[dates.isna() & texts.notna()]
    if len(rest):
        # Given the chance, the lenient parser would mend 2024-13-01 by swapping day and month.
        rest = rest[~rest.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)")]
        dates = dates.fillna(pd.to_datetime(rest, format="mixed", errors="coerce", utc=True).dt.as_unit("us"))
    return dates


def date_order(texts: pd.Series, known: str | None, day_first: bool | None) -> str | None:
    """Such as "day/month" for 25/12/2024, or None while it makes no difference.

    The `known` order holds for dates with its mark, and for others that do not show their own.
    """
    written = texts[texts.str.match(_YEAR_LAST, na=False)]
    if written.empty:
        return known
    mark = written.iloc[0].lstrip("0123456789")[0]
    if day_first is None and known and written.str.match(rf"\d+[{mark_of(known)}]").any():
        return known
    if day_first is None:
        first, second = (
            written.str.replace(_PARTS + ".*", part, regex=True).astype(int) for part in (r"\1", r"\2")
        )
        if (first == second).all():
            return known
        if (first > _MONTHS).any() or (second > _MONTHS).any():
            day_first = (first > _MONTHS).sum() >= (second > _MONTHS).sum()
        elif written.str.match(r"\d+\.").all() and not (known or "").startswith("month"):
            day_first = True  # no country writes the month first with dots
        elif known and mark != ".":
            day_first = known.startswith("day")
        else:
            problem = f"{written[first != second].iloc[0]!r} could be day/month or month/day."
            raise TableError(problem, "day_first", "day_first=True or day_first=False")
    return order_of(bool(day_first), mark)


def order_of(day_first: bool | None, mark: str = "/") -> str | None:
    return None if day_first is None else f"day{mark}month" if day_first else f"month{mark}day"


def mark_of(order: str) -> str:
    return order.replace("day", "").replace("month", "")


def parse_durations(texts: pd.Series) -> pd.Series:
    """Text such as 1:30:00, 1:30 PM or "2 days" as durations, NaT where it is none."""
    # A bare number has no unit, and pandas would take it for nanoseconds.
    texts = texts.where(pd.to_numeric(texts, errors="coerce").isna()).str.lower()
    half = texts.str.extract(r"^\d\d?:.*([ap])m$")[0]
    texts = texts.str.replace(r"^(\d\d?:.*?) ?[ap]m$", r"\1", regex=True)
    texts = texts.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    spans, noon = pd.to_timedelta(texts, errors="coerce"), pd.Timedelta(hours=12)
    return spans.where(half.isna(), spans % noon + (half == "p").astype(int) * noon)
