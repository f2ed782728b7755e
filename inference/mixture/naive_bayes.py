"""Naive Bayes on the labeled documents: where Gibbs, EM, NUTS, SVI and the classifier all start.

From a random start, the unlabeled majority often settles under the wrong labels for good.
With no labels at all, a few rounds of k-means stand in for them.
"""

import numpy as np
from scipy import sparse

from inference.contracts import Arrays
from inference.mixture.problem import UNLABELED, Mixture, Parameters, Priors

K_MEANS_ROUNDS = 20


def estimate(mixture: Mixture, shares: np.ndarray) -> Parameters:
    """p = (count + prior) / sum(count + prior), given each document's (D, J) shares."""
    has, priors = mixture.label_has, mixture.priors
    labels = has @ shares.sum(0) + np.asarray(priors.alpha)
    subtopics = shares.sum(0) + np.asarray(priors.gamma)
    words = (mixture.counts.T @ shares).T + np.asarray(priors.beta)
    within_label = subtopics / (has @ subtopics)[mixture.subtopic_label]
    return Parameters(labels / labels.sum(), within_label, words / words.sum(1, keepdims=True))


def spread(mixture: Mixture, rng: np.random.Generator) -> np.ndarray:
    """Random shares of each labeled document in its label's subtopics; zero for the others."""
    if (mixture.labels == UNLABELED).all():
        return _clustered(mixture, rng)
    own = np.equal.outer(mixture.labels, mixture.subtopic_label)
    shares = own * rng.exponential(size=own.shape)
    return np.divide(shares, shares.sum(axis=1, keepdims=True), out=shares, where=own)


def _clustered(mixture: Mixture, rng: np.random.Generator) -> np.ndarray:
    """Spherical k-means on TF-IDF, from a random partition. EM alone barely leaves its start."""
    (n_docs, n_words), size = mixture.counts.shape, len(mixture.subtopic_label)
    idf = np.log1p(n_docs / (1 + np.bincount(mixture.counts.indices, minlength=n_words)))
    rows = sparse.csr_array(mixture.counts, dtype=float).sqrt() @ sparse.diags_array(idf)
    rows = sparse.diags_array(1 / np.sqrt(rows.power(2).sum(1) + 1e-12)) @ rows
    shares = np.equal.outer(rng.permutation(n_docs) % size, np.arange(size)).astype(float)
    for _ in range(K_MEANS_ROUNDS):
        centers = rows.T @ shares
        alike = rows @ (centers / (np.linalg.norm(centers, axis=0) + 1e-12))
        shares = np.equal.outer(alike.argmax(1), np.arange(size)).astype(float)
    return shares


def drawn_subtopics(mixture: Mixture, rng: np.random.Generator) -> np.ndarray:
    """Labeled documents in a random subtopic of their label, and the others by what those say."""
    if (mixture.labels == UNLABELED).all():
        return _clustered(mixture, rng).argmax(1)
    allowed = mixture.allowed
    noise = np.where(allowed, rng.gumbel(size=allowed.shape), -np.inf)
    labeled = ~allowed.all(1, keepdims=True)
    chosen = np.eye(noise.shape[1])[noise.argmax(1)] * labeled
    evidence = mixture.counts @ np.log(estimate(mixture, chosen).subtopic_word).T
    return np.where(labeled, noise, noise + evidence).argmax(1)


def jittered(mixture: Mixture, rng: np.random.Generator) -> Arrays:
    """The add-one estimate, shaken so that no two chains or subtopics start alike."""
    add_one = mixture._replace(priors=Priors(mixture.label_has.sum(1), 1.0, 1.0))
    labels, subtopics, words = estimate(add_one, spread(mixture, rng))
    words *= rng.uniform(0.9, 1.1, words.shape)
    return mixture.named(Parameters(labels, subtopics, words / words.sum(1, keepdims=True)))
