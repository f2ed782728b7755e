"""From a table's columns to a corpus."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from ppl_models.data import cells
from ppl_models.data.corpus import Corpus
from ppl_models.data.count_files import Counts
from ppl_models.data.labels import spelling_key
from ppl_models.data.tables import Table, read_table
from ppl_models.data.tag_cells import tag_lists
from ppl_models.data.tokenizing import Tokenizer
from ppl_models.data.validation import (
    encodable,
    is_collection,
    is_integer,
    is_missing,
)
from ppl_models.data.word_lists import WordList, vocabulary_list
from ppl_models.errors import Argument, InputError, warn

_OPTIONAL_COLUMNS = {"labels": "label", "tags": "tags", "id": "id"}

Column = str | int


def read_corpus(
    source: str | os.PathLike[str] | pd.DataFrame | Table,
    *,
    text: Column | Sequence[Column] = "text",
    labels: Column | None = "label",
    tags: Column | None = "tags",
    id: Column | None = "id",
    encoding: str | None = None,
    header: bool = True,
    sheet: str | int | None = None,
    missing: str | Iterable[str] | None = None,
    tag_separator: str | None = None,
    tokenizer: Tokenizer | None = None,
    language: str | None = None,
    stop_words: WordList = None,
    vocabulary: WordList = None,
    phrases: bool = False,
    strip_html: bool = False,
    digits: bool = False,
    unlabeled: object = None,
    min_df: float = 1,
    max_df: float = 1.0,
    min_tag_df: float = 1,
) -> Corpus:
    """Read a file, a folder of text files whose subfolders are labels, or a DataFrame.

    A file is CSV, TSV, JSON Lines, JSON, plain text with one document a line, word counts (any of
    them may be gzipped), xlsx or Parquet. The separator and the encoding are detected.

    `text`, `labels`, `tags` and `id` name columns, in any case; several text columns are joined.
    With `header=False` they are numbers from 0. The last three may be absent under their default
    names, and None ignores them. All other columns become `corpus.metadata`. Cells stay as typed,
    so labels from a CSV file are strings, unless `missing` lists them as marks of an empty cell.

    A cell of tags is a list, or tags separated by `tag_separator`: by default whichever of
    , ; | and 、 the most cells contain. The other options are those of `Corpus.from_texts`.
    """
    text_names = list(text) if is_collection(text) else [text]
    read = read_table(source, encoding, text_names, header, sheet)
    table, origin = read.frame, read.origin
    of_texts: dict[str, Any] = {"tokenizer": tokenizer, "language": language, "phrases": phrases}
    of_texts |= {"strip_html": strip_html, "digits": digits}
    common: dict[str, Any] = {"min_df": min_df, "max_df": max_df, "min_tag_df": min_tag_df}
    common |= {"stop_words": stop_words, "vocabulary": vocabulary_list(vocabulary)}
    text_columns = [] if read.counts else _text_columns(read, text_names)
    label, tag, key = (
        _find_column(table, name, argument, origin)
        for argument, name in (("labels", labels), ("tags", tags), ("id", id))
    )
    try:
        if read.counts:
            return _of_counts(read.counts, of_texts, **common)
        used = [column for column in (*text_columns, label, tag) if column is not None]
        if missing is None:
            confirmed = [] if unlabeled is None else [label]
            cells.warn_of_marks({c: table[c] for c in used if c not in confirmed}, origin)
        marks = cells.missing_marks(missing)
        table = cells.emptied(table, used, marks)
        corpus = Corpus.from_texts(
            _joined_texts(table, text_columns),
            labels=None if label is None else list(map(cells.as_label, table[label])),
            tags=None
            if tag is None
            else tag_lists(map(cells.unguarded, table[tag]), tag_separator),
            unlabeled=unlabeled,
            ids=None if key is None else list(map(cells.unguarded, table[key])),
            metadata=_other_columns(table, [*used, key]),
            **of_texts | common,
        )
    except InputError as error:
        raise InputError(f"{origin}: ", *error.args) from None
    corpus.notes = (*read.notes, *corpus.notes)
    assert corpus.tokenizing is not None  # since there were texts
    names = tuple(name if is_integer(name) else str(name) for name in text_columns)
    corpus.tokenizing = dataclasses.replace(corpus.tokenizing, text_columns=names, missing=marks)
    return corpus


def _of_counts(counts: Counts, of_texts: dict[str, Any], vocabulary: Any, **options: Any) -> Corpus:
    if given := [name for name, value in of_texts.items() if value]:
        raise InputError("it has word counts, and ", Argument(given[0]), " is for raw texts.")
    matrix = counts.matrix.tocsr()
    if not counts.states_width and hasattr(vocabulary, "__len__"):
        matrix.resize(matrix.shape[0], max(matrix.shape[1], len(vocabulary)))
    return Corpus.from_counts(matrix, vocabulary, **options)


def texts_of(read: Table, names: Sequence[object], missing: Sequence[str] = ()) -> pd.Series:
    """The text of each row, as `read_corpus` would take it from these columns."""
    columns = _text_columns(read, names)
    return _joined_texts(cells.emptied(read.frame, columns, cells.missing_marks(missing)), columns)


def _text_columns(read: Table, names: Sequence[object]) -> list[object]:
    if read.counts:
        raise InputError(f"{read.origin} has word counts, and texts are needed.")
    if list(names) == ["text"] and list(read.frame.columns) == [0]:
        return [0]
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
    if not found and _header_is_a_row(table):
        advice += [". If that row is a document, pass ", Argument("header=False")]
        advice += [" and a column's number, from 0"]
    raise InputError(f"{origin} has {problem}. Its columns are {_listed(table)}; ", *advice, ".")


def _header_is_a_row(table: pd.DataFrame) -> bool:
    """Whether a column's name is like a text, or turns up among its own cells."""
    columns = ((str(name), map(str, column[:100])) for name, column in table.items())
    return any(len(name.split()) > 2 or name in values for name, values in columns)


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
    others = table.set_axis(names, axis=1).loc[:, unused].copy()
    for name in others.columns[others.dtypes == "object"]:
        others[name] = pd.Series(list(map(encodable, others[name])), others.index, object)
    return others.infer_objects()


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
