"""A first clustering of documents that have no labels, from which Gibbs and EM start.

A document hardly moves once it is placed, so the start decides much of the result. Short texts have
few words in common even when they are about the same thing. So they are compared along the corpus's
main directions, as in latent semantic analysis, where words that go together count as alike.
"""

import numpy as np
from scipy import sparse

from inference.backend.sparse_rows import CSR

DIRECTIONS_PER_CLUSTER = 2
MAX_DIRECTIONS = 200
ATTEMPTS = 3  # of k-means, of which the tightest is kept
ROUNDS = 20

# It spares an empty document or cluster a division by zero.
_TINY = 1e-12


def clustered(counts: CSR, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Each document's cluster, by spherical k-means from the seeds of k-means++."""
    from sklearn.cluster import kmeans_plusplus  # This is slow to import.

    n_docs = counts.shape[0]
    if n_docs <= n_clusters:
        return rng.permutation(n_clusters)[:n_docs]
    points = _directions(counts, min(DIRECTIONS_PER_CLUSTER * n_clusters, MAX_DIRECTIONS), rng)
    attempts = []
    for _ in range(ATTEMPTS):
        centers, _ = kmeans_plusplus(points, n_clusters, random_state=int(rng.integers(2**32)))
        for _ in range(ROUNDS):
            cluster = (points @ centers.T).argmax(1)
            members = sparse.csr_array(
                (np.ones(n_docs), (cluster, np.arange(n_docs))), shape=(n_clusters, n_docs)
            )
            centers = _unit_rows(members @ points)
        own_center = centers[cluster]
        attempts.append((float(np.vdot(points, own_center)), cluster))
    _, tightest = max(attempts, key=lambda attempt: attempt[0])
    return tightest


def _directions(counts: CSR, n_directions: int, rng: np.random.Generator) -> np.ndarray:
    """Each document's TF-IDF along the main singular directions, as a row of length 1."""
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    n_docs, n_words = counts.shape
    idf = np.log1p(n_docs / (1 + np.bincount(counts.indices, minlength=n_words)))
    tfidf = normalize(sparse.csr_array(counts, dtype=float).sqrt() @ sparse.diags_array(idf))
    seed = int(rng.integers(2**32))
    coordinates, lengths, _ = randomized_svd(tfidf, n_directions, n_iter=4, random_state=seed)
    return _unit_rows(coordinates * lengths)


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + _TINY)
