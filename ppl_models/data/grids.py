"""From rows of cells, as in a CSV file or a sheet, to a table with a header."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ppl_models.data.labels import spelling_key
from ppl_models.errors import Argument, InputError, warn

HEADER_WITHIN = 30  # filled rows
LONGEST_NAME = 999  # characters; longer cells are not worth comparing with a column's name
_LAST_HEADER_ROW = re.compile(r'\{"ImportId":.*|Open-Ended Response')  # Qualtrics, SurveyMonkey

Parsed = tuple[pd.DataFrame, list[str]]  # a table, and notes on how it was read


class Layout(NamedTuple):
    """What is known of a table before it is read."""

    text: Sequence[object] = ("text",)  # the columns by which its header is recognized
    header: bool = True
    sheet: str | int | None = None


class Row(NamedTuple):
    line: int
    cells: Sequence[object]
    after_blank: bool = False


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def width(row: Row) -> int:
    return sum(map(is_filled, row.cells))


def first_naming_row(rows: Sequence[Row], wanted: Sequence[object]) -> int | None:
    """The position of the first row that names a wanted column, with only titles above it."""
    widest_above = 0
    for position, row in enumerate(rows[:HEADER_WITHIN]):
        # Otherwise a cell of data that happens to say "text" would be taken for the header.
        under_titles = width(row) > widest_above or row.after_blank or widest_above == 1
        if under_titles and _columns_named(row, wanted):
            return position
        widest_above = max(widest_above, width(row))
    return None


def find_header(rows: Sequence[Row], wanted: Sequence[object]) -> int | None:
    """The position of the header: that row, unless it is one word over a whole wider table."""
    rows = rows[:HEADER_WITHIN]
    first = first_naming_row(rows, wanted)
    if first is None or width(rows[first]) > 1:
        return first
    wider = next((i for i in range(first, len(rows)) if width(rows[i]) > 1), None)
    if wider is None or not _begins_a_table(rows[wider:], wanted):
        return first
    # A title is set off by a blank line, or filled up with empty cells by a spreadsheet program.
    is_title = rows[wider].after_blank or len(rows[first].cells) > 1
    return wider if is_title else first


def _columns_named(row: Row, wanted: Sequence[object]) -> list[int]:
    """The positions of the cells that name a wanted column."""
    keys = {spelling_key(name) for name in wanted}
    return [
        position
        for position, cell in enumerate(row.cells)
        if is_filled(cell) and len(str(cell)) < LONGEST_NAME and spelling_key(cell) in keys
    ]


def _begins_a_table(rows: Sequence[Row], wanted: Sequence[object]) -> bool:
    """Whether the first row names a wanted column, and rows of as many cells follow it."""
    header, *body = rows
    is_regular = bool(body) and all(len(row.cells) == len(header.cells) for row in body)
    return is_regular and bool(_columns_named(header, wanted)) and not _looks_like_data(header)


def _looks_like_data(row: Row) -> bool:
    """Whether a row has a number in it, such as an id, and a first cell. Headings seldom do."""
    return is_filled(row.cells[0]) and any(str(cell).isdigit() for cell in row.cells)


def as_frame(rows: Sequence[Row], layout: Layout, origin: str) -> Parsed:
    """The rows under the header, and notes on what was skipped or filled in.

    Every guess that leaves out a cell, or moves one to another column, gives a warning.
    """
    if not rows:
        return pd.DataFrame(), []
    if not layout.header:
        size = max(len(row.cells) for row in rows)
        for note in _of_short_rows(rows, size):  # with no header, nothing tells which are right
            warn(f"{origin} has {note}. Check the separators.")
        return pd.DataFrame(_padded(rows, size), dtype=object), []
    start, notes = find_header(rows, layout.text), []
    if start is None:  # the likeliest header, for the message that lists the columns
        start = next((i for i, row in enumerate(rows[:3]) if width(row) > 1), 0)
    elif start:
        _warn_of_titles(rows[:start], rows[start], origin)
        notes.append(f"rows skipped above the header: {start}")
    header, body = rows[start].cells, rows[start + 1 :]
    headings = _survey_header_rows(body)
    if headings and len(header) == 1:  # a survey's export has several columns
        notes.append(f"rows that look like a survey's headings, kept as documents: {headings}")
    elif headings:
        _warn_of_survey_rows(body[:headings], origin)
        body = body[headings:]
        notes.append(f"further header rows skipped: {headings}")
    if _are_numbered(body, len(header) + 1):
        _warn_of_row_numbers(header, body[0], origin)
        header = ["row", *header]
        notes.append("each row begins with a number of its own")
    _require_no_extra_cells(header, body, origin)
    _warn_of_rows_without_text(_columns_named(rows[start], layout.text), body, origin)
    notes += _of_short_rows(body, max(i for i, name in enumerate(header) if is_filled(name)) + 1)
    frame = pd.DataFrame(
        _padded(body, len(header)),
        columns=["" if name is None else str(name) for name in header],
        dtype=object,
    )
    in_use = [
        is_filled(name) or any(map(is_filled, frame.iloc[:, i])) for i, name in enumerate(header)
    ]
    return frame.loc[:, in_use], notes


def _shown(row: Row) -> str:
    return f"{[cell for cell in row.cells if is_filled(cell)]!r:.80}"


def _warn_of_titles(titles: Sequence[Row], header: Row, origin: str) -> None:
    warn(
        f"{origin}: line {header.line} was taken for the header, and what stands above it was "
        f"skipped as a title, beginning with {_shown(titles[0])}. If those rows are documents, "
        "begin the file with a row that names its columns, or pass ",
        Argument("header=False"),
        ".",
    )


def _survey_header_rows(body: Sequence[Row]) -> int:
    """How many more rows of headings a survey's export has under its first."""
    for count, row in enumerate(body[:2], start=1):
        has_mark = any(_LAST_HEADER_ROW.fullmatch(str(cell)) for cell in row.cells)
        if has_mark and not _looks_like_data(row):
            return count
    return 0


def _warn_of_survey_rows(skipped: Sequence[Row], origin: str) -> None:
    warn(
        f"{origin}: the rows down to line {skipped[-1].line} look like a survey's further "
        f"headings, and were skipped, beginning with {_shown(skipped[0])}. If they are documents, "
        "move them to the end of the table."
    )


def _warn_of_row_numbers(header: Sequence[object], first: Row, origin: str) -> None:
    warn(
        f"{origin}: every row has one cell more than the header and begins with a number, so that "
        f"was taken for the row's name, as R writes it. The column {header[-1]!r} then begins with "
        f"{first.cells[-1]!r:.60}. If that is only the end of a text, put double quotes around "
        "cells that contain the separator."
    )


def _require_no_extra_cells(header: Sequence[object], body: Sequence[Row], origin: str) -> None:
    for line, cells, _ in body:
        if any(map(is_filled, cells[len(header) :])):
            raise InputError(
                f"{origin}, line {line} has {len(cells)} cells but the header has {len(header)} "
                f"({header!r:.300}). Put double quotes, not single ones, around cells that "
                "contain the separator. If each row begins with its name, name that column too."
            )


def _warn_of_rows_without_text(text_columns: list[int], body: Sequence[Row], origin: str) -> None:
    """Warn of rows that end before any text column, since their words land in other columns."""
    first_text = min(text_columns, default=0)
    if short := [row for row in body if len(row.cells) <= first_text]:
        warn(
            f"{origin} has rows that end before the text column, and so have no text: "
            f"{len(short):,}, first on line {short[0].line}, which has {_shown(short[0])}. If that "
            "is the rest of a text, put double quotes around cells that contain a line break."
        )


def _padded(rows: Sequence[Row], size: int) -> list[list[object]]:
    return [[*row.cells[:size], *[""] * (size - len(row.cells))] for row in rows]


def _are_numbered(body: Sequence[Row], size: int) -> bool:
    """R writes the rows' names first, with no cell in the header above them."""
    if not all(len(row.cells) == size and str(row.cells[0]).isdigit() for row in body):
        return False
    distinct = len({row.cells[0] for row in body}) == len(body)
    return distinct and any(is_filled(row.cells[-1]) for row in body)


def _of_short_rows(rows: Sequence[Row], size: int) -> list[str]:
    if not (short := [row.line for row in rows if len(row.cells) < size]):
        return []
    return [f"rows with cells missing at the end: {len(short):,}, first on line {short[0]}"]
