"""Giving the metadata's cells their types for an exported sheet."""

import pandas as pd

from ppl_models.data import columns, dates
from ppl_models.data.column_types import Column


def for_sheet(table: pd.DataFrame) -> pd.DataFrame:
    """The metadata with its numbers and dates typed, so that a spreadsheet sorts them rightly.

    A column stays as it was typed if that says more than its values would, as "3.10", "2023-03"
    and a time zone do. So does every cell that is a gap.
    """
    table = table.copy()
    for position, (_, cells) in enumerate(list(table.items())):
        if not _has_only_short_texts(cells):
            continue
        column, is_gap = columns.read(cells)
        if _loses_nothing(column, cells[~is_gap]):
            typed = cells.to_numpy(object, copy=True)
            typed[~is_gap] = _as_cells(column.values)
            table.isetitem(position, pd.Series(typed, cells.index, object))
    return table


def _has_only_short_texts(cells: pd.Series) -> bool:
    """Whether a column has text, and none that is too long to be a number or a date."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    return bool(texts) and max(map(len, texts)) <= dates.MAX_CHARACTERS


def _loses_nothing(column: Column, cells: pd.Series) -> bool:
    """Whether a column's numbers or dates lose nothing of what was typed in its cells."""
    kind = columns.kind_of(column.values)
    if kind == "number":
        typed = [text.removesuffix(".0") for text in columns.texts_of(cells)]
        return typed == columns.texts_of(column.values)
    return kind == "date" and column.period == "D" and not column.has_zones


def _as_cells(values: pd.Series) -> list[object]:
    """Python's own numbers and dates. Dates that are all at midnight are written without a time."""
    if columns.kind_of(values) == "date" and values.equals(values.dt.normalize()):
        return list(values.dt.date)
    return list(values.tolist())
