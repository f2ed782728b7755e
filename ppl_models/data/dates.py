"""Reading dates from text and from numbers.

pandas converts them, and is always told the format. Left to guess, it would read 02/11/2023 month
first and 28/03/2023 day first in one column, and would make dates of "May" and "1-2".
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

# These are the orders of the parts of a date that has only numbers, such as 02/11/23.
ORDERS = ("day-first", "month-first", "year-first")
# Programs also count time. Each entry has the unit, and the moment from which it is counted.
COUNTS = {
    "unix": ("s", "1970-01-01"),
    "unix-ms": ("ms", "1970-01-01"),
    "excel": ("D", "1899-12-30"),
}
# A column whose numbers all lie in one of these ranges, about 1985 to 2040, may be such counts.
_USUAL_COUNTS = {"unix": (5e8, 2.2e9), "unix-ms": (5e11, 2.2e12), "excel": (31_000, 51_200)}

# A date's shape has Y for a year of four digits, n for a smaller number, b for a month's name, and
# C for a year, month and day with nothing between them.
_FORMATS = {
    "Y-n-n": "%Y-%m-%d",
    "Y-n": "%Y-%m",
    "n-Y": "%m-%Y",
    "Y": "%Y",
    "C": "%Y%m%d",
    "b n Y": "%b %d %Y",
    "n b Y": "%d %b %Y",
    "Y b n": "%Y %b %d",
    "b n n": "%b %d %y",
    "n b n": "%d %b %y",
    "b Y": "%b %Y",
    "Y b": "%Y %b",
}
_FORMATS_BY_ORDER = {
    "day-first": {"n-n-Y": "%d-%m-%Y", "n-n-n": "%d-%m-%y"},
    "month-first": {"n-n-Y": "%m-%d-%Y", "n-n-n": "%m-%d-%y"},
    "year-first": {"n-n-n": "%y-%m-%d"},
}
_PART = re.compile(
    r"(?P<C>(?:1[7-9]|20)\d{6}\b)|(?P<Y>(?:1\d|2[01])\d\d\b)|(?P<n>\d\d?\b)|(?P<b>[a-z]{3}\b)"
    r"|(?P<other>\w+)",
    re.ASCII,
)
_MONTH = re.compile(
    r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])"
)
_WEEKDAY_OR_FILLER = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|of|at)\b\.?"
    r"|\([月火水木金土日]\)|(?<=\d)(?:st|nd|rd|th)\b|[,:]"
)
_TIME = re.compile(
    r"""
    (?: (?<=\d)t | \b )
    (?P<hour> [01]?\d | 2[0-4] ) : (?P<minute> [0-5]\d ) (?: : (?P<second> \d\d (?:\.\d+)? ) )?
    (?: \s? (?P<half> [ap] ) \.? m \b \.? )?
    (?P<zone>
        (?: \s? (?: [a-z]+/[a-z_/]+ | z | utc | [a-z]{1,3}t ) (?![a-z]) )?  # Asia/Tokyo or EST
        (?: \s? [-+] \d\d? (?: :? \d\d )? \b )?                             # +09:00
        (?: \s \( .* \) )?                                                  # (Japan Standard Time)
    )
    """,
    re.VERBOSE,
)
# The numbers of a date have the same mark between them. Japanese, Chinese and Korean name each one.
_NUMBERS_WITH_MARKS = re.compile(r"(\d+)([-/.]) ?(\d+)(?:\2 ?(\d+))?\.?")
_NUMBERS_WITH_NAMES = re.compile(r"(\d+)([年년]) ?(\d+)[月월](?: ?(\d+)[日일])?")
# No date is written like the versions 0.9.12, 3.11.2 and 1.14.10.
_VERSION = re.compile(r"0\.\d+\.\d+|\d\d?\.\d+\.\d|\d\.(?:0|1[3-9]|[2-9]\d)\.\d\d?")
_SCHOOL_YEAR = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_LIKE_A_DATE = re.compile(
    rf"""
    {_MONTH.pattern} [-./\s']+ \d\d? | \d\d? [-./\s]+ {_MONTH.pattern}  # Mar-23 has two readings.
    | q[1-4] [-/\s]? \d{{4}}                                            # Q1 2023
    | (?:  # These begin as dates do, and go on in some way of their own.
        \d\d?\.? \s (?:de\s)? [^\W\d]{{3,10}} \.?,? \s (?:de\s)? (?:19|20)\d\d\b  # 28. März 2023
        | \d\d? [-/.] \s? \d\d? [-/.] \s? (?:19|20)\d\d\b
        | (?:19|20)\d\d [-/.年년] \s? \d\d? [-/.月월] \s? \d\d? (?!\d)
        | (?:19|20)\d{{6}} t \d
    ) .{{0,25}}
    """,
    re.VERBOSE,
)
# A longer text is no date.
MAX_CHARACTERS = 80


class Reading(NamedTuple):
    """One way to read some texts as dates."""

    order: str | None
    """One of `ORDERS`, or None if only the dates that need no order were read."""
    moments: pd.Series
    """The local time that each text stands for, or NaT if it is no date."""
    periods: np.ndarray
    """How exact each is: "D" if it has a day, "M" if only a month, and "Y" if only a year."""
    has_zones: bool


class Spellings:
    """Some texts, each split into a day in a standard spelling and a time of day."""

    def __init__(self, texts: Sequence[str]) -> None:
        parts = [_day_and_time(text) for text in texts]
        # Many texts have the same day, so the slower steps are taken once for each.
        self._day_of_text, days = pd.factorize(np.array([part[0] for part in parts], object))
        self._days = pd.Series([_standard_spelling(day) for day in days], dtype=object)
        self._shapes = np.array([_shape(day) for day in self._days], object)
        self._times = pd.to_timedelta([part[1] for part in parts], unit="s").as_unit("us")
        self._has_zones = any(part[2] for part in parts)

    def reading(self, order: str | None) -> Reading:
        """The dates, with those that have only numbers read in this order."""
        formats = _FORMATS if order is None else _FORMATS | _FORMATS_BY_ORDER[order]
        days = np.full(len(self._days), np.datetime64("NaT", "us"))
        periods = np.full(len(self._days), "D")
        for shape in formats.keys() & set(self._shapes):
            has_shape = self._shapes == shape
            form = formats[shape]
            days[has_shape] = pd.to_datetime(self._days[has_shape], format=form, errors="coerce")
            if "%d" not in form:
                periods[has_shape] = "Y" if form == "%Y" else "M"
        moments = pd.Series(days[self._day_of_text]) + self._times
        return Reading(order, moments, periods[self._day_of_text], self._has_zones)

    def best_readings(self) -> list[Reading]:
        """The readings that make dates of the most texts, without any that repeats another."""
        needs_an_order = not _FORMATS_BY_ORDER["day-first"].keys().isdisjoint(self._shapes)
        readings = [self.reading(order) for order in (ORDERS if needs_an_order else [None])]
        most = max(reading.moments.count() for reading in readings)
        best: list[Reading] = []
        for reading in readings:
            is_new = not any(reading.moments.equals(earlier.moments) for earlier in best)
            if reading.moments.count() == most and is_new:
                best.append(reading)
        return best


def _day_and_time(text: str) -> tuple[str, float, bool]:
    """A text without its time of day, that time in seconds, and whether it has a time zone."""
    if len(text) > MAX_CHARACTERS:
        return "", 0.0, False
    text = text.lower()
    time = _TIME.search(text)
    if time is None:
        return text, 0.0, False
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "p" else 0)
    seconds = 3600 * hour + 60 * int(time["minute"]) + float(time["second"] or 0)
    return f"{text[: time.start()]} {text[time.end() :]}", seconds, bool(time["zone"])


def _standard_spelling(day: str) -> str:
    """A day such as "28-03-2023" if it has only numbers, and such as "mar 28 2023" otherwise."""
    day = " ".join(_WEEKDAY_OR_FILLER.sub(" ", day).split())
    if _MONTH.search(day):
        return " ".join(re.sub(r"[-/.]", " ", _MONTH.sub(r" \1 ", day)).split())
    numbers = _NUMBERS_WITH_MARKS.fullmatch(day) or _NUMBERS_WITH_NAMES.fullmatch(day)
    if numbers:
        return "-".join(filter(None, numbers.group(1, 3, 4)))
    return day


def _shape(day: str) -> str:
    return _PART.sub(lambda part: str(part.lastgroup), day)


def are_school_years(texts: Sequence[str]) -> bool:
    """Whether each text names a year and the next, so that "2009-10" is not October 2009."""
    spans = map(_SCHOOL_YEAR.fullmatch, texts)
    return all(span and int(span[2]) == (int(span[1]) + 1) % 100 for span in spans)


def are_versions(texts: Sequence[str]) -> bool:
    """Whether some text shows that others such as "3.9.12" are versions, and not dates."""
    return any(map(_VERSION.fullmatch, texts))


def is_like_a_date(text: str) -> bool:
    """Whether a text seems to be a date, even if it cannot be read without its format."""
    return bool(_LIKE_A_DATE.fullmatch(text.lower()))


def likely_format_of(numbers: np.ndarray) -> str | None:
    """The format in which these numbers would be dates of our own time, if there is one."""
    if not np.isfinite(numbers).all() or (numbers.max() < 1e6 and not (numbers % 500).any()):
        return None  # Such round numbers are sums of money.
    for name, (low, high) in _USUAL_COUNTS.items():
        if low <= numbers.min() and numbers.max() <= high:
            return name
    are_months = (numbers > 190_000) & (numbers < 210_000) & np.isin(numbers % 100, range(1, 13))
    return "%Y%m" if are_months.all() else None


def is_format(form: object) -> bool:
    """Whether this is one of `ORDERS` or `COUNTS`, or a format of `strptime` that pandas takes."""
    if not isinstance(form, str) or "%" not in form:
        return form in (*ORDERS, *COUNTS)
    try:
        pd.to_datetime(["?"], format=form, errors="coerce")
    except (ValueError, re.error):
        return False
    return True


def in_format(texts: Sequence[str], form: str) -> pd.Series:
    """The date that each text is in a format that `is_format` accepts, or NaT if it is none."""
    if form in ORDERS:
        return Spellings(texts).reading(form).moments
    cells = pd.Series(texts, dtype=object)
    if form in COUNTS:
        unit, origin = COUNTS[form]
        seconds = pd.to_numeric(cells, errors="coerce") * pd.Timedelta(1, unit).total_seconds()
        seconds += pd.Timestamp(origin).timestamp()
        # Every release of pandas can hold the years from 1678 to 2261.
        seconds = seconds.where(seconds.abs() < 9e9).round()
        return pd.to_datetime(seconds, unit="s")
    return pd.to_datetime(cells, format=form, errors="coerce", utc=True).dt.tz_localize(None)
