"""Held-out scores by document completion: see half of a document, and predict the rest."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_models.errors import InputError

BLOCK_CELLS = 4_000_000  # `product_entries` copies this many numbers of each factor at a time.


class Predicted(NamedTuple):
    """The probability that each chain gives to each held-out word, or to each tag."""

    probability: np.ndarray  # (chain, entry)
    doc: np.ndarray  # the document of each entry
    times: np.ndarray  # the number of tokens that each entry stands for

    def perplexity(self) -> float:
        """The perplexity of the chains' averaged predictions."""
        log_probability = np.log(self.probability.mean(0))
        return float(np.exp(-np.average(log_probability, weights=self.times)))

    def log_scores(self, n_docs: int) -> np.ndarray:
        """Each chain's log probability of each document's entries, as (chain, doc)."""
        terms = self.times * np.log(self.probability)
        return np.array([np.bincount(self.doc, of_chain, n_docs) for of_chain in terms])

    def n_tokens(self, n_docs: int) -> np.ndarray:
        """The number of each document's tokens that are scored."""
        return np.bincount(self.doc, self.times, n_docs).astype(int)


def halves(counts: sparse.csr_matrix) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Split each document's words at random into counts that are seen and counts held out.

    With an odd number of words, the extra one is held out. Each split is seeded by the document's
    own words, so it does not depend on which other documents are scored.
    """
    if counts.nnz == 0:
        raise InputError("the new documents have no word that the fit knows, so no score")
    whole = counts.astype(np.int64).sorted_indices()
    seen = whole.copy()
    for start, end in zip(whole.indptr[:-1], whole.indptr[1:], strict=True):
        word_ids = whole.indices[start:end]
        word_counts = whole.data[start:end]
        # A fixed width and byte order give the same seed on every machine.
        document_bytes = np.stack([word_ids, word_counts]).astype("<i8").tobytes()
        rng = np.random.default_rng(zlib.crc32(document_bytes))
        seen.data[start:end] = rng.multivariate_hypergeometric(word_counts, word_counts.sum() // 2)
    held_out = whole - seen
    seen.eliminate_zeros()
    return seen, held_out


def predicted(
    held_out: sparse.spmatrix, chains: Iterable[tuple[np.ndarray, np.ndarray]]
) -> Predicted:
    """Predict each of the held-out words alone, in each chain. Tags are predicted likewise.

    Each chain gives P(component | seen words) as documents x components, and P(word | component)
    as components x words. A component is a topic, a subtopic or a label.
    """
    entries = held_out.tocoo()
    by_chain = [product_entries(*factors, entries.row, entries.col) for factors in chains]
    return Predicted(np.array(by_chain, float), entries.row, entries.data)


def product_entries(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Compute `(left @ right)[rows, columns]` without forming the whole product."""
    entries_per_block = max(1, BLOCK_CELLS // left.shape[1])
    parts = []
    for start in range(0, len(rows), entries_per_block):
        block = slice(start, start + entries_per_block)
        block_rows, block_columns = rows[block], columns[block]
        left_rows, right_columns = left[block_rows], right[:, block_columns]
        parts.append(np.einsum("nk,kn->n", left_rows, right_columns))
    return np.concatenate(parts)
