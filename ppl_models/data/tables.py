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

from ppl_models import limits
from ppl_models.data.count_files import Counts, counts_in
from ppl_models.data.decoding import format_suffix, read_bytes, read_text
from ppl_models.data.delimited import parse_delimited, parse_plain
from ppl_models.data.folders import read_folder
from ppl_models.data.grids import Layout, Parsed
from ppl_models.data.records import parse_json
from ppl_models.data.workbooks import parse_workbook
from ppl_models.errors import Argument, InputError

_CODE_FENCE = re.compile(r"\s*```\w*([\r\n].*[\r\n])```\s*", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Table:
    """A source as it was read. `read_corpus` takes one, and makes a document of each row."""

    frame: pd.DataFrame
    """Every row that is not blank, under the source's own column names, in their order."""
    origin: str
    notes: tuple[str, ...] = ()
    counts: Counts | None = None
    """Of a file of word counts, whose frame has no columns."""


def read_table(
    source: object,
    encoding: str | None = None,
    text: Sequence[object] = ("text",),
    header: bool = True,
    sheet: str | int | None = None,
) -> Table:
    """Read with no cell converted: "NA" and "007" stay strings.

    `text` names the columns of texts, by which the header, separator and sheet are recognized.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(header, bool):
        raise InputError(f"header must be True or False, not {header!r}.")
    is_workbook = isinstance(source, str | os.PathLike) and ".xls" in format_suffix(Path(source))
    if sheet is not None and not is_workbook:
        raise InputError(Argument("sheet"), " is an option for .xlsx workbooks.")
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
        read, notes = _read(path, encoding, Layout(text, header, sheet))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    if isinstance(read, Counts):
        return Table(pd.DataFrame(index=range(read.matrix.shape[0])), str(source), (), read)
    return Table(read, str(source), tuple(notes))


def _read(
    path: Path, encoding: str | None, layout: Layout
) -> tuple[pd.DataFrame | Counts, list[str]]:
    if path.is_dir():
        return read_folder(path, encoding)
    path.stat()  # that a file is missing matters more than its name
    suffix = format_suffix(path)
    if suffix in _BINARY_FORMATS:
        return _BINARY_FORMATS[suffix](read_bytes(path), path, layout)
    if suffix not in (*_TEXT_FORMATS, *_COUNT_FORMATS):
        raise InputError(
            f"{path} is not in a known format. Its name must end in one of "
            f"{', '.join([*_TEXT_FORMATS, *_BINARY_FORMATS, *_COUNT_FORMATS])}, with or without "
            ".gz."
        )
    text, guessed = read_text(path, encoding)
    if fenced := _CODE_FENCE.fullmatch(text):
        text = fenced[1]
    if suffix in (".txt", ".json", *_COUNT_FORMATS) and (counts := counts_in(text, path)):
        return counts, []
    if suffix in _COUNT_FORMATS:
        raise InputError(f"{path} has no word counts in Matrix Market's, UCI's or LDA-C's form.")
    frame, notes = _TEXT_FORMATS[suffix](text, path, layout)
    return frame, guessed + notes


def _parse_parquet(data: bytes, path: Path, layout: Layout) -> Parsed:
    import pyarrow as pa  # slow to import
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.require_unpacked(path, len(data), sum(x.total_byte_size for x in groups))
        table = file.read()
        table.validate(full=True)
        frame = table.to_pandas(integer_object_nulls=True)
    except InputError:
        raise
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
_COUNT_FORMATS = (".mtx", ".mm", ".ldac", ".lda-c", ".dat")
_BINARY_FORMATS = {".xlsx": parse_workbook, ".xlsm": parse_workbook, ".parquet": _parse_parquet}
