"""The mixtures' sweep for a GPU. It draws the parameters, and then every document at once.

Given the parameters the documents are independent, so this is an exact Gibbs sampler. With c the
label of subtopic j, and x_v the document's count of word v,

    P(subtopic = j) ∝ label_weight[c] * label_subtopic[c, j] * prod_v subtopic_word[j, v] ** x_v
"""

from collections import OrderedDict

import jax
import jax.numpy as jnp
from jax import Array

from inference.backend import picking
from inference.backend.uniforms import folded, uniforms
from inference.dirichlet.draws import log_dirichlets
from inference.mixture.formulas import conditional
from inference.mixture.state import Documents, Priors, State, count

# `conditional` is the collapsed one, which this sweep does not draw from. So it is the
# replay in `check` that tests this sweep.
__all__ = ["concentrations", "conditional", "drawn_first", "sweep"]


def concentrations(priors: Priors, state: State) -> dict[str, Array]:
    """Compute the concentration of each parameter's Dirichlet, given the assignments."""
    d_j, n_vj, _ = state.tables
    return OrderedDict(
        label_weight=priors.label_has @ d_j + priors.alpha,
        label_subtopic=priors.label_has * (d_j + priors.gamma),
        subtopic_word=n_vj.T + priors.beta,
    )


def drawn_first(key: Array, priors: Priors, state: State) -> dict[str, Array]:
    """Draw the parameters, as the sweep with this key does first, and return their logs."""
    return log_dirichlets(folded(key, 0), concentrations(priors, state))


def sweep(key: Array, docs: Documents, priors: Priors, state: State) -> State:
    """Draw the parameters given the subtopics, and then all the subtopics given the parameters."""
    n_docs = state.subtopic.size
    logs = drawn_first(key, priors, state)
    # A subtopic has no probability under other labels, so the maximum picks out its own label.
    log_weight = (logs["label_weight"][:, None] + logs["label_subtopic"]).max(0)
    log_terms = docs.counts[:, None] * logs["subtopic_word"].T[docs.words]
    log_words = jax.ops.segment_sum(log_terms, docs.doc, n_docs)
    probabilities = jax.nn.softmax(jnp.where(docs.allowed, log_weight + log_words, -jnp.inf))
    subtopic = picking.by_weights(uniforms(folded(key, 1), n_docs, float64=True), probabilities)
    tables = count(docs, subtopic, n_words=len(state.tables.n_vj))
    return state._replace(subtopic=subtopic, tables=tables, drawn_from=probabilities)
