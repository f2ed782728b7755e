"""The programs in the hands of NumPyro's own tools, and JAX's other settings."""

import jax
import numpy as np
import pytest
from enumeration import CASES
from models.zoo import MODELS, fitted
from numpyro.infer import Predictive
from numpyro.infer.util import log_density

from ppl_models import CategoricalGiven


def test_a_categorical_lists_its_support_and_gives_the_rest_no_density():
    table = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
    distribution = CategoricalGiven(table, np.array([1, 0]))
    support = distribution.enumerate_support()
    np.testing.assert_allclose(np.exp(distribution.log_prob(support)), table[::-1].T, rtol=1e-6)
    assert distribution.enumerate_support(expand=False).shape == (3, 1)
    assert np.isneginf(distribution.log_prob(np.array([-1, 3]))).all()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.long
def test_predictive_draws_new_words_and_single_precision_gives_the_same_density(name):
    fit = fitted(name, "gibbs")
    draws = {site: values[:5] for site, values in fit.to_numpyro().items()}
    predictive = Predictive(fit.model.forward_program(fit.corpus), draws)
    words = jax.jit(predictive)(jax.random.key(0))["word"]
    assert words.shape == (5, fit.corpus.lengths.sum())
    assert np.mean(words == fit.corpus.word_tokens.id) < 0.5

    def density():
        program, first = fit.model.marginal_program(fit.corpus), {n: x[0] for n, x in draws.items()}
        return float(jax.jit(lambda values: log_density(program, (), {}, values)[0])(first))

    with jax.enable_x64(True):
        double = density()
    assert density() == pytest.approx(double, rel=1e-4)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        *(("nctm", {"sweep": s}) for s in ("sequential", "sparse", "parallel", "textbook")),
        *(("mixture", {"sweep": s}) for s in ("sequential", "parallel", "textbook")),
        ("mixture", {"method": "nuts"}),
        ("mixture", {"method": "svi", "steps": 20}),
    ],
)
@pytest.mark.statistical
def test_the_type_of_key_changes_nothing(case, options):
    model, corpus = CASES[case]
    options = (
        options | {"draws": 6, "progress": False} | ({} if "steps" in options else {"warmup": 20})
    )
    with jax.default_prng_impl("rbg"):
        fit, (simulated, _) = model.fit(corpus, **options), model.simulate(like=corpus)
    np.testing.assert_array_equal(fit.history, model.fit(corpus, **options).history)
    assert (simulated.counts != model.simulate(like=corpus)[0].counts).nnz == 0
    if "sweep" in options:
        sampler, key = model.sampler(corpus, sweep=options["sweep"]), jax.random.key(1, impl="rbg")
        assert np.isfinite(sampler.log_joint(sampler.step(key, sampler.init(key))))
