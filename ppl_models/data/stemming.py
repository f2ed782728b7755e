"""Stemming, by which "tax", "taxes" and "taxed" count as one word.

A stem such as "economi" is hard to read, so a vocabulary holds each stem's commonest word in its
place. Stemming that word gives the stem back. A fit therefore needs only the language and its
vocabulary to stem new texts, and no table of words.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import Stemmer

from ppl_models.data.tokens import Tokens
from ppl_models.data.validation import without_surrogates
from ppl_models.errors import Argument, InputError

# Each word of a phrase, such as "tax_cuts" or "New York", is stemmed by itself.
_WORD_OF_PHRASE = re.compile(r"[^_ ]+")


def checked_language(stem: object) -> str | None:
    """The option `stem`, which is one of Snowball's languages or None."""
    if stem is None:
        return None
    languages = Stemmer.algorithms()
    if not isinstance(stem, str) or stem.lower() not in languages:
        raise InputError(
            Argument("stem"),
            f" must be a language, not {stem!r:.60}. The languages are {', '.join(languages)}.",
        )
    return stem.lower()


class Stems(dict[object, str]):
    """A dictionary from words to their stems, which works out each stem when first asked for it.

    Make one for each task, because a stemmer must not be shared between threads.
    """

    def __init__(self, language: str) -> None:
        super().__init__()
        # This dictionary takes the place of the stemmer's own cache.
        self._stemmer = Stemmer.Stemmer(checked_language(language), maxCacheSize=0)

    def __missing__(self, word: object) -> str:
        self[word] = _WORD_OF_PHRASE.sub(self._stem_of_match, without_surrogates(str(word)))
        return self[word]

    def _stem_of_match(self, word: re.Match[str]) -> str:
        return self._stemmer.stemWord(word[0]) or word[0]


def commonest_forms(tokens: Tokens, words: Sequence[str | None], language: str) -> list[str | None]:
    """For each word, the commonest of the words that have its stem. None stays None.

    Of equally common words the shortest is taken, and then the first in alphabetical order.
    """
    uses: Counter[str] = Counter()
    for word, n_uses in zip(words, np.bincount(tokens.id).tolist(), strict=True):
        if word is not None:
            uses[word] += n_uses
    stems = Stems(language)
    commonest: dict[str, str] = {}
    for word in sorted(uses, key=lambda word: (-uses[word], len(word), word)):
        commonest.setdefault(stems[word], word)
    return [None if word is None else commonest[stems[word]] for word in words]


def listed_forms(words: Sequence[str], vocabulary: Sequence[str], language: str) -> list[str]:
    """For each word, the entry of a given vocabulary that has its stem, or else the word itself."""
    stems = Stems(language)
    entries: dict[str, str] = {}
    for entry in vocabulary:
        earlier = entries.setdefault(stems[entry], entry)
        if earlier != entry:
            raise InputError(
                Argument("vocabulary"),
                f" has {earlier!r} and {entry!r}, which ",
                Argument("stem"),
                " makes one word. List only one of them.",
            )
    return [entries.get(stems[word], word) for word in words]
