"""What a GPU would run: its results on this machine, and the shape of its compiled programs."""

import contextlib
import functools
import re
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
import xarray as xr
from enumeration import CASES
from scipy import sparse, special, stats

from inference.backend import compiling, devices
from inference.dirichlet import draws
from inference.dirichlet.minka import fitted_concentration
from inference.drivers import resident
from inference.topics.fold_in import fold_in
from inference.topics.merging import merged, merged_on_device
from ppl_models import CTM, NCTM, Corpus, SubtopicMixture, datasets, limits, load
from ppl_models.results import saving

SHORT = {"sweep": "parallel", "chains": 2, "warmup": 8, "progress": False}


@contextlib.contextmanager
def as_on_a_gpu():
    """The code takes its branches for an accelerator. What that compiles is kept apart."""
    with (
        mock.patch.object(devices, "accelerated", lambda: True),
        mock.patch.object(compiling, "_cache", type(compiling._cache)()),
    ):
        yield


class Recorded(Exception):
    pass


def program_of(module, name, run):
    """The program for CUDA that `run` would compile from this function of the module."""

    def instead(function, donate=()):
        def lower(*args, **static):
            jitted = jax.jit(functools.partial(function, **static))
            raise Recorded(jitted.trace(*args).lower(lowering_platforms=("cuda",)).as_text())

        return lower if function.__name__ == name else compiling.compiled(function, donate)

    with as_on_a_gpu(), mock.patch(f"inference.{module}.compiled", instead):  # noqa: SIM117
        with pytest.raises(Recorded) as recorded:
            run()
    return str(recorded.value)


def loops_and_host_calls(program):
    calls = re.findall(r"custom_call @(\w+)|stablehlo\.(outfeed|infeed|send|recv)\b", program)
    return len(re.findall(r"stablehlo\.while", program)), calls


@functools.cache
def of_real_size():
    rng, docs = np.random.default_rng(0), 10_000
    entries = np.arange(docs).repeat(100), rng.integers(20_000, size=100 * docs)
    return Corpus.from_counts(
        sparse.csr_matrix((np.ones(100 * docs, int), entries)),
        tags=[[f"t{u}" for u in row] for row in rng.integers(1000, size=(docs, 5))],
        labels=[f"c{d % 20}" if d % 9 == 0 else None for d in range(docs)],
    )


@pytest.mark.parametrize("model", [NCTM(100), SubtopicMixture(2)], ids=str)
@pytest.mark.long
def test_the_one_loop_of_a_gibbs_fit_is_over_sweeps_and_it_never_calls_the_host(model):
    run = functools.partial(
        model.fit, of_real_size(), sweep="parallel", warmup=0, draws=2, chains=1
    )
    assert loops_and_host_calls(program_of("drivers.resident", "sweeps", run)) == (1, [])


def test_em_has_no_loop_and_fold_in_only_that_of_its_iterations():
    corpus = of_real_size()[:2000]
    cases = {
        ("mixture.em", "_sharded_e_step", 0): lambda: SubtopicMixture(2).fit(corpus, method="em"),
        ("topics.em", "_visit_block", 0): lambda: NCTM(4).fit(corpus, method="em"),
        ("topics.fold_in", "_settled_together", 1): lambda: fold_in(
            corpus.counts, np.ones((4, corpus.counts.shape[1])), 0.1
        ),
    }
    for (module, name, loops), run in cases.items():
        assert loops_and_host_calls(program_of(module, name, run)) == (loops, [])


def test_a_serial_sweep_would_show():
    run = functools.partial(CTM(4).fit, of_real_size(), sweep="sequential", start="random")
    assert loops_and_host_calls(program_of("backend.batching", "scored_step", run))[0] > 1


@pytest.mark.statistical
def test_a_whole_fit_makes_few_calls_and_counts_nothing_on_the_host():
    model, calls, advance = NCTM(4), [], resident.advance
    never = mock.Mock(side_effect=AssertionError("a table came to the host"))

    def counted(program, plan, numbers, *rest):
        calls.append(len(numbers))
        advance(program, plan, numbers, *rest)

    with (
        as_on_a_gpu(),
        mock.patch.object(resident, "advance", counted),
        mock.patch("inference.topics.search.merged", never),
        mock.patch("inference.dirichlet.minka._on_host", never),
        mock.patch("inference.dirichlet.sampler._sample", never),
    ):
        options = {"start": "merged", "learn_priors": ["alpha"], "warmup": 40, "draws": 400}
        fit = model.fit(datasets.bookmarks(), chains=2, progress=False, **options)
    assert fit.settings["sweep"] == "parallel" and fit.model.alpha != model.alpha
    assert sum(calls) == 2 * 440 and len(calls) < 2 * 440 / 5
    assert fit.noise_tags()["tag"][0] == "toread"


@pytest.mark.parametrize("case", ["mixture", "tempered", "by_topic"])
@pytest.mark.statistical
def test_the_tally_on_the_device_is_the_hosts_and_a_fit_resumes(case):
    model, corpus = CASES[case]
    fit = model.fit(corpus, draws=9, thin=2, **SHORT)
    with mock.patch.object(type(model.sampler(corpus, sweep="parallel")), "program", None):
        by_host = model.fit(corpus, draws=9, thin=2, **SHORT)
    assert list(fit.posterior.means) == list(by_host.posterior.means)
    xr.testing.assert_allclose(fit.posterior.means, by_host.posterior.means, rtol=1e-9)
    assert fit.posterior.draws.sizes == by_host.posterior.draws.sizes
    # With so little room for draws, a round takes several calls.
    with mock.patch.object(resident, "MAX_STORED_NUMBERS_PER_CALL", 100):
        resumed = model.fit(corpus, draws=4, thin=2, **SHORT).resume(5, progress=False)
    xr.testing.assert_allclose(resumed.posterior.draws, fit.posterior.draws, rtol=1e-9)
    xr.testing.assert_allclose(resumed.posterior.means, fit.posterior.means, rtol=1e-9)


@pytest.mark.parametrize("sweep", ["parallel", "sequential"])
@pytest.mark.parametrize("case", ["mixture", "by_topic"])
@pytest.mark.long
def test_a_fit_whose_means_are_float32_resumes_and_checkpoints(case, sweep, monkeypatch, tmp_path):
    (model, corpus), options = CASES[case], SHORT | {"sweep": sweep}
    whole = model.fit(corpus, draws=9, **options).posterior
    monkeypatch.setattr(limits, "MAX_MEANS_IN_FLOAT64", 0)
    resumed = model.fit(corpus, draws=4, **options).resume(5, progress=False)
    checkpoint = {"checkpoint": tmp_path / "run.nc", "checkpoint_every": 0}
    for fit in resumed, model.fit(corpus, draws=9, **options, **checkpoint):
        assert {mean.dtype for mean in fit.posterior.means.values()} == {np.dtype("float32")}
        xr.testing.assert_allclose(fit.posterior.draws, whole.draws, rtol=1e-9)
        xr.testing.assert_allclose(fit.posterior.means, whole.means, rtol=1e-5)


@pytest.mark.statistical
def test_batches_of_tokens_change_no_draw():
    sampler, key = NCTM(4).sampler(datasets.bookmarks(), sweep="parallel"), jax.random.key(0)
    whole = sampler.step(key, sampler.init(key)).assignments
    with as_on_a_gpu(), mock.patch.object(devices, "CELLS_ON_ACCELERATOR", 200):
        batched = sampler.step(key, sampler.init(key)).assignments
    np.testing.assert_equal(*jax.device_get((batched, whole)))


@pytest.mark.parametrize("case", ["tempered", "nctm"])
@pytest.mark.long
def test_em_gives_what_it_gives_on_a_cpu(case):
    model, corpus = CASES[case]
    run = functools.partial(model.fit, corpus, method="em", max_iter=5, tol=0, progress=False)
    with as_on_a_gpu(), mock.patch.object(devices, "CELLS_ON_ACCELERATOR", 100):
        together = run()
    np.testing.assert_allclose(together.history, run().history, rtol=1e-7)
    xr.testing.assert_allclose(together.posterior.means, run().posterior.means, rtol=1e-5)


@pytest.mark.long
def test_so_does_fold_in():
    corpus, truth = CTM(5, alpha=1).simulate(30, doc_length=8)
    counts = sparse.vstack([corpus.counts, 0 * corpus.counts[:1]]).tocsr()
    with as_on_a_gpu():
        together = fold_in(counts, truth["topic_word"].values, 1.0)
    np.testing.assert_allclose(
        together, fold_in(counts, truth["topic_word"].values, 1.0), atol=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_so_do_merging_and_learning_priors(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.gamma(0.2, 9, (9, 12, 8))) * (np.arange(8) < 7)
    n_dk, n_vk = counts.sum(1), counts.sum(0)
    with jax.enable_x64(True):
        home = compiling.compiled(merged_on_device)(n_dk, n_vk, 7, 3, 0.3, 0.1, most=1024)
    np.testing.assert_array_equal(home[:7], merged(n_dk[:, :7], n_vk[:, :7], 3, 0.3, 0.1))
    for prior in np.array(0.5), np.linspace(0.1, 1, 8):
        kinds = np.asarray, sparse.csr_array, jax.device_put
        found = [fitted_concentration([kind(n_dk), kind(n_vk)], prior) for kind in kinds]
        np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-8)


@pytest.mark.parametrize("shape", [1e-3, 0.1, 1, 30, 1e7])
def test_the_gamma_draws_have_their_distribution(shape):
    shapes = np.full(200_000, shape, np.float32)
    logs = np.asarray(jax.jit(draws.log_gammas)(jax.random.key(0), shapes), float)
    tail = np.exp(np.minimum(shape * logs - special.gammaln(shape + 1), 0))  # where exp underflows
    quantiles = np.where(logs < -50, tail, special.gammainc(shape, np.exp(logs)))
    assert stats.kstest(quantiles, "uniform").pvalue > 0.001 / 5


@pytest.mark.long
def test_a_fit_of_the_first_releases_parallel_sweep_resumes():
    fit = load(Path(__file__).parents[1] / "saving" / "format1" / "parallel.nc")
    resumed = fit.resume(3, progress=False)
    assert resumed.settings["sweep"] == "parallel"
    xr.testing.assert_equal(resumed.history[:, :-3], fit.history)
    assert np.isfinite(resumed.history).all()


@pytest.mark.long
def test_a_search_on_the_device_goes_on_from_its_checkpoint(monkeypatch, tmp_path):
    corpus, save = datasets.bookmarks(), saving.save_checkpoint
    options = SHORT | {"start": "merged", "draws": 3}
    checkpoint = {"checkpoint": tmp_path / "run.nc", "checkpoint_every": 0}

    def then_die(model, posterior, path):
        save(model, posterior, path)
        if posterior.search_states[0]["stage"] > 0:
            raise SystemExit

    with as_on_a_gpu():
        whole = CTM(3).fit(corpus, **options)
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(saving, "save_checkpoint", then_die)
            CTM(3).fit(corpus, **options, **checkpoint)
        again = CTM(3).fit(corpus, **options, **checkpoint)
    xr.testing.assert_identical(again.history, whole.history)
