"""What the cells of a table stand for: missing values, labels, and lists of tags."""

import ast
import contextlib
import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from ppl_models.data.export import is_formula
from ppl_models.data.validation import is_collection
from ppl_models.errors import Argument, InputError, warn

# R, Excel, pandas and databases write these marks in an empty cell.
_USUAL_MISSING_MARK = re.compile(
    r"NA|#?N/A|<NA>|NaN|nan|NULL|null|\\N|#(?:VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!)"
)
# A longer cell is not compared with the marks, which saves time on a column of texts.
_MAX_MARK_CHARACTERS = 11
# Sites and databases put a remark in place of a text that they lack, such as "[deleted]".
_PLACEHOLDER = re.compile(r"\[[\w ]{3,40}\]")
_MAX_MARKS_SHOWN = 6

# The separator of tags is guessed from among these.
_TAG_SEPARATORS = ",;|、，；\n"
_COMMAS = ",、，"
# These may also separate tags. They are never guessed, and are only suggested in a warning.
_UNUSUAL_TAG_SEPARATORS = "#\t• /\\+:&>"
# These hardly ever stand inside a tag, so one cell that has them is enough for that warning.
_NEVER_INSIDE_A_TAG = "#\t•"

# The next four patterns describe a collection as Python, NumPy, R or SQL prints it.
# The whole is in brackets, which may follow a name, as in `c("a", "b")`.
_IN_BRACKETS = re.compile(r"(?s)\w*[(\[{].*[)\]}]")
# An item is a string in single or double quotes, or an integer.
_ITEM = re.compile(r"""(?<![\w.])(?:u?'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?=[\s,)\]}]))""")
# Around and between the items stand names of types, missing values and punctuation.
_AROUND_ITEMS = re.compile(
    r"\b(?:np\.\w+|c|list|set|frozenset|array|ARRAY|Index)(?=[(\[])|\b(?:nan|None|NA|NULL)\b"
    r"|[\s,(){}\[\]]"
)
# NumPy adds `, dtype=...` at the end, and R prints an empty vector as `character(0)`.
_ITEM_TYPE = re.compile(r",\s*dtype=[^()]*(?=\)$)|^character(?=\(0\)$)|(?<=^character\()0")


def missing_marks(missing: object) -> tuple[str, ...]:
    """Check the option `missing`, and return its marks without outer spaces."""
    if missing is None:
        return ()
    marks = list(missing) if is_collection(missing) else [missing]
    if not all(isinstance(mark, str) for mark in marks):
        raise InputError(f'missing must be a list of strings, such as ["NA"], not {missing!r:.60}.')
    return tuple(str(mark).strip() for mark in marks)


def without_missing_marks(
    frame: pd.DataFrame, columns: list[object], marks: Sequence[str]
) -> pd.DataFrame:
    """The table with None in place of each cell of these columns that is one of the marks."""
    if not marks:
        return frame
    frame = frame.copy()
    for name in columns:
        cells = [
            None if isinstance(cell, str) and cell.strip() in marks else cell
            for cell in frame[name]
        ]
        frame[name] = pd.Series(cells, frame.index, object)
    return frame


def warn_of_missing_marks(
    columns: Mapping[object, pd.Series], text_columns: Sequence[object], origin: str
) -> None:
    """Warn once if cells such as "NA", which may mean nothing, are about to be read as typed."""
    names = []
    marks: Counter[str] = Counter()
    has_placeholders = False
    for name, column in columns.items():
        short_cells = Counter(
            cell
            for cell in column.tolist()
            if isinstance(cell, str)
            and (len(cell) <= _MAX_MARK_CHARACTERS or (cell[0] == "[" and name in text_columns))
        )
        for cell, n_cells in short_cells.items():
            mark = cell.strip()
            is_placeholder = name in text_columns and n_cells > 1 and _PLACEHOLDER.fullmatch(mark)
            if is_placeholder or _USUAL_MISSING_MARK.fullmatch(mark):
                names.append(name)
                marks[mark] += n_cells
                has_placeholders |= bool(is_placeholder)
    if marks:
        shown = [mark for mark, _ in marks.most_common(_MAX_MARKS_SHOWN)]
        meaning = "is boilerplate for" if has_placeholders else "marks"
        warn(
            f"{origin}: {', '.join(shown)} was read as typed, in {marks.total():,} cells of the "
            f"columns {list(dict.fromkeys(names))}. If it {meaning} an empty cell, pass ",
            Argument(f"missing={shown}"),
            "; to keep it, ",
            Argument("missing=[]"),
            ".",
        )


def without_formula_guard(cell: object) -> object:
    """Drop the apostrophe by which an exported sheet keeps a cell from running as a formula."""
    if isinstance(cell, str) and cell.startswith("'") and is_formula(cell[1:]):
        return cell[1:]
    return cell


def label_in(cell: object) -> object:
    """The label in a cell. A printed list of one label, or of none, is returned as a list."""
    if isinstance(cell, str) and cell.startswith(("['", '["', "[]")):
        items = _parse_printed_collection(cell)
        if items is not None and len(items) < 2:
            return items
    return without_formula_guard(cell)


def tag_lists(column: Iterable[object], separator: str | None) -> list[object]:
    """The tags in each cell of a column. If the separator is None, it is guessed.

    A cell that is neither a string nor a list is passed on, for `labels.clean_tags` to judge.
    """
    if separator is not None and (not isinstance(separator, str) or not separator):
        raise InputError(
            Argument(f"tag_separator={separator!r}"), ' must be a string such as "," or " ".'
        )
    cells = [_parse_tag_cell(without_formula_guard(cell)) for cell in column]
    if separator is None:
        separator = _guess_tag_separator([cell for cell in cells if isinstance(cell, str) and cell])
    # With None, str.split cuts at any white space, full-width spaces included.
    split_at = None if separator == " " else separator
    return [
        [tag.strip() for tag in cell.split(split_at)] if isinstance(cell, str) else cell
        for cell in cells
    ]


def _parse_tag_cell(cell: object) -> object:
    """The tags of a cell that spells out a collection, or else a string that is yet to be split."""
    # pandas turns a column of integers into floats as soon as one is missing.
    if isinstance(cell, float) and cell.is_integer():
        return [int(cell)]
    if not isinstance(cell, str):
        return [cell] if pd.api.types.is_scalar(cell) else cell
    cell = cell.strip()
    items = _parse_printed_collection(cell)
    if items is not None:
        return items
    if re.fullmatch(r"(?:<[^<>]+>\s*)+", cell):  # Stack Exchange writes <python><web>.
        return re.findall(r"<([^<>]+)>", cell)
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        return _parse_bracketed_cell(cell)
    return cell


def _parse_printed_collection(cell: str) -> list[object] | None:
    """The items of a printed collection of quoted strings or integers, or None if it is not one."""
    collection = _ITEM_TYPE.sub("", cell)
    if not _IN_BRACKETS.fullmatch(collection):
        return None
    unexplained = _AROUND_ITEMS.sub("", _ITEM.sub(" ", collection))
    if unexplained:
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return list(json.loads(cell))
    with contextlib.suppress(ValueError, SyntaxError):
        return [ast.literal_eval(item) for item in _ITEM.findall(collection)]
    return None


def _parse_bracketed_cell(cell: str) -> object:
    """Interpret a cell in square or curly brackets that is not a plain printed collection."""
    # Mappings and nested lists are parsed too, so that they are refused later and not split.
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell)
    closes_early = cell[-1] in cell[:-1]
    if closes_early and '"' not in cell:  # Each tag has its own brackets, as in "[a], [b]".
        return cell
    inside = cell[1:-1]
    if cell[0] == "[":
        return inside
    # What is left is an array as PostgreSQL prints one: {tea,"green, dried",NULL}.
    reader = csv.reader([" ".join(inside.split())], escapechar="\\", skipinitialspace=True)
    return [tag for tag in next(reader, []) if tag != "NULL"]


def _guess_tag_separator(cells: list[str]) -> str:
    """The separator that the most cells contain. A doubtful guess gives a warning."""
    cells_with = {mark: [cell for cell in cells if mark in cell] for mark in _TAG_SEPARATORS}
    separator, runner_up, *_ = sorted(cells_with, key=lambda mark: -len(cells_with[mark]))
    # A comma that mostly stands beside another separator is part of a tag: "Bread, Rye; Baking".
    n_with_both = sum(separator in cell for cell in cells_with[runner_up])
    if separator in _COMMAS and n_with_both >= max(len(cells_with[separator]) / 2, 1):
        separator = runner_up
    if not cells_with[separator]:
        _warn_of_unusual_separator(cells)
        return separator
    doubtful_tag = _tag_with_another_separator(cells_with, separator)
    if doubtful_tag:
        warn(
            f"Tags were split at {separator!r}, so {doubtful_tag!r} was read as one tag. Pass ",
            Argument("tag_separator="),
            " to choose or confirm the separator.",
        )
    elif len(cells_with[separator]) < len(cells) / 10:
        _warn_of_unusual_separator(cells)
    return separator


def _tag_with_another_separator(cells_with: dict[str, list[str]], separator: str) -> str:
    """A tag that contains another of the usual separators and may be several tags, or else ""."""
    doubtful = []
    for mark in cells_with.keys() - {separator}:
        for cell in cells_with[mark]:
            # In a cell that is split at a stronger mark than a comma, other marks belong to tags.
            if separator in _COMMAS or separator not in cell:
                doubtful += [tag for tag in cell.split(separator) if mark in tag]
    return min(doubtful, default="").strip()


def _warn_of_unusual_separator(cells: list[str]) -> None:
    """Warn if cells that were read as one tag seem to hold several, as "python web" may.

    One sign is that many distinct cells have the same mark between words. Another is that the
    parts of such cells are whole cells elsewhere in the column.
    """
    distinct = set(cells)
    for mark in _UNUSUAL_TAG_SEPARATORS:
        # A "#" must touch the word after it, since "c# basics" is one tag.
        pattern = r"\w\s*#\w" if mark == "#" else rf"\w\s*{re.escape(mark)}\s*\w"
        suspects = sorted(filter(re.compile(pattern).search, distinct))
        if not suspects:
            continue
        n_with_known_part = sum(
            not distinct.isdisjoint(map(str.strip, cell.split(mark))) for cell in suspects
        )
        is_common = len(suspects) > max(len(cells) / 2, 1)
        parts_recur = n_with_known_part >= max(len(suspects) / 2, 2)
        if is_common or parts_recur or mark in _NEVER_INSIDE_A_TAG:
            warn(
                f"Cells such as {suspects[0]!r} were read as one tag. If they hold several, pass ",
                _separator_option(mark),
                "; if not, ",
                _separator_option(","),
                ".",
            )
            return


def _separator_option(mark: str) -> Argument:
    return Argument(f"tag_separator={json.dumps(mark, ensure_ascii=False)}")
