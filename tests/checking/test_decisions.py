"""When `check` draws more, starts again or decides. The chains and comparisons are made up."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from enumeration import CASES

from inference.diagnostics.agreement import compare
from ppl_models.checking import check
from ppl_models.checking.identities import Identity
from ppl_models.checking.trials import Part, Trial
from ppl_models.checking.verdict import Posteriors, Verdict
from ppl_models.fitting.job import Job

SEED = 7
FIRST = [("gibbs", SEED, 1000), ("nuts", SEED, 1000)]


def comparison(shift=0.0, nuts_draws=1000, **changes):
    """Of two samples from normal distributions. Few draws make it inconclusive."""
    rng = np.random.default_rng(0)
    by_gibbs, by_nuts = rng.normal(size=(4, 1000, 2)), rng.normal(size=(4, nuts_draws, 2))
    found = dataclasses.replace(compare({"x": by_gibbs + shift}, {"x": by_nuts}), **changes)
    return Posteriors(("Gibbs", "NUTS"), found, {"x": (by_gibbs, by_nuts)}, {})


@pytest.fixture(scope="module")
def made_up():
    return {
        "close": comparison(p_value=0.5),
        "just under the limit": comparison(p_value=0.05),
        "apart": comparison(shift=0.5),
        "NUTS too short": comparison(nuts_draws=30),
    }


@pytest.fixture
def settle(monkeypatch, made_up):
    """Runs the check's last part on a script of comparisons, which it must use up."""

    def run(*script, persist=True, diverges=False):
        runs, notes, left = [], [], [made_up[name] for name in script]

        def fit(method, job, draws, target_accept=0.9):
            cautious = [target_accept] if target_accept > 0.9 else []
            runs.append((method, job.seed, draws, *cautious))
            stats = {"diverging": np.array([diverges and not cautious])}
            posterior = SimpleNamespace(stats=stats, draws=draws)
            return SimpleNamespace(settings={"draws": draws}, stop_reason="", posterior=posterior)

        def run_of(*arguments):
            return SimpleNamespace(finish=lambda: fit(*arguments))

        gibbs = SimpleNamespace(begin_with=lambda job, _, given: run_of("gibbs", job, given.draws))
        nuts = SimpleNamespace(
            begin=lambda job, given: run_of("nuts", job, given.draws, given.target_accept),
            resume=lambda job, earlier, more: run_of("nuts resumed", job, earlier.draws + more),
        )
        monkeypatch.setattr(check, "gibbs", gibbs)
        monkeypatch.setattr(check, "nuts", nuts)
        monkeypatch.setattr(check, "compared", lambda *fits, **options: left.pop(0))
        job = Job(*CASES["mixture"], SEED, progress=False)
        posteriors, _ = check._settled(job, None, persist, notes)
        assert not left
        return Verdict("A check", {"notes": notes}, [], posteriors), runs

    return run


def test_a_small_gap_agrees_at_once(settle):
    result, runs = settle("close")
    assert (result.verdict, runs, result.remarks) == ("agree", FIRST, [])


def test_a_gap_that_new_chains_do_not_repeat_is_reported_and_agrees(settle):
    result, runs = settle("apart", "close")
    assert result.verdict == "agree"
    assert "A first comparison had a gap" in str(result)
    assert [(method, draws) for method, _, draws in runs[2:]] == [("gibbs", 4000), ("nuts", 4000)]
    assert SEED not in [seed for _, seed, _ in runs[2:]]


def test_a_gap_that_they_repeat_disagrees(settle):
    assert settle("apart", "apart")[0].verdict == "disagree"


def test_a_gap_stands_if_longer_chains_are_over_the_budget(settle, monkeypatch):
    monkeypatch.setattr(check, "MOST_DRAWS", 2000)
    assert settle("apart")[0].verdict == "disagree"


def test_a_gap_just_under_the_limit_is_followed_up(settle):
    assert settle("just under the limit", "apart")[0].verdict == "disagree"


def test_a_path_that_has_not_converged_doubles_its_draws_up_to_the_budget(settle):
    result, runs = settle("NUTS too short", "close")
    assert (result.verdict, runs[2:]) == ("agree", [("nuts resumed", SEED, 2000)])
    result, runs = settle(*["NUTS too short"] * 4)
    assert result.verdict == "inconclusive"
    assert [draws for *_, draws in runs[2:]] == [2000, 4000, 8000]


def test_nuts_starts_again_with_smaller_steps_if_it_diverges(settle):
    assert settle("close", diverges=True)[1] == [*FIRST, ("nuts", SEED, 1000, 0.99)]


@pytest.mark.parametrize("first", ["apart", "NUTS too short"])
def test_nothing_more_is_drawn_once_another_part_has_found_a_fault(settle, first):
    assert settle(first, persist=False, diverges=True)[1] == FIRST


@pytest.mark.parametrize("posteriors", ["close", "NUTS too short"])
def test_a_fault_in_any_other_part_disagrees_whatever_the_posteriors_say(made_up, posteriors):
    def verdict(identities=(), parts=()):
        settings = {"size": "two documents"}
        return Verdict("A check", settings, list(identities), made_up[posteriors], parts).verdict

    holds, fails = (Identity("density", "two densities are equal", gap, 1e-9) for gap in (0, 1))
    sound, faulty = (
        Part("replay", "Sweeps were replayed.", [Trial("z", {"mean": 1.0}, 4.0, fault)], {})
        for fault in (None, "The draws of z are off.")
    )
    assert verdict([holds], [sound]) == made_up[posteriors].comparison.verdict != "disagree"
    assert verdict([holds, fails], [sound]) == verdict([holds], [faulty]) == "disagree"
