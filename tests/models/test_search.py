"""The merged start: its arithmetic, and that it finds what random starts miss."""

import itertools
from unittest import mock

import jax
import numpy as np
import pytest
import xarray as xr
from scipy.special import gammaln

from inference.drivers import interrupts
from inference.topics import repeated_search, search
from inference.topics.merging import merged
from inference.topics.parallel_sampler import ParallelSampler
from inference.topics.sampler import SequentialSampler
from ppl_models import CTM, NCTM, InputError, MultinomialMixture, datasets, load

SHORT = {"start": "merged", "warmup": 20, "draws": 5, "chains": 2, "progress": False}


def evidence(table, prior):
    cells = (gammaln(table + prior) - gammaln(prior)).sum()
    mass = prior * table.shape[1]
    return cells - (gammaln(table.sum(1) + mass) - gammaln(mass)).sum()


@pytest.mark.parametrize("seed", range(5))
def test_each_merge_is_the_one_with_the_highest_log_joint(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.gamma(0.2, 3, (9, 12, 6)))  # documents, words, topics
    home = np.arange(6)

    def log_joint(home):
        joined = counts @ np.eye(6)[home]
        return evidence(joined.sum(1), 0.3) + evidence(joined.sum(0).T, 0.1)

    for left in 5, 4, 3, 2:
        pairs = itertools.combinations(np.unique(home), 2)
        home = max((np.where(home == b, a, home) for a, b in pairs), key=log_joint)
        found = merged(counts.sum(1), counts.sum(0), left, 0.3, 0.1)
        assert ((found[:, None] == found) == (home[:, None] == home)).all()
        sizes = np.bincount(found, counts.sum((0, 1)))
        assert len(sizes) == left and (np.diff(sizes) <= 0).all()


@pytest.mark.parametrize("kind", [SequentialSampler, ParallelSampler])
@pytest.mark.long
def test_a_topic_with_no_alpha_stays_empty(kind):
    sampler = kind(CTM(4).as_arrays(datasets.bookmarks())).with_priors(alpha=[1, 1, 1, 0])
    state = sampler.init(jax.random.key(0), {"z": np.arange(623) % 3})
    for key in jax.random.split(jax.random.key(1), 20):
        state = sampler.step(key, state)
    assert set(np.asarray(state.z)) == {0, 1, 2}


@pytest.mark.statistical
def test_it_is_the_default_at_size_and_finds_topics_that_random_starts_merge():
    shares = np.geomspace(0.3, 0.02, 12)
    corpus, truth = CTM(12, alpha=shares, beta=0.05).simulate(600, n_words=500, doc_length=50)

    def found(fit):
        topics = fit.posterior.means["topic_word"].values[:, :, None]
        return (np.minimum(topics, truth["topic_word"].values).sum(-1).max(1) >= 0.7).sum(1)

    default = CTM(12).fit(corpus, draws=20, progress=False)
    random = CTM(12).fit(corpus, start="random", warmup=500, draws=20, progress=False)
    assert (default.settings["start"], random.settings["start"]) == ("merged", "random")
    assert found(default).sum() > found(random).sum()
    assert found(default).min() >= 11


def test_chains_start_independently_and_a_seed_repeats():
    model, corpus = NCTM(4), datasets.bookmarks()
    first, again = (model.fit(corpus, **SHORT) for _ in range(2))
    alone = model.fit(corpus, **SHORT | {"chains": 1})
    xr.testing.assert_identical(first.history, again.history)
    np.testing.assert_array_equal(first.history[0], alone.history[0])
    assert first.history[0, 0] != first.history[1, 0]
    assert first.history[0, 0] > model.fit(corpus, **SHORT | {"start": "random"}).history[0, 0]
    assert model.fit(corpus, warmup=5, draws=1, progress=False).settings["start"] == "random"


@pytest.mark.parametrize("at_sweep", [0, 20, "last"])
def test_a_search_that_was_stopped_goes_on_from_there_to_the_same_draws(tmp_path, at_sweep):
    model, corpus, steps, made = NCTM(4), datasets.bookmarks(), search.Search.steps, []
    whole = model.fit(corpus, **SHORT)
    sweeps = whole.settings["search"]
    stop_at = sweeps - 1 if at_sweep == "last" else at_sweep

    def noted(self, chain, numbers, state):
        made.extend(numbers if chain == 0 else ())
        request.made |= stop_at in numbers
        return steps(self, chain, numbers, state)

    with mock.patch.object(search.Search, "steps", noted):
        with interrupts.listening([]) as request, pytest.raises(KeyboardInterrupt) as stop:
            model.fit(corpus, **SHORT)
        assert "interrupted" in repr(stop.value.fit) and not stop.value.fit.diagnose().ok
        assert stop.value.fit.history.size == 0
        stop.value.fit.save(tmp_path / "fit.nc")
        resumed = load(tmp_path / "fit.nc").resume(5, progress=False)
    xr.testing.assert_identical(resumed.history, whole.history)
    assert made == list(range(sweeps))  # none was made twice


@pytest.mark.parametrize("at_sweep", [30, 47])
def test_so_does_one_of_several_searches(tmp_path, monkeypatch, at_sweep):
    monkeypatch.setattr(repeated_search, "SWEEPS_PER_SEARCH", 35)
    model, corpus, steps = NCTM(4), datasets.bookmarks(), repeated_search.RepeatedSearch.steps
    whole = model.fit(corpus, **SHORT)

    def noted(self, chain, numbers, state):
        request.made |= at_sweep in numbers
        return steps(self, chain, numbers, state)

    with mock.patch.object(repeated_search.RepeatedSearch, "steps", noted):
        with interrupts.listening([]) as request, pytest.raises(KeyboardInterrupt) as stop:
            model.fit(corpus, **SHORT)
        stop.value.fit.save(tmp_path / "fit.nc")
    resumed = load(tmp_path / "fit.nc").resume(5, progress=False)
    xr.testing.assert_identical(resumed.history, whole.history)


@pytest.mark.parametrize("model", [CTM(1), CTM(2, alpha=[0.1, 5], beta=[0.1] * 88)], ids=["1", "2"])
@pytest.mark.long
def test_it_takes_one_topic_and_vectors_of_priors(model):
    fit = model.fit(datasets.bookmarks(), **SHORT)
    assert fit.topics()["share"].idxmax() == model.n_topics - 1


def test_a_start_that_does_not_apply_is_refused():
    with pytest.raises(InputError, match="CTM and NCTM only"):
        MultinomialMixture().fit(datasets.bookmarks(), start="merged")
    with pytest.raises(InputError, match="start must be one of"):
        CTM(2).fit(datasets.bookmarks(), start="best")
