"""Tokenizing all the texts of a corpus."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ppl_models.data import languages, stray_words
from ppl_models.data.counts import fixed_vocabulary
from ppl_models.data.packed_texts import PackedTexts, Packer
from ppl_models.data.phrases import Join, find_phrases
from ppl_models.data.stemming import Stems, commonest_forms, listed_forms
from ppl_models.data.tokenizing import Tokenizing, number_words
from ppl_models.data.tokens import Words, n_occurrences, renumber_by_name, sort_vocabulary
from ppl_models.data.validation import require_ordered
from ppl_models.errors import Argument, InputError, warn

# A sample is searched for stray words: the first texts, and then one at every stride.
_SAMPLE_FIRST_TEXTS = 200
_SAMPLE_STRIDE = 97
_SAMPLE_CHARACTERS_PER_TEXT = 2000


class TokenizedTexts(NamedTuple):
    """The parts of a corpus that come from its texts."""

    words: Words
    vocabulary: tuple[str, ...]
    rules: Tokenizing
    """The given rules, with the joins that the phrases or the vocabulary added."""
    texts: PackedTexts
    notes: tuple[str, ...]


def tokenize_texts(
    texts: object, rules: Tokenizing, vocabulary: object, phrases: object
) -> TokenizedTexts:
    """Split the texts into words, drop stop words, stem, and keep to any given vocabulary."""
    docs = require_ordered(texts, "texts")
    if not isinstance(phrases, bool):
        raise InputError(f"phrases must be True or False, not {phrases!r:.60}.")
    if phrases and vocabulary is not None:
        raise InputError(Argument("vocabulary"), " fixes the words. List the phrases in it.")

    phrase_joins: list[Join] = []
    if phrases:
        # Phrases are found in a pass of their own, so that the next pass treats these texts
        # exactly as new texts will be treated.
        docs = list(docs)
        phrase_joins = _phrases_in(docs, rules)
        rules = dataclasses.replace(rules, joins=(*rules.joins, *phrase_joins))
    fixed = None if vocabulary is None else fixed_vocabulary(vocabulary)
    if fixed:
        rules = rules.joining(fixed)
        _warn_if_unreachable(fixed, rules)

    keeper = _TextKeeper(rules)
    split = rules.for_readable_texts().splitter()
    all_tokens, all_words, _ = number_words(keeper.collect(docs), "texts", split)

    kept_words = rules.without_stop_words(all_words)
    n_forms = len(set(kept_words) - {None, ""})
    if rules.stem is not None:
        kept_words = commonest_forms(all_tokens, kept_words, rules.stem)
    tokens, words = sort_vocabulary(all_tokens, kept_words)
    in_vocabulary = tokens
    if fixed:
        entries = words if rules.stem is None else listed_forms(words, fixed, rules.stem)
        in_vocabulary = renumber_by_name(tokens, entries, fixed)
    tallies = {
        "tokens dropped as stop words": n_occurrences(all_tokens) - n_occurrences(tokens),
        "tokens outside the vocabulary": n_occurrences(tokens) - n_occurrences(in_vocabulary),
        "phrases joined": len({name for name, *_ in phrase_joins}.intersection(words)),
        "words merged with another of the same stem": n_forms - len(words),
    }
    stray_words.warn_of_stray_words(keeper.sample, rules)
    if not rules.custom and rules.language != "ja":
        languages.warn_if_unsegmented(all_words)
        languages.warn_if_stop_list_is_foreign(all_tokens, all_words, rules.stop_words)
    notes = tuple(f"{what}: {number:,}" for what, number in tallies.items() if number)
    return TokenizedTexts(in_vocabulary, fixed or words, rules, keeper.packer.finished(), notes)


def _phrases_in(texts: Iterable[object], rules: Tokenizing) -> list[Join]:
    tokens, words, _ = number_words(texts, "texts", rules.splitter())
    if not words:
        return []
    stems = None if rules.stem is None else Stems(rules.stem)
    return find_phrases(tokens, rules.without_stop_words(words), stems)


class _TextKeeper:
    """Keeps a compressed copy of each text, and a sample for the warnings, as the texts go by."""

    def __init__(self, rules: Tokenizing) -> None:
        self.rules = rules
        self.packer = Packer()
        self.sample: list[str] = []

    def collect(self, texts: Iterable[object]) -> Iterator[object]:
        """Pass the texts on in their readable form. They may come from a one-time iterator."""
        are_changed = self.rules.strip_html or self.rules.fix_text
        for row, given in enumerate(texts):
            if not isinstance(given, str):
                self.packer.add("")
                yield given  # `number_words` tells a missing text from a mistake.
                continue
            text = self.rules.readable(given) if are_changed else given
            if text and (row < _SAMPLE_FIRST_TEXTS or row % _SAMPLE_STRIDE == 0):
                self.sample.append(text[:_SAMPLE_CHARACTERS_PER_TEXT])
            self.packer.add(text.lstrip() if are_changed else text)
            yield text


def _warn_if_unreachable(vocabulary: tuple[str, ...], rules: Tokenizing) -> None:
    """Warn of words in a given vocabulary that these rules can never produce, such as "mp3"."""
    unreachable = [word for word in vocabulary if not rules.words_in(word)]
    if unreachable:
        warn(
            f"No text can give {unreachable[0]!r}, since digits and symbols are dropped "
            f"({len(unreachable):,} such words in the vocabulary). Pass ",
            Argument("digits=True"),
            " or your own ",
            Argument("tokenizer="),
            ".",
        )
