"""The kernel of `sweep="textbook"`, which hands the work to a listing of `inference.textbook`.

The listings take plain arrays, so this module only translates a sampler's inputs and its state.
"""

from types import ModuleType

import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from inference.backend.uniforms import threefry
from inference.mixture.state import Documents, LabelState, Priors, State, count
from inference.textbook import mixture, subtopic


def _translated(docs: Documents, priors: Priors, state: State) -> tuple[ModuleType, PyTree, PyTree]:
    """The listing of this model, with the priors and the documents in the form that it takes."""
    beta = jnp.broadcast_to(priors.beta, len(state.tables.n_vj))
    arrays = docs.starts, docs.words, docs.counts, docs.lengths, docs.allowed
    if isinstance(state, LabelState):
        return mixture, mixture.Priors(priors.alpha, beta), mixture.Documents(*arrays)
    # `argmax` would say this more plainly, but it fails on float64 inside a caller's 32-bit `jit`.
    label_of = (jnp.arange(len(priors.alpha), dtype=float) @ priors.label_has).astype(jnp.int32)
    own_priors = subtopic.Priors(priors.alpha, beta, priors.gamma, label_of)
    return subtopic, own_priors, subtopic.Documents(*arrays)


def sweep(key: Array, docs: Documents, priors: Priors, state: State) -> State:
    """Run the listing's sweep."""
    listing, own_priors, own_docs = _translated(docs, priors, state)
    drawn, probabilities = listing.sweep(threefry(key), own_priors, own_docs, state.subtopic)
    tables = count(docs, drawn, n_words=len(state.tables.n_vj))
    return state._replace(subtopic=drawn, tables=tables, drawn_from=probabilities)


def conditional(docs: Documents, priors: Priors, state: State, d: Array) -> Array:
    """The distribution that the listing draws document d's label or subtopic from."""
    listing, own_priors, own_docs = _translated(docs, priors, state)
    counts = listing.count(own_priors, own_docs, state.subtopic)
    others = listing.recount(counts, own_docs, d, state.subtopic[d], -1)
    return listing.conditional(own_priors, others, own_docs, d)
