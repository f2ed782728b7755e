"""Telling from the distinct texts of a column whether it holds numbers, dates or names.

Nothing is guessed. Texts that have two readings stay names, with a doubt that says how to choose.
"""

import dataclasses
import json
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from ppl_models.data import dates
from ppl_models.data.labels import label_key, spelling_key, usual_spellings
from ppl_models.errors import Argument, Message

# A number has no leading zero, because codes such as 007 are names. For the same reason an
# exponent needs its sign, which programs write: 1e-05 is a number, and 1E5 is a code. More than 19
# digits would not fit in an integer.
NUMBER = re.compile(r"[-+]?(?!0\d)(\d{1,19}(\.\d*)?|\.\d+)([eE][-+]\d\d?)?", re.ASCII)
_NUMBER_WITH_MARKS = re.compile(r"[-+]?(\d+,\d+|\d{1,3}([,. '’]\d{3})+([.,]\d+)?)")

# With more distinct numbers than this, a column that also has words is probably not meant as names.
MAX_NUMBERS_AMONG_NAMES = 20
# A column is searched for dates only if some of this many of its first values are dates.
_VALUES_TRIED_AS_DATES = 50


@dataclasses.dataclass(frozen=True)
class Column:
    """A column of numbers, dates or names, and what was found in reading it."""

    values: pd.Series
    """The cells that have a value. Names that were text are a `Categorical` in natural order."""
    doubt: Message | None = None
    """Why cells that seem to be numbers or dates were left as names, and how to settle that."""
    note: str | None = None
    """What else changes how results should be read."""
    date_order: str | None = None
    """Whether dates such as 28/03/2023 have their day or their month first."""
    period: str = "D"
    """How exact the least exact date is: to its day "D", its month "M" or its year "Y"."""
    has_zones: bool = False
    """Whether the text of the dates had time zones, which the values lack."""


def read_texts(texts: list[str], name: object) -> Column:
    """Read the distinct texts of a column as numbers or dates if they all are, in one way only."""
    numbers = [text for text in texts if NUMBER.fullmatch(text)]
    are_all_numbers = len(numbers) == len(texts)
    may_be_dates = not are_all_numbers or all(len(text) == 8 and text.isdigit() for text in texts)
    as_dates = _read_dates(texts, name) if may_be_dates else None
    if as_dates and not (are_all_numbers and as_dates.doubt):
        return as_dates

    if are_all_numbers:
        values = pd.to_numeric(pd.Series(texts, dtype=object))
        if not types.is_numeric_dtype(values):  # These are ids, too large for integers.
            return Column(values)
        # Only fractions count here, since pandas itself writes 2 as 2.0 in a column with gaps.
        twins = values[values.duplicated(keep=False) & (values != values.round())].sort_values()
        if twins.empty:
            return Column(values, note=note_if_they_may_be_dates(values.rename(name)))
        first, second = (texts[i] for i in twins.index[:2])
        return _doubted(
            texts,
            f"the column {name!r} has both {first!r} and {second!r}, which differ as versions but "
            "not as numbers. If they are numbers, write them alike.",
        )
    others = [text for text in texts if not NUMBER.fullmatch(text)]
    if all(map(_NUMBER_WITH_MARKS.fullmatch, others)):
        return _doubted(
            texts,
            f"the column {name!r} has {others[0]!r}, whose marks may stand before decimals, "
            "between thousands or between answers. If those are numbers, write them with a "
            "decimal point and no other mark.",
        )
    if len(numbers) > max(MAX_NUMBERS_AMONG_NAMES, len(others)):
        return _doubted(texts, *_spoiled(name, "numbers", others))
    return Column(pd.Series(texts, dtype=object))


def _read_dates(texts: list[str], name: object) -> Column | None:
    """The texts as dates, or as names with a doubt, or None if they do not seem to be dates."""
    first_few = texts[:_VALUES_TRIED_AS_DATES]
    is_read = dates.Spellings(first_few).best_readings()[0].moments.notna().to_numpy()
    unread = np.array(first_few, object)[~is_read]
    in_another_form = list(filter(dates.is_like_a_date, unread))
    if len(in_another_form) >= len(first_few) / 2:
        return _doubted(texts, *_unknown_form(name, in_another_form[0]))
    if not is_read.any() or dates.are_versions(texts):
        return None

    reading, *rivals = dates.Spellings(texts).best_readings()
    is_date = reading.moments.notna().to_numpy()
    # Years alone are numbers, and a few dates among names do not make a column of dates.
    more_than_years = np.array(texts, object)[is_date & (reading.periods != "Y")].tolist()
    if dates.are_school_years(more_than_years) or is_date.mean() <= 0.5:
        return None
    if not is_date.all():
        others = np.array(texts, object)[~is_date].tolist()
        return _doubted(texts, *_spoiled(name, "dates", others))
    if rivals:
        return _doubted(texts, *_ambiguous(name, texts, [reading, *rivals]))
    if reading.order == "year-first":  # One slip, such as 31/04/23, would leave only this order.
        return _doubted(
            texts,
            f"the dates in the column {name!r} are all possible only if {texts[0]!r} has its year "
            "first. If it has, read the table with ",
            dates_option(name, reading.order),
            ". If not, correct the days that do not exist.",
        )

    period = next(period for period in "YMD" if period in reading.periods)
    note = None
    if period == "Y":
        year = texts[np.argmax(reading.periods == "Y")]
        note = (
            f"Some dates in the column {name!r} have only a year, such as {year!r}. So groups are "
            "years, and elsewhere those dates count as 1 January. For finer groups, complete them."
        )
    return Column(reading.moments, None, note, reading.order, period, reading.has_zones)


def _doubted(texts: list[str], *reason: str) -> Column:
    return Column(pd.Series(texts, dtype=object), doubt=Message(*reason))


def _unknown_form(name: object, example: str) -> list[str]:
    """The message for a column of dates that are spelled in no known way."""
    return [
        f"the column {name!r} seems to hold dates, such as {example!r}. Write them as 2024-03-31. "
        "Or, if their months are numbers or English names, give their format, which for Mar-24 is ",
        dates_option(name, "%b-%y"),
        ".",
    ]


def _spoiled(name: object, kind: str, others: Sequence[str]) -> list[str]:
    """The message for a column of numbers or dates that has a few other cells."""
    shown = ", ".join(repr(text[:40]) for text in others[:3])
    if len(others) > 3:
        shown += f" and {len(others) - 3:,} more"
    return [
        f"the column {name!r} holds {kind}, but also {shown}. Correct those cells or, if they "
        "mean that there is no value, read the table with ",
        Argument(f"missing={[text[:40] for text in others[:3]]!r}"),
        ".",
    ]


def _ambiguous(name: object, texts: list[str], readings: list[dates.Reading]) -> list[str]:
    """The message for a column of dates that can be read in several ways."""
    row = int(np.argmax(readings[0].moments != readings[1].moments))
    parts = [f"the dates in the column {name!r} have more than one reading. Read the table with "]
    for reading in readings:
        day = reading.moments[row]
        meaning = f"{day.day} {day:%B %Y}"
        if reading is readings[0]:
            parts += [dates_option(name, reading.order), f" if {texts[row]!r} is {meaning}"]
        else:
            parts += [", or with ", dates_option(name, reading.order), f" if it is {meaning}"]
    return [*parts, ". In Python, pandas.to_datetime can also convert them."]


def dates_option(name: object, form: str | None) -> Argument:
    """The option of `read_corpus` that reads a column as dates in this format, for a message."""
    key = json.dumps(name if isinstance(name, int) else str(name), ensure_ascii=False)
    return Argument(f'dates={{{key}: "{form}"}}')


def note_if_they_may_be_dates(numbers: pd.Series) -> str | None:
    """A message if these numbers could be counts of days or seconds, and otherwise None."""
    form = dates.likely_format_of(numbers.to_numpy(float))
    if form is None:
        return None
    number = f"{numbers.iloc[0]:.15g}"
    day = dates.in_format([number], form)[0]
    return Message(
        f"The values of {numbers.name!r} were taken for numbers. If they are dates, so that "
        f"{number} is {day.day} {day:%B %Y}, read the table with ",
        dates_option(numbers.name, form),
        ".",
    )


def as_names(texts: list[str], uses: np.ndarray, doubt: Message | None) -> Column:
    """Merge the spellings of each name as those of a label are, and put the names in order."""
    usual, notes = usual_spellings(dict(zip(texts, uses.tolist(), strict=True)), "Group", label_key)
    in_order = sorted(set(usual.values()), key=_natural_order)
    if doubt is None:  # Otherwise 1.10 may be a version, which comes after 1.9.
        in_order.sort(key=_leading_number)
    names = pd.Categorical([usual[text] for text in texts], pd.Index(in_order, dtype=object))
    return Column(pd.Series(names), doubt, note=f"{notes[0]}." if notes else None)


def _natural_order(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A key by which "Wave 2" comes before "Wave 10", and case counts only in a tie."""
    pieces: list[str | tuple[int, str]] = []
    for position, piece in enumerate(re.split(r"([0-9]+)", spelling_key(name))):
        digits = piece.lstrip("0")
        pieces.append((len(digits), digits) if position % 2 else piece)
    return pieces, name


def _leading_number(name: str) -> float:
    """A key by which "-2" comes before "-1", and "0.25 mg" before "0.5 mg". Words come last."""
    number = re.match(r"[-+]?\d+(\.\d+)?(?!\.?\d)", name)
    return float(number[0]) if number else np.inf
