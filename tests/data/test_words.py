"""What counts as one word, the options that change it, and what a printed corpus points out."""

import io
from pathlib import Path

import numpy as np
import pytest

from ppl_models import Corpus, InputError, ModelWarning, MultinomialMixture, load


def words(corpus):
    """The words of all the documents, in order, as one list."""
    return [corpus.vocabulary[i] for i in corpus.word_tokens.id]


def random_texts(n, seed=0):
    """Make n texts, each of twelve random words of three letters."""
    letters = np.random.default_rng(seed).choice(list("bcdfg"), (n, 12, 3))
    return [" ".join(map("".join, text)) for text in letters]


@pytest.mark.parametrize(
    "text",
    ["in\u00adfu\u2060sion infusion", "Brewo℠ Brewo® brewo", "İNCE I\u0307nce ince", "ශ්\u200dරී ශ්රී"],
)
def test_two_spellings_are_one_word(text):
    corpus = Corpus.from_texts([text])
    assert len(corpus.vocabulary) == 1
    assert corpus.lengths[0] == len(text.split())


def test_digits_can_be_kept():
    assert words(Corpus.from_texts(["H₂O, 3D in 1999"], digits=True)) == ["h2o", "3d", "in", "1999"]
    with pytest.raises(InputError, match="digits=True"):
        Corpus.from_texts(["12 34"])


def test_a_stop_word_of_several_parts_goes_whole_and_takes_nothing_else():
    stop = ["won't", "we’re", "c++", "New York"]
    corpus = Corpus.from_texts(["We won; we're new, won’t c. New York"], stop_words=stop)
    assert words(corpus) == ["we", "won", "new", "c"]


def test_stop_words_from_a_file_a_language_and_for_counts(tmp_path):
    (tmp_path / "stop.txt").write_text("# tea words\nhot | of tea\ncold, c#  # and tea\n")
    corpus = Corpus.from_texts(["hot cold tea of"], stop_words=tmp_path / "stop.txt")
    assert words(corpus) == ["tea", "of"]
    assert words(Corpus.from_texts(["L’eau et le thé"], stop_words="french")) == ["eau", "thé"]
    corpus = Corpus.from_counts([[1, 2, 3]], ["The", "tea", "don’t"], stop_words=["the", "don't"])
    assert (corpus.vocabulary, corpus.lengths[0]) == (("tea",), 2)


def test_a_fixed_vocabulary_keeps_its_order_spelling_and_unused_words():
    vocabulary = ["tea", "New York", "unused", "Apple"]
    corpus = Corpus.from_texts(["Apple tea in new york, new tea"], vocabulary=vocabulary)
    assert list(corpus.vocabulary) == vocabulary
    assert corpus.counts.toarray().tolist() == [[2, 1, 0, 1]]
    assert "outside the vocabulary: 2" in repr(corpus)
    with pytest.warns(ModelWarning, match="No text can give 'mp3'.*digits=True"):
        Corpus.from_texts(["tea mp3"], vocabulary=["tea", "mp3"])
    assert Corpus.from_texts(["tea mp3"], vocabulary=["tea", "mp3"], digits=True).lengths[0] == 2


def test_phrases_are_found_and_chance_neighbors_are_not():
    texts = [
        f"{a} green tea of the {b}"
        for a, b in zip(random_texts(40), random_texts(40, 1), strict=True)
    ]
    corpus = Corpus.from_texts(iter([*texts, "green"]), phrases=True, stop_words="english")
    assert [word for word in corpus.vocabulary if "_" in word] == ["green_tea"]
    assert corpus.lengths.tolist() == [25] * 40 + [1]


@pytest.mark.parametrize(
    "options", [{"phrases": True}, {"vocabulary": ["Green tea", "mp3"], "stop_words": ["o'clock"]}]
)
def test_a_saved_fit_tokenizes_new_text_as_its_own(options):
    texts = [f"<p>Green te\u00ada</p> {text} mp3 o'clock" for text in random_texts(8)]
    corpus = Corpus.from_texts(texts, labels=[0, 1] * 4, strip_html=True, digits=True, **options)
    file = io.BytesIO()
    MultinomialMixture().fit(corpus, method="em", progress=False).save(file)
    again = load(io.BytesIO(file.getvalue())).posterior.match(texts)
    assert words(again) == words(corpus)
    assert words(corpus)[0] in ("green_tea", "Green tea")


def test_a_fit_of_format_1_tokenizes_by_the_rules_of_its_time():
    rules = load(Path(__file__).parents[1] / "saving/format1/mixture.nc").posterior.tokenizing
    assert rules.splitter()("in\u00adfusion Brewo™ İnce") == ["in", "fusion", "brewotm", "i̇nce"]


def test_a_printed_corpus_points_out_copies_and_boilerplate():
    texts = random_texts(40)
    assert repr(Corpus.from_texts(texts)).count("\n") == 0
    assert "of an earlier one: 2" in repr(Corpus.from_texts([*texts, texts[0], texts[0].upper()]))
    signed = [f"{text} sent from my old phone" for text in texts[:10]] + texts[10:]
    assert "25% of the documents have 'sent from my old phone'" in repr(Corpus.from_texts(signed))
