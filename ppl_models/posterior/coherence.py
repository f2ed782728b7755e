"""Topic coherence: how often a topic's top words turn up in the same documents."""

import numpy as np
from scipy import sparse


def npmi(counts: sparse.csr_matrix, top_words: np.ndarray) -> np.ndarray:
    """Each topic's normalized pointwise mutual information, averaged over its pairs of top words.

    `top_words` has a row of word numbers for each topic. A pair of words a and b scores

        log(p_ab / (p_a p_b)) / -log(p_ab),

    where each p is the share of documents that have the word, or both words. A pair that never
    meets, as when a word is absent, scores -1. One that is in every document scores 1.
    """
    is_present = (counts > 0).astype(float).tocsc()
    a, b = np.triu_indices(top_words.shape[1], 1)
    topic_scores = []
    for words in top_words:
        columns = is_present[:, words]
        p = (columns.T @ columns).toarray() / counts.shape[0]  # Its diagonal has each word's own.
        p_ab = p[a, b]
        p_independent = p[a, a] * p[b, b]
        scores = np.where(p_ab > 0, 1.0, -1.0)
        defined = (p_ab > 0) & (p_ab < 1)
        scores[defined] = np.log(p_ab[defined] / p_independent[defined]) / -np.log(p_ab[defined])
        topic_scores.append(scores.mean())
    return np.array(topic_scores)
