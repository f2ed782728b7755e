"""Reading a file, a folder or a DataFrame as a table whose cells are as they were typed.

To support another format, write a function from its text or bytes to a DataFrame and notes, and
list it in `_TEXT_PARSERS` or `_BINARY_PARSERS`.
"""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ppl_models.data.count_files import Counts, parse_counts
from ppl_models.data.decoding import format_suffix, read_bytes, read_text
from ppl_models.data.delimited import parse_delimited, parse_plain
from ppl_models.data.folders import read_folder
from ppl_models.data.headers import Layout
from ppl_models.data.json_files import parse_json
from ppl_models.data.parquet_files import parse_parquet
from ppl_models.data.workbooks import parse_workbook
from ppl_models.errors import Argument, InputError

# A table that was copied from a chat or from Markdown may still be inside a code fence.
_CODE_FENCE = re.compile(r"\s*```\w*([\r\n].*[\r\n])```\s*", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Table:
    """A source as it was read. `read_corpus` takes one, and makes a document of each row."""

    frame: pd.DataFrame
    """Every row that is not blank, under the source's own column names, in their order."""
    origin: str
    """What messages call the source, such as its path."""
    notes: tuple[str, ...] = ()
    """What was skipped or guessed in reading it."""
    counts: Counts | None = None
    """The matrix, if the source is a file of word counts. The frame then has no columns."""


def read_table(
    source: object,
    encoding: str | None = None,
    text: Sequence[object] = ("text",),
    header: bool = True,
    sheet: str | int | None = None,
) -> Table:
    """Read a source without converting any cell, so that "NA" and "007" stay strings.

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
    content: pd.DataFrame | Counts
    try:
        if path.is_dir():
            content, notes = read_folder(path, encoding, Layout(text))
        else:
            content, notes = _read_file(path, encoding, Layout(text, header, sheet))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    if isinstance(content, Counts):
        no_columns = pd.DataFrame(index=range(content.matrix.shape[0]))
        return Table(no_columns, str(source), counts=content)
    return Table(content, str(source), tuple(notes))


def _read_file(
    path: Path, encoding: str | None, layout: Layout
) -> tuple[pd.DataFrame | Counts, list[str]]:
    """Read a file with the parser that its suffix calls for."""
    path.stat()  # This raises if the file is missing, which matters more than an unknown suffix.
    suffix = format_suffix(path)
    if suffix in _BINARY_PARSERS:
        return _BINARY_PARSERS[suffix](read_bytes(path), path, layout)
    if suffix not in (*_TEXT_PARSERS, *_COUNT_SUFFIXES):
        known = ", ".join([*_TEXT_PARSERS, *_BINARY_PARSERS, *_COUNT_SUFFIXES])
        raise InputError(
            f"{path} is not in a known format. Its name must end in one of {known}, with or "
            "without .gz."
        )
    text, encoding_notes = read_text(path, encoding)
    text = without_code_fence(text)
    if suffix in (".txt", ".json", *_COUNT_SUFFIXES):
        counts = parse_counts(text, path)
        if counts is not None:
            return counts, []
    if suffix in _COUNT_SUFFIXES:
        raise InputError(f"{path} has no word counts in Matrix Market's, UCI's or LDA-C's form.")
    frame, notes = _TEXT_PARSERS[suffix](text, path, layout)
    return frame, encoding_notes + notes


def without_code_fence(text: str) -> str:
    """What is inside the Markdown code fence that surrounds a text, or else the text itself."""
    fenced = _CODE_FENCE.fullmatch(text)
    return fenced[1] if fenced else text


_TEXT_PARSERS = {
    ".csv": parse_delimited,
    ".tsv": parse_delimited,
    ".jsonl": parse_json,
    ".ndjson": parse_json,
    ".json": parse_json,
    ".txt": parse_plain,
}
_BINARY_PARSERS = {".xlsx": parse_workbook, ".xlsm": parse_workbook, ".parquet": parse_parquet}
_COUNT_SUFFIXES = (".mtx", ".mm", ".ldac", ".lda-c", ".dat")
