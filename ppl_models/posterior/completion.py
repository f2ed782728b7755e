"""Held-out perplexity by document completion: see half of a document, predict the rest."""

import zlib
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from ppl_models.errors import InputError


def halves(counts: sparse.csr_matrix) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Each document's words split at random into (seen, held out), the odd one held out.

    The draw is seeded by the document's own words, so its split is the same in any company.
    """
    if counts.nnz == 0:
        raise InputError("the new documents have no word that the fit knows, so no perplexity")
    seen = counts.astype(np.int64).sorted_indices()
    whole = seen.copy()
    for first, end in zip(seen.indptr[:-1], seen.indptr[1:], strict=True):
        row = np.stack([seen.indices[first:end], seen.data[first:end]]).astype("<i8")
        rng = np.random.default_rng(zlib.crc32(row.tobytes()))
        seen.data[first:end] = rng.multivariate_hypergeometric(row[1], row[1].sum() // 2)
    held_out = whole - seen
    seen.eliminate_zeros()
    return seen, held_out


def perplexity(
    held_out: sparse.csr_matrix, chains: Iterable[tuple[np.ndarray, np.ndarray]]
) -> float:
    """Of each held-out word alone. A chain is (documents x components, components x words)."""
    pairs = held_out.tocoo()
    probability = np.mean([at_pairs(*chain, pairs.row, pairs.col) for chain in chains], axis=0)
    return float(np.exp(-np.average(np.log(probability), weights=pairs.data)))


def at_pairs(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """`(left @ right)[rows, columns]`, without the whole product."""
    block = max(1, 4_000_000 // left.shape[1])
    parts = [
        np.einsum("nk,kn->n", left[rows[i : i + block]], right[:, columns[i : i + block]])
        for i in range(0, len(rows), block)
    ]
    return np.concatenate(parts)
