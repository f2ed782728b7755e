"""What a mixture's variables say of documents. Leading axes of the variables are kept."""

import weakref

import numpy as np
from scipy import sparse

from inference.contracts import Arrays
from ppl_models.data.corpus import Corpus

# Every Gibbs draw needs a corpus's weighted counts, so the latest are kept while it lives.
_WEIGHTED: weakref.WeakKeyDictionary[Corpus, tuple[float | None, sparse.csr_matrix]] = (
    weakref.WeakKeyDictionary()
)


def word_weights(lengths: np.ndarray, normalize_length: float | None) -> np.ndarray:
    """What one word counts for, in documents of these lengths."""
    if normalize_length is None:
        return np.ones(len(lengths))
    return normalize_length / np.maximum(lengths, 1)


def weighted(counts: sparse.csr_matrix, normalize_length: float | None) -> sparse.csr_matrix:
    """The counts as every path sees them."""
    weights = word_weights(np.asarray(counts.sum(1)).ravel(), normalize_length)
    data = counts.data * np.repeat(weights, np.diff(counts.indptr))
    return sparse.csr_matrix((data, counts.indices, counts.indptr), counts.shape)


def weighted_counts(corpus: Corpus, normalize_length: float | None) -> sparse.csr_matrix:
    kept = _WEIGHTED.get(corpus)
    if kept is None or kept[0] != normalize_length:
        kept = _WEIGHTED[corpus] = normalize_length, weighted(corpus.counts, normalize_length)
    return kept[1]


def components(variables: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """P(component) and P(word | component), where a component is a subtopic or else a label."""
    weight = variables["label_weight"]
    if "subtopic_word" not in variables:
        return weight, variables["label_word"]
    return (weight[..., None] * variables["label_subtopic"]).sum(-2), variables["subtopic_word"]


def log_joint(variables: Arrays, counts: sparse.csr_matrix) -> np.ndarray:
    """log P(component, words) for each document: (..., documents, components)."""
    with np.errstate(divide="ignore"):  # parameters given to `simulate` may have zeros
        log_weight, log_words = map(np.log, components(variables))
    log_counts = counts @ log_words.reshape(-1, log_words.shape[-1]).T
    return np.moveaxis(log_counts.reshape(-1, *log_weight.shape) + log_weight, 0, -2)
