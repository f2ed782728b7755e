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

# The label of the empty documents that are added so that every device has equally many.
PADDING = -2


class Documents(NamedTuple):
    """A block of documents.

    The counts are stored both by document and by word, so that both products with them read rows.
    That is faster than scattering sums into rows.
    """

    by_document: SparseRows  # (D, V)
    by_word: SparseRows  # (V, D)
    label: Array  # (D,)


class Expected(NamedTuple):
    """The results of the E-step."""

    responsibilities: Array  # (D, J): P(subtopic | words, and the label if it is known)
    counts: Parameters  # The expected documents by label and subtopic, and words by subtopic.
    objective: Array  # At the parameters that the E-step was given.


def log_joint(documents: Documents, subtopic_label: Array, parameters: Parameters) -> Array:
    """Compute log P(subtopic j, words and label of document d), as (D, J).

    With x_dv the count of word v in document d, it is

        log label_weight[label of j] + log subtopic_weight[j] + sum_v x_dv log subtopic_word[j, v],

    or minus infinity where the document is known to have another label.
    """
    log_weight = jnp.log(parameters.label_weight[subtopic_label] * parameters.subtopic_weight)
    log_words = product(documents.by_document, jnp.log(parameters.subtopic_word).T)
    label = documents.label[:, None]
    possible = (label < 0) | (label == subtopic_label)
    return jnp.where(possible, log_weight + log_words, -jnp.inf)


def posterior(joint: Array) -> tuple[Array, Array]:
    """Turn the log joint into the responsibilities r_dj = P(j, d) / P(d), and log P(d)."""
    peak = joint.max(axis=1, keepdims=True)
    scaled = jnp.exp(joint - peak)
    total = scaled.sum(axis=1, keepdims=True)
    return scaled / total, (peak + jnp.log(total))[:, 0]


def tally(
    documents: Documents, subtopic_label: Array, responsibilities: Array, n_labels: int
) -> Parameters:
    """Add up the responsibilities into expected counts.

    A subtopic has sum_d r_dj documents, a label has those of all its subtopics, and a subtopic has
    word v sum_d r_dj x_dv times.
    """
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
    """Compute a block's expected counts, its log likelihood and its responsibilities.

    The first two can be added up over blocks. With an inverse temperature b, the responsibilities
    are proportional to joint ** b, which is flatter. The likelihood is unchanged.
    """
    joint = log_joint(documents, subtopic_label, parameters)
    responsibilities, log_likelihood = posterior(joint)
    if inverse_temperature is not None:
        responsibilities, _ = posterior(inverse_temperature * joint)
    # A labeled document has the weight 1, and padding has 0.
    weight = jnp.where(documents.label == UNLABELED, unlabeled_weight, documents.label != PADDING)
    shares = weight[:, None] * responsibilities
    counts = tally(documents, subtopic_label, shares, len(parameters.label_weight))
    return counts, (weight * log_likelihood).sum(), responsibilities


def m_step(counts: Parameters, subtopic_label: Array, priors: Priors) -> Parameters:
    """Set p = (count + prior) / sum(count + prior). Subtopic weights sum to 1 in each label."""
    subtopic = counts.subtopic_weight + priors.gamma
    label_total = jax.ops.segment_sum(subtopic, subtopic_label, len(counts.label_weight))
    return Parameters(
        label_weight=modes.mode(counts.label_weight, priors.alpha),
        subtopic_weight=subtopic / label_total[subtopic_label],
        subtopic_word=modes.mode(counts.subtopic_word, priors.beta),
    )


def log_prior(parameters: Parameters, priors: Priors) -> Array:
    """Compute the priors' term of the objective: sum(prior * log p) over all the parameters."""
    return (
        modes.log_prior(parameters.label_weight, priors.alpha)
        + modes.log_prior(parameters.subtopic_weight, priors.gamma)
        + modes.log_prior(parameters.subtopic_word, priors.beta)
    )


class MixtureEM:
    """EM for a mixture. It starts from naive Bayes, and divides the documents among the devices."""

    exact = True  # The objective is the density itself, and not a lower bound on it.

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.unlabeled_weight = 1.0
        with jax.enable_x64(True):
            self._shards = _shards(mixture)
            self._subtopic_label = jnp.asarray(mixture.subtopic_label, int)
            priors = [jnp.asarray(np.asarray(prior, float)) for prior in mixture.priors]
            self._priors = Priors(*priors)

    def weighted(self, unlabeled_weight: float) -> Self:
        """Make a copy of this routine in which an unlabeled document has this weight."""
        other = copy.copy(self)
        other.unlabeled_weight = unlabeled_weight
        return other

    def init(self, key: Key) -> dict[str, PyTree]:
        """Fit naive Bayes, with each labeled document spread at random over its subtopics."""
        shares = naive_bayes.random_shares(self.mixture, np.random.default_rng(seed_of(key)))
        return self.mixture.to_variables(naive_bayes.estimate(self.mixture, shares))

    def e_step(
        self, params: Mapping[str, PyTree], inverse_temperature: float | None = None
    ) -> Expected:
        """Compute each document's responsibilities, and the counts that they add up to."""
        parameters = self.mixture.to_tables(params)
        with jax.enable_x64(True):
            return compiled(_sharded_e_step)(
                self._shards,
                self._subtopic_label,
                self._priors,
                parameters,
                self.unlabeled_weight,
                inverse_temperature,
                n_docs=len(self.mixture.labels),
            )

    def m_step(self, expected: Expected) -> dict[str, PyTree]:
        """Add the priors to the expected counts, and normalize them."""
        with jax.enable_x64(True):
            tables = compiled(m_step)(expected.counts, self._subtopic_label, self._priors)
        return self.mixture.to_variables(tables)

    def smoothed_counts(self, expected: Expected) -> dict[str, PyTree]:
        """Return expected count + prior for each variable, before the M-step normalizes it."""
        counts, priors = expected.counts, self.mixture.priors
        smoothed = Parameters(
            label_weight=np.asarray(counts.label_weight) + priors.alpha,
            subtopic_weight=np.asarray(counts.subtopic_weight) + priors.gamma,
            subtopic_word=np.asarray(counts.subtopic_word) + priors.beta,
        )
        return self.mixture.to_variables(smoothed)

    def objective(self, params: Mapping[str, PyTree]) -> float:
        """Compute the log likelihood plus sum(prior * log p)."""
        return float(self.e_step(params).objective)

    @property
    def expected_seconds(self) -> float:
        """About how long an iteration takes on one core of a server."""
        counts = self.mixture.counts
        n_subtopics = len(self.mixture.subtopic_label)
        nanoseconds = 10 * counts.nnz + n_subtopics * (counts.nnz + 20 * sum(counts.shape))
        return 1e-9 * nanoseconds


def _sharded_e_step(
    shards: Documents,
    subtopic_label: Array,
    priors: Priors,
    parameters: Parameters,
    unlabeled_weight: Array,
    inverse_temperature: Array | None,
    *,
    n_docs: int,
) -> Expected:
    """Run the E-step on each device's documents, and combine the results."""

    def on_shard(documents: Documents, shared: PyTree) -> Parts:
        counts, log_likelihood, responsibilities = e_step(documents, *shared)
        return Parts(summed=(counts, log_likelihood), gathered=responsibilities)

    shared = (subtopic_label, parameters, unlabeled_weight, inverse_temperature)
    (counts, log_likelihood), responsibilities, _ = devices.on_each(on_shard, shards, shared)
    without_padding = responsibilities.reshape(-1, len(subtopic_label))[:n_docs]
    return Expected(without_padding, counts, log_likelihood + log_prior(parameters, priors))


def _shards(mixture: Mixture) -> Documents:
    """Divide the documents into consecutive blocks of equal size, and put one on each device."""
    label = devices.split_among_devices(
        np.asarray(mixture.labels, np.int64), devices.count(), PADDING
    )
    n_devices, per_device = label.shape
    counts = mixture.counts
    blocks = [counts[i * per_device : (i + 1) * per_device] for i in range(n_devices)]
    for block in blocks:
        block.resize(per_device, counts.shape[1])  # This pads a short block with empty rows.
    by_word = stacked_rows([block.T.tocsr() for block in blocks])
    return Documents(*devices.scatter((stacked_rows(blocks), by_word, label)))
