"""Excel workbooks.

Two libraries read each one. calamine gives the values of the cells and the merged ranges.
openpyxl gives number formats and tells which cells are formulas, but it cannot read a workbook
that was saved as Strict OOXML.
"""

import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from ppl_models import limits
from ppl_models.data.headers import Layout, Parsed, Row, find_header, is_filled, table_from_rows
from ppl_models.data.labels import spelling_key
from ppl_models.errors import Argument, InputError, warn

# calamine holds the whole rectangle of a sheet in memory, and aborts the process if it cannot.
_MAX_CELLS = 100_000_000
_STRICT_OOXML_NAMESPACE = b"http://purl.oclc.org/ooxml/"

# The values of a sheet's cells, row by row from A1.
Grid = list[list[object]]


def parse_workbook(data: bytes, path: Path, layout: Layout) -> Parsed:
    """Read the sheet that is asked for, or else the one that has the text column."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # Its warnings are about styles.
            sheets, hidden = _read_sheets(data, path, layout.sheet)
    except (InputError, Warning):
        raise
    except Exception as error:  # Damage surfaces as errors of zip, XML or any built-in kind.
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). It may be empty, damaged, "
            "protected by a password or in another format. Save it again as xlsx or CSV."
        ) from error
    if len(sheets) <= 1:
        rows = next(iter(sheets.values()), [])
        return table_from_rows(rows, layout, str(path))
    title = _sheet_with_text_column(sheets, hidden, layout, path)
    frame, notes = table_from_rows(sheets[title], layout, str(path))
    return frame, [f"sheet read: {title!r}, of {len(sheets)}", *notes]


def _sheet_with_text_column(
    sheets: dict[str, list[Row]], hidden: set[str], layout: Layout, path: Path
) -> str:
    """The title of the one sheet that has the text column. Hidden sheets give way to others."""
    with_column = [
        title
        for title, rows in sheets.items()
        if find_header(rows, layout.text_columns) is not None
    ]
    visible = [title for title in with_column if title not in hidden]
    candidates = visible or with_column
    if len(candidates) == 1:
        return candidates[0]
    contents = []
    for title, rows in sheets.items():
        frame, _ = table_from_rows(rows, layout, title)
        contents.append(f"{title!r} has {list(frame.columns)!r:.200}")
    raise InputError(
        f"{path} has {len(candidates) or 'no'} sheets with the column "
        f"{layout.text_columns[0]!r}: {'; '.join(contents)}. Name the right one with ",
        Argument("sheet=" if candidates or not layout.has_header else "text="),
        ".",
    )


def _read_sheets(data: bytes, path: Path, sheet: object) -> tuple[dict[str, list[Row]], set[str]]:
    """The filled rows of each sheet that has any, and the titles of the hidden sheets."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
        limits.require_unpacked(path, len(data), unpacked_bytes)
        is_strict = _STRICT_OOXML_NAMESPACE in archive.read("_rels/.rels")
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    openpyxl_rows = {} if is_strict else _read_with_openpyxl(data)

    sheets = {}
    formulas = []
    any_formula_has_result = False
    for title in _titles_to_read(book, sheet, path):
        cells = [
            cell for row in openpyxl_rows.get(title, ()) for cell in row if cell.value is not None
        ]
        if cells and cells[-1].row * max(cell.column for cell in cells) > _MAX_CELLS:
            raise InputError(f"{path}: clear the stray cells far from the table of {title!r}.")
        values = book.get_sheet_by_name(title, load_merged_cells=True)
        grid = [list(map(_as_typed, row)) for row in values.to_python(skip_empty_area=False)]
        for cell in cells:
            if cell.data_type == "f":
                formulas.append(cell.coordinate)
                any_formula_has_result |= _has_stored_result(cell, grid)
            elif type(cell.value) is int:
                grid[cell.row - 1][cell.column - 1] = _integer_as_shown(cell)
            elif isinstance(cell.value, datetime.datetime) and cell.value.year < 1900:
                # Its day number is negative, which calamine takes for a time of day.
                grid[cell.row - 1][cell.column - 1] = cell.value
        if rows := _filled_rows(grid, values):
            sheets[title] = rows

    if formulas and not any_formula_has_result:
        warn(
            f"The formulas in {path}, such as {formulas[0]}, have no stored results and "
            "were read as empty. Open the workbook in a spreadsheet program and save it."
        )
    hidden = {
        entry.name for entry in book.sheets_metadata if entry.visible != SheetVisibleEnum.Visible
    }
    return sheets, hidden


def _titles_to_read(book: CalamineWorkbook, sheet: object, path: Path) -> list[str]:
    """The title of the sheet that is asked for by name or by number, or else every title.

    A "very hidden" sheet, of which Excel shows no sign, is read only when it is asked for by name.
    """
    listed = [
        entry.name for entry in book.sheets_metadata if entry.visible != SheetVisibleEnum.VeryHidden
    ]
    if sheet is None:
        return listed
    if isinstance(sheet, str):
        for title in book.sheet_names:
            if spelling_key(title) == spelling_key(sheet):
                return [title]
    for number, title in enumerate(listed):
        if str(number) == str(sheet):  # The command gives a number as a string.
            return [title]
    raise InputError(Argument(f"sheet={sheet!r}"), f" is not among those of {path}: {listed}.")


def _read_with_openpyxl(data: bytes) -> dict[str, Any]:
    """Each sheet's rows of openpyxl cells, by title."""
    import openpyxl  # This is slow to import.

    sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # Otherwise rows are padded out to the last formatted cell.
    return {sheet.title: sheet.rows for sheet in sheets}


def _has_stored_result(formula_cell: Any, grid: Grid) -> bool:
    """Whether the grid has a value at the place of a formula, which may lie outside it."""
    row = formula_cell.row - 1
    column = formula_cell.column - 1
    return row < len(grid) and column < len(grid[row]) and is_filled(grid[row][column])


def _integer_as_shown(cell: Any) -> int | str:
    """The integer in a cell, or a string such as "007" if its format adds leading zeros."""
    if re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _filled_rows(grid: Grid, sheet: CalamineSheet) -> list[Row]:
    """The rows that have a filled cell. A cell that is merged down several rows is on each."""
    filled = {i: row for i, row in enumerate(grid) if any(map(is_filled, row))}
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and top in filled and left < len(grid[top]):
            for row in grid[top : bottom + 1]:
                row[left] = grid[top][left]
    return [Row(i + 1, row, after_blank=i - 1 not in filled) for i, row in filled.items()]


def _as_typed(value: object) -> object:
    """Undo calamine's conversions: integers to floats, midnights to dates, and nothing to ""."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if type(value) is datetime.date:
        return datetime.datetime.combine(value, datetime.time())
    return value if is_filled(value) else None
