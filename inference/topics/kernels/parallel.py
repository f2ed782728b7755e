"""The sweep for a GPU: blocked Gibbs, which draws every token at once. It is exact.

Nothing is collapsed. Taking a tag's topic from n_dk / N_d is the same as pointing at one of the
document's words, evenly, and taking its topic. Given the parameters and those pointers, words are
independent, and given the words, so are tags. With g[u, k] = P(tag u | k), noise included:

    z = k ∝ doc_topic[d, k] * topic_word[k, v] * g[u, k] for each tag u that points at the word
    y = k ∝ n_dk * g[u, k], and is then noise by noise's share of g[u, k]

Each sweep draws the parameters and pointers afresh, so a state is that of the other kernels.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from inference.backend import devices, picking
from inference.backend.loops import INDEX
from inference.backend.sparse_rows import owners
from inference.backend.uniforms import folded, uniforms
from inference.dirichlet import draws
from inference.dirichlet.draws import log_dirichlets
from inference.topics.kernels.tags import recount_tag
from inference.topics.kernels.words import log_tag_pull
from inference.topics.state import (
    Documents,
    Priors,
    Sizes,
    State,
    concentrations,
    count,
    from_logs,
    pointing,
)

PARAMETERS, POINTERS, WORDS, TAGS, NOISE = range(5)


class Tokens(NamedTuple):
    """The document of each word and tag."""

    word_doc: Array
    tag_doc: Array
    heed_tags: Array  # if not, the words ignore the tags, which are then seated at random


def _uniforms(key: Array, purpose: int, like: Array) -> Array:
    return uniforms(folded(key, purpose), like.size)


def pointers(uniform: Array, docs: Documents, tokens: Tokens, state: State, sizes: Sizes) -> Array:
    """For each tag, one of its document's words in its topic, or any if it has no topic."""
    topic, points = pointing(state.y, sizes)
    places, doc = lax.iota(INDEX, state.z.size), tokens.tag_doc
    z, by_topic = lax.sort((state.z, places), num_keys=1)  # stable, so by document within a topic
    first = jnp.full(state.n_dk.shape, z.size, INDEX).at[tokens.word_doc[by_topic], z].min(places)
    choices = jnp.where(
        points, state.n_dk[doc, topic].astype(INDEX), jnp.diff(docs.word_starts)[doc]
    )
    nth = jnp.minimum((uniform * choices).astype(INDEX), choices - 1)
    return jnp.where(points, by_topic[first[doc, topic] + nth], docs.word_starts[doc] + nth)


def drawn_first(
    key: Array, docs: Documents, tokens: Tokens, priors: Priors, state: State, *, sizes: Sizes
) -> dict[str, Array]:
    """The logs of the parameters, and each tag's pointer."""
    conditionals = concentrations(priors, state, sizes)
    drawn = log_dirichlets(folded(key, PARAMETERS), conditionals)
    if state.y.size:
        drawn["pointer"] = pointers(_uniforms(key, POINTERS, state.y), docs, tokens, state, sizes)
    return drawn


def tag_tables(logs: Mapping[str, Array], sizes: Sizes) -> tuple[Array, Array]:
    """Logs of relevance * topic_tag and of (1 - relevance) * noise_tag, a row for each tag."""
    relevant = logs["topic_tag"].T
    if not sizes.noisy:
        return relevant, jnp.full_like(relevant, -jnp.inf)
    heads, tails = logs[sizes.relevance].T
    return relevant + heads, jnp.broadcast_to(logs["noise_tag"][:, None] + tails, relevant.shape)


def word_log_weights(logs: Mapping[str, Array], d: Array, v: Array, log_pull: Array) -> Array:
    return logs["doc_topic"][d] + logs["topic_word"].T[v] + log_pull


def tag_log_weights(n_dk: Array, log_g: Array) -> Array:
    return jnp.log(n_dk[..., : log_g.shape[-1]].astype(log_g.dtype)) + log_g


def _free_words(uniform: Array, d: Array, v: Array, tables: tuple[Array, Array]) -> Array:
    return picking.by_product(uniform, tables[0], d, tables[1], v)


def _pulled_words(uniform: Array, d: Array, v: Array, leader: Array, shared: tuple) -> Array:
    logs, log_pull = shared
    return picking.by_weights(
        uniform, picking.scaled(word_log_weights(logs, d, v, log_pull[leader]))
    )


def _tag_topics(uniform: Array, d: Array, u: Array, shared: tuple[Array, Array]) -> Array:
    n_dk, log_g = shared
    return picking.by_weights(uniform, picking.scaled(tag_log_weights(n_dk[d], log_g[u])))


def sweep(
    key: Array, docs: Documents, tokens: Tokens, priors: Priors, state: State, *, sizes: Sizes
) -> State:
    """The parameters and pointers, then all words, then all tags."""
    drawn, K = drawn_first(key, docs, tokens, priors, state, sizes=sizes), sizes.topics
    # A token's random number does not depend on the number of devices.
    words = _uniforms(key, WORDS, state.z), tokens.word_doc, docs.words
    logs = {name: drawn[name] for name in ("doc_topic", "topic_word")}
    tables = [picking.grouped(picking.scaled(t)) for t in (logs["doc_topic"], logs["topic_word"].T)]
    z = devices.for_each(_free_words, words, tuple(tables), K)
    if state.y.size == 0:
        return devices.on_all(count(docs, z, state.y, sizes=sizes))

    relevant, noise = tag_tables(drawn, sizes)
    log_g, pointer = jnp.logaddexp(relevant, noise) * tokens.heed_tags, drawn["pointer"]
    # The tags that point at one word add up their pulls in the row of the first of them.
    places = lax.iota(INDEX, pointer.size)
    leader = jnp.full(z.size, pointer.size, INDEX).at[pointer].min(places)[pointer]
    log_pull = jax.ops.segment_sum(log_g[docs.tags], leader, pointer.size)
    pulled = *(column[pointer] for column in words), leader
    z = z.at[pointer].set(devices.for_each(_pulled_words, pulled, (logs, log_pull), K))

    n_dk = count(docs, z, state.y, sizes=sizes).n_dk
    tags = _uniforms(key, TAGS, state.y), tokens.tag_doc, docs.tags
    y = devices.for_each(_tag_topics, tags, (n_dk, log_g), K)
    if sizes.noisy:
        share = jax.nn.sigmoid((noise - relevant)[docs.tags, y] * tokens.heed_tags)
        y = jnp.where(_uniforms(key, NOISE, y) < share, K + y * sizes.by_topic, y)
    return devices.on_all(count(docs, z, y, sizes=sizes))


def conditional(
    docs: Documents, priors: Priors, state: State, i: Array, *, site: str, sizes: Sizes
) -> Array:
    """The collapsed conditional, by the functions that `sweep` calls.

    An item's weights are linear in each parameter. So at the parameters' means given all the other
    items, they are the weights that it has with the parameters summed out.
    """

    def log_means(others: State) -> dict[str, Array]:
        means = draws.means(concentrations(priors, others, sizes))
        return {name: jnp.log(mean) for name, mean in means.items()}

    K, tag_doc = sizes.topics, owners(docs.tag_starts, state.y.size)
    if site == "y":
        tag, n_dk = docs.tags[i], state.n_dk[tag_doc[i]]
        kinds = tag_tables(log_means(recount_tag(state, tag, state.y[i], -1, sizes)), sizes)
        odds = from_logs(jnp.concatenate([tag_log_weights(n_dk, kind[tag]) for kind in kinds]))
        return odds if sizes.by_topic else jnp.append(odds[:K], odds[K:].sum())[: sizes.outcomes]
    d, v, old = owners(docs.word_starts, state.z.size)[i], docs.words[i], state.z[i]
    n_dk, n_vk = state.n_dk.at[d, old].add(-1), state.n_vk.at[v, old].add(-1)
    topic, points = pointing(state.y, sizes)
    m_dk = jnp.zeros(K, int).at[topic].add(points & (tag_doc == d))
    log_pull = log_tag_pull(n_dk[d, :K].astype(float), m_dk)  # the pointers, summed out
    logs = log_means(state._replace(n_dk=n_dk, n_vk=n_vk))
    return from_logs(word_log_weights(logs, d, v, log_pull))
