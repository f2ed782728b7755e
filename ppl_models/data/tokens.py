"""The two forms in which a corpus holds its words, and the operations on both.

One form is `Tokens`, flat arrays with an entry for each occurrence. The other is a sparse matrix
of counts, documents by words. Tags are always held as `Tokens`.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ppl_models.errors import InputError

# In a renumbering, this new id means that the word or tag is left out.
DROPPED = -1


class Tokens(NamedTuple):
    """Two flat arrays with an entry for each occurrence of a word or tag, sorted by document.

    Attributes
    ----------
    doc : numpy.ndarray of int32
        The row of the document that each occurrence is in.
    id : numpy.ndarray of int32
        The position of its word or tag in the vocabulary.
    """

    doc: np.ndarray
    id: np.ndarray


Words: TypeAlias = Tokens | sparse.csr_matrix


def read_only(values: ArrayLike, dtype: type = np.int32) -> np.ndarray:
    """An array that cannot be written to, so that corpora can safely share it."""
    view: np.ndarray = np.asarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


def make_tokens(doc: ArrayLike = (), ids: ArrayLike = ()) -> Tokens:
    """Tokens whose arrays are read-only int32. With no arguments, there are no tokens."""
    return Tokens(read_only(doc), read_only(ids))


def _documents_of(lengths: np.ndarray) -> np.ndarray:
    """The document of each token, given the number of tokens in each document."""
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def number_entries(
    docs: Iterable[Iterable[object]], argument: str
) -> tuple[Tokens, list[object], int]:
    """Number the entries of some lists in the order in which they first appear.

    The result is the tokens, the distinct entries and the number of documents. `argument` is what
    messages call the lists. Only one document's strings are in memory at a time. Cleaning is left
    to the caller, who can do it once for each distinct entry rather than once for each occurrence.
    """
    # Looking up an entry that is not there yet gives it the next number.
    numbers: defaultdict[object, int] = defaultdict(count().__next__)
    ids = array("i")
    lengths = array("q")
    for row, doc in enumerate(docs):
        before = len(ids)
        try:
            ids.extend(map(numbers.__getitem__, doc))
        except TypeError as error:
            raise InputError(
                f"{argument}[{row}] must be a flat list of strings: {error}."
            ) from error
        lengths.append(len(ids) - before)
    return make_tokens(_documents_of(np.asarray(lengths)), ids), list(numbers), len(lengths)


def first_document_with(tokens: Tokens, number: int) -> int:
    """The row of the first document in which this id occurs."""
    return int(tokens.doc[np.argmax(tokens.id == number)])


def n_occurrences(words: Words) -> int:
    """The number of occurrences in all the documents."""
    return len(words.id) if isinstance(words, Tokens) else int(words.data.sum())


def renumber(words: Words, new_ids: np.ndarray, n_names: int) -> Words:
    """Replace each id by `new_ids[id]`, leaving out those that become DROPPED."""
    if isinstance(words, Tokens):
        ids = new_ids.astype(np.int32)[words.id]
        kept = ids != DROPPED
        if kept.all():
            return make_tokens(words.doc, ids)
        return make_tokens(words.doc[kept], ids[kept])
    cells = words.tocoo()
    ids = new_ids.astype(np.int32)[cells.col]
    kept = (ids != DROPPED) & (cells.data != 0)
    shape = words.shape[0], n_names
    return sparse.csr_matrix((cells.data[kept], (cells.row[kept], ids[kept])), shape=shape)


def renumber_by_name(words: Words, names: Iterable[str | None], vocabulary: Sequence[str]) -> Words:
    """Give each id the position of its name in `vocabulary`.

    `names` has the name of each old id. Ids with equal names merge, and those whose names are not
    in the vocabulary are left out.
    """
    position: dict[str | None, int] = {name: i for i, name in enumerate(vocabulary)}
    new_ids = np.array([position.get(name, DROPPED) for name in names])
    return renumber(words, new_ids, len(vocabulary))


def sort_vocabulary(tokens: Tokens, names: Sequence[str | None]) -> tuple[Tokens, tuple[str, ...]]:
    """Renumber by a sorted vocabulary of the names, and return both. None and "" are left out."""
    vocabulary = tuple(sorted({name for name in names if name}))
    return renumber_by_name(tokens, names, vocabulary), vocabulary


def take_documents(tokens: Words, rows: np.ndarray) -> Words:
    """The occurrences in the documents at these rows, which are numbered afresh from 0."""
    if not isinstance(tokens, Tokens):
        return tokens[rows]
    rows = rows.astype(np.int32)
    starts = np.searchsorted(tokens.doc, rows, side="left")
    lengths = np.searchsorted(tokens.doc, rows, side="right") - starts
    new_starts = np.cumsum(lengths) - lengths
    # All the tokens of a document move by the same distance, from its old start to its new one.
    positions = np.arange(lengths.sum()) + np.repeat(starts - new_starts, lengths)
    return make_tokens(_documents_of(lengths), tokens.id[positions])


def as_counts(words: Words, n_docs: int, n_names: int) -> sparse.csr_matrix:
    """The occurrences as a matrix of counts, documents by words."""
    if not isinstance(words, Tokens):
        return words
    ones = np.ones(len(words.id), dtype=np.int64)
    return sparse.csr_matrix((ones, (words.doc, words.id)), shape=(n_docs, n_names))


def as_tokens(words: Words) -> Tokens:
    """The occurrences as tokens. Counts are expanded in the order of their columns."""
    if isinstance(words, Tokens):
        return words
    doc = _documents_of(np.diff(words.indptr))
    return make_tokens(np.repeat(doc, words.data), np.repeat(words.indices, words.data))
