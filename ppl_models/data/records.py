"""JSON and JSON Lines. Either is read under the other's name."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ppl_models.data.decoding import format_suffix
from ppl_models.data.grids import Layout, Parsed
from ppl_models.data.labels import spelling_key
from ppl_models.errors import InputError

_EXAMPLE = '{"text": "..."}'
_DECODER = json.JSONDecoder(strict=False)
_NOT_SPACE = re.compile(r"\S")


def parse_json(text: str, path: Path, layout: Layout) -> Parsed:
    """Unlike pandas' readers, this keeps integers beside gaps, and names the line of a fault."""
    values: dict[str, object] = {}
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start()) or text.count("\r", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {line if values else error.lineno} is not valid JSON: {error.msg} "
                f"at {text[max(error.pos - 10, 0) : error.pos + 20]!r}."
            ) from error
        except (RecursionError, ValueError) as error:
            raise InputError(f"{path}, line {line} cannot be read as JSON: {error}.") from error
        if f"line {line}" in values:
            raise InputError(f"{path}, line {line} is not valid JSON: it has several values.")
        values[f"line {line}"] = value
    if len(values) == 1 and (isinstance(value, list) or format_suffix(path) == ".json"):
        return _from_whole(value, path, layout.text), []
    return _from_records(values, path), []


def _from_whole(whole: object, path: Path, wanted: Sequence[object]) -> pd.DataFrame:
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


def _from_records(records: dict[str, object], path: Path) -> pd.DataFrame:
    for where, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, {where} must be an object such as {_EXAMPLE}.")
    return pd.DataFrame(list(records.values()), dtype=object)
