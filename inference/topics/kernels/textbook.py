"""The kernel of `sweep="textbook"`, which hands the work to a listing of `inference.textbook`.

The listings take plain arrays, so this module only translates a sampler's inputs and its state.
"""

from types import ModuleType

import jax.numpy as jnp
from jax import Array, random
from jaxtyping import PyTree

from inference.backend.sparse_rows import row_of_each_entry
from inference.backend.uniforms import folded, threefry, uniforms
from inference.textbook import ctm, hyperparameters, lda, nctm, nctm_by_topic
from inference.topics.kernels import lone_words
from inference.topics.priors import Hyperparameters, Priors, alpha_of, beta_table, priors_at
from inference.topics.state import (
    Documents,
    Sizes,
    State,
    probabilities_from_logs,
    state_from_assignments,
)

# The sweep of the words takes keys that are numbered from 0, so these are numbered from far above.
FIRST_HYPERPARAMETER_STREAM = 2**30


def _listing(state: State, sizes: Sizes) -> ModuleType:
    """The listing of this model. On a corpus without tags, every topic model is LDA."""
    if not state.y.size:
        return lda
    if not sizes.noisy:
        return ctm
    return nctm_by_topic if sizes.by_topic else nctm


def _arguments(docs: Documents, priors: Priors, state: State, sizes: Sizes) -> list[PyTree]:
    """What the listing's `count` takes, as does its `sweep` after the key."""
    listing = _listing(state, sizes)
    beta = jnp.broadcast_to(beta_table(priors, sizes.topics), (sizes.topics, sizes.words))
    tables = {
        "alpha": jnp.broadcast_to(alpha_of(priors), (len(state.n_dk), sizes.topics)),
        "beta": beta,
        "beta_sum": beta.sum(1),
    }
    words = listing.Tokens(row_of_each_entry(docs.word_starts, state.z.size), docs.words)
    if listing is lda:
        return [lda.Priors(**tables), words, state.z]

    tables["gamma"] = jnp.broadcast_to(priors.gamma, sizes.tags)
    if priors.noise_gamma is not None and priors.eta is not None:
        tables["noise_gamma"] = jnp.broadcast_to(priors.noise_gamma, sizes.tags)
        tables["eta"] = priors.eta
    tags = listing.Tokens(row_of_each_entry(docs.tag_starts, state.y.size), docs.tags)
    return [listing.Priors(**tables), words, tags, state.z, state.y]


def sweep(key: Array, docs: Documents, priors: Priors, state: State, *, sizes: Sizes) -> State:
    """Run the listing's sweep, and then move each tagged document of one word as a whole."""
    listing = _listing(state, sizes)
    for_sweep, for_lone_words = random.split(threefry(key))
    drawn = listing.sweep(for_sweep, *_arguments(docs, priors, state, sizes))
    z, y = (drawn, state.y) if listing is lda else drawn
    z, y = z.astype(state.z.dtype), y.astype(state.y.dtype)
    state = state_from_assignments(docs, z, y, sizes=sizes)
    if not docs.lone.size:
        return state
    return lone_words.sweep(docs, priors, state, uniforms(for_lone_words, docs.lone.size), sizes)


def conditional(
    docs: Documents, priors: Priors, state: State, i: Array, *, site: str, sizes: Sizes
) -> Array:
    """The distribution that the listing draws item i of the site "z" or "y" from."""
    listing = _listing(state, sizes)
    arguments = _arguments(docs, priors, state, sizes)
    own_priors, words = arguments[:2]
    counts = listing.count(*arguments)
    if site == "z":
        d, v = words.doc[i], words.id[i]
        others = listing.recount_word(counts, d, v, state.z[i], -1)
        return probabilities_from_logs(listing.word_log_weights(own_priors, others, d, v))
    tags = arguments[2]
    d, u = tags.doc[i], tags.id[i]
    others = listing.recount_tag(counts, d, u, state.y[i], -1)
    return probabilities_from_logs(listing.tag_log_weights(own_priors, others, d, u))


def _redraw(
    key: Array, name: str, values: Hyperparameters, priors: Priors, state: State, sizes: Sizes
) -> Array:
    """Draw one hyperparameter, given the words' topics and the values of the others."""
    assert priors.hyperpriors
    K = sizes.topics
    counts = (state.n_vk.T[:K] if name == "beta" else state.n_dk[:, :K]).astype(jnp.int32)

    def table_at(value: Array) -> Array:
        at_value = priors_at(priors, {**values, name: value})
        return beta_table(at_value, K) if name == "beta" else alpha_of(at_value)

    if name == "coefficient":
        scale = priors.hyperpriors.coefficient_scale
        return hyperparameters.redraw_coefficients(key, values[name], scale, counts, table_at)
    shape, rate = getattr(priors.hyperpriors, name)
    return hyperparameters.redraw_concentration(key, values[name], shape, rate, counts, table_at)


def redraw_hyperparameters(
    key: Array, docs: Documents, priors: Priors, state: State, *, sizes: Sizes
) -> Hyperparameters:
    """Draw each hyperparameter in turn.

    The tuned kernels draw them by another method, so each method is a check on the other.
    """
    values = dict(state.hyperparameters or {})
    for number, name in enumerate(sorted(values)):
        own_key = folded(key, FIRST_HYPERPARAMETER_STREAM + number)
        values[name] = _redraw(own_key, name, values, priors, state, sizes)
    return values
