"""How a fitted mixture would classify a document had it not counted that document.

The document's own counts are subtracted, but nothing is refitted. So its influence on the
responsibilities of the unlabeled documents remains.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from inference.backend.sparse_rows import CSR
from inference.mixture.problem import UNLABELED, Mixture


def log_words(rows: CSR, own: np.ndarray, word_counts: np.ndarray, beta: ArrayLike) -> np.ndarray:
    """Compute log P(words of d | subtopic j) with d left out of j's counts, as (rows, J).

    `rows` holds the documents' counts x_dv, `own` the share r_dj with which each was counted, and
    `word_counts` the subtopics' counts n_jv. The result is

        sum_v x_dv log((n_jv - r_dj x_dv + beta_v) / sum_w (n_jw - r_dj x_dw + beta_w))
    """
    entries = rows.tocoo()
    doc, word, x = entries.row, entries.col, entries.data
    n_docs = len(own)
    prior = np.broadcast_to(np.asarray(beta), rows.shape[1])
    length = np.bincount(doc, x, n_docs)
    columns = []
    for r_d, n_v in zip(own.T, word_counts, strict=True):
        # Rounding can make the difference slightly negative, for a word that only d has.
        others = np.maximum(n_v[word] - r_d[doc] * x, 0)
        log_numerator = np.bincount(doc, x * np.log(others + prior[word]), n_docs)
        log_total = np.log(np.maximum(n_v.sum() - r_d * length, 0) + prior.sum())
        columns.append(log_numerator - length * log_total)
    return np.column_stack(columns)


def log_subtopics(mixture: Mixture, responsibilities: ArrayLike, weight: float) -> np.ndarray:
    """Compute log P(subtopic | words) of each labeled document, after an M-step without it.

    An unlabeled document counts `weight` times.
    """
    priors = mixture.priors
    labeled = mixture.labels != UNLABELED
    shares = np.asarray(responsibilities) * np.where(labeled, 1.0, weight)[:, None]

    # Each of these has a row for each labeled document, which holds the counts of all the others.
    d_j = np.maximum(shares.sum(axis=0) - shares[labeled], 0)
    sum_by_label = mixture.label_has.T
    label = d_j @ sum_by_label + priors.alpha
    subtopic = d_j + priors.gamma
    log_joint = np.log((label / (subtopic @ sum_by_label))[:, mixture.subtopic_label] * subtopic)

    word_counts = (mixture.counts.T @ shares).T
    log_joint += log_words(mixture.counts[labeled], shares[labeled], word_counts, priors.beta)
    return special.log_softmax(log_joint, axis=1)


def by_label(log_joint: np.ndarray, subtopic_label: np.ndarray) -> np.ndarray:
    """Compute log P(label | document) by summing a (D, J) log joint over each label's subtopics."""
    labels = range(subtopic_label.max() + 1)
    summed = [special.logsumexp(log_joint[:, subtopic_label == c], axis=1) for c in labels]
    return special.log_softmax(np.column_stack(summed), axis=1)


def score(mixture: Mixture, responsibilities: ArrayLike, weight: float) -> tuple[float, float]:
    """Score a fit by leaving out each labeled document in turn. Higher is better.

    The score is a pair: the accuracy, and the mean log probability of the true labels, which
    breaks ties.
    """
    log_labels = by_label(log_subtopics(mixture, responsibilities, weight), mixture.subtopic_label)
    labels = mixture.labels[mixture.labels != UNLABELED]
    accuracy = np.mean(log_labels.argmax(1) == labels)
    log_true_label = log_labels[np.arange(len(labels)), labels]
    return float(accuracy), float(log_true_label.mean())
