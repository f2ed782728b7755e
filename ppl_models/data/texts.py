"""Tokenizing all the texts of a corpus, and warning when the words are probably not as meant."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from ppl_models.data.counts import fixed_vocabulary
from ppl_models.data.packed_texts import PackedTexts, Packer
from ppl_models.data.phrases import Join, find_phrases
from ppl_models.data.stemming import Stems, commonest_forms, listed_forms
from ppl_models.data.tokenizing import Tokenizing, number_words, without_html
from ppl_models.data.tokens import Words, n_occurrences, renumber_by_name, sort_vocabulary
from ppl_models.data.validation import require_ordered
from ppl_models.errors import Argument, InputError, warn

# A sample is searched for HTML and printed bytes: the first texts, and then one at every stride.
_SAMPLE_FIRST_TEXTS = 200
_SAMPLE_STRIDE = 97
_SAMPLE_CHARACTERS_PER_TEXT = 2000
# There is a warning if more than one sampled text in this many has either.
_WARN_AT_ONE_IN = 10

_HTML = re.compile(r"</[a-zA-Z]\w*>|<(?:br|p|div|img|a href)\b[^<>]*>|&(?:nbsp|amp|quot|#\w+);")
# This matches b'...', also where the sample has cut off its end, and escapes such as \xc3\xa9.
_PRINTED_BYTES = re.compile(r"""^b(['"])(?s:.*\1$|.{1990})|(?:\\x[89a-f][0-9a-f]){2}""")

_JAPANESE_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
# A Japanese phrase has a particle between two words, a polite ending, or eight characters in a row.
_JAPANESE_PHRASE = regex.compile(
    r"[\p{Han}\p{Katakana}ー](?:[がをはにのでともへ]\p{Han}|[がをはにのでともへ]\p{Katakana}"
    r"|[がをは]\p{Hiragana}{2})|.(?:です|ます|ました|でした)|[\p{Han}\p{Hiragana}]{8}"
)
# Thai, Lao, Khmer, Burmese and related scripts have no spaces, and hardly a word this long.
_UNSPACED_SCRIPT = regex.compile(r"\p{Line_Break=Complex_Context}")
_UNSPACED_PHRASE_CHARACTERS = 16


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

    keeper = _TextKeeper(rules.strip_html)
    all_tokens, all_words, _ = number_words(keeper.collect(docs), "texts", rules.splitter())
    if not rules.strip_html and not rules.custom:
        _warn_if_html(keeper.sample)
    _warn_if_printed_bytes(keeper.sample)
    if not rules.custom and rules.language != "ja":
        _warn_if_unsegmented(all_words)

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

    def __init__(self, strip_html: bool) -> None:
        self.strip_html = strip_html
        self.packer = Packer()
        self.sample: list[str] = []

    def collect(self, texts: Iterable[object]) -> Iterator[object]:
        """Pass the texts on unchanged. They may come from an iterator that can be read once."""
        for row, given in enumerate(texts):
            text = given if isinstance(given, str) else ""
            if text and (row < _SAMPLE_FIRST_TEXTS or row % _SAMPLE_STRIDE == 0):
                self.sample.append(text[:_SAMPLE_CHARACTERS_PER_TEXT])
            if self.strip_html:
                text = without_html(text).lstrip()
            self.packer.add(text)
            yield given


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


def _warn_if_html(sample: Sequence[str]) -> None:
    if example := _example_if_common(_HTML, sample):
        warn(
            f"Texts have {example!r} and the like. They seem to be HTML, whose tags become words. "
            "Pass ",
            Argument("strip_html=True"),
            ".",
        )


def _warn_if_printed_bytes(sample: Sequence[str]) -> None:
    if example := _example_if_common(_PRINTED_BYTES, sample):
        warn(
            f"Texts have {example!r} and the like. They seem to be bytes as Python prints them, "
            "whose escapes become words. Restore each text with ast.literal_eval(text).decode()."
        )


def _example_if_common(pattern: re.Pattern[str], sample: Sequence[str]) -> str | None:
    """The start of the first match, if enough of the texts have one to deserve a warning."""
    matches = [match[0] for match in map(pattern.search, sample) if match]
    if len(matches) > len(sample) / _WARN_AT_ONE_IN:
        return matches[0][:30]
    return None


def _warn_if_unsegmented(words: Sequence[str]) -> None:
    """Warn if many of the "words" in scripts that have no spaces are really whole phrases."""
    non_ascii = [word for word in words if not word.isascii()]
    japanese = [word for word in non_ascii if _JAPANESE_SCRIPT.search(word)]
    others = [word for word in non_ascii if _UNSPACED_SCRIPT.search(word)]
    phrases = [word for word in japanese if _JAPANESE_PHRASE.search(word)]
    phrases += [word for word in others if len(word) >= _UNSPACED_PHRASE_CHARACTERS]
    if phrases and len(phrases) >= 0.1 * (len(japanese) + len(others)):
        warn(
            f"Phrases such as {phrases[0][:20]!r} were read as single words. For Japanese pass ",
            Argument('language="ja"'),
            "; for another language written without spaces, your own ",
            Argument("tokenizer="),
            ".",
        )
