"""How a fitted mixture would classify each labeled document had it not counted that document."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from inference.backend.sparse_rows import CSR
from inference.mixture.em import UNLABELED, Priors


def leave_one_out(
    counts: CSR,
    labels: NDArray[np.integer],
    subtopic_label: NDArray[np.integer],
    priors: Priors,
    responsibilities: NDArray[np.float64],
    unlabeled_weight: float,
) -> NDArray[np.float64]:
    """log P(subtopic | words), as (labeled documents, J).

    Each document is scored under the M-step of everyone else's responsibilities. Nothing is
    refitted, so its pull on the unlabeled documents remains.
    """
    labeled = labels != UNLABELED
    shares = responsibilities * np.where(labeled, 1.0, unlabeled_weight)[:, None]
    own, rows = shares[labeled], counts[labeled]
    has = np.equal.outer(subtopic_label, np.arange(np.max(subtopic_label) + 1))

    documents = np.maximum(shares.sum(axis=0) - own, 0)
    label, subtopic = documents @ has + priors.alpha, documents + priors.gamma
    joint = np.log((label / (subtopic @ has))[:, subtopic_label] * subtopic)

    entries, lengths = rows.tocoo(), np.asarray(rows.sum(axis=1)).ravel()
    beta = np.broadcast_to(priors.beta, counts.shape[1])
    for j, words in enumerate((counts.T @ shares).T):
        # Rounding can leave a little less than nothing of a word that one document has.
        others = np.maximum(words[entries.col] - own[entries.row, j] * entries.data, 0)
        total = np.maximum(words.sum() - own[:, j] * lengths, 0) + beta.sum()
        log_words = entries.data * np.log(others + beta[entries.col])
        joint[:, j] += np.bincount(entries.row, log_words, len(own)) - lengths * np.log(total)
    return special.log_softmax(joint, axis=1)
