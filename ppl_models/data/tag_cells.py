"""From the cells of a column to lists of tags."""

import ast
import contextlib
import csv
import json
import re
from collections.abc import Iterable

import pandas as pd

from ppl_models.errors import Argument, InputError, Message, warn

_SEPARATORS, _COMMAS = ",;|、，；\n", ",、，"
_SUSPECTS, _IN_NO_TAG = "#\t• /\\+:&>", "#\t•"
_ITEM = re.compile(r"""(?<![\w.])(?:u?'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?=[\s,)\]}]))""")
# What Python, NumPy, R and SQL put around and between the items of a collection.
_SYNTAX = re.compile(
    r"\b(?:np\.\w+|c|list|set|frozenset|array|ARRAY|Index)(?=[(\[])|\b(?:nan|None|NA|NULL)\b"
    r"|[\s,(){}\[\]]"
)
_TYPE = re.compile(r",\s*dtype=[^()]*(?=\)$)|^character(?=\(0\)$)|(?<=^character\()0")


def tag_lists(column: Iterable[object], separator: str | None) -> list[object]:
    if separator is not None and (not isinstance(separator, str) or not separator):
        raise InputError(
            Argument(f"tag_separator={separator!r}"), ' must be a string such as "," or " ".'
        )
    cells = list(map(_as_list_if_one, column))
    if separator is None:
        separator = _guess_separator([cell for cell in cells if isinstance(cell, str) and cell])
    at = None if separator == " " else separator  # any white space, full-width included
    return [
        [tag.strip() for tag in cell.split(at)] if isinstance(cell, str) else cell for cell in cells
    ]


def printed_collection(cell: str) -> list[object] | None:
    """The items, if the cell is nothing but quoted strings or integers in a program's brackets."""
    bare = _TYPE.sub("", cell)
    if not re.fullmatch(r"(?s)\w*[(\[{].*[)\]}]", bare) or _SYNTAX.sub("", _ITEM.sub(" ", bare)):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return list(json.loads(cell))
    with contextlib.suppress(ValueError, SyntaxError):
        return [ast.literal_eval(item) for item in _ITEM.findall(bare)]
    return None


def _as_list_if_one(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer():  # pandas' integers, once one is missing
        return [int(cell)]
    if not isinstance(cell, str):
        return [cell] if pd.api.types.is_scalar(cell) else cell
    cell = cell.strip()
    if (items := printed_collection(cell)) is not None:
        return items
    if re.fullmatch(r"(?:<[^<>]+>\s*)+", cell):
        return re.findall(r"<([^<>]+)>", cell)
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return cell
    for parse in json.loads, ast.literal_eval:  # mappings and nested lists, which are then refused
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell)
    if cell[-1] in cell[:-1] and '"' not in cell:  # several tags, each in brackets
        return cell
    if cell[0] == "[":
        return cell[1:-1]
    array = csv.reader([" ".join(cell[1:-1].split())], escapechar="\\", skipinitialspace=True)
    return [tag for tag in next(array, []) if tag != "NULL"]  # as PostgreSQL prints one


def _option(mark: str) -> Argument:
    return Argument(f"tag_separator={json.dumps(mark, ensure_ascii=False)}")


def _guess_separator(cells: list[str]) -> str:
    having = {mark: [cell for cell in cells if mark in cell] for mark in _SEPARATORS}
    separator, *rest = sorted(having, key=lambda mark: -len(having[mark]))
    beside = [cell for cell in having[rest[0]] if separator in cell]
    if separator in _COMMAS and len(beside) >= max(len(having[separator]) / 2, 1):
        separator = rest[0]  # as in "Bread, Rye; Baking"
    if not having[separator]:
        _warn_if_joined(cells)
        return separator
    doubtful = (
        tag
        for mark in having.keys() - {separator}
        for cell in having[mark]
        if separator in _COMMAS or separator not in cell
        for tag in cell.split(separator)
        if mark in tag
    )
    if example := min(doubtful, default="").strip():
        warn(
            f"Tags were split at {separator!r}, so {example!r} was read as one tag. Pass ",
            Argument("tag_separator="),
            " to choose or confirm the separator.",
        )
    elif len(having[separator]) < len(cells) / 10:
        _warn_if_joined(cells)
    return separator


def _warn_if_joined(cells: list[str]) -> None:
    """Several tags in a cell make many distinct cells, whose parts are whole cells elsewhere."""
    distinct = set(cells)
    for mark in _SUSPECTS:
        between = re.compile(rf"\w\s*{re.escape(mark)}\s*\w" if mark != "#" else r"\w\s*#\w")
        joined = sorted(cell for cell in distinct if between.search(cell))
        reused = sum(not distinct.isdisjoint(map(str.strip, cell.split(mark))) for cell in joined)
        mostly = len(joined) > max(len(cells) / 2, 1) or (joined and mark in _IN_NO_TAG)
        if mostly or reused >= max(len(joined) / 2, 2):
            advice = Message("pass ", _option(mark), "; if not, ", _option(","), ".")
            warn(
                f"Cells such as {joined[0]!r} were read as one tag. If they hold several, ", advice
            )
            return
