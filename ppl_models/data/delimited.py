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
from ppl_models.data.headers import (
    HEADER_SEARCH_ROWS,
    Layout,
    Parsed,
    Row,
    find_header,
    first_row_naming,
    is_filled,
    n_filled,
    table_from_rows,
)
from ppl_models.errors import Argument, InputError, Message, warn

# Each string lists the separators that are tried, with the likeliest first.
_CSV_SEPARATORS = ",;\t|"
_TSV_SEPARATORS = "\t,;"

_LINE_END = re.compile(r"\r\n?|\n")
_LINE_WITH_ITS_END = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# Excel takes a first line such as "sep=;" as the name of the separator.
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_SINGLE_QUOTED_NAME = re.compile(r" ?'[^']+'")

_LONE_RETURN = re.compile(r"\r(?!\n)")
# This hides a carriage return from the CSV parser. It is a lone surrogate, which decoded text
# never contains.
_RETURN_PLACEHOLDER = "\ud800"

# The start of a plain text file is searched for signs that its lines are not documents.
_SAMPLED_LINES = 2000
_SAMPLED_CHARACTERS_PER_LINE = 300

# Programs wrap prose at a width in this range. A line that was wrapped nearly fills that width.
_WRAPPING_WIDTHS = range(50, 135)
_SHARE_OF_WIDTH_FILLED = 0.75
# A file is taken for wrapped prose if these shares of its lines run on, and end a sentence.
_MIN_SHARE_RUNNING_ON = 0.2
_MIN_SHARE_WITH_SENTENCE_END = 0.1
_SENTENCE_END = re.compile(r"[.!?][\"')”’]?(?:\s|$)")


class _OtherFormat(NamedTuple):
    """A kind of file that may be named .txt although its lines are not documents."""

    line_start: re.Pattern[str]
    description: str
    """What its lines have, and what to do about it."""
    share_of_lines: float = 0.5
    """More than this share of the lines must begin in that way."""
    min_distinct_starts: int = 1


_OTHER_FORMATS = (
    _OtherFormat(
        re.compile(r"[^\t]+\t+\S"),
        Message(
            "a tab. If it is a table, pass ",
            Argument("header=False"),
            " and a column's number, as in ",
            Argument("text=1"),
        ),
    ),
    _OtherFormat(
        re.compile(r"__label__"),
        "fastText's __label__. Put labels and texts in two columns of a CSV",
    ),
    _OtherFormat(re.compile(r'\{\s*"'), "JSON. End the file's name in .jsonl"),
    # Ordinary lines may begin with one or two such codes, as in "RT", so more evidence is needed.
    _OtherFormat(
        re.compile(r"(?:[A-Z][A-Z0-9](?: |$)|[A-Z]{2,4} *-(?: |$)|%[A-Z0-9] )"),
        "a field code, as bibliographic records do. Export them as a table, such as CSV",
        share_of_lines=0.8,
        min_distinct_starts=4,
    ),
)


def parse_delimited(text: str, path: Path, layout: Layout) -> Parsed:
    """Read a CSV or TSV file.

    Before Python 3.13, pandas puts no quotes around a text that has a carriage return in it. So
    where rows end in line feeds, a lone carriage return is first tried as a part of its cell.
    """
    first_end = _LINE_END.search(text)
    rows_end_in_line_feeds = first_end is not None and first_end[0] == "\n" and text.endswith("\n")
    if rows_end_in_line_feeds and _LONE_RETURN.search(text):
        # An error means that rows ran together, so the carriage returns were line ends after all.
        with contextlib.suppress(InputError):
            return _parse_table(_LONE_RETURN.sub(_RETURN_PLACEHOLDER, text), path, layout)
    return _parse_table(text, path, layout)


def parse_plain(text: str, path: Path, layout: Layout) -> Parsed:
    """Read a .txt file, which has one document a line unless it turns out to be a table."""
    if not layout.has_header and "\t" in text:
        rows = _tab_separated_rows(text, path, n_columns=None, skip_spaces=False)
        return table_from_rows(rows, layout, str(path))
    if layout.has_header and _begins_with_header(text, layout.text_columns):
        return parse_delimited(text, path, layout)
    # str.splitlines would also cut at form feeds, and at other separators that a text may contain.
    lines = _LINE_END.split(text.rstrip()) if text.strip() else []
    texts = [line for line in lines if line.strip()]
    _warn_if_not_documents(texts, path)
    _warn_if_wrapped(lines, path)
    n_blank = len(lines) - len(texts)
    notes = [f"blank lines skipped: {n_blank:,}"] if n_blank else []
    return pd.DataFrame({"text": texts}, dtype=object), notes


def _begins_with_header(text: str, text_names: Sequence[object]) -> bool:
    """Whether a .txt file is a table with a text column, as Excel's "Unicode Text" is."""
    separator, header = _find_separator_and_header(text, _TSV_SEPARATORS, text_names)
    # A header has single words between its commas, where prose has phrases.
    looks_like_names = separator == "\t" or all(len(name.split()) <= 1 for name in header)
    names_text_column = find_header([Row(1, header)], text_names) is not None
    return len(header) > 1 and looks_like_names and names_text_column


def _warn_if_not_documents(texts: list[str], path: Path) -> None:
    """Warn if most lines begin as those of another format do. Indented lines do not count."""
    sample = [
        line[:_SAMPLED_CHARACTERS_PER_LINE] for line in texts[:_SAMPLED_LINES] if line[0] != " "
    ]
    for other in _OTHER_FORMATS:
        starts = [match[0] for match in map(other.line_start.match, sample) if match]
        is_common = len(starts) > max(len(sample) * other.share_of_lines, 1)
        if is_common and len(set(starts)) >= other.min_distinct_starts:
            warn(
                f"{path} was read as one document a line, but most lines have ",
                other.description,
                ".",
            )
            return


def _warn_if_wrapped(lines: list[str], path: Path) -> None:
    """Warn if many sentences run on from one line to the next, as in abstracts, mail and books."""
    lines = [line.strip() for line in lines[:_SAMPLED_LINES]]
    lengths = sorted(len(line) for line in lines if line)
    width = lengths[len(lengths) * 9 // 10] if lengths else 0
    if width not in _WRAPPING_WIDTHS:
        return
    running_on = [
        number
        for number, (line, next_line) in enumerate(itertools.pairwise(lines), start=1)
        if len(line) >= _SHARE_OF_WIDTH_FILLED * width
        and line[-1] not in ".!?"
        and next_line[:1].islower()
    ]
    n_with_sentence_end = sum(bool(_SENTENCE_END.search(line)) for line in lines)
    is_prose = n_with_sentence_end >= _MIN_SHARE_WITH_SENTENCE_END * len(lengths)
    if is_prose and len(running_on) > max(_MIN_SHARE_RUNNING_ON * len(lengths), 2):
        warn(
            f"{path} was read as one document a line, but its sentences run on from line to line, "
            f"as on line {running_on[0]}. If a document has several lines, export a table with a "
            "row for each, such as CSV, or give a folder with a file for each."
        )


def _parse_table(text: str, path: Path, layout: Layout) -> Parsed:
    if separator_line := _EXCEL_SEPARATOR_LINE.match(text):
        candidates = separator_line[1]
        text = text[separator_line.end() :]
    elif format_suffix(path) in (".tsv", ".txt"):
        candidates = _TSV_SEPARATORS
    else:
        candidates = _CSV_SEPARATORS
    return table_from_rows(_table_rows(text, path, candidates, layout), layout, str(path))


def _table_rows(text: str, path: Path, candidates: str, layout: Layout) -> list[Row]:
    """Split a table into rows, with the separator and the quoting that its header shows."""
    text_names = layout.text_columns if layout.has_header else ()
    separator, header = _find_separator_and_header(text, candidates, text_names)
    # A space after a separator is part of the cell, unless the header has one after each.
    skip_spaces = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    dialect: dict[str, Any] = {
        "delimiter": separator,
        "skipinitialspace": skip_spaces,
        "strict": True,
    }
    if layout.has_header and any(map(_SINGLE_QUOTED_NAME.fullmatch, header)):  # Weka writes these.
        escape = "\\" if "\\'" in text else None
        return _split_rows(text, path, **dialect, quotechar="'", escapechar=escape)
    if len(header) == 1 and separator == candidates[0]:
        rows = _single_column_rows(text, path, candidates, layout)
        if rows:
            return rows
    if separator == "\t":
        return _tab_separated_rows(text, path, len(header), skip_spaces)
    return _split_rows(text, path, **dialect)


class _Trial(NamedTuple):
    """How the first rows of a file come out if they are split at one separator."""

    separator: str
    header: Row
    naming_row: int | None
    """The position of the first row that names a text column, if any does."""
    n_filled_cells: int


def _find_separator_and_header(
    text: str, candidates: str, text_names: Sequence[object]
) -> tuple[str, list[str]]:
    """The separator that shows a text column soonest, or else the most columns, and the header.

    A tie, as with a header of one name, goes to the first of the candidates.
    """
    trials = []
    for separator in candidates:
        first_rows = _split_rows(text, Path(), HEADER_SEARCH_ROWS, delimiter=separator)
        if not first_rows:
            continue
        stripped = [_without_quotes(row) for row in first_rows]
        header = first_rows[find_header(stripped, text_names) or 0]
        naming_row = first_row_naming(stripped, text_names)
        trials.append(_Trial(separator, header, naming_row, sum(map(n_filled, first_rows))))
    if not trials:
        return candidates[0], []
    with_text_column = [trial for trial in trials if trial.naming_row is not None]
    if with_text_column:
        best = min(with_text_column, key=lambda trial: (trial.naming_row, -n_filled(trial.header)))
    else:
        best = max(trials, key=lambda trial: (n_filled(trial.header), trial.n_filled_cells))
    return best.separator, [str(cell) for cell in best.header.cells]


def _without_quotes(row: Row) -> Row:
    return row._replace(cells=[str(cell).strip().strip("\"'") for cell in row.cells])


def _single_column_rows(text: str, path: Path, candidates: str, layout: Layout) -> list[Row] | None:
    """The rows of a table with a single column, or None if the file is no such table.

    A header of one name does not show which separator the writer had in mind. The writer put
    quotes around every text that contains that one, so it is the first that splits no row. An
    empty cell is a row here, since it cannot be the leftover separators of a blank row.
    """
    for separator in candidates:
        try:
            rows = _split_rows(text, path, keep_empty=True, delimiter=separator, strict=True)
        except InputError:
            continue
        if all(len(row.cells) == 1 for row in rows):
            break
    else:
        return None
    if layout.has_header:
        rows = list(itertools.dropwhile(lambda row: n_filled(row) == 0, rows))
    if separator != candidates[0]:
        warn(
            f"{path} was read as one column, with each line as one text, though some lines have "
            f"{candidates[0]!r} outside quotes. If that separates columns, name every column in "
            "the first row."
        )
    space_lines = [row.line for row in rows if str(row.cells[0]).isspace()]
    if space_lines:
        warn(
            f"{path} has rows with only white space, which were kept as documents: "
            f"{len(space_lines):,}, first on line {space_lines[0]}. If they are blank lines, "
            "delete them."
        )
    return rows


def _tab_separated_rows(
    text: str, path: Path, n_columns: int | None, skip_spaces: bool
) -> list[Row]:
    """The rows of a TSV file, read with quoting if its quotes are balanced, and else without.

    Many programs write TSV with no quoting, so that a quote is a character like any other.
    """
    unquoted = _split_rows(text, path, delimiter="\t", quoting=csv.QUOTE_NONE)
    each_line_is_a_row = n_columns is None or _all_have_width(unquoted, n_columns)
    try:
        quoted = _split_rows(text, path, delimiter="\t", skipinitialspace=skip_spaces, strict=True)
    except InputError:
        if each_line_is_a_row:
            return unquoted
        raise
    joined_lines = [row.line for row in quoted if _has_line_break(row)]
    if each_line_is_a_row and joined_lines:
        warn(
            f"{path}, line {joined_lines[0]}: a quote joins several lines into one cell, though "
            "each looks like a whole row. If they are rows, remove the quote or save the file as "
            "CSV."
        )
    return quoted


def _all_have_width(rows: list[Row], n_columns: int) -> bool:
    """Whether there are several columns, and every row has them all and then only empty cells."""
    if n_columns <= 1:
        return False
    return all(len(row.cells) >= n_columns and not any(row.cells[n_columns:]) for row in rows)


def _has_line_break(row: Row) -> bool:
    return any(_LINE_END.search(str(cell)) for cell in row.cells)


def _split_rows(
    text: str, path: Path, max_rows: int | None = None, *, keep_empty: bool = False, **dialect: Any
) -> list[Row]:
    """Run Python's CSV parser, and return the rows that have a filled cell.

    With `keep_empty`, a row needs only to have a cell. Unless the dialect is strict, a stray quote
    swallows the rest of the file instead of raising an error.
    """
    reader = csv.reader((match[0] for match in _LINE_WITH_ITS_END.finditer(text)), **dialect)
    rows = []
    line = 1
    after_blank = False
    # The limit on the length of a cell is global, so it is put back afterwards.
    previous_limit = csv.field_size_limit(2**31 - 1)
    try:
        for cells in reader:
            has_filled_cell = any(map(is_filled, cells))
            if has_filled_cell or (keep_empty and cells):
                restored = [cell.replace(_RETURN_PLACEHOLDER, "\r") for cell in cells]
                rows.append(Row(line, restored, after_blank))
            if len(rows) == max_rows:
                break
            line = reader.line_num + 1
            # A lone empty cell is no blank row: it is how a table of one column has an empty text.
            after_blank = not has_filled_cell and len(cells) != 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} has unbalanced quotes ({error}). Put quotes around the whole "
            "cell, and double each quote inside it."
        ) from error
    finally:
        csv.field_size_limit(previous_limit)
    return rows
