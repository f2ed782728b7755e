"""A tiny corpus's shortcuts give what the compiled log joint and single draws do."""

import numpy as np
import pytest
import xarray as xr
from tiers import quick_only

from inference.dirichlet import sampler as dirichlet
from inference.topics import tiny_sampler
from ppl_models import CTM, LDA, NCTM, Corpus, datasets

MODELS = {
    "nctm": NCTM(4),
    "by topic": NCTM(3, relevance_by_topic=True, noise_gamma=0.3),
    "vectors": CTM(2, alpha=[0.1, 2], beta=np.linspace(0.01, 1, 88)),
    "keywords": LDA(3, keywords={"baking": ["flour"]}),
    "one topic": NCTM(1),
}


@pytest.mark.parametrize("name", quick_only(MODELS, "nctm"))
def test_a_whole_fit_is_the_same_without_them(name, monkeypatch):
    model, corpus = MODELS[name], datasets.bookmarks()
    options = {"warmup": 70, "draws": 90, "thin": 2, "chains": 2, "progress": False}
    assert model.sampler(corpus).draws_in_batches
    tiny = model.fit(corpus, **options).posterior
    monkeypatch.setattr(tiny_sampler, "MAX_TERMS", 0)
    assert not model.sampler(corpus).draws_in_batches
    usual = model.fit(corpus, **options).posterior
    xr.testing.assert_allclose(tiny.history, usual.history, rtol=1e-11)
    xr.testing.assert_allclose(tiny.draws, usual.draws, rtol=1e-11, atol=0)
    xr.testing.assert_allclose(tiny.means, usual.means, rtol=1e-11, atol=0)


def test_rows_that_could_underflow_are_drawn_as_they_are_alone():
    rng = np.random.default_rng(0)
    tables = {"a": 1e-3 + rng.poisson(0.6, (40, 2, 3)), "b": 0.5 + rng.poisson(2, (40, 4))}
    tables["b"][::7, 0] = 0
    keys = rng.integers(2**32, size=(40, 2), dtype=np.uint32)
    together = dirichlet.sample_each(keys, tables)
    assert (tables["a"].max(-1) < 1).any()
    for i, key in enumerate(keys):
        own_rng = dirichlet.generator(key)
        for name, table in tables.items():
            np.testing.assert_allclose(together[name][i], dirichlet._sample(own_rng, table[i]))


def test_a_larger_corpus_keeps_the_compiled_log_joint():
    corpus = Corpus.from_counts(np.ones((500, 600), int))
    assert not LDA(2).sampler(corpus).draws_in_batches
