"""Words and tags as flat arrays of numbers, or as counts."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ppl_models.errors import InputError

DROPPED = -1


class Tokens(NamedTuple):
    """One entry for each occurrence of a word or tag, sorted by document."""

    doc: np.ndarray
    """The row of the document that it occurs in."""
    id: np.ndarray
    """Its position in the vocabulary."""


Words: TypeAlias = Tokens | sparse.csr_matrix


def read_only(values: ArrayLike, dtype: type = np.int32) -> np.ndarray:
    view: np.ndarray = np.asarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


def make_tokens(doc: ArrayLike = (), ids: ArrayLike = ()) -> Tokens:
    return Tokens(read_only(doc), read_only(ids))


def _documents_of(lengths: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def number_entries(docs: Iterable[Iterable[object]], name: str) -> tuple[Tokens, list[object], int]:
    """Number entries by first sight: the tokens, the distinct entries and the document count.

    Only one document's strings are alive at a time. Cleaning is left to the caller, who can do
    it once for each distinct entry rather than once for each occurrence.
    """
    numbers: defaultdict[object, int] = defaultdict(count().__next__)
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


def total(words: Words) -> int:
    return len(words.id) if isinstance(words, Tokens) else int(words.data.sum())


def renumber(words: Words, new_ids: np.ndarray, n_names: int) -> Words:
    """Replace each id by `new_ids[id]`, leaving out those that become DROPPED."""
    if isinstance(words, Tokens):
        ids = new_ids.astype(np.int32)[words.id]
        kept = ids != DROPPED
        return (
            make_tokens(words.doc, ids) if kept.all() else make_tokens(words.doc[kept], ids[kept])
        )
    cells = words.tocoo()
    ids = new_ids.astype(np.int32)[cells.col]
    kept = (ids != DROPPED) & (cells.data != 0)
    shape = words.shape[0], n_names
    return sparse.csr_matrix((cells.data[kept], (cells.row[kept], ids[kept])), shape=shape)


def rename(words: Words, names: Iterable[str | None], vocabulary: Sequence[str]) -> Words:
    """Renumber by each id's name in `vocabulary`. Equal names merge, and others are left out."""
    position: dict[str | None, int] = {name: i for i, name in enumerate(vocabulary)}
    new_ids = np.array([position.get(name, DROPPED) for name in names])
    return renumber(words, new_ids, len(vocabulary))


def sort_names(tokens: Tokens, names: Sequence[str | None]) -> tuple[Tokens, tuple[str, ...]]:
    """Renumber by sorted name. Equal names merge; None and the empty name are left out."""
    vocabulary = tuple(sorted({name for name in names if name}))
    return rename(tokens, names, vocabulary), vocabulary


def take_documents(tokens: Words, rows: np.ndarray) -> Words:
    if not isinstance(tokens, Tokens):
        return tokens[rows]
    rows = rows.astype(np.int32)
    starts = np.searchsorted(tokens.doc, rows, side="left")
    lengths = np.searchsorted(tokens.doc, rows, side="right") - starts
    new_starts = np.cumsum(lengths) - lengths
    positions = np.arange(lengths.sum()) + np.repeat(starts - new_starts, lengths)
    return make_tokens(_documents_of(lengths), tokens.id[positions])


def as_counts(words: Words, n_docs: int, n_names: int) -> sparse.csr_matrix:
    if not isinstance(words, Tokens):
        return words
    ones = np.ones(len(words.id), dtype=np.int64)
    return sparse.csr_matrix((ones, (words.doc, words.id)), shape=(n_docs, n_names))


def as_tokens(words: Words) -> Tokens:
    if isinstance(words, Tokens):
        return words
    doc = _documents_of(np.diff(words.indptr))
    return make_tokens(np.repeat(doc, words.data), np.repeat(words.indices, words.data))
