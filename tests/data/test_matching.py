"""Putting new documents in terms of the vocabulary of a training corpus."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from ppl_models.data import Corpus
from ppl_models.data.matching import match
from ppl_models.errors import InputError

TRAINING = Corpus.from_texts(["the pear", "apple"], stop_words="english", tags=[["x"], ["y"]])


def matched(new, training=TRAINING, **changes):
    """Match new documents to a training corpus. `changes` replace arguments of `match`."""
    settings = {
        "vocabulary": training.vocabulary,
        "tag_vocabulary": training.tag_vocabulary,
        "tokenizing": training.tokenizing,
    }
    return match(new, **settings | changes)


@pytest.mark.parametrize(
    "new",
    [
        ["The PEAR, pear and kiwi", None],
        [["the", "Pear", "pear", "kiwi"], []],
        Corpus.from_tokens([["pear", "kiwi", "pear"], []]),
        Corpus.from_counts([[2, 1, 0], [0, 0, 0]], ["pear", "kiwi", "apple"]),
    ],
)
def test_words_are_matched_by_name_and_unknown_ones_counted(new):
    result = matched(new)
    assert result.vocabulary == ("apple", "pear")
    assert result.counts.toarray().tolist() == [[0, 2], [0, 0]]
    assert result.unknown_words == 1


def test_tags_are_matched_and_ids_kept():
    result = matched(Corpus.from_texts(["pear"], tags=[["a", "Y", "a"]], ids=["d"]))
    assert (result.tags, result.unknown_tags, list(result.ids)) == ([["y"]], 2, ["d"])
    assert list(matched(pd.Series(["pear"], index=["e"])).ids) == ["e"]


@pytest.mark.parametrize("new", [[""], ["kiwi"], [[]]])
def test_new_documents_may_have_no_known_word(new):
    assert matched(new).counts.toarray().tolist() == [[0, 0]]


def test_raw_text_finds_given_tokens_that_the_default_tokenizer_would_lose():
    training = Corpus.from_tokens([["Apple", "apple", "c++", "mp3", "pie"]])
    result = matched(["Apple, c++ (MP3) apple-pie"], training)
    assert result.counts.toarray().tolist() == [[1, 1, 1, 1, 1]]


def test_a_tokenizer_is_reused_and_is_asked_for_when_lost():
    training = Corpus.from_texts(["a b/C"], tokenizer=lambda text: text.split("/"))
    assert matched(["C/a b/C"], training).counts.toarray().tolist() == [[2, 1]]
    lost = dataclasses.replace(training.tokenizing, tokenizer=None)
    assert matched([["C"]], training, tokenizing=lost).lengths.tolist() == [1]
    with pytest.raises(InputError, match="tokenizer="):
        matched(["C"], training, tokenizing=lost)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("pear", "Wrap it in a list"),
        ([], "no documents"),
        (np.eye(2, dtype=int), "from_counts"),
        (TRAINING.counts, "from_counts"),
        ([["pear"], "apple"], r"new\[1\] is a string"),
    ],
)
def test_bad_new_data_is_named(new, message):
    with pytest.raises(InputError, match=message):
        matched(new)
