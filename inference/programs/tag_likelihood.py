"""The exact likelihood of a document's tags in CTM and NCTM, with the words' topics summed out.

Word n has topic k with probability q[n, k], and tag m has probability g[m, k] under topic k. Each
tag points at one of the N words, so the likelihood is E_q[prod_m sum_n g[m, z_n] / N]. Write

    mu_n(A) = sum_k q[n, k] * prod_{m in A} g[m, k] / N

for the weight of word n taking just the tags in the set A. The likelihood sums over all ways to
divide the tags among the words. That is the subset convolution of mu_1 ... mu_N, read at the set
of all tags. Every term is positive, so nothing cancels. A set is stored as an integer with one bit
for each tag.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

MAX_TAGS = 8  # In one document. Each of its words costs 3 ** tags products.

# This many words share one copy of their document's products of tag probabilities.
_BLOCK_WORDS = 8
# Documents join a batch that has more tags if they then cost at most this many products, or if the
# batch has at most this many tags. Wasting so little on padding is cheaper than compiling again.
_MAX_PADDED_PRODUCTS = 200_000
_MAX_TAGS_ALWAYS_MERGED = 3
# Up to this many subsets, a convolution is fastest as one matrix product.
_MAX_DENSE_SUBSETS = 8


def tag_log_likelihood(
    word_topic: Array,
    word_doc: np.ndarray,
    tag_given_topic: Array,
    tag_doc: np.ndarray,
    n_docs: int,
) -> Array:
    """Compute log P(tags | words, parameters) of each document. It is 0 for one without tags.

    `word_topic` is q, a row per word token that sums to 1. `tag_given_topic` is g, a row per tag
    occurrence. `word_doc` and `tag_doc` are sorted NumPy arrays that give each row's document.
    """
    q, g = jnp.asarray(word_topic), jnp.asarray(tag_given_topic)
    for name, index, rows in (("word_doc", word_doc, q), ("tag_doc", tag_doc, g)):
        if len(index) != len(rows):
            raise ValueError(f"{name} has {len(index)} entries for {len(rows)} rows.")
    n_words, n_tags = _tokens_per_doc(word_doc, n_docs), _tokens_per_doc(tag_doc, n_docs)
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
    n_words, n_tags = _tokens_per_doc(word_doc, n_docs), _tokens_per_doc(tag_doc, n_docs)
    total = 0
    for docs in _batches(n_words, n_tags):
        words = int(_padded_lengths(n_words[docs]).sum())
        tags = int(n_tags[docs].max())
        per_word = 2 * n_topics + 2**tags * (4 + 2 * n_topics // _BLOCK_WORDS) + 2 * 3**tags
        total += words * per_word
    return total


def _tokens_per_doc(doc: np.ndarray, n_docs: int) -> np.ndarray:
    """Count each document's tokens, and refuse indices that are unsorted or out of range."""
    doc = np.asarray(doc, np.int64)
    if doc.size and (np.any(np.diff(doc) < 0) or doc[0] < 0 or doc[-1] >= n_docs):
        raise ValueError(f"Document indices must be sorted, and from 0 to {n_docs - 1}.")
    return np.bincount(doc, minlength=n_docs)


def _padded_lengths(n_words: np.ndarray) -> np.ndarray:
    """Round lengths up to powers of two, so that merging pairs of words ends with one."""
    lengths = 2 ** np.ceil(np.log2(np.maximum(n_words, 1))).astype(np.int64)
    return np.maximum(lengths, min(_BLOCK_WORDS, lengths.max()))


def _batches(n_words: np.ndarray, n_tags: np.ndarray) -> list[np.ndarray]:
    """Group the tagged documents by similar numbers of tags. A batch has its longest first."""
    batches: list[np.ndarray] = []
    for count in np.unique(n_tags[n_tags > 0])[::-1]:
        docs = np.flatnonzero(n_tags == count)
        if batches:
            batch_tags = int(n_tags[batches[-1]].max())
            products = int(n_words[docs].sum()) * 3**batch_tags
            if batch_tags <= _MAX_TAGS_ALWAYS_MERGED or products <= _MAX_PADDED_PRODUCTS:
                docs = np.concatenate([batches.pop(), docs])
        batches.append(docs)
    return [docs[np.argsort(-n_words[docs], kind="stable")] for docs in batches]


def _padded_rows(
    table: Array, rows_per_doc: np.ndarray, doc: np.ndarray, position: np.ndarray, fill: int
) -> Array:
    """Gather the row at each `position` within each `doc`, or `fill` past that document's end."""
    first_row = np.cumsum(rows_per_doc) - rows_per_doc
    index = np.where(position < rows_per_doc[doc], first_row[doc] + position, len(table))
    return jnp.take(table, index, axis=0, mode="fill", fill_value=fill)


def _batch_log_likelihood(
    q: Array, g: Array, n_words: np.ndarray, n_tags: np.ndarray, docs: np.ndarray
) -> Array:
    """Compute the tags' log likelihood for the documents of one batch.

    In the einsums, a is a set of tags, m a tag, d a document, k a topic, b a block of words and n
    a word in its block.
    """
    batch_tags = int(n_tags[docs].max())
    lengths = _padded_lengths(n_words[docs])
    block_words = min(_BLOCK_WORDS, int(lengths.min()))
    word_doc = np.repeat(np.arange(len(docs)), lengths)  # Documents are numbered within the batch.
    position = np.arange(len(word_doc)) - (np.cumsum(lengths) - lengths)[word_doc]
    block_doc = word_doc[::block_words]

    # Padding changes nothing: a word with q = 0 takes no tag, and a tag with g = 1 is certain.
    q = _padded_rows(q, n_words, docs[word_doc], position, 0).reshape(-1, block_words, q.shape[1])
    g = _padded_rows(g, n_tags, docs[:, None], np.arange(batch_tags), 1)
    true_lengths = n_words[docs, None].astype(q.dtype)

    # Rescale each tag so that no mu exceeds 1. Topics are weighted by their shares of the document,
    # so that one which the document lacks cannot set the scale.
    tiny = float(jnp.finfo(g.dtype).tiny)
    log_g = jnp.log(g + tiny)
    topic_share = jax.ops.segment_sum(q.sum(1), block_doc, len(docs)) / true_lengths
    log_share_per_tag = jnp.log(topic_share + tiny**0.75)[:, None] / batch_tags
    log_scale = jax.lax.stop_gradient((log_g + log_share_per_tag).max(-1))
    log_g = log_g - (log_scale + np.log(true_lengths))[..., None]

    # mu has a row for each set of tags and a column for each word.
    set_has_tag = (np.arange(1, 2**batch_tags)[:, None] >> np.arange(batch_tags)) & 1
    products = jnp.exp(jnp.einsum("am,dmk->dak", set_has_tag.astype(g.dtype), log_g))
    if len(block_doc) > len(docs):
        products = products[block_doc]
    mu = jnp.einsum("bak,bnk->abn", products, q).reshape(2**batch_tags - 1, -1)
    mu = jnp.pad(mu, ((1, 0), (0, 0)), constant_values=1)  # The empty set has the weight 1.
    return jnp.log(_convolve_documents(mu, lengths) + tiny) + log_scale.sum(-1)


def _convolve_documents(mu: Array, lengths: np.ndarray) -> Array:
    """Convolve each document's columns of mu, and read the result at the set of all tags.

    Each round merges neighboring columns in pairs, until a document has only one left.
    """
    finished = []
    while True:
        n_done = int((lengths == 1).sum())  # These are the shortest documents, which come last.
        if n_done:
            finished.append(mu[-1, -n_done:])
            mu = mu[:, :-n_done]
            lengths = lengths[:-n_done]
        if not lengths.size:
            return jnp.concatenate(finished[::-1])
        pairs = mu.reshape(len(mu), -1, 2)
        mu = _convolve(pairs[..., 0], pairs[..., 1])
        lengths = lengths // 2


def _convolve(x: Array, y: Array) -> Array:
    """For each set C, sum x[A] * y[B] over the ways to split C into A and B."""
    n_sets = len(x)
    whole, part = _sets_and_subsets(n_sets)
    other_part = whole ^ part
    if n_sets <= _MAX_DENSE_SUBSETS:
        is_split = np.zeros((n_sets, n_sets**2), x.dtype)
        is_split[whole, part * n_sets + other_part] = 1
        return jnp.matmul(is_split, (x[:, None] * y).reshape(n_sets**2, -1))

    @jax.checkpoint  # The gradient recomputes the 3 ** tags products instead of keeping them.
    def sparse(x: Array, y: Array) -> Array:
        terms = x[part] * y[other_part]
        return jax.ops.segment_sum(terms, whole, n_sets, indices_are_sorted=True)

    return sparse(x, y)


@functools.cache
def _sets_and_subsets(n_sets: int) -> tuple[np.ndarray, ...]:
    """List every pair of a set and one of its subsets, as two arrays."""
    sets = np.arange(n_sets)
    return np.nonzero((sets[:, None] & sets) == sets)
