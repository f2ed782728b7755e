"""Phrases, which are runs of words that count as one word: finding them, and joining them."""

from collections.abc import Iterable, Sequence

import numpy as np

from ppl_models.data.stemming import Stems
from ppl_models.data.tokens import Tokens

# Two neighbors are a phrase if they reach both of these thresholds.
_MIN_OCCURRENCES = 5
_MIN_NPMI = 0.5

# A join is the name of a phrase followed by its words, as in ("green_tea", "green", "tea").
Join = tuple[str, ...]


def find_phrases(
    tokens: Tokens, words: Sequence[str | None], stems: Stems | None = None
) -> list[Join]:
    """The pairs of words that are neighbors far more often than by chance, best first.

    `words` has the word for each id, or None for a stop word, which is never part of a phrase.
    The score is the normalized pointwise mutual information, log(p(a) p(b)) / log p(a, b) - 1.
    With `stems`, the pairs are those of stems, and each is spelled as its commonest pair of words.
    """
    word_ids = tokens.id.astype(np.int64)
    ids = word_ids if stems is None else _stem_ids(words, stems)[word_ids]
    left, right = ids[:-1], ids[1:]
    is_kept = np.array([word is not None for word in words])
    in_same_document = np.diff(tokens.doc) == 0
    is_candidate = in_same_document & is_kept[left] & is_kept[right] & (left != right)

    # Each pair is written as one integer, so that np.unique can count the pairs.
    pairs, counts = np.unique((left * len(words) + right)[is_candidate], return_counts=True)
    is_frequent = counts >= _MIN_OCCURRENCES
    first, second = np.divmod(pairs[is_frequent], len(words))

    p_word = np.bincount(ids) / max(len(ids), 1)
    p_pair = counts[is_frequent] / len(ids)
    npmi = np.log(p_word[first] * p_word[second]) / np.log(p_pair) - 1

    if stems is not None:
        word_pairs = (word_ids[:-1] * len(words) + word_ids[1:])[is_candidate]
        spellings = _commonest_spellings(word_pairs, _stem_ids(words, stems))
        first, second = np.divmod(spellings[is_frequent], len(words))

    joins: list[Join] = []
    for i in np.argsort(-npmi, kind="stable"):
        if npmi[i] >= _MIN_NPMI:
            pair = str(words[first[i]]), str(words[second[i]])
            joins.append(("_".join(pair), *pair))
    return joins


def _stem_ids(words: Sequence[str | None], stems: Stems) -> np.ndarray:
    """For each word, the id of the first word that has its stem. A stop word keeps its own id."""
    first_with_stem: dict[str, int] = {}
    ids = np.arange(len(words), dtype=np.int64)
    for i, word in enumerate(words):
        if word is not None:
            ids[i] = first_with_stem.setdefault(stems[word], i)
    return ids


def _commonest_spellings(word_pairs: np.ndarray, stem_ids: np.ndarray) -> np.ndarray:
    """The commonest pair of words for each pair of stems, in the order of the pairs of stems."""
    spellings, counts = np.unique(word_pairs, return_counts=True)
    commonest_first = spellings[np.argsort(-counts, kind="stable")]
    first, second = np.divmod(commonest_first, len(stem_ids))
    stem_pairs = stem_ids[first] * len(stem_ids) + stem_ids[second]
    _, first_with_each = np.unique(stem_pairs, return_index=True)
    return commonest_first[first_with_each]


class PhraseJoiner:
    """Puts the name of each phrase in place of its words. Of two that overlap, the earlier wins.

    "Earlier" refers to the order of the joins, and then to the place in the text. If `stem` names
    a language, any words with the right stems make the phrase.
    """

    def __init__(self, joins: Iterable[Join], stem: str | None = None) -> None:
        stems = None if stem is None else Stems(stem)
        # Each run of words maps to its rank, its length and its name.
        self._phrases: dict[tuple[str, ...], tuple[int, int, str]] = {}
        for name, *run in joins:
            self._phrases.setdefault(_stemmed(run, stems), (len(self._phrases), len(run), name))
        self._first_words = {run[0] for run in self._phrases}
        self._lengths = {len(run) for run in self._phrases}

    def join(self, given: Iterable[str], stems: Stems | None = None) -> list[str]:
        """The words of one document, with its phrases joined. A joiner of stems needs `stems`."""
        words = tuple(given)
        joined: list[str | None] = list(words)
        taken: set[int] = set()
        for _, length, name, start in sorted(self._occurrences(_stemmed(words, stems))):
            span = range(start, start + length)
            if taken.isdisjoint(span):
                taken.update(span)
                joined[start : start + length] = [name] + [None] * (length - 1)
        return [word for word in joined if word is not None]

    def _occurrences(self, words: tuple[str, ...]) -> list[tuple[int, int, str, int]]:
        """The rank, length, name and position of every phrase in a document."""
        first_words = self._first_words
        starts = [i for i, word in enumerate(words) if word in first_words]
        found = []
        for start in starts:
            for length in self._lengths:
                phrase = self._phrases.get(words[start : start + length])
                if phrase is not None:
                    found.append((*phrase, start))
        return found


def _stemmed(words: Iterable[str], stems: Stems | None) -> tuple[str, ...]:
    return tuple(words if stems is None else map(stems.__getitem__, words))
