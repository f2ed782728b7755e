"""`agreement` gives the right verdict, matches entries by name, and refuses unlike fits."""

import dataclasses

import numpy as np
import pytest
from enumeration import CASES

from inference.diagnostics.arviz_compat import posterior_of
from ppl_models import Corpus, InputError, agreement

pytestmark = pytest.mark.long

MODEL, CORPUS = CASES["ctm"]


def fitted(model=MODEL, corpus=CORPUS, **options):
    """A Gibbs fit that is long enough to converge, unless the options say otherwise."""
    options = {"warmup": 100, "draws": 700} | options
    return model.fit(corpus, progress=False, **options)


@pytest.fixture(scope="module")
def first():
    return fitted()


@pytest.fixture(scope="module")
def second():
    return fitted(seed=1)


def test_two_seeds_agree_in_what_does_not_depend_on_topic_order(first, second):
    result = agreement(first, second)
    assert result.verdict == "agree"
    assert list(result.table.index) == ["doc_word", "doc_tag", "log_likelihood"]
    assert "order of the topics" in result.settings["skipped"]["topic_word"]
    assert "standard deviations apart" in result.reasons[0]


def test_other_priors_disagree(first):
    with_other_prior = fitted(dataclasses.replace(MODEL, beta=2.0))
    assert agreement(first, with_other_prior).verdict == "disagree"


@pytest.mark.parametrize(
    ("options", "advice"), [({"draws": 30}, "more draws"), ({"chains": 1}, "Run 4 chains")]
)
def test_short_and_single_chains_are_inconclusive(first, options, advice):
    result = agreement(first, fitted(**options), var_names=["doc_word"])
    assert result.verdict == "inconclusive"
    assert advice in " ".join(result.reasons)


def test_a_frozen_chain_is_inconclusive(first, second):
    frozen = posterior_of(second.to_arviz()).copy(deep=True)
    for variable in frozen.values():
        variable.values[0] = variable.values[0, 0]  # The first chain repeats its first draw.
    result = agreement(first.to_arviz(), frozen)
    assert result.verdict == "inconclusive"
    assert "frozen" in " ".join(result.reasons)


def test_entries_are_matched_by_coordinate(first, second):
    draws = posterior_of(second.to_arviz())
    reordered = draws.isel(word=[2, 0, 1])
    assert agreement(first, reordered).verdict == "agree"
    misnamed = draws.assign_coords(word=np.roll(draws["word"].values, 1))
    assert agreement(first, misnamed).verdict == "disagree"


def test_what_cannot_be_compared_is_refused(first):
    other_corpus = Corpus.from_tokens([["a", "b", "b"], ["c"], [], ["b"]], tags=CORPUS.tags)
    with pytest.raises(InputError, match="different corpora"):
        agreement(first, fitted(corpus=other_corpus, draws=5).to_arviz())
    with pytest.raises(InputError, match="3 and 2 topics.*perplexity"):
        agreement(first, fitted(dataclasses.replace(MODEL, n_topics=2, alpha=1.0), draws=5))
    with pytest.raises(InputError, match="approximation.*perplexity"):
        agreement(first, MODEL.fit(CORPUS, method="em", progress=False))
    with pytest.raises(InputError, match="order of the topics"):
        agreement(first, first, var_names=["topic_word"])
    with pytest.raises(InputError, match="fits or ArviZ data"):
        agreement(first, "fit.nc")
