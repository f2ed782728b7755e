"""Building a corpus from texts, tokens or counts, and taking parts of it."""

import os
import subprocess
import sys
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ppl_models.data import Corpus
from ppl_models.errors import InputError, ModelWarning

TEXTS = ["pear apple pear", "", "fig apple", "the"]


def documents(corpus):
    """The words of each document, as lists of strings."""
    doc, ids = corpus.word_tokens
    return [[corpus.vocabulary[i] for i in ids[doc == row]] for row in range(len(corpus))]


def test_words_are_sorted_and_tokens_keep_text_order():
    corpus = Corpus.from_texts(TEXTS)
    assert corpus.vocabulary == ("apple", "fig", "pear", "the")
    assert documents(corpus) == [text.split() for text in TEXTS]
    assert corpus.counts.toarray().tolist() == [[1, 0, 2, 0], [0] * 4, [1, 1, 0, 0], [0, 0, 0, 1]]
    assert corpus.counts.has_canonical_format
    assert corpus.counts.dtype == corpus.lengths.dtype == np.int64
    for array in (*corpus.word_tokens, *corpus.tag_tokens, corpus.label_ids):
        assert array.dtype == np.int32
        assert not array.flags.writeable


def test_empty_documents_keep_their_rows_and_their_tags_stay_out_of_fits():
    tags = [["b", "a", "b"], ["a"], None, ["c", "a"], []]
    corpus = Corpus.from_texts([*TEXTS, None], stop_words="english", tags=tags)
    assert corpus.lengths.tolist() == [3, 0, 2, 0, 0]
    assert corpus.tags == [["b", "a", "b"], ["a"], [], ["c", "a"], []]
    assert [array.tolist() for array in corpus.tag_tokens] == [[0, 0, 0], [1, 0, 1]]
    assert corpus.orphan_tags == 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Corpus(TEXTS), "from_texts"),
        (lambda: Corpus.from_texts([]), "no documents"),
        (lambda: Corpus.from_tokens([]), "no documents"),
        (lambda: Corpus.from_counts(np.zeros((0, 3))), "no documents"),
        (lambda: Corpus.from_texts(["", "12"]), "no words"),
        (lambda: Corpus.from_texts(["the"], stop_words="english"), "no words"),
        (lambda: Corpus.from_counts([[0, 0]]), "no words"),
        (lambda: Corpus.from_texts(TEXTS, min_df=3), "No words are left with min_df=3"),
        (lambda: Corpus.from_texts(TEXTS, max_df=1.5), "max_df=1.5"),
        (lambda: Corpus.from_texts(TEXTS, min_tag_df=-1), "min_tag_df=-1"),
        (lambda: Corpus.from_texts(TEXTS, labels=["a"]), "labels has 1 .* 4 documents"),
        (lambda: Corpus.from_texts(TEXTS, tags=[["a"]]), "tags has 1 .* 4 documents"),
        (lambda: Corpus.from_texts(TEXTS, ids=[1]), "ids has 1 .* 4 documents"),
        (lambda: Corpus.from_texts(TEXTS, metadata={"a": [1]}), "metadata has 1 .* 4 documents"),
        (lambda: Corpus.from_texts(TEXTS, labels="abcd"), "labels is a single string"),
        (lambda: Corpus.from_texts(["a"], labels=[["x", "z"]]), r"labels\[0\].*tags="),
        (lambda: Corpus.from_texts("one text"), "Wrap it in a list"),
        (lambda: Corpus.from_texts(pd.DataFrame({"text": TEXTS})), "not DataFrame"),
        (lambda: Corpus.from_texts([["a"]]), r"texts\[0\].*from_tokens"),
        (lambda: Corpus.from_tokens([["a"], "bc"]), r"docs\[1\] is a string"),
        (lambda: Corpus.from_tokens([["a"], [(0, 2)]]), r"docs\[1\] has the token"),
        (lambda: Corpus.from_tokens([[["a"]]]), r"docs\[0\] must be a flat list"),
        (lambda: Corpus.from_texts(["a", "b"], tags=[[], "web"]), r"tags\[1\] is a string"),
        (lambda: Corpus.from_counts([1, 2]), "matrix"),
        (lambda: Corpus.from_counts([[1], [1, 2]]), "matrix"),
        (lambda: Corpus.from_counts([[1, 2]], ["a"]), "1 words but counts has 2 columns"),
        (lambda: Corpus.from_counts([[1, 2]], ["a", "a"]), "'a' 2 times"),
        (lambda: Corpus.from_texts(TEXTS)[[4]], "no row 4"),
        (lambda: Corpus.from_texts(TEXTS)[[True]], "mask has 1"),
        (lambda: Corpus.from_texts(TEXTS)["a"], "by position"),
        (lambda: Corpus.from_texts(TEXTS).split(test=1.0), "test=1.0"),
        (lambda: Corpus.from_texts(["a"]).split(), "both parts"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", " "])
@pytest.mark.parametrize("classes", [("a", "b"), (0, 10)])
def test_missing_labels_mean_unlabeled(missing, classes):
    corpus = Corpus.from_texts(TEXTS, labels=[classes[1], missing, classes[0], classes[0]])
    assert corpus.classes == classes
    assert corpus.labels == [classes[1], None, classes[0], classes[0]]
    assert corpus.label_ids.tolist() == [1, -1, 0, 0]


@pytest.mark.parametrize("dtype", ["float64", "Int64", "category"])
def test_integer_labels_survive_pandas(dtype):
    corpus = Corpus.from_texts(TEXTS, labels=pd.Series([10, None, 0, 2], dtype=dtype))
    assert corpus.classes == (0, 2, 10)
    assert {type(name) for name in corpus.classes} == {int}


@pytest.mark.parametrize("labels", [[-1, 0, -1, 1], ["-1", "a", "-1", "b"], [-1, "a", -1, "b"]])
def test_minus_one_is_unlabeled_with_one_warning_unless_told(labels):
    with pytest.warns(ModelWarning, match="2 of 4.*unlabeled=") as caught:
        assert Corpus.from_texts(TEXTS, labels=labels).label_ids.tolist() == [-1, 0, -1, 1]
    assert len(caught) == 1
    assert Corpus.from_texts(TEXTS, labels=labels, unlabeled=-1).label_ids[0] == -1
    assert Corpus.from_texts(TEXTS, labels=labels, unlabeled=[]).label_ids.tolist() == [0, 1, 0, 2]


def test_spellings_of_a_label_or_tag_merge_with_a_note():
    corpus = Corpus.from_texts(
        TEXTS,
        labels=["Spam", " spam", "spam", "?"],
        unlabeled="?",
        tags=[["café"], ["cafe\u0301 "], ["ｗｅｂ", "web"], ["Web"]],
    )
    assert corpus.labels == ["spam", "spam", "spam", None]
    assert corpus.tags == [["café"], ["café"], ["web", "web"], ["web"]]
    assert "'Spam' into 'spam'" in repr(corpus)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.coo_array, pd.DataFrame])
def test_counts_must_be_whole(form):
    corpus = Corpus.from_counts(form([[2.0, 0, 0], [1, 0, 1]]), ["z", "unused", "a"])
    assert corpus.vocabulary == ("z", "unused", "a")
    assert documents(corpus) == [["z", "z"], ["z", "a"]]
    for bad in (0.37, -1, np.nan, np.inf):
        with pytest.raises(InputError, match="row 1, column 0.*TF-IDF"):
            Corpus.from_counts(form([[1, 1], [bad, 1]]))


def test_count_columns_take_their_names_from_a_dict_or_frame_and_unify():
    assert Corpus.from_counts([[1, 2]], {"b": 1, "a": 0}).vocabulary == ("a", "b")
    corpus = Corpus.from_counts(pd.DataFrame({"é": [1], "x": [5], "e\u0301": [2]}, index=["d"]))
    assert (corpus.vocabulary, list(corpus.ids)) == (("é", "x"), ["d"])
    assert corpus.counts.toarray().tolist() == [[3, 5]]


def test_a_huge_count_is_exact_and_is_not_expanded():
    tracemalloc.start()
    corpus = Corpus.from_counts([[2**24 + 1, 1], [1, 0]], tags=[["a"], []], min_df=2)
    lengths = corpus[[0]].lengths
    shown = repr(corpus)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert lengths.tolist() == [2**24 + 1]
    assert "16,777,218 tokens" in shown
    assert peak_bytes < 2**23


def test_pruning_counts_documents_not_occurrences():
    docs = [["all", "once", "once", "two"], ["all", "two"], ["all"]]
    tags = [["x", "x", "y"], ["y"], []]
    corpus = Corpus.from_tokens(docs, tags=tags, min_df=2, max_df=0.9, min_tag_df=2)
    assert documents(corpus) == [["two"], ["two"], []]
    assert corpus.tags == [["y"], ["y"], []]
    for note in ("min_df=2: 1", "max_df=0.9: 1", "min_tag_df=2: 1", "no words: 1"):
        assert note in repr(corpus)


@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=5), max_size=6), st.data())
def test_selecting_rows_matches_selecting_from_lists(docs, data):
    docs = [["a"], *docs]
    numbers = list(range(len(docs)))
    rows = data.draw(st.lists(st.integers(-len(docs), len(docs) - 1), max_size=8))
    extras = {"labels": numbers, "tags": docs, "metadata": {"n": numbers}}
    whole = Corpus.from_tokens(docs, **extras)
    for corpus in (whole, Corpus.from_counts(whole.counts, whole.vocabulary, **extras)):
        part = corpus[rows]
        assert list(map(Counter, documents(part))) == [Counter(docs[row]) for row in rows]
        assert part.tags == [docs[row] for row in rows]
        assert part.labels == list(part.ids) == list(part.metadata.n) == [numbers[r] for r in rows]
        assert (part.vocabulary, part.classes) == (corpus.vocabulary, corpus.classes)


def test_split_is_a_seeded_partition():
    corpus = Corpus.from_tokens([[number] for number in range(50)])
    train, test = corpus.split(test=0.2, seed=3)
    assert (len(train), len(test)) == (40, 10)
    assert sorted([*train.ids, *test.ids]) == list(range(50))
    assert list(corpus.split(test=10, seed=3)[1].ids) == list(test.ids)
    assert list(corpus.split(test=10, seed=4)[1].ids) != list(test.ids)


def test_ids_come_from_a_series_and_repeats_are_reported():
    assert list(Corpus.from_texts(pd.Series(["a", "b"], index=[7, 3])).ids) == [7, 3]
    with pytest.warns(ModelWarning, match="id 'x'"):
        Corpus.from_texts(["a", "b"], ids=["x", "x"])


def test_hash_seed_changes_nothing():
    script = (
        "from ppl_models.data import Corpus;"
        "c = Corpus.from_texts(['d c', 'b a'], labels=['y', 'x'], tags=[set('pqrstu'), {'P'}]);"
        "print(c.vocabulary, c.classes, c.tags, c.tag_tokens, c.word_tokens)"
    )
    root = Path(__file__).parents[2]
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}, cwd=root
        )
        for seed in "12"
    }
    assert len(outputs) == 1
