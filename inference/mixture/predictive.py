"""Each document's collapsed predictive density, given the other documents and their subtopics.

This is what importance sampling needs for leave-one-out. A document's likelihood under a draw of
the parameters would not do. It is often the only one to use some word, so the draw owes that word's
probability to it, and no weights can undo that. Here its own counts are subtracted exactly.
"""

import numpy as np
import pandas as pd
from scipy import sparse, special

from inference.mixture.problem import Mixture


def log_densities(mixture: Mixture, subtopic: np.ndarray) -> np.ndarray:
    """Compute log P(words, and the label if known | the others and their subtopics), as (D,)."""
    is_own = np.equal.outer(subtopic, np.arange(len(mixture.subtopic_label)))
    log_joint = _log_subtopics(mixture, is_own) + _log_words(mixture, subtopic, is_own)
    return np.logaddexp.reduce(np.where(mixture.allowed, log_joint, -np.inf), axis=1)


def _log_subtopics(mixture: Mixture, is_own: np.ndarray) -> np.ndarray:
    """Compute log P(subtopic j | the other documents' subtopics), as (D, J)."""
    sum_by_label = mixture.label_has.T.astype(float)
    d_j = is_own.sum(0) - is_own
    label = d_j @ sum_by_label + mixture.priors.alpha
    label /= label.sum(1, keepdims=True)
    subtopic = d_j + np.asarray(mixture.priors.gamma, float)
    return np.log(subtopic * (label / (subtopic @ sum_by_label))[:, mixture.subtopic_label])


def _log_words(mixture: Mixture, subtopic: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    """Compute log P(words | subtopic j, and the other documents in it), as (D, J)."""
    counts = mixture.counts
    n_docs, n_words = counts.shape
    doc = np.repeat(np.arange(n_docs), np.diff(counts.indptr))
    word, times = counts.indices, counts.data.astype(np.int64)
    beta = np.broadcast_to(np.asarray(mixture.priors.beta, float), n_words)
    n_vj = counts.T @ is_own.astype(float)

    # For the subtopics that a document is not in, nothing is subtracted. So all the documents that
    # use one word equally often share that word's terms.
    pair_of_entry, pairs = pd.factorize(times * n_words + word)
    pair_times, pair_word = np.divmod(pairs, n_words)
    terms = _log_rising(n_vj[pair_word] + beta[pair_word, None], pair_times[:, None])
    has_pair = sparse.csr_array((np.ones(len(word)), pair_of_entry, counts.indptr))
    log_words = has_pair @ terms

    of_others = n_vj[word, subtopic[doc]] - times
    log_words[is_own] = np.bincount(doc, _log_rising(of_others + beta[word], times), n_docs)
    lengths = np.bincount(doc, times, n_docs)[:, None]
    return log_words - _log_rising(n_vj.sum(0) - is_own * lengths + beta.sum(), lengths)


def _log_rising(start: np.ndarray, count: np.ndarray) -> np.ndarray:
    return special.gammaln(start + count) - special.gammaln(start)
