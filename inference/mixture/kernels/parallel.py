"""The mixtures' sweep for a GPU: the parameters, and then every document at once. It is exact.

subtopic = j ∝ label_weight[c] * label_subtopic[c, j] * prod over v of subtopic_word[j, v] ** x_v
"""

from collections import OrderedDict

import jax
import jax.numpy as jnp
from jax import Array

from inference.backend import picking
from inference.backend.uniforms import folded, uniforms
from inference.dirichlet.draws import log_dirichlets
from inference.mixture.state import Documents, Priors, State, count
from inference.mixture.textbook import conditional  # collapsed, so the replay tests this sweep

__all__ = ["concentrations", "conditional", "drawn_first", "sweep"]


def concentrations(priors: Priors, state: State) -> dict[str, Array]:
    """Of each parameter's Dirichlet, given the assignments."""
    d_j, n_vj, _ = state.tables
    return OrderedDict(
        label_weight=priors.label_has @ d_j + priors.alpha,
        label_subtopic=priors.label_has * (d_j + priors.gamma),
        subtopic_word=n_vj.T + priors.beta,
    )


def drawn_first(key: Array, priors: Priors, state: State) -> dict[str, Array]:
    """The logs of the parameters."""
    return log_dirichlets(folded(key, 0), concentrations(priors, state))


def sweep(key: Array, docs: Documents, priors: Priors, state: State) -> State:
    logs, n_docs = drawn_first(key, priors, state), state.subtopic.size
    log_weight = (logs["label_weight"][:, None] + logs["label_subtopic"]).max(0)  # its own label's
    terms = docs.counts[:, None] * logs["subtopic_word"].T[docs.words]
    log_words = jax.ops.segment_sum(terms, docs.doc, n_docs)
    odds = jax.nn.softmax(jnp.where(docs.allowed, log_weight + log_words, -jnp.inf))
    subtopic = picking.by_weights(uniforms(folded(key, 1), n_docs, float64=True), odds)
    tables = count(docs, subtopic, n_words=len(state.tables.n_vj))
    return state._replace(subtopic=subtopic, tables=tables, drawn_from=odds)
