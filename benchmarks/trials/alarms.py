"""False alarms of right samplers."""

from pathlib import Path

import numpy as np

from benchmarks.trials import common
from ppl_models import CTM, NCTM, Model, MultinomialMixture, SubtopicMixture

DOCUMENTS = 600  # of a real corpus
RUNS = [  # a model, a corpus, a sweep, and how many seeds
    (NCTM(20), "citeulike", "auto", 10),
    (NCTM(40, relevance_by_topic=True), "citeulike", "auto", 10),
    (CTM(20), "reuters", "auto", 10),
    (MultinomialMixture(), "20newsgroups", "auto", 10),
    (SubtopicMixture(2), "20newsgroups", "auto", 10),
    (NCTM(4), "bookmarks", "parallel", 10),
    (NCTM(4, relevance_by_topic=True), "bookmarks", "parallel", 10),
    (CTM(4), "bookmarks", "auto", 26),
    (NCTM(4), "bookmarks", "auto", 26),
    (NCTM(4, relevance_by_topic=True), "bookmarks", "auto", 26),
    (MultinomialMixture(), "bookmarks", "auto", 26),
    (SubtopicMixture(2), "bookmarks", "auto", 26),
]


def _alarms(folder: Path, model: Model, name: str, sweep: str, seeds: int) -> int:
    whole = common.corpus(folder, name)
    part = whole[np.sort(np.random.default_rng(0).permutation(len(whole))[:DOCUMENTS])]
    runs = [common.parts(model, part, seed, sweep) for seed in range(seeds)]
    print(model, name, *(t.fault for run in runs for p in run for t in p.trials if t.fault))
    return sum(any(map(common.alarmed, parts)) for parts in runs)


def run(folder: Path) -> str:
    alarms = sum(common.on_all_cores(_alarms, [(folder, *job) for job in RUNS]))
    real = sum(seeds for _, name, _, seeds in RUNS if name != "bookmarks")
    return (
        f"Right samplers raised {alarms} alarm{'s' * (alarms != 1)} in "
        f"{sum(job[-1] for job in RUNS)} seeded runs of the replay and the twins: all four models,"
        f"\nwith {real} runs on {DOCUMENTS} documents of CiteULike, Reuters or 20 Newsgroups, and "
        "the rest on the built-in corpus."
    )
