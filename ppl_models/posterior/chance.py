"""Whether the words of a small corpus go together any more than they would if they were shuffled.

Even shuffled words fall into some pattern. In a small corpus every chain may find the same one, so
that topics recur and yet mean nothing. Only a comparison with chance can show that.
"""

import numpy as np
from scipy import sparse

from ppl_models.data.corpus import Corpus
from ppl_models.posterior.posterior import Posterior

# In a smaller corpus the test would miss real topics. In a larger one, chance topics do not recur.
MIN_TOKENS = 1000
MAX_TOKENS = 20_000

N_SHUFFLES = 20
MIN_STANDARD_DEVIATIONS = 3  # by which the corpus must exceed its shuffles


def explains_topics(posterior: Posterior) -> bool:
    """Whether the fit had only words to go by, and those are no more grouped than shuffled ones."""
    if posterior.by_topic is not None:
        return bool(posterior.by_topic.get("by_chance", False))
    corpus = posterior.corpus
    if corpus is None or not MIN_TOKENS <= corpus.lengths.sum() <= MAX_TOKENS:
        return False
    has_tags = "topic_tag" in posterior.means and len(corpus.tag_tokens.id) > 0
    if has_tags or posterior.design is not None or posterior.axis != "topic":
        return False
    return looks_shuffled(corpus)


def looks_shuffled(corpus: Corpus) -> bool:
    """A permutation test, which deals the same tokens out to documents of the same lengths."""
    doc, word = corpus.word_tokens
    recurs = np.bincount(word)[word] > 1  # A word that is used once would only add noise.
    if not recurs.any():
        return True
    doc, word = doc[recurs], np.unique(word[recurs], return_inverse=True)[1]
    rng = np.random.default_rng(0)
    by_chance = [_association(doc, rng.permutation(word)) for _ in range(N_SHUFFLES)]
    limit = np.mean(by_chance) + MIN_STANDARD_DEVIATIONS * np.std(by_chance, ddof=1)
    return bool(_association(doc, word) <= limit)


def _association(doc: np.ndarray, word: np.ndarray) -> float:
    """The sum of the squares of how often each two words meet, scaled for their frequencies.

    Adding the mean to each total keeps rare words and short documents from swamping that sum.
    """
    doc_total, word_total = np.bincount(doc), np.bincount(word)
    scale = (doc_total + doc_total.mean())[doc] * (word_total + word_total.mean())[word]
    counts = sparse.csr_array((1 / np.sqrt(scale), (doc, word)))
    # The two products have the same sum of squares, so take the smaller.
    meetings = counts @ counts.T if len(doc_total) < len(word_total) else counts.T @ counts
    # Short texts repeat words less than shuffled ones, so a word's meetings with itself are no use.
    with_itself = counts.power(2).sum(0)
    return float(np.square(meetings.data).sum() - np.square(with_itself).sum())
