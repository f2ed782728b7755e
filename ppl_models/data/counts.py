"""Checking a count matrix and the names of its columns."""

from collections import Counter
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.data.tokenizing import as_word, normalized_stop_words
from ppl_models.data.tokens import n_occurrences, renumber_by_name
from ppl_models.data.validation import is_integer, require_ordered
from ppl_models.data.word_lists import read_vocabulary
from ppl_models.errors import InputError

# Counts are checked as float64, which holds every whole number up to this one exactly.
_MAX_COUNT = 2**53


def clean_counts(
    counts: object, vocabulary: object, stop_words: object
) -> tuple[sparse.csr_matrix, tuple[str, ...], tuple[str, ...]]:
    """A checked copy of `counts` as a canonical CSR matrix of integers, its words, and notes.

    The columns of stop words are dropped, and columns whose names are one word in Unicode's
    normal form are added together.
    """
    if vocabulary is None and isinstance(counts, pd.DataFrame):
        vocabulary = counts.columns
    matrix = _whole_numbers(counts)
    column_words = _column_names(vocabulary, matrix.shape[1])
    dropped_words = set(normalized_stop_words(stop_words))
    words = tuple(word for word in dict.fromkeys(column_words) if word.lower() not in dropped_words)
    kept = renumber_by_name(matrix, column_words, words)
    n_dropped = n_occurrences(matrix) - n_occurrences(kept)
    notes = (f"tokens dropped as stop words: {n_dropped:,}",) if n_dropped else ()
    return kept, words, notes


def fixed_vocabulary(vocabulary: object) -> tuple[str, ...]:
    """The distinct words of a vocabulary that is given for raw texts, in order. A set is sorted."""
    if isinstance(vocabulary, Set):
        vocabulary = sorted(vocabulary, key=str)
    words = _column_names(vocabulary, n_columns=None)
    if not words:
        raise InputError("vocabulary has no words.")
    return tuple(dict.fromkeys(words))


def _whole_numbers(counts: Any) -> sparse.csr_matrix:
    """The counts as a sparse matrix of int64, after checking that they are whole numbers."""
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
    valid = (values >= 0) & (values <= _MAX_COUNT) & (values == np.floor(values))
    if not valid.all():
        first = np.argmin(valid)
        raise InputError(
            f"counts has {cells.data[first]} at row {cells.row[first]}, column {cells.col[first]}. "
            "Counts must be whole numbers, 0 or more: pass raw word counts, not TF-IDF weights."
        )
    return sparse.csr_matrix((values.astype(np.int64), (cells.row, cells.col)), shape=cells.shape)


def _column_names(vocabulary: object, n_columns: int | None) -> list[str]:
    """The word of each column, in its normal spelling. Without a vocabulary, it is the number."""
    vocabulary = read_vocabulary(vocabulary)
    if vocabulary is None:
        return [str(column) for column in range(n_columns or 0)]
    if isinstance(vocabulary, Mapping):
        vocabulary = _in_column_order(vocabulary)
    given = list(require_ordered(vocabulary, "vocabulary"))
    if n_columns is not None and n_columns != len(given):
        raise InputError(
            f"vocabulary has {len(given)} words but counts has {n_columns} columns. "
            "Give one word for each column; rows are documents."
        )
    words = []
    for column, entry in enumerate(given):
        word = as_word(entry)
        if word is None:
            raise InputError(f"vocabulary[{column}] is {entry!r}. Words must be strings.")
        words.append(word)
    for entry, times in Counter(given).items():
        if times > 1:
            raise InputError(f"vocabulary has {entry!r} {times} times. Name each column once.")
    return words


def _in_column_order(vocabulary: Mapping[object, int]) -> list[object]:
    """The words of scikit-learn's {word: column} or of gensim's {column: word}, by column."""
    columns = range(len(vocabulary))
    if all(map(is_integer, vocabulary.values())) and set(vocabulary.values()) == set(columns):
        return sorted(vocabulary, key=vocabulary.__getitem__)
    if set(vocabulary) == set(columns):
        return [vocabulary[column] for column in columns]
    raise InputError("A vocabulary given as a dict must map words to the columns 0, 1, 2, ...")
