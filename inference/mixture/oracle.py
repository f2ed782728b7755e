"""The conditionals that a mixture's sweep should have drawn from, by `formulas.py`.

`check` replays a sampler's sweeps against them. Each conditional comes with the terms of its
formula, so that a fault can be traced to one term.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend.compiling import compiled
from inference.contracts import Arrays, Conditionals, Order
from inference.mixture import formulas
from inference.mixture.problem import Mixture
from inference.mixture.sampler import TextbookSampler
from inference.mixture.state import Documents, Priors, Tables

# The names of the rows that `_terms` returns after the conditional itself. A prior's part is the
# derivative of the log weight in the log of that prior: roughly the effect of doubling it.
TERMS = (
    "the label's factor (d_c + alpha)",
    "the subtopic's factor (d_j + gamma)",
    "the words' factor (n_jv + beta)",
    "the total (n_j + V beta)",
    "the rising factorial of a repeated word",
    "alpha's part in (d_c + alpha)",
    "gamma's part in (d_j + gamma)",
    "beta's part in (n_jv + beta)",
)
SUBTOPIC_TERMS = (TERMS[1], TERMS[6])  # The terms with gamma, which the multinomial mixture lacks.


def _terms(docs: Documents, priors: Priors, others: Tables, d: Array) -> Array:
    """Stack document d's conditional and then the `TERMS`. There is a column for each subtopic."""
    d_j, n_vj, n_j = others
    beta = jnp.broadcast_to(priors.beta, len(n_vj))

    def add_word(i: Array, sums: Array) -> Array:
        v, times = docs.words[i], docs.counts[i]
        start = jnp.maximum(n_vj[v], 0) + beta[v]
        # This is about how far the log of the rising factorial exceeds that of a plain power.
        repeats = (times - 1) * times / (2 * start + times)
        return sums + jnp.stack([times * jnp.log(start), repeats, times * beta[v] / start])

    first, end = docs.starts[d], docs.starts[d + 1]
    log_words, repeats, beta_in_words = lax.fori_loop(
        first, end, add_word, jnp.zeros((3, len(d_j)))
    )
    alpha = priors.alpha @ priors.label_has
    length = docs.lengths[d]
    label = priors.label_has @ d_j @ priors.label_has + alpha
    subtopic = d_j + priors.gamma
    total = n_j + beta.sum()
    log_factors = [jnp.log(label), jnp.log(subtopic), log_words, length * jnp.log(total), repeats]
    parts_of_priors = [
        alpha / label,
        priors.gamma / subtopic,
        beta_in_words - length * beta.sum() / total,
    ]
    conditional = formulas.subtopic_given_rest(docs, priors, others, d)
    return jnp.stack([conditional, *log_factors, *parts_of_priors])


def _replay(docs: Documents, priors: Priors, tables: Tables, moves: Array) -> Array:
    """Repeat a sweep's moves, each a row (document, old, new), and return the `_terms` of each."""

    def replay_move(tables: Tables, move: Array) -> tuple[Tables, Array]:
        d, old, new = move
        others = formulas.recount(docs, tables, d, old, -1)
        terms = _terms(docs, priors, others, d)
        # This always adds 0. It makes the write wait for the reads, or XLA would copy the tables.
        new += terms.sum() == jnp.inf
        return formulas.recount(docs, others, d, new, +1), terms

    return lax.scan(replay_move, tables, moves)[1]


class MixtureOracle:
    """The `Oracle` of the two mixtures."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture
        self._textbook = TextbookSampler(mixture)
        self.outcomes = {mixture.site: len(mixture.subtopic_label)}

    def concentrations(self, assignments: Arrays) -> Arrays:
        """Compute the concentration of each parameter's Dirichlet, given the assignments."""
        mixture = self._mixture
        alpha, beta, gamma = map(np.asarray, mixture.priors)
        one_hot = np.eye(len(mixture.subtopic_label))[assignments[mixture.site]]
        d_j = one_hot.sum(0)
        return {
            "label_weight": mixture.label_has @ d_j + alpha,
            "label_subtopic": mixture.label_has * (d_j + gamma),
            "subtopic_word": (mixture.counts.T @ one_hot).T + beta,
        }

    def conditionals(
        self, before: Arrays, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        """Yield the conditionals of the sweep that led from `before` to `after`.

        `given` holds the logs of the parameters if the sweep drew them first, and is empty if not.
        """
        documents = np.concatenate([items for _, items in order])
        if given:
            yield self._given_parameters(documents, given)
        else:
            yield self._collapsed(documents, before, after)

    def _given_parameters(self, documents: np.ndarray, logs: Arrays) -> Conditionals:
        """Compute the conditionals of the parallel sweep, in which documents are independent."""
        mixture = self._mixture
        label = mixture.subtopic_label
        log_words = mixture.counts @ logs["subtopic_word"].T
        terms = {
            "the drawn label_weight": logs["label_weight"][label],
            "the drawn label_subtopic": logs["label_subtopic"][label, np.arange(len(label))],
            "the drawn words' probabilities": log_words[documents],
        }
        allowed = mixture.allowed[documents]
        factors = {name: np.broadcast_to(term, allowed.shape) for name, term in terms.items()}
        log_weights = np.where(allowed, sum(factors.values()), -np.inf)
        return Conditionals(mixture.site, documents, log_weights, factors)

    def _collapsed(self, documents: np.ndarray, before: Arrays, after: Arrays) -> Conditionals:
        """Compute the conditionals of a collapsed sweep, in which each move changes the next."""
        site = self._mixture.site
        moves = np.column_stack([documents, before[site][documents], after[site][documents]])
        unused_key = np.zeros(2, np.uint32)
        tables = self._textbook.init(unused_key, before).tables
        with jax.enable_x64(True):
            rows = compiled(_replay)(*self._textbook.inputs, tables, moves.astype(np.uint32))
        probabilities, *terms = np.asarray(rows).swapaxes(0, 1)
        factors = {
            name: term
            for name, term in zip(TERMS, terms, strict=True)
            if site == "subtopic" or name not in SUBTOPIC_TERMS
        }
        with np.errstate(divide="ignore"):
            log_weights = np.log(probabilities)
        return Conditionals(site, documents, log_weights, factors)
