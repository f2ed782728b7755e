"""Finding the words of a document that decide between two classes."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from inference.backend.sparse_rows import CSR
from inference.classifying.blend import Classifier
from inference.classifying.experts import softened
from inference.classifying.features import Features, Floats, Integers
from inference.classifying.generative import Components


def word_effects(
    classifier: Classifier, features: Features, favored: Integers, rival: Integers
) -> CSR:
    """How much each word adds to its document's log odds of one class against another, as (D, V).

    `favored` and `rival` each have a class for every document. An encoder's part is left out, since
    it belongs to no single word.
    """
    *mixture_weights, ridge_weight = classifier.blend[:4]
    total = _ridge_effects(classifier, ridge_weight, features, favored, rival)
    for mixture, weight in zip(classifier.experts.mixtures, mixture_weights, strict=True):
        total += _mixture_effects(mixture, weight, features, favored, rival)
    if (keywords := classifier.space.keywords) is not None:
        for_favored, for_rival = (keywords.words_for(features.damped, c) for c in (favored, rival))
        total += classifier.blend[4] * (for_favored - for_rival)
    return total


def _ridge_effects(
    classifier: Classifier, weight: float, features: Features, favored: Integers, rival: Integers
) -> CSR:
    """The regression's part, in which a word acts both directly and through the themes."""
    ridge = classifier.experts.ridge
    entries = features.tfidf.tocoo()
    doc, word = entries.coords
    by_theme = (ridge.of_themes[:, favored] - ridge.of_themes[:, rival]) * features.theme_scale
    slope = ridge.of_words[word, favored[doc]] - ridge.of_words[word, rival[doc]]
    slope += np.einsum("ek,ek->e", classifier.space.basis[word], by_theme.T[doc])
    return sparse.csr_array((weight * entries.data * slope, (doc, word)), entries.shape)


def _mixture_effects(
    mixture: Components, weight: float, features: Features, favored: Integers, rival: Integers
) -> CSR:
    """One mixture's part: each word's log probability in one class, less that in the other."""
    entries = features.damped.tocoo()
    doc, word = entries.coords
    in_favored = _component_probability(mixture, features, favored)
    in_rival = _component_probability(mixture, features, rival)
    contrast = in_favored - in_rival
    contrast *= _softening_factor(mixture.scores(features), favored, rival)[:, None]
    slope = np.einsum("ej,ej->e", mixture.log_word[word], contrast[doc])
    return sparse.csr_array((weight * entries.data * slope, (doc, word)), entries.shape)


def _softening_factor(log_p: Floats, favored: Integers, rival: Integers) -> Floats:
    """For each document, the share of a mixture's log odds that is left after softening."""
    rows = np.arange(len(log_p))
    soft = softened(log_p)
    before = log_p[rows, favored] - log_p[rows, rival]
    after = soft[rows, favored] - soft[rows, rival]
    return np.divide(after, before, out=np.ones(len(rows)), where=before != 0)


def _component_probability(mixture: Components, features: Features, classes: Integers) -> Floats:
    """P(component | document, class), as (D, J). Only a catch-all class has several components."""
    in_class = classes[:, None] == mixture.label
    return softmax(np.where(in_class, mixture.log_joint(features), -np.inf), axis=1)


def strongest_words(effects: CSR, n: int) -> list[Integers]:
    """For each row, the columns of its n largest positive entries, largest first."""
    columns = []
    for start, end in zip(effects.indptr[:-1], effects.indptr[1:], strict=True):
        largest = start + np.argsort(-effects.data[start:end], kind="stable")[:n]
        positive = largest[effects.data[largest] > 0]
        columns.append(effects.indices[positive])
    return columns
