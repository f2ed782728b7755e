"""Checking a count matrix and the names of its columns."""

from collections import Counter
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.data.tokenizing import as_word, stop_set
from ppl_models.data.tokens import rename, total
from ppl_models.data.validation import is_integer, ordered
from ppl_models.data.word_lists import vocabulary_list
from ppl_models.errors import InputError

_LARGEST_COUNT = 2**53


def clean_counts(
    counts: object, vocabulary: object, stop_words: object
) -> tuple[sparse.csr_matrix, tuple[str, ...], tuple[str, ...]]:
    """A canonical integer copy of `counts`, its words, and notes. Spellings of one word merge."""
    if vocabulary is None and isinstance(counts, pd.DataFrame):
        vocabulary = counts.columns
    matrix = _whole_numbers(counts)
    words, stop = _column_names(vocabulary, matrix.shape[1]), set(stop_set(stop_words))
    distinct = tuple(word for word in dict.fromkeys(words) if word.lower() not in stop)
    kept = rename(matrix, words, distinct)
    stopped = total(matrix) - total(kept)
    return kept, distinct, (f"tokens dropped as stop words: {stopped:,}",) * bool(stopped)


def fixed_vocabulary(vocabulary: object) -> tuple[str, ...]:
    """The distinct words, in the order given. A set is sorted."""
    given = sorted(vocabulary, key=str) if isinstance(vocabulary, Set) else vocabulary
    if not (words := _column_names(given, None)):
        raise InputError("vocabulary has no words.")
    return tuple(dict.fromkeys(words))


def _whole_numbers(counts: Any) -> sparse.csr_matrix:
    expected = "counts must be a matrix of numbers, documents by words"
    if not sparse.issparse(counts):
        try:
            counts = np.asarray(counts)
            if counts.dtype == object or counts.dtype == np.float16:
                counts = np.where(pd.isna(counts), np.nan, counts).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{expected}: {error}") from error
    if counts.ndim != 2 or counts.dtype.kind not in "biuf":
        raise InputError(f"{expected}, but has shape {counts.shape} and type {counts.dtype}.")
    cells = sparse.coo_matrix(counts)
    values = cells.data.astype(np.float64)
    valid = (values >= 0) & (values <= _LARGEST_COUNT) & (values == np.floor(values))
    if not valid.all():
        first = np.argmin(valid)
        raise InputError(
            f"counts has {cells.data[first]} at row {cells.row[first]}, column {cells.col[first]}. "
            "Counts must be whole numbers, 0 or more: pass raw word counts, not TF-IDF weights."
        )
    return sparse.csr_matrix((values.astype(np.int64), (cells.row, cells.col)), shape=cells.shape)


def _column_names(vocabulary: object, width: int | None) -> list[str]:
    if (vocabulary := vocabulary_list(vocabulary)) is None:
        return [str(column) for column in range(width or 0)]
    if isinstance(vocabulary, Mapping):
        vocabulary = _in_column_order(vocabulary)
    given = list(ordered(vocabulary, "vocabulary"))
    if width not in (None, len(given)):
        raise InputError(
            f"vocabulary has {len(given)} words but counts has {width} columns. "
            "Give one word for each column; rows are documents."
        )
    words = []
    for column, entry in enumerate(given):
        if (word := as_word(entry)) is None:
            raise InputError(f"vocabulary[{column}] is {entry!r}. Words must be strings.")
        words.append(word)
    for entry, times in Counter(given).items():
        if times > 1:
            raise InputError(f"vocabulary has {entry!r} {times} times. Name each column once.")
    return words


def _in_column_order(vocabulary: Mapping[object, int]) -> list[object]:
    """Accept scikit-learn's {word: column} and gensim's {column: word}."""
    columns = range(len(vocabulary))
    if all(map(is_integer, vocabulary.values())) and set(vocabulary.values()) == set(columns):
        return sorted(vocabulary, key=vocabulary.__getitem__)
    if set(vocabulary) == set(columns):
        return [vocabulary[column] for column in columns]
    raise InputError("A vocabulary given as a dict must map words to the columns 0, 1, 2, ...")
