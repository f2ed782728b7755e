"""The columns of a table that become a corpus's metadata, and the options for reading them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ppl_models.data import columns, dates
from ppl_models.data.column_types import NUMBER, dates_option
from ppl_models.data.validation import is_integer, without_surrogates
from ppl_models.errors import Argument, InputError

# Each entry has the name of a column, and the format of its dates.
DateFormats = tuple[tuple[str | int, str], ...]


def other_columns(frame: pd.DataFrame, used: list[object]) -> pd.DataFrame:
    """The columns that were not used. A blank or repeated name gets the column's number added."""
    is_repeated = frame.columns.duplicated()
    names = list(frame.columns)
    for i, name in enumerate(frame.columns):
        if is_repeated[i] or not str(name).strip():
            names[i] = f"{name} column {i + 1}".strip()
    is_unused = [column not in used for column in frame.columns]
    others = frame.set_axis(names, axis=1).loc[:, is_unused].copy()
    for name in others.columns[others.dtypes == "object"]:
        others[name] = pd.Series(list(map(without_surrogates, others[name])), others.index, object)
    return others.infer_objects()


def checked_date_formats(option: object) -> DateFormats:
    """Check the option `dates`, and return its columns and formats."""
    if option is None:
        return ()
    if not isinstance(option, Mapping):
        raise InputError(
            Argument("dates"),
            f' must be a dict such as {{"sent": "day-first"}}, not {option!r:.60}.',
        )
    for form in option.values():
        if not dates.is_format(form):
            raise InputError(
                Argument("dates"),
                f" has the format {form!r:.60}. The formats are "
                f"{', '.join([*dates.ORDERS, *dates.COUNTS])}, and those of strptime, such as "
                "%d.%m.%Y.",
            )
    return tuple((int(k) if is_integer(k) else str(k), form) for k, form in option.items())


def with_gaps_and_dates(
    table: pd.DataFrame, marks: Sequence[str], formats: DateFormats
) -> pd.DataFrame:
    """The metadata with the options `missing` and `dates` applied to it."""
    if not any(marks) and not formats:
        return table
    table = table.copy()
    format_of = {columns.find(table, name, "of dates").name: form for name, form in formats}
    for position, (name, cells) in enumerate(list(table.items())):
        texts = np.array(columns.texts_of(cells), object)
        is_mark = pd.Index(texts).isin(marks)
        if name in format_of:
            table.isetitem(position, _as_dates(cells, texts, is_mark, format_of[name]))
        elif is_mark.any() and _must_be_gaps(set(texts[is_mark]), cells[~is_mark]):
            table.isetitem(position, cells.astype(object).where(~is_mark, None))
    return table


def _must_be_gaps(marks: set[str], other_cells: pd.Series) -> bool:
    """Whether some marks, which were perhaps meant for another column, cannot be values here.

    Among names, NA may be North America. Among numbers, 0 or -1 may be a true value.
    """
    column, _ = columns.read(other_cells)
    kind = columns.kind_of(column.values)
    if kind == "number":
        return not any(map(NUMBER.fullmatch, marks))
    return kind == "date" or column.doubt is not None


def _as_dates(cells: pd.Series, texts: np.ndarray, is_mark: np.ndarray, form: str) -> pd.Series:
    """A column's dates, with NaT in its gaps. Any other cell that is no date is an error."""
    is_gap = is_mark | columns.is_blank(cells) | columns.is_gap_mark(cells)
    # A workbook may have cells that are dates already, among those that it took for text.
    is_date = np.array([hasattr(cell, "year") for cell in cells], bool)
    moments = np.full(len(cells), np.datetime64("NaT", "us"))
    for rows, its_form in ((~is_gap & ~is_date, form), (~is_gap & is_date, "year-first")):
        if rows.any():
            moments[rows] = dates.in_format(texts[rows].tolist(), its_form)
    unread = np.flatnonzero(np.isnat(moments) & ~is_gap)
    if len(unread):
        example = texts[unread[0]][:40]
        raise InputError(
            f"{example!r}, in row {unread[0] + 1:,} of {cells.name!r}, is not a date by ",
            dates_option(cells.name, form),
            f" ({len(unread):,} such cells). Give another format, correct the cells or, if they "
            "mean that there is no date, pass ",
            Argument(f"missing={[example]!r}"),
            ".",
        )
    return pd.Series(moments, cells.index, name=cells.name)
