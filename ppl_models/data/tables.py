"""Reading any source as a table whose cells are as they were typed.

To support another format, write a function from its text or bytes to a DataFrame and notes, and
list it in `_TEXT_FORMATS` or `_BINARY_FORMATS`.
"""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ppl_models.data.decoding import format_suffix, read_bytes, read_text
from ppl_models.data.delimited import parse_delimited, parse_plain
from ppl_models.data.folders import read_folder
from ppl_models.data.grids import Parsed
from ppl_models.data.records import parse_json
from ppl_models.data.workbooks import parse_workbook
from ppl_models.errors import InputError

_CODE_FENCE = re.compile(r"\s*```\w*([\r\n].*[\r\n])```\s*", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Table:
    """A source as it was read. `read_corpus` takes one, and makes a document of each row."""

    frame: pd.DataFrame
    """Every row that is not blank, under the source's own column names, in their order."""
    origin: str
    notes: tuple[str, ...] = ()


def read_table(
    source: object, encoding: str | None = None, text: Sequence[object] = ("text",)
) -> Table:
    """Read with no cell converted: "NA" and "007" stay strings.

    `text` names the columns of texts, by which the header, separator and sheet are recognized.
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return Table(source, "The DataFrame")
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"source must be a path or a DataFrame, not {type(source).__name__}. "
            "For a list of texts use Corpus.from_texts."
        )
    if source == "" or "\0" in str(source):
        raise InputError(f"source={source!r} is not the name of a file or folder.")
    path = Path(os.path.expanduser(source))
    try:
        frame, notes = _read(path, encoding, text)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    return Table(frame, str(source), tuple(notes))


def _read(path: Path, encoding: str | None, wanted: Sequence[object]) -> Parsed:
    if path.is_dir():
        return read_folder(path, encoding)
    path.stat()  # that a file is missing matters more than its name
    suffix = format_suffix(path)
    if suffix in _BINARY_FORMATS:
        return _BINARY_FORMATS[suffix](read_bytes(path), path, wanted)
    if suffix not in _TEXT_FORMATS:
        raise InputError(
            f"{path} is not in a known format. Its name must end in one of "
            f"{', '.join([*_TEXT_FORMATS, *_BINARY_FORMATS])}, with or without .gz."
        )
    text, guessed = read_text(path, encoding)
    if fenced := _CODE_FENCE.fullmatch(text):
        text = fenced[1]
    frame, notes = _TEXT_FORMATS[suffix](text, path, wanted)
    return frame, guessed + notes


def _parse_parquet(data: bytes, path: Path, wanted: Sequence[object]) -> Parsed:
    import pyarrow as pa  # slow to import
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(pa.BufferReader(data)).read()
        table.validate(full=True)
        frame = table.to_pandas(integer_object_nulls=True)
    except Exception as error:  # damage surfaces as errors of Arrow or any built-in kind
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return (frame.reset_index(named) if named else frame), []


_TEXT_FORMATS = {
    ".csv": parse_delimited,
    ".tsv": parse_delimited,
    ".jsonl": parse_json,
    ".ndjson": parse_json,
    ".json": parse_json,
    ".txt": parse_plain,
}
_BINARY_FORMATS = {".xlsx": parse_workbook, ".xlsm": parse_workbook, ".parquet": _parse_parquet}
