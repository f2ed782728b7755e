"""Naive Bayes on the labeled documents: where Gibbs, EM, NUTS, SVI and the classifier all start.

From a random start, the unlabeled majority often settles under the wrong labels for good.
"""

import numpy as np

from inference.contracts import Arrays
from inference.mixture.problem import Mixture, Parameters, Priors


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
    own = np.equal.outer(mixture.labels, mixture.subtopic_label)
    shares = own * rng.exponential(size=own.shape)
    return np.divide(shares, shares.sum(axis=1, keepdims=True), out=shares, where=own)


def drawn_subtopics(mixture: Mixture, rng: np.random.Generator) -> np.ndarray:
    """Labeled documents in a random subtopic of their label, and the others by what those say."""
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
