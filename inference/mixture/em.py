"""EM for the semi-supervised mixture of multinomials, with one or more subtopics per label.

    label[d] ~ label_weight       subtopic[d] ~ subtopic_weight, among those of label[d]
    word[d, n] ~ subtopic_word[subtopic[d]]

There are D documents, V words, C labels and J subtopics. The objective is the log likelihood
plus sum(prior * log p), where an unlabeled document counts `unlabeled_weight` times. See Nigam,
McCallum and Mitchell (2006), sections 3.2 and 3.4.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from inference.backend import devices
from inference.backend.compiling import compiled
from inference.backend.devices import Parts
from inference.backend.sparse_rows import CSR, SparseRows, product, stacked_rows
from inference.dirichlet import modes as dirichlet
from inference.drivers.em import Progress, StopReason, climb

UNLABELED = -1
PADDING = -2  # the label of an empty document that only evens out the devices' shares


class Parameters(NamedTuple):
    """JAX arrays inside this module, NumPy arrays outside."""

    label_weight: Any  # (C,)
    subtopic_weight: Any  # (J,): P(subtopic | its label)
    subtopic_word: Any  # (J, V)


class Priors(NamedTuple):
    """Dirichlet concentrations, each a scalar or a vector."""

    alpha: Any  # of label_weight; (C,)
    beta: Any  # of subtopic_word; (V,)
    gamma: Any  # of subtopic_weight; (J,)


class Counts(NamedTuple):
    """Expected documents per label and subtopic, and expected words per subtopic."""

    label: Any  # (C,)
    subtopic: Any  # (J,)
    subtopic_word: Any  # (J, V)


class Result(NamedTuple):
    """`responsibilities` (D, J) and the last entry of `objective` belong to `parameters`."""

    parameters: Parameters
    responsibilities: NDArray[np.float64]
    objective: NDArray[np.float64]
    stop_reason: StopReason


class Documents(NamedTuple):
    """A block of documents. Counts are kept both ways round: reading rows beats writing them."""

    by_document: SparseRows  # (D, V)
    by_word: SparseRows  # (V, D)
    label: Any  # (D,)


class Problem(NamedTuple):
    """What stays the same throughout a fit, on the device."""

    shards: Documents  # with a first axis over the devices
    subtopic_label: Array
    priors: Priors
    unlabeled_weight: Array
    n_docs: int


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
) -> Counts:
    """n_j = sum_d r_dj, n_c = the sum of n_j over the subtopics of c, n_jv = sum_d r_dj x_dv."""
    subtopic = responsibilities.sum(axis=0)
    label = jax.ops.segment_sum(subtopic, subtopic_label, n_labels)
    return Counts(label, subtopic, product(documents.by_word, responsibilities).T)


def e_step(
    documents: Documents,
    subtopic_label: Array,
    parameters: Parameters,
    unlabeled_weight: Array | float = 1.0,
    inverse_temperature: Array | None = None,
) -> tuple[Counts, Array, Array]:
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


def m_step(counts: Counts, subtopic_label: Array, priors: Priors) -> Parameters:
    """p = (count + prior) / sum(count + prior); subtopics compete within their own label."""
    subtopic = counts.subtopic + priors.gamma
    label_total = jax.ops.segment_sum(subtopic, subtopic_label, len(counts.label))
    return Parameters(
        label_weight=dirichlet.mode(counts.label, priors.alpha),
        subtopic_weight=subtopic / label_total[subtopic_label],
        subtopic_word=dirichlet.mode(counts.subtopic_word, priors.beta),
    )


def log_prior(parameters: Parameters, priors: Priors) -> Array:
    """sum(prior * log p) over all the parameters."""
    return (
        dirichlet.log_prior(parameters.label_weight, priors.alpha)
        + dirichlet.log_prior(parameters.subtopic_weight, priors.gamma)
        + dirichlet.log_prior(parameters.subtopic_word, priors.beta)
    )


def fit(
    counts: CSR,
    labels: NDArray[np.integer],
    subtopic_label: NDArray[np.integer],
    priors: Priors,
    *,
    seed: int,
    max_iter: int,
    tol: float,
    on_progress: Progress | None = None,
    unlabeled_weight: float = 1.0,
) -> Result:
    """Run EM from naive Bayes on the labeled documents; `max_iter=0` returns that start.

    `counts` is (D, V) and may be fractional. `labels` holds -1 for an unlabeled document.
    `subtopic_label` gives the label of each subtopic, and every label has at least one.
    """
    with jax.enable_x64(True):
        problem, start = prepare(counts, labels, subtopic_label, priors, unlabeled_weight, seed)
        return converge(problem, start, max_iter=max_iter, tol=tol, on_progress=on_progress)


def prepare(
    counts: CSR,
    labels: NDArray[np.integer],
    subtopic_label: NDArray[np.integer],
    priors: Priors,
    unlabeled_weight: float,
    seed: int,
) -> tuple[Problem, Parameters]:
    """The problem, and naive Bayes on its labeled documents. Call this with float64 enabled."""
    problem = _problem(counts, labels, subtopic_label, priors, unlabeled_weight)
    shares = devices.scatter(_dealt(_spread_labeled(labels, subtopic_label, seed), fill=0))
    n_labels = int(np.max(subtopic_label)) + 1
    return problem, compiled(_naive_bayes)(*problem[:3], shares, n_labels=n_labels)


def iterate(
    problem: Problem, parameters: Parameters, inverse_temperature: float | None = None
) -> tuple[float, Array, Parameters]:
    """The objective and responsibilities at `parameters`, and the next parameters."""
    b = None if inverse_temperature is None else _float64(inverse_temperature)
    value, responsibilities, improved = compiled(_iterate)(
        *problem[:4], parameters, b, n_docs=problem.n_docs
    )
    return float(value), responsibilities, improved


def converge(
    problem: Problem, start: Parameters, *, max_iter: int, tol: float, on_progress: Progress | None
) -> Result:
    """Ordinary EM from `start`. Call this with float64 enabled."""

    def step(parameters: Parameters) -> tuple[float, tuple[Parameters, Array], Parameters]:
        value, responsibilities, improved = iterate(problem, parameters)
        return value, (parameters, responsibilities), improved

    run = climb(step, start, max_iter=max_iter, tol=tol, on_progress=on_progress)
    parameters, responsibilities = jax.tree.map(np.array, run.estimate)
    return Result(parameters, responsibilities, run.objective, run.stop_reason)


def expected_seconds(counts: CSR, n_subtopics: int) -> float:
    """About how long an iteration takes on one core of a server."""
    return 1e-9 * (10 * counts.nnz + n_subtopics * (counts.nnz + 20 * sum(counts.shape)))


def expected_counts(
    counts: CSR,
    labels: NDArray[np.integer],
    subtopic_label: NDArray[np.integer],
    parameters: Parameters,
) -> Counts:
    """The E-step's counts at any parameters."""
    with jax.enable_x64(True):
        expected, _, _ = compiled(_sharded_e_step)(
            _shards(counts, labels),
            jnp.asarray(subtopic_label, int),
            Parameters(*map(_float64, parameters)),
        )
        return Counts(*map(np.array, expected))


def objective(
    counts: CSR,
    labels: NDArray[np.integer],
    subtopic_label: NDArray[np.integer],
    priors: Priors,
    parameters: Parameters,
) -> float:
    """What `fit` climbs, at any parameters."""
    with jax.enable_x64(True):
        problem = _problem(counts, labels, subtopic_label, priors, 1.0)
        return iterate(problem, Parameters(*map(_float64, parameters)))[0]


def _sharded_e_step(shards: Documents, *arguments: Any) -> tuple[Counts, Array, Array]:
    """`e_step`, with each device taking its share of the documents."""

    def on_shard(documents: Documents, arguments: Any) -> Parts:
        counts, log_likelihood, responsibilities = e_step(documents, *arguments)
        return Parts(summed=(counts, log_likelihood), gathered=responsibilities)

    (counts, log_likelihood), responsibilities, _ = devices.on_each(on_shard, shards, arguments)
    return counts, log_likelihood, responsibilities.reshape(-1, responsibilities.shape[-1])


def _iterate(
    shards: Documents,
    subtopic_label: Array,
    priors: Priors,
    unlabeled_weight: Array,
    parameters: Parameters,
    inverse_temperature: Array | None,
    *,
    n_docs: int,
) -> tuple[Array, Array, Parameters]:
    counts, log_likelihood, responsibilities = _sharded_e_step(
        shards, subtopic_label, parameters, unlabeled_weight, inverse_temperature
    )
    value = log_likelihood + log_prior(parameters, priors)
    return value, responsibilities[:n_docs], m_step(counts, subtopic_label, priors)


def _naive_bayes(
    shards: Documents, subtopic_label: Array, priors: Priors, shares: Array, *, n_labels: int
) -> Parameters:
    def on_shard(shard: tuple[Documents, Array], owner: Array) -> Parts:
        return Parts(summed=tally(shard[0], owner, shard[1], n_labels))

    counts = devices.on_each(on_shard, (shards, shares), subtopic_label).summed
    return m_step(counts, subtopic_label, priors)


def _spread_labeled(
    labels: NDArray[np.integer], subtopic_label: NDArray[np.integer], seed: int
) -> NDArray[np.float64]:
    """Random shares of each labeled document in its label's subtopics; zero for the others."""
    own = np.equal.outer(labels, subtopic_label)
    shares = own * np.random.default_rng(seed).exponential(size=own.shape)
    return np.divide(shares, shares.sum(axis=1, keepdims=True), out=shares, where=own)


def _float64(value: Any) -> Array:
    return jnp.asarray(np.asarray(value, np.float64))


def _problem(
    counts: CSR,
    labels: NDArray[np.integer],
    subtopic_label: NDArray[np.integer],
    priors: Priors,
    unlabeled_weight: float,
) -> Problem:
    numbers = Priors(*map(_float64, priors)), _float64(unlabeled_weight)
    return Problem(_shards(counts, labels), jnp.asarray(subtopic_label, int), *numbers, len(labels))


def _dealt(by_document: NDArray[Any], fill: int) -> NDArray[Any]:
    return devices.dealt(by_document, jax.device_count(), fill)


def _shards(counts: CSR, labels: NDArray[np.integer]) -> Documents:
    """Equal runs of documents, one on each device."""
    label = _dealt(np.asarray(labels, np.int64), fill=PADDING)
    per_device = label.shape[1]
    blocks = [counts[i * per_device : (i + 1) * per_device] for i in range(len(label))]
    for block in blocks:
        block.resize(per_device, counts.shape[1])
    by_word = stacked_rows([block.T.tocsr() for block in blocks])
    return devices.scatter(Documents(stacked_rows(blocks), by_word, label))
