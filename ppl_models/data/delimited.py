"""CSV and TSV files, and plain text with one document a line."""

import contextlib
import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_models.data.decoding import format_suffix
from ppl_models.data.grids import HEADER_WITHIN, Row, as_frame, find_header, is_filled, width
from ppl_models.errors import InputError, warn

# Not str.splitlines, which also cuts at form feeds and at separators that a text may contain.
_LINE_END = re.compile(r"\r\n?|\n")
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


def lines_of(text: str) -> Iterator[str]:
    """Each line with its line end, of any of the three kinds."""
    start = 0
    if "\r" in text:
        for found in _LINE_END.finditer(text):
            yield text[start : found.end()]
            start = found.end()
    else:  # the same, many times faster
        while end := text.find("\n", start) + 1:
            yield text[start:end]
            start = end
    if start < len(text):
        yield text[start:]


def parse_delimited(text: str, path: Path, wanted: Sequence[Any]) -> tuple[pd.DataFrame, list[str]]:
    if hint := _EXCEL_HINT.match(text):
        text, marks = text[hint.end() :], hint[1]
    else:
        marks = "\t,;" if format_suffix(path) in (".tsv", ".txt") else ",;\t|"
    with _cells_of_any_size():
        delimiter, header = _separator_and_header(text, marks, wanted)
        # Only then do spaces after a separator belong to it, and not to the cells.
        spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
        if delimiter == "\t":
            rows = _tab_rows(text, path, len(header), spaced)
        else:
            rows = list(
                _rows(text, path, delimiter=delimiter, skipinitialspace=spaced, strict=True)
            )
    return as_frame(rows, wanted, str(path))


def parse_plain(text: str, path: Path, wanted: Sequence[Any]) -> tuple[pd.DataFrame, list[str]]:
    with _cells_of_any_size():
        delimiter, header = _separator_and_header(text, "\t,;", wanted)
    # Excel's "Unicode Text" is a table under the name .txt. Prose has phrases between its commas.
    like_names = delimiter == "\t" or all(len(name.split()) <= 1 for name in header)
    if len(header) > 1 and like_names and find_header([Row(1, header)], wanted) is not None:
        return parse_delimited(text, path, wanted)
    lines = [line.rstrip("\r\n") for line in lines_of(text.rstrip())]
    texts = [line for line in lines if line.strip()]
    if len(texts) > 1 and all("\t" in line.strip() for line in texts):
        warn(
            f"Every line of {path} has a tab, but each was read whole as one document. If it is a "
            "table, give it a header row and name the column of texts with text=."
        )
    blank = len(lines) - len(texts)
    notes = [f"blank lines skipped: {blank:,}"] if blank else []
    return pd.DataFrame({"text": texts}, dtype=object), notes


@contextlib.contextmanager
def _cells_of_any_size() -> Iterator[None]:
    usual_limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(usual_limit)


def _separator_and_header(text: str, marks: str, wanted: Sequence[Any]) -> tuple[str, list[str]]:
    """The separator that reveals the wanted column, or failing that the most columns."""
    choices = []
    for mark in marks:
        head = list(islice(_rows(text, Path(), delimiter=mark), HEADER_WITHIN))
        tight = [
            row._replace(cells=[cell.strip().strip('"') for cell in row.cells]) for row in head
        ]
        position = find_header(tight, wanted)
        if position is not None:
            choices.append(((True, width(head[position]), 0), mark, head[position].cells))
        elif head:
            choices.append(((False, width(head[0]), sum(map(width, head))), mark, head[0].cells))
    return max(choices, key=lambda choice: choice[0])[1:] if choices else (marks[0], [])


def _tab_rows(text: str, path: Path, n_columns: int, spaced: bool) -> list[Row]:
    """Many programs write TSV with no quoting, where a quote is a character like any other."""
    literal = list(_rows(text, path, delimiter="\t", quoting=csv.QUOTE_NONE))
    regular = n_columns > 1 and all(len(row.cells) == n_columns for row in literal)
    try:
        quoted = list(_rows(text, path, delimiter="\t", skipinitialspace=spaced, strict=True))
    except InputError:
        if regular:
            return literal
        raise
    spanning = [row.line for row in quoted if any(_LINE_END.search(cell) for cell in row.cells)]
    if regular and spanning:
        warn(
            f"{path}, line {spanning[0]}: a quote joins several lines into one cell, though each "
            "looks like a whole row. If they are rows, remove the quote or save the file as CSV."
        )
    return quoted


def _rows(text: str, path: Path, **dialect: Any) -> Iterator[Row]:
    """The rows that are not blank. Unless strict, a stray quote swallows the rest of the file."""
    reader = csv.reader(lines_of(text), **dialect)
    line, after_blank = 1, False
    try:
        for cells in reader:
            filled = any(map(is_filled, cells))
            if filled:
                yield Row(line, cells, after_blank)
            line, after_blank = reader.line_num + 1, not filled
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} has unbalanced quotes ({error}). Put quotes around the whole "
            "cell, and double each quote inside it."
        ) from error
