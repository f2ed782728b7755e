"""Long-lived use: the same results anywhere, Ctrl-C, invariants, and what gets compiled."""

import os
import pickle
import signal
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest
import xarray as xr
from enumeration import CASES
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.backend import batching as blocks
from inference.backend import compiling
from inference.drivers import chains, interrupts
from inference.drivers import gibbs_kernel as gibbs
from inference.topics.sampler import TopicSampler
from ppl_models import CTM, NCTM, Corpus, InputError, SubtopicMixture, datasets, limits
from ppl_models.fitting import gibbs as gibbs_run

MODEL, CORPUS = CASES["nctm"]


def fitted(model=MODEL, **options):
    return model.fit(CORPUS, **{"warmup": 8, "draws": 20, "progress": False} | options)


@pytest.mark.long
def test_another_process_hash_seed_and_core_count_give_the_same_fit():
    script = (
        "import os\n"
        "if hasattr(os, 'sched_setaffinity'):\n"
        "    first, *more = os.sched_getaffinity(0)\n"
        "    os.sched_setaffinity(0, [first] if more else range(os.cpu_count()))\n"
        "from ppl_models import NCTM, datasets\n"
        "print(NCTM(4).fit(datasets.bookmarks(), warmup=8, draws=8).history.values.tolist())"
    )
    environment = os.environ | {"PYTHONHASHSEED": "123", "PYTHONPATH": os.pathsep.join(sys.path)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    there = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    here = NCTM(4).fit(datasets.bookmarks(), warmup=8, draws=8, progress=False)
    assert there.stdout.strip() == str(here.history.values.tolist())
    assert "NCTM by Gibbs" in there.stderr


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(gibbs, "THREADED_SWEEP_SECONDS", 0)
    monkeypatch.setattr(chains, "cores", lambda: 2)
    threaded = fitted()
    monkeypatch.setattr(gibbs, "THREADED_SWEEP_SECONDS", np.inf)
    xr.testing.assert_identical(threaded.posterior.draws, fitted().posterior.draws)


@pytest.mark.skipif(chains.cores() < 2, reason="this process has one core")
@pytest.mark.parametrize("n_chains", [1, 2], ids=["tally on the spare core", "a chain a core"])
def test_chains_on_two_real_cores_give_the_draws_of_one(monkeypatch, n_chains):
    def fit_and_threads():
        threads, draw = set(), gibbs.Gibbs.draw

        def noted(*arguments, **options):
            threads.add(threading.current_thread())
            return draw(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(gibbs.Gibbs, "draw", noted)
            options = {"chains": n_chains, "start": "random", "warmup": 4, "draws": 30}
            fit = CTM(8).fit(corpus, progress=False, **options)
        return fit.posterior, threads - {threading.current_thread()}

    # Large enough that the sweeps overlap, and that each writes over its state.
    corpus = Corpus.from_counts(np.random.default_rng(0).poisson(0.2, (1000, 500)))
    monkeypatch.setattr(gibbs, "THREADED_SWEEP_SECONDS", 0)
    together, other_threads = fit_and_threads()
    assert len(other_threads) > 1
    monkeypatch.setattr(gibbs, "THREADED_SWEEP_SECONDS", np.inf)
    in_turn, other_threads = fit_and_threads()
    assert not other_threads
    xr.testing.assert_identical(together.draws, in_turn.draws)
    xr.testing.assert_identical(together.means, in_turn.means)


@pytest.mark.parametrize("at_sweep", [3, 60])
def test_ctrl_c_keeps_what_was_finished(monkeypatch, request, at_sweep):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    calls, sweeps = iter(range(10**6)), TopicSampler.sweeps

    def interrupting(self, keys, state):
        for result in sweeps(self, keys, state):
            if next(calls) == at_sweep:
                os.kill(os.getpid(), signal.SIGINT)
            yield result

    monkeypatch.setattr(TopicSampler, "sweeps", interrupting)
    with pytest.raises(KeyboardInterrupt) as caught:
        fitted(draws=10_000)
    partial = caught.value.fit
    done = partial.settings["draws"]
    assert partial.stop_reason == "interrupted"
    assert (done > 0) == (at_sweep == 60)
    resumed = partial.resume(draws=5, progress=False)
    xr.testing.assert_allclose(resumed.posterior.draws, fitted(draws=done + 5).posterior.draws)


@pytest.mark.filterwarnings("ignore:To stay within max_memory")
def test_a_thinned_run_that_was_cut_short_can_be_resumed(monkeypatch):
    def cut_short(kernel, plan, states, until):
        return rounds(kernel, plan, states, min(until, 40))

    def then_stop(self):
        made = advance(self)
        interrupts.current().made = self.chains[0].length == 40
        return made

    rounds, advance = gibbs_run.Rounds, gibbs_run.GibbsRun.advance
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr(gibbs_run, "Rounds", cut_short)
        patch.setattr(gibbs_run.GibbsRun, "advance", then_stop)
        fitted(draws=800, max_memory=100_000)
    resumed = caught.value.fit.resume(draws=8, progress=False)
    assert resumed.settings["draws"] == 40
    assert resumed.posterior.draws.sizes["draw"] == 5


def test_changing_priors_compiles_nothing_and_predictions_share_code():
    fitted().transform([["a"]])
    before = set(compiling._cache)
    fit = fitted(NCTM(3, alpha=2.0, beta=(3, 2, 1), gamma=(1, 4), eta=5))
    for length in range(1, 40):
        fit.transform([["a", "b"] * length] * length)
    assert set(compiling._cache) == before


def test_the_cache_of_compiled_code_is_bounded(monkeypatch):
    monkeypatch.setattr(compiling, "_cache", type(compiling._cache)())
    monkeypatch.setattr(compiling, "CAPACITY", 3)
    double = compiling.compiled(lambda x: 2 * x)
    assert [int(double(np.ones(n)).sum()) for n in range(1, 7)] == [2, 4, 6, 8, 10, 12]
    assert len(compiling._cache) == 3


def test_sizes_past_the_limits_are_refused_with_an_estimate(monkeypatch):
    with pytest.raises(InputError, match="3,000,000,000 tokens.*limit"):
        CTM(2).fit(Corpus.from_counts([[3_000_000_000]]))
    with pytest.raises(InputError, match=r"would need about [\d,.]+ GB.*fewer chains"):
        CTM(10_000).fit(datasets.bookmarks(), chains=10**6)
    monkeypatch.setattr(limits, "MAX_DOCUMENTS", 3)
    with pytest.raises(InputError, match="4 documents, and the limit is 3"):
        fitted()


@settings(max_examples=25)
@given(
    words=st.lists(st.integers(0, 2), min_size=5, max_size=5),
    tags=st.lists(st.sampled_from("xy"), min_size=2, max_size=2),
    seed=st.integers(0, 1000),
)
@pytest.mark.long
def test_sweeps_keep_the_tables_equal_to_a_recount(words, tags, seed):
    counts = [np.bincount(doc, minlength=3) for doc in (words[:3], words[3:4], words[4:])]
    corpus = Corpus.from_counts(counts, tags=[["x", "y"], tags, []], labels=["p", None, "q"])
    for model in (MODEL, SubtopicMixture(2, normalize_length=2)):
        sampler = model.sampler(corpus)
        state = sampler.init(jax.random.key(seed))
        for sweep in range(5):
            state = sampler.step(gibbs.key_for(seed, 0, sweep, gibbs.STEP), state)
        recounted = sampler.tables(sampler.init(jax.random.key(0), state.assignments))
        for name, table in sampler.tables(state).items():
            np.testing.assert_allclose(table, recounted[name], atol=1e-12)


@pytest.mark.parametrize("case", ["untagged", "ctm", "by_topic", "tempered"])
@pytest.mark.statistical
def test_sweeping_in_place_as_on_large_corpora_changes_nothing(monkeypatch, case):
    model, corpus = CASES.get(case, (CTM(3), CASES["mixture"][1]))
    options = {"chains": 1, "warmup": 8, "draws": 20, "progress": False}
    in_blocks = model.fit(corpus, **options)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 0)
    xr.testing.assert_allclose(model.fit(corpus, **options).history, in_blocks.history)


@pytest.mark.parametrize("case", ["tempered", "nctm"])
@pytest.mark.long
def test_fits_and_samplers_can_be_sent_to_other_processes(case):
    model, corpus = CASES[case]
    fit = model.fit(corpus, warmup=8, draws=20, progress=False)
    copy, sampler = pickle.loads(pickle.dumps((fit, model.sampler(corpus))))
    assert repr(copy) == repr(fit)
    assert np.isfinite(sampler.log_joint(sampler.init(jax.random.key(0))))
