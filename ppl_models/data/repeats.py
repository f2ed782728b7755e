"""Copies and boilerplate, which tend to take topics of their own."""

import numpy as np
from scipy import sparse

from ppl_models.data.tokens import Tokens

RUN, FEWEST_DOCUMENTS, LEAST_SHARE = 5, 5, 0.01
MOST_TOKENS = 2_000_000  # that are searched for boilerplate, from the start


def _codes(n: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**62, size=n)


def copies(counts: sparse.csr_matrix) -> np.ndarray:
    """Whether each document has words, and just those of an earlier one."""
    is_copy = np.diff(counts.indptr) > 0
    is_copy[np.unique(counts @ _codes(counts.shape[1]), return_index=True)[1]] = False
    return is_copy


def boilerplate(words: Tokens, is_copy: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The run of words that most documents have, and its share of them, if that is many."""
    kept = ~is_copy[words.doc[:MOST_TOKENS]]
    doc, ids = (column[:MOST_TOKENS][kept] for column in words)
    if len(ids) < RUN:
        return None
    runs = np.lib.stride_tricks.sliding_window_view(ids, RUN)
    starts = np.flatnonzero((doc[: len(runs)] == doc[RUN - 1 :]) & (runs[:, 0] != runs[:, 1]))
    keys = runs[starts] @ _codes(RUN)
    order = np.argsort(keys, kind="stable")
    keys, starts = keys[order], starts[order]
    is_new = np.diff(keys, prepend=keys[:1] - 1) != 0
    spread = np.bincount(is_new.cumsum() - 1, is_new | (np.diff(doc[starts], prepend=0) != 0))
    n_docs = len(np.unique(doc))
    if spread.max(initial=0) < max(FEWEST_DOCUMENTS, LEAST_SHARE * n_docs):
        return None
    return runs[starts[is_new][spread.argmax()]], spread.max() / n_docs
