"""The default tokenizer, the user's own, and Japanese."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppl_models.data import Corpus
from ppl_models.data.tokenizing import split_letters
from ppl_models.errors import InputError, ModelWarning


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hello, WORLD_wide 42 web!", ["hello", "world", "wide", "web"]),
        ("猫 犬", ["猫", "犬"]),
        ("café cafe\u0301 ＣＡＦÉ", ["café"] * 3),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("ｶﾞｲﾄﾞ ガイド", ["ガイド"] * 2),
    ],
)
def test_default_tokenizer(text, words):
    assert split_letters(text) == words


@given(st.text(st.characters(max_codepoint=127)))
def test_the_ascii_shortcut_gives_the_same_words(text):
    assert [*split_letters(text), "é"] == split_letters(text + " é")


def test_given_tokens_keep_case_and_digits_but_unify_forms():
    corpus = Corpus.from_tokens([["猫", "42", 42, "４２", "Café", "Cafe\u0301", "café"]])
    assert corpus.vocabulary == ("42", "Café", "café", "猫")
    assert corpus.counts.toarray().tolist() == [[3, 2, 1, 1]]


def test_stop_words_and_a_tokenizer_of_ones_own():
    corpus = Corpus.from_texts(["It doesn't fit Jo's"], stop_words="english")
    assert corpus.vocabulary == ("fit", "jo")
    corpus = Corpus.from_texts(["The C++ 11"], tokenizer=str.split, stop_words=["THE"])
    assert corpus.vocabulary == ("11", "C++")
    assert "stop words: 1" in repr(corpus)


def test_japanese_is_segmented_into_content_words():
    corpus = Corpus.from_texts(["猫が魚を3匹食べました。\0ＰＣは高い"], language="ja")
    words = [corpus.vocabulary[i] for i in corpus.word_tokens.id]
    assert words == ["猫", "魚", "食べる", "pc", "高い"]


@pytest.mark.parametrize("text", ["猫が魚を食べました。", "猫が好き", "これはペンです"])
def test_unsegmented_japanese_names_the_option(text):
    with pytest.warns(ModelWarning, match='language="ja"'):
        Corpus.from_texts([text])


def test_segmented_japanese_needs_no_option():
    assert len(Corpus.from_texts(["猫 が 魚 を 食べる", "スマートフォン 生き物"]).vocabulary) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "jp"}, "language='jp'"),
        ({"stop_words": "klingon"}, "stop_words must be.*french"),
        ({"tokenizer": "split"}, "tokenizer must be a function"),
        ({"tokenizer": str.lower}, "tokenizer returned str"),
        ({"tokenizer": str.split, "language": "ja"}, "not both"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_texts(["a b"], **options)
