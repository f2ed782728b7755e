"""The sample on which a chain searches a large corpus, so that the search's cost stops growing.

Every token has the same chance to be in it. Keeping so many words of each document would not do:
long documents would count for less than they do in the posterior, and other modes would be found.
"""

from typing import NamedTuple

import numpy as np

from inference.backend.compiling import bucket
from inference.topics.problem import Topics

MAX_TOKENS = 1_500_000

# Documents are shortened to this many words, which still show their topics. If that is not enough,
# whole documents are left out.
WORDS_PER_DOCUMENT = 100

UNLIKELY = np.float32(1e-6)  # A document that was not taken serves only to fill a sample up.


class Sample(NamedTuple):
    """Some of a corpus's tokens."""

    tokens: np.ndarray  # their places in the corpus
    problem: Topics  # with those tokens alone, and the documents numbered anew


def is_needed(problem: Topics) -> bool:
    """Whether a corpus has more tokens than a search sweeps."""
    return len(problem.words[0]) > MAX_TOKENS


def sampled(problem: Topics, rng: np.random.Generator) -> Sample:
    """Draw exactly `MAX_TOKENS` of the tokens."""
    doc, word = problem.words
    lengths = np.bincount(doc)
    share = MAX_TOKENS / len(doc)
    # A document keeps at least the corpus's share of its words, and the more it keeps, the smaller
    # its chance to be taken. So a very long one is always taken, and cannot tip the sample.
    share_of_words = np.clip(WORDS_PER_DOCUMENT / np.maximum(lengths, 1), share, 1)
    is_taken = rng.random(len(lengths)) < share / share_of_words
    chance = (is_taken * share_of_words).astype(np.float32)
    # Each token gets a random rank in proportion to its chance, and the lowest ranks are kept. That
    # gives every sample one size, and so one compiled sweep.
    ranks = rng.random(len(doc), np.float32) / np.maximum(chance, UNLIKELY)[doc]
    tokens = np.sort(np.argpartition(ranks, MAX_TOKENS - 1)[:MAX_TOKENS])

    kept_docs, new_doc = np.unique(doc[tokens], return_inverse=True)
    # Empty documents are added, so that the samples of different chains share compiled code.
    smaller = problem._replace(words=(new_doc, word[tokens]), n_docs=bucket(len(kept_docs)))
    return Sample(tokens, smaller)


def extended(
    sample: Sample, z: np.ndarray, problem: Topics, rng: np.random.Generator
) -> np.ndarray:
    """Give every token of the corpus a topic, from the topics `z` of the sample's tokens.

    A token that was left out copies a random use of its word in the sample. So the topics keep
    their word probabilities, and the first sweeps of the warmup fit the documents to them.
    """
    word = problem.words[1]
    sampled_word = word[sample.tokens]
    z_by_word = z[np.argsort(sampled_word, kind="stable")]
    n_uses = np.bincount(sampled_word, minlength=problem.n_words)
    first_use = n_uses.cumsum() - n_uses
    # A word that the sample lacks copies any token at all.
    first_use[n_uses == 0] = 0
    n_uses[n_uses == 0] = len(z)

    whole = np.empty(len(word), np.uint32)
    for start in range(0, len(word), MAX_TOKENS):  # in parts, to keep temporary arrays small
        part = slice(start, start + MAX_TOKENS)
        whole[part] = z_by_word[first_use[word[part]] + rng.integers(n_uses[word[part]])]
    whole[sample.tokens] = z
    return whole
