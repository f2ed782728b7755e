"""The part of a document that is most about a topic, to be quoted as evidence for that topic.

An excerpt is a run of whole sentences. Of all the runs that are short enough, it is the one whose
distinct words tell most of the topic: they are likely in it, and unlikely in the other topics.
"""

import bisect
import itertools

import numpy as np
from scipy import sparse

from ppl_models.data.corpus import Corpus
from ppl_models.data.matching import match
from ppl_models.data.sentences import split_sentences
from ppl_models.data.tokenizing import Tokenizing

# An excerpt is at most this long, without the ellipses that mark where its document goes on.
EXCERPT_CHARACTERS = 400

# A document whose text is not known is shown as this many of its words.
WORDS_IN_PLACE_OF_TEXT = 30

# So many documents are unpacked and tokenized at a time.
_BATCH_DOCUMENTS = 200


def excerpts(corpus: Corpus, top: np.ndarray, topic_word: np.ndarray) -> list[str]:
    """An excerpt about topic k from the document at each row in `top[k]`, topic by topic."""
    rows = top.ravel()
    if corpus.packed_texts is None:
        return [commonest_words(corpus, row) for row in rows.tolist()]
    topic_of = np.repeat(np.arange(top.shape[0]), top.shape[1])
    word_totals = np.maximum(topic_word.sum(0), np.finfo(topic_word.dtype).tiny)

    # A document may be listed for several topics, and is still tokenized only once.
    quoted = [""] * len(rows)
    distinct_rows = np.unique(rows)
    for first in range(0, len(distinct_rows), _BATCH_DOCUMENTS):
        batch = distinct_rows[first : first + _BATCH_DOCUMENTS]
        texts = corpus.packed_texts.take(batch).unpacked()
        documents = dict(zip(batch.tolist(), _documents(texts, corpus), strict=True))
        for place in np.flatnonzero(np.isin(rows, batch)).tolist():
            document = documents[rows[place]]
            p_word = topic_word[topic_of[place], document.word_ids]
            exclusivity = p_word / word_totals[document.word_ids]
            # The root lets several of a topic's words count for more than its one likeliest word.
            quoted[place] = document.best_excerpt(np.sqrt(p_word) * exclusivity)
    return quoted


def commonest_words(corpus: Corpus, row: int) -> str:
    """What stands for a document's text in a corpus that was built from tokens or counts."""
    # Slicing the matrix's own arrays is many times faster than asking it for a row.
    counts = corpus.counts
    entries = slice(counts.indptr[row], counts.indptr[row + 1])
    order = np.argsort(-counts.data[entries], kind="stable")[:WORDS_IN_PLACE_OF_TEXT]
    return " ".join(corpus.vocabulary[v] for v in counts.indices[entries][order].tolist())


class _Document:
    """A text's sentences, and the words in each run of them that could be an excerpt."""

    def __init__(self, sentences: list[str], counts: sparse.csr_matrix) -> None:
        self._sentences = sentences
        self.word_ids = np.unique(counts.indices)

        # A run begins at each sentence, and takes as many sentences as fit, but at least one.
        offsets = [0, *itertools.accumulate(map(len, sentences))]
        self._run_ends = [
            max(bisect.bisect_right(offsets, offset + EXCERPT_CHARACTERS) - 1, start + 1)
            for start, offset in enumerate(offsets[:-1])
        ]
        runs = [np.arange(start, end) for start, end in enumerate(self._run_ends)]
        run_starts = [0, *itertools.accumulate(map(len, runs))]
        membership = sparse.csr_matrix((np.ones(run_starts[-1]), np.concatenate(runs), run_starts))
        self._run_has_word = membership @ counts[:, self.word_ids] > 0

    def best_excerpt(self, weights: np.ndarray) -> str:
        """The first of the runs whose words weigh most. `weights` has one for each `word_ids`."""
        start = int(np.argmax(self._run_has_word @ weights))
        end = self._run_ends[start]
        text = "".join(self._sentences[start:end]).strip()
        before = "… " if start > 0 else ""
        goes_on = end < len(self._sentences) or len(text) > EXCERPT_CHARACTERS
        return before + text[:EXCERPT_CHARACTERS] + (" …" if goes_on else "")


def _documents(texts: list[str], corpus: Corpus) -> list[_Document]:
    """Split some of a corpus's texts into sentences, and those into the corpus's words."""
    by_text = [_sentences(text) for text in texts]
    counts = match(
        list(itertools.chain.from_iterable(by_text)),
        vocabulary=corpus.vocabulary,
        tag_vocabulary=(),
        tokenizing=_rules_for_sentences(corpus.tokenizing),
    ).counts
    edges = itertools.pairwise([0, *itertools.accumulate(map(len, by_text))])
    return [
        _Document(sentences, counts[start:end])
        for sentences, (start, end) in zip(by_text, edges, strict=True)
    ]


def _sentences(text: str) -> list[str]:
    """The sentences of a text, or its parts of long ones, with single spaces for white space."""

    def is_too_long(piece: str) -> bool:
        return len(piece) > EXCERPT_CHARACTERS and len(_on_one_line(piece)) > EXCERPT_CHARACTERS

    return [_on_one_line(piece) for piece in split_sentences(text.strip(), is_too_long)] or [""]


def _on_one_line(piece: str) -> str:
    return " ".join(piece.split()) + (" " if piece[-1:].isspace() else "")


def _rules_for_sentences(rules: Tokenizing | None) -> Tokenizing | None:
    """The rules by which to find the words in the sentences of a kept text."""
    if rules is None:
        return None
    rules = rules.for_readable_texts()  # That is the form in which the texts were kept.
    if rules.custom and rules.tokenizer is None:
        # A loaded fit lacks the user's tokenizer. Looking for its known words does well enough.
        return None
    return rules
