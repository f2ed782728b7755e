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

TOPIC_MODEL = NCTM(40)  # One of the planted faults shows only above 32 topics.
MIXTURE = MultinomialMixture()


@functools.cache
def tagged_corpus():
    """A simulated corpus in which half of the documents have 70 tags, for a fault that needs 64."""
    names = [f"t{i}" for i in range(70)]
    like = Corpus.from_counts(np.ones((60, 50), int), tags=[names[:3], names] * 30)
    corpus, _ = NCTM(40, beta=0.1, gamma=0.1).simulate(like=like, params={"relevance": 0.7})
    return corpus


@functools.cache
def labeled_corpus():
    """A simulated corpus of short, similar documents, whose labels stay in doubt."""
    model = MultinomialMixture(beta=2)
    corpus, _ = model.simulate(200, n_labels=8, n_words=20, doc_length=6, labeled=0.2)
    return corpus


def run(part, model, corpus, make_sampler=None):
    """Run one part of the check, which is the module `replay` or `twins`."""
    with jax.enable_x64(True):
        return part.of_sampler(Problem(model, corpus), make_sampler or model.sampler, 0)


def faults(part):
    """The message of each fault that a part found, by site."""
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
    corpus = bookmarks()
    if model.schema.reads == "labels":
        corpus = with_labels_to_draw(corpus, 0)
    for part in replay, twins:
        found = run(part, model, corpus, functools.partial(model.sampler, sweep=sweep))
        assert found.trials
        assert not faults(found)


# For each planted fault, these are the site that it is in and words that its message must have.
TOPIC_FAULTS = {
    "the tags' pull left out": ("z", ""),
    "the word's own count kept": ("z", ""),
    "relevance counted by document": ("y", ""),
    "a cached factor not refreshed": ("z", ""),
    "the last of each 8 topics never drawn": ("z", "never move to value 7, 15, 23, 31, 39,"),
    "counts stale for a whole sweep": ("z", ""),
    "above 32 topics, topic 32 never drawn": ("z", "never move to value 32,"),
    "from 64 tags on, half the pull": ("z", "too little weight to the tags' pull"),
}


@pytest.mark.parametrize("fault", TOPIC_FAULTS)
@pytest.mark.statistical
def test_the_replay_finds_a_fault_in_the_tuned_topic_sweep(fault):
    site, words = TOPIC_FAULTS[fault]
    with planted.compiled_afresh(planted.OF_TOPICS[fault]()):
        assert words in faults(run(replay, TOPIC_MODEL, tagged_corpus()))[site]


@pytest.mark.statistical
def test_without_a_fault_the_simulated_corpora_raise_no_alarm():
    for sweep in "sequential", "sparse", "parallel":
        make_sampler = functools.partial(TOPIC_MODEL.sampler, sweep=sweep)
        assert not faults(run(replay, TOPIC_MODEL, tagged_corpus(), make_sampler))
    assert not faults(run(replay, MIXTURE, labeled_corpus()))


FAULTS_BY_SWEEP = {"parallel": planted.OF_PARALLEL, "sparse": planted.OF_SPARSE}
SWEEPS_AND_FAULTS = [
    (sweep, fault) for sweep, of_sweep in FAULTS_BY_SWEEP.items() for fault in of_sweep
]


@pytest.mark.parametrize(("sweep", "fault"), SWEEPS_AND_FAULTS)
@pytest.mark.statistical
def test_the_replay_finds_a_fault_in_another_kernel_alone(sweep, fault):
    make_sampler = functools.partial(TOPIC_MODEL.sampler, sweep=sweep)
    with planted.compiled_afresh(FAULTS_BY_SWEEP[sweep][fault]()):
        assert faults(run(replay, TOPIC_MODEL, tagged_corpus(), make_sampler))


@pytest.mark.statistical
def test_the_replay_finds_wrong_parameters_in_the_mixtures_parallel_sweep():
    make_sampler = functools.partial(MIXTURE.sampler, sweep="parallel")
    with planted.compiled_afresh(planted.flat_parameters(parallel)):
        assert "parameters" in faults(run(replay, MIXTURE, labeled_corpus(), make_sampler))


@pytest.mark.parametrize("fault", planted.OF_MIXTURES)
@pytest.mark.statistical
def test_the_replay_finds_a_fault_in_the_tuned_mixture_sweep(fault):
    with planted.compiled_afresh(planted.OF_MIXTURES[fault]()):
        assert "label" in faults(run(replay, MIXTURE, labeled_corpus()))


@pytest.mark.statistical
def test_a_fault_that_shows_only_at_the_users_size_disagrees():
    with planted.compiled_afresh(planted.OF_TOPICS["above 32 topics, topic 32 never drawn"]()):
        result = check(TOPIC_MODEL, tagged_corpus())
    outcome = result.table["result"]
    assert result.verdict == "disagree"
    assert set(outcome[result.table["part"] == "identity"]) == {"ok"}
    assert outcome["replay of z"] == "differs"
    assert "value 32" in result.reasons[0]
    assert "40 topics" in str(result)
    assert any("replay of z" in str(ax.get_yticklabels()) for ax in result.plot().axes)


def users_sampler(model, **members):
    """A function that builds a sampler with only the five methods, and any given members."""

    def make_sampler(corpus):
        inner = model.sampler(corpus)
        names = ("init", "step", "log_joint", "conditional", "draw_parameters")
        methods = {name: getattr(inner, name) for name in names}
        return SimpleNamespace(**(methods | members))

    return make_sampler


@pytest.mark.statistical
def test_a_users_sampler_gets_the_twins_and_with_an_order_the_replay():
    model = CTM(4)
    corpus = bookmarks()
    assert "declares no `order`" in run(replay, model, corpus, users_sampler(model)).summary
    with_order = users_sampler(model, order=model.sampler(corpus).order)
    assert not faults(run(replay, model, corpus, with_order))
    assert not faults(run(twins, model, corpus, users_sampler(model)))
    with_wrong_prior = users_sampler(CTM(4, beta=0.5), order=("z", "y"))
    assert faults(run(twins, model, corpus, with_wrong_prior))
    assert "z" in faults(run(replay, model, corpus, with_wrong_prior))


@pytest.mark.long
def test_a_sampler_that_stands_still_does_not_pass_the_twins():
    never_moving = users_sampler(CTM(4), step=lambda key, state: state)
    found = faults(run(twins, CTM(4), bookmarks(), never_moving))
    assert "never changed" in found["z"]


def test_an_order_is_not_inherited_past_a_new_step():
    tuned = CTM(4).sampler(bookmarks())

    class SweepsTwice(type(tuned)):
        def step(self, key, state):
            return super().step(jax.random.fold_in(key, 1), super().step(key, state))

    tuned.__class__ = SweepsTwice
    assert run(replay, CTM(4), bookmarks(), lambda corpus: tuned).trials == []


@pytest.mark.parametrize("order", [("z",), ("z", "y", "z"), ("w", "y"), [("z", [0]), "y"], 3])
def test_an_order_must_name_every_item_once(order):
    with pytest.raises(InputError, match="each item"):
        run(replay, CTM(4), bookmarks(), users_sampler(CTM(4), order=order))


@pytest.mark.long
def test_what_could_not_be_tested_is_said():
    corpus = with_labels_to_draw(bookmarks(), 0)
    assert "normalize_length" in run(twins, MultinomialMixture(normalize_length=5), corpus).summary
    certain = Corpus.from_tokens([["a"] * 50, ["b"] * 50] * 4, labels=["x", "y"] + [None] * 6)
    (trial,) = run(replay, MultinomialMixture(beta=0.01), certain).trials
    assert not trial.fault
    assert "little power" in trial.low_power


@pytest.mark.long
def test_a_new_family_gets_the_twins():
    found = run(twins, BackgroundLDA(2), bookmarks()[:20])
    assert {"z", "b"} <= {trial.name for trial in found.trials}
    assert not faults(found)


@pytest.mark.statistical
def test_faults_in_a_sweep_leave_the_conditionals_right():
    with planted.compiled_afresh(planted.OF_TOPICS["the tags' pull left out"]()):
        found = identities.of_sampler(
            TOPIC_MODEL, tagged_corpus(), TOPIC_MODEL.sampler(tagged_corpus()), 0
        )
    assert all(identity.holds for identity in found)


@pytest.mark.parametrize("chance_of_move", [1e-3, 0.5])
def test_scores_of_right_draws_keep_to_their_false_alarm_rate(chance_of_move):
    """The rate must hold even where moves are so rare that their number is far from normal."""
    rng = np.random.default_rng(0)
    n_runs = 400
    n_items = 300
    false_alarm = 0.05
    probabilities = np.tile([1 - chance_of_move, chance_of_move], (n_items, 1))
    exact = Conditionals("z", np.arange(n_items), np.log(probabilities))
    old = np.zeros(n_items, int)
    alarms = 0
    for _ in range(n_runs):
        evidence = statistics.Evidence({statistics.ALL_ITEMS: np.ones(n_items, bool)})
        new = rng.binomial(1, chance_of_move, n_items)
        evidence.add(exact, old, new, sampler_probabilities=None)
        scores = evidence.scores()
        if max(map(abs, scores.values())) > statistics.limit(len(scores), false_alarm):
            alarms += 1
    assert alarms <= stats.binom.isf(0.001, n_runs, false_alarm)


def test_a_site_that_the_replay_never_reached_has_no_power_and_no_fault():
    evidence = statistics.Evidence({statistics.ALL_ITEMS: np.ones(3, bool)})
    assert evidence.variance_of_moves == 0
    assert not any(evidence.scores().values())
    assert evidence.unreached_values(limit=4.0) == []
