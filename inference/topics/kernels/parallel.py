"""The sweep for a GPU: blocked Gibbs, which draws every token at once. It is exact.

Nothing is collapsed. Taking a tag's topic from n_dk / N_d is the same as pointing at one of the
document's words, evenly, and taking its topic. Given the parameters and those pointers, words are
independent, and given the words, so are tags. With g[u, k] = P(tag u | k), noise included:

    z = k ∝ doc_topic[d, k] * topic_word[k, v] * g[u, k] for each tag u that points at the word
    y = k ∝ n_dk * g[u, k], and is then noise by noise's share of g[u, k]

The product of g over the tags that point at a word is called their pull. Each sweep draws the
parameters and pointers afresh, so a state need not hold them, and is that of the other kernels.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from inference.backend import devices, picking
from inference.backend.loops import INDEX
from inference.backend.sparse_rows import row_of_each_entry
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
    probabilities_from_logs,
    state_from_assignments,
    topic_of_tag,
)

# Each part of a sweep has its own stream of random numbers, derived from the key and one of these.
PARAMETERS, POINTERS, WORDS, TAGS, NOISE = range(5)


class Tokens(NamedTuple):
    """The inputs that this sweep needs beside the documents and the priors."""

    word_doc: Array  # the document of each word token
    tag_doc: Array  # the document of each tag occurrence
    use_tags: Array  # if false, the words ignore the tags, and the tags get random sources


def _uniforms(key: Array, stream: int, items: Array) -> Array:
    """Draw a uniform number for each item, from one of the key's streams."""
    return uniforms(folded(key, stream), items.size)


def pointers(uniform: Array, docs: Documents, tokens: Tokens, state: State, sizes: Sizes) -> Array:
    """Choose the word token that each tag points at, evenly among those that it may point at.

    They are its document's words in its topic, or all its document's words if it has no topic.
    """
    topic, has_topic = topic_of_tag(state.y, sizes)
    doc = tokens.tag_doc
    # The sort is stable, so the tokens of one document and one topic end up next to each other.
    positions = lax.iota(INDEX, state.z.size)
    sorted_z, sorted_tokens = lax.sort((state.z, positions), num_keys=1)
    # first[d, k] is the position at which those of document d and topic k begin.
    first = jnp.full(state.n_dk.shape, sorted_z.size, INDEX)
    first = first.at[tokens.word_doc[sorted_tokens], sorted_z].min(positions)

    words_in_topic = state.n_dk[doc, topic].astype(INDEX)
    n_choices = jnp.where(has_topic, words_in_topic, jnp.diff(docs.word_starts)[doc])
    choice = jnp.minimum((uniform * n_choices).astype(INDEX), n_choices - 1)
    among_topic = sorted_tokens[first[doc, topic] + choice]
    among_all = docs.word_starts[doc] + choice
    return jnp.where(has_topic, among_topic, among_all)


def drawn_first(
    key: Array, docs: Documents, tokens: Tokens, priors: Priors, state: State, *, sizes: Sizes
) -> dict[str, Array]:
    """Draw what a sweep begins with: the logs of the parameters, and each tag's pointer."""
    conditionals = concentrations(priors, state, sizes)
    drawn = log_dirichlets(folded(key, PARAMETERS), conditionals)
    if state.y.size:
        drawn["pointer"] = pointers(_uniforms(key, POINTERS, state.y), docs, tokens, state, sizes)
    return drawn


def tag_tables(logs: Mapping[str, Array], sizes: Sizes) -> tuple[Array, Array]:
    """The logs of g's two terms: relevance * topic_tag, and (1 - relevance) * noise_tag.

    Each has a row for each tag and a column for each topic. `logs` has the parameters' logs.
    """
    log_topic_tag = logs["topic_tag"].T
    if not sizes.noisy:
        return log_topic_tag, jnp.full_like(log_topic_tag, -jnp.inf)
    log_relevance, log_irrelevance = logs[sizes.relevance].T
    relevant = log_topic_tag + log_relevance
    noise = jnp.broadcast_to(logs["noise_tag"][:, None] + log_irrelevance, relevant.shape)
    return relevant, noise


def word_log_weights(logs: Mapping[str, Array], d: Array, v: Array, log_pull: Array) -> Array:
    """The log weight of each topic for word v of document d, from the parameters' logs."""
    return logs["doc_topic"][d] + logs["topic_word"].T[v] + log_pull


def tag_log_weights(n_dk: Array, log_g: Array) -> Array:
    """The log weight of each topic for a tag, log(n_dk * g[u, k]), without n_dk's padding."""
    return jnp.log(n_dk[..., : log_g.shape[-1]].astype(log_g.dtype)) + log_g


def _draw_without_pull(uniform: Array, d: Array, v: Array, tables: tuple[Array, Array]) -> Array:
    """Draw topics for a batch of words as if no tag pointed at them."""
    doc_topic, word_topic = tables
    return picking.by_product(uniform, doc_topic, d, word_topic, v)


def _draw_with_pull(uniform: Array, d: Array, v: Array, pull_row: Array, shared: tuple) -> Array:
    """Draw topics for a batch of words that tags point at."""
    logs, log_pull = shared
    log_weights = word_log_weights(logs, d, v, log_pull[pull_row])
    return picking.by_weights(uniform, picking.weights_from_logs(log_weights))


def _draw_tag_topics(uniform: Array, d: Array, u: Array, shared: tuple[Array, Array]) -> Array:
    """Draw topics for a batch of tags."""
    n_dk, log_g = shared
    log_weights = tag_log_weights(n_dk[d], log_g[u])
    return picking.by_weights(uniform, picking.weights_from_logs(log_weights))


def sweep(
    key: Array, docs: Documents, tokens: Tokens, priors: Priors, state: State, *, sizes: Sizes
) -> State:
    """Draw the parameters and the pointers, then all the words' topics, then all the tags'."""
    K = sizes.topics
    drawn = drawn_first(key, docs, tokens, priors, state, sizes=sizes)

    # Every word is first drawn as if no tag pointed at it. The uniform numbers are drawn before the
    # tokens are shared out, so that a token's number does not depend on the number of devices.
    word_columns = (_uniforms(key, WORDS, state.z), tokens.word_doc, docs.words)
    logs = {"doc_topic": drawn["doc_topic"], "topic_word": drawn["topic_word"]}
    tables = tuple(
        picking.grouped(picking.weights_from_logs(table))
        for table in (logs["doc_topic"], logs["topic_word"].T)
    )
    z = devices.for_each(_draw_without_pull, word_columns, tables, K)
    if state.y.size == 0:
        return devices.on_all(state_from_assignments(docs, z, state.y, sizes=sizes))

    # The words that tags point at are then drawn again, with the pull. The tags that point at one
    # word add up their log pulls in the row of the first of them.
    log_relevant, log_noise = tag_tables(drawn, sizes)
    log_g = jnp.logaddexp(log_relevant, log_noise) * tokens.use_tags
    pointer = drawn["pointer"]
    tag_numbers = lax.iota(INDEX, pointer.size)
    first_tag_of_word = jnp.full(z.size, pointer.size, INDEX).at[pointer].min(tag_numbers)
    pull_row = first_tag_of_word[pointer]
    log_pull = jax.ops.segment_sum(log_g[docs.tags], pull_row, pointer.size)
    pulled_columns = [column[pointer] for column in word_columns] + [pull_row]
    z = z.at[pointer].set(devices.for_each(_draw_with_pull, pulled_columns, (logs, log_pull), K))

    # Each tag draws a topic given the words, and in NCTM then draws whether it is noise.
    n_dk = state_from_assignments(docs, z, state.y, sizes=sizes).n_dk
    tag_columns = (_uniforms(key, TAGS, state.y), tokens.tag_doc, docs.tags)
    y = devices.for_each(_draw_tag_topics, tag_columns, (n_dk, log_g), K)
    if sizes.noisy:
        noise_chance = jax.nn.sigmoid((log_noise - log_relevant)[docs.tags, y] * tokens.use_tags)
        is_noise = _uniforms(key, NOISE, y) < noise_chance
        # A noise tag's y is K, or with relevance by topic K plus its topic.
        y = jnp.where(is_noise, K + y * sizes.by_topic, y)
    return devices.on_all(state_from_assignments(docs, z, y, sizes=sizes))


def conditional(
    docs: Documents, priors: Priors, state: State, i: Array, *, site: str, sizes: Sizes
) -> Array:
    """The collapsed conditional of item i of a site, computed by the functions that `sweep` calls.

    An item's weights are linear in each parameter. So at the parameters' means given all the other
    items, they are the weights that it has with the parameters summed out.
    """
    tag_doc = row_of_each_entry(docs.tag_starts, state.y.size)
    if site == "y":
        return _tag_conditional(docs, priors, state, tag_doc, i, sizes)
    return _word_conditional(docs, priors, state, tag_doc, i, sizes)


def _log_means(priors: Priors, state: State, sizes: Sizes) -> dict[str, Array]:
    """The log of each parameter's mean, given a state's counts."""
    means = draws.means(concentrations(priors, state, sizes))
    return {name: jnp.log(mean) for name, mean in means.items()}


def _tag_conditional(
    docs: Documents, priors: Priors, state: State, tag_doc: Array, j: Array, sizes: Sizes
) -> Array:
    """P(y[j] | rest)."""
    K = sizes.topics
    tag = docs.tags[j]
    n_dk = state.n_dk[tag_doc[j]]
    others = recount_tag(state, tag, state.y[j], -1, sizes)
    log_relevant, log_noise = tag_tables(_log_means(priors, others, sizes), sizes)
    log_weights = [tag_log_weights(n_dk, log_relevant[tag]), tag_log_weights(n_dk, log_noise[tag])]
    probabilities = probabilities_from_logs(jnp.concatenate(log_weights))
    if sizes.by_topic:
        return probabilities
    # A noise tag's topic is summed out. In CTM the entry for noise is then cut off.
    return jnp.append(probabilities[:K], probabilities[K:].sum())[: sizes.outcomes]


def _word_conditional(
    docs: Documents, priors: Priors, state: State, tag_doc: Array, i: Array, sizes: Sizes
) -> Array:
    """P(z[i] | rest)."""
    K = sizes.topics
    d = row_of_each_entry(docs.word_starts, state.z.size)[i]
    v = docs.words[i]
    old = state.z[i]
    n_dk = state.n_dk.at[d, old].add(-1)
    n_vk = state.n_vk.at[v, old].add(-1)
    topic, has_topic = topic_of_tag(state.y, sizes)
    m_dk = jnp.zeros(K, int).at[topic].add(has_topic & (tag_doc == d))
    # With the pointers summed out, the pull is that of collapsed Gibbs.
    log_pull = log_tag_pull(n_dk[d, :K].astype(float), m_dk)
    logs = _log_means(priors, state._replace(n_dk=n_dk, n_vk=n_vk), sizes)
    return probabilities_from_logs(word_log_weights(logs, d, v, log_pull))
