"""Finding a column of the metadata, and telling whether it holds numbers, dates or names.

Files give only text. Groups, formulas, plots and sheets all take a column's type from `read`, so
they agree. It gives no warning itself: what it found doubtful is for the caller to pass on.
"""

import dataclasses
import datetime
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.api import types

from ppl_models.data import dates
from ppl_models.data.column_types import (
    NUMBER,
    Column,
    as_names,
    note_if_they_may_be_dates,
    read_texts,
)
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import spelling_key
from ppl_models.data.tokenizing import normalize
from ppl_models.data.validation import is_missing
from ppl_models.errors import InputError

# Programs write these where a number or a date is missing or infinite. Among names they are names:
# NA is North America.
_GAP_MARK = re.compile(
    r"(?i)n/?a|<na>|nan|nat|null|none|\\n|n\.d\.|#n/a|#[a-z/0]+[!?]|[-–—.?]|--|[-+]?inf(inity)?"
    r"|0000-00-00( 00:00:00)?"
)

SECONDS_IN_A_DAY = 86_400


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
        return Column(numbers, note=note_if_they_may_be_dates(numbers))
    # Cells of several types, such as numbers of which some are in quotes, are all read as text.
    if kind in ("string", "mixed", "mixed-integer"):
        return _from_text(values)
    return Column(values)


def _from_text(cells: pd.Series) -> Column:
    """Type a column by how its cells are spelled."""
    codes, texts = _distinct_texts(cells)
    column = read_texts(list(map(normalize, texts)), cells.name)
    if kind_of(column.values) == "category":
        column = as_names(texts, np.bincount(codes), column.doubt)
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
