"""The kernel for many topics: its lists, its tally, and results with thousands of topics."""

import tracemalloc
from unittest import mock

import jax
import numpy as np
import pytest
import xarray as xr

from inference.backend.loops import NEW_CODE_GENERATOR
from inference.topics.sparse_sampler import SparseSampler
from ppl_models import CTM, NCTM, Corpus, datasets, limits, load
from ppl_models.posterior import recurrence
from ppl_models.posterior.posterior import largest

KEY = jax.random.key(0)
SHORT = {"sweep": "sparse", "chains": 2, "warmup": 20, "progress": False}


def awkward():
    """Words in every topic and in one, lone words, an empty document, and 80 tags on one."""
    rng = np.random.default_rng(0)
    lengths = [300, 1, 1, 0, 1, 5, 40, 2]
    words = [[f"w{v}" for v in rng.zipf(1.6, n).clip(max=30)] for n in lengths]
    tags = [[f"t{u}" for u in rng.integers(6, size=n)] for n in (3, 2, 1, 0, 0, 80, 0, 9)]
    return Corpus.from_tokens(words, tags=tags)


@pytest.mark.parametrize("model", [CTM(3, beta=2), NCTM(40, relevance_by_topic=True)], ids=str)
@pytest.mark.long
def test_a_state_depends_on_its_assignments_alone_and_counts_them(model):
    sampler, dense = (model.sampler(awkward(), sweep=name) for name in ("sparse", "sequential"))
    state = sampler.init(KEY)
    for key in jax.random.split(KEY, 30):
        state = sampler.step(key, state)
        counted = dense.init(KEY, state.assignments)
        np.testing.assert_equal(sampler.tables(state), dense.tables(counted))
        assert sampler.log_joint(state) == pytest.approx(dense.log_joint(counted), rel=1e-12)
    afresh = sampler.init(KEY, state.assignments)
    np.testing.assert_equal(*(jax.device_get(sampler.step(KEY, s).z) for s in (state, afresh)))


@pytest.mark.long
def test_the_sparse_tally_is_the_dense_one_and_a_fit_resumes():
    model, corpus = NCTM(4, alpha=[0.1, 0.2, 0.3, 0.4], beta=[0.1] * 88), datasets.bookmarks()
    options = SHORT | {"learn_priors": True}
    fit = model.fit(corpus, draws=9, **options)
    with mock.patch.object(SparseSampler, "expectations", SparseSampler.__base__.expectations):
        dense = model.fit(corpus, draws=9, **options)
    resumed = model.fit(corpus, draws=4, **options).resume(5, progress=False)
    for other in dense, resumed:
        xr.testing.assert_allclose(other.posterior.means, fit.posterior.means, rtol=1e-9)
        xr.testing.assert_allclose(other.posterior.draws, fit.posterior.draws, rtol=1e-9)


@pytest.mark.skipif(not NEW_CODE_GENERATOR, reason="this JAX gets the dense kernel at any size")
@pytest.mark.long
def test_a_thousand_topics_take_little_more_memory_than_their_means(tmp_path):
    corpus = CTM(20).simulate(3000, n_words=1500, doc_length=10, n_tags=30)[0]
    model, options = (
        NCTM(1000, alpha=0.003),
        {"warmup": 4, "draws": 4, "keep": [], "progress": False},
    )
    with mock.patch.object(limits, "MAX_MEANS_IN_FLOAT64", 10**6):
        model.fit(corpus, **options)  # compiles
        tracemalloc.start()
        fit = model.fit(corpus, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (fit.settings["sweep"], fit.settings["start"]) == ("sparse", "random")
    assert peak < 2 * fit.posterior.means.nbytes
    assert fit.mean("topic_word").dtype == np.float32
    np.testing.assert_allclose(fit.predict_tags(corpus[:3]).sum(axis=1), 1, rtol=1e-5)
    assert len(fit.diagnose().topics) == 1000
    fit.save(tmp_path / "fit.nc")
    assert load(tmp_path / "fit.nc").topics().equals(fit.topics())


def test_many_topics_are_matched_as_few_are():
    rng = np.random.default_rng(0)
    topics, order = rng.dirichlet([0.02] * 300, 400), rng.permutation(400)
    blurred = 0.8 * topics[order] + 0.2 * rng.dirichlet([0.02] * 300, 400)
    coords = {"topic": range(400), "word": [f"w{v}" for v in range(300)]}
    pairs = recurrence.matched(xr.DataArray(blurred, coords), xr.DataArray(topics, coords))
    assert pairs["match"].tolist() == order.tolist() and pairs["recurs"].all()


@pytest.mark.parametrize("n", [1, 3, 9, 20])
def test_the_largest_entries_are_those_of_a_stable_sort(n):
    table = np.random.default_rng(n).integers(4, size=(6, 9)).astype(float)
    np.testing.assert_array_equal(largest(table, n), np.argsort(-table, kind="stable")[:, :n])
