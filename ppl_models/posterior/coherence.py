"""Topic coherence: do a topic's top words turn up in the same documents?"""

import numpy as np
from scipy import sparse


def npmi(counts: sparse.csr_matrix, top_words: np.ndarray) -> np.ndarray:
    """For each row of word numbers, the mean over its pairs of log(p_ab / p_a p_b) / -log p_ab.

    The p are shares of documents. A pair that never meets, as when a word is absent, scores -1;
    one that is in every document scores 1.
    """
    present = (counts > 0).astype(float).tocsc()
    first, second = np.triu_indices(top_words.shape[1], 1)
    scores = []
    for words in top_words:
        shares = (present[:, words].T @ present[:, words]).toarray() / counts.shape[0]
        both, apart = shares[first, second], shares[first, first] * shares[second, second]
        score, between = np.where(both > 0, 1.0, -1.0), (both > 0) & (both < 1)
        score[between] = np.log(both[between] / apart[between]) / -np.log(both[between])
        scores.append(score.mean())
    return np.array(scores)
