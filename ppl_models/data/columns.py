"""Finding a column of the metadata, and telling whether it holds numbers, dates or names.

Files give only text. Groups, formulas, plots and sheets all take a column's type from `read`, so
they agree. It gives no warning itself: what it found doubtful is for the caller to pass on.
"""

import dataclasses
import datetime
import json
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from ppl_models.data import dates
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import label_key, spelling_key, usual_spellings
from ppl_models.data.tokenizing import normalize
from ppl_models.data.validation import is_missing
from ppl_models.errors import Argument, InputError, Message

# A number has no leading zero, because codes such as 007 are names. For the same reason an
# exponent needs its sign, which programs write: 1e-05 is a number, and 1E5 is a code. More than 19
# digits would not fit in an integer.
NUMBER = re.compile(r"[-+]?(?!0\d)(\d{1,19}(\.\d*)?|\.\d+)([eE][-+]\d\d?)?", re.ASCII)
_NUMBER_WITH_MARKS = re.compile(r"[-+]?(\d+,\d+|\d{1,3}([,. '’]\d{3})+([.,]\d+)?)")

# Programs write these where a number or a date is missing or infinite. Among names they are names:
# NA is North America.
_GAP_MARK = re.compile(
    r"(?i)n/?a|<na>|nan|nat|null|none|\\n|n\.d\.|#[a-z/0]+[!?]?|[-–—.?]|--|[-+]?inf(inity)?"
    r"|0000-00-00( 00:00:00)?"
)

# With more distinct numbers than this, a column that also has words is probably not meant as names.
MAX_NUMBERS_AMONG_NAMES = 20
# A column is searched for dates only if some of this many of its first values are dates.
_VALUES_TRIED_AS_DATES = 50

SECONDS_IN_A_DAY = 86_400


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


def table_of(corpus: Corpus) -> pd.DataFrame:
    """The corpus's metadata, with its labels as a further column called "label"."""
    if corpus.classes and "label" not in corpus.metadata:
        labels = pd.Series(corpus.labels, index=corpus.ids, dtype=object)
        table = corpus.metadata.assign(label=labels)
        table.attrs["has_labels"] = True  # pandas passes this on to each column.
        return table
    return corpus.metadata


def find(table: pd.DataFrame, name: object, purpose: str) -> pd.Series:
    """The column with this name, or else the only one that is spelled nearly so.

    `purpose` says in the error what the column was wanted for, such as "to group by".
    """
    matches = [column for column in table.columns if column == name]
    if not matches:
        matches = [column for column in table.columns if spelling_key(column) == spelling_key(name)]
    if len(matches) != 1:
        raise InputError(f"there is no column {name!r} {purpose}; there are {list(table)}")
    return table[matches[0]]


def is_blank(values: pd.Series) -> np.ndarray:
    """Whether each cell is missing, or is text with nothing but spaces in it."""
    if types.is_numeric_dtype(values):
        return values.isna().to_numpy()
    return np.array([is_missing(value) or not str(value).strip() for value in values], bool)


def read(cells: pd.Series) -> tuple[Column, np.ndarray]:
    """Type the cells that have a value, and say which cells are gaps.

    A blank cell is a gap. Among numbers or dates, so are infinity and marks such as NA.
    """
    is_gap = is_blank(cells)
    if types.is_string_dtype(cells.dtype):  # This is also true of a column of any objects.
        is_mark = is_gap_mark(cells) & ~is_gap
        if is_mark.any() and not (is_gap | is_mark).all():
            column = typed(cells[~is_gap & ~is_mark])
            if kind_of(column.values) != "category" or column.doubt:
                return column, is_gap | is_mark
    elif types.is_float_dtype(cells):
        is_gap = is_gap | np.isinf(cells.to_numpy(float, na_value=np.nan))
    return typed(cells[~is_gap]), is_gap


def is_gap_mark(cells: pd.Series) -> np.ndarray:
    """Whether each cell has a mark, such as NA, that would be a gap among numbers or dates."""
    codes, texts = _distinct_texts(cells)
    return np.array([bool(_GAP_MARK.fullmatch(text)) for text in texts], bool)[codes]


def typed(cells: pd.Series) -> Column:
    """Give numbers and dates pandas's own types. Dates keep their local time, whatever the zone.

    No cell may be blank. A column of anything else is a column of names.
    """
    values = cells.infer_objects()
    kind = types.infer_dtype(values)
    if values.empty:
        return Column(values)
    if kind in ("date", "datetime", "datetime64"):
        return Column(pd.to_datetime(values.map(lambda day: pd.Timestamp(day).tz_localize(None))))
    if kind in ("integer", "floating", "decimal", "mixed-integer-float"):
        numbers = pd.to_numeric(values)
        have_eight_digits = numbers.between(10_000_000, 99_999_999).all()  # as 20240331 has
        if have_eight_digits and kind_of((as_dates := _from_text(numbers)).values) == "date":
            return as_dates
        return Column(numbers, note=_note_if_they_may_be_dates(numbers))
    # Cells of several types, such as numbers of which some are in quotes, are all read as text.
    if kind in ("string", "mixed", "mixed-integer"):
        return _from_text(values)
    return Column(values)


def _from_text(cells: pd.Series) -> Column:
    """Type a column by how its cells are spelled."""
    codes, texts = _distinct_texts(cells)
    column = _read_texts(list(map(normalize, texts)), cells.name)
    if kind_of(column.values) == "category":
        column = _as_names(texts, np.bincount(codes), column.doubt)
    elif column.date_order and _may_be_swapped(cells):
        note = (
            f"The column {cells.name!r} has dates as text, and other dates whose days are all 12 "
            "or less. A spreadsheet program may have converted those with day and month swapped. "
            "Check them, or read the file that was opened in it."
        )
        column = dataclasses.replace(column, note=note)
    of_cells = pd.Series(column.values.array.take(codes), cells.index, name=cells.name)
    return dataclasses.replace(column, values=of_cells)


def _may_be_swapped(cells: pd.Series) -> bool:
    """Whether some cells are dates already, and each would also be one with its parts swapped."""
    days = [cell.day for cell in cells if isinstance(cell, datetime.date)]
    return bool(days) and max(days) <= 12


def as_kind(cells: pd.Series, kind: str, date_order: str | None) -> pd.Series:
    """New cells for a column whose kind is known, with a missing value where one is not of it."""
    if types.is_datetime64_any_dtype(cells) and kind == "date":
        return typed(cells).values
    if kind_of(cells) == "number" == kind:
        return cells
    codes, spellings = _distinct_texts(cells)
    texts = list(map(normalize, spellings))
    if kind == "date":
        values = dates.Spellings(texts).reading(date_order).moments
    else:
        values = pd.Series([float(text) if NUMBER.fullmatch(text) else np.nan for text in texts])
    return pd.Series(values.array.take(codes), cells.index, name=cells.name)


def texts_of(cells: pd.Series) -> list[str]:
    """Each cell as text, without outer spaces. A whole float is written as the integer it was."""
    return [
        str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()
        for cell in cells.tolist()
    ]


def _distinct_texts(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """The position of each cell among the distinct texts of the cells, and those texts."""
    codes, texts = pd.factorize(np.array(texts_of(cells), object))
    return codes, texts.tolist()


def _read_texts(texts: list[str], name: object) -> Column:
    """Read the distinct texts of a column as numbers or dates if they all are, in one way only."""
    numbers = [text for text in texts if NUMBER.fullmatch(text)]
    are_all_numbers = len(numbers) == len(texts)
    may_be_dates = not are_all_numbers or all(len(text) == 8 and text.isdigit() for text in texts)
    as_dates = _read_dates(texts, name) if may_be_dates else None
    if as_dates and not (are_all_numbers and as_dates.doubt):
        return as_dates

    if are_all_numbers:
        values = pd.to_numeric(pd.Series(texts, dtype=object))
        if kind_of(values) != "number":  # No type of integer holds them all, so they are ids.
            return Column(values)
        # Only fractions count here, since pandas itself writes 2 as 2.0 in a column with gaps.
        twins = values[values.duplicated(keep=False) & (values != values.round())].sort_values()
        if twins.empty:
            return Column(values, note=_note_if_they_may_be_dates(values.rename(name)))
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


def _note_if_they_may_be_dates(numbers: pd.Series) -> str | None:
    form = dates.likely_format_of(numbers.to_numpy(float))
    if form is None:
        return None
    number = texts_of(numbers.iloc[:1])[0]
    day = dates.in_format([number], form)[0]
    return Message(
        f"The values of {numbers.name!r} were taken for numbers. If they are dates, so that "
        f"{number} is {day.day} {day:%B %Y}, read the table with ",
        dates_option(numbers.name, form),
        ".",
    )


def _as_names(texts: list[str], uses: np.ndarray, doubt: Message | None) -> Column:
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


def kind_of(values: pd.Series) -> str:
    """Whether a column that has been typed is of the kind "number", "date" or "category"."""
    if types.is_datetime64_any_dtype(values):
        return "date"
    if types.is_numeric_dtype(values) and not types.is_bool_dtype(values):
        return "number"
    return "category"


def as_numbers(values: pd.Series) -> np.ndarray:
    """A typed column of numbers or dates as floats. A date is its year with a fraction."""
    if kind_of(values) == "number":
        return values.to_numpy(float)
    days_gone = values.dt.day_of_year - 1 + (values - values.dt.normalize()) / pd.Timedelta(days=1)
    return (values.dt.year + days_gone / (365 + values.dt.is_leap_year)).to_numpy(float)


def number_name(number: float) -> str:
    """A number as people write it: 1990 rather than 1990.0, and 0.3 rather than 0.30000000004."""
    return f"{number + 0.0:.15g}"  # Adding zero turns -0.0 into 0.0.


def short_number(number: float) -> str:
    """A number for a label: with three decimals, or three digits if it is under 0.1."""
    return number_name(round(number, 3)) if abs(number) >= 0.1 else f"{number + 0.0:.3g}"


def as_dates(years: Iterable[float]) -> pd.DatetimeIndex:
    """The moments that years with fractions stand for, to the nearest second."""
    moments = []
    for year in years:
        new_year = pd.Timestamp(year=int(year), month=1, day=1).as_unit("s")
        seconds = round(year % 1 * (365 + new_year.is_leap_year) * SECONDS_IN_A_DAY)
        moments.append(new_year + np.timedelta64(seconds, "s"))
    return pd.DatetimeIndex(moments)
