"""Excel workbooks."""

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_models.data.grids import Row, as_frame, find_header, is_filled
from ppl_models.errors import InputError, warn


def parse_workbook(
    data: bytes, path: Path, wanted: Sequence[Any]
) -> tuple[pd.DataFrame, list[str]]:
    """The one sheet that has the wanted column."""
    book = _open(data, path, data_only=False)
    formulas = [
        (sheet.title, cell.coordinate)
        for sheet in book.worksheets
        for cell in _cells(sheet)
        if cell.data_type == "f"
    ]
    if formulas:
        book = _open(data, path, data_only=True)
        if all(book[title][place].value is None for title, place in formulas):
            warn(
                f"The formulas in {path}, such as {formulas[0][1]}, have no stored results and "
                "were read as empty. Open the workbook in a spreadsheet program and save it."
            )
    sheets = {sheet.title: rows for sheet in book.worksheets if (rows := _rows(sheet))}
    if len(sheets) <= 1:
        return as_frame(next(iter(sheets.values()), []), wanted, str(path))
    fitting = [title for title, rows in sheets.items() if find_header(rows, wanted) is not None]
    if len(fitting) != 1:
        found = "; ".join(
            f"{title!r} has {list(as_frame(rows, wanted, title)[0].columns)!r:.200}"
            for title, rows in sheets.items()
        )
        advice = "Keep one of them to a file" if fitting else "Name the right one with text="
        raise InputError(
            f"{path} has {len(fitting) or 'no'} sheets with the column {wanted[0]!r}: {found}. "
            f"{advice}."
        )
    frame, notes = as_frame(sheets[fitting[0]], wanted, str(path))
    return frame, [f"sheet read: {fitting[0]!r}, of {len(sheets)}", *notes]


def _open(data: bytes, path: Path, *, data_only: bool) -> Any:
    import openpyxl  # slow to import

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about styles, which do not matter here
            return openpyxl.load_workbook(io.BytesIO(data), data_only=data_only)
    except Exception as error:  # damage surfaces as errors of zip, XML or any built-in kind
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). It may be empty, damaged, "
            "protected by a password or in another format. Save it again as xlsx or CSV."
        ) from error


def _cells(sheet: Any) -> list[Any]:
    # iter_rows would create every cell up to the last formatted one, which can be billions.
    return [cell for cell in sheet._cells.values() if is_filled(cell.value)]


def _rows(sheet: Any) -> list[Row]:
    grid: defaultdict[int, dict[int, Any]] = defaultdict(dict)
    for cell in _cells(sheet):
        grid[cell.row][cell.column] = _as_shown(cell)
    for merged in sheet.merged_cells.ranges:  # a label merged down several rows is on each
        value = grid.get(merged.min_row, {}).get(merged.min_col)
        if value is not None and merged.min_col == merged.max_col:
            for line in range(merged.min_row, merged.max_row + 1):
                if line in grid:
                    grid[line][merged.min_col] = value
    columns = sorted({column for cells in grid.values() for column in cells})
    return [
        Row(line, [grid[line].get(column) for column in columns], line - 1 not in grid)
        for line in sorted(grid)
    ]


def _as_shown(cell: Any) -> Any:
    if isinstance(cell.value, str):  # Excel writes a carriage return as _x000D_
        return re.sub(r"_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), cell.value)
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value
