"""Writing tables that are safe to open in a spreadsheet program."""

import csv
import datetime
import io
import json
import numbers
import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ppl_models.data.validation import is_missing
from ppl_models.errors import InputError
from ppl_models.files import write_atomically

_FORMULA_START = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
_NUMBER = re.compile(r" *[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?%? *")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH = 1_048_576, 16_384, 32_767  # Excel's limits


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the columns, after the index if it has a name, as Excel reads them.

    Text that would run as a formula gets an apostrophe in front. Lists are written as JSON.
    """
    if any(name is not None for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    stream = io.StringIO(newline="")
    # All text is quoted, so that a semicolon or tab in it cannot begin a new cell.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, table.columns))
    writer.writerows(map(_cell, row) for row in table.itertuples(index=False, name=None))
    # Without the byte-order mark, Excel reads the file in the computer's legacy encoding.
    write_atomically(path, stream.getvalue().encode("utf-8-sig", "backslashreplace"))


def _cell(value: object) -> object:
    if is_missing(value):
        return ""
    if isinstance(value, numbers.Real):
        return value
    text = _text(value)
    return f"'{text}" if is_formula(text) else text


def is_formula(text: str) -> bool:
    """Whether a spreadsheet program would try to run it."""
    return bool(_FORMULA_START.match(text)) and not _NUMBER.fullmatch(text)


def _text(value: object) -> str:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    is_nested = isinstance(value, list | tuple | dict)
    return json.dumps(value, ensure_ascii=False, default=str) if is_nested else str(value)


def require_tables_path(path: str | os.PathLike[str]) -> None:
    target = Path(path).expanduser()
    is_folder = target.is_dir() or not (target.suffix or target.exists())
    if target.suffix.lower() != ".xlsx" and not is_folder:
        raise InputError(
            f"cannot write several tables to {path}: give a name that ends in .xlsx, or a folder "
            "for CSV files"
        )


def write_tables(tables: Mapping[str, pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """As the sheets of a workbook, or as CSV files in a folder. Indexes are not written."""
    target = Path(path).expanduser()
    if target.suffix.lower() == ".xlsx":
        write_atomically(target, _workbook(tables))
        return
    target.mkdir(exist_ok=True)
    for name, table in tables.items():
        write_csv(table, target / f"{name.replace(' ', '_')}.csv")


def _workbook(tables: Mapping[str, pd.DataFrame]) -> bytes:
    import openpyxl  # slow to import

    def too_large(what: str) -> InputError:
        return InputError(f"{what} is more than a workbook holds; give a folder for CSV files")

    def cell(sheet: object, value: object) -> object:
        if is_missing(value):
            return None
        if isinstance(value, numbers.Real) and abs(float(value)) < 1e15:  # Excel keeps 15 digits
            return value
        if isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None:
            return value
        if len(text := _NOT_IN_XML.sub("\ufffd", _text(value))) > CELL_LENGTH:
            raise too_large(f"a cell of {len(text):,} characters")
        written = openpyxl.cell.WriteOnlyCell(sheet, text)
        written.data_type = "s"  # or text that begins with = would be a formula
        return written

    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, table in tables.items():
        if len(table) >= SHEET_ROWS or table.shape[1] > SHEET_COLUMNS:
            raise too_large(f"the table of {name}, {len(table):,} by {table.shape[1]:,},")
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for row in table.columns, *table.itertuples(index=False, name=None):
            sheet.append([cell(sheet, value) for value in row])
    book.save(stream)
    return stream.getvalue()
