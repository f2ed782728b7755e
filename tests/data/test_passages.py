"""Long documents as passages."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppl_models import Corpus, InputError, ModelWarning, MultinomialMixture, load, read_corpus
from ppl_models.data.passages import count_words, split_text
from ppl_models.data.sentences import split_sentences
from ppl_models.data.tokenizing import split_letters

SENTENCE = "One two three four five six seven eight nine ten. "


def sentences_of(text):
    return [piece.strip() for piece in split_sentences(text, is_too_long=lambda piece: False)]


def speeches(**options):
    table = pd.DataFrame(
        {
            "id": ["long", "empty", "short"],
            "text": [SENTENCE * 6, None, "Just this."],
            "label": ["a", None, "b"],
            "tags": ["x, y", "", "y"],
            "year": [1790, 1791, 1792],
        }
    )
    return read_corpus(table.assign(**options), passages=20)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Polk met Dr. Rush and Gen. Scott.", "They agreed."],
        ["The U.S. Army and John F. Kennedy, e.g. Monday.", "Why?", "Because!"],
        [
            'He said "Go."',
            "It cost $3.50 (see No. 5).",
            "No.",
            "It didn't.",
            "Apples etc. went up.",
        ],
        ["all in lower case.", "it still splits."],
        ["A heading", "A line that is\nwrapped."],
        ["यह एक वाक्य है।", "यह दूसरा है।"],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(sentences):
    between = "\n\n" if sentences[0] == "A heading" else " "
    assert sentences_of(between.join(sentences)) == sentences


def test_japanese_is_split_at_its_full_stops():
    sentence = "「吾輩は猫である。」名前はまだ無い。"
    assert sentences_of(sentence) == ["「吾輩は猫である。」", "名前はまだ無い。"]
    passages = split_text(sentence * 100, 100)
    assert 7 <= len(passages) <= 10
    assert all(passage.endswith(("。", "。」")) for passage in passages)


@pytest.mark.parametrize(
    ("text", "lengths"),
    [
        (SENTENCE * 30, [100, 100, 100]),
        (SENTENCE * 22 + "Tiny end.", [110, 112]),
        (SENTENCE * 14, [140]),
        ("word " * 1000, [100] * 10),
        ("a line of seven words or so\n" * 30, [105, 105]),
        ("Hi. " + "Word " * 190, [191]),
        ("", [0]),
    ],
)
def test_passages_are_about_equally_long(text, lengths):
    assert [len(passage.split()) for passage in split_text(text, 100)] == lengths


@given(
    st.lists(st.sampled_from([*"aB.,!\n。、猫\"' ", " ", "Mr. ", "word ", "é"]), max_size=200),
    st.integers(1, 12),
)
def test_no_word_is_lost_or_cut_and_no_passage_is_tiny(pieces, size):
    text = "start " + "".join(pieces)
    passages = split_text(text, size)
    assert "".join(passages) == text
    if len(passages) > 1:
        assert min(map(count_words, passages)) >= size / 2 or not text.isascii()
    words_of_passages = [word for passage in passages for word in split_letters(passage)]
    assert words_of_passages == split_letters(text)


def test_each_passage_has_all_that_its_document_had():
    corpus = speeches()
    assert corpus.ids.tolist() == ["long#1", "long#2", "long#3", "empty#1", "short#1"]
    assert corpus.lengths.tolist() == [20, 20, 20, 0, 2]
    assert corpus.labels == ["a", "a", "a", None, "b"]
    assert corpus.tags == [["x", "y"]] * 3 + [[], ["y"]]
    assert corpus.metadata.to_dict("list") == {
        "year": [1790, 1790, 1790, 1791, 1792],
        "document": ["long", "long", "long", "empty", "short"],
    }
    assert corpus.passage_of == corpus[1:].pruned(min_df=2).passage_of == "document"
    assert repr(corpus).startswith("Corpus: 5 passages of 3 documents, 62 tokens")
    assert Corpus.from_texts(["a b"]).passage_of is None


def test_a_column_that_is_already_called_document_is_kept():
    corpus = speeches(Document=["memo", "memo", "letter"])
    assert corpus.passage_of == "document_2"
    assert corpus.metadata["Document"].tolist() == ["memo"] * 4 + ["letter"]
    assert corpus.metadata["document_2"].nunique() == 3
    assert "is in 'document_2'" in repr(corpus)


def test_documents_with_the_same_id_or_none_stay_apart():
    with pytest.warns(ModelWarning, match="several documents"):
        corpus = Corpus.from_texts(iter([SENTENCE * 2] * 4), ids=["a", "a", None, 7], passages=10)
    assert corpus.ids.is_unique
    assert corpus.metadata["document"].unique().tolist() == ["a (row 0)", "a (row 1)", "(row 2)", 7]


def test_html_is_stripped_once_and_before_the_cuts():
    page = f"<p>{SENTENCE}&lt;kept&gt;</p><script>{'Hidden. ' * 30}</script><p>{SENTENCE * 2}</p>"
    whole = Corpus.from_texts([page], strip_html=True)
    split = Corpus.from_texts([page], strip_html=True, passages=10)
    assert len(split) == 3
    assert "kept" in split.vocabulary and split.vocabulary == whole.vocabulary


def test_a_split_keeps_each_document_on_one_side():
    corpus = Corpus.from_texts([SENTENCE * (1 + d % 5) for d in range(20)], passages=10)
    for seed in range(5):
        train, test = (set(part.metadata["document"]) for part in corpus.split(0.25, seed=seed))
        assert (len(train), len(test), train & test) == (15, 5, set())
    with pytest.raises(InputError, match="out of 20"):
        corpus.split(20)
    book = Corpus.from_texts([SENTENCE * 10], passages=10)
    assert [len(part) for part in book.split(0.2)] == [8, 2]


@pytest.mark.long
def test_a_saved_fit_keeps_its_passages_and_takes_a_new_text_whole():
    file = io.BytesIO()
    corpus = speeches(document=["memo"] * 3)
    MultinomialMixture().fit(corpus, method="em", progress=False).save(file)
    fit = load(io.BytesIO(file.getvalue()))
    assert fit.corpus.passage_of == "document_2"
    pd.testing.assert_frame_equal(fit.corpus.metadata, corpus.metadata, check_names=False)
    assert fit.predict([SENTENCE * 50]).tolist() == ["a"]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a"], {"passages": 0}, "number of words in a passage"),
        (["a"], {"passages": True}, "number of words in a passage"),
        (["a"], {"passages": "200"}, "number of words in a passage"),
        ([SENTENCE * 5, ["a"]], {"passages": 10}, r"texts\[1\] is list"),
        ([SENTENCE * 5], {"passages": 10, "labels": ["a"] * 5}, "5 entries but there are 1 doc"),
        ("a text", {"passages": 10}, "single string"),
        ([], {"passages": 10}, "no documents"),
    ],
)
def test_bad_input_is_refused_in_terms_of_the_documents(texts, options, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_texts(texts, **options)


@pytest.mark.long
def test_real_speeches_keep_every_word_and_end_at_sentences(data_folder):
    whole = read_corpus(data_folder / "sotu.jsonl.gz")
    split = read_corpus(data_folder / "sotu.jsonl.gz", passages=200)
    np.testing.assert_array_equal(split.word_tokens.id, whole.word_tokens.id)
    texts = split.packed_texts.unpacked()
    assert 190 < np.median([len(text.split()) for text in texts]) < 210
    assert np.mean([text.rstrip().endswith(tuple('.?!"')) for text in texts]) > 0.99
    assert not any(text.rstrip().endswith((" Mr.", "U.S.")) for text in texts)
