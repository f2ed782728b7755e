"""Writing tables as CSV files and workbooks that are safe to open in a spreadsheet program.

Users' text must stay text there, whatever it looks like. A file is put together in memory and then
written in one step, so an error or Ctrl-C leaves any earlier file as it was.
"""

import codecs
import csv
import datetime
import io
import json
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ppl_models.data import xlsx_writer
from ppl_models.data.validation import is_missing
from ppl_models.errors import InputError
from ppl_models.files import write_atomically
from ppl_models.progress import status_line

# Excel keeps 15 digits of a number, so a larger one, which is likely an id, is written as text.
EXCEL_NUMBER_LIMIT = 1e15

# How many cells are written between updates of the status line. They take a fraction of a second.
CELLS_PER_UPDATE = 100_000

# Spreadsheet programs run text that begins like this, unless all of it is a number such as "-1.5".
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
_NUMBER = re.compile(r" *[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?%? *")

Row = Sequence[object]


def is_formula(text: str) -> bool:
    """Whether a spreadsheet program would try to run this text, if it were a cell of a CSV file."""
    return bool(_FORMULA_START.match(text)) and not _NUMBER.fullmatch(text)


def require_tables_path(path: str | os.PathLike[str]) -> None:
    """Refuse a path that names neither a workbook nor a folder, which need not exist yet."""
    target = Path(path).expanduser()
    is_new_folder = not target.suffix and not target.exists()
    if not (_is_workbook(target) or target.is_dir() or is_new_folder):
        raise InputError(
            f"cannot write several tables to {path}: give a name that ends in .xlsx, or a folder "
            "for CSV files"
        )


def write_tables(tables: Mapping[str, pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write named tables as the sheets of a workbook, or as CSV files in a folder.

    Their indexes are not written. Terminals and notebooks show the progress.
    """
    target = Path(path).expanduser()
    with status_line() as show:
        if _is_workbook(target):
            _write_workbook(tables, target, show)
        else:
            _write_folder(tables, target, show)


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table as a CSV file that Excel reads. Its index is written only if it has a name.

    Text that would run as a formula gets an apostrophe in front. Lists are written as JSON.
    """
    if any(name is not None for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    write_atomically(path, _csv_bytes(_rows(table)))


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def _rows(table: pd.DataFrame) -> Iterator[Row]:
    """The table's header, and then each of its rows without the index."""
    yield list(table.columns)
    yield from table.itertuples(index=False, name=None)


def _rows_with_progress(
    name: str, table: pd.DataFrame, show: Callable[[str], None]
) -> Iterator[Row]:
    """The table's header and rows. As they are taken, `show` is told how many have been."""
    rows_per_update = max(1, CELLS_PER_UPDATE // max(1, len(table.columns)))
    for done, row in enumerate(_rows(table)):
        if done % rows_per_update == 0:
            show(f"writing {name}: {done:,} of {len(table):,} rows")
        yield row


def _as_text(value: object) -> str:
    """A value as text. Lists, arrays and dictionaries become JSON, which can be read back."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _write_folder(
    tables: Mapping[str, pd.DataFrame], folder: Path, show: Callable[[str], None]
) -> None:
    # All the files are made before any is written, so that stopping during the slow part does not
    # leave a folder of some new tables and some old ones.
    contents = {
        name: _csv_bytes(_rows_with_progress(name, table, show)) for name, table in tables.items()
    }
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        write_atomically(folder / f"{name.replace(' ', '_')}.csv", content)


def _csv_bytes(rows: Iterable[Row]) -> memoryview:
    content = io.BytesIO()
    # Without the byte-order mark, Excel reads the file in the computer's legacy encoding.
    content.write(codecs.BOM_UTF8)
    encoder = codecs.getwriter("utf-8")(content, "backslashreplace")
    # All text is quoted, so that a semicolon or tab in it cannot begin a new cell.
    writer = csv.writer(encoder, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_csv_cell, row) for row in rows)
    return content.getbuffer()


def _csv_cell(value: object) -> object:
    """What stands for a value in a CSV file: a number, or text that cannot run as a formula."""
    if type(value) is float:  # Most cells are, and the general tests below are slow.
        return "" if math.isnan(value) else value
    if is_missing(value):
        return ""
    if isinstance(value, numbers.Real):
        return value
    text = _as_text(value)
    return f"'{text}" if is_formula(text) else text


def _write_workbook(
    tables: Mapping[str, pd.DataFrame], path: Path, show: Callable[[str], None]
) -> None:
    sheets = []
    for name, table in tables.items():
        n_rows = len(table) + 1  # The header takes a row.
        n_columns = len(table.columns)
        if n_rows > xlsx_writer.MAX_ROWS or n_columns > xlsx_writer.MAX_COLUMNS:
            raise _too_large(f"the table of {name}, {len(table):,} by {n_columns:,},")
        rows = map(_workbook_row, _rows_with_progress(name, table, show))
        sheets.append(xlsx_writer.Sheet(name, n_rows, n_columns, rows))
    write_atomically(path, xlsx_writer.workbook(sheets))


def _workbook_row(row: Row) -> list[xlsx_writer.Cell]:
    return [_workbook_cell(value) for value in row]


def _workbook_cell(value: object) -> xlsx_writer.Cell:
    """What stands for a value in a workbook. Whatever Excel has no type for becomes text."""
    if type(value) is float and abs(value) < EXCEL_NUMBER_LIMIT:
        return value  # Most cells end here, and the general tests below are slow.
    if is_missing(value):
        return None
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Real) and abs(float(value)) < EXCEL_NUMBER_LIMIT:
        return float(value)
    if isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None:
        # Excel's dates have no time zone, and begin in 1900.
        return value if value.year >= 1900 else str(value).removesuffix(" 00:00:00")
    text = _as_text(value)
    if len(text) > xlsx_writer.MAX_CELL_CHARACTERS:
        raise _too_large(f"a cell of {len(text):,} characters")
    return text


def _too_large(what: str) -> InputError:
    return InputError(f"{what} is more than a workbook holds; give a folder for CSV files")
