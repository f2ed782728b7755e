"""The conditionals that a sweep of CTM or NCTM should have drawn from, by `textbook.py`."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from inference.backend.compiling import bucket, compiled
from inference.contracts import Arrays, Conditionals, Order
from inference.topics import textbook
from inference.topics.problem import Topics
from inference.topics.state import Priors, Sizes, pointing
from inference.topics.textbook import Counts

BATCH_CELLS = 2**17  # items x outcomes: a batch stays in the processor's cache
SHARE, RELEVANCE = "the document's share of the topic, n_dk", "relevance: noise against topics"


def _of_word(p: Priors, c: Counts, d: Array, v: Array, sizes: Sizes) -> list[Array]:
    return [textbook.word_topic(p, c, d, v, sizes), c.n_dk[d], c.n_kv[:, v], c.n_k]


def _of_tag(p: Priors, c: Counts, d: Array, u: Array, sizes: Sizes) -> list[Array]:
    K, n_dk, m_yu = sizes.topics, c.n_dk[d], c.m_yu[:, u]
    for_noise = n_dk if sizes.by_topic else jnp.full(int(sizes.noisy), n_dk.sum())
    m_yu = m_yu.at[K:].set(m_yu[K:].sum(dtype=m_yu.dtype))
    return [textbook.tag_source(p, c, d, u, sizes), jnp.append(n_dk, for_noise), m_yu, c.m_y]


def _walk(
    c: Counts, p: Priors, batch: Array, length: Array, *, site: str, sizes: Sizes
) -> tuple[Counts, Array]:
    """Each item's log weights and the counts in them, as it goes from its old value to its new."""
    recount = textbook.recount_word if site == "z" else textbook.recount_tag
    weigh = _of_word if site == "z" else _of_tag

    def item(i: Array, carry: tuple[Counts, Array]) -> tuple[Counts, Array]:
        d, name, old, new = batch[i]
        others = recount(carry[0], d, name, old, -1)
        row = jnp.stack(weigh(p, others, d, name, sizes)).astype(jnp.float32)
        new += row[1].sum() < 0  # never: the write waits for the reads, or XLA would copy tables
        return recount(others, d, name, new, +1), carry[1].at[:, i].set(row)

    width = sizes.topics if site == "z" else sizes.outcomes
    return lax.fori_loop(0, length, item, (c, jnp.zeros((4, len(batch), width), jnp.float32)))


class TopicOracle:
    def __init__(self, problem: Topics) -> None:
        shape = problem.n_topics, problem.n_words, problem.n_tags
        self._sizes = Sizes(*shape, "eta" in problem.priors, 0, problem.by_topic)
        self._n_docs, self._tokens = problem.n_docs, {"z": problem.words, "y": problem.tags}
        self._priors = {name: np.asarray(value, float) for name, value in problem.priors.items()}
        self.outcomes = {"z": problem.n_topics, "y": self._sizes.outcomes}

    def _counts(self, assignments: Arrays) -> Arrays:
        def tabulate(rows: np.ndarray, columns: np.ndarray, *shape: int) -> np.ndarray:
            cells = rows.astype(np.int64) * shape[1] + columns
            return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

        (z, y), (K, Y) = (assignments[site] for site in "zy"), self.outcomes.values()
        (word_doc, word), (tag_doc, tag) = self._tokens.values()
        n_kv, m_yu = tabulate(z, word, K, self._sizes.words), tabulate(y, tag, Y, self._sizes.tags)
        n_dk, m_dy = tabulate(word_doc, z, self._n_docs, K), tabulate(tag_doc, y, self._n_docs, Y)
        tables = n_dk, n_kv, n_kv.sum(1), m_dy, m_yu, m_yu.sum(1)
        return dict(zip(Counts._fields, (table.astype(np.int32) for table in tables), strict=True))

    def concentrations(self, assignments: Arrays) -> Arrays:
        c, p, K = self._counts(assignments), self._priors, self._sizes.topics
        found = {"doc_topic": c["n_dk"] + p["alpha"], "topic_word": c["n_kv"] + p["beta"]}
        found["topic_tag"] = c["m_yu"][:K] + p["gamma"]
        if self._sizes.noisy:
            split = c["m_y"][:K] if self._sizes.by_topic else c["m_y"][:K].sum(), c["m_y"][K:]
            found["noise_tag"] = c["m_yu"][K:].sum(0) + p["noise_gamma"]
            found[self._sizes.relevance] = np.column_stack(split) + p["eta"]
        return found

    def ranks(self, before: Arrays, given: Arrays) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Which of how many allowed words each tag points at; -1 if at another."""
        if "pointer" not in given:
            return {}
        (word_doc, _), (tag_doc, _) = self._tokens.values()
        pointer, (topic, points) = given["pointer"], pointing(before["y"], self._sizes)
        found = []
        for z, y in (before["z"], topic), (0, 0):  # among those of its topic, and among all
            cell, wanted = (
                d * np.int64(self._sizes.topics) + k for d, k in ((word_doc, z), (tag_doc, y))
            )
            order = np.argsort(cell, kind="stable")
            first, end = (np.searchsorted(cell[order], wanted, side) for side in ("left", "right"))
            rank = np.where(cell[pointer] == wanted, np.argsort(order)[pointer] - first, -1)
            found.append((rank, end - first))
        return {"pointer": tuple(np.where(points, *found))}

    def _given_parameters(
        self, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        """Where nothing is collapsed, one draw does not change the conditional of the next."""
        (word_doc, word), (tag_doc, tag), K = *self._tokens.values(), self._sizes.topics
        log_pull = sparse.csr_array((len(word), 1))
        by_tag = [np.zeros((1, K))]
        if len(tag):
            by_tag = [given["topic_tag"].T]
            log_pull = sparse.csr_array(
                (np.ones(len(tag)), (given["pointer"], tag)), (len(word), self._sizes.tags)
            )
        if len(tag) and self._sizes.noisy:
            heads, tails = given[self._sizes.relevance].T
            by_tag = [by_tag[0] + heads, given["noise_tag"][:, None] + tails + np.zeros(K)]
        log_g, n_dk = np.logaddexp.reduce(by_tag), self._counts(after)["n_dk"]
        for site, items in order:
            for at in np.array_split(items, -(-len(items) * K // BATCH_CELLS)):
                if site == "z":
                    factors = {
                        "the drawn doc_topic": given["doc_topic"][word_doc[at]],
                        "the drawn topic_word": given["topic_word"].T[word[at]],
                        "the tags' pull": log_pull[at] @ log_g,
                    }
                    yield Conditionals(site, at, np.sum([*factors.values()], 0), factors)
                else:
                    yield self._tags_given(
                        at, n_dk[tag_doc[at]], [table[tag[at]] for table in by_tag]
                    )

    def _tags_given(
        self, items: np.ndarray, n_dk: np.ndarray, drawn: list[np.ndarray]
    ) -> Conditionals:
        sizes = self._sizes
        for_noise = n_dk if sizes.by_topic else n_dk.sum(1, keepdims=True)
        with np.errstate(divide="ignore"):
            share = np.log(np.hstack([n_dk, for_noise])[:, : sizes.outcomes])
        factors = {SHARE: share, "the drawn topic_tag": np.hstack(drawn)[:, : sizes.outcomes]}
        is_noise = np.broadcast_to(np.arange(sizes.outcomes) >= sizes.topics, share.shape)
        shares = {RELEVANCE: is_noise.astype(float)} if sizes.noisy else {}
        return Conditionals("y", items, np.sum([*factors.values()], 0), factors, shares)

    def conditionals(
        self, before: Arrays, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        if given:
            yield from self._given_parameters(after, order, given)
            return
        with jax.enable_x64(True):
            c = Counts(**jax.device_put(self._counts(before)))
            p = Priors(**jax.device_put(self._priors))
        for site, items in order:
            size = min(max(BATCH_CELLS // self.outcomes[site], 1), bucket(len(before[site])))
            for first in range(0, len(items), size):
                at = items[first : first + size]
                columns = [
                    column[at] for column in (*self._tokens[site], before[site], after[site])
                ]
                batch = np.resize(np.column_stack(columns).astype(np.uint32), (size, 4))
                with jax.enable_x64(True):
                    walk = compiled(_walk, donate=(0,))
                    c, rows = walk(c, p, batch, np.int32(len(at)), site=site, sizes=self._sizes)
                named = self._of_words if site == "z" else self._of_tags
                with np.errstate(divide="ignore", invalid="ignore"):
                    found = named(at, columns[1], np.asarray(rows)[:, : len(at)])
                yield found

    def _prior(self, name: str, size: int, at: np.ndarray) -> tuple[np.ndarray, float]:
        """A concentration's entry for each item, and its sum."""
        whole = np.broadcast_to(self._priors[name], size)
        return whole[at, None].astype(np.float32), float(whole.sum())

    def _of_words(self, items: np.ndarray, word: np.ndarray, rows: np.ndarray) -> Conditionals:
        log_weights, n_dk, n_kv, n_k = rows
        alpha = self._priors["alpha"].astype(np.float32)
        beta, beta_sum = self._prior("beta", self._sizes.words, word)
        in_document, in_topic, total = map(np.log, (n_dk + alpha, n_kv + beta, n_k + beta_sum))
        pull = log_weights - in_document - in_topic + total
        factors = {"the document's factor (n_dk + alpha)": in_document}
        shares = {"alpha's part in (n_dk + alpha)": alpha / (n_dk + alpha)}
        if self._sizes.tags:
            factors["the tags' pull ((n_dk + 1) / n_dk) ** m_dk"] = pull.round(4)
        factors["the word's factor (n_kv + beta)"] = in_topic
        factors["the topic's total (n_k + V beta)"] = total
        shares["beta's part in (n_kv + beta)"] = beta / (n_kv + beta)
        return Conditionals("z", items, log_weights, factors, shares)

    def _of_tags(self, items: np.ndarray, tag: np.ndarray, rows: np.ndarray) -> Conditionals:
        (log_weights, n_dk, m_yu, m_y), sizes = rows, self._sizes
        is_noise = np.arange(sizes.outcomes) >= sizes.topics
        factors = {SHARE: np.log(n_dk)}
        shares = {RELEVANCE: is_noise + 0 * n_dk} if sizes.noisy else {}
        gamma, gamma_sum = self._prior("gamma", sizes.tags, tag)
        if sizes.noisy:
            gamma = np.where(is_noise, self._prior("noise_gamma", sizes.tags, tag)[0], gamma)
        factors["the tag's factor (m_ku + gamma)"] = np.log(m_yu + gamma)
        factors["the source's total (m_k + U gamma)"] = np.log(m_y + gamma_sum)
        shares["gamma's part in (m_ku + gamma)"] = gamma / (m_yu + gamma)
        return Conditionals("y", items, log_weights, factors, shares)
