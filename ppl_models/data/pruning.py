"""Dropping rare and very common words, and rare tags. Each function notes what it dropped."""

from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ppl_models.data.counts import document_frequency, document_limit, move_columns
from ppl_models.data.tokens import DROPPED, Tokens, count_tokens, renumber
from ppl_models.errors import InputError

Words: TypeAlias = Tokens | sparse.csr_matrix


def renumber_words(words: Words, new_ids: np.ndarray, n_words: int) -> Words:
    """Renumber words in whichever form they are held."""
    if isinstance(words, Tokens):
        return renumber(words, new_ids)
    return move_columns(words, new_ids, n_words)


def total(words: Words) -> int:
    return len(words.id) if isinstance(words, Tokens) else int(words.data.sum())


def prune_words(
    words: Words, vocabulary: tuple[str, ...], n_docs: int, min_df: Any, max_df: Any
) -> tuple[Words, tuple[str, ...], list[str]]:
    fewest = document_limit(min_df, "min_df", n_docs)
    most = document_limit(1.0 if max_df is None else max_df, "max_df", n_docs)
    if fewest <= 1 and most >= n_docs:
        return words, vocabulary, []
    counts = count_tokens(words, n_docs, len(vocabulary)) if isinstance(words, Tokens) else words
    frequency = document_frequency(counts)
    # A count matrix may have unused columns, and min_df=1 is meant to drop nothing.
    rare, common = (frequency < fewest) & (fewest > 1), frequency > most
    kept = ~(rare | common)
    if not frequency[kept].any():
        raise InputError(
            f"No words are left with min_df={min_df} and max_df={max_df} in {n_docs} documents. "
            "Lower min_df or raise max_df."
        )
    notes = [
        f"words dropped by {option}: {dropped.sum():,}"
        for option, dropped in ((f"min_df={min_df}", rare), (f"max_df={max_df}", common))
        if dropped.any()
    ]
    vocabulary = tuple(compress(vocabulary, kept))
    return renumber_words(words, _close_gaps(kept), len(vocabulary)), vocabulary, notes


def prune_tags(
    tags: Tokens, vocabulary: tuple[str, ...], n_docs: int, min_tag_df: Any
) -> tuple[Tokens, tuple[str, ...], list[str]]:
    fewest = document_limit(min_tag_df, "min_tag_df", n_docs)
    kept = document_frequency(count_tokens(tags, n_docs, len(vocabulary))) >= fewest
    if kept.all():
        return tags, vocabulary, []
    note = f"tags dropped by min_tag_df={min_tag_df}: {(~kept).sum():,}"
    return renumber(tags, _close_gaps(kept)), tuple(compress(vocabulary, kept)), [note]


def _close_gaps(kept: np.ndarray) -> np.ndarray:
    return np.where(kept, np.cumsum(kept) - 1, DROPPED)
