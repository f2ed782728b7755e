"""From raw texts and the options for them to words, and what is kept of the texts."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ppl_models.data import japanese, prose
from ppl_models.data.counts import fixed_vocabulary
from ppl_models.data.phrases import collocations
from ppl_models.data.tokenizing import Tokenizing, number_words
from ppl_models.data.tokens import Words, rename, sort_names, total
from ppl_models.data.validation import encodable, ordered
from ppl_models.errors import Argument, InputError, warn

OPENING, SAMPLED = 200, 2000  # characters


class Tokenized(NamedTuple):
    words: Words
    vocabulary: tuple[str, ...]
    rules: Tokenizing
    openings: np.ndarray
    notes: tuple[str, ...]


def tokenized(texts: object, rules: Tokenizing, vocabulary: object, phrases: object) -> Tokenized:
    docs, openings, sample = ordered(texts, "texts"), list[str](), list[str]()
    if not isinstance(phrases, bool):
        raise InputError(f"phrases must be True or False, not {phrases!r:.60}.")
    if phrases and vocabulary is not None:
        raise InputError(Argument("vocabulary"), " fixes the words. List the phrases in it.")
    if phrases:  # found in a first pass, so that the second is just what new texts will get
        found, names, _ = number_words(docs := list(docs), "texts", rules.splitter())
        joins = collocations(found, rules.without_stop_words(names)) if names else []
        rules = dataclasses.replace(rules, joins=(*rules.joins, *joins))
    fixed = None if vocabulary is None else fixed_vocabulary(vocabulary)
    if fixed:
        rules = rules.joining(fixed)
        _warn_if_unreachable(fixed, rules)
    found, names, _ = number_words(
        _noting(docs, openings, sample, rules), "texts", rules.splitter()
    )
    prose.warn_if_not_prose(sample, html_is_meant=rules.strip_html or rules.custom)
    if not rules.custom and rules.language != "ja":
        japanese.warn_if_unsegmented(names)
    kept, seen = sort_names(found, rules.without_stop_words(names))
    words = rename(kept, seen, fixed) if fixed else kept
    tallies = {
        "tokens dropped as stop words": total(found) - total(kept),
        "tokens outside the vocabulary": total(kept) - total(words),
        "phrases joined": phrases and len({name for name, *_ in joins} & set(seen)),
    }
    notes = tuple(f"{what}: {number:,}" for what, number in tallies.items() if number)
    return Tokenized(words, fixed or seen, rules, np.array(openings, object), notes)


def _warn_if_unreachable(vocabulary: tuple[str, ...], rules: Tokenizing) -> None:
    if lost := [word for word in vocabulary if not rules.words_in(word)]:
        warn(
            f"No text can give {lost[0]!r}, since digits and symbols are dropped ({len(lost):,} "
            "such words in the vocabulary). Pass ",
            Argument("digits=True"),
            " or your own ",
            Argument("tokenizer="),
            ".",
        )


def _noting(
    texts: Iterable[object], openings: list[str], sample: list[str], rules: Tokenizing
) -> Iterator[object]:
    """Pass the texts on, which may come only once, and note how each begins."""
    for row, text in enumerate(texts):
        shown = text if isinstance(text, str) else ""
        if shown and (row < 200 or row % 97 == 0):
            sample.append(shown[:SAMPLED])
        shown = prose.without_html(shown).lstrip() if rules.strip_html else shown
        opening = encodable(" ".join(shown[: 2 * OPENING].split()))
        openings.append(opening if len(opening) <= OPENING else opening[: OPENING - 1] + "…")
        yield text
