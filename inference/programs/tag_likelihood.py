"""The exact likelihood of a document's tags in CTM and NCTM, with the words' topics summed out.

Word n has topic k with probability q[n, k], and tag m has probability g[m, k] under topic k. Each
tag points at one of the N words, so the likelihood is E_q[prod_m sum_n g[m, z_n] / N]. Write

    mu_n(A) = sum_k q[n, k] * prod_{m in A} g[m, k] / N

for the weight of word n taking just the tags in the set A. The likelihood sums over all ways to
deal the tags out to the words: the subset convolution of mu_1 ... mu_N, read at the full set.
Every term is positive, so nothing cancels. A set is an integer with one bit for each tag.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

MAX_TAGS = 8  # a word costs 3 ** tags products

_BLOCK = 8  # words that share one copy of their document's tag products
_SMALL = 200_000  # products that are cheaper to waste on padding than to compile apart
_DENSE_SUBSETS = 8  # up to here, a convolution is fastest as one matrix product


def tag_log_likelihood(
    word_topic: Array,
    word_doc: np.ndarray,
    tag_given_topic: Array,
    tag_doc: np.ndarray,
    n_docs: int,
) -> Array:
    """log P(tags | words, parameters) of each document; 0 for one without tags.

    `word_topic` is q, a row per word token that sums to 1. `tag_given_topic` is g, a row per tag
    occurrence. `word_doc` and `tag_doc` are sorted NumPy arrays that give each row's document.
    """
    q, g = jnp.asarray(word_topic), jnp.asarray(tag_given_topic)
    for name, index, rows in (("word_doc", word_doc, q), ("tag_doc", tag_doc, g)):
        if len(index) != len(rows):
            raise ValueError(f"{name} has {len(index)} entries for {len(rows)} rows.")
    n_words, n_tags = _sizes(word_doc, n_docs), _sizes(tag_doc, n_docs)
    if n_tags.max(initial=0) > MAX_TAGS:
        raise ValueError(
            f"Document {n_tags.argmax()} has {n_tags.max()} tags, and the exact tag likelihood "
            f"allows {MAX_TAGS}. Keep fewer tags, or fit by Gibbs sampling or EM."
        )
    wordless = np.flatnonzero((n_tags > 0) & (n_words == 0))
    if wordless.size:
        raise ValueError(
            f"Document {wordless[0]} has tags but no word to take their topics from. "
            "Drop the document or its tags."
        )
    result = jnp.zeros(n_docs, jnp.result_type(q, g))
    for docs in _batches(n_words, n_tags):
        result = result.at[docs].set(_batch_log_likelihood(q, g, n_words, n_tags, docs))
    return result


def cost(word_doc: np.ndarray, tag_doc: np.ndarray, n_docs: int, n_topics: int) -> int:
    """Roughly how many floats a gradient of `tag_log_likelihood` holds at once."""
    n_words, n_tags = _sizes(word_doc, n_docs), _sizes(tag_doc, n_docs)
    total = 0
    for docs in _batches(n_words, n_tags):
        rows, tags = int(_padded(n_words[docs]).sum()), int(n_tags[docs].max())
        total += rows * (2 * n_topics + 2**tags * (4 + 2 * n_topics // _BLOCK) + 2 * 3**tags)
    return total


def _sizes(doc: np.ndarray, n_docs: int) -> np.ndarray:
    doc = np.asarray(doc, np.int64)
    if doc.size and (np.any(np.diff(doc) < 0) or doc[0] < 0 or doc[-1] >= n_docs):
        raise ValueError(f"Document indices must be sorted, and from 0 to {n_docs - 1}.")
    return np.bincount(doc, minlength=n_docs)


def _padded(n_words: np.ndarray) -> np.ndarray:
    """Lengths rounded up to powers of two, so that a document can be halved down to one row."""
    lengths = 2 ** np.ceil(np.log2(np.maximum(n_words, 1))).astype(np.int64)
    return np.maximum(lengths, min(_BLOCK, lengths.max()))


def _batches(n_words: np.ndarray, n_tags: np.ndarray) -> list[np.ndarray]:
    """The tagged documents, in batches of similar tag count, each with its longest first."""
    batches: list[np.ndarray] = []
    for count in np.unique(n_tags[n_tags > 0])[::-1]:
        docs = np.flatnonzero(n_tags == count)
        widest = int(n_tags[batches[-1]].max()) if batches else 0
        if batches and (widest <= 3 or int(n_words[docs].sum()) * 3**widest <= _SMALL):
            docs = np.concatenate([batches.pop(), docs])
        batches.append(docs)
    return [docs[np.argsort(-n_words[docs], kind="stable")] for docs in batches]


def _rows(table: Array, sizes: np.ndarray, doc: np.ndarray, place: np.ndarray, fill: int) -> Array:
    """Row number `place` of each document `doc`, or `fill` past the document's end."""
    first = np.cumsum(sizes) - sizes
    index = np.where(place < sizes[doc], first[doc] + place, len(table))
    return jnp.take(table, index, axis=0, mode="fill", fill_value=fill)


def _batch_log_likelihood(
    q: Array, g: Array, n_words: np.ndarray, n_tags: np.ndarray, docs: np.ndarray
) -> Array:
    tags, lengths = int(n_tags[docs].max()), _padded(n_words[docs])
    block = min(_BLOCK, int(lengths.min()))
    owner = np.repeat(np.arange(len(docs)), lengths)
    place = np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]
    # Padding changes nothing: a word with q = 0 takes no tag, and a tag with g = 1 is certain.
    q = _rows(q, n_words, docs[owner], place, 0).reshape(-1, block, q.shape[1])
    g = _rows(g, n_tags, docs[:, None], np.arange(tags), 1)
    block_doc, size = owner[::block], n_words[docs, None].astype(q.dtype)

    # Rescale each tag so that no mu exceeds 1, and topics the document lacks cannot set the scale.
    tiny = float(jnp.finfo(g.dtype).tiny)
    log_g = jnp.log(g + tiny)
    share = jax.ops.segment_sum(q.sum(1), block_doc, len(docs)) / size
    reach = jnp.log(share + tiny**0.75)[:, None] / tags
    log_scale = jax.lax.stop_gradient((log_g + reach).max(-1))
    log_g = log_g - (log_scale + np.log(size))[..., None]

    member = (np.arange(1, 2**tags)[:, None] >> np.arange(tags)) & 1
    products = jnp.exp(jnp.einsum("am,dmk->dak", member.astype(g.dtype), log_g))
    if len(block_doc) > len(docs):
        products = products[block_doc]
    mu = jnp.einsum("bak,bnk->abn", products, q).reshape(2**tags - 1, -1)
    mu = jnp.pad(mu, ((1, 0), (0, 0)), constant_values=1)  # the empty set
    return jnp.log(_convolve_documents(mu, lengths) + tiny) + log_scale.sum(-1)


def _convolve_documents(mu: Array, lengths: np.ndarray) -> Array:
    """Each document's convolution at the full set. Neighbouring columns merge, level by level."""
    finished = []
    while True:
        done = int((lengths == 1).sum())  # the shortest documents, which come last
        if done:
            finished.append(mu[-1, -done:])
            mu, lengths = mu[:, :-done], lengths[:-done]
        if not lengths.size:
            return jnp.concatenate(finished[::-1])
        pairs = mu.reshape(len(mu), -1, 2)
        mu, lengths = _convolve(pairs[..., 0], pairs[..., 1]), lengths // 2


def _convolve(x: Array, y: Array) -> Array:
    """out[C] = the sum of x[A] * y[B] over the ways to split C into A and B."""
    subsets = len(x)
    whole, part = _splits(subsets)
    if subsets <= _DENSE_SUBSETS:
        table = np.zeros((subsets, subsets**2), x.dtype)
        table[whole, part * subsets + (whole ^ part)] = 1
        return jnp.matmul(table, (x[:, None] * y).reshape(subsets**2, -1))

    @jax.checkpoint  # the gradient recomputes the 3 ** tags products instead of keeping them
    def sparse(x: Array, y: Array) -> Array:
        terms = x[part] * y[whole ^ part]
        return jax.ops.segment_sum(terms, whole, subsets, indices_are_sorted=True)

    return sparse(x, y)


@functools.cache
def _splits(subsets: int) -> tuple[np.ndarray, ...]:
    """Every pair of a set and one of its subsets."""
    sets = np.arange(subsets)
    return np.nonzero(sets[:, None] & sets == sets)
