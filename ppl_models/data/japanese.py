"""Segmenting Japanese, and noticing any script whose words were not told apart."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import regex

from ppl_models.errors import Argument, InputError, warn

_CONTENT_WORDS = {"名詞", "動詞", "形容詞", "形状詞"}  # nouns, verbs, both kinds of adjective
_GRAMMATICAL_KINDS = {"数詞", "助動詞語幹"}  # numerals, stems of auxiliaries
_LIGHT_LEMMAS = {"為る", "居る", "有る", "成る", "無い", "事", "物"}

# MeCab stops at a NUL and fails on very long input, so it is given a sentence at a time.
_SENTENCE = regex.compile(r"[^\x00\n。\p{Cs}]{1,4000}")
_CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
# Thai, Lao, Khmer, Burmese and their kin, in which hardly a word is this long.
_UNSPACED, _LONG = regex.compile(r"\p{Line_Break=Complex_Context}"), 16
_PHRASE = regex.compile(
    r"[\p{Han}\p{Katakana}ー](?:[がをはにのでともへ]\p{Han}|[がをはにのでともへ]\p{Katakana}"
    r"|[がをは]\p{Hiragana}{2})|.(?:です|ます|ました|でした)|[\p{Han}\p{Hiragana}]{8}"
)


def content_words(text: str) -> Iterator[str]:
    """The nouns, verbs and adjectives of a text, in dictionary form."""
    tagger = _tagger()
    for sentence in _SENTENCE.findall(text):
        for feature, surface in [(word.feature, word.surface) for word in tagger(sentence)]:
            if (
                feature.pos1 in _CONTENT_WORDS
                and feature.pos2 not in _GRAMMATICAL_KINDS
                and feature.lemma not in _LIGHT_LEMMAS
            ):
                yield feature.orthBase or surface


def warn_if_unsegmented(words: Sequence[str]) -> None:
    """Warn if a fair share of the "words" of such scripts are really phrases."""
    foreign = [word for word in words if not word.isascii()]
    japanese, others = (list(filter(script.search, foreign)) for script in (_CJK, _UNSPACED))
    phrases = [*filter(_PHRASE.search, japanese), *(word for word in others if len(word) >= _LONG)]
    if phrases and len(phrases) >= 0.1 * len(japanese + others):
        warn(
            f"Phrases such as {phrases[0][:20]!r} were read as single words. For Japanese pass ",
            Argument('language="ja"'),
            "; for another language written without spaces, your own ",
            Argument("tokenizer="),
            ".",
        )


@functools.cache
def _tagger() -> Any:
    try:
        import fugashi
        import unidic_lite
    except ImportError as error:
        raise InputError(
            Argument('language="ja"'), " needs the extra `ja`: in a clone, pip install '.[ja]'"
        ) from error
    # Named outright, so that another installed dictionary cannot change the words.
    settings = os.path.join(unidic_lite.DICDIR, "mecabrc")
    return fugashi.Tagger(f'-d "{unidic_lite.DICDIR}" -r "{settings}"')
