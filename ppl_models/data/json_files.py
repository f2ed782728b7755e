"""JSON and JSON Lines. Each is also read from a file that has the other's suffix.

pandas' readers are not used, because they turn integers into floats in a column that has a gap,
and do not name the line of a fault.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ppl_models.data.decoding import format_suffix
from ppl_models.data.headers import Layout, Parsed
from ppl_models.data.labels import spelling_key
from ppl_models.errors import InputError

_EXAMPLE_RECORD = '{"text": "..."}'
# This decoder allows raw tabs and line breaks inside strings.
_DECODER = json.JSONDecoder(strict=False)
_NOT_SPACE = re.compile(r"\S")


def parse_json(text: str, path: Path, layout: Layout) -> Parsed:
    """Read a file that has a record on each line, or one value that holds the whole table."""
    values = _values_by_line(text, path)
    if len(values) == 1:
        (value,) = values.values()
        if isinstance(value, list) or format_suffix(path) == ".json":
            return _table_from_value(value, path, layout.text_columns), []
    return _table_from_records(values, "line", path), []


def _values_by_line(text: str, path: Path) -> dict[int, object]:
    """Each outermost value, under the number of the line on which it begins."""
    values: dict[int, object] = {}
    line = 1
    start = end = 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start()) or text.count("\r", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # The first value may be the whole file, so the line of the fault itself says more.
            line_at_fault = line if values else error.lineno
            nearby = text[max(error.pos - 10, 0) : error.pos + 20]
            raise InputError(
                f"{path}, line {line_at_fault} is not valid JSON: {error.msg} at {nearby!r}."
            ) from error
        except (RecursionError, ValueError) as error:
            raise InputError(f"{path}, line {line} cannot be read as JSON: {error}.") from error
        if line in values:
            raise InputError(f"{path}, line {line} is not valid JSON: it has several values.")
        values[line] = value
    return values


def _table_from_value(value: object, path: Path, text_names: Sequence[object]) -> pd.DataFrame:
    if isinstance(value, list):
        return _table_from_list(value, path)
    if isinstance(value, dict):
        return _table_from_object(value, path, text_names)
    raise InputError(f"{path} must hold a list of objects such as {_EXAMPLE_RECORD}.")


def _table_from_list(items: list[object], path: Path) -> pd.DataFrame:
    """Read a list of texts or a list of records."""
    if items and all(isinstance(item, str | None) for item in items):
        return pd.DataFrame({"text": items}, dtype=object)
    return _table_from_records(dict(enumerate(items, start=1)), "item", path)


def _table_from_object(fields: dict, path: Path, text_names: Sequence[object]) -> pd.DataFrame:
    """Read an object of columns, an object that holds one list of records, or a single record."""
    text_keys = {spelling_key(name) for name in text_names}
    if any(spelling_key(key) in text_keys for key in fields):
        if all(isinstance(value, dict) for value in fields.values()):  # This is pandas' default.
            return pd.DataFrame(fields, dtype=object).reset_index(drop=True)
        if all(isinstance(value, list) for value in fields.values()):
            return _table_from_columns(fields, path)
    else:
        keys_of_records = [key for key, value in fields.items() if _is_list_of_records(value)]
        if len(keys_of_records) > 1:
            raise InputError(
                f"{path} has several lists of records: {keys_of_records}. Keep one to a file."
            )
        if keys_of_records:
            return _table_from_list(fields[keys_of_records[0]], path)
    return pd.DataFrame([fields], dtype=object)


def _is_list_of_records(value: object) -> bool:
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], dict)


def _table_from_columns(columns: dict[str, list[object]], path: Path) -> pd.DataFrame:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"{path} has columns of different lengths: {lengths}.")
    return pd.DataFrame({name: pd.Series(column, dtype=object) for name, column in columns.items()})


def _table_from_records(records: dict[int, object], unit: str, path: Path) -> pd.DataFrame:
    """Make a row of each record. `unit` says what their numbers count: "line" or "item"."""
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, {unit} {number} must be an object such as {_EXAMPLE_RECORD}."
            )
    return pd.DataFrame(list(records.values()), dtype=object)
