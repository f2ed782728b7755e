"""The exact document-parallel sweep for CTM and NCTM: partially collapsed Gibbs.

Collapsing `topic_word` ties all documents together. Here it and the tags' parameters are drawn
from their conditionals, and only `doc_topic` stays collapsed, so documents are independent:

    z = k ∝ (n_dk + alpha) * topic_word[k, v] * ((n_dk + 1) / n_dk) ** m_dk

Documents are laid end to end in lanes of about equal length, and a step draws one word in every
lane. That takes memory in proportion to the tokens, and the lanes are shared among the devices.
After Magnusson, Jonsson, Villani and Broman (2018).
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend import batching as blocks
from inference.backend import devices
from inference.backend.compiling import compiled
from inference.backend.devices import Parts
from inference.backend.loops import INDEX
from inference.topics import state as topic_state
from inference.topics.kernels.words import log_tag_pull
from inference.topics.sampler import TopicSampler
from inference.topics.state import Documents, Priors, Sizes, State, pointing

MOST_LANES = 8192  # on a device
TAG_BATCH = 4096  # tags whose weights are held at a time


class Shard(NamedTuple):
    """One device's documents, as positions in the corpus's arrays. -1 is padding."""

    docs: Any  # (documents,)
    word_at: Any  # (steps, lanes)
    word_doc: Any  # (steps, lanes): positions in `docs`
    tag_at: Any  # (tags,)
    tag_doc: Any  # (tags,): positions in `docs`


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


def draw_parameters(key: Array, priors: Priors, state: State, sizes: Sizes) -> Parameters:
    """All parameters but `doc_topic`, from their conditionals."""
    topics = sizes.topics
    words = state.n_vk[:, :topics] + priors.beta[..., None]
    if state.y.size == 0:
        return Parameters(log_dirichlets(key, [words])[0], jnp.zeros((0, topics)), None)
    tags = state.m_uk[:, :topics] + priors.gamma[..., None]
    if priors.eta is None or priors.noise_gamma is None:
        word, tag = log_dirichlets(key, [words, tags])
        return Parameters(word, tag, None)
    noises = (state.m_uk[:, topics] + priors.noise_gamma)[:, None]
    split = jnp.stack(topic_state.relevance_counts(state.m_k, state.noise_k, sizes)) + priors.eta
    word, tag, noise, (relevant, other) = log_dirichlets(key, [words, tags, noises, split])
    return Parameters(word, relevant + tag, jnp.broadcast_to(other + noise, tag.shape))


def word_log_weights(n_dk: Array, log_pull: Array, log_word: Array, alpha: Array) -> Array:
    """log of (n_dk + alpha) * topic_word[k, v] * the tags' pull; infinite if it must stay."""
    return jnp.log(n_dk + alpha) + log_word + log_pull


def tag_log_weights(n_dk: Array, tag: Array, drawn: Parameters) -> Array:
    """Logs of n_dk * relevance * topic_tag, and then of n_dk * (1 - relevance) * noise_tag."""
    kinds = [drawn.relevant] if drawn.noise is None else [drawn.relevant, drawn.noise]
    return jnp.concatenate([jnp.log(n_dk) + table[tag] for table in kinds], -1)


def pick(uniform: Array, log_weights: Array) -> Array:
    """An index along the last axis. An infinite weight always wins, and a zero one never."""
    top = log_weights.max(-1, keepdims=True)
    weights = jnp.where(log_weights == top, 1, jnp.exp(log_weights - top))
    running = weights.cumsum(-1)
    reached = (running >= uniform[..., None] * running[..., -1:]) & (weights > 0)
    return jnp.where(reached.any(-1), reached.argmax(-1), weights.argmax(-1)).astype(INDEX)


def sweep_shard(shard: Shard, shared: Any, sizes: Sizes) -> Parts:
    """New z and y for one device's documents: the words lane by lane, then all tags at once."""
    docs, state, drawn, alpha, for_words, for_tags = shared
    n_dk = state.n_dk[shard.docs, : sizes.topics]
    pull = _tag_pull(shard, docs, state, drawn, sizes)

    def step(n_dk: Array, lanes: tuple[Array, Array]) -> tuple[Array, Array]:
        at, doc = lanes
        old, real = state.z[at], (at >= 0).astype(n_dk.dtype)
        others = (n_dk[doc] - jax.nn.one_hot(old, sizes.topics, dtype=n_dk.dtype)).astype(
            alpha.dtype
        )
        weights = word_log_weights(others, pull(doc, others), drawn.word[docs.words[at]], alpha)
        new = pick(for_words[at], weights)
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
    return Parts(gathered=(z, y if sizes.by_topic else jnp.minimum(y, sizes.topics)))


def _tag_pull(shard: Shard, docs: Documents, state: State, drawn: Parameters, sizes: Sizes) -> Any:
    """A function of (documents, their other words' counts): the log of the tags' factor for z."""
    if state.y.size == 0:
        return lambda doc, n_dk: jnp.zeros_like(n_dk)
    real, shape = shard.tag_at >= 0, (shard.docs.size, sizes.topics)
    topic, points = pointing(state.y[shard.tag_at], sizes)
    m_dk = (
        jnp.zeros(shape, jnp.int32).at[shard.tag_doc, topic].add((points & real).astype(jnp.int32))
    )
    # A lone word could never leave its tags, so it is drawn with their topics summed out.
    either = drawn.relevant if drawn.noise is None else jnp.logaddexp(drawn.relevant, drawn.noise)
    summed_out = jnp.where(real[:, None], either[docs.tags[shard.tag_at]], 0)
    lone_pull = jax.ops.segment_sum(summed_out, shard.tag_doc, shape[0])
    is_lone = jnp.diff(docs.word_starts)[shard.docs, None] == 1
    return lambda doc, n_dk: jnp.where(is_lone[doc], lone_pull[doc], log_tag_pull(n_dk, m_dk[doc]))


def _scored_step(key: Array, inputs: Any, state: State, *, sizes: Sizes) -> tuple[State, Array]:
    docs, shards, places, single, exact = inputs
    keys = jax.random.split(key, 3)
    drawn = draw_parameters(keys[0], single, state, sizes)
    # A token's random number does not depend on its lane, nor so on the number of devices.
    uniforms = (
        jax.random.uniform(k, x.shape, jnp.float32)
        for k, x in zip(keys[1:], state[:2], strict=True)
    )
    shared = (docs, state, drawn, single.alpha, *uniforms)
    z, y = devices.on_each(functools.partial(sweep_shard, sizes=sizes), shards, shared).gathered
    state = topic_state.count(docs, z.ravel()[places[0]], y.ravel()[places[1]], sizes=sizes)
    return state, topic_state.log_joint(docs, exact, state, sizes=sizes)


def _places(at: np.ndarray) -> np.ndarray:
    """Where each of the corpus's tokens is in the flattened shards."""
    return np.argsort(at.ravel(), kind="stable")[np.sum(at < 0) :].astype(np.uint32)


class ParallelSampler(TopicSampler):
    """`TopicSampler`, with the document-parallel sweep for its step. The posterior is the same."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        shards = lay_out(self._word_doc, self._tag_doc, len(self._starts) - 1, jax.device_count())
        self._places = jax.device_put((_places(shards.word_at), _places(shards.tag_at)))
        self._shards = devices.scatter(shards)

    expected_seconds = math.inf  # it is made for accelerators, and has no serial kernel

    def _untagged(self) -> Self:
        other = super()._untagged()
        no_tags = np.full(self._shards.tag_at.shape, -1, np.int32)
        other._shards = self._shards._replace(tag_at=devices.scatter(no_tags))
        return other

    @property
    def _inputs(self) -> Any:
        return self.docs, self._shards, self._places, self._single, self._exact

    def step(self, key: Any, state: State) -> State:
        """One sweep: the parameters, then every word, then every tag."""
        with jax.enable_x64(True):
            state, _ = compiled(_scored_step)(key, self._inputs, state, sizes=self.sizes)
        # Every host now has the whole state, and goes on with a copy of its own.
        return jax.device_get(state) if jax.process_count() > 1 else state

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        """`step` and `log_joint` for each key in turn. It may use up `state`."""
        if jax.device_count() == 1:
            yield from blocks.sweeps(_scored_step, keys, self._inputs, state, sizes=self.sizes)
            return
        for key in keys:
            state = self.step(key, state)
            yield state, self.log_joint(state)
