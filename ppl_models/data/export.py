"""Writing a table that is safe to open in a spreadsheet program."""

import csv
import io
import json
import numbers
import os
import re

import numpy as np
import pandas as pd

from ppl_models.data.arguments import is_missing
from ppl_models.files import write_atomically

_FORMULA_START = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
_NUMBER = re.compile(r" *[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?%? *")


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
    if isinstance(value, np.ndarray):
        value = value.tolist()
    is_nested = isinstance(value, list | tuple | dict)
    text = json.dumps(value, ensure_ascii=False, default=str) if is_nested else str(value)
    return f"'{text}" if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text) else text
