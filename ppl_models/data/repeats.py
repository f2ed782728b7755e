"""Finding copied documents and boilerplate, both of which tend to take topics of their own.

Copies and runs of words are found by hashing: a vector of integers is multiplied by a fixed random
vector, so equal vectors get equal hashes and different ones almost never do. Shorter boilerplate,
such as "All rights reserved.", is known by being a whole sentence at the start or end of a text.
"""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_models.data.packed_texts import PackedTexts
from ppl_models.data.tokenizing import split_letters
from ppl_models.data.tokens import Tokens

# Boilerplate is a run of this many words that enough documents have, by number and by share.
_RUN_WORDS = 5
_MIN_DOCUMENTS = 5
_MIN_SHARE_OF_DOCUMENTS = 0.01
# Only this many tokens are searched, from the start, so that printing a corpus stays quick.
_MAX_TOKENS_SEARCHED = 2_000_000

# Boilerplate is also a first or last sentence that enough of the texts in a sample have.
_SAMPLED_TEXTS = 2000
_MIN_TEXTS_WITH_SENTENCE = 3
_MIN_SHARE_WITH_SENTENCE = 0.03
_MAX_SENTENCES_SHOWN = 3
_MAX_SENTENCE_CHARACTERS = 80
# Unlike in `sentences`, every line break is an end, since one stands between two joined columns.
# A full stop after fewer letters may be that of "Mr." or "U.S.".
_BETWEEN_SENTENCES = re.compile(r"\s*\n\s*|(?<=\w{3}[.!?])\s+|(?<=。)(?!$)")


class Boilerplate(NamedTuple):
    """A run of words, and the share of the searched documents that have it."""

    word_ids: np.ndarray
    share: float


def find_copies(counts: sparse.csr_matrix) -> np.ndarray:
    """Whether each document has words, and has exactly the word counts of an earlier one."""
    hashes = counts @ _hash_weights(counts.shape[1])
    _, first_with_each_hash = np.unique(hashes, return_index=True)
    is_copy = np.diff(counts.indptr) > 0
    is_copy[first_with_each_hash] = False
    return is_copy


def find_boilerplate(words: Tokens, is_copy: np.ndarray) -> Boilerplate | None:
    """The run of words that the most documents have, if enough have it. Copies do not count."""
    doc = words.doc[:_MAX_TOKENS_SEARCHED]
    ids = words.id[:_MAX_TOKENS_SEARCHED]
    in_original = ~is_copy[doc]
    doc, ids = doc[in_original], ids[in_original]
    if len(ids) < _RUN_WORDS:
        return None

    # A run counts if it lies within one document and does not begin by repeating a word.
    runs = np.lib.stride_tricks.sliding_window_view(ids, _RUN_WORDS)
    in_one_document = doc[: len(runs)] == doc[_RUN_WORDS - 1 :]
    starts = np.flatnonzero(in_one_document & (runs[:, 0] != runs[:, 1]))

    # A stable sort by hash brings equal runs together, and keeps them in order of document.
    hashes = runs[starts] @ _hash_weights(_RUN_WORDS)
    order = np.argsort(hashes, kind="stable")
    hashes, starts = hashes[order], starts[order]
    is_new_run = np.diff(hashes, prepend=hashes[:1] - 1) != 0
    is_new_document = np.diff(doc[starts], prepend=0) != 0
    run_number = is_new_run.cumsum() - 1
    documents_per_run = np.bincount(run_number, weights=is_new_run | is_new_document)

    n_docs = len(np.unique(doc))
    if documents_per_run.max(initial=0) < max(_MIN_DOCUMENTS, _MIN_SHARE_OF_DOCUMENTS * n_docs):
        return None
    start_of_commonest = starts[is_new_run][documents_per_run.argmax()]
    return Boilerplate(runs[start_of_commonest], documents_per_run.max() / n_docs)


def find_stock_sentences(texts: PackedTexts, vocabulary: Collection[str]) -> dict[str, float]:
    """The sentences with which many texts begin or end, and the share of the texts that have each.

    One that leaves no word in the vocabulary does no harm, and is not listed.
    """
    n_texts = len(texts.numbers)
    rows = np.arange(0, n_texts, 1 + n_texts // _SAMPLED_TEXTS)
    uses: Counter[str] = Counter()
    seen = set()
    for text in map(str.strip, texts.take(rows).unpacked()):
        first = _BETWEEN_SENTENCES.split(text[: 2 * _MAX_SENTENCE_CHARACTERS])[0]
        last = _BETWEEN_SENTENCES.split(text[-2 * _MAX_SENTENCE_CHARACTERS :])[-1]
        if first == text or text not in seen:  # A longer text that is repeated is a copy.
            uses.update(dict.fromkeys([first, last], 1))
        seen.add(text)
    least = max(_MIN_TEXTS_WITH_SENTENCE, _MIN_SHARE_WITH_SENTENCE * len(rows))
    common = [
        (sentence, n_uses / len(rows))
        for sentence, n_uses in uses.most_common()
        if n_uses >= least
        and len(sentence) <= _MAX_SENTENCE_CHARACTERS
        and any(word in vocabulary for word in split_letters(sentence))
    ]
    return dict(common[:_MAX_SENTENCES_SHOWN])


def _hash_weights(n: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**62, size=n)
