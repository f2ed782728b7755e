"""Variational EM for the correspondence topic model (CTM) and its noisy form (NCTM).

Taking a tag's topic from n_dk / N_d is the same as pointing at one of the document's N words,
evenly, and taking that word's topic. Within a document, the posterior is approximated by

    phi[w, k]       the probability that an occurrence of word w has topic k
    pointer[m, w]   the probability that tag m points at one given occurrence of word w

all independent. Whether a tag is noise is summed out exactly, given the topic it points at.
Each update below maximizes the same lower bound on the log likelihood, so that never falls.
Without tags phi is the exact posterior, and the bound is the log likelihood.

There are D documents, V words, U tags and K topics. phi exists for one document at a time; only
the pointers are kept from one iteration to the next.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from numpy.typing import NDArray
from scipy import sparse

from inference.backend import devices
from inference.backend.compiling import compiled
from inference.backend.devices import Parts
from inference.backend.sparse_rows import CSR
from inference.dirichlet import modes as dirichlet
from inference.drivers.em import Progress, StopReason, climb
from inference.topics.em_padding import Block, dealt, make_blocks
from inference.topics.em_start import first_topics

# Iterations on the words alone. Tags that join while the topics are vague all look like noise.
WARMUP = 20

# Pointers are only where the next E-step starts. Rounding them leaves the bound exact, and at
# their optimum costs it the square of the rounding error.
_STORED = jnp.float32


class Parameters(NamedTuple):
    """JAX arrays inside this module, NumPy arrays outside. The last two are None for CTM."""

    doc_topic: Any  # (D, K)
    topic_word: Any  # (K, V)
    topic_tag: Any  # (K, U)
    noise_tag: Any = None  # (U,)
    relevance: Any = None  # () or (K,)


class Priors(NamedTuple):
    """Concentrations. The first three are each a scalar or a vector."""

    alpha: Any  # of doc_topic; (K,)
    beta: Any  # of topic_word; (V,)
    gamma: Any  # of topic_tag and noise_tag; (U,)
    eta: Any = None  # of relevance; None means CTM, and a vector (K,) a relevance for each topic
    noise_gamma: Any = None  # of noise_tag, if that is not gamma


class Result(NamedTuple):
    """`tag_noise` and the last entry of `objective` belong to `parameters`."""

    parameters: Parameters
    tag_noise: NDArray[np.float64] | None  # P(noise) of each tag occurrence; None for CTM
    objective: NDArray[np.float64]
    stop_reason: StopReason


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


class State(NamedTuple):
    """All that an iteration needs from the one before."""

    parameters: Parameters
    pointers: list[Array]  # one array per block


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

    def visit(totals: Totals, inputs: tuple[Block, Array, Array]) -> tuple[Totals, Local]:
        document, log_doc_topic, stored = inputs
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
        totals = Totals(
            totals.word_topic.at[word].add(word_topic),
            totals.tag_topic.at[tag].add(tag_topic),
            totals.bound + bound,
        )
        tag_noise = (tag_topic * tables.noise[tag]).sum(axis=1)
        return totals, Local(count @ phi, new_pointer.astype(_STORED), tag_noise)

    return lax.scan(visit, totals, (block, jnp.log(doc_topic[block.doc]), pointer))


def m_step(topic_count: Array, totals: Totals, noise: Array, priors: Priors) -> Parameters:
    """p = (count + prior) / sum(count + prior)."""
    return Parameters(
        dirichlet.mode(topic_count, priors.alpha),
        dirichlet.mode(totals.word_topic.T, priors.beta),
        *m_step_for_tags(totals.tag_topic, noise, priors),
    )


def m_step_for_tags(
    tag_topic: ArrayLike, noise: ArrayLike, priors: Priors
) -> tuple[Array, Array | None, Array | None]:
    """`topic_tag`, `noise_tag` and `relevance`, from counts of which the share `noise` is noise."""
    noisy = jnp.multiply(tag_topic, noise)
    relevant = jnp.multiply(tag_topic, 1 - noise)
    topic_tag = dirichlet.mode(relevant.T, priors.gamma)
    if priors.eta is None:
        return topic_tag, None, None
    over = 0 if jnp.ndim(priors.eta) else None
    relevance = (relevant.sum(over) + priors.eta) / (jnp.sum(tag_topic, over) + 2 * priors.eta)
    return topic_tag, dirichlet.mode(noisy.sum(axis=1), _noise_gamma(priors)), relevance


def _noise_gamma(priors: Priors) -> Any:
    return priors.gamma if priors.noise_gamma is None else priors.noise_gamma


def log_prior(parameters: Parameters, priors: Priors) -> Array:
    """sum(prior * log p) over all the parameters."""
    total = (
        dirichlet.log_prior(parameters.doc_topic, priors.alpha)
        + dirichlet.log_prior(parameters.topic_word, priors.beta)
        + dirichlet.log_prior(parameters.topic_tag, priors.gamma)
    )
    if priors.eta is None:
        return total
    relevance = jnp.stack([parameters.relevance, 1 - parameters.relevance])
    return (
        total
        + dirichlet.log_prior(parameters.noise_tag, _noise_gamma(priors))
        + dirichlet.log_prior(relevance, priors.eta)
    )


def fit(
    counts: CSR,
    tag_doc: NDArray[np.integer],
    tag_id: NDArray[np.integer],
    n_tags: int,
    n_topics: int,
    priors: Priors,
    *,
    seed: int,
    max_iter: int,
    tol: float,
    on_progress: Progress | None = None,
) -> Result:
    """Climb the bound plus sum(prior * log p), from topics fitted to the words alone.

    `counts` is (D, V). Occurrence i is the tag `tag_id[i]` on the document `tag_doc[i]`, which
    must have words.
    """
    tag_doc, tag_id = np.asarray(tag_doc, np.int64), np.asarray(tag_id, np.int64)
    with jax.enable_x64(True):
        priors = Priors(*(p if p is None else jnp.asarray(p, float) for p in priors))
        start = _start(counts, tag_doc, tag_id, n_tags, n_topics, priors, seed)
        layout = _shards(counts, tag_doc, tag_id)
        blocks = devices.scatter(layout)
        run = climb(
            lambda state: _iterate(blocks, priors, state),
            State(start, _no_pointers(blocks)),
            max_iter=max_iter,
            tol=tol,
            on_progress=on_progress,
        )
        parameters, noise_by_block = jax.tree.map(np.array, run.estimate)
    tag_noise = None if priors.eta is None else _by_occurrence(layout, noise_by_block, len(tag_id))
    return Result(parameters, tag_noise, run.objective, run.stop_reason)


def _shards(counts: CSR, tag_doc: NDArray[np.integer], tag_id: NDArray[np.integer]) -> list[Block]:
    return [dealt(block, jax.device_count()) for block in make_blocks(counts, tag_doc, tag_id)]


def _iterate(
    blocks: list[Block], priors: Priors, state: State
) -> tuple[float, tuple[Parameters, list[Array]], State]:
    """The objective and the tags' noise at `state`, and the next state. Uses up the pointers."""
    parameters = state.parameters
    tables, sums = compiled(_begin)(parameters)
    pointers, tag_noise = [], []
    for block, pointer in zip(blocks, state.pointers, strict=True):
        visit = compiled(_visit_block, donate=(1, 2))
        sums, kept, noise = visit(block, pointer, sums, parameters.doc_topic, tables)
        pointers.append(kept)
        tag_noise.append(noise)
    value, improved = compiled(_finish)(*sums, tables.noise, parameters, priors)
    return float(value), (parameters, tag_noise), State(improved, pointers)


def _no_totals(tables: Tables) -> Totals:
    return Totals(jnp.zeros_like(tables.log_word), jnp.zeros_like(tables.log_tag), jnp.zeros(()))


def _begin(parameters: Parameters) -> tuple[Tables, tuple[Totals, Array]]:
    tables = tabulate(parameters)
    return tables, (_no_totals(tables), jnp.zeros_like(parameters.doc_topic))


def _visit_block(
    block: Block, pointer: Array, sums: tuple[Totals, Array], doc_topic: Array, tables: Tables
) -> tuple[tuple[Totals, Array], Array, Array]:
    """The E-step of one block, each device taking its share of the documents."""

    def on_shard(shard: Any, shared: Any) -> Parts:
        (block, pointer), (doc_topic, tables) = shard, shared
        totals, local = e_step(block, doc_topic, pointer, tables, _no_totals(tables))
        return Parts(totals, (block.doc, local.topic_count, local.tag_noise), local.pointer)

    totals, (doc, count, noise), kept = devices.on_each(
        on_shard, (block, pointer), (doc_topic, tables)
    )
    return (jax.tree.map(jnp.add, sums[0], totals), sums[1].at[doc].add(count)), kept, noise


def _finish(
    totals: Totals, topic_count: Array, noise: Array, parameters: Parameters, priors: Priors
) -> tuple[Array, Parameters]:
    """The objective at `parameters` and the next parameters, once every block has been visited."""
    return totals.bound + log_prior(parameters, priors), m_step(topic_count, totals, noise, priors)


def _start(
    counts: CSR,
    tag_doc: NDArray[np.integer],
    tag_id: NDArray[np.integer],
    n_tags: int,
    n_topics: int,
    priors: Priors,
    seed: int,
) -> Parameters:
    """Fit the words alone, then share each tag among the topics of its document.

    The likelihood cannot tell noise from a tag that all topics produce alike, so the start has to:
    in NCTM, a tag starts as relevant to a topic only as far as it meets it more than by chance.
    """
    n_docs = counts.shape[0]
    blocks = devices.scatter(_shards(counts, tag_doc[:0], tag_id[:0]))
    even = np.full((n_docs, n_topics), 1 / n_topics)
    rough = Parameters(even, first_topics(counts, n_topics, seed), np.ones((n_topics, 0)))
    state = State(jax.device_put(rough), _no_pointers(blocks))
    for _ in range(WARMUP):
        _, _, state = _iterate(blocks, Priors(priors.alpha, priors.beta, 1.0), state)

    tagged = sparse.csr_array((np.ones(len(tag_id)), (tag_id, tag_doc)), shape=(n_tags, n_docs))
    tag_topic = tagged @ np.asarray(state.parameters.doc_topic)
    by_chance = np.outer(tag_topic.sum(axis=1), tag_topic.sum(axis=0)) / max(len(tag_id), 1)
    noise = np.zeros_like(tag_topic)
    if priors.eta is not None:
        np.divide(np.minimum(by_chance, tag_topic), tag_topic, out=noise, where=tag_topic > 0)
    tag_parameters = compiled(m_step_for_tags)(tag_topic, noise, priors)
    return Parameters(state.parameters.doc_topic, state.parameters.topic_word, *tag_parameters)


def _no_pointers(blocks: list[Block]) -> list[Array]:
    """Zeros, so that the first phi comes from the words alone."""
    shapes = [(*block.tag.shape, block.word.shape[-1]) for block in blocks]
    return devices.scatter([np.zeros(shape, _STORED) for shape in shapes])


def _by_occurrence(blocks: list[Block], values: list[Any], size: int) -> NDArray[np.float64]:
    """Put per-block values back in the order that the tags came in."""
    ordered = np.empty(size)
    for block, value in zip(blocks, values, strict=True):
        occurrence = np.asarray(block.occurrence)
        ordered[occurrence[occurrence >= 0]] = value[occurrence >= 0]
    return ordered
