"""On a survey of 341 short answers, fits find topics, and each piece of their advice helps."""

import re

import numpy as np
import pytest

from ppl_models import CTM, Corpus, MultinomialMixture, load, read_corpus

pytestmark = pytest.mark.statistical
QUIET = {"progress": False}


@pytest.fixture(scope="module")
def survey(data_folder):
    return read_corpus(data_folder / "survey.jsonl.gz", stop_words="english")


def n_reliable(fit):
    return (fit.topics()["status"] == "reliable").sum()


def advice(fit):
    return " ".join(fit.diagnose().advice)


def test_default_fits_find_reliable_topics(survey):
    fits = [CTM(3).fit(survey, seed=seed, keep=[], **QUIET) for seed in range(5)]
    assert sum(n_reliable(fit) >= 2 for fit in fits) >= 4
    assert not any("may have no topics" in advice(fit) for fit in fits)


@pytest.mark.parametrize("n_topics", [3, 2])
def test_shuffled_words_have_none_though_the_chains_may_agree(survey, n_topics, tmp_path):
    words = np.random.default_rng(0).permutation(survey.word_tokens.id)
    answers = np.split(words, survey.lengths.cumsum()[:-1])
    fit = CTM(n_topics).fit(Corpus.from_tokens([a.tolist() for a in answers]), keep=[], **QUIET)
    assert n_reliable(fit) == 0
    assert "may have no topics" in advice(fit)
    fit.save(tmp_path / "fit.nc", include_data=False)
    assert load(tmp_path / "fit.nc").topics()["status"].equals(fit.topics()["status"])


def test_a_random_start_is_led_to_the_merged_one(survey):
    """A long warmup takes a random start past "drifting", and sometimes to the topics too."""
    gains = []
    for seed in range(4):
        random = CTM(3).fit(survey, start="random", warmup=3000, seed=seed, keep=[], **QUIET)
        assert "may have no topics" not in advice(random)
        if 'start="merged"' in advice(random):
            merged = CTM(3).fit(survey, start="merged", seed=seed, keep=[], **QUIET)
            gains.append(n_reliable(merged) - n_reliable(random))
    assert sum(gains) > 0


def test_too_many_topics_are_told_to_be_fewer(survey):
    many = CTM(60).fit(survey, keep=[], **QUIET)
    assert "Lower n_topics" in advice(many)
    assert n_reliable(CTM(3).fit(survey, keep=[], **QUIET)) / 3 > n_reliable(many) / 60


def test_rising_chains_settle_after_the_warmup_that_they_ask_for(survey):
    early = CTM(3).fit(survey, start="random", warmup=0, draws=30, **QUIET)
    assert early.diagnose().state == "drifting"
    more = int(re.search(r"resume\(warmup=(\d+)\)", advice(early))[1])
    assert early.resume(warmup=more, **QUIET).diagnose().state != "drifting"


def test_svi_puts_most_words_in_one_topic_and_says_that_gibbs_would_not(survey):
    fit = CTM(3).fit(survey, method="svi", **QUIET)
    diagnosis = fit.diagnose()
    assert (diagnosis.ok, diagnosis.state) == (False, "empty topics")
    assert 'method="gibbs"' in advice(fit)
    assert "topics empty" in fit.methods()
    assert "generic" not in set(CTM(3).fit(survey, keep=[], **QUIET).topics()["status"])


def test_clusters_of_short_answers_are_not_told_to_use_shorter_documents(survey):
    fit = MultinomialMixture(n_clusters=3).fit(survey, **QUIET)
    assert "never leave their cluster" in advice(fit)
    assert "shorter documents" not in advice(fit)
