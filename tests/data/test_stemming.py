"""Stemming, and finding a keyword in a vocabulary."""

import subprocess
import sys
from pathlib import Path

import pytest

from ppl_models import Corpus, InputError, ModelWarning, MultinomialMixture, load
from ppl_models.data.keywords import word_id
from ppl_models.data.matching import match

TEXTS = ["The economies and their taxes", "Economies, economy, taxes, a tax", "Human beings taxed"]
OPTIONS = {"stem": "english", "stop_words": "english"}
# Neither spelling of the phrase is common enough alone, and "cut" is commoner than "cuts".
WITH_PHRASE = [
    f"{letter * 2} {letter * 3} {phrase} {letter * 4} {letter * 5}"
    for letter, phrase in zip(
        "bcdfghjklm", ["tax cuts"] * 4 + ["tax cut"] * 2 + ["cut"] * 4, strict=True
    )
]


def words(corpus):
    return [corpus.vocabulary[i] for i in corpus.word_tokens.id]


def matched(new, training):
    rules = training.tokenizing
    return match(new, vocabulary=training.vocabulary, tag_vocabulary=(), tokenizing=rules)


def test_each_stem_is_shown_as_its_commonest_word():
    corpus = Corpus.from_texts(TEXTS, **OPTIONS)
    assert corpus.vocabulary == ("beings", "economies", "human", "taxes")
    assert corpus.counts.sum(0).tolist() == [[1, 3, 1, 4]]
    assert "same stem: 3" in repr(corpus)
    assert Corpus.from_texts(["chevaux cheval"], stem="French").vocabulary == ("cheval",)


def test_pruning_counts_the_documents_of_a_stem():
    corpus = Corpus.from_texts(TEXTS, min_df=3, **OPTIONS)
    assert corpus.vocabulary == ("taxes",)
    new = matched(["taxing the economy"], corpus)
    assert (words(new), new.unknown_words) == (["taxes"], 1)


@pytest.mark.parametrize(
    "new",
    [
        ["Being taxing, tax the economy"],
        [["Being", "Taxing", "tax", "the", "economy"]],
        Corpus.from_texts(["Being taxing, tax the economy"]),
        Corpus.from_texts(["Being taxing, tax the economy"], **OPTIONS),
    ],
)
def test_new_documents_meet_the_same_vocabulary_however_they_were_read(new):
    """The stop word "being" has the stem of "beings", and must still be dropped."""
    assert words(matched(new, Corpus.from_texts(TEXTS, **OPTIONS))) == ["taxes"] * 2 + ["economies"]


def test_stemmed_documents_for_an_unstemmed_fit_get_a_warning():
    with pytest.warns(ModelWarning, match="stem='english'"):
        matched(Corpus.from_texts(TEXTS, **OPTIONS), Corpus.from_texts(TEXTS))


def test_a_phrase_is_found_in_all_its_forms_and_shown_in_the_commonest():
    assert "tax_cuts" not in Corpus.from_texts(WITH_PHRASE, phrases=True).vocabulary
    corpus = Corpus.from_texts(WITH_PHRASE, phrases=True, stem="english")
    assert words(corpus).count("tax_cuts") == 6
    assert words(matched(["taxes cutting, cuts"], corpus)) == ["tax_cuts", "cut"]
    assert words(matched([["tax_cut"]], corpus)) == ["tax_cuts"]


def test_a_given_vocabulary_names_the_stems():
    corpus = Corpus.from_texts(TEXTS, vocabulary=["tax", "Human being", "Economy"], stem="english")
    assert corpus.counts.sum(0).tolist() == [[4, 1, 3]]
    assert words(matched(TEXTS, corpus)) == words(corpus)
    with pytest.raises(InputError, match="'tax' and 'taxes'"):
        Corpus.from_texts(TEXTS, vocabulary=["tax", "taxes"], stem="english")


def test_the_words_of_a_users_tokenizer_are_stemmed_too():
    corpus = Corpus.from_texts(["mp3 players player \ud800"], tokenizer=str.split, stem="english")
    assert words(corpus) == ["mp3", "player", "player", "\ufffd"]


@pytest.mark.parametrize("stem", ["klingon", True, ""])
def test_an_unknown_language_is_refused_with_the_known_ones(stem):
    with pytest.raises(InputError, match=r"stem must be a language.*english.*french"):
        Corpus.from_texts(TEXTS, stem=stem)


@pytest.mark.long
def test_a_fit_without_its_data_stems_in_a_new_process(tmp_path):
    corpus = Corpus.from_texts(WITH_PHRASE, labels=[0, 1] * 5, phrases=True, **OPTIONS)
    fit = MultinomialMixture().fit(corpus, method="em", progress=False)
    fit.save(tmp_path / "fit.nc", include_data=False)
    script = (
        "import sys; from ppl_models import load\n"
        "new = load(sys.argv[1]).posterior.match(['The taxed cutting cuts'])\n"
        "print(*(new.vocabulary[i] for i in new.word_tokens.id))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "fit.nc"], text=True
    )
    assert printed.split() == ["tax_cuts", "cut"]


def test_a_fit_of_an_earlier_release_does_not_stem():
    fit = load(Path(__file__).parents[1] / "saving/format2/small.nc")
    word = fit.corpus.vocabulary[0]
    new = fit.posterior.match([f"{word} {word}s"])
    assert (words(new), new.unknown_words) == ([word], 1)


@pytest.mark.parametrize(
    ("corpus", "found"),
    [
        (
            Corpus.from_texts(WITH_PHRASE, phrases=True, **OPTIONS),
            {"Tax cut": "tax_cuts", "tax_cut": "tax_cuts", " CUTTING": "cut", "cut bb": None},
        ),
        (
            Corpus.from_texts(["café c the"], stop_words=["the"]),
            {"CAFE\u0301": "café", "cafés": None, "c++": None, "the": None, "": None},
        ),
        (
            Corpus.from_tokens([["Apple", "apple", "c++", "pear"]]),
            {"Apple": "Apple", "apple": "apple", "C++": "c++", "Pear": "pear"},
        ),
        (Corpus.from_texts(["in new york"], vocabulary=["New York"]), {"new york": "New York"}),
        (Corpus.from_texts(["a"], tokenizer=lambda text: text.upper().split()), {"a": "A"}),
    ],
)
def test_a_keyword_is_found_as_the_corpus_would_spell_it(corpus, found):
    for keyword, word in found.items():
        assert word_id(keyword, corpus) == (word and corpus.vocabulary.index(word)), keyword
