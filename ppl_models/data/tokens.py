"""Words and tags as flat arrays of numbers."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ppl_models.errors import InputError

DROPPED = -1


class Tokens(NamedTuple):
    """One entry for each occurrence of a word or tag, sorted by document."""

    doc: np.ndarray
    """The row of the document that it occurs in."""
    id: np.ndarray
    """Its position in the vocabulary."""


def read_only(values: Any, dtype: type = np.int32) -> np.ndarray:
    view: np.ndarray = np.asarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


def make_tokens(doc: Any = (), ids: Any = ()) -> Tokens:
    return Tokens(read_only(doc), read_only(ids))


def _documents_of(lengths: Any) -> np.ndarray:
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def number_entries(docs: Iterable[Iterable[Any]], name: str) -> tuple[Tokens, list[Any], int]:
    """Number entries by first sight: the tokens, the distinct entries and the document count.

    Only one document's strings are alive at a time. Cleaning is left to the caller, who can do
    it once for each distinct entry rather than once for each occurrence.
    """
    numbers: defaultdict[Any, int] = defaultdict(count().__next__)
    ids, lengths = array("i"), array("q")
    for row, doc in enumerate(docs):
        before = len(ids)
        try:
            ids.extend(map(numbers.__getitem__, doc))
        except TypeError as error:
            raise InputError(f"{name}[{row}] must be a flat list of strings: {error}.") from error
        lengths.append(len(ids) - before)
    return make_tokens(_documents_of(np.asarray(lengths)), ids), list(numbers), len(lengths)


def first_document(tokens: Tokens, number: int) -> int:
    return int(tokens.doc[np.argmax(tokens.id == number)])


def renumber(tokens: Tokens, new_ids: np.ndarray) -> Tokens:
    """Replace each id by `new_ids[id]`, leaving out those that become DROPPED."""
    ids = new_ids.astype(np.int32)[tokens.id]
    kept = ids != DROPPED
    return make_tokens(tokens.doc, ids) if kept.all() else make_tokens(tokens.doc[kept], ids[kept])


def sort_names(tokens: Tokens, names: Sequence[str | None]) -> tuple[Tokens, tuple[str, ...]]:
    """Renumber by sorted name. Equal names merge; None and the empty name are left out."""
    vocabulary = tuple(sorted({name for name in names if name}))
    position: dict[str | None, int] = {name: i for i, name in enumerate(vocabulary)}
    return renumber(tokens, np.array([position.get(name, DROPPED) for name in names])), vocabulary


def take_documents(tokens: Tokens, rows: np.ndarray) -> Tokens:
    rows = rows.astype(np.int32)
    starts = np.searchsorted(tokens.doc, rows, side="left")
    lengths = np.searchsorted(tokens.doc, rows, side="right") - starts
    new_starts = np.cumsum(lengths) - lengths
    positions = np.arange(lengths.sum()) + np.repeat(starts - new_starts, lengths)
    return make_tokens(_documents_of(lengths), tokens.id[positions])


def count_tokens(tokens: Tokens, n_docs: int, n_names: int) -> sparse.csr_matrix:
    ones = np.ones(len(tokens.id), dtype=np.int64)
    return sparse.csr_matrix((ones, (tokens.doc, tokens.id)), shape=(n_docs, n_names))


def expand_counts(counts: sparse.csr_matrix) -> Tokens:
    doc = _documents_of(np.diff(counts.indptr))
    return make_tokens(np.repeat(doc, counts.data), np.repeat(counts.indices, counts.data))
