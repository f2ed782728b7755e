"""The exact document-parallel sweep for CTM and NCTM: partially collapsed Gibbs.

Collapsing `topic_word` ties all documents together. Here it and the tags' parameters are drawn
from their conditionals, and only `doc_topic` stays collapsed, so documents are independent:

    z = k ∝ (n_dk + alpha) * topic_word[k, v] * ((n_dk + 1) / n_dk) ** m_dk

Documents are laid end to end in lanes of about equal length, and a step draws one word in every
lane. That takes memory in proportion to the tokens, and the lanes are shared among the devices.
After Magnusson, Jonsson, Villani and Broman (2018).
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from inference.backend import devices
from inference.backend.devices import Parts
from inference.backend.loops import INDEX
from inference.topics.kernels.tags import recount_tag
from inference.topics.kernels.words import log_tag_pull
from inference.topics.state import (
    Documents,
    Priors,
    Sizes,
    State,
    count,
    from_logs,
    owners,
    pointing,
    relevance_counts,
)

MOST_LANES = 8192  # on a device
TAG_BATCH = 4096  # tags whose weights are held at a time


class Shard(NamedTuple):
    """One device's documents, as positions in the corpus's arrays. -1 is padding."""

    docs: PyTree  # (documents,)
    word_at: PyTree  # (steps, lanes)
    word_doc: PyTree  # (steps, lanes): positions in `docs`
    tag_at: PyTree  # (tags,)
    tag_doc: PyTree  # (tags,): positions in `docs`


def lay_out(word_doc: np.ndarray, tag_doc: np.ndarray, n_docs: int, n_devices: int) -> Shard:
    """Every device's shard, stacked. No lane is shorter than the longest document needs to be."""
    lengths = np.bincount(word_doc, minlength=n_docs)
    per_device = int(np.clip(lengths.sum() // (lengths.max() * n_devices), 1, MOST_LANES))
    lane = devices.balanced(lengths, per_device * n_devices)
    docs = devices.rows_by_group(lane // per_device, n_devices)
    place = np.empty(n_docs, int)
    place[docs[docs >= 0]] = np.nonzero(docs >= 0)[1]
    word_at = devices.rows_by_group(lane[word_doc], per_device * n_devices)
    word_at = word_at.reshape(n_devices, per_device, -1).swapaxes(1, 2)
    tag_at = devices.rows_by_group(lane[tag_doc] // per_device, n_devices)
    arrays = docs, word_at, place[word_doc][word_at], tag_at, np.append(place[tag_doc], 0)[tag_at]
    return Shard(*(array.astype(np.int32) for array in arrays))


class Layout(NamedTuple):
    """The shards on their devices, and where in them each of the corpus's tokens is."""

    shards: Shard
    word_place: Array
    tag_place: Array


def placed(shards: Shard) -> Layout:
    def places(at: np.ndarray) -> Array:
        order = np.argsort(at.ravel(), kind="stable")
        return jax.device_put(order[np.sum(at < 0) :].astype(np.uint32))

    return Layout(devices.scatter(shards), places(shards.word_at), places(shards.tag_at))


class Parameters(NamedTuple):
    """Logs of one draw, a row for each word or tag."""

    word: Array  # log topic_word
    relevant: Array  # log (relevance * topic_tag)
    noise: Array | None  # log ((1 - relevance) * noise_tag)


def log_dirichlets(key: Array, concentrations: list[Array]) -> list[Array]:
    """Logs of a Dirichlet draw down each column of each table. Small priors would underflow."""
    # One call for all, because each takes seconds to compile.
    gammas = jax.random.loggamma(key, jnp.concatenate([c.ravel() for c in concentrations]))
    parts = jnp.split(gammas, np.cumsum([c.size for c in concentrations])[:-1])
    pairs = zip(parts, concentrations, strict=True)
    return [jax.nn.log_softmax(part.reshape(c.shape), axis=0) for part, c in pairs]


def log_means(concentrations: list[Array]) -> list[Array]:
    """Logs of the means of the same Dirichlets."""
    return [jnp.log(c / c.sum(0)) for c in concentrations]


def parameters(
    of_dirichlets: Callable[[list[Array]], list[Array]], priors: Priors, state: State, sizes: Sizes
) -> Parameters:
    """All parameters but `doc_topic`, from their conditionals' concentrations."""
    topics = sizes.topics
    words = state.n_vk[:, :topics] + priors.beta[..., None]
    if state.y.size == 0:
        return Parameters(of_dirichlets([words])[0], jnp.zeros((0, topics)), None)
    tags = state.m_uk[:, :topics] + priors.gamma[..., None]
    if priors.eta is None or priors.noise_gamma is None:
        word, tag = of_dirichlets([words, tags])
        return Parameters(word, tag, None)
    noises = (state.m_uk[:, topics] + priors.noise_gamma)[:, None]
    split = jnp.stack(relevance_counts(state.m_k, state.noise_k, sizes)) + priors.eta
    word, tag, noise, (relevant, other) = of_dirichlets([words, tags, noises, split])
    return Parameters(word, relevant + tag, jnp.broadcast_to(other + noise, tag.shape))


def word_log_weights(
    n_dk: Array, old: Array, pull: Callable[[Array], Array], log_word: Array, alpha: Array
) -> Array:
    """log of (n_dk + alpha) * topic_word[k, v] * the tags' pull; infinite if it must stay."""
    others = (n_dk - jax.nn.one_hot(old, n_dk.shape[-1], dtype=n_dk.dtype)).astype(alpha.dtype)
    return jnp.log(others + alpha) + log_word + pull(others)


def tag_log_weights(n_dk: Array, tag: Array, drawn: Parameters) -> Array:
    """Logs of n_dk * relevance * topic_tag, and then of n_dk * (1 - relevance) * noise_tag."""
    kinds = [drawn.relevant] if drawn.noise is None else [drawn.relevant, drawn.noise]
    return jnp.concatenate([jnp.log(n_dk) + table[tag] for table in kinds], -1)


def source(choice: Array, sizes: Sizes) -> Array:
    """A choice among those weights, as a value of y: noise keeps its topic only if that matters."""
    return choice if sizes.by_topic else jnp.minimum(choice, sizes.topics)


def pick(uniform: Array, log_weights: Array) -> Array:
    """An index along the last axis. An infinite weight always wins, and a zero one never."""
    top = log_weights.max(-1, keepdims=True)
    weights = jnp.where(log_weights == top, 1, jnp.exp(log_weights - top))
    running = weights.cumsum(-1)
    reached = (running >= uniform[..., None] * running[..., -1:]) & (weights > 0)
    return jnp.where(reached.any(-1), reached.argmax(-1), weights.argmax(-1)).astype(INDEX)


def sweep_shard(shard: Shard, shared: PyTree, sizes: Sizes) -> Parts:
    """New z and y for one device's documents: the words lane by lane, then all tags at once."""
    docs, state, drawn, alpha, for_words, for_tags = shared
    n_dk = state.n_dk[shard.docs, : sizes.topics]
    is_lone = jnp.diff(docs.word_starts)[shard.docs, None] == 1
    pull = tag_pull(shard, docs, state, drawn, is_lone, sizes)

    def step(n_dk: Array, lanes: tuple[Array, Array]) -> tuple[Array, Array]:
        at, doc = lanes
        old, real = state.z[at], (at >= 0).astype(n_dk.dtype)
        pulled, log_word = functools.partial(pull, doc), drawn.word[docs.words[at]]
        new = pick(for_words[at], word_log_weights(n_dk[doc], old, pulled, log_word, alpha))
        return n_dk.at[doc, old].add(-real).at[doc, new].add(real), new

    n_dk, z = lax.scan(step, n_dk, (shard.word_at, shard.word_doc))
    if state.y.size == 0:
        return Parts(gathered=(z, jnp.zeros_like(shard.tag_at, INDEX)))

    def draw_tag(item: tuple[Array, Array]) -> Array:
        at, doc = item
        return pick(
            for_tags[at], tag_log_weights(n_dk[doc].astype(alpha.dtype), docs.tags[at], drawn)
        )

    y = lax.map(draw_tag, (shard.tag_at, shard.tag_doc), batch_size=TAG_BATCH)
    return Parts(gathered=(z, source(y, sizes)))


def tag_pull(
    shard: Shard, docs: Documents, state: State, drawn: Parameters, is_lone: Array, sizes: Sizes
) -> Callable[[Array, Array], Array]:
    """A function of (documents, their other words' counts): the log of the tags' factor for z."""
    if state.y.size == 0:
        return lambda doc, n_dk: jnp.zeros_like(n_dk)
    real = (shard.tag_at >= 0) & (docs.tag_starts[-1] > 0)  # the first sweeps hide all tags
    shape = shard.docs.size, sizes.topics
    topic, points = pointing(state.y[shard.tag_at], sizes)
    m_dk = (
        jnp.zeros(shape, jnp.int32).at[shard.tag_doc, topic].add((points & real).astype(jnp.int32))
    )
    # A lone word could never leave its tags, so it is drawn with their topics summed out.
    either = drawn.relevant if drawn.noise is None else jnp.logaddexp(drawn.relevant, drawn.noise)
    summed_out = jnp.where(real[:, None], either[docs.tags[shard.tag_at]], 0)
    lone_pull = jax.ops.segment_sum(summed_out, shard.tag_doc, shape[0])
    return lambda doc, n_dk: jnp.where(is_lone[doc], lone_pull[doc], log_tag_pull(n_dk, m_dk[doc]))


def sweep(
    key: Array, docs: Documents, layout: Layout, priors: Priors, state: State, *, sizes: Sizes
) -> State:
    """One sweep: the parameters, then every word, then every tag."""
    keys = jax.random.split(key, 3)
    drawn = parameters(functools.partial(log_dirichlets, keys[0]), priors, state, sizes)
    # A token's random number does not depend on its lane, nor so on the number of devices.
    for_words = jax.random.uniform(keys[1], state.z.shape, jnp.float32)
    for_tags = jax.random.uniform(keys[2], state.y.shape, jnp.float32)
    shared = (docs, state, drawn, priors.alpha, for_words, for_tags)
    on_shard = functools.partial(sweep_shard, sizes=sizes)
    z, y = devices.on_each(on_shard, layout.shards, shared).gathered
    return count(docs, z.ravel()[layout.word_place], y.ravel()[layout.tag_place], sizes=sizes)


def drawn_first(key: Array, priors: Priors, state: State, *, sizes: Sizes) -> list[Array]:
    """The Dirichlet draws that `sweep` makes with this key."""
    drawn: list[Array] = []

    def recorded(concentrations: list[Array]) -> list[Array]:
        drawn.extend(log_dirichlets(jax.random.split(key, 3)[0], concentrations))
        return drawn

    parameters(recorded, priors, state, sizes)
    return drawn


def conditional(
    docs: Documents, priors: Priors, state: State, i: Array, *, site: str, sizes: Sizes
) -> Array:
    """The collapsed conditional, by the functions that `sweep` calls.

    An item's weights are linear in each parameter. So at the parameters' means given all the other
    items, they are the weights that it has with the parameters summed out.
    """
    topics, tag_doc = sizes.topics, owners(docs.tag_starts, state.y.size)
    if site == "y":
        drawn = parameters(
            log_means, priors, recount_tag(state, docs.tags[i], state.y[i], -1, sizes), sizes
        )
        n_dk = state.n_dk[tag_doc[i], :topics].astype(priors.alpha.dtype)
        odds = from_logs(tag_log_weights(n_dk, docs.tags[i], drawn))
        return jnp.zeros(sizes.outcomes).at[source(jnp.arange(odds.size), sizes)].add(odds)
    d, word, old = owners(docs.word_starts, state.z.size)[i], docs.words[i], state.z[i]
    others = state._replace(n_vk=state.n_vk.at[word, old].add(-1))
    drawn = parameters(log_means, priors, others, sizes)
    tag_at = jnp.where(tag_doc == d, jnp.arange(tag_doc.size), -1)
    shard = Shard(d[None], None, None, tag_at, jnp.zeros_like(tag_at))
    pull = tag_pull(shard, docs, state, drawn, jnp.zeros((1, 1), bool), sizes)
    pulled = functools.partial(pull, jnp.int32(0))
    n_dk = state.n_dk[d, :topics]
    return from_logs(word_log_weights(n_dk, old, pulled, drawn.word[word], priors.alpha))
