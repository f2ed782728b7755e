"""NUTS, SVI and log densities, on small NumPyro programs whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from kernels.program_runs import log_density, run_nuts, run_svi
from scipy import stats

from inference.backend import compiling
from inference.diagnostics.alignment import align
from inference.diagnostics.arviz_compat import mcse
from inference.programs.densities import unconstrained_log_density
from inference.programs.tracing import jit_with_constants

COUNTS = np.array([6.0, 0.0, 2.0])


def conjugate(counts=COUNTS):
    """Make a program whose posterior is Dirichlet(counts + 1) for p, and Beta(5, 2) for r.

    It also has two edge cases: a simplex with one entry, and a deterministic site.
    """

    def program():
        p = numpyro.sample("p", dist.Dirichlet(jnp.ones(len(counts))))
        r = numpyro.sample("r", dist.Beta(2.0, 2.0))
        with numpyro.plate("doc", 2):
            numpyro.sample("one", dist.Dirichlet(jnp.ones(1)))
        numpyro.deterministic("twice", 2 * p)
        numpyro.factor("data", jnp.log(p) @ counts + 3 * jnp.log(r))

    return program


def nuts(program=None, **options):
    """Make a short run of NUTS, by default on the conjugate program."""
    settings = {"seed": 0, "chains": 2, "warmup": 100, "draws": 100} | options
    return run_nuts(program or conjugate(), **settings)


@pytest.mark.parametrize("counts", [COUNTS, np.arange(70.0) % 5])
@pytest.mark.statistical
def test_nuts_reaches_a_conjugate_posterior(counts):
    run = nuts(conjugate(counts), chains=4, warmup=300, draws=500)
    p = run.draws["p"]
    r = run.draws["r"][..., None]
    exact = stats.dirichlet(counts + 1)
    squared_deviation = (p - exact.mean()) ** 2
    for draws, expected in [(p, exact.mean()), (squared_deviation, exact.var()), (r, 5 / 7)]:
        assert np.all(np.abs(draws.mean((0, 1)) - expected) < 4.5 * mcse(draws))
    np.testing.assert_array_equal(run.draws["one"], np.ones((4, 500, 2, 1)))
    np.testing.assert_allclose(run.draws["twice"], 2 * p)
    last = {name: x[-1, -1] for name, x in run.draws.items()}
    density, _ = unconstrained_log_density(conjugate(counts), last)
    assert run.log_density[-1, -1] == pytest.approx(density)
    assert p.dtype == np.float64
    assert not jax.config.jax_enable_x64


@pytest.mark.long
def test_draws_do_not_depend_on_resuming_thinning_or_other_chains():
    whole = nuts().draws["p"]
    first = nuts(draws=50)
    second = nuts(draws=50, resume=first.states)
    np.testing.assert_array_equal(np.hstack([first.draws["p"], second.draws["p"]]), whole)
    np.testing.assert_array_equal(nuts(draws=20, thin=5).draws["p"], whole[:, 4::5])
    np.testing.assert_array_equal(nuts(chains=1).draws["p"], whole[:1])
    assert not np.array_equal(whole[0], whole[1])
    assert not np.array_equal(nuts(seed=1).draws["p"], whole)


@pytest.mark.parametrize("stop_at", [20, 101])
def test_an_interrupted_run_resumes_exactly(stop_at):
    seen = []

    def press_control_c(count):
        seen.append(count)
        if sum(seen) >= stop_at:
            raise KeyboardInterrupt

    first = nuts(draws=300, on_progress=press_control_c)
    done = first.draws["p"].shape[1]
    assert first.interrupted
    assert done == max(0, sum(seen) - 100)  # The first 100 iterations are warmup.
    assert done < 300
    second = nuts(draws=300 - done, resume=first.states)
    joined = np.hstack([first.log_density, second.log_density])
    np.testing.assert_array_equal(joined, nuts(draws=300).log_density)


def test_other_data_of_the_same_shape_reuse_the_compiled_sampler():
    nuts()
    before = set(compiling._cache)
    run = nuts(conjugate(np.array([0.0, 500.0, 0.0])), warmup=150, draws=7, target_accept=0.8)
    assert set(compiling._cache) == before
    assert run.draws["p"][..., 1].min() > 0.9


@pytest.mark.long
def test_a_program_with_nothing_free():
    def program():
        numpyro.sample("one", dist.Dirichlet(jnp.ones(1)))

    assert np.all(nuts(program).draws["one"] == 1)
    assert np.all(run_svi(program, seed=0, steps=3, draws=2).draws["one"] == 1)


@pytest.mark.long
def test_divergences_are_reported():
    def cliff():
        x = numpyro.sample("x", dist.Normal())
        numpyro.factor("wall", jnp.where(x > 0, 0, -jnp.inf))

    run = nuts(cliff)
    assert run.diverging.any()
    assert run.draws["x"].min() > 0


def test_refusals():
    with pytest.raises(ValueError, match="'z' is discrete"):
        nuts(lambda: numpyro.sample("z", dist.Bernoulli(0.5)))
    with pytest.raises(ValueError, match="another program"):
        nuts(resume=[{}, {}])
    with pytest.raises(ValueError, match="site 'r'"):
        log_density(conjugate(), {"p": np.ones(3) / 3})
    with pytest.raises(ValueError, match="init"):
        run_svi(conjugate(), seed=0, steps=1, draws=1, init={"p": np.ones(2) / 2})


def test_densities_match_their_formulas():
    p = np.array([0.5, 0.2, 0.3])
    r = 0.4
    values = {"p": p, "r": r, "one": np.ones((2, 1))}
    plain = np.log(2) + stats.beta(2, 2).logpdf(r) + COUNTS @ np.log(p) + 3 * np.log(r)
    assert log_density(conjugate(), values) == pytest.approx(plain, abs=1e-12)
    value, gradient = unconstrained_log_density(conjugate(), values)
    assert value == pytest.approx(plain + np.log(p).sum() + np.log(r * (1 - r)), abs=1e-12)
    np.testing.assert_allclose(gradient["p"], COUNTS + 1 - p * (COUNTS + 1).sum(), atol=1e-12)
    assert gradient["r"] == pytest.approx(5 - 7 * r)


def test_large_constants_become_arguments():
    def total(data):
        return jit_with_constants(lambda x: jnp.sum(x * data), 1.0)(2.0)

    assert total(np.ones(10**6)) == 2e6
    before = set(compiling._cache)
    assert total(np.arange(1e6)) == 1e6 * (1e6 - 1)
    assert set(compiling._cache) == before


@pytest.mark.long
def test_svi_starts_at_init_and_approaches_the_evidence():
    start = {"p": np.array([0.1, 0.7, 0.2]), "r": 0.2}
    unmoved = run_svi(conjugate(), seed=0, steps=0, draws=200, init=start)
    for name, value in start.items():
        np.testing.assert_allclose(unmoved.draws[name].mean((0, 1)), value, atol=0.005)
    elbo = run_svi(conjugate(), seed=0, steps=3000, draws=1).elbo[-1000:]
    # The Dirichlet contributes 2! 6! 0! 2! / 10!, and the Beta B(5, 2) / B(2, 2).
    evidence = np.log(2 * 720 * 2 / 3628800) + np.log(6 / 30)
    error = 4 * elbo.std() / np.sqrt(elbo.size)
    assert evidence - 0.2 - error < elbo.mean() < evidence + error


@pytest.mark.parametrize("mixture", [False, True])
@pytest.mark.statistical
def test_svi_recovers_topics(mixture):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(100, 0.1), 4)
    # In a mixture, each document has only one topic.
    shares = np.eye(4)[rng.integers(4, size=150)] if mixture else rng.dirichlet([0.2] * 4, 150)
    counts = rng.multinomial(60, shares @ topics).astype(float)

    def program():
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(jnp.full((4, 100), 0.1)))
        if mixture:
            numpyro.factor("words", jax.nn.logsumexp(counts @ jnp.log(topic_word).T, axis=1))
        else:
            doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(jnp.full((150, 4), 0.2)))
            numpyro.factor("words", counts * jnp.log(doc_topic @ topic_word))

    # A mixture can settle in a local optimum, which a lower ELBO gives away.
    n_runs = 3 if mixture else 1
    runs = [run_svi(program, seed=seed, steps=2000, draws=50) for seed in range(n_runs)]
    best = max(runs, key=lambda run: run.elbo[-200:].mean())
    found = best.draws["topic_word"].mean((0, 1))
    found = found[align(np.stack([topics, found]), 0)[1]]
    total_variation = np.abs(found - topics).sum(1) / 2
    assert total_variation.max() < 0.1
