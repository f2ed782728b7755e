"""What the reader of a story knows of the corpus: three plates, and each item's document."""

from typing import NamedTuple

import numpy as np

DOCS, WORDS, TAGS = "doc", "word_token", "tag_token"
PLATES = (DOCS, WORDS, TAGS)


class Documents(NamedTuple):
    """The tokens of a corpus, sorted by document."""

    n_docs: int
    word_doc: np.ndarray
    word_id: np.ndarray
    tag_doc: np.ndarray
    tag_id: np.ndarray

    def size(self, plate: str) -> int:
        """The number of items on a plate."""
        return {DOCS: self.n_docs, WORDS: len(self.word_doc), TAGS: len(self.tag_doc)}[plate]

    def doc_of(self, plate: str) -> np.ndarray:
        """The document of each item on a plate."""
        if plate == DOCS:
            return np.arange(self.n_docs)
        return self.word_doc if plate == WORDS else self.tag_doc

    def starts(self, plate: str) -> np.ndarray:
        """Document d has the items from `starts[d]` up to `starts[d + 1]` of a plate."""
        return np.searchsorted(self.doc_of(plate), np.arange(self.n_docs + 1))

    @property
    def lengths(self) -> np.ndarray:
        """The number of words in each document."""
        return np.bincount(self.word_doc, minlength=self.n_docs)
