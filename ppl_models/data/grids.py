"""From rows of cells, as in a CSV file or a sheet, to a table with a header."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ppl_models.data.labels import spelling_key
from ppl_models.errors import InputError, warn

HEADER_WITHIN = 30  # filled rows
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


def find_header(rows: Sequence[Row], wanted: Sequence[object]) -> int | None:
    """The position of the row that names a wanted column, with only titles above it."""
    keys = {spelling_key(name) for name in wanted}
    found, widest_above = None, 0
    for position, row in enumerate(rows[:HEADER_WITHIN]):
        # Otherwise a cell of data that happens to say "text" would be taken for the header.
        under_titles = width(row) > widest_above or (
            found is None and (row.after_blank or widest_above == 1)
        )
        names = {
            spelling_key(cell) for cell in row.cells if is_filled(cell) and len(str(cell)) < 999
        }
        if under_titles and keys & names and (found is None or width(rows[found]) == 1):
            found = position
        widest_above = max(widest_above, width(row))
    return found


def as_frame(rows: Sequence[Row], layout: Layout, origin: str) -> Parsed:
    """The rows under the header, and notes on what was skipped or filled in."""
    if not rows:
        return pd.DataFrame(), []
    if not layout.header:
        size = max(len(row.cells) for row in rows)
        for note in _of_short_rows(rows, size):  # with no header, nothing tells which are right
            warn(f"{origin} has {note}. Check the separators.")
        return pd.DataFrame(_padded(rows, size), dtype=object), []
    start = find_header(rows, layout.text)
    if start is None:  # the likeliest header, for the message that lists the columns
        start = next((i for i, row in enumerate(rows[:3]) if width(row) > 1), 0)
    header, body = rows[start].cells, rows[start + 1 :]
    notes = [f"rows skipped above the header: {start}"] if start else []
    for n, row in enumerate(body[:2], start=1):
        if any(_LAST_HEADER_ROW.fullmatch(str(cell)) for cell in row.cells):
            body, notes = rows[start + 1 + n :], [*notes, f"further header rows skipped: {n}"]
    if _are_numbered(body, len(header) + 1):
        header, notes = ["row", *header], [*notes, "each row begins with a number of its own"]
    size = len(header)
    for line, cells, _ in body:
        if any(map(is_filled, cells[size:])):
            raise InputError(
                f"{origin}, line {line} has {len(cells)} cells but the header has {size} "
                f"({header!r:.300}). Put double quotes, not single ones, around cells that "
                "contain the separator. If each row begins with its name, name that column too."
            )
    notes += _of_short_rows(body, max(i for i, name in enumerate(header) if is_filled(name)) + 1)
    frame = pd.DataFrame(
        _padded(body, size),
        columns=["" if name is None else str(name) for name in header],
        dtype=object,
    )
    in_use = [
        is_filled(name) or any(map(is_filled, frame.iloc[:, i])) for i, name in enumerate(header)
    ]
    return frame.loc[:, in_use], notes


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
