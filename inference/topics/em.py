"""Variational EM for LDA, the correspondence topic model (CTM) and its noisy form (NCTM).

Taking a tag's topic from n_dk / N_d is the same as pointing at one of the document's N words,
evenly, and taking that word's topic. Within a document, the posterior is approximated by

    phi[w, k]       the probability that an occurrence of word w has topic k
    pointer[m, w]   the probability that tag m points at one given occurrence of word w

which are all independent. Whether a tag is noise is summed out exactly, given the tag's topic.
Each update below maximizes the same lower bound on the log likelihood, so that never falls.
Without tags phi is the exact posterior, and the bound is the log likelihood.

There are D documents, V words, U tags and K topics, and a block has B documents of W words and M
tags. phi exists for one document at a time, or on a GPU for one block. Only the pointers are kept
from one iteration to the next.
"""

import functools
from collections.abc import Callable, Mapping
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
from inference.topics.em_blocks import Block, by_occurrence, sharded_blocks
from inference.topics.em_start import first_tags, first_topics, with_keyword_topics
from inference.topics.priors import Hyperparameters, Priors, beta_table, priors_of
from inference.topics.problem import Topics

# The start makes this many iterations on the words alone, because tags that join while the topics
# are still vague all look like noise.
WORDS_ONLY_ITERATIONS = 20

# Pointers can be stored in single precision, since they are only where the next E-step starts.
# Rounding them leaves the bound exact, and at their optimum costs it the square of the error.
_POINTER_DTYPE = jnp.float32


class Parameters(NamedTuple):
    """The parameters of CTM or NCTM. In CTM, `noise_tag` and `relevance` are None."""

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
    """The results of the E-step that are added up over the documents."""

    word_topic: Array  # (V, K): expected words
    tag_topic: Array  # (U, K): expected tags that point at each topic, noise included
    bound: Array  # the lower bound on the log likelihood


class PerDocument(NamedTuple):
    """The results of the E-step that are kept for each document of a block."""

    topic_count: Array  # (B, K): expected words
    pointer: Array  # (B, M, W)
    tag_noise: Array  # (B, M): the probability that each tag is noise


class Expected(NamedTuple):
    """The results of the E-step for the whole corpus."""

    topic_count: Array  # (D, K): expected words
    totals: Totals
    noise: Array  # (U, K): the share of `totals.tag_topic` that is noise
    objective: np.ndarray  # the bound plus sum(prior * log p)
    pointers: list[Array]  # one array per block
    tag_noise: list[Array]  # one array per block
    hyperparameters: Hyperparameters | None = None  # those that it was made at, if there are any


def make_tables(parameters: Parameters) -> Tables:
    """Compute the E-step's tables. In them, the probability of tag u given topic k is

        g[u, k] = relevance * topic_tag[k, u] + (1 - relevance) * noise_tag[u]

    The second term's share of g is the probability of noise. CTM has relevance 1.
    """
    relevant = parameters.topic_tag.T
    noise = 0.0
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


def e_step_of_document(
    tables: Tables, document: Block, log_doc_topic: Array, stored_pointer: Array
) -> tuple[Totals, PerDocument]:
    """Update one document's phi, and then its pointers.

    The totals that are returned have a row for each of the document's own words and tags.
    """
    count = document.count
    is_tag = document.occurrence >= 0  # The other entries are padding.
    log_tag = tables.log_tag[document.tag]
    old_pointer = stored_pointer.astype(float)

    phi, log_z = update_phi(log_doc_topic + tables.log_word[document.word], old_pointer, log_tag)
    fit = log_tag @ phi.T
    new_pointer, tag_bound = update_pointer(fit, count)
    new_pointer *= is_tag[:, None]

    word_topic = count[:, None] * phi
    tag_topic = new_pointer @ word_topic
    bound = count @ word_bound(log_z, old_pointer, fit) + jnp.sum(tag_bound, where=is_tag)
    tag_noise = (tag_topic * tables.noise[document.tag]).sum(axis=1)
    per_document = PerDocument(count @ phi, new_pointer.astype(_POINTER_DTYPE), tag_noise)
    return Totals(word_topic, tag_topic, bound), per_document


def e_step(
    block: Block, doc_topic: Array, pointer: Array, tables: Tables, totals: Totals
) -> tuple[Totals, PerDocument]:
    """Make the E-step of each document of a block, and add its share to `totals`.

    A CPU takes the documents one at a time, and a GPU takes them all at once.
    """
    update: Callable = functools.partial(e_step_of_document, tables)
    if devices.accelerated():
        update = jax.vmap(update)

    def update_and_add(
        totals: Totals, inputs: tuple[Block, Array, Array]
    ) -> tuple[Totals, PerDocument]:
        documents, log_doc_topic, stored_pointer = inputs
        own, per_document = update(documents, log_doc_topic, stored_pointer)
        word_topic = totals.word_topic.at[documents.word].add(own.word_topic)
        tag_topic = totals.tag_topic.at[documents.tag].add(own.tag_topic)
        return Totals(word_topic, tag_topic, totals.bound + own.bound.sum()), per_document

    inputs = (block, jnp.log(doc_topic[block.doc]), pointer)
    if devices.accelerated():
        return update_and_add(totals, inputs)
    return lax.scan(update_and_add, totals, inputs)


def m_step(topic_count: Array, totals: Totals, noise: Array, priors: Priors) -> Parameters:
    """Set each parameter to (count + prior) / sum(count + prior), with the expected counts."""
    return Parameters(
        modes.mode(topic_count, priors.alpha),
        modes.mode(totals.word_topic.T, beta_table(priors, topic_count.shape[1])),
        *m_step_for_tags(totals.tag_topic, noise, priors),
    )


def m_step_for_tags(
    tag_topic: ArrayLike, noise: ArrayLike, priors: Priors
) -> tuple[Array, Array | None, Array | None]:
    """Estimate `topic_tag`, `noise_tag` and `relevance`, of which CTM has only the first.

    `tag_topic` has the expected counts of tags by topics, and `noise` the share that is noise.
    """
    noisy = jnp.multiply(tag_topic, noise)
    relevant = jnp.multiply(tag_topic, 1 - noise)
    topic_tag = modes.mode(relevant.T, priors.gamma)
    if priors.eta is None or priors.noise_gamma is None:
        return topic_tag, None, None
    # If eta is a vector, each topic has a relevance of its own.
    axis = 0 if jnp.ndim(priors.eta) else None
    relevance = (relevant.sum(axis) + priors.eta) / (jnp.sum(tag_topic, axis) + 2 * priors.eta)
    return topic_tag, modes.mode(noisy.sum(axis=1), priors.noise_gamma), relevance


def log_prior(parameters: Parameters, priors: Priors) -> Array:
    """The priors' term of the objective: sum(prior * log p) over all the parameters."""
    total = (
        modes.log_prior(parameters.doc_topic, priors.alpha)
        + modes.log_prior(parameters.topic_word, beta_table(priors, len(parameters.topic_word)))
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
    """The `EM` routine of the topic models, which maximizes the bound plus sum(prior * log p).

    After the first M-step, `params` holds "pointers" beside the model's variables.
    """

    def __init__(self, problem: Topics) -> None:
        self._problem = problem
        ones = np.ones(len(problem.words[0]))
        self._counts = sparse.csr_array((ones, problem.words), (problem.n_docs, problem.n_words))
        # These are the model's names for the fields of `Parameters`.
        self._names = ("doc_topic", "topic_word", "topic_tag", "noise_tag", problem.relevance)
        self._host_blocks = sharded_blocks(self._counts, *problem.tags, problem.n_topics)
        # Without tags, the bound is the log likelihood itself.
        self.exact = len(problem.tags[0]) == 0
        priors = priors_of(problem)
        if problem.by_topic:
            # The M-step tells from eta's shape that relevance is by topic.
            eta: PyTree = np.full(problem.n_topics, priors.eta)
            priors = priors._replace(eta=eta)
        with jax.enable_x64(True):
            self._blocks = devices.scatter(self._host_blocks)
            self._priors = jax.device_put(priors)

    def _by_name(self, parameters: Parameters) -> dict[str, PyTree]:
        """The parameters that the model has, by their names."""
        named = zip(self._names, parameters, strict=True)
        return {name: value for name, value in named if value is not None}

    def init(self, key: Key) -> dict[str, PyTree]:
        """Fit topics to the words alone, and then share each tag among its document's topics."""
        params = self._fit_words_alone(key)
        tag_topic, noise = first_tags(self._problem, np.asarray(params["doc_topic"]))
        with jax.enable_x64(True):
            of_tags = compiled(m_step_for_tags)(tag_topic, noise, self._priors)
        return self._by_name(Parameters(params["doc_topic"], params["topic_word"], *of_tags))

    def _fit_words_alone(self, key: Key) -> dict[str, PyTree]:
        """Make a few iterations on the corpus without its tags, from clusters of documents."""
        problem = self._problem
        words_only = TopicEM(problem.words_alone(problem.priors["alpha"], problem.priors["beta"]))
        topic_word = first_topics(self._counts, problem.n_topics, seed_of(key))
        if problem.keywords is not None:
            topic_word = with_keyword_topics(topic_word, self._counts, problem.keywords)
        params = {
            "doc_topic": np.full((problem.n_docs, problem.n_topics), 1 / problem.n_topics),
            "topic_word": topic_word,
            "topic_tag": np.ones((problem.n_topics, 0)),
        }
        for _ in range(WORDS_ONLY_ITERATIONS):
            params = words_only.m_step(words_only.e_step(params))
        return params

    def _zero_pointers(self) -> list[Array]:
        """Pointers that are all 0, with which phi depends on the words alone."""
        shapes = [(*block.tag.shape, block.word.shape[-1]) for block in self._blocks]
        return devices.scatter([np.zeros(shape, _POINTER_DTYPE) for shape in shapes])

    def e_step(self, params: Mapping[str, PyTree]) -> Expected:
        """Compute the expected counts. With no pointers yet, phi comes from the words alone."""
        parameters = Parameters(*(params.get(name) for name in self._names))
        visit_block = compiled(_visit_block, donate=(2,))
        new_pointers = []
        tag_noise = []
        with jax.enable_x64(True):
            old_pointers = params.get("pointers") or self._zero_pointers()
            tables, sums, prior_term = compiled(_begin_e_step)(parameters, self._priors)
            for block, old_pointer in zip(self._blocks, old_pointers, strict=True):
                sums, new_pointer, noise = visit_block(
                    block, old_pointer, sums, parameters.doc_topic, tables
                )
                new_pointers.append(new_pointer)
                tag_noise.append(noise)
        totals, topic_count = sums
        objective = np.asarray(totals.bound) + np.asarray(prior_term)
        return Expected(topic_count, totals, tables.noise, objective, new_pointers, tag_noise)

    def m_step(self, expected: Expected) -> dict[str, PyTree]:
        """Estimate the parameters from the expected counts and the priors."""
        with jax.enable_x64(True):
            parameters = compiled(m_step)(
                expected.topic_count, expected.totals, expected.noise, self._priors
            )
        return self._by_name(parameters) | {"pointers": expected.pointers}

    def objective(self, params: Mapping[str, PyTree]) -> float:
        """The lower bound on the log likelihood, plus sum(prior * log p)."""
        return float(self.e_step(params).objective)

    def estimates(self, params: Mapping[str, PyTree], expected: Expected) -> dict[str, PyTree]:
        """The parameters and, in NCTM, the probability that each tag occurrence is noise."""
        variables = {name: params[name] for name in self._names if name in params}
        if self._priors.eta is not None:
            variables["tag_noise"] = by_occurrence(self._host_blocks, expected.tag_noise)
        return variables


# The sums that the E-step carries from block to block: the totals, and the (D, K) expected words.
_Sums = tuple[Totals, Array]


def _zero_totals(tables: Tables) -> Totals:
    return Totals(jnp.zeros_like(tables.log_word), jnp.zeros_like(tables.log_tag), jnp.zeros(()))


def _begin_e_step(parameters: Parameters, priors: Priors) -> tuple[Tables, _Sums, Array]:
    """Return the E-step's tables, its sums at zero, and the priors' term of the objective."""
    tables = make_tables(parameters)
    topic_count = jnp.zeros_like(parameters.doc_topic)
    return tables, (_zero_totals(tables), topic_count), log_prior(parameters, priors)


def _visit_block(
    block: Block, pointer: Array, sums: _Sums, doc_topic: Array, tables: Tables
) -> tuple[_Sums, Array, Array]:
    """Make the E-step of one block, with each device taking its share of the documents.

    The results are the new sums, the block's new pointers, and its tags' probabilities of noise.
    """

    def on_shard(shard: PyTree, shared: PyTree) -> Parts:
        block, pointer = shard
        doc_topic, tables = shared
        totals, per_document = e_step(block, doc_topic, pointer, tables, _zero_totals(tables))
        gathered = (block.doc, per_document.topic_count, per_document.tag_noise)
        return Parts(summed=totals, gathered=gathered, kept=per_document.pointer)

    parts = devices.on_each(on_shard, (block, pointer), (doc_topic, tables))
    doc, block_topic_count, tag_noise = parts.gathered
    totals, topic_count = sums
    totals = jax.tree.map(jnp.add, totals, parts.summed)
    topic_count = topic_count.at[doc].add(block_topic_count)
    return (totals, topic_count), parts.kept, tag_noise
