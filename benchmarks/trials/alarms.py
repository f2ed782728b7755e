"""How often the replay and the twins raise a false alarm about a sampler that is right."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import pages
from benchmarks.trials import common
from ppl_models import CTM, NCTM, Model, MultinomialMixture, SubtopicMixture

MAX_DOCUMENTS = 600  # A larger corpus is sampled.


class Case(NamedTuple):
    """A sampler and a corpus, which are tested once with each of `n_seeds` seeds."""

    model: Model
    corpus_name: str
    sweep: str
    n_seeds: int


CASES = [
    Case(NCTM(20), "citeulike", "auto", 10),
    Case(NCTM(40, relevance_by_topic=True), "citeulike", "auto", 10),
    Case(CTM(20), "reuters", "auto", 10),
    Case(MultinomialMixture(), "20newsgroups", "auto", 10),
    Case(SubtopicMixture(2), "20newsgroups", "auto", 10),
    Case(NCTM(4), "bookmarks", "parallel", 10),
    Case(NCTM(4, relevance_by_topic=True), "bookmarks", "parallel", 10),
    Case(CTM(4), "bookmarks", "auto", 26),
    Case(NCTM(4), "bookmarks", "auto", 26),
    Case(NCTM(4, relevance_by_topic=True), "bookmarks", "auto", 26),
    Case(MultinomialMixture(), "bookmarks", "auto", 26),
    Case(SubtopicMixture(2), "bookmarks", "auto", 26),
]


def _count_alarms(folder: Path, case: Case) -> int:
    """The number of a case's seeds that raise an alarm. The alarms are printed."""
    whole = common.load_corpus(folder, case.corpus_name)
    rows = np.random.default_rng(0).permutation(len(whole))[:MAX_DOCUMENTS]
    sample = whole[np.sort(rows)]
    n_alarms = 0
    messages = []
    for seed in range(case.n_seeds):
        parts = common.replay_and_twins(case.model, sample, seed, case.sweep)
        if faults := common.fault_messages(parts):
            n_alarms += 1
            messages += faults
    print(case.model, case.corpus_name, *messages)
    return n_alarms


def run(folder: Path) -> str:
    """A table of the number of false alarms in all the cases."""
    n_alarms = sum(common.on_all_cores(_count_alarms, [(folder, case) for case in CASES]))
    n_runs = sum(case.n_seeds for case in CASES)
    n_real_runs = sum(case.n_seeds for case in CASES if case.corpus_name != "bookmarks")
    row = {"Runs": n_runs, "Of those, on real text": n_real_runs, "False alarms": n_alarms}
    return pages.table_of({"Right samplers": row}, "Replay and twins")
