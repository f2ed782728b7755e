"""Simulating corpora from the models."""

import numpy as np
import pytest
from models.zoo import MODELS, simulated
from scipy import stats

from ppl_models import CTM, InputError, MultinomialMixture, SubtopicMixture, datasets

each_model = pytest.mark.parametrize("name", MODELS)


def assert_drawn_from(table, given, drawn):
    """Check by a chi-squared test that each `drawn[i]` comes from the row `table[given[i]]`."""
    observed = np.zeros(table.shape)
    np.add.at(observed, (given, drawn), 1)
    expected = observed.sum(1, keepdims=True) * table
    common = expected > 5  # The chi-squared approximation holds only for these cells.
    assert common.sum() >= 3
    statistic = ((observed - expected)[common] ** 2 / expected[common]).sum()
    assert stats.chi2.sf(statistic, common.sum()) > 1e-4


@each_model
def test_frequencies_follow_the_parameters(name):
    train, _, truth = simulated(name)
    doc, word = train.word_tokens
    if "z" in truth:
        # The training documents are the first of those that were simulated.
        z = truth["z"].values[: len(doc)]
        assert_drawn_from(truth["doc_topic"].values, doc, z)
        assert_drawn_from(truth["topic_word"].values, z, word)
        tag_doc, tag = train.tag_tokens
        if name == "lda":
            assert len(tag) == 0
            return
        y = truth["y"].values[: len(tag)]
        assert all(topic in z[doc == d] for d, topic in zip(tag_doc, y, strict=True))
        relevant = np.ones(len(tag), bool)
        if "r" in truth:
            relevant = truth["r"].values[: len(tag)] == 1
        assert_drawn_from(truth["topic_tag"].values, y[relevant], tag[relevant])
    else:
        axis = "subtopic" if "subtopic_word" in truth else "label"
        component = truth.get_index(axis).get_indexer(truth[f"assigned_{axis}"].values)
        assert_drawn_from(truth[f"{axis}_word"].values, component[doc], word)
        assert train.labels == [*truth["assigned_label"].values[:24], *[None] * 36]


@each_model
def test_an_earlier_truth_can_be_given_whole(name):
    model, sizes = MODELS[name]
    train, _, truth = simulated(name)
    corpus, again = model.simulate(120, seed=1, params=truth, **sizes)
    assert corpus.vocabulary == train.vocabulary
    assert (corpus[:60].counts != train.counts).nnz
    for variable in set(truth) - {"z", "y", "r", "doc_label"}:
        if not variable.startswith("assigned"):
            np.testing.assert_allclose(again[variable], truth[variable], atol=1e-12)


@pytest.mark.parametrize("name", ["subtopic", "nctm"])
@pytest.mark.long
def test_an_earlier_truth_serves_another_number_of_documents(name):
    model, _ = MODELS[name]
    _, _, truth = simulated(name)
    corpus, again = model.simulate(7, params=truth)
    assert len(corpus) == 7
    table = "topic_word" if name == "nctm" else "subtopic_word"
    np.testing.assert_allclose(again[table], truth[table], atol=1e-12)


def test_the_seed_settles_the_corpus():
    def counts(seed):
        train, _, _ = simulated.__wrapped__("mixture", seed)  # This bypasses the cache.
        return train.counts

    first, again, other = counts(0), counts(0), counts(1)
    assert (first != again).nnz == 0
    assert (first != other).nnz > 0


def test_like_gives_sizes_and_names():
    like = datasets.bookmarks()
    corpus, truth = CTM(2).simulate(like=like)
    assert (corpus.vocabulary, corpus.tag_vocabulary) == (like.vocabulary, like.tag_vocabulary)
    assert list(corpus.lengths) == list(like.lengths)
    assert list(map(len, corpus.tags)) == list(map(len, like.tags))
    assert list(truth["doc"].values) == list(like.ids)
    assert (corpus.counts != like.counts).nnz


def test_sizes_and_fixed_parameters():
    params = {"topic_word": [[1, 0, 0, 0], [0, 1, 0, 0]], "doc_topic": [[1, 0], [1, 0], [0, 1]]}
    corpus, truth = CTM(2).simulate(3, params=params, doc_length=[2, 0, 5], n_tags=0)
    assert corpus.counts.toarray().tolist() == [[2, 0, 0, 0], [0, 0, 0, 0], [0, 5, 0, 0]]
    assert corpus.tag_vocabulary == ()
    assert "topic_tag" not in truth


@pytest.mark.long
def test_subtopics_by_label():
    corpus, _ = SubtopicMixture({"other": 3}).simulate(10)
    assert corpus.classes == ("other", "label0")
    corpus, truth = SubtopicMixture({"spam": 3, "ham": 1}).simulate(10, labeled=1.0)
    assert list(truth["subtopic"].values) == ["ham/0", "spam/0", "spam/1", "spam/2"]
    assert corpus.labels == [name.split("/")[0] for name in truth["assigned_subtopic"].values]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MultinomialMixture(normalize_length=10), {}, "normalize_length"),
        (MultinomialMixture(), {"n_tags": 3}, "no option 'n_tags'"),
        (MultinomialMixture(), {"labeled": 2}, "labeled"),
        (MultinomialMixture(), {"params": {"label_weight": [0.5, 0.6]}}, "sum to 1"),
        (MultinomialMixture(), {"params": {"label_weight": "even"}}, "label_weight"),
        (MultinomialMixture(), {"params": {"label_word": [[1], [0.5, 0.5]]}}, "label_word"),
        (MultinomialMixture(), {"params": [0.5, 0.5]}, "params"),
        (SubtopicMixture(2), {"params": {"label_subtopic": np.eye(2)}}, "label_subtopic"),
        (CTM(2), {"params": {"topic_wrod": np.eye(2)}}, "topic_wrod"),
        (CTM(2), {"params": {"topic_word": np.eye(3)}}, "topic_word.*shape"),
        (CTM(2), {"n_docs": 0}, "n_docs"),
        (CTM(2), {"doc_length": -1}, "doc_length"),
        (CTM(2), {"like": ["a text"]}, "like"),
    ],
)
def test_bad_requests_are_refused_by_name(model, options, message):
    with pytest.raises(InputError, match=message):
        model.simulate(**options)
