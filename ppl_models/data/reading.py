"""From a table's columns to a corpus."""

import ast
import contextlib
import json
import os
import re
from collections.abc import Iterable, Sequence

import pandas as pd

from ppl_models.data.arguments import is_collection, is_missing
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import spelling_key
from ppl_models.data.tables import Table, read_table
from ppl_models.data.tokenizing import Tokenizer
from ppl_models.errors import Argument, InputError, warn

_OPTIONAL_COLUMNS = {"labels": "label", "tags": "tags", "id": "id"}
_TAG_SEPARATORS = ",;|、，；\n"
_QUOTED = r"'(?:[^'\\]|\\.)*'" + r'|"(?:[^"\\]|\\.)*"'


def read_corpus(
    source: str | os.PathLike[str] | pd.DataFrame | Table,
    *,
    text: str | Sequence[str] = "text",
    labels: str | None = "label",
    tags: str | None = "tags",
    id: str | None = "id",
    encoding: str | None = None,
    tag_separator: str | None = None,
    tokenizer: Tokenizer | None = None,
    language: str | None = None,
    stop_words: str | Iterable[str] | None = None,
    unlabeled: object = None,
    min_df: float = 1,
    max_df: float = 1.0,
    min_tag_df: float = 1,
) -> Corpus:
    """Read a file, a folder of text files whose subfolders are labels, or a DataFrame.

    A file is CSV, TSV, JSON Lines, JSON, plain text with one document a line (any of them may be
    gzipped), xlsx or Parquet. The separator and, without `encoding`, the encoding are detected.

    `text`, `labels`, `tags` and `id` name columns, in any case; several text columns are joined.
    The last three may be absent under their default names, and None ignores them. All other
    columns become `corpus.metadata`. Cells stay as typed, so labels from a CSV file are strings.

    A cell of tags is a list, or tags separated by `tag_separator`: by default whichever of
    , ; | and 、 the most cells contain. The other options are those of `Corpus.from_texts`.
    """
    text_names = list(text) if is_collection(text) else [text]
    read = read_table(source, encoding, text_names)
    table, origin = read.frame, read.origin
    text_columns = _text_columns(read, text_names)
    label_column = _find_column(table, labels, "labels", origin)
    tag_column = _find_column(table, tags, "tags", origin)
    id_column = _find_column(table, id, "id", origin)
    used = [*text_columns, label_column, tag_column, id_column]
    try:
        corpus = Corpus.from_texts(
            _joined_texts(table, text_columns),
            tokenizer=tokenizer,
            language=language,
            stop_words=stop_words,
            labels=None if label_column is None else table[label_column],
            tags=None if tag_column is None else _tag_lists(table[tag_column], tag_separator),
            unlabeled=unlabeled,
            min_df=min_df,
            max_df=max_df,
            min_tag_df=min_tag_df,
            ids=None if id_column is None else table[id_column],
            metadata=_other_columns(table, used),
        )
    except InputError as error:
        raise InputError(f"{origin}: ", *error.args) from None
    corpus.notes = (*read.notes, *corpus.notes)
    return corpus


def texts_of(read: Table, names: Sequence[object]) -> pd.Series:
    """The text of each row, as `read_corpus` would take it from these columns."""
    return _joined_texts(read.frame, _text_columns(read, names))


def _text_columns(read: Table, names: Sequence[object]) -> list[object]:
    if read.frame.columns.empty:
        raise InputError(f"{read.origin} has no documents: it is empty.")
    if not names or None in names:
        raise InputError(f"text must name one or more of the columns {_listed(read.frame)}.")
    return [_find_column(read.frame, name, "text", read.origin) for name in names]


def _find_column(table: pd.DataFrame, name: object, argument: str, origin: str) -> object:
    if name is None:
        return None
    if not isinstance(name, str | int):
        raise InputError(f"{argument} must be the name of a column: one of {_listed(table)}.")
    named = Argument(f"{argument}=")
    alike = [column for column in table.columns if spelling_key(column) == spelling_key(name)]
    found = [column for column in alike if column == name] or alike
    if len(found) == 1:
        if len(alike) > 1:
            warn(f"{origin} has the columns {alike}. Only {name!r} was read for ", named, ".")
        return found[0]
    if not found and name == _OPTIONAL_COLUMNS.get(argument):
        return None
    problem = f"{len(found)} columns named {name!r}" if found else f"no column {name!r}"
    advice = ["rename all but one"] if found else ["name the right one with ", named]
    raise InputError(f"{origin} has {problem}. Its columns are {_listed(table)}; ", *advice, ".")


def _listed(table: pd.DataFrame, most: int = 40) -> str:
    names = [f"{name!r:.60}" for name in table.columns[:most]]
    return f"[{', '.join(names)}{', ...' if len(table.columns) > most else ''}]"


def _other_columns(table: pd.DataFrame, used: list[object]) -> pd.DataFrame:
    """The unused columns. One whose name is blank or repeated is named by its position."""
    repeated = table.columns.duplicated()
    names = [
        f"{name} column {i + 1}".strip() if repeated[i] or not str(name).strip() else name
        for i, name in enumerate(table.columns)
    ]
    unused = [column not in used for column in table.columns]
    return table.set_axis(names, axis=1).loc[:, unused].infer_objects()


def _joined_texts(table: pd.DataFrame, columns: list[object]) -> pd.Series:
    parts = [_texts(table[column]) for column in columns]
    texts = ["\n".join(filter(None, cells)) for cells in zip(*parts, strict=True)]
    return pd.Series(texts, index=table.index, dtype=object)


def _texts(column: pd.Series) -> list[str]:
    texts = []
    for row, cell in enumerate(column, start=1):
        if not pd.api.types.is_scalar(cell) or isinstance(cell, bytes):
            raise InputError(
                f"document {row} has {type(cell).__name__} in the column {column.name!r}, not "
                "text. For lists of tokens use Corpus.from_tokens."
            )
        texts.append("" if is_missing(cell) else str(cell))
    return texts


def _tag_lists(column: pd.Series, separator: str | None) -> list[object]:
    if separator is not None and (not isinstance(separator, str) or not separator):
        raise InputError(
            Argument(f"tag_separator={separator!r}"), ' must be a string such as "," or " ".'
        )
    cells = [_as_list_if_one(cell) for cell in column]
    if separator is None:
        separator = _guess_separator([cell for cell in cells if isinstance(cell, str) and cell])
    at = None if separator == " " else separator  # any white space, full-width included
    return [
        [tag.strip() for tag in cell.split(at)] if isinstance(cell, str) else cell for cell in cells
    ]


def _as_list_if_one(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer():  # pandas' integers, once one is missing
        return [int(cell)]
    if not isinstance(cell, str):
        return [cell] if pd.api.types.is_scalar(cell) else cell
    cell = cell.strip()
    if not (cell.startswith("[") and cell.endswith("]")):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    # pandas writes a list as Python does, and an array as NumPy does: with no commas.
    if re.fullmatch(rf"\[(?:(?:{_QUOTED})[\s,]*)+\]", cell):
        with contextlib.suppress(ValueError, SyntaxError):
            return [ast.literal_eval(tag) for tag in re.findall(_QUOTED, cell)]
    return cell if "]" in cell[:-1] else cell[1:-1]


def _guess_separator(cells: list[str]) -> str:
    uses = {mark: sum(mark in cell for cell in cells) for mark in _TAG_SEPARATORS}
    separator = max(uses, key=uses.__getitem__)
    others = [cell for cell in cells if separator not in cell and set(cell) & uses.keys()]
    phrases = {cell for cell in cells if separator not in cell and len(cell.split()) > 1}
    if others:
        warn(
            f"Tags were split at {separator!r}, so {others[0]!r} was read as one tag. Pass ",
            Argument("tag_separator="),
            " to choose or confirm the separator.",
        )
    elif len(phrases) > max(len(cells) / 2, 1):
        warn(
            f"Most cells give one long tag of their own, such as {min(phrases)!r}. If spaces "
            "separate the tags, pass ",
            Argument('tag_separator=" "'),
            "; if not, ",
            Argument('tag_separator=","'),
            ".",
        )
    return separator
