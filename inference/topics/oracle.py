"""The conditionals that a sweep of a topic model should have drawn from, by `formulas.py`.

`check` replays a sweep that a tuned kernel has made, and tests its draws against these. Each comes
with its factors by name, so that a fault can be traced to one term of the formula.
"""

import copy
from collections.abc import Iterator
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from inference.backend.compiling import bucket, ceil_div, compiled
from inference.contracts import Arrays, Conditionals, Order
from inference.topics import formulas
from inference.topics.formulas import Counts
from inference.topics.priors import (
    Priors,
    alpha_of,
    beta_of,
    beta_table,
    first_hyperparameters,
    priors_at,
    priors_of,
)
from inference.topics.problem import Topics
from inference.topics.state import Sizes, sizes_of, topic_of_tag

# The most items times outcomes of one batch, so that a batch stays in the processor's cache.
BATCH_CELLS = 2**17

# The names of two terms of a tag's conditional, which both kinds of sweep report.
TOPIC_SHARE_TERM = "the document's share of the topic, n_dk"
RELEVANCE_TERM = "relevance: noise against topics"


def _word_rows(priors: Priors, counts: Counts, d: Array, v: Array, sizes: Sizes) -> list[Array]:
    """A word's log weights, and the counts n_dk, n_kv and n_k that went into them."""
    log_weights = formulas.word_topic(priors, counts, d, v, sizes)
    return [log_weights, counts.n_dk[d], counts.n_kv[:, v], counts.n_k]


def _tag_rows(priors: Priors, counts: Counts, d: Array, u: Array, sizes: Sizes) -> list[Array]:
    """A tag's log weights, and the counts n_dk, m_yu and m_y that went into them, for each y."""
    K = sizes.topics
    n_dk = counts.n_dk[d]
    m_yu = counts.m_yu[:, u]
    # A single noise source has all the document's words behind it. CTM has no noise source.
    n_dk_of_noise = n_dk if sizes.by_topic else jnp.full(int(sizes.noisy), n_dk.sum())
    # All the noise sources share one distribution of tags, and so one count.
    m_yu = m_yu.at[K:].set(m_yu[K:].sum(dtype=m_yu.dtype))
    log_weights = formulas.tag_source(priors, counts, d, u, sizes)
    return [log_weights, jnp.append(n_dk, n_dk_of_noise), m_yu, counts.m_y]


def _replay_batch(
    counts: Counts, priors: Priors, batch: Array, n_items: Array, *, site: str, sizes: Sizes
) -> tuple[Counts, Array]:
    """Move each item in turn from its old value to its new one, and record what it was drawn from.

    A row of `batch` has an item's document, its word or tag, and its old and new values. The
    results are the counts afterwards, and the four rows of `_word_rows` or `_tag_rows` for each.
    """
    recount = formulas.recount_word if site == "z" else formulas.recount_tag
    rows_of = _word_rows if site == "z" else _tag_rows

    def replay_item(i: Array, carry: tuple[Counts, Array]) -> tuple[Counts, Array]:
        counts, recorded = carry
        d, word_or_tag, old, new = batch[i]
        others = recount(counts, d, word_or_tag, old, -1)
        rows = jnp.stack(rows_of(priors, others, d, word_or_tag, sizes)).astype(jnp.float32)
        # This always adds 0. It makes the write wait for the reads, or XLA would copy the tables.
        new += rows[1].sum() < 0
        return recount(others, d, word_or_tag, new, +1), recorded.at[:, i].set(rows)

    n_outcomes = sizes.topics if site == "z" else sizes.outcomes
    recorded = jnp.zeros((4, len(batch), n_outcomes), jnp.float32)
    return lax.fori_loop(0, n_items, replay_item, (counts, recorded))


def _count_pairs(rows: np.ndarray, columns: np.ndarray, n_rows: int, n_columns: int) -> np.ndarray:
    """Count how often each (row, column) pair occurs."""
    cells = rows.astype(np.int64) * n_columns + columns
    return np.bincount(cells, minlength=n_rows * n_columns).reshape(n_rows, n_columns)


def _rank_in_group(
    word_group: np.ndarray, tag_group: np.ndarray, pointer: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rank the word that each tag points at among the words of the tag's group, and count those.

    The rank is -1 if the word is in another group.
    """
    order = np.argsort(word_group, kind="stable")
    first = np.searchsorted(word_group[order], tag_group, "left")
    end = np.searchsorted(word_group[order], tag_group, "right")
    sorted_position = np.argsort(order)
    rank = np.where(word_group[pointer] == tag_group, sorted_position[pointer] - first, -1)
    return rank, end - first


class TopicOracle:
    """The `Oracle` of the topic models, for both collapsed and blocked sweeps."""

    def __init__(self, problem: Topics) -> None:
        # Only the log joint needs a largest count, and the oracle computes none.
        self._sizes = sizes_of(problem, largest_count=0)
        self._n_docs = problem.n_docs
        self._tokens = {"z": problem.words, "y": problem.tags}
        self._stated_priors = priors_of(problem)
        self._priors = priors_at(self._stated_priors, first_hyperparameters(problem))
        self.outcomes = {"z": problem.n_topics, "y": self._sizes.outcomes}

    def at(self, hyperparameters: Arrays) -> Self:
        """The oracle of a sweep that began with these values of the hyperparameters."""
        other = copy.copy(self)
        other._priors = priors_at(self._stated_priors, hyperparameters)
        return other

    def _counts(self, assignments: Arrays) -> Arrays:
        """Count the assignments in NumPy, as the fields of `Counts`."""
        sizes = self._sizes
        word_doc, word = self._tokens["z"]
        tag_doc, tag = self._tokens["y"]
        n_kv = _count_pairs(assignments["z"], word, sizes.topics, sizes.words)
        m_yu = _count_pairs(assignments["y"], tag, sizes.outcomes, sizes.tags)
        tables = {
            "n_dk": _count_pairs(word_doc, assignments["z"], self._n_docs, sizes.topics),
            "n_kv": n_kv,
            "n_k": n_kv.sum(1),
            "m_dy": _count_pairs(tag_doc, assignments["y"], self._n_docs, sizes.outcomes),
            "m_yu": m_yu,
            "m_y": m_yu.sum(1),
        }
        return {name: table.astype(np.int32) for name, table in tables.items()}

    def concentrations(self, assignments: Arrays) -> Arrays:
        """The concentration of each parameter's Dirichlet or Beta, given the assignments."""
        K = self._sizes.topics
        counts = self._counts(assignments)
        priors = self._priors
        result = {
            "doc_topic": counts["n_dk"] + alpha_of(priors),
            "topic_word": counts["n_kv"] + beta_table(priors, K),
            "topic_tag": counts["m_yu"][:K] + priors.gamma,
        }
        if self._sizes.noisy:
            relevant = counts["m_y"][:K] if self._sizes.by_topic else counts["m_y"][:K].sum()
            noise = counts["m_y"][K:]
            result["noise_tag"] = counts["m_yu"][K:].sum(0) + priors.noise_gamma
            result[self._sizes.relevance] = np.column_stack((relevant, noise)) + priors.eta
        return result

    def ranks(self, before: Arrays, given: Arrays) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each tag's pointer, its rank among the words that it may point at, and their number.

        The ranks should be uniform. A pointer to a word that is not allowed has the rank -1.
        """
        if "pointer" not in given:
            return {}
        word_doc, _ = self._tokens["z"]
        tag_doc, _ = self._tokens["y"]
        pointer = given["pointer"]
        topic, has_topic = topic_of_tag(before["y"], self._sizes)
        # A tag that has a topic may point at its document's words in that topic, and any other tag
        # at all its document's words. Each pair of a document and a topic is coded as one integer.
        K = np.int64(self._sizes.topics)
        in_topic = _rank_in_group(word_doc * K + before["z"], tag_doc * K + topic, pointer)
        in_document = _rank_in_group(word_doc, tag_doc, pointer)
        rank, n_allowed = np.where(has_topic, in_topic, in_document)
        return {"pointer": (rank, n_allowed)}

    def conditionals(
        self, before: Arrays, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        """Yield, a batch at a time, the conditionals of the sweep from `before` to `after`.

        `given` has what a blocked sweep drew first, and is empty for a collapsed sweep.
        """
        if given:
            return self._blocked_conditionals(after, order, given)
        return self._collapsed_conditionals(before, after, order)

    def _blocked_conditionals(
        self, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        """The conditionals given the drawn parameters, where no draw changes that of the next."""
        word_doc, word = self._tokens["z"]
        tag_doc, tag = self._tokens["y"]
        if len(tag):
            log_g_terms = self._log_g_terms(given)
            # This counts, for each word token, the uses of each tag that point at it.
            entries = (np.ones(len(tag)), (given["pointer"], tag))
            tags_of_word = sparse.csr_array(entries, (len(word), self._sizes.tags))
        else:
            log_g_terms = [np.zeros((1, self._sizes.topics))]
            tags_of_word = sparse.csr_array((len(word), 1))
        log_g = np.logaddexp.reduce(log_g_terms)
        n_dk = self._counts(after)["n_dk"]

        for site, items in order:
            n_batches = ceil_div(len(items) * self._sizes.topics, BATCH_CELLS)
            for batch in np.array_split(items, n_batches):
                if site == "z":
                    factors = {
                        "the drawn doc_topic": given["doc_topic"][word_doc[batch]],
                        "the drawn topic_word": given["topic_word"].T[word[batch]],
                        "the tags' pull": tags_of_word[batch] @ log_g,
                    }
                    yield Conditionals(site, batch, np.sum(list(factors.values()), 0), factors)
                else:
                    terms = [table[tag[batch]] for table in log_g_terms]
                    yield self._blocked_tag_conditionals(batch, n_dk[tag_doc[batch]], terms)

    def _log_g_terms(self, given: Arrays) -> list[np.ndarray]:
        """The logs of the relevant and the noise terms of g[u, k] = P(tag u | topic k)."""
        log_topic_tag = given["topic_tag"].T
        if not self._sizes.noisy:
            return [log_topic_tag]
        log_relevance, log_irrelevance = given[self._sizes.relevance].T
        noise = given["noise_tag"][:, None] + log_irrelevance + np.zeros(self._sizes.topics)
        return [log_topic_tag + log_relevance, noise]

    def _blocked_tag_conditionals(
        self, items: np.ndarray, n_dk: np.ndarray, log_g_terms: list[np.ndarray]
    ) -> Conditionals:
        """The conditionals of some tags, from their rows of n_dk and of the terms of g."""
        sizes = self._sizes
        n_dk_of_noise = n_dk if sizes.by_topic else n_dk.sum(1, keepdims=True)
        with np.errstate(divide="ignore"):
            log_share = np.log(np.hstack([n_dk, n_dk_of_noise])[:, : sizes.outcomes])
        factors = {
            TOPIC_SHARE_TERM: log_share,
            "the drawn topic_tag": np.hstack(log_g_terms)[:, : sizes.outcomes],
        }
        is_noise = np.broadcast_to(np.arange(sizes.outcomes) >= sizes.topics, log_share.shape)
        shares = {RELEVANCE_TERM: is_noise.astype(float)} if sizes.noisy else {}
        return Conditionals("y", items, np.sum(list(factors.values()), 0), factors, shares)

    def _collapsed_conditionals(
        self, before: Arrays, after: Arrays, order: Order
    ) -> Iterator[Conditionals]:
        """The conditionals of a collapsed sweep, where each draw changes the next one's counts."""
        with jax.enable_x64(True):
            counts = Counts(**jax.device_put(self._counts(before)))
            priors = jax.device_put(self._priors)
        replay = compiled(_replay_batch, donate=(0,))
        for site, items in order:
            doc, word_or_tag = self._tokens[site]
            name_terms = self._name_word_terms if site == "z" else self._name_tag_terms
            batch_size = min(max(BATCH_CELLS // self.outcomes[site], 1), bucket(len(before[site])))
            for first in range(0, len(items), batch_size):
                batch = items[first : first + batch_size]
                columns = [doc[batch], word_or_tag[batch], before[site][batch], after[site][batch]]
                # A short batch is filled up, so that all batches share compiled code.
                padded = np.resize(np.column_stack(columns).astype(np.uint32), (batch_size, 4))
                with jax.enable_x64(True):
                    counts, rows = replay(
                        counts, priors, padded, np.int32(len(batch)), site=site, sizes=self._sizes
                    )
                with np.errstate(divide="ignore", invalid="ignore"):
                    named = name_terms(batch, word_or_tag[batch], np.asarray(rows)[:, : len(batch)])
                yield named

    def _prior(self, name: str, size: int, ids: np.ndarray) -> tuple[np.ndarray, float]:
        """A concentration's entries for these words or tags, as a column, and its whole sum."""
        vector = np.broadcast_to(getattr(self._priors, name), size)
        return vector[ids, None].astype(np.float32), float(vector.sum())

    def _name_word_terms(
        self, items: np.ndarray, word: np.ndarray, rows: np.ndarray
    ) -> Conditionals:
        """Split the log weights of some words into named terms, from their `_word_rows`."""
        log_weights, n_dk, n_kv, n_k = rows
        word_doc, _ = self._tokens["z"]
        alpha = np.float32(alpha_of(self._priors, word_doc[items]))
        betas = beta_of(self._priors, word, self._sizes.topics, self._sizes.words)
        beta, beta_sum = map(np.float32, betas)
        document_term = np.log(n_dk + alpha)
        word_term = np.log(n_kv + beta)
        total_term = np.log(n_k + beta_sum)

        factors = {"the document's factor (n_dk + alpha)": document_term}
        if self._sizes.tags:
            # The pull is what the other terms leave over. Rounding makes it 0 where it is absent.
            log_pull = log_weights - document_term - word_term + total_term
            factors["the tags' pull ((n_dk + 1) / n_dk) ** m_dk"] = log_pull.round(4)
        factors["the word's factor (n_kv + beta)"] = word_term
        factors["the topic's total (n_k + V beta)"] = total_term
        shares = {
            "alpha's part in (n_dk + alpha)": alpha / (n_dk + alpha),
            "beta's part in (n_kv + beta)": beta / (n_kv + beta),
        }
        if self._priors.keywords is not None:
            plain_beta, _ = self._prior("beta", self._sizes.words, word)
            shares["a keyword's part in (n_kv + beta)"] = (beta - plain_beta) / (n_kv + beta)
        return Conditionals("z", items, log_weights, factors, shares)

    def _name_tag_terms(self, items: np.ndarray, tag: np.ndarray, rows: np.ndarray) -> Conditionals:
        """Split the log weights of some tags into named terms, from their `_tag_rows`."""
        sizes = self._sizes
        log_weights, n_dk, m_yu, m_y = rows
        gamma, gamma_sum = self._prior("gamma", sizes.tags, tag)
        shares = {}
        if sizes.noisy:
            is_noise = np.arange(sizes.outcomes) >= sizes.topics
            shares[RELEVANCE_TERM] = is_noise + np.zeros_like(n_dk)
            noise_gamma, _ = self._prior("noise_gamma", sizes.tags, tag)
            gamma = np.where(is_noise, noise_gamma, gamma)
        shares["gamma's part in (m_ku + gamma)"] = gamma / (m_yu + gamma)
        factors = {
            TOPIC_SHARE_TERM: np.log(n_dk),
            "the tag's factor (m_ku + gamma)": np.log(m_yu + gamma),
            "the source's total (m_k + U gamma)": np.log(m_y + gamma_sum),
        }
        return Conditionals("y", items, log_weights, factors, shares)
