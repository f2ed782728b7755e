"""The conditionals that a sweep of a mixture should have drawn from, by `textbook.py`."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend.compiling import compiled
from inference.contracts import Arrays, Conditionals, Order
from inference.mixture import textbook
from inference.mixture.problem import Mixture
from inference.mixture.sampler import TextbookSampler
from inference.mixture.state import Documents, Priors, Tables

# After the odds, what `_terms` returns. A prior's term is its effect on the log weight, if doubled.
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
OF_SUBTOPICS = TERMS[1], TERMS[6]


def _terms(docs: Documents, priors: Priors, others: Tables, d: Array) -> Array:
    d_j, n_vj, n_j = others
    beta = jnp.broadcast_to(priors.beta, len(n_vj))

    def with_word(i: Array, sums: Array) -> Array:
        v, times = docs.words[i], docs.counts[i]
        start = jnp.maximum(n_vj[v], 0) + beta[v]
        repeats = (times - 1) * times / (2 * start + times)
        return sums + jnp.stack([times * jnp.log(start), repeats, times * beta[v] / start])

    first, end = docs.starts[d], docs.starts[d + 1]
    words, repeats, of_beta = lax.fori_loop(first, end, with_word, jnp.zeros((3, len(d_j))))
    alpha, length = priors.alpha @ priors.label_has, docs.lengths[d]
    label, subtopic = priors.label_has @ d_j @ priors.label_has + alpha, d_j + priors.gamma
    total = n_j + beta.sum()
    logs = jnp.log(label), jnp.log(subtopic), words, length * jnp.log(total), repeats
    parts = alpha / label, priors.gamma / subtopic, of_beta - length * beta.sum() / total
    return jnp.stack([textbook.subtopic_given_rest(docs, priors, others, d), *logs, *parts])


def _walk(docs: Documents, priors: Priors, tables: Tables, moves: Array) -> Array:
    def document(tables: Tables, move: Array) -> tuple[Tables, Array]:
        d, old, new = move
        others = textbook.recount(docs, tables, d, old, -1)
        terms = _terms(docs, priors, others, d)
        new += terms.sum() == jnp.inf  # never: the write waits for the reads, or XLA would copy
        return textbook.recount(docs, others, d, new, +1), terms

    return lax.scan(document, tables, moves)[1]


class MixtureOracle:
    def __init__(self, mixture: Mixture) -> None:
        self._textbook, self._site = TextbookSampler(mixture), mixture.site
        self.outcomes = {mixture.site: len(mixture.subtopic_label)}

    def concentrations(self, assignments: Arrays) -> Arrays:
        mixture = self._textbook.mixture
        member = np.eye(len(mixture.subtopic_label))[assignments[self._site]]
        d_j, (alpha, beta, gamma) = member.sum(0), map(np.asarray, mixture.priors)
        return {
            "label_weight": mixture.label_has @ d_j + alpha,
            "label_subtopic": mixture.label_has * (d_j + gamma),
            "subtopic_word": (mixture.counts.T @ member).T + beta,
        }

    def _given_parameters(self, items: np.ndarray, logs: Arrays) -> Conditionals:
        mixture, owner = self._textbook.mixture, self._textbook.mixture.subtopic_label
        terms = {
            "the drawn label_weight": logs["label_weight"][owner],
            "the drawn label_subtopic": logs["label_subtopic"][owner, np.arange(len(owner))],
            "the drawn words' probabilities": (mixture.counts @ logs["subtopic_word"].T)[items],
        }
        allowed = mixture.allowed[items]
        factors = {name: np.broadcast_to(term, allowed.shape) for name, term in terms.items()}
        log_weights = np.where(allowed, sum(factors.values()), -np.inf)
        return Conditionals(self._site, items, log_weights, factors)

    def conditionals(
        self, before: Arrays, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        site, items = self._site, np.concatenate([items for _, items in order])
        if given:
            yield self._given_parameters(items, given)
            return
        moves = np.column_stack([items, before[site][items], after[site][items]]).astype(np.uint32)
        tables = self._textbook.init(np.zeros(2, np.uint32), before).tables
        with jax.enable_x64(True):
            rows = compiled(_walk)(*self._textbook.inputs, tables, moves)
        odds, *terms = np.asarray(rows).swapaxes(0, 1)
        factors = {
            name: term
            for name, term in zip(TERMS, terms, strict=True)
            if site == "subtopic" or name not in OF_SUBTOPICS
        }
        with np.errstate(divide="ignore"):
            log_odds = np.log(odds)
        yield Conditionals(site, items, log_odds, factors)
