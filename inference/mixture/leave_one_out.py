"""How a fitted mixture would classify a document had it not counted that document.

Nothing is refitted, so the document's pull on the unlabeled ones remains.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from inference.backend.sparse_rows import CSR
from inference.mixture.problem import UNLABELED, Mixture


def log_words(rows: CSR, own: np.ndarray, word_counts: np.ndarray, beta: ArrayLike) -> np.ndarray:
    """log P(words of d | subtopic j) without d's `own` share r_dj of j's counts, as (rows, J).

    sum_v x_dv log((n_jv - r_dj x_dv + beta_v) / sum_w (n_jw - r_dj x_dw + beta_w))
    """
    entries, prior = rows.tocoo(), np.broadcast_to(np.asarray(beta), rows.shape[1])
    length, columns = np.bincount(entries.row, entries.data, len(own)), []
    for share, counts in zip(own.T, word_counts, strict=True):
        # Rounding can leave a little less than nothing of a word that one document has.
        others = np.maximum(counts[entries.col] - share[entries.row] * entries.data, 0)
        of_words = entries.data * np.log(others + prior[entries.col])
        log_total = np.log(np.maximum(counts.sum() - share * length, 0) + prior.sum())
        columns.append(np.bincount(entries.row, of_words, len(own)) - length * log_total)
    return np.column_stack(columns)


def log_subtopics(mixture: Mixture, responsibilities: ArrayLike, weight: float) -> np.ndarray:
    """log P(subtopic | words) of each labeled document, under the M-step of all the others.

    An unlabeled document counts `weight` times.
    """
    labeled, has, priors = mixture.labels != UNLABELED, mixture.label_has.T, mixture.priors
    shares = np.asarray(responsibilities) * np.where(labeled, 1.0, weight)[:, None]
    documents = np.maximum(shares.sum(axis=0) - shares[labeled], 0)
    label, subtopic = documents @ has + priors.alpha, documents + priors.gamma
    joint = np.log((label / (subtopic @ has))[:, mixture.subtopic_label] * subtopic)
    word_counts = (mixture.counts.T @ shares).T
    joint += log_words(mixture.counts[labeled], shares[labeled], word_counts, priors.beta)
    return special.log_softmax(joint, axis=1)


def by_label(log_joint: np.ndarray, subtopic_label: np.ndarray) -> np.ndarray:
    """log P(label | document) from (D, J) joint log probabilities."""
    labels = range(subtopic_label.max() + 1)
    summed = [special.logsumexp(log_joint[:, subtopic_label == c], axis=1) for c in labels]
    return special.log_softmax(np.column_stack(summed), axis=1)


def score(mixture: Mixture, responsibilities: ArrayLike, weight: float) -> tuple[float, float]:
    """Accuracy on the labeled documents, then the log probability of their labels to break ties."""
    log_odds = by_label(log_subtopics(mixture, responsibilities, weight), mixture.subtopic_label)
    labels = mixture.labels[mixture.labels != UNLABELED]
    log_right = log_odds[np.arange(len(labels)), labels]
    return float(np.mean(log_odds.argmax(1) == labels)), float(log_right.mean())
