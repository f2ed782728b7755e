"""What it costs to derive a sampler, and how fast it is beside the hand-written one."""

import statistics
from pathlib import Path

import jax
import pandas as pd

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import LDA, Corpus, Sampler, derive

WARMUP_SWEEPS = 30
ROUNDS, SWEEPS_A_ROUND = 5, 10


def rates(corpus: Corpus) -> list[float]:
    """Million tokens a second of each sampler's `step`. They take turns, and the median counts."""
    samplers = [LDA(20).sampler(corpus), derive(LDA(20)).sampler(corpus)]
    keys = iter(jax.random.split(jax.random.key(0), 1000))

    def swept(sampler: Sampler, state: object, n_sweeps: int) -> object:
        for _ in range(n_sweeps):
            state = sampler.step(next(keys), state)
        return jax.block_until_ready(state)

    states = [swept(sampler, sampler.init(next(keys)), WARMUP_SWEEPS) for sampler in samplers]
    seconds: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for n, sampler in enumerate(samplers):
            took, states[n] = common.timed(swept, sampler, states[n], SWEEPS_A_ROUND)
            seconds[n].append(took)
    tokens = SWEEPS_A_ROUND * corpus.lengths.sum() / 1e6
    return [tokens / statistics.median(of_sampler) for of_sampler in seconds]


def deriving(corpus: Corpus, n_topics: int) -> dict[str, float]:
    """From the story to the schema and a sampler that is ready to sweep."""
    seconds, _ = common.timed(lambda: derive(LDA(n_topics)).settled(corpus).sampler(corpus))
    return {"Seconds to derive": seconds, "Peak GB": common.peak_gigabytes()}


def run(folder: Path) -> str:
    corpora = {"Reuters": common.reuters(folder), "20 Newsgroups": common.newsgroups(folder)}
    speeds = {}
    for name, corpus in corpora.items():
        by_hand, derived = common.in_new_process(rates, corpus)
        speeds[name] = {"Hand-written": by_hand, "Derived": derived, "Ratio": derived / by_hand}
    newsgroups = corpora["20 Newsgroups"]
    costs = {
        n_topics: common.in_new_process(deriving, newsgroups, n_topics)
        | {"GB of tokens x topics, in float32": 4 * newsgroups.lengths.sum() * n_topics / 1e9}
        for n_topics in (20, 100, 400)
    }
    first = pd.DataFrame.from_dict(speeds, orient="index").rename_axis("Million tokens a second")
    second = pd.DataFrame.from_dict(costs, orient="index").rename_axis("Topics, on 20 Newsgroups")
    tables = [pages.markdown(table, ".2f") for table in (first, second)]
    return common.with_machine(*tables)
