"""Excel workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from ppl_models import limits
from ppl_models.data.grids import Layout, Parsed, Row, as_frame, find_header, is_filled
from ppl_models.data.labels import spelling_key
from ppl_models.errors import Argument, InputError, warn

_MOST_CELLS = 100_000_000  # calamine holds a sheet's whole rectangle, and aborts if it cannot
_STRICT = b"http://purl.oclc.org/ooxml/"


def parse_workbook(data: bytes, path: Path, layout: Layout) -> Parsed:
    """The sheet that is asked for, or else the one that has the wanted column."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles
            sheets, hidden = _sheets(data, path, layout.sheet)
    except (InputError, Warning):
        raise
    except Exception as error:  # damage surfaces as errors of zip, XML or any built-in kind
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). It may be empty, damaged, "
            "protected by a password or in another format. Save it again as xlsx or CSV."
        ) from error
    if len(sheets) <= 1:
        return as_frame(next(iter(sheets.values()), []), layout, str(path))
    fitting = [
        title for title, rows in sheets.items() if find_header(rows, layout.text) is not None
    ]
    fitting = [title for title in fitting if title not in hidden] or fitting
    if len(fitting) != 1:
        found = "; ".join(
            f"{title!r} has {list(as_frame(rows, layout, title)[0].columns)!r:.200}"
            for title, rows in sheets.items()
        )
        option = Argument("sheet=" if fitting or not layout.header else "text=")
        problem = f"{path} has {len(fitting) or 'no'} sheets with the column {layout.text[0]!r}"
        raise InputError(f"{problem}: {found}. Name the right one with ", option, ".")
    frame, notes = as_frame(sheets[fitting[0]], layout, str(path))
    return frame, [f"sheet read: {fitting[0]!r}, of {len(sheets)}", *notes]


def _titles(book: CalamineWorkbook, sheet: object, path: Path) -> list[str]:
    """A very hidden sheet, of which Excel shows no sign, is read only by its name."""
    listed = [x.name for x in book.sheets_metadata if x.visible != SheetVisibleEnum.VeryHidden]
    if sheet is None:
        return listed
    named = [title for title in book.sheet_names if spelling_key(title) == spelling_key(sheet)]
    numbered = [title for number, title in enumerate(listed) if str(number) == str(sheet)]
    if not (found := named or numbered if isinstance(sheet, str) else numbered):
        raise InputError(Argument(f"sheet={sheet!r}"), f" is not among those of {path}: {listed}.")
    return found[:1]


def _sheets(data: bytes, path: Path, sheet: object) -> tuple[dict[str, list[Row]], set[str]]:
    """The filled rows of each sheet, and which sheets are hidden."""
    with zipfile.ZipFile(io.BytesIO(data)) as parts:
        limits.require_unpacked(path, len(data), sum(x.file_size for x in parts.infolist()))
        is_strict = _STRICT in parts.read("_rels/.rels")
    book, sheets, formulas = CalamineWorkbook.from_filelike(io.BytesIO(data)), {}, []
    styled = {} if is_strict else _styled_sheets(data)
    for title in _titles(book, sheet, path):
        cells = [cell for row in styled.get(title, ()) for cell in row if cell.value is not None]
        if cells and cells[-1].row * max(cell.column for cell in cells) > _MOST_CELLS:
            raise InputError(f"{path}: clear the stray cells far from the table of {title!r}.")
        values = book.get_sheet_by_name(title)
        grid = [list(map(_as_typed, row)) for row in values.to_python(skip_empty_area=False)]
        for cell in cells:
            row, column = cell.row - 1, cell.column - 1
            if cell.data_type == "f":
                stored = row < len(grid) and any(map(is_filled, grid[row][column : column + 1]))
                formulas.append((cell.coordinate, stored))
            elif type(cell.value) is int:
                padded = re.fullmatch("00+", cell.number_format)
                grid[row][column] = str(cell.value).zfill(len(padded[0])) if padded else cell.value
        sheets[title] = _rows(grid, values)
    if formulas and not any(stored for _, stored in formulas):
        warn(
            f"The formulas in {path}, such as {formulas[0][0]}, have no stored results and "
            "were read as empty. Open the workbook in a spreadsheet program and save it."
        )
    hidden = {x.name for x in book.sheets_metadata if x.visible != SheetVisibleEnum.Visible}
    return {title: rows for title, rows in sheets.items() if rows}, hidden


def _styled_sheets(data: bytes) -> dict[str, Any]:
    """Each sheet's rows by openpyxl, which shows formats and formulas. It cannot read Strict."""
    import openpyxl  # slow to import

    sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # or rows are padded out to the last formatted cell
    return {sheet.title: sheet.rows for sheet in sheets}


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
