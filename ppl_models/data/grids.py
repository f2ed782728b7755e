"""From rows of cells, as in a CSV file or a sheet, to a table with a header."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ppl_models.data.labels import spelling_key
from ppl_models.errors import InputError

HEADER_WITHIN = 30  # filled rows

Parsed = tuple[pd.DataFrame, list[str]]  # a table, and notes on how it was read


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


def as_frame(rows: Sequence[Row], wanted: Sequence[object], origin: str) -> Parsed:
    """The rows under the header, and notes on what was skipped or filled in."""
    if not rows:
        return pd.DataFrame(), []
    start = find_header(rows, wanted)
    if start is None:  # the likeliest header, for the message that lists the columns
        start = next((i for i, row in enumerate(rows[:3]) if width(row) > 1), 0)
    header, body = rows[start].cells, rows[start + 1 :]
    size = len(header)
    for line, cells, _ in body:
        if any(map(is_filled, cells[size:])):
            raise InputError(
                f"{origin}, line {line} has {len(cells)} cells but the header has {size} "
                f"({header!r:.300}). Put quotes around cells that contain the separator."
            )
    notes = [f"rows skipped above the header: {start}"] if start else []
    named = max(i for i, name in enumerate(header) if is_filled(name)) + 1
    if short := [row.line for row in body if len(row.cells) < named]:
        notes.append(
            f"rows with cells missing at the end: {len(short):,}, first on line {short[0]}"
        )
    frame = pd.DataFrame(
        [[*row.cells[:size], *[""] * (size - len(row.cells))] for row in body],
        columns=["" if name is None else str(name) for name in header],
        dtype=object,
    )
    in_use = [
        is_filled(name) or any(map(is_filled, frame.iloc[:, i])) for i, name in enumerate(header)
    ]
    return frame.loc[:, in_use], notes
