"""The story, its summed-out form and the samplers' formulas, against each other and brute force."""

import itertools

import jax
import numpy as np
import numpyro
import pytest
from enumeration import CASES, exact
from kernels.program_runs import log_density
from scipy import special, stats
from scipy.special import logsumexp

from inference.backend.uniforms import uniforms
from inference.dirichlet.collapsed import log_gamma
from inference.programs import stories
from inference.programs.tracing import jit_with_constants
from ppl_models import CTM, NCTM, Corpus

KEY = jax.random.key(0)
SMALL = Corpus.from_tokens([["a", "a", "b"], ["c"], []], tags=[["x", "y"], ["y"], []])
OUTCOMES = {"r": 2, "label": 3, "subtopic": 4}

pytestmark = pytest.mark.long


def random_parameters(program):
    rng, point = np.random.default_rng(0), {}
    for name, site in stories.parameters(program).items():
        p = rng.uniform(0.1, 0.9, site.shape)
        point[name] = p if site.distribution == "Beta" else p / p.sum(-1, keepdims=True)
    return point


@pytest.mark.parametrize("case", CASES)
def test_the_story_summed_over_assignments_is_the_summed_out_form(case):
    model, corpus = CASES[case]
    corpus = SMALL if corpus.tag_vocabulary else corpus[[0, 3, 4, 5]]
    story = model.program(corpus)
    point = random_parameters(story)
    sizes = {name: site.shape[0] for name, site in stories.sites(story).items() if site.discrete}
    outcomes = OUTCOMES | dict.fromkeys("zy", getattr(model, "n_topics", 0))
    choices = [range(outcomes[name]) for name, size in sizes.items() for _ in range(size)]
    every = np.array(list(itertools.product(*choices)))
    columns = dict(
        zip(sizes, np.split(every, np.cumsum(list(sizes.values()))[:-1], 1), strict=True)
    )

    def density(assignments):
        return numpyro.infer.util.log_density(story, (), {}, point | assignments)[0]

    densities = jit_with_constants(jax.vmap(density), columns)(columns)
    summed_out = log_density(model.marginal_program(corpus), point)
    assert logsumexp(densities) == pytest.approx(summed_out, abs=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_log_joint_and_every_conditional_match_the_table_of_all_states(case):
    model, corpus = CASES[case]
    sampler, truth = model.sampler(corpus), exact(model, corpus)
    every = np.concatenate(list(truth.assignments.values()), 1)
    for at in np.random.default_rng(0).choice(len(every), 8, p=truth.probability):
        state = sampler.init(KEY, {site: values[at] for site, values in truth.assignments.items()})
        assert sampler.log_joint(state) == pytest.approx(truth.log_joint[at], abs=1e-9)
        changes = (every != every[at]).sum(1)
        for site, values in truth.assignments.items():
            for i in range(values.shape[1]):
                neighbors = changes == (values[:, i] != values[at, i])
                odds = sampler.conditional(state, site, i)
                expected = np.bincount(
                    values[neighbors, i], truth.probability[neighbors], len(odds)
                )
                np.testing.assert_allclose(odds, expected / expected.sum(), atol=1e-12)


def test_hundreds_of_tags_on_a_short_document_do_not_overflow():
    """Word 0 may leave topic 0 for topic 1, with odds of 2 ** 300 against 2 ** 301."""
    corpus = Corpus.from_tokens([["a", "a", "a"]], tags=[["x"] * 601])
    sampler = CTM(2, alpha=1.0).sampler(corpus)
    state = sampler.init(KEY, {"z": [0, 0, 1], "y": [0] * 300 + [1] * 301})
    np.testing.assert_allclose(sampler.conditional(state, "z", 0), [1 / 3, 2 / 3])
    moved = [int(sampler.step(key, state).z[0]) for key in jax.random.split(KEY, 600)]
    assert np.mean(moved) == pytest.approx(2 / 3, abs=3.3 * np.sqrt(2 / 9 / 600))


@pytest.mark.parametrize("n_topics", [11, 150])
def test_the_fast_loop_draws_from_the_conditional_at_many_topics(n_topics):
    """Many topics take the grid search, which tiny enumerations never reach."""
    corpus = Corpus.from_tokens([["a", "b", "a", "c"] * 5], tags=[["x", "y"]])
    sampler = NCTM(n_topics, alpha=0.5, beta=0.5).sampler(corpus)
    z = np.random.default_rng(0).integers(n_topics, size=20)
    state = sampler.init(KEY, {"z": z, "y": [z[1], n_topics]})
    keys = jax.random.split(KEY, 20_000)
    drawn = np.asarray(jax.lax.map(lambda key: sampler.step(key, state).z[0], keys))
    expected = sampler.conditional(state, "z", 0) * len(keys)
    chi_square = ((np.bincount(drawn, minlength=n_topics) - expected) ** 2 / expected).sum()
    assert chi_square < stats.chi2.ppf(0.999, n_topics - 1)


def test_assignments_that_jax_would_clamp_are_refused():
    sampler = NCTM(2).sampler(SMALL)
    state = sampler.init(KEY)
    with pytest.raises(ValueError, match="from 0 to 1"):
        sampler.init(KEY, {"z": [0, 0, 2, 0]})
    with pytest.raises(ValueError, match="none of its document's words"):
        sampler.init(KEY, {"z": [0, 0, 0, 0], "y": [1, 0, 0]})
    with pytest.raises(ValueError, match="no item 4"):
        sampler.conditional(state, "z", 4)
    with pytest.raises(ValueError, match="site must be one of"):
        sampler.conditional(state, "label", 0)


def test_bulk_uniforms_are_those_of_jax():
    expected = jax.random.uniform(KEY, (1000,))
    np.testing.assert_array_equal(
        jax.jit(uniforms, static_argnums=(1, 2))(KEY, 990, 10), expected[10:]
    )


def test_so_are_those_in_float64():
    with jax.enable_x64(True):
        expected = jax.random.uniform(KEY, (1000,), float)
        np.testing.assert_array_equal(uniforms(KEY, 1000, float64=True), expected)


def test_log_gamma_is_scipys_over_the_range_of_priors_and_counts():
    x = np.geomspace(1e-8, 1e15, 2000)
    with jax.enable_x64(True):
        np.testing.assert_allclose(log_gamma(x), special.gammaln(x), rtol=1e-14, atol=1e-13)
