"""Every sampler and EM routine keeps its contract, and every tuned kernel matches the textbook."""

import jax
import numpy as np
import pytest
from enumeration import CASES, assert_chain_matches_enumeration
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import patched
from tiers import quick_only

from inference.diagnostics import convergence
from inference.topics.kernels import parallel
from inference.topics.sampler import SequentialSampler
from ppl_models import (
    CTM,
    NCTM,
    Corpus,
    InputError,
    ModelWarning,
    MultinomialMixture,
    SubtopicMixture,
    datasets,
)
from ppl_models.checking import identities

SWEEPS = [(case, sweep) for case, (model, _) in CASES.items() for sweep in model.routines.sweeps]
KEY = jax.random.key(0)


def assert_conditionals_are_the_textbooks(model, corpus, seed, most=None):
    textbook = model.sampler(corpus, sweep="textbook")
    state = textbook.init(jax.random.key(seed))
    for sweep in model.routines.sweeps.keys() - {"textbook"}:
        tuned = model.sampler(corpus, sweep=sweep)
        own = tuned.init(KEY, state.assignments)
        assert tuned.log_joint(own) == pytest.approx(textbook.log_joint(state), rel=1e-11)
        for site, values in state.assignments.items():
            for i in range(len(values))[:most]:
                ours, theirs = tuned.conditional(own, site, i), textbook.conditional(state, site, i)
                np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, err_msg=sweep)


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=15)
@given(seed=st.integers(0, 2**31 - 1), scales=st.lists(st.floats(-3, 2), min_size=5, max_size=5))
@pytest.mark.long
def test_every_tuned_conditional_is_the_textbooks(case, seed, scales):
    """Any words, tags, state and priors. The sizes stay, so that nothing compiles anew."""
    (model, like), rng = CASES[case], np.random.default_rng(seed)
    priors = zip(model.schema.priors, 10 ** np.array(scales), strict=False)
    changed = {n: np.multiply(p, by).tolist() for n, by in priors if (p := getattr(model, n))}
    corpus = Corpus.from_counts(
        [rng.multinomial(n, [1 / 3] * 3) for n in like.lengths],
        labels=like.labels,
        tags=[["x", "y"], list(rng.choice(["x", "y"], 2)), [], []] if like.tag_vocabulary else None,
    )
    assert_conditionals_are_the_textbooks(type(model)(**vars(model) | changed), corpus, seed)


@pytest.mark.statistical
def test_so_it_is_with_many_topics_and_many_tags():
    rng = np.random.default_rng(0)
    tags = [[f"t{u}" for u in rng.integers(9, size=n)] for n in (150, 5, 0)]
    corpus = Corpus.from_counts(rng.poisson(1, (3, 12)), tags=tags)
    assert_conditionals_are_the_textbooks(NCTM(40), corpus, seed=0, most=25)


@pytest.mark.parametrize("case", quick_only(CASES, "tempered", "nctm"))
def test_a_long_textbook_chain_visits_states_as_often_as_it_should(case):
    model, corpus = CASES[case]
    assert_chain_matches_enumeration(model, corpus, model.sampler(corpus, sweep="textbook"))


@pytest.mark.parametrize("case", ["mixture", "nctm"])
@pytest.mark.long
def test_a_textbook_fit_resumes_as_one_and_its_story_shows_it(case):
    model, corpus = CASES[case]
    options = {"sweep": "textbook", "chains": 1, "warmup": 8, "progress": False}
    resumed = model.fit(corpus, draws=5, **options).resume(5, progress=False)
    np.testing.assert_allclose(resumed.history, model.fit(corpus, draws=10, **options).history)
    assert resumed.settings["sweep"] == "textbook"
    story = model.story()
    assert all("def sweep(" in text for text in (story.textbook, str(story), story._repr_html_()))


@pytest.mark.parametrize(
    ("case", "sweep"), [pair for pair in SWEEPS if pair[0] in ("mixture", "tempered", "nctm")]
)
@pytest.mark.statistical
def test_a_step_is_the_same_under_jit_and_scan(case, sweep):
    model, corpus = CASES[case]
    sampler, keys = model.sampler(corpus, sweep=sweep), jax.random.split(KEY, 6)
    start = plain = sampler.init(KEY)
    for key in keys:
        plain = sampler.step(key, plain)
    run = jax.jit(lambda s: jax.lax.scan(lambda s, key: (sampler.step(key, s), None), s, keys)[0])
    jitted = run(start)
    np.testing.assert_equal(*(jax.device_get(s.assignments) for s in (jitted, plain)))
    assert sampler.log_joint(jitted) == pytest.approx(sampler.log_joint(plain), abs=1e-9)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.long
def test_em_a_step_at_a_time_is_pure_and_is_what_fit_runs(case):
    model, corpus = CASES[case]
    seed = int(np.random.SeedSequence(0).generate_state(1)[0])
    em, history = model.em(corpus), []
    first = params = em.init(jax.random.wrap_key_data(np.array([0, seed], np.uint32)))
    for _ in range(4):
        history.append(em.objective(params))
        params = em.m_step(em.e_step(params))
    assert em.objective(first) == history[0]
    fit = model.fit(corpus, method="em", max_iter=3, tol=0, progress=False)
    np.testing.assert_allclose(fit.history, history, rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "wrong", "row"),
    [
        ("log_tag_pull", lambda n_dk, m_dk: 0 * n_dk, "conditional of z"),
        ("tag_log_weights", lambda n_dk, log_g: log_g, "conditional of y"),
    ],
)
@pytest.mark.statistical
def test_the_identities_see_the_parallel_sweeps_own_arithmetic(name, wrong, row):
    def failed():
        sampler = model.sampler(corpus, sweep="parallel")
        return {x.name for x in identities.of_sampler(model, corpus, sampler, 0) if not x.holds}

    model, corpus = CASES["nctm"]
    assert failed() == set()
    with patched(parallel, name, wrong):
        assert row in failed()


def test_priors_are_learned_with_a_subclassed_sampler():
    used = []

    class Watched(SequentialSampler):
        def step(self, key, state):
            used.append(float(self.priors["alpha"]))
            return super().step(key, state)

    class Mine(CTM):
        def sampler(self, corpus):
            return Watched(self.as_arrays(corpus))

    options = {"chains": 1, "warmup": 40, "draws": 5, "progress": False}
    fit = Mine(3, alpha=5.0).fit(CASES["ctm"][1], learn_priors=["alpha"], **options)
    assert used[0] == 5.0 != fit.model.alpha == used[-1]
    assert len(used) == 45


def test_learning_priors_is_refused_if_a_sampler_has_no_tables():
    class Mine(CTM):
        def sampler(self, corpus):
            return object()

    with pytest.raises(InputError, match="tables"):
        Mine(2).fit(CASES["ctm"][1], learn_priors=True)


@pytest.mark.parametrize(
    "model",
    [
        NCTM(2, noise_gamma=[1, 2, 3]),
        NCTM(2, alpha=[1, 2], beta=[1] * 4, gamma=[1] * 5),
        MultinomialMixture(alpha=[1, 2], beta=[1] * 4),
        SubtopicMixture(2, gamma=[1] * 8),
        SubtopicMixture({"a": 3}, gamma=[1] * 5),
    ],
)
def test_a_story_is_told_whatever_sizes_vectors_of_priors_settle(model):
    assert "word (observed)" in str(model.story())


@pytest.mark.long
def test_a_diagnosis_does_not_depend_on_the_wording_of_its_findings(monkeypatch):
    with pytest.warns(ModelWarning, match="max_memory"):
        fit = NCTM(4).fit(datasets.bookmarks(), draws=200, max_memory=2e6, progress=False)
    assert fit.settings["stride"] > 1
    relevance = fit.posterior.draws["relevance"].values
    relevance[0] += 1.5 * relevance.std()  # apart, but not so far as to count as another mode

    class Reworded(convergence.Convergence):
        def __init__(self, *fields, **named):
            super().__init__(*fields, **named)
            self.findings.update({kind: kind.name for kind in self.findings})

    monkeypatch.setattr(convergence, "Convergence", Reworded)
    assert "CHAINS_DIFFER" in fit.diagnose().advice
