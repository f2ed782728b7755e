"""The same answers on a GPU. These skip on a machine that has none."""

import jax
import numpy as np
import pytest
import xarray as xr
from enumeration import CASES, assert_chain_matches_enumeration

from inference.topics import search_sample
from ppl_models import LDA, NCTM, InputError, ModelWarning, datasets, limits, load

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")


@pytest.mark.parametrize("case", CASES)
def test_the_automatic_sweep_is_the_parallel_one_and_is_exact(case):
    model, corpus = CASES[case]
    assert model.sampler(corpus).program
    assert_chain_matches_enumeration(model, corpus)


def test_a_whole_fit_finds_the_noise_tag():
    fit = NCTM(4).fit(datasets.bookmarks(), draws=200, progress=False)
    assert fit.settings["sweep"] == "parallel"
    assert fit.noise_tags()["tag"][0] == "toread"


@pytest.mark.parametrize("case", CASES)
def test_em_climbs(case):
    model, corpus = CASES[case]
    history = model.fit(corpus, method="em", progress=False).history.values
    assert np.diff(history).min() > -1e-8
    assert history[-1] > history[0]


@pytest.mark.parametrize(
    "most_doubles", [limits.MAX_MEANS_IN_FLOAT64, 0], ids=["float64", "float32"]
)
def test_a_saved_fit_resumes(most_doubles, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "MAX_MEANS_IN_FLOAT64", most_doubles)
    fit = NCTM(4).fit(datasets.bookmarks(), warmup=20, draws=10, progress=False)
    fit.save(tmp_path / "fit.nc")
    longer = load(tmp_path / "fit.nc").resume(5, progress=False)
    np.testing.assert_array_equal(longer.history[:, :-5], fit.history)
    np.testing.assert_allclose(longer.mean("topic_word").sum("word"), 1, rtol=1e-5)


def test_a_fit_made_on_the_cpu_stays_there_when_it_is_resumed():
    model, corpus, gpu = NCTM(4), datasets.bookmarks(), jax.devices()[0]
    allocations = gpu.memory_stats()["num_allocs"]
    with jax.default_device(jax.devices("cpu")[0]):
        first, whole = (model.fit(corpus, draws=n, progress=False) for n in (10, 15))
        first.suggest_tags(["apple pie"])
    assert first.settings["sweep"] == "sequential"
    with pytest.warns(ModelWarning, match="for a CPU"):
        resumed = first.resume(5, progress=False)
    xr.testing.assert_identical(resumed.history, whole.history)
    assert gpu.memory_stats()["num_allocs"] == allocations


def test_a_fit_too_large_for_the_card_is_refused(monkeypatch):
    limit = jax.devices()[0].memory_stats()["bytes_limit"]
    monkeypatch.setattr(limits, "WORKING_BYTES_PER_TOKEN", limit)
    with pytest.raises(InputError, match=f"may use {limits.size_text(limit)}"):
        NCTM(4).fit(datasets.bookmarks())


def test_a_search_of_a_sample_finds_the_planted_topics(monkeypatch):
    monkeypatch.setattr(search_sample, "MAX_TOKENS", 30_000)
    corpus, truth = LDA(5, beta=0.05).simulate(2000, n_words=500, doc_length=50)
    topics = LDA(5).fit(corpus, draws=20, progress=False).mean("topic_word").values
    assert np.minimum(topics[:, None], truth["topic_word"].values).sum(-1).max(0).min() > 0.7
