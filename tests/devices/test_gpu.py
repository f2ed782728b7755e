"""The same answers on a GPU. These skip on a machine that has none."""

import jax
import numpy as np
import pytest
from enumeration import CASES, assert_chain_matches_enumeration

from ppl_models import NCTM, datasets, limits, load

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
