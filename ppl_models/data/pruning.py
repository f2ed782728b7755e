"""Dropping rare and very common words, and rare tags."""

from itertools import compress

import numpy as np

from ppl_models.data.tokens import Words, as_counts, rename
from ppl_models.data.validation import is_integer
from ppl_models.errors import Argument, InputError, Message


def prune(
    words: Words, names: tuple[str, ...], n_docs: int, what: str, **limits: float
) -> tuple[Words, tuple[str, ...], list[str]]:
    """Keep the words or tags that are within the limits, with a note on what each one dropped."""
    kept = np.ones(len(names), bool)
    notes: list[str] = []
    for option, value in limits.items():
        argument, at_most = Argument(f"{option}={value}"), option == "max_df"
        limit = _documents(value, option, n_docs)
        # A count matrix may have unused columns, and min_df=1 is meant to drop nothing.
        if (limit >= n_docs) if at_most else (limit <= 1 and what == "words"):
            continue
        frequency = np.bincount(as_counts(words, n_docs, len(names)).indices, minlength=len(names))
        dropped = frequency > limit if at_most else frequency < limit
        if dropped.any():
            kept &= ~dropped
            notes.append(Message(f"{what} dropped by ", argument, f": {dropped.sum():,}"))
    left = tuple(compress(names, kept))
    return (rename(words, names, left) if notes else words), left, notes


def _documents(value: object, name: str, n_docs: int) -> float:
    """A number of documents, from an integer (itself) or a float (a share of them all)."""
    if is_integer(value) and value >= 0:
        return int(value)
    if isinstance(value, float | np.floating) and 0 <= value <= 1:
        return round(float(value) * n_docs, 6)  # 0.07 * 100 is a hair over 7
    raise InputError(
        Argument(f"{name}={value!r}"),
        " must be a number of documents (an integer, 0 or more) "
        "or a share of them (a float from 0 to 1).",
    )
