"""CSV and TSV files, and plain text with one document a line."""

import contextlib
import csv
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ppl_models.data.decoding import format_suffix
from ppl_models.data.grids import (
    HEADER_WITHIN,
    Layout,
    Parsed,
    Row,
    as_frame,
    find_header,
    first_naming_row,
    is_filled,
    width,
)
from ppl_models.errors import Argument, InputError, Message, warn

LINE_END = re.compile(r"\r\n?|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_LONE_RETURN = re.compile(r"\r(?!\n)")
_RETURN_IN_CELL = "\ud800"  # hides one from the CSV parser; decoded text has no half characters

# How the lines of other kinds of file begin, and the way out.
_NOT_DOCUMENTS = {
    re.compile(r"[^\t]+\t+\S"): Message(
        "a tab. If it is a table, pass ",
        Argument("header=False"),
        " and a column's number, as in ",
        Argument("text=1"),
    ),
    re.compile(r"__label__"): "fastText's __label__. Put labels and texts in two columns of a CSV",
    re.compile(r'\{\s*"'): "JSON. End the file's name in .jsonl",
    re.compile(r"(?:[A-Z][A-Z0-9](?: |$)|[A-Z]{2,4} *-(?: |$)|%[A-Z0-9] )"): (
        "a field code, as bibliographic records do. Export them as a table, such as CSV"
    ),
}


def parse_delimited(text: str, path: Path, layout: Layout) -> Parsed:
    # Before Python 3.13, pandas puts no quotes around a text that has a carriage return in it.
    first_end = LINE_END.search(text)
    rows_end_in_line_feeds = first_end and first_end[0] == "\n" and text.endswith("\n")
    if rows_end_in_line_feeds and _LONE_RETURN.search(text):
        with contextlib.suppress(InputError):  # rows then run together, so those were line ends
            return _parse_table(_LONE_RETURN.sub(_RETURN_IN_CELL, text), path, layout)
    return _parse_table(text, path, layout)


def _parse_table(text: str, path: Path, layout: Layout) -> Parsed:
    if hint := _EXCEL_HINT.match(text):
        text, marks = text[hint.end() :], hint[1]
    else:
        marks = "\t,;" if format_suffix(path) in (".tsv", ".txt") else ",;\t|"
    delimiter, header = _separator_and_header(text, marks, layout.text if layout.header else ())
    # Only then do spaces after a separator belong to it, and not to the cells.
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": spaced, "strict": True}
    has_one_name = len(header) == 1 and delimiter == marks[0]
    if layout.header and any(re.fullmatch(r" ?'[^']+'", name) for name in header):
        rows = _rows(
            text, path, **dialect, quotechar="'", escapechar="\\" if "\\'" in text else None
        )
    elif has_one_name and (column := _one_column(text, path, marks, layout)):
        rows = column
    elif delimiter == "\t":
        rows = _tab_rows(text, path, len(header), spaced)
    else:
        rows = _rows(text, path, **dialect)
    return as_frame(rows, layout, str(path))


def _one_column(text: str, path: Path, marks: str, layout: Layout) -> list[Row] | None:
    """The rows of a table with a single column, or None if the file is no such table.

    Its header does not show which separator the writer had in mind, and so which one has no
    quotes around it in the texts. An empty cell is a row here, since it cannot be a blank row's
    leftover separators.
    """
    for mark in marks:
        try:
            rows = _rows(text, path, keep_empty=True, delimiter=mark, strict=True)
        except InputError:
            continue
        if all(len(row.cells) == 1 for row in rows):
            break
    else:
        return None
    if layout.header:
        rows = list(itertools.dropwhile(lambda row: width(row) == 0, rows))
    if mark != marks[0]:
        warn(
            f"{path} was read as one column, with each line as one text, though some lines have "
            f"{marks[0]!r} outside quotes. If that separates columns, name every column in the "
            "first row."
        )
    if spaces := [row.line for row in rows if str(row.cells[0]).isspace()]:
        warn(
            f"{path} has rows with only white space, which were kept as documents: "
            f"{len(spaces):,}, first on line {spaces[0]}. If they are blank lines, delete them."
        )
    return rows


def parse_plain(text: str, path: Path, layout: Layout) -> Parsed:
    if not layout.header and "\t" in text:
        return as_frame(_tab_rows(text, path, None, False), layout, str(path))
    delimiter, header = _separator_and_header(text, "\t,;", layout.text)
    # Excel's "Unicode Text" is a table under the name .txt. Prose has phrases between its commas.
    like_names = delimiter == "\t" or all(len(name.split()) <= 1 for name in header)
    names_text = find_header([Row(1, header)], layout.text) is not None
    if layout.header and len(header) > 1 and like_names and names_text:
        return parse_delimited(text, path, layout)
    # Not str.splitlines, which also cuts at form feeds and at separators that a text may contain.
    lines = LINE_END.split(text.rstrip()) if text.strip() else []
    texts = [line for line in lines if line.strip()]
    _warn_if_not_documents([line[:300] for line in texts[:2000] if line[0] != " "], path)
    blank = len(lines) - len(texts)
    notes = [f"blank lines skipped: {blank:,}"] if blank else []
    return pd.DataFrame({"text": texts}, dtype=object), notes


def _warn_if_not_documents(lines: list[str], path: Path) -> None:
    for pattern, what in _NOT_DOCUMENTS.items():
        found = [match[0] for line in lines if (match := pattern.match(line))]
        is_code = "field code" in what  # one or two, such as RT, also begin ordinary lines
        if len(found) > max(len(lines) * (0.8 if is_code else 0.5), 1) and (
            not is_code or len(set(found)) > 3
        ):
            warn(f"{path} was read as one document a line, but most lines have ", what, ".")
            return


class _Reading(NamedTuple):
    """How a file begins if it is split at one separator."""

    separator: str
    header: Row
    named_in_row: int | None  # the first that names a wanted column
    filled_cells: int


def _separator_and_header(text: str, marks: str, wanted: Sequence[object]) -> tuple[str, list[str]]:
    """The separator that reveals the wanted column soonest, or failing that the most columns.

    Among equals, as with a header of one name, it is the first of the marks.
    """
    readings = []
    for mark in marks:
        if head := _rows(text, Path(), HEADER_WITHIN, delimiter=mark):
            tight = [
                row._replace(cells=[str(c).strip().strip("\"'") for c in row.cells]) for row in head
            ]
            header = head[find_header(tight, wanted) or 0]
            named_in_row = first_naming_row(tight, wanted)
            readings.append(_Reading(mark, header, named_in_row, sum(map(width, head))))
    if not readings:
        return marks[0], []
    if revealing := [reading for reading in readings if reading.named_in_row is not None]:
        best = min(revealing, key=lambda reading: (reading.named_in_row, -width(reading.header)))
    else:
        best = max(readings, key=lambda reading: (width(reading.header), reading.filled_cells))
    return best.separator, list(map(str, best.header.cells))


def _tab_rows(text: str, path: Path, n_columns: int | None, spaced: bool) -> list[Row]:
    """Many programs write TSV with no quoting, where a quote is a character like any other."""
    literal = _rows(text, path, delimiter="\t", quoting=csv.QUOTE_NONE)
    regular = n_columns is None or (
        n_columns > 1
        and all(len(cells) >= n_columns and not any(cells[n_columns:]) for _, cells, _ in literal)
    )
    try:
        quoted = _rows(text, path, delimiter="\t", skipinitialspace=spaced, strict=True)
    except InputError:
        if regular:
            return literal
        raise
    spanning = [row.line for row in quoted if any(LINE_END.search(str(cell)) for cell in row.cells)]
    if regular and spanning:
        warn(
            f"{path}, line {spanning[0]}: a quote joins several lines into one cell, though each "
            "looks like a whole row. If they are rows, remove the quote or save the file as CSV."
        )
    return quoted


def _rows(
    text: str, path: Path, most: int | None = None, *, keep_empty: bool = False, **dialect: Any
) -> list[Row]:
    """The rows that have a filled cell, or with `keep_empty` any cell.

    Unless the dialect is strict, a stray quote swallows the rest of the file.
    """
    reader = csv.reader((line[0] for line in _LINE.finditer(text)), **dialect)
    rows, line, after_blank = [], 1, False
    usual_limit = csv.field_size_limit(2**31 - 1)
    try:
        for cells in reader:
            filled = any(map(is_filled, cells))
            if filled or (keep_empty and cells):
                restored = [cell.replace(_RETURN_IN_CELL, "\r") for cell in cells]
                rows.append(Row(line, restored, after_blank))
            if len(rows) == most:
                break
            is_empty_text = len(cells) == 1  # as a table of one column has it
            line, after_blank = reader.line_num + 1, not filled and not is_empty_text
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} has unbalanced quotes ({error}). Put quotes around the whole "
            "cell, and double each quote inside it."
        ) from error
    finally:
        csv.field_size_limit(usual_limit)
    return rows
