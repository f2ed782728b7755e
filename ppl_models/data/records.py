"""JSON and JSON Lines. Either is read under the other's name."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_models.data.decoding import format_suffix
from ppl_models.data.delimited import lines_of
from ppl_models.data.labels import spelling_key
from ppl_models.errors import InputError

_EXAMPLE = '{"text": "..."}'


def parse_json(text: str, path: Path, wanted: Sequence[Any]) -> tuple[pd.DataFrame, list[str]]:
    values = _values(text, path)
    if len(values) == 1:
        (whole,) = values.values()
        if isinstance(whole, list) or format_suffix(path) == ".json":
            return _from_whole(whole, path, wanted), []
    return _from_records({f"line {line}": value for line, value in values.items()}, path), []


def _values(text: str, path: Path) -> dict[int, Any]:
    """The value on each line, or the one value that spans the file, by line number."""
    values: dict[int, Any] = {}
    for number, line in enumerate(lines_of(text), start=1):
        if line.isspace():
            continue
        try:
            values[number] = _loads(line, path, number)
        except InputError:
            if values:
                raise
            return {number: _loads(text, path, None)}
    return values


def _loads(text: str, path: Path, line: int | None) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {line or error.lineno} is not valid JSON: {error.msg} at "
            f"{text[max(error.pos - 10, 0) : error.pos + 20]!r}."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}, line {line or 1} cannot be read as JSON: {error}.") from error


def _from_whole(whole: Any, path: Path, wanted: Sequence[Any]) -> pd.DataFrame:
    if isinstance(whole, list):
        if whole and all(isinstance(item, str | None) for item in whole):
            return pd.DataFrame({"text": whole}, dtype=object)
        return _from_records({f"item {i}": item for i, item in enumerate(whole, start=1)}, path)
    if not isinstance(whole, dict):
        raise InputError(f"{path} must hold a list of objects such as {_EXAMPLE}.")
    keys = {spelling_key(name) for name in wanted}
    texts = [value for key, value in whole.items() if spelling_key(key) in keys]
    parts = list(whole.values())
    if texts and all(isinstance(part, dict) for part in parts):  # pandas' default
        return pd.DataFrame(whole, dtype=object).reset_index(drop=True)
    if texts and all(isinstance(part, list) for part in parts):
        lengths = {key: len(part) for key, part in whole.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"{path} has columns of different lengths: {lengths}.")
        return pd.DataFrame({key: pd.Series(part, dtype=object) for key, part in whole.items()})
    lists = [
        key
        for key, part in whole.items()
        if isinstance(part, list) and part and isinstance(part[0], dict)
    ]
    if texts or not lists:
        return pd.DataFrame([whole], dtype=object)
    if len(lists) > 1:
        raise InputError(f"{path} has several lists of records: {lists}. Keep one to a file.")
    return _from_whole(whole[lists[0]], path, wanted)


def _from_records(records: dict[str, Any], path: Path) -> pd.DataFrame:
    for where, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, {where} must be an object such as {_EXAMPLE}.")
    return pd.DataFrame(list(records.values()), dtype=object)
