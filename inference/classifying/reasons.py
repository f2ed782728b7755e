"""The words that decide between two labels."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from inference.backend.sparse_rows import CSR
from inference.classifying.blend import Classifier
from inference.classifying.experts import softened
from inference.classifying.features import Features, Floats, Integers
from inference.classifying.generative import Components


def effects(classifier: Classifier, rows: Features, one: Integers, other: Integers) -> CSR:
    """What each word of each document adds to the log odds of one label against the other."""
    (*mixtures, ridge), (*weights, of_ridge) = classifier.experts, classifier.blend
    doc, word = (entries := rows.tfidf.tocoo()).coords
    through_themes = (ridge.of_themes[:, one] - ridge.of_themes[:, other]) * rows.theme_scale
    per_unit = ridge.of_words[word, one[doc]] - ridge.of_words[word, other[doc]]
    per_unit += np.einsum("ek,ek->e", classifier.space.basis[word], through_themes.T[doc])
    total = sparse.csr_array((of_ridge * entries.data * per_unit, (doc, word)), entries.shape)
    doc, word = (entries := rows.damped.tocoo()).coords
    for mixture, weight in zip(mixtures, weights, strict=True):
        contrast = _within(mixture, rows, one) - _within(mixture, rows, other)
        contrast *= _softening(mixture.scores(rows), one, other)[:, None]
        per_unit = np.einsum("ej,ej->e", mixture.log_word[word], contrast[doc])
        total += sparse.csr_array((weight * entries.data * per_unit, (doc, word)), entries.shape)
    return total


def _softening(log_p: Floats, one: Integers, other: Integers) -> Floats:
    """The share of a mixture's log odds that reaches the blend."""
    rows = np.arange(len(log_p))
    before, after = (x[rows, one] - x[rows, other] for x in (log_p, softened(log_p)))
    return np.divide(after, before, out=np.ones(len(rows)), where=before != 0)


def _within(mixture: Components, rows: Features, labels: Integers) -> Floats:
    """P(component | document, label): a catch-all has many."""
    own = labels[:, None] == mixture.label
    return softmax(np.where(own, mixture.log_joint(rows), -np.inf), axis=1)


def strongest(effect: CSR, n: int) -> list[Integers]:
    """Each row's columns with the n largest positive entries, largest first."""
    found = []
    for first, end in zip(effect.indptr[:-1], effect.indptr[1:], strict=True):
        order = first + np.argsort(-effect.data[first:end], kind="stable")[:n]
        found.append(effect.indices[order[effect.data[order] > 0]])
    return found
