"""How often a sweep whose prior is 10% too large is caught on the small built-in corpus."""

from pathlib import Path

from benchmarks import pages
from benchmarks.trials import common
from ppl_models import NCTM, Model, MultinomialMixture

N_SEEDS = 20


def _count_caught(folder: Path, model: Model, fault_table: str, prior: str) -> int:
    """The number of seeds with which the replay or the twins catch the wrong prior."""
    corpus = common.load_corpus(folder, "bookmarks")
    with common.with_fault(fault_table, f"{prior} 10% too large"):
        runs = [common.replay_and_twins(model, corpus, seed) for seed in range(N_SEEDS)]
    return sum(1 for parts in runs if common.fault_messages(parts))


def run(folder: Path) -> str:
    """A table of how often a wrong alpha and a wrong beta were caught, in two models."""
    jobs = [
        (folder, NCTM(4), "OF_TOPICS", "alpha"),
        (folder, NCTM(4), "OF_TOPICS", "beta"),
        (folder, MultinomialMixture(), "OF_MIXTURES", "alpha"),
        (folder, MultinomialMixture(), "OF_MIXTURES", "beta"),
    ]
    nctm_alpha, nctm_beta, mixture_alpha, mixture_beta = common.on_all_cores(_count_caught, jobs)
    rows = {
        "NCTM": {"Alpha 10% too large": nctm_alpha, "Beta 10% too large": nctm_beta},
        "Mixture": {"Alpha 10% too large": mixture_alpha, "Beta 10% too large": mixture_beta},
    }
    return pages.table_of(rows, f"Caught, of {N_SEEDS} seeds")
