"""The shortcuts of a large corpus's search, on corpora that are made to count as large."""

import threading
from unittest import mock

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from inference.backend import threads
from inference.drivers import chains, interrupts
from inference.topics import momentum, search, search_sample
from inference.topics.sampler import SequentialSampler
from ppl_models import LDA, Corpus, load
from ppl_models.fitting import warmup

SHORT = {"start": "merged", "warmup": 6, "draws": 3, "chains": 2, "progress": False}


@pytest.fixture(scope="module")
def corpus():
    return LDA(3).simulate(61, n_words=41, doc_length=50)[0]


@pytest.fixture
def three_groups(monkeypatch):
    monkeypatch.setattr(search, "MIN_TOKENS_FOR_MOMENTUM", 1000)
    monkeypatch.setattr(momentum, "MIN_TOKENS_PER_BLOCK", 200)


def key(number):
    return np.array([0, number], np.uint32)


def test_blocks_keep_true_counts_and_leave_spare_topics_empty(corpus, three_groups):
    problem = LDA(5).as_arrays(corpus)
    sampler = SequentialSampler(problem).with_priors(alpha=[1, 1, 1, 1, 0])
    sweeps = momentum.SweepsWithMomentum(problem, sampler)
    first = np.arange(corpus.lengths.sum()) % 4
    state, ever_moved = sweeps.start(first), False
    for number in range(40):
        state = sweeps.step(key(number), state)
        ever_moved |= sweeps.assignments(state)["z"] != first
    assert len(state.now.z) == 9
    assert ever_moved.mean() > 0.95  # No block is left out.

    z = sweeps.assignments(state)["z"]
    assert z.max() == 3
    np.testing.assert_equal(np.array(state.now.tables.n_dk), sweeps.start(z).now.tables.n_dk)
    np.testing.assert_equal(np.array(state.now.tables.n_vk), sweeps.start(z).now.tables.n_vk)


def test_from_rest_a_block_sweep_climbs_as_an_exact_one_does(corpus, three_groups):
    problem = LDA(5).as_arrays(corpus)
    sampler = SequentialSampler(problem)
    sweeps, start = momentum.SweepsWithMomentum(problem, sampler), sampler.init(key(0))
    for number in range(60):
        start = sampler.step(key(number), start)
    by_blocks, exactly = [], []
    for number in range(100, 300):
        swept = sweeps.step(key(number), sweeps.start(np.array(start.z)))
        by_blocks.append(sampler.log_joint(sweeps.exact_state(swept)))
        exactly.append(sampler.log_joint(sampler.step(key(number + 1000), start)))
    assert stats.ttest_ind(by_blocks, exactly).pvalue > 1e-3


@pytest.mark.long
def test_momentum_gets_further_from_noise_in_the_same_sweeps():
    corpus, _ = LDA(5, beta=0.5).simulate(400, n_words=60, doc_length=100)
    problem = LDA(5, beta=0.5).as_arrays(corpus)
    sampler = SequentialSampler(problem)
    sweeps, gains = momentum.SweepsWithMomentum(problem, sampler), []
    for seed in range(50):
        plain = sampler.init(key(seed))
        moving = sweeps.start(np.array(plain.z))
        for number in range(100 * seed, 100 * seed + 10):
            plain, moving = sampler.step(key(number), plain), sweeps.step(key(number), moving)
        gains.append(sampler.log_joint(sweeps.exact_state(moving)) - sampler.log_joint(plain))
    assert np.mean(gains) > 4 * stats.sem(gains)


@pytest.mark.long
def test_spare_cores_sweep_blocks_and_change_no_draw(corpus, three_groups, monkeypatch):
    def history_and_threads(n_cores):
        used, compiled = set(), momentum.compiled

        def noted(function, **options):
            if function is momentum.sweep_block:
                used.add(threading.current_thread())
            return compiled(function, **options)

        with monkeypatch.context() as patch:
            patch.setattr(momentum, "compiled", noted)
            for module in threads, chains:
                patch.setattr(module, "cores", lambda: n_cores)
            fit = LDA(3).fit(corpus, **SHORT | {"chains": 1})
        return fit.history, used - {threading.current_thread()}

    (alone, no_threads), (helped, helpers) = history_and_threads(1), history_and_threads(3)
    assert not no_threads and len(helpers) > 1
    xr.testing.assert_identical(alone, helped)


@pytest.mark.long
@pytest.mark.parametrize("max_tokens", [10**6, 2000], ids=["whole", "sample"])
def test_a_stopped_search_goes_on_to_the_same_draws(
    corpus, three_groups, max_tokens, monkeypatch, tmp_path
):
    monkeypatch.setattr(search_sample, "MAX_TOKENS", max_tokens)
    whole, steps = LDA(3).fit(corpus, **SHORT), search.Search.steps

    def noted(self, chain, numbers, state):
        request.made |= 4 in numbers
        return steps(self, chain, numbers, state)

    with (
        mock.patch.object(search.Search, "steps", noted),
        interrupts.listening([]) as request,
        pytest.raises(KeyboardInterrupt) as stop,
    ):
        LDA(3).fit(corpus, **SHORT)
    stop.value.fit.save(tmp_path / "fit.nc")
    stopped = load(tmp_path / "fit.nc")
    assert stopped.posterior.search_states[0]["z_before"].size == min(max_tokens, 61 * 50)
    xr.testing.assert_identical(stopped.resume(3, progress=False).history, whole.history)


@pytest.mark.long
def test_keywords_draw_their_uses_to_their_topics_in_every_block(three_groups):
    rng = np.random.default_rng(0)
    corpus = Corpus.from_tokens([[f"w{v}" for v in rng.integers(30, size=50)] for _ in range(60)])
    keywords = {f"topic {k}": {f"w{k}": 10**6} for k in range(5)}
    problem = LDA(6, alpha=100, keywords=keywords).as_arrays(corpus)
    sweeps = momentum.SweepsWithMomentum(problem, SequentialSampler(problem))
    word = np.array(corpus.vocabulary)[corpus.word_tokens.id]
    swept = sweeps.step(key(0), sweeps.start(np.full(len(word), 5)))
    z = sweeps.assignments(swept)["z"]
    for k in range(5):
        assert np.mean(z[word == f"w{k}"] == k) > 0.8
        assert not np.any(z[word != f"w{k}"] == k)


@pytest.mark.parametrize("lengths", [[3, 9] * 500, [500, 1500] * 3], ids=["short", "long"])
def test_every_token_has_the_same_chance_to_be_sampled(lengths, monkeypatch):
    monkeypatch.setattr(search_sample, "MAX_TOKENS", 1500)
    texts = [["abc"[d % 3]] * n for d, n in enumerate(lengths)]
    problem = LDA(2).as_arrays(Corpus.from_tokens(texts))
    doc, word = problem.words
    rng, shares = np.random.default_rng(0), []
    for _ in range(200):
        sample = search_sample.sampled(problem, rng)
        assert len(np.unique(sample.tokens)) == 1500
        new_doc, new_word = sample.problem.words
        np.testing.assert_array_equal(new_word, word[sample.tokens])
        np.testing.assert_array_equal(np.diff(new_doc), np.diff(doc[sample.tokens]) > 0)
        shares.append(np.mean(doc[sample.tokens] % 2))
    assert abs(np.mean(shares) - 0.75) < 4 * stats.sem(shares)


def test_one_huge_document_has_its_share_of_every_sample(monkeypatch):
    monkeypatch.setattr(search_sample, "MAX_TOKENS", 10_000)
    problem = LDA(2).as_arrays(Corpus.from_tokens([["a"] * 20_000] + [["b"] * 4] * 5000))
    for seed in range(10):
        tokens = search_sample.sampled(problem, np.random.default_rng(seed)).tokens
        # The number of short documents that are taken is binomial, with a deviation of 35.
        assert abs(np.sum(tokens >= 20_000) - 5000) < 5 * 4 * 35


def test_tokens_left_out_take_their_words_topics_in_proportion(monkeypatch):
    monkeypatch.setattr(search_sample, "MAX_TOKENS", 1000)
    problem = LDA(3).as_arrays(Corpus.from_tokens([["a", "b"] * 5] * 1000 + [["rare"]]))
    rng = np.random.default_rng(0)
    sample = search_sample.sampled(problem, rng)
    word = problem.words[1]
    is_a = word == word[0]
    z = np.where(is_a[sample.tokens], 2, rng.random(1000) < 0.3)
    whole = search_sample.extended(sample, z, problem, rng)

    np.testing.assert_array_equal(whole[sample.tokens], z)
    assert (whole[is_a] == 2).all()
    of_b, share = whole[:-1][~is_a[:-1]], z[~is_a[sample.tokens]].mean()
    assert stats.binomtest(int(of_b.sum()), len(of_b), share).pvalue > 1e-3


def test_the_tokens_that_a_search_draws_stop_growing_with_the_corpus():
    def drawn(n_tokens):
        sweeps = warmup.search_sweeps(100, 20, np.full(1000, n_tokens // 1000), warmup_factor=1)
        return sweeps * min(n_tokens, search_sample.MAX_TOKENS)

    assert drawn(100_000) == 700 * 100_000
    assert drawn(10**9) == drawn(2 * 10**6) < 700 * 10**6 / 2


@pytest.mark.statistical
def test_a_search_of_a_sample_finds_the_planted_topics_of_the_whole(three_groups, monkeypatch):
    monkeypatch.setattr(search_sample, "MAX_TOKENS", 30_000)
    shares = np.geomspace(0.3, 0.04, 8)
    corpus, truth = LDA(8, alpha=shares, beta=0.05).simulate(2000, n_words=500, doc_length=50)
    topics = LDA(8).fit(corpus, draws=20, progress=False).posterior.means["topic_word"].values
    overlaps = np.minimum(topics[:, :, None], truth["topic_word"].values).sum(-1).max(1)
    assert (overlaps >= 0.7).all()
