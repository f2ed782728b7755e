"""Splitting long documents into passages, and giving each passage an id and its metadata."""

import bisect
import html
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import regex

from ppl_models.data.cleaning import without_html
from ppl_models.data.labels import spelling_key
from ppl_models.data.sentences import split_sentences
from ppl_models.data.validation import is_integer, is_missing, require_ordered
from ppl_models.errors import Argument, InputError

DOCUMENT_COLUMN = "document"

# These are multiples of the size that was asked for. A passage is no shorter than the first, unless
# its whole document is. A sentence that is longer than the second may be cut.
_SHORTEST_PASSAGE = 0.5
_LONGEST_SENTENCE = 2

# Scripts that have no spaces between words, each with the characters in a typical word of it.
_CHARACTERS_PER_WORD = {
    regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]+"): 2,
    regex.compile(r"\p{Line_Break=Complex_Context}+"): 4,  # Thai, Lao, Khmer and Burmese
}


class Passages(NamedTuple):
    """The passages of some documents, in order. Every document has at least one."""

    texts: list[object]
    document: np.ndarray
    """The row of each passage's document."""

    @property
    def n_docs(self) -> int:
        return int(self.document[-1]) + 1 if self.texts else 0


def checked_size(passages: object) -> int | None:
    """The option `passages`, which is a number of words or None."""
    if passages is None:
        return None
    if not is_integer(passages) or passages < 1:
        raise InputError(
            Argument("passages"),
            f" must be the number of words in a passage, such as 200, not {passages!r:.60}.",
        )
    return int(passages)


def split_documents(texts: Iterable[object], size: int, is_html: bool) -> Passages:
    """Split each text into passages of about `size` words."""
    all_passages: list[object] = []
    document: list[int] = []
    for row, text in enumerate(require_ordered(texts, "texts")):
        if is_missing(text):
            passages = [""]
        elif not isinstance(text, str):
            raise InputError(
                f"texts[{row}] is {type(text).__name__}, not a string. Only raw texts can be "
                "split into passages."
            )
        elif is_html:
            # A cut must not fall inside a tag or a script, so those go first. What is left is
            # escaped, since it will be read as HTML once more when it is tokenized.
            passages = [html.escape(part) for part in split_text(without_html(text), size)]
        else:
            passages = split_text(text, size)
        all_passages += passages
        document += [row] * len(passages)
    return Passages(all_passages, np.array(document, np.int64))


def split_text(text: str, size: int) -> list[str]:
    """Split one text at the ends of sentences into passages of about `size` words.

    The passages are made about equally long, so that the last is not a small remainder. Joined,
    they are the text.
    """
    shortest = _SHORTEST_PASSAGE * size
    if count_words(text) < size + shortest:
        return [text]
    sentences = split_sentences(text, lambda piece: count_words(piece) > _LONGEST_SENTENCE * size)
    words_before = [0, *itertools.accumulate(map(count_words, sentences))]
    total = words_before[-1]
    last_cut = bisect.bisect_right(words_before, total - shortest) - 1

    passages: list[str] = []
    start = 0
    while True:
        words_left = total - words_before[start]
        passages_left = round(words_left / size)
        first_cut = bisect.bisect_left(words_before, words_before[start] + shortest)
        if passages_left < 2 or first_cut > last_cut:
            return [*passages, "".join(sentences[start:])]
        ideal_end = words_before[start] + words_left / passages_left
        end = min(max(_nearest(words_before, ideal_end), first_cut), last_cut)
        passages.append("".join(sentences[start:end]))
        start = end


def _nearest(ascending: list[int], target: float) -> int:
    """The position of the number that is nearest to a target, which lies within their range."""
    above = bisect.bisect_left(ascending, target)
    below = above - 1
    return below if target - ascending[below] < ascending[above] - target else above


def count_words(text: str) -> int:
    """The words of a text as a reader would count them, with stop words and numbers.

    In a script without spaces, their number is estimated from the characters.
    """
    n_words = len(text.split())
    if not text.isascii():
        for script, word_length in _CHARACTERS_PER_WORD.items():
            n_words += sum(map(len, script.findall(text))) // word_length
    return n_words


def document_names(ids: pd.Index) -> pd.Index:
    """The documents' ids. One that is empty or repeated gets its row added, to tell them apart."""
    is_unclear = ids.duplicated(keep=False) | ids.isna() | ids.isin([""])
    if not is_unclear.any():
        return ids
    names = list(ids)
    for row in np.flatnonzero(is_unclear).tolist():
        given = "" if is_missing(names[row]) else names[row]
        names[row] = f"{given} (row {row})".lstrip()
    return pd.Index(names, dtype=object, tupleize_cols=False)


def passage_ids(documents: pd.Index) -> pd.Index:
    """An id for each passage, such as "speech#3", given the name of each one's document."""
    seen: Counter[str] = Counter()
    ids = []
    for name in map(str, documents):
        seen[name] += 1
        ids.append(f"{name}#{seen[name]}")
    return pd.Index(ids)


def free_column_name(columns: Iterable[object]) -> str:
    """The name for the column of documents: "document", or "document_2" if that is taken."""
    taken = set(map(spelling_key, columns))
    numbered = (f"{DOCUMENT_COLUMN}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([DOCUMENT_COLUMN], numbered) if name not in taken)
