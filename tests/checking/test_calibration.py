"""`sbc` and `geweke` pass the zoo's samplers and fail the planted bugs."""

import numpy as np
import pytest
from planted import planted

from inference.diagnostics import calibration
from ppl_models import CTM, NCTM, InputError, MultinomialMixture, SubtopicMixture, geweke, sbc

MODELS = {
    "mixture": MultinomialMixture(),
    "subtopic": SubtopicMixture(2),
    "ctm": CTM(2),
    "nctm": NCTM(2),
}


@pytest.mark.statistical
@pytest.mark.parametrize("test", [sbc, geweke])
@pytest.mark.parametrize("name", MODELS)
def test_the_samplers_pass(name, test):
    result = test(MODELS[name], simulations=100)
    assert result.verdict == "agree", result
    assert "log likelihood" in result.table.index


@pytest.mark.statistical
@pytest.mark.parametrize(
    ("bug", "name"), [(1, "ctm"), (3, "nctm"), (4, "ctm"), (5, "mixture"), (6, "ctm")]
)
def test_planted_bugs_fail_both(bug, name):
    with planted(bug):
        for test in (sbc, geweke):
            result = test(MODELS[name], simulations=100)
            assert result.verdict == "disagree", result


@pytest.mark.statistical
def test_a_step_put_in_place_of_the_built_in_one_is_the_one_tested():
    def frozen(model, corpus):
        sampler = model.sampler(corpus)
        sampler.step = lambda key, state: state
        return sampler

    assert sbc(MODELS["ctm"], sampler=frozen, simulations=30, thin=1).verdict == "disagree"


def test_the_scores_are_standard_normal_for_a_right_sampler_with_ties():
    rng, n = np.random.default_rng(0), 500
    worlds = rng.poisson(1.0, (n, 60, 6)).astype(float)
    scores = [
        [
            *calibration.uniformity(calibration.ranks(w[:, 0], w[:, 1:], rng)),
            *calibration.drift(w[:, 0], w[:, 1]),
        ]
        for w in worlds
    ]
    np.testing.assert_allclose(np.mean(scores, 0), 0, atol=3.5 / np.sqrt(n))
    np.testing.assert_allclose(np.std(scores, 0), 1, atol=3.5 / np.sqrt(2 * n))


def test_what_cannot_be_calibrated_is_refused():
    with pytest.raises(InputError, match="normalize_length"):
        sbc(MultinomialMixture(normalize_length=10))
    with pytest.raises(InputError, match="simulations"):
        geweke(CTM(2), simulations=3)
