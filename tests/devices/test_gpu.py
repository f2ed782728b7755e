"""The same answers on a GPU. These skip on a machine that has none."""

import jax
import numpy as np
import pytest
from enumeration import CASES, assert_chain_matches_enumeration

from ppl_models import NCTM, datasets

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
