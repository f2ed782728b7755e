"""`read_corpus`, which finds the named columns of a table and makes a corpus of them."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ppl_models.data import cells, metadata
from ppl_models.data.corpus import Corpus
from ppl_models.data.count_files import Counts
from ppl_models.data.labels import spelling_key
from ppl_models.data.tables import Table, read_table
from ppl_models.data.tokenizing import Tokenizer
from ppl_models.data.validation import is_collection, is_integer, is_missing
from ppl_models.data.word_lists import WordList, read_vocabulary
from ppl_models.errors import Argument, InputError, warn

# The default column of each of these options may be absent from a table.
_OPTIONAL_COLUMNS = {"labels": "label", "tags": "tags", "id": "id"}
_MAX_COLUMNS_IN_MESSAGE = 40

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
    dates: Mapping[Column, str] | None = None,
    tag_separator: str | None = None,
    tokenizer: Tokenizer | None = None,
    language: str | None = None,
    stop_words: WordList = None,
    vocabulary: WordList = None,
    phrases: bool = False,
    strip_html: bool = False,
    fix_text: bool = False,
    strip_links: bool = False,
    digits: bool = False,
    passages: int | None = None,
    stem: str | None = None,
    unlabeled: object = None,
    min_df: float = 1,
    max_df: float = 1.0,
    min_tag_df: float = 1,
) -> Corpus:
    """Read a corpus from a file, a folder of text files or a DataFrame.

    Each row of a table is a document. Column names match in any case, and the columns that no
    option names become ``corpus.metadata``. Cells stay as they were typed, so the labels from a
    CSV file are strings. Print the corpus to see what was dropped, merged or guessed.

    Parameters
    ----------
    source : str, path or pandas.DataFrame
        A file, a folder or a table. A file may be CSV, TSV, JSON, JSON Lines, xlsx, Parquet,
        plain text with one document a line, or word counts (Matrix Market, UCI's docword, LDA-C
        or gensim's pairs). It may be gzipped, and its separator is detected. In a folder each
        text file is a document, whose label is its top subfolder and whose id is its path.
    text : str, int or list of these, default="text"
        The column of texts. Several columns are joined into one text.
    labels : str, int or None, default="label"
        The column of labels. None reads no labels. The default column may be absent.
    tags : str, int or None, default="tags"
        The column of tags. A cell holds a list, a printed list, or tags with a separator between
        them. None reads no tags. The default column may be absent.
    id : str, int or None, default="id"
        The column of document ids. With None, or if the default column is absent, the ids are a
        DataFrame's index if that is unique, and otherwise the row numbers.
    encoding : str, optional
        The encoding of a text file. By default UTF-8, UTF-16, Windows-1252 or cp932 is detected.
        A byte-order mark overrides this option.
    header : bool, default=True
        Whether a row of the file names the columns. If False, the first row is a document and
        columns are given by their numbers, from 0.
    sheet : str or int, optional
        The sheet of a workbook, by name or by number from 0. By default it is the one that has
        the text column.
    missing : str or list of str, optional
        Marks, such as "NA", that mean an empty text, label or cell of tags. By default there are
        none, and the usual marks get a warning, which ``missing=[]`` turns off. In the metadata a
        mark counts only among numbers or dates.
    dates : dict, optional
        Columns of the metadata to read as dates, each with its format: "day-first", "month-first"
        or "year-first"; "unix" or "unix-ms" for seconds or milliseconds since 1970; "excel" for a
        spreadsheet's day numbers; or a format of `strptime`, such as "%b-%y". By default the cells
        stay as typed, and count as dates in groups and formulas if they have only one reading.
    tag_separator : str, optional
        What stands between the tags of a cell; " " means any white space. By default it is
        whichever of the comma, semicolon, vertical bar and line break the most cells contain.
        The Japanese and Chinese forms of the comma and semicolon count too.
    tokenizer : callable, optional
        Your own function from a text to its words. By default the words are the runs of letters
        in any script, in lower case.
    language : {"en", "ja"}, optional
        "ja" segments Japanese and keeps its nouns, verbs and adjectives; it needs the extra
        ``ja``. The default, like "en", suits any language that has spaces between its words.
    stop_words : str, path or list of str, optional
        The words to drop: a language such as "english", a file or a list. By default none are.
    vocabulary : str, path or list of str, optional
        The words to use, in order: a list, or a file with one on each line. For a file of word
        counts it names the columns. By default it is the sorted words of the texts.
    phrases : bool, default=False
        Whether to join words that are often neighbors into one, such as "machine_learning".
    strip_html : bool, default=False
        Whether to keep only the text that a browser would show.
    fix_text : bool, default=False
        Whether to mend what exports do to texts: a wrong encoding, as in "cafÃ©", escapes such
        as "&gt;", and the words of a PDF that are broken at the ends of its lines.
    strip_links : bool, default=False
        Whether to drop links, e-mail addresses and @names, with the "RT" before a name.
    digits : bool, default=False
        Whether digits count as parts of words, as in "co2" and "2024".
    passages : int, optional
        Split long texts at the ends of sentences into passages of about this many words, stop
        words included. Each passage is then a row of the corpus, with its document's label,
        tags and metadata, and with that document's id in the new column "document". By default
        no text is split.
    stem : str, optional
        A language, such as "english", by which to stem the words, so that "tax" and "taxes"
        count as one. Each stem is shown as its commonest word. By default no word is stemmed.
    unlabeled : label or list of labels, optional
        Labels that mean unlabeled, as an empty cell does. By default -1 does, with a warning.
    min_df : int or float, default=1
        Keep the words that are in at least this many documents. A float is a share of them.
    max_df : int or float, default=1.0
        Keep the words that are in at most this many documents. A float is a share of them.
    min_tag_df : int or float, default=1
        Keep the tags that are on at least this many documents. A float is a share of them.

    Returns
    -------
    Corpus
        The documents, in the order of the source.

    Raises
    ------
    InputError
        If the source cannot be read, a named column is absent, or no words are left.

    Examples
    --------
    >>> from pathlib import Path
    >>> from ppl_models import read_corpus
    >>> lines = ["Body,Kind,Year", "The rye bread,food,2023", "A fast laptop,gadgets,2024"]
    >>> _ = Path("posts.csv").write_text("\\n".join(lines))
    >>> read_corpus("posts.csv", text="body", labels="kind", stop_words="english")
    Corpus: 2 documents, 4 tokens, 4 distinct words
      labeled: 2, with the classes 'food', 'gadgets'
      metadata: 'Year'
      tokens dropped as stop words: 2
    """
    date_formats = metadata.checked_date_formats(dates)
    text_names = list(text) if is_collection(text) else [text]
    table = read_table(source, encoding, text_names, header, sheet)
    options_for_texts: dict[str, Any] = {
        "tokenizer": tokenizer,
        "language": language,
        "phrases": phrases,
        "strip_html": strip_html,
        "fix_text": fix_text,
        "strip_links": strip_links,
        "digits": digits,
        "passages": passages,
        "stem": stem,
    }
    options_for_words: dict[str, Any] = {
        "stop_words": stop_words,
        "vocabulary": read_vocabulary(vocabulary),
        "min_df": min_df,
        "max_df": max_df,
        "min_tag_df": min_tag_df,
    }
    text_columns = [] if table.counts is not None else _find_text_columns(table, text_names)
    label_column = _find_column(table, labels, "labels")
    tag_column = _find_column(table, tags, "tags")
    id_column = _find_column(table, id, "id")
    used = [column for column in (*text_columns, label_column, tag_column) if column is not None]

    try:
        if table.counts is not None:
            _refuse_options_for_texts(options_for_texts | {"dates": dates})
            return _corpus_from_counts(table.counts, **options_for_words)
        if missing is None:
            # Whoever passes `unlabeled` has already said which labels mean nothing.
            doubtful = [column for column in used if unlabeled is None or column != label_column]
            cells.warn_of_missing_marks(
                {name: table.frame[name] for name in doubtful}, text_columns, table.origin
            )
        marks = cells.missing_marks(missing)
        frame = cells.without_missing_marks(table.frame, used, marks)
        other_columns = metadata.other_columns(frame, [*used, id_column])
        corpus = Corpus.from_texts(
            _joined_texts(frame, text_columns),
            labels=_labels_in(frame, label_column),
            tags=None if tag_column is None else cells.tag_lists(frame[tag_column], tag_separator),
            unlabeled=unlabeled,
            ids=_ids_in(frame, id_column),
            metadata=metadata.with_gaps_and_dates(other_columns, marks, date_formats),
            **options_for_texts,
            **options_for_words,
        )
    except InputError as error:
        raise InputError(f"{table.origin}: ", *error.args) from None

    corpus.notes = (*table.notes, *corpus.notes)
    # A saved fit remembers these, so that it can read another table in the same way.
    names = tuple(name if is_integer(name) else str(name) for name in text_columns)
    assert corpus.tokenizing is not None  # A corpus that is made from texts always has one.
    corpus.tokenizing = dataclasses.replace(
        corpus.tokenizing, text_columns=names, missing=marks, dates=date_formats
    )
    return corpus


def texts_of(table: Table, names: Sequence[object], missing: Sequence[str] = ()) -> pd.Series:
    """The text of each row, as `read_corpus` would take it from the named columns."""
    columns = _find_text_columns(table, names)
    frame = cells.without_missing_marks(table.frame, columns, cells.missing_marks(missing))
    return _joined_texts(frame, columns)


def _refuse_options_for_texts(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value:
            raise InputError("it has word counts, and ", Argument(name), " is for raw texts.")


def _corpus_from_counts(counts: Counts, vocabulary: Any, **options: Any) -> Corpus:
    matrix = counts.matrix.tocsr()
    if not counts.states_vocabulary_size and hasattr(vocabulary, "__len__"):
        # The last words of the vocabulary may be in no document, and then they have no columns yet.
        matrix.resize(matrix.shape[0], max(matrix.shape[1], len(vocabulary)))
    return Corpus.from_counts(matrix, vocabulary, **options)


def _find_text_columns(table: Table, names: Sequence[object]) -> list[object]:
    """The table's own names for the columns of texts."""
    if table.counts is not None:
        raise InputError(f"{table.origin} has word counts, and texts are needed.")
    # The only column of a table with no header need not be named.
    if list(names) == ["text"] and list(table.frame.columns) == [0]:
        return [0]
    if table.frame.columns.empty:
        raise InputError(f"{table.origin} has no documents: it is empty.")
    if not names or None in names:
        raise InputError(f"text must name one or more of the columns {_column_list(table)}.")
    return [_find_column(table, name, "text") for name in names]


def _find_column(table: Table, name: object, option: str) -> object:
    """The table's own name for the column that an option names, or None if none is to be read.

    A column with exactly that name is preferred to one that differs in case or spaces.
    """
    if name is None:
        return None
    if not isinstance(name, str | int):
        raise InputError(f"{option} must be the name of a column: one of {_column_list(table)}.")
    alike = [column for column in table.frame.columns if spelling_key(column) == spelling_key(name)]
    exact = [column for column in alike if column == name]
    matches = exact or alike
    if not matches:
        if name == _OPTIONAL_COLUMNS.get(option):
            return None
        raise _absent_column_error(table, name, option)
    if len(matches) > 1:
        raise InputError(
            f"{table.origin} has {len(matches)} columns named {name!r}. "
            f"Its columns are {_column_list(table)}; rename all but one."
        )
    if len(alike) > 1:
        warn(
            f"{table.origin} has the columns {alike}. Only {name!r} was read for ",
            Argument(f"{option}="),
            ".",
        )
    return matches[0]


def _absent_column_error(table: Table, name: object, option: str) -> InputError:
    parts = [
        f"{table.origin} has no column {name!r}. Its columns are {_column_list(table)}; "
        "name the right one with ",
        Argument(f"{option}="),
    ]
    if _header_looks_like_a_document(table.frame):
        parts += [
            ". If that row is a document, pass ",
            Argument("header=False"),
            " and a column's number, from 0",
        ]
    return InputError(*parts, ".")


def _header_looks_like_a_document(frame: pd.DataFrame) -> bool:
    """Whether a column's name has several words, as a text does, or is among its own cells."""
    for name, column in frame.items():
        if len(str(name).split()) > 2 or str(name) in map(str, column[:100]):
            return True
    return False


def _column_list(table: Table) -> str:
    """The names of a table's columns, shortened for a message."""
    names = [f"{name!r:.60}" for name in table.frame.columns[:_MAX_COLUMNS_IN_MESSAGE]]
    if len(table.frame.columns) > _MAX_COLUMNS_IN_MESSAGE:
        names.append("...")
    return f"[{', '.join(names)}]"


def _joined_texts(frame: pd.DataFrame, columns: list[object]) -> pd.Series:
    """Each row's texts in these columns, with line breaks between those that are not empty."""
    by_column = [_texts_in(frame[column]) for column in columns]
    texts = ["\n".join(filter(None, parts)) for parts in zip(*by_column, strict=True)]
    return pd.Series(texts, index=frame.index, dtype=object)


def _texts_in(column: pd.Series) -> list[str]:
    texts = []
    for row, cell in enumerate(column, start=1):
        if not pd.api.types.is_scalar(cell) or isinstance(cell, bytes):
            raise InputError(
                f"document {row} has {type(cell).__name__} in the column {column.name!r}, not "
                "text. For lists of tokens use Corpus.from_tokens."
            )
        texts.append("" if is_missing(cell) else str(cell))
    return texts


def _labels_in(frame: pd.DataFrame, column: object) -> list[object] | None:
    if column is None:
        return None
    return [cells.label_in(cell) for cell in frame[column]]


def _ids_in(frame: pd.DataFrame, column: object) -> list[object] | None:
    if column is None:
        return None
    return [cells.without_formula_guard(cell) for cell in frame[column]]
