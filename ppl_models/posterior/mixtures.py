"""The probability of documents under a mixture's parameters.

A component is what a document draws its words from: a subtopic if the model has any, and otherwise
a label. The parameters may have leading axes, such as chain and draw, and results keep those.
"""

import weakref

import numpy as np
from scipy import sparse

from inference.contracts import Arrays
from ppl_models.data.corpus import Corpus

# Every Gibbs draw needs its corpus's weighted counts. So the latest are kept, with the
# `normalize_length` that they are for, as long as the corpus lives.
_COUNTS_CACHE: weakref.WeakKeyDictionary[Corpus, tuple[float | None, sparse.csr_matrix]] = (
    weakref.WeakKeyDictionary()
)


def word_weights(lengths: np.ndarray, normalize_length: float | None) -> np.ndarray:
    """The weight of one word in each document, so that its words add up to `normalize_length`."""
    if normalize_length is None:
        return np.ones(len(lengths))
    return normalize_length / np.maximum(lengths, 1)


def rescale_counts(counts: sparse.csr_matrix, normalize_length: float | None) -> sparse.csr_matrix:
    """The counts times their documents' `word_weights`. Every method of fitting uses these."""
    weights = word_weights(np.asarray(counts.sum(1)).ravel(), normalize_length)
    data = counts.data * np.repeat(weights, np.diff(counts.indptr))
    return sparse.csr_matrix((data, counts.indices, counts.indptr), counts.shape)


def weighted_counts(corpus: Corpus, normalize_length: float | None) -> sparse.csr_matrix:
    """A corpus's counts after `rescale_counts`, from the cache if they are there."""
    cached_length, counts = _COUNTS_CACHE.get(corpus, (None, None))
    if counts is None or cached_length != normalize_length:
        counts = rescale_counts(corpus.counts, normalize_length)
        _COUNTS_CACHE[corpus] = normalize_length, counts
    return counts


def components(variables: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """P(component) and P(word | component)."""
    label_weight = variables["label_weight"]
    if "subtopic_word" not in variables:
        return label_weight, variables["label_word"]
    subtopic_weight = (label_weight[..., None] * variables["label_subtopic"]).sum(-2)
    return subtopic_weight, variables["subtopic_word"]


def log_joint(variables: Arrays, counts: sparse.csr_matrix) -> np.ndarray:
    """log P(component, words) for each document, with the shape (..., documents, components)."""
    weight, component_word = components(variables)
    with np.errstate(divide="ignore"):  # Parameters given to `simulate` may have zeros.
        log_weight = np.log(weight)
        log_word = np.log(component_word)
    # A sparse product takes only two axes, so any leading ones are flattened and then restored.
    log_likelihood = counts @ log_word.reshape(-1, log_word.shape[-1]).T
    documents_first = log_likelihood.reshape(-1, *log_weight.shape) + log_weight
    return np.moveaxis(documents_first, 0, -2)
