"""Naive Bayes on the labeled documents: where Gibbs, EM, NUTS, SVI and the classifier all start.

From a random start, the many unlabeled documents often settle under the wrong labels and never
leave them. In a corpus with no labels at all, k-means takes the place of the labels.
"""

import numpy as np

from inference.contracts import Arrays
from inference.mixture import k_means
from inference.mixture.problem import UNLABELED, Mixture, Parameters, Priors


def estimate(mixture: Mixture, shares: np.ndarray) -> Parameters:
    """Estimate p = (count + prior) / sum(count + prior), from each document's (D, J) shares."""
    label_has, priors = mixture.label_has, mixture.priors
    labels = label_has @ shares.sum(0) + np.asarray(priors.alpha)
    subtopics = shares.sum(0) + np.asarray(priors.gamma)
    words = (mixture.counts.T @ shares).T + np.asarray(priors.beta)
    within_label = subtopics / (label_has @ subtopics)[mixture.subtopic_label]
    return Parameters(labels / labels.sum(), within_label, words / words.sum(1, keepdims=True))


def random_shares(mixture: Mixture, rng: np.random.Generator) -> np.ndarray:
    """Draw each labeled document's shares in its label's subtopics, as (D, J).

    The row of an unlabeled document is zero.
    """
    if (mixture.labels == UNLABELED).all():
        clusters = np.arange(len(mixture.subtopic_label))
        cluster = k_means.clustered(mixture.counts, len(clusters), rng)
        return np.equal.outer(cluster, clusters).astype(float)
    of_own_label = np.equal.outer(mixture.labels, mixture.subtopic_label)
    shares = of_own_label * rng.exponential(size=of_own_label.shape)
    return np.divide(shares, shares.sum(axis=1, keepdims=True), out=shares, where=of_own_label)


def drawn_subtopics(mixture: Mixture, rng: np.random.Generator) -> np.ndarray:
    """Draw a subtopic for each document, to start a Gibbs chain.

    A labeled document gets a random subtopic of its label. The others are drawn in proportion to
    the likelihood of their words, under naive Bayes on the labeled ones.
    """
    if (mixture.labels == UNLABELED).all():
        return k_means.clustered(mixture.counts, len(mixture.subtopic_label), rng)
    allowed = mixture.allowed
    # The argmax of log weights plus Gumbel noise is a draw in proportion to those weights.
    gumbel = np.where(allowed, rng.gumbel(size=allowed.shape), -np.inf)
    labeled = ~allowed.all(1, keepdims=True)
    labeled_shares = np.eye(gumbel.shape[1])[gumbel.argmax(1)] * labeled
    log_likelihood = mixture.counts @ np.log(estimate(mixture, labeled_shares).subtopic_word).T
    return np.where(labeled, gumbel, gumbel + log_likelihood).argmax(1)


def jittered(mixture: Mixture, rng: np.random.Generator) -> Arrays:
    """Make a start for NUTS or SVI: naive Bayes with add-one smoothing, and a little noise.

    The noise keeps any two chains or subtopics from starting alike.
    """
    # Adding one to each subtopic adds to a label as many as it has subtopics.
    add_one = Priors(alpha=mixture.label_has.sum(1), beta=1.0, gamma=1.0)
    labels, subtopics, words = estimate(
        mixture._replace(priors=add_one), random_shares(mixture, rng)
    )
    words *= rng.uniform(0.9, 1.1, words.shape)
    return mixture.to_variables(Parameters(labels, subtopics, words / words.sum(1, keepdims=True)))
