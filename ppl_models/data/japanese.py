"""Segmenting Japanese, which has no spaces between its words, with MeCab."""

import functools
import os
from collections.abc import Iterator
from typing import Any

import regex

from ppl_models.errors import Argument, InputError

# These are UniDic's names for nouns, verbs and both kinds of adjective.
_CONTENT_PARTS_OF_SPEECH = {"名詞", "動詞", "形容詞", "形状詞"}
# Within those, numerals and the stems of auxiliaries say nothing about a topic.
_GRAMMATICAL_SUBCLASSES = {"数詞", "助動詞語幹"}
# Nor do "do", "be" (two verbs), "become", "not be" and "thing" (two nouns).
_LIGHT_LEMMAS = {"為る", "居る", "有る", "成る", "無い", "事", "物"}

# MeCab stops at a NUL and fails on very long input, so it is given a sentence at a time.
_SENTENCE = regex.compile(r"[^\x00\n。\p{Cs}]{1,4000}")


def content_words(text: str) -> Iterator[str]:
    """The nouns, verbs and adjectives of a text, in dictionary form."""
    tagger = _tagger()
    for sentence in _SENTENCE.findall(text):
        # The words are copied out at once, because the tagger's next call overwrites them.
        words = [(word.feature, word.surface) for word in tagger(sentence)]
        for feature, surface in words:
            if (
                feature.pos1 in _CONTENT_PARTS_OF_SPEECH
                and feature.pos2 not in _GRAMMATICAL_SUBCLASSES
                and feature.lemma not in _LIGHT_LEMMAS
            ):
                yield feature.orthBase or surface


@functools.cache
def _tagger() -> Any:
    try:
        import fugashi
        import unidic_lite
    except ImportError as error:
        raise InputError(
            Argument('language="ja"'), " needs the extra `ja`: in a clone, pip install '.[ja]'"
        ) from error
    # The dictionary is named, so that another one that is installed cannot change the words.
    settings = os.path.join(unidic_lite.DICDIR, "mecabrc")
    return fugashi.Tagger(f'-d "{unidic_lite.DICDIR}" -r "{settings}"')
