"""Dropping rare and very common words, and rare tags, by their document frequency."""

from itertools import compress

import numpy as np

from ppl_models.data.tokens import Words, as_counts, renumber_by_name
from ppl_models.data.validation import is_integer
from ppl_models.errors import Argument, InputError, Message

# The occurrences that are left, their vocabulary, and a note on what each option dropped.
Pruned = tuple[Words, tuple[str, ...], list[str]]


def prune_words(
    words: Words, vocabulary: tuple[str, ...], n_docs: int, min_df: float, max_df: float
) -> Pruned:
    """Keep the words that are in at least `min_df` documents and in at most `max_df`."""
    min_documents = _number_of_documents(min_df, "min_df", n_docs)
    max_documents = _number_of_documents(max_df, "max_df", n_docs)
    # A count matrix may have unused columns, and min_df=1 is meant to drop nothing, not even those.
    has_minimum = min_documents > 1
    if not has_minimum and max_documents >= n_docs:
        return words, vocabulary, []
    frequency = _document_frequency(words, n_docs, len(vocabulary))
    dropped_by = {}
    if has_minimum:
        dropped_by[f"min_df={min_df}"] = frequency < min_documents
    dropped_by[f"max_df={max_df}"] = frequency > max_documents
    return _drop(words, vocabulary, dropped_by, "words")


def drop_unused_words(words: Words, vocabulary: tuple[str, ...], n_docs: int) -> Pruned:
    """Keep the words that some document has."""
    is_unused = _document_frequency(words, n_docs, len(vocabulary)) == 0
    return _drop(words, vocabulary, {"prune=True": is_unused}, "words")


def limits_in_force(n_docs: int, min_df: float, max_df: float) -> list[tuple[str, float]]:
    """The name and value of each of the two limits on words, unless it lets every word through."""
    limits = []
    if _number_of_documents(min_df, "min_df", n_docs) > 1:
        limits.append(("min_df", min_df))
    if _number_of_documents(max_df, "max_df", n_docs) < n_docs:
        limits.append(("max_df", max_df))
    return limits


def prune_tags(tags: Words, vocabulary: tuple[str, ...], n_docs: int, min_tag_df: float) -> Pruned:
    """Keep the tags that are on at least `min_tag_df` documents."""
    min_documents = _number_of_documents(min_tag_df, "min_tag_df", n_docs)
    is_rare = _document_frequency(tags, n_docs, len(vocabulary)) < min_documents
    return _drop(tags, vocabulary, {f"min_tag_df={min_tag_df}": is_rare}, "tags")


def _document_frequency(words: Words, n_docs: int, n_names: int) -> np.ndarray:
    """The number of documents that have each word or tag."""
    return np.bincount(as_counts(words, n_docs, n_names).indices, minlength=n_names)


def _drop(
    words: Words, vocabulary: tuple[str, ...], dropped_by: dict[str, np.ndarray], what: str
) -> Pruned:
    """Drop words or tags. `dropped_by` has, for each option, a mask over the vocabulary."""
    is_kept = np.ones(len(vocabulary), bool)
    notes: list[str] = []
    for option, is_dropped in dropped_by.items():
        if is_dropped.any():
            is_kept &= ~is_dropped
            notes.append(
                Message(f"{what} dropped by ", Argument(option), f": {is_dropped.sum():,}")
            )
    if is_kept.all():
        return words, vocabulary, []
    kept = tuple(compress(vocabulary, is_kept))
    return renumber_by_name(words, vocabulary, kept), kept, notes


def _number_of_documents(value: object, option: str, n_docs: int) -> float:
    """Read an integer as a number of documents, and a float as a share of them all."""
    if is_integer(value) and value >= 0:
        return int(value)
    if isinstance(value, float | np.floating) and 0 <= value <= 1:
        return round(float(value) * n_docs, 6)  # Unrounded, 0.07 * 100 is slightly over 7.
    raise InputError(
        Argument(f"{option}={value!r}"),
        " must be a number of documents (an integer, 0 or more) "
        "or a share of them (a float from 0 to 1).",
    )
