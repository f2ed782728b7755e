"""The replay and the twins pass right sweeps, and catch faults that no conditional shows."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import planted
import pytest
from background_lda import BackgroundLDA
from scipy import stats

from inference.contracts import Conditionals
from inference.diagnostics import replay as statistics
from inference.mixture.kernels import parallel
from ppl_models import CTM, NCTM, Corpus, InputError, MultinomialMixture, SubtopicMixture, check
from ppl_models.checking import identities, replay, twins
from ppl_models.checking.reduction import with_labels_to_draw
from ppl_models.datasets import bookmarks
from ppl_models.problem import Problem

TOPICS, MIXTURE = NCTM(40), MultinomialMixture()


@functools.cache
def tagged():
    """Half of the documents have 70 tags."""
    tags = [[f"t{i}" for i in range(70 if d % 2 else 3)] for d in range(60)]
    like = Corpus.from_counts(np.ones((60, 50), int), tags=tags)
    return NCTM(40, beta=0.1, gamma=0.1).simulate(like=like, params={"relevance": 0.7})[0]


@functools.cache
def labeled():
    model = MultinomialMixture(beta=2)
    return model.simulate(200, n_labels=8, n_words=20, doc_length=6, labeled=0.2)[0]


def run(part, model, corpus, make=None):
    with jax.enable_x64(True):
        return part.of_sampler(Problem(model, corpus), make or model.sampler, 0)


def faults(part):
    return {trial.name: trial.fault for trial in part.trials if trial.fault}


@pytest.mark.parametrize(
    ("model", "sweep"),
    [
        (CTM(4), "sequential"),
        (NCTM(4, relevance_by_topic=True), "sequential"),
        (NCTM(4, relevance_by_topic=True), "parallel"),
        (NCTM(4, relevance_by_topic=True), "sparse"),
        (SubtopicMixture(2), "parallel"),
        (NCTM(4), "textbook"),
        (SubtopicMixture(2), "sequential"),
        (SubtopicMixture(2), "textbook"),
    ],
    ids=str,
)
@pytest.mark.statistical
def test_right_sweeps_pass(model, sweep):
    corpus = with_labels_to_draw(bookmarks(), 0) if model.schema.reads == "labels" else bookmarks()
    for part in replay, twins:
        found = run(part, model, corpus, functools.partial(model.sampler, sweep=sweep))
        assert found.trials and not faults(found)


# Each fault, the site that it is in, and what the message should point at.
IN_TOPICS = {
    "the tags' pull left out": ("z", ""),
    "the word's own count kept": ("z", ""),
    "relevance counted by document": ("y", ""),
    "a cached factor not refreshed": ("z", ""),
    "the last of each 8 topics never drawn": ("z", "never move to value 7, 15, 23, 31, 39,"),
    "counts stale for a whole sweep": ("z", ""),
    "above 32 topics, topic 32 never drawn": ("z", "never move to value 32,"),
    "from 64 tags on, half the pull": ("z", "too little weight to the tags' pull"),
}


@pytest.mark.parametrize("fault", IN_TOPICS)
@pytest.mark.statistical
def test_the_replay_finds_a_fault_in_the_tuned_topic_sweep(fault):
    site, words = IN_TOPICS[fault]
    with planted.compiled_afresh(planted.OF_TOPICS[fault]()):
        assert words in faults(run(replay, TOPICS, tagged()))[site]


@pytest.mark.statistical
def test_without_a_fault_those_corpora_raise_no_alarm():
    for sweep in "sequential", "sparse", "parallel":
        make = functools.partial(TOPICS.sampler, sweep=sweep)
        assert not faults(run(replay, TOPICS, tagged(), make))
    assert not faults(run(replay, MIXTURE, labeled()))


OF_OTHERS = {"parallel": planted.OF_PARALLEL, "sparse": planted.OF_SPARSE}


@pytest.mark.parametrize(("sweep", "fault"), [(s, f) for s in OF_OTHERS for f in OF_OTHERS[s]])
@pytest.mark.statistical
def test_the_replay_finds_a_fault_in_another_kernel_alone(sweep, fault):
    make = functools.partial(TOPICS.sampler, sweep=sweep)
    with planted.compiled_afresh(OF_OTHERS[sweep][fault]()):
        assert faults(run(replay, TOPICS, tagged(), make))


@pytest.mark.statistical
def test_and_in_the_mixtures_parallel_sweep():
    make = functools.partial(MIXTURE.sampler, sweep="parallel")
    with planted.compiled_afresh(planted.flat_parameters(parallel)):
        assert "parameters" in faults(run(replay, MIXTURE, labeled(), make))


@pytest.mark.parametrize("fault", planted.OF_MIXTURES)
@pytest.mark.statistical
def test_the_replay_finds_a_fault_in_the_tuned_mixture_sweep(fault):
    with planted.compiled_afresh(planted.OF_MIXTURES[fault]()):
        assert "label" in faults(run(replay, MIXTURE, labeled()))


@pytest.mark.statistical
def test_a_fault_that_shows_only_at_the_users_size_disagrees():
    with planted.compiled_afresh(planted.OF_TOPICS["above 32 topics, topic 32 never drawn"]()):
        result = check(TOPICS, tagged())
    outcome = result.table["result"]
    assert result.verdict == "disagree"
    assert set(outcome[result.table["part"] == "identity"]) == {"ok"}
    assert outcome["replay of z"] == "differs"
    assert "value 32" in result.reasons[0] and "40 topics" in str(result)
    assert any("replay of z" in str(ax.get_yticklabels()) for ax in result.plot().axes)


def own(model, **members):
    """What builds a user's sampler: the five methods, some of them replaced."""

    def make(corpus):
        inner = model.sampler(corpus)
        names = ("init", "step", "log_joint", "conditional", "draw_parameters")
        return SimpleNamespace(**{name: getattr(inner, name) for name in names} | members)

    return make


@pytest.mark.statistical
def test_a_users_sampler_gets_the_twins_and_with_an_order_the_replay():
    model, corpus = CTM(4), bookmarks()
    assert "declares no `order`" in run(replay, model, corpus, own(model)).account
    assert not faults(run(replay, model, corpus, own(model, order=model.sampler(corpus).order)))
    assert not faults(run(twins, model, corpus, own(model)))
    other = own(CTM(4, beta=0.5), order=("z", "y"))
    assert faults(run(twins, model, corpus, other))
    assert "z" in faults(run(replay, model, corpus, other))


@pytest.mark.long
def test_a_sampler_that_stands_still_does_not_pass_the_twins():
    found = faults(run(twins, CTM(4), bookmarks(), own(CTM(4), step=lambda key, state: state)))
    assert "never changed" in found["z"]


def test_an_order_is_not_inherited_past_a_new_step():
    tuned = CTM(4).sampler(bookmarks())

    class Twice(type(tuned)):
        def step(self, key, state):
            return super().step(jax.random.fold_in(key, 1), super().step(key, state))

    tuned.__class__ = Twice
    assert run(replay, CTM(4), bookmarks(), lambda corpus: tuned).trials == []


@pytest.mark.parametrize("order", [("z",), ("z", "y", "z"), ("w", "y"), [("z", [0]), "y"], 3])
def test_an_order_must_name_every_item_once(order):
    with pytest.raises(InputError, match="each item"):
        run(replay, CTM(4), bookmarks(), own(CTM(4), order=order))


@pytest.mark.long
def test_what_could_not_be_tested_is_said():
    corpus = with_labels_to_draw(bookmarks(), 0)
    assert "normalize_length" in run(twins, MultinomialMixture(normalize_length=5), corpus).account
    certain = Corpus.from_tokens([["a"] * 50, ["b"] * 50] * 4, labels=["x", "y"] + [None] * 6)
    (trial,) = run(replay, MultinomialMixture(beta=0.01), certain).trials
    assert not trial.fault and "little power" in trial.powerless


@pytest.mark.long
def test_a_new_family_gets_the_twins():
    found = run(twins, BackgroundLDA(2), bookmarks()[:20])
    assert {"z", "b"} <= {trial.name for trial in found.trials} and not faults(found)


@pytest.mark.statistical
def test_faults_in_a_sweep_leave_the_conditionals_right():
    with planted.compiled_afresh(planted.OF_TOPICS["the tags' pull left out"]()):
        found = identities.of_sampler(TOPICS, tagged(), TOPICS.sampler(tagged()), 0)
    assert all(identity.holds for identity in found)


@pytest.mark.parametrize("doubt", [1e-3, 0.5])
def test_scores_of_right_draws_keep_to_their_false_alarm_rate(doubt):
    """Also where moves are so rare that their number is far from normal."""
    rng, runs, items, rate = np.random.default_rng(0), 400, 300, 0.05
    right = Conditionals("z", np.arange(items), np.log(np.tile([1 - doubt, doubt], (items, 1))))
    alarms = 0
    for _ in range(runs):
        evidence = statistics.Evidence({statistics.ALL: np.ones(items, bool)})
        evidence.add(right, np.zeros(items, int), rng.binomial(1, doubt, items), None)
        scores = evidence.scores()
        alarms += max(map(abs, scores.values())) > statistics.limit(len(scores), rate)
    assert alarms <= stats.binom.isf(0.001, runs, rate)
