"""Excel workbooks."""

import datetime
import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook

from ppl_models.data.grids import Parsed, Row, as_frame, find_header, is_filled
from ppl_models.errors import Argument, InputError, warn

_MOST_CELLS = 100_000_000  # calamine holds a sheet's whole rectangle, and aborts if it cannot


def parse_workbook(data: bytes, path: Path, wanted: Sequence[object]) -> Parsed:
    """The one sheet that has the wanted column."""
    try:
        sheets = _sheets(data, path)
    except (InputError, Warning):
        raise
    except Exception as error:  # damage surfaces as errors of zip, XML or any built-in kind
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). It may be empty, damaged, "
            "protected by a password or in another format. Save it again as xlsx or CSV."
        ) from error
    if len(sheets) <= 1:
        return as_frame(next(iter(sheets.values()), []), wanted, str(path))
    fitting = [title for title, rows in sheets.items() if find_header(rows, wanted) is not None]
    if len(fitting) != 1:
        found = "; ".join(
            f"{title!r} has {list(as_frame(rows, wanted, title)[0].columns)!r:.200}"
            for title, rows in sheets.items()
        )
        advice = (
            ["Keep one of them to a file"]
            if fitting
            else ["Name the right one with ", Argument("text=")]
        )
        problem = f"{path} has {len(fitting) or 'no'} sheets with the column {wanted[0]!r}"
        raise InputError(f"{problem}: {found}. ", *advice, ".")
    frame, notes = as_frame(sheets[fitting[0]], wanted, str(path))
    return frame, [f"sheet read: {fitting[0]!r}, of {len(sheets)}", *notes]


def _sheets(data: bytes, path: Path) -> dict[str, list[Row]]:
    """The filled rows of each sheet. openpyxl adds what calamine hides: formats and formulas."""
    import openpyxl  # slow to import

    book, sheets, formulas = CalamineWorkbook.from_filelike(io.BytesIO(data)), {}, []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
        for styled in openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets:
            styled.reset_dimensions()  # or rows are padded out to the last formatted cell
            cells = [cell for row in styled.rows for cell in row if cell.value is not None]
            if cells and cells[-1].row * max(cell.column for cell in cells) > _MOST_CELLS:
                raise InputError(
                    f"{path}: clear the stray cells far from the table of {styled.title!r}."
                )
            sheet = book.get_sheet_by_name(styled.title)
            grid = [list(map(_as_typed, row)) for row in sheet.to_python(skip_empty_area=False)]
            for cell in cells:
                row, column = cell.row - 1, cell.column - 1
                if cell.data_type == "f":
                    stored = row < len(grid) and any(map(is_filled, grid[row][column : column + 1]))
                    formulas.append((cell.coordinate, stored))
                elif cell.data_type == "e":
                    grid[row][column] = cell.value
                elif type(cell.value) is int:
                    padded = re.fullmatch("00+", cell.number_format)
                    grid[row][column] = (
                        str(cell.value).zfill(len(padded[0])) if padded else cell.value
                    )
            sheets[styled.title] = _rows(grid, sheet)
    if formulas and not any(stored for _, stored in formulas):
        warn(
            f"The formulas in {path}, such as {formulas[0][0]}, have no stored results and "
            "were read as empty. Open the workbook in a spreadsheet program and save it."
        )
    return {title: rows for title, rows in sheets.items() if rows}


def _rows(grid: list[list[object]], sheet: CalamineSheet) -> list[Row]:
    filled = {i: row for i, row in enumerate(grid) if any(map(is_filled, row))}
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and top in filled and left < len(grid[top]):
            for row in grid[top : bottom + 1]:  # a label merged down several rows is on each
                row[left] = grid[top][left]
    return [Row(i + 1, row, i - 1 not in filled) for i, row in filled.items()]


def _as_typed(value: object) -> object:
    """calamine gives integers as floats, midnights as dates, and empty cells as strings."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if type(value) is datetime.date:
        return datetime.datetime.combine(value, datetime.time())
    return value if is_filled(value) else None
