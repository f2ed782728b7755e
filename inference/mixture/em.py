"""EM for the semi-supervised mixture of multinomials, with one or more subtopics per label.

    label[d] ~ label_weight       subtopic[d] ~ subtopic_weight, among those of label[d]
    word[d, n] ~ subtopic_word[subtopic[d]]

There are D documents, V words, C labels and J subtopics. The objective is the log likelihood
plus sum(prior * log p), where an unlabeled document counts `unlabeled_weight` times. See Nigam,
McCallum and Mitchell (2006), sections 3.2 and 3.4.
"""

import copy
from collections.abc import Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from inference.backend import devices
from inference.backend.compiling import compiled
from inference.backend.devices import Parts
from inference.backend.sparse_rows import SparseRows, product, stacked_rows
from inference.contracts import Key
from inference.dirichlet import modes
from inference.dirichlet.sampler import seed_of
from inference.mixture import naive_bayes
from inference.mixture.problem import UNLABELED, Mixture, Parameters, Priors

PADDING = -2  # the label of an empty document that only evens out the devices' shares


class Documents(NamedTuple):
    """A block of documents. Counts are kept both ways round: reading rows beats writing them."""

    by_document: SparseRows  # (D, V)
    by_word: SparseRows  # (V, D)
    label: Array  # (D,)


class Expected(NamedTuple):
    """What the E-step finds."""

    responsibilities: Array  # (D, J): P(subtopic | words, and the label if it is known)
    counts: Parameters  # expected documents by label and subtopic, and words by subtopic
    objective: Array


def log_joint(documents: Documents, subtopic_label: Array, parameters: Parameters) -> Array:
    """log P(subtopic j, words and label of document d), as (D, J).

    log label_weight[label of j] + log subtopic_weight[j] + sum_v x_dv log subtopic_word[j, v],
    or minus infinity where the document is known to have another label.
    """
    log_weight = jnp.log(parameters.label_weight[subtopic_label] * parameters.subtopic_weight)
    log_words = product(documents.by_document, jnp.log(parameters.subtopic_word).T)
    label = documents.label[:, None]
    possible = (label < 0) | (label == subtopic_label)
    return jnp.where(possible, log_weight + log_words, -jnp.inf)


def posterior(joint: Array) -> tuple[Array, Array]:
    """From the log joint: r_dj = P(j, d) / P(d), and log P(d) = log sum_j P(j, d)."""
    peak = joint.max(axis=1, keepdims=True)
    scaled = jnp.exp(joint - peak)
    total = scaled.sum(axis=1, keepdims=True)
    return scaled / total, (peak + jnp.log(total))[:, 0]


def tally(
    documents: Documents, subtopic_label: Array, responsibilities: Array, n_labels: int
) -> Parameters:
    """n_j = sum_d r_dj, n_c = the sum of n_j over the subtopics of c, n_jv = sum_d r_dj x_dv."""
    subtopic = responsibilities.sum(axis=0)
    label = jax.ops.segment_sum(subtopic, subtopic_label, n_labels)
    return Parameters(label, subtopic, product(documents.by_word, responsibilities).T)


def e_step(
    documents: Documents,
    subtopic_label: Array,
    parameters: Parameters,
    unlabeled_weight: Array | float = 1.0,
    inverse_temperature: Array | None = None,
) -> tuple[Parameters, Array, Array]:
    """Expected counts and log likelihood, which add up over blocks, and the responsibilities.

    An inverse temperature b flattens the responsibilities to joint ** b, but not the likelihood.
    """
    joint = log_joint(documents, subtopic_label, parameters)
    responsibilities, log_likelihood = posterior(joint)
    if inverse_temperature is not None:
        responsibilities, _ = posterior(inverse_temperature * joint)
    weight = jnp.where(documents.label == UNLABELED, unlabeled_weight, documents.label != PADDING)
    shares = weight[:, None] * responsibilities
    counts = tally(documents, subtopic_label, shares, len(parameters.label_weight))
    return counts, (weight * log_likelihood).sum(), responsibilities


def m_step(counts: Parameters, subtopic_label: Array, priors: Priors) -> Parameters:
    """p = (count + prior) / sum(count + prior); subtopics compete within their own label."""
    subtopic = counts.subtopic_weight + priors.gamma
    label_total = jax.ops.segment_sum(subtopic, subtopic_label, len(counts.label_weight))
    return Parameters(
        label_weight=modes.mode(counts.label_weight, priors.alpha),
        subtopic_weight=subtopic / label_total[subtopic_label],
        subtopic_word=modes.mode(counts.subtopic_word, priors.beta),
    )


def log_prior(parameters: Parameters, priors: Priors) -> Array:
    """sum(prior * log p) over all the parameters."""
    return (
        modes.log_prior(parameters.label_weight, priors.alpha)
        + modes.log_prior(parameters.subtopic_weight, priors.gamma)
        + modes.log_prior(parameters.subtopic_word, priors.beta)
    )


class MixtureEM:
    """EM from naive Bayes on the labeled documents, with the documents shared among devices."""

    exact = True

    def __init__(self, mixture: Mixture) -> None:
        self.mixture, self.unlabeled_weight = mixture, 1.0
        with jax.enable_x64(True):
            self._shards = _shards(mixture)
            self._owner = jnp.asarray(mixture.subtopic_label, int)
            self._priors = Priors(*(jnp.asarray(np.asarray(p, float)) for p in mixture.priors))

    def weighted(self, unlabeled_weight: float) -> Self:
        """The same routine, in which an unlabeled document counts for this much."""
        other = copy.copy(self)
        other.unlabeled_weight = unlabeled_weight
        return other

    def init(self, key: Key) -> dict[str, PyTree]:
        """Naive Bayes, with each labeled document spread at random over its label's subtopics."""
        shares = naive_bayes.spread(self.mixture, np.random.default_rng(seed_of(key)))
        return self.mixture.named(naive_bayes.estimate(self.mixture, shares))

    def e_step(
        self, params: Mapping[str, PyTree], inverse_temperature: float | None = None
    ) -> Expected:
        """Each document's responsibilities, and the counts that they add up to."""
        arguments = self.mixture.unnamed(params), self.unlabeled_weight, inverse_temperature
        with jax.enable_x64(True):
            return compiled(_sharded_e_step)(
                self._shards, self._owner, self._priors, *arguments, n_docs=len(self.mixture.labels)
            )

    def m_step(self, expected: Expected) -> dict[str, PyTree]:
        """The smoothed shares of those counts."""
        with jax.enable_x64(True):
            tables = compiled(m_step)(expected.counts, self._owner, self._priors)
        return self.mixture.named(tables)

    def smoothed_counts(self, expected: Expected) -> dict[str, PyTree]:
        """count + prior, by variable."""
        alpha, beta, gamma = self.mixture.priors
        sums = map(np.add, map(np.asarray, expected.counts), (alpha, gamma, beta))
        return self.mixture.named(Parameters(*sums))

    def objective(self, params: Mapping[str, PyTree]) -> float:
        """The log likelihood plus sum(prior * log p)."""
        return float(self.e_step(params).objective)

    @property
    def expected_seconds(self) -> float:
        """About how long an iteration takes on one core of a server."""
        counts, size = self.mixture.counts, len(self.mixture.subtopic_label)
        return 1e-9 * (10 * counts.nnz + size * (counts.nnz + 20 * sum(counts.shape)))


def _sharded_e_step(
    shards: Documents,
    subtopic_label: Array,
    priors: Priors,
    parameters: Parameters,
    *options: Array,
    n_docs: int,
) -> Expected:
    def on_shard(documents: Documents, shared: PyTree) -> Parts:
        counts, log_likelihood, responsibilities = e_step(documents, *shared)
        return Parts(summed=(counts, log_likelihood), gathered=responsibilities)

    shared = subtopic_label, parameters, *options
    (counts, log_likelihood), responsibilities, _ = devices.on_each(on_shard, shards, shared)
    by_document = responsibilities.reshape(-1, len(subtopic_label))[:n_docs]
    return Expected(by_document, counts, log_likelihood + log_prior(parameters, priors))


def _shards(mixture: Mixture) -> Documents:
    """Equal runs of documents, one on each device."""
    label = devices.split_among_devices(
        np.asarray(mixture.labels, np.int64), jax.device_count(), PADDING
    )
    counts, per_device = mixture.counts, label.shape[1]
    blocks = [counts[i * per_device : (i + 1) * per_device] for i in range(len(label))]
    for block in blocks:
        block.resize(per_device, counts.shape[1])
    by_word = stacked_rows([block.T.tocsr() for block in blocks])
    return Documents(*devices.scatter((stacked_rows(blocks), by_word, label)))
