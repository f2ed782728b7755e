"""The option `keywords=`: checking it, and finding its words and their weights in a corpus."""

import difflib
from collections.abc import Iterable, Mapping

import numpy as np

from inference.topics.problem import Keywords as KeywordArrays
from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.data.keywords import word_id
from ppl_models.errors import Argument, InputError

# For each topic's name, its words. They may come with weights, as a mapping from word to weight.
Keywords = Mapping[str, tuple[str, ...] | Mapping[str, float]]

EXAMPLE = '{"baking": ["flour", "oven"]}'
MOST_WORDS_SHOWN = 10  # in a message


def checked(keywords: object, n_topics: int) -> Keywords:
    """Return the option in its plain form, or refuse it."""
    if not isinstance(keywords, Mapping) or not keywords:
        raise InputError(
            Argument("keywords"), f" must map topics' names to their words, such as {EXAMPLE}"
        )
    if len(keywords) > n_topics:
        raise InputError(
            f"there are keywords for {len(keywords)} topics, but the model has only {n_topics}; "
            f"ask for at least {len(keywords)} topics"
        )
    # A topic without a name is shown by its number.
    numbers = {str(k) for k in range(len(keywords), n_topics)}
    for name in keywords:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"a topic's name in keywords must be a text, not {name!r}")
        if name in numbers:
            raise InputError(f"the name {name!r} in keywords is also the number of another topic")
    return {str(name): checked_words(name, words) for name, words in keywords.items()}


def checked_words(name: object, given: object) -> tuple[str, ...] | dict[str, float]:
    """Return the words of one topic or class, with any weights, or refuse them."""
    if isinstance(given, str) and len(given.replace(",", " ").split()) > 1:
        raise InputError(f"give the keywords of {name!r} as a list, such as {EXAMPLE}")
    if isinstance(given, str):
        given = [given]
    words = list(given) if isinstance(given, Iterable) else []
    if not words or not all(isinstance(word, str) and word.strip() for word in words):
        raise InputError(f"the keywords of {name!r} must be one or more words, not {given!r}")
    if isinstance(given, Mapping):
        bounds = {"least": arguments.SMALLEST_PRIOR, "most": arguments.LARGEST_PRIOR}
        return {
            str(word): arguments.number(f"the weight of the keyword {word!r}", weight, **bounds)
            for word, weight in given.items()
        }
    # A set's order differs between processes, and would change a saved checkpoint's fingerprint.
    in_order = sorted(words) if isinstance(given, set | frozenset) else words
    return tuple(dict.fromkeys(map(str, in_order)))


def with_weights(keywords: Keywords, corpus: Corpus) -> dict[str, dict[str, float]]:
    """The keywords as the corpus spells them, each with its weight.

    A word that has no weight yet gets its count in the corpus. A tenth of that is too little to
    hold a topic in place.
    """
    arrays = as_arrays(keywords, corpus)
    names = list(keywords)
    weighted: dict[str, dict[str, float]] = {name: {} for name in names}
    for topic, word, weight in zip(*arrays, strict=True):
        weighted[names[topic]][corpus.vocabulary[word]] = float(weight)
    return weighted


def as_arrays(keywords: Keywords, corpus: Corpus) -> KeywordArrays:
    """The topic, word id and weight of every keyword. One that is not found is refused."""
    has_all_weights = all(isinstance(words, Mapping) for words in keywords.values())
    counts = np.zeros(0) if has_all_weights else np.asarray(corpus.counts.sum(0)).ravel()
    # Two keywords of a topic may be one word of the corpus, as "bake" and "baking" are by stems.
    weights: dict[tuple[int, int], float] = {}
    missing = []
    for topic, (name, words) in enumerate(keywords.items()):
        for word in words:
            v = word_id(word, corpus)
            weight = 0 if v is None else words[word] if isinstance(words, Mapping) else counts[v]
            if v is not None and weight > 0:
                weights[topic, v] = weight
            else:
                missing.append((name, word))
    if missing:
        raise InputError(_why_missing(missing, corpus))
    topic_ids, word_ids = np.array(list(weights)).T
    return KeywordArrays(topic_ids, word_ids, np.array(list(weights.values()), float))


def keyword_table(keywords: Keywords, corpus: Corpus, n_topics: int) -> np.ndarray:
    """What the keywords add to beta, as a table of topics by words."""
    topic, word, weight = as_arrays(keywords, corpus)
    table = np.zeros((n_topics, len(corpus.vocabulary)))
    table[topic, word] = weight
    return table


def _why_missing(missing: list[tuple[str, str]], corpus: Corpus) -> str:
    """The message for keywords that the corpus lacks, with words of it that are spelled alike."""
    counts = np.asarray(corpus.counts.sum(0)).ravel()
    used_words = [word for word, count in zip(corpus.vocabulary, counts, strict=True) if count]
    listed = []
    for name, word in missing[:MOST_WORDS_SHOWN]:
        alike = difflib.get_close_matches(word.lower(), used_words, n=2, cutoff=0.7)
        hint = f"; it has {' and '.join(map(repr, alike))}" if alike else ""
        listed.append(f"{word!r} (for {name!r}{hint})")
    if len(missing) > MOST_WORDS_SHOWN:
        listed.append(f"and {len(missing) - MOST_WORDS_SHOWN} more")
    return (
        f"the corpus lacks {'this keyword' if len(missing) == 1 else 'these keywords'}: "
        f"{', '.join(listed)}. A keyword must be one word of the corpus's vocabulary, which has no "
        "stop words and no words that were pruned. Replace each with such a word, or leave it out."
    )
