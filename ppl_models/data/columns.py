"""Finding a column of the metadata, and telling whether it holds numbers, dates or names.

Files give only text. Groups and formulas both take a column's type from here, so they agree.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.api import types

from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import spelling_key
from ppl_models.data.validation import is_missing
from ppl_models.errors import InputError

# A number has no leading zero, because codes such as 007 are names. For the same reason an
# exponent needs its sign, which programs write: 1e-05 is a number, and 1E5 is a code.
NUMBER = re.compile(r"[-+]?(?!0\d)(\d{1,15}\.?\d*|\.\d+)([eE][-+]\d\d?)?")
# A date begins with its year, because with the day or the month first it would be ambiguous.
DATE = re.compile(r"\d{4}([-/])\d\d?(\1\d\d?([ T]\d.*)?)?")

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


def typed(values: pd.Series) -> pd.Series:
    """Give numbers and dates pandas's own types. Dates keep their local time, whatever the zone.

    No cell may be blank. A column of anything else stays a column of names.
    """
    values = values.infer_objects()
    kind = types.infer_dtype(values)
    if kind == "string":
        return _parse_text(values.astype(str).str.strip())
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(values.map(lambda moment: pd.Timestamp(moment).tz_localize(None)))
    if kind in ("decimal", "mixed-integer-float"):
        return pd.to_numeric(values)
    return values


def _parse_text(texts: pd.Series) -> pd.Series:
    """Read a column as numbers or as dates if every cell looks so."""
    # `texts.str.fullmatch` will not do: pandas 3.0 hands the patterns to Arrow, which refuses them.
    if all(NUMBER.fullmatch(text) for text in texts.unique()):
        return pd.to_numeric(texts)
    if all(DATE.fullmatch(text) for text in texts.unique()):
        without_time = texts.str.split("[ T]").str[0]
        dates = pd.to_datetime(without_time, format="mixed", errors="coerce")
        if dates.notna().all():
            return dates
    return texts


def kind_of(values: pd.Series) -> str:
    """Whether a column that `typed` returned is of the kind "number", "date" or "category"."""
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
