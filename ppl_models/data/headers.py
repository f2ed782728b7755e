"""Finding the header among the rows of a CSV file or a sheet, and making a table of them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ppl_models.data.labels import spelling_key
from ppl_models.errors import Argument, InputError, warn

# The header is looked for among this many filled rows.
HEADER_SEARCH_ROWS = 30
# A cell of this length or more is not worth comparing with the name of a column.
_MAX_NAME_CHARACTERS = 999
# Qualtrics and SurveyMonkey, in that order, write such a cell in their last row of headings.
_SURVEY_HEADING = re.compile(r'\{"ImportId":.*|Open-Ended Response')

# Every parser returns a table, and notes on how it was read.
Parsed = tuple[pd.DataFrame, list[str]]


class Layout(NamedTuple):
    """What the user has said about a table before it is read."""

    text_columns: Sequence[object] = ("text",)
    """The names of the columns of texts. The header is recognized by them."""
    has_header: bool = True
    sheet: str | int | None = None


class Row(NamedTuple):
    """The cells of one row, and where it is in its file."""

    line: int
    """The line on which it begins, counted from 1."""
    cells: Sequence[object]
    after_blank: bool = False
    """Whether a blank row comes just before it."""


def is_filled(cell: object) -> bool:
    """Whether a cell holds anything but white space."""
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def n_filled(row: Row) -> int:
    """The number of filled cells in a row."""
    return sum(map(is_filled, row.cells))


def find_header(rows: Sequence[Row], text_names: Sequence[object]) -> int | None:
    """The position of the header, or None if no row names a text column.

    The header is the first row that names one. The exception is a title of one cell, such as
    "Text", that stands apart above a wider table with a header of its own.
    """
    rows = rows[:HEADER_SEARCH_ROWS]
    first = first_row_naming(rows, text_names)
    if first is None or n_filled(rows[first]) > 1:
        return first
    wider = next((i for i in range(first, len(rows)) if n_filled(rows[i]) > 1), None)
    if wider is None or not _begins_a_table(rows[wider:], text_names):
        return first
    # A title is set off by a blank line, or padded with empty cells by a spreadsheet program.
    is_title = rows[wider].after_blank or len(rows[first].cells) > 1
    return wider if is_title else first


def first_row_naming(rows: Sequence[Row], text_names: Sequence[object]) -> int | None:
    """The position of the first row that names a text column and has only titles above it.

    Without the second condition, a cell of data that says "text" would be taken for the header.
    """
    widest_above = 0
    for position, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        is_under_titles = n_filled(row) > widest_above or row.after_blank or widest_above == 1
        if is_under_titles and _positions_of_names(row, text_names):
            return position
        widest_above = max(widest_above, n_filled(row))
    return None


def _positions_of_names(row: Row, names: Sequence[object]) -> list[int]:
    """The positions of the cells that hold one of the names, in any spelling."""
    keys = {spelling_key(name) for name in names}
    return [
        position
        for position, cell in enumerate(row.cells)
        if is_filled(cell) and len(str(cell)) < _MAX_NAME_CHARACTERS and spelling_key(cell) in keys
    ]


def _begins_a_table(rows: Sequence[Row], text_names: Sequence[object]) -> bool:
    """Whether the first row names a text column, and rows of as many cells follow it."""
    header, *body = rows
    if not body or any(len(row.cells) != len(header.cells) for row in body):
        return False
    return bool(_positions_of_names(header, text_names)) and not _looks_like_data(header)


def _looks_like_data(row: Row) -> bool:
    """Whether a row has a filled first cell and a number, such as an id. Headings seldom do."""
    return is_filled(row.cells[0]) and any(str(cell).isdigit() for cell in row.cells)


def table_from_rows(rows: Sequence[Row], layout: Layout, origin: str) -> Parsed:
    """The table of the rows under the header, and notes on what was skipped or filled in.

    Every guess that leaves out a cell, or moves one to another column, gives a warning.
    """
    if not rows:
        return pd.DataFrame(), []
    if not layout.has_header:
        return _table_without_header(rows, origin), []

    notes = []
    start = find_header(rows, layout.text_columns)
    if start is None:
        # The likeliest header is taken, so that the caller's error can list the columns.
        start = next((i for i, row in enumerate(rows[:3]) if n_filled(row) > 1), 0)
    elif start > 0:
        _warn_of_titles(rows[:start], rows[start], origin)
        notes.append(f"rows skipped above the header: {start}")
    header = rows[start].cells
    body = rows[start + 1 :]

    n_headings = _count_survey_headings(body)
    if n_headings and len(header) == 1:  # A survey's export would have several columns.
        notes.append(f"rows that look like a survey's headings, kept as documents: {n_headings}")
    elif n_headings:
        _warn_of_survey_headings(body[:n_headings], origin)
        body = body[n_headings:]
        notes.append(f"further header rows skipped: {n_headings}")

    if _begin_with_row_numbers(body, len(header)):
        _warn_of_row_numbers(header, body[0], origin)
        header = ["row", *header]
        notes.append("each row begins with a number of its own")

    _require_no_extra_cells(header, body, origin)
    _warn_of_rows_without_text(_positions_of_names(rows[start], layout.text_columns), body, origin)
    last_named = max(i for i, name in enumerate(header) if is_filled(name))
    notes += _notes_on_short_rows(body, last_named + 1)
    return _table_with_header(header, body), notes


def _table_without_header(rows: Sequence[Row], origin: str) -> pd.DataFrame:
    """A table as wide as the longest row, whose columns are numbered from 0."""
    n_columns = max(len(row.cells) for row in rows)
    # Short rows earn a warning here, since no header tells whether they or the long ones are right.
    for note in _notes_on_short_rows(rows, n_columns):
        warn(f"{origin} has {note}. Check the separators.")
    return pd.DataFrame(_padded(rows, n_columns), dtype=object)


def _table_with_header(header: Sequence[object], body: Sequence[Row]) -> pd.DataFrame:
    """A table of the columns that have a name or a filled cell."""
    names = ["" if name is None else str(name) for name in header]
    frame = pd.DataFrame(_padded(body, len(header)), columns=names, dtype=object)
    in_use = [
        is_filled(name) or any(map(is_filled, frame.iloc[:, i])) for i, name in enumerate(header)
    ]
    return frame.loc[:, in_use]


def _padded(rows: Sequence[Row], n_columns: int) -> list[list[object]]:
    """Each row's cells, cut or padded with empty cells to the same length."""
    return [[*row.cells[:n_columns], *[""] * (n_columns - len(row.cells))] for row in rows]


def _count_survey_headings(body: Sequence[Row]) -> int:
    """How many more rows of headings a survey's export has under its first: 0, 1 or 2."""
    for count, row in enumerate(body[:2], start=1):
        has_heading = any(_SURVEY_HEADING.fullmatch(str(cell)) for cell in row.cells)
        if has_heading and not _looks_like_data(row):
            return count
    return 0


def _begin_with_row_numbers(body: Sequence[Row], n_names: int) -> bool:
    """Whether each row begins with a number of its own that has no name in the header.

    R writes tables that way.
    """
    if not all(len(row.cells) == n_names + 1 and str(row.cells[0]).isdigit() for row in body):
        return False
    are_distinct = len({row.cells[0] for row in body}) == len(body)
    return are_distinct and any(is_filled(row.cells[-1]) for row in body)


def _notes_on_short_rows(rows: Sequence[Row], n_columns: int) -> list[str]:
    lines = [row.line for row in rows if len(row.cells) < n_columns]
    if not lines:
        return []
    return [f"rows with cells missing at the end: {len(lines):,}, first on line {lines[0]}"]


def _require_no_extra_cells(header: Sequence[object], body: Sequence[Row], origin: str) -> None:
    for row in body:
        if any(map(is_filled, row.cells[len(header) :])):
            raise InputError(
                f"{origin}, line {row.line} has {len(row.cells)} cells but the header has "
                f"{len(header)} ({header!r:.300}). Put double quotes, not single ones, around "
                "cells that contain the separator. If each row begins with its name, name that "
                "column too."
            )


def _preview(row: Row) -> str:
    """The first filled cells of a row, for a message."""
    filled = [cell for cell in row.cells if is_filled(cell)]
    return f"{filled!r:.80}"


def _warn_of_titles(titles: Sequence[Row], header: Row, origin: str) -> None:
    warn(
        f"{origin}: line {header.line} was taken for the header, and what stands above it was "
        f"skipped as a title, beginning with {_preview(titles[0])}. If those rows are documents, "
        "begin the file with a row that names its columns, or pass ",
        Argument("header=False"),
        ".",
    )


def _warn_of_survey_headings(skipped: Sequence[Row], origin: str) -> None:
    warn(
        f"{origin}: the rows down to line {skipped[-1].line} look like a survey's further "
        f"headings, and were skipped, beginning with {_preview(skipped[0])}. If they are "
        "documents, move them to the end of the table."
    )


def _warn_of_row_numbers(header: Sequence[object], first: Row, origin: str) -> None:
    warn(
        f"{origin}: every row has one cell more than the header and begins with a number, so that "
        f"was taken for the row's name, as R writes it. The column {header[-1]!r} then begins with "
        f"{first.cells[-1]!r:.60}. If that is only the end of a text, put double quotes around "
        "cells that contain the separator."
    )


def _warn_of_rows_without_text(text_positions: list[int], body: Sequence[Row], origin: str) -> None:
    """Warn of rows that end before any text column, since their words land in other columns."""
    first_text = min(text_positions, default=0)
    short = [row for row in body if len(row.cells) <= first_text]
    if short:
        warn(
            f"{origin} has rows that end before the text column, and so have no text: "
            f"{len(short):,}, first on line {short[0].line}, which has {_preview(short[0])}. If "
            "that is the rest of a text, put double quotes around cells that contain a line break."
        )
