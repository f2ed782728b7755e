"""Variational EM for the correspondence topic model (CTM) and its noisy form (NCTM).

Taking a tag's topic from n_dk / N_d is the same as pointing at one of the document's N words,
evenly, and taking that word's topic. Within a document, the posterior is approximated by

    phi[w, k]       the probability that an occurrence of word w has topic k
    pointer[m, w]   the probability that tag m points at one given occurrence of word w

all independent. Whether a tag is noise is summed out exactly, given the topic it points at.
Each update below maximizes the same lower bound on the log likelihood, so that never falls.
Without tags phi is the exact posterior, and the bound is the log likelihood.

There are D documents, V words, U tags and K topics. phi exists for one document at a time, or on a
GPU for one block; only the pointers are kept from one iteration to the next.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import PyTree
from scipy import sparse

from inference.backend import devices
from inference.backend.compiling import compiled
from inference.backend.devices import Parts
from inference.contracts import Key
from inference.dirichlet import modes
from inference.dirichlet.sampler import seed_of
from inference.topics.em_padding import Block, by_occurrence, dealt_blocks
from inference.topics.em_start import first_tags, first_topics
from inference.topics.problem import Topics
from inference.topics.state import Priors

# Iterations on the words alone. Tags that join while the topics are vague all look like noise.
WARMUP = 20

# Pointers are only where the next E-step starts. Rounding them leaves the bound exact, and at
# their optimum costs it the square of the rounding error.
_STORED = jnp.float32


class Parameters(NamedTuple):
    """The last two are None for CTM."""

    doc_topic: PyTree  # (D, K)
    topic_word: PyTree  # (K, V)
    topic_tag: PyTree  # (K, U)
    noise_tag: PyTree = None  # (U,)
    relevance: PyTree = None  # () or (K,)


class Tables(NamedTuple):
    """The parameters as the E-step reads them: one row per word or tag."""

    log_word: Array  # (V, K): log P(word | topic)
    log_tag: Array  # (U, K): log P(tag | topic pointed at), noise included
    noise: Array  # (U, K): P(noise | tag, topic pointed at)


class Totals(NamedTuple):
    """What adds up over documents."""

    word_topic: Array  # (V, K): expected words
    tag_topic: Array  # (U, K): expected tags that point at each topic, noise included
    bound: Array


class Local(NamedTuple):
    """What belongs to each document of a block."""

    topic_count: Array  # (B, K): expected words
    pointer: Array  # (B, M, W)
    tag_noise: Array  # (B, M)


class Expected(NamedTuple):
    """What the E-step finds."""

    topic_count: Array  # (D, K): expected words
    totals: Totals
    noise: Array  # (U, K): the share of `totals.tag_topic` that is noise
    objective: np.ndarray
    pointers: list[Array]  # one array per block
    tag_noise: list[Array]  # likewise


def tabulate(parameters: Parameters) -> Tables:
    """g[u, k] = relevance * topic_tag[k, u] + (1 - relevance) * noise_tag[u].

    The second term's share of g is the probability of noise. CTM has relevance 1.
    """
    relevant, noise = parameters.topic_tag.T, 0.0
    if parameters.relevance is not None:
        relevant = parameters.relevance * relevant
        noise = (1 - parameters.relevance) * parameters.noise_tag[:, None]
    g = relevant + noise
    return Tables(jnp.log(parameters.topic_word).T, jnp.log(g), noise / g)


def update_phi(log_joint: Array, pointer: Array, log_tag: Array) -> tuple[Array, Array]:
    """phi[w, k] = doc_topic[k] topic_word[k, w] prod_m g[m, k] ** pointer[m, w] / Z[w].

    `log_joint` is the log of the first two factors. Returns phi and log Z.
    """
    logits = log_joint + pointer.T @ log_tag
    peak = logits.max(axis=1, keepdims=True)
    scaled = jnp.exp(logits - peak)
    total = scaled.sum(axis=1, keepdims=True)
    return scaled * (1 / total), (peak + jnp.log(total))[:, 0]


def update_pointer(fit: Array, count: Array) -> tuple[Array, Array]:
    """pointer[m, w] = exp(fit[m, w]) / S[m], where S[m] = sum_w count[w] exp(fit[m, w]).

    fit[m, w] = sum_k phi[w, k] log g[m, k]. Returns the pointers and log(S / N), which is the
    tag's term of the bound. Being at least the smallest g, exp(fit) cannot underflow.
    """
    weight = jnp.where(count > 0, jnp.exp(fit), 0)
    has_words = count.sum() > 0
    total = jnp.where(has_words, weight @ count, 1)
    return weight * (1 / total[:, None]), jnp.log(total / jnp.where(has_words, count.sum(), 1))


def word_bound(log_z: Array, pointer: Array, fit: Array) -> Array:
    """sum_k phi[w, k] log(doc_topic[k] topic_word[k, w] / phi[w, k]): a word's term of the bound.

    With the pointers that made phi, this is log Z[w] - sum_m pointer[m, w] fit[m, w].
    """
    return log_z - (pointer * fit).sum(axis=0)


def e_step(
    block: Block, doc_topic: Array, pointer: Array, tables: Tables, totals: Totals
) -> tuple[Totals, Local]:
    """Update phi and then the pointers of each document, and add its share to `totals`."""

    def visit(document: Block, log_doc_topic: Array, stored: Array) -> tuple[Totals, Local]:
        """Its totals have a row for each of its own words and tags."""
        word, count, tag = document.word, document.count, document.tag
        is_tag = document.occurrence >= 0
        log_tag, old_pointer = tables.log_tag[tag], stored.astype(float)

        phi, log_z = update_phi(log_doc_topic + tables.log_word[word], old_pointer, log_tag)
        fit = log_tag @ phi.T
        new_pointer, tag_bound = update_pointer(fit, count)
        new_pointer *= is_tag[:, None]

        word_topic = count[:, None] * phi
        tag_topic = new_pointer @ word_topic
        bound = count @ word_bound(log_z, old_pointer, fit) + jnp.sum(tag_bound, where=is_tag)
        tag_noise = (tag_topic * tables.noise[tag]).sum(axis=1)
        local = Local(count @ phi, new_pointer.astype(_STORED), tag_noise)
        return Totals(word_topic, tag_topic, bound), local

    def added(totals: Totals, inputs: tuple[Block, Array, Array]) -> tuple[Totals, Local]:
        """Of one document, or of many at once."""
        own, local = (jax.vmap(visit) if inputs[0].doc.ndim else visit)(*inputs)
        word_topic = totals.word_topic.at[inputs[0].word].add(own.word_topic)
        tag_topic = totals.tag_topic.at[inputs[0].tag].add(own.tag_topic)
        return Totals(word_topic, tag_topic, totals.bound + own.bound.sum()), local

    inputs = block, jnp.log(doc_topic[block.doc]), pointer
    if devices.accelerated():
        return added(totals, inputs)
    return lax.scan(added, totals, inputs)


def m_step(topic_count: Array, totals: Totals, noise: Array, priors: Priors) -> Parameters:
    """p = (count + prior) / sum(count + prior)."""
    return Parameters(
        modes.mode(topic_count, priors.alpha),
        modes.mode(totals.word_topic.T, priors.beta),
        *m_step_for_tags(totals.tag_topic, noise, priors),
    )


def m_step_for_tags(
    tag_topic: ArrayLike, noise: ArrayLike, priors: Priors
) -> tuple[Array, Array | None, Array | None]:
    """`topic_tag`, `noise_tag` and `relevance`, from counts of which the share `noise` is noise."""
    noisy = jnp.multiply(tag_topic, noise)
    relevant = jnp.multiply(tag_topic, 1 - noise)
    topic_tag = modes.mode(relevant.T, priors.gamma)
    if priors.eta is None or priors.noise_gamma is None:
        return topic_tag, None, None
    over = 0 if jnp.ndim(priors.eta) else None
    relevance = (relevant.sum(over) + priors.eta) / (jnp.sum(tag_topic, over) + 2 * priors.eta)
    return topic_tag, modes.mode(noisy.sum(axis=1), priors.noise_gamma), relevance


def log_prior(parameters: Parameters, priors: Priors) -> Array:
    """sum(prior * log p) over all the parameters."""
    total = (
        modes.log_prior(parameters.doc_topic, priors.alpha)
        + modes.log_prior(parameters.topic_word, priors.beta)
        + modes.log_prior(parameters.topic_tag, priors.gamma)
    )
    if priors.eta is None or priors.noise_gamma is None:
        return total
    relevance = jnp.stack([parameters.relevance, 1 - parameters.relevance])
    return (
        total
        + modes.log_prior(parameters.noise_tag, priors.noise_gamma)
        + modes.log_prior(relevance, priors.eta)
    )


class TopicEM:
    """Climbs the bound plus sum(prior * log p). Beside the variables, `params` has "pointers"."""

    def __init__(self, problem: Topics) -> None:
        self._problem, shape = problem, (problem.n_docs, problem.n_words)
        self._counts = sparse.csr_array((np.ones(len(problem.words[0])), problem.words), shape)
        self._names = (*Parameters._fields[:-1], problem.relevance)
        self._layout = dealt_blocks(self._counts, *problem.tags, problem.n_topics)
        priors = {name: np.asarray(value, float) for name, value in problem.priors.items()}
        if problem.by_topic:  # which the M-step tells by eta's shape
            priors["eta"] = np.full(problem.n_topics, priors["eta"])
        with jax.enable_x64(True):
            self._blocks = devices.scatter(self._layout)
            self._priors = Priors(**jax.device_put(priors))

    def _named(self, parameters: Parameters) -> dict[str, PyTree]:
        return {n: p for n, p in zip(self._names, parameters, strict=True) if p is not None}

    def init(self, key: Key) -> dict[str, PyTree]:
        """Topics fitted to the words alone, and each tag shared among its document's topics."""
        problem, none = self._problem, np.empty(0, int)
        priors = {name: problem.priors[name] for name in ("alpha", "beta")} | {"gamma": 1.0}
        alone = TopicEM(Topics(problem.words, (none, none), priors, *problem[3:6], n_tags=0))
        even = np.full((problem.n_docs, problem.n_topics), 1 / problem.n_topics)
        topics = first_topics(self._counts, problem.n_topics, seed_of(key))
        params = alone._named(Parameters(even, topics, np.ones((problem.n_topics, 0))))
        for _ in range(WARMUP):
            params = alone.m_step(alone.e_step(params))
        tag_topic, noise = first_tags(problem, np.asarray(params["doc_topic"]))
        with jax.enable_x64(True):
            of_tags = compiled(m_step_for_tags)(tag_topic, noise, self._priors)
        return self._named(Parameters(params["doc_topic"], params["topic_word"], *of_tags))

    def e_step(self, params: Mapping[str, PyTree]) -> Expected:
        """Expected counts. With no pointers yet, the first phi comes from the words alone."""
        parameters, kept, tag_noise = Parameters(*map(params.get, self._names)), [], []
        with jax.enable_x64(True):
            shapes = [(*block.tag.shape, block.word.shape[-1]) for block in self._blocks]
            old = params.get("pointers") or devices.scatter([np.zeros(s, _STORED) for s in shapes])
            tables, sums, of_prior = compiled(_begin)(parameters, self._priors)
            for block, pointer in zip(self._blocks, old, strict=True):
                visit = compiled(_visit_block, donate=(2,))
                sums, pointer_now, noise = visit(block, pointer, sums, parameters.doc_topic, tables)
                kept.append(pointer_now)
                tag_noise.append(noise)
        value = np.asarray(sums[0].bound) + np.asarray(of_prior)
        return Expected(sums[1], sums[0], tables.noise, value, kept, tag_noise)

    def m_step(self, expected: Expected) -> dict[str, PyTree]:
        """The smoothed shares of those counts."""
        with jax.enable_x64(True):
            improved = compiled(m_step)(*expected[:3], self._priors)
        return self._named(improved) | {"pointers": expected.pointers}

    def objective(self, params: Mapping[str, PyTree]) -> float:
        """The lower bound on the log likelihood, plus sum(prior * log p)."""
        return float(self.e_step(params).objective)

    def estimates(self, params: Mapping[str, PyTree], expected: Expected) -> dict[str, PyTree]:
        """The parameters and, in NCTM, the probability that each tag occurrence is noise."""
        found = {name: params[name] for name in self._names if name in params}
        if self._priors.eta is not None:
            found["tag_noise"] = by_occurrence(self._layout, expected.tag_noise)
        return found


def _no_totals(tables: Tables) -> Totals:
    return Totals(jnp.zeros_like(tables.log_word), jnp.zeros_like(tables.log_tag), jnp.zeros(()))


def _begin(parameters: Parameters, priors: Priors) -> tuple[Tables, tuple[Totals, Array], Array]:
    tables, no_words = tabulate(parameters), jnp.zeros_like(parameters.doc_topic)
    return tables, (_no_totals(tables), no_words), log_prior(parameters, priors)


def _visit_block(
    block: Block, pointer: Array, sums: tuple[Totals, Array], doc_topic: Array, tables: Tables
) -> tuple[tuple[Totals, Array], Array, Array]:
    """The E-step of one block, each device taking its share of the documents."""

    def on_shard(shard: PyTree, shared: PyTree) -> Parts:
        (block, pointer), (doc_topic, tables) = shard, shared
        totals, local = e_step(block, doc_topic, pointer, tables, _no_totals(tables))
        return Parts(totals, (block.doc, local.topic_count, local.tag_noise), local.pointer)

    totals, (doc, count, noise), kept = devices.on_each(
        on_shard, (block, pointer), (doc_topic, tables)
    )
    return (jax.tree.map(jnp.add, sums[0], totals), sums[1].at[doc].add(count)), kept, noise
