"""The parallel sweep on a GPU, through `fit`, against one core of tomotopy on the same machine.

A parallel sweep achieves less than a collapsed one, so tokens a second would flatter it. The two
are therefore also timed until their log joints first reach the same level.
"""

import functools
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from benchmarks import pages
from benchmarks.timings import common, racing
from ppl_models import CTM, NCTM, Corpus

TOPICS, SEEDS, COPIES = 100, range(3), 100
LOOK_EVERY = 10  # sweeps; both log joints are looked at this often
MOST_PARALLEL_SWEEPS = 3000


def tomotopy_curve(corpus: Corpus, seed: int) -> pd.DataFrame:
    """Its seconds so far and its log joint a word, by sweep. Looking is not timed."""
    lda, rows, seconds = common.tomotopy_lda(corpus, TOPICS, seed), {}, 0.0
    for sweep in range(LOOK_EVERY, racing.SWEEPS + 1, LOOK_EVERY):
        seconds += common.timed(lda.train, LOOK_EVERY, workers=1)[0]
        rows[sweep] = {"seconds": seconds, "log_joint": lda.ll_per_word}
    return pd.DataFrame.from_dict(rows, orient="index")


def tomotopy_to_level(curve: pd.DataFrame, level: float) -> tuple[float, float]:
    """The sweeps and the seconds that it took to reach the level."""
    sweeps = (curve["log_joint"] >= level).idxmax()
    return sweeps, curve["seconds"][sweeps]


def ours_to_level(corpus: Corpus, seed: int, level: float) -> tuple[float, float]:
    """The same for us: a long run finds the sweeps, and a whole fit of that many is then timed."""
    fit = functools.partial(common.sweeps_by_fit, CTM(TOPICS), corpus, sweep="parallel", seed=seed)
    log_joints = fit(MOST_PARALLEL_SWEEPS).history.values[0] / corpus.lengths.sum()
    reached = log_joints[LOOK_EVERY - 1 :: LOOK_EVERY] >= level
    if not reached.any():
        return np.inf, np.inf
    sweeps = LOOK_EVERY * (int(reached.argmax()) + 1)
    return sweeps, common.timed(fit, sweeps)[0]


def race_to_a_level(corpus: Corpus) -> str:
    curves = [tomotopy_curve(corpus, seed) for seed in SEEDS]
    level = min(curve["log_joint"].iloc[-1] for curve in curves)
    results = {
        "ppl-models, on the GPU": [ours_to_level(corpus, seed, level) for seed in SEEDS],
        "tomotopy, on one core": [tomotopy_to_level(curve, level) for curve in curves],
    }
    rows = {
        name: {
            "Sweeps, by seed": ", ".join(f"{sweeps:.0f}" for sweeps, _ in runs),
            "Seconds, by seed": ", ".join(f"{seconds:.2f}" for _, seconds in runs),
            "Median seconds": np.median([seconds for _, seconds in runs]),
        }
        for name, runs in results.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index")
    table["Times ours"] = table["Median seconds"] / table["Median seconds"].iloc[0]
    title = f"20 Newsgroups, {TOPICS} topics, to a log joint of {level:.3f} a word"
    return pages.markdown(table.rename_axis(title), ".2f")


def whole_fits(news: Corpus, tagged: Corpus) -> str:
    ours = functools.partial(racing.ours, sweep="parallel", warmup=200, draws=100)
    copies = news[np.tile(np.arange(len(news)), COPIES)]
    runs = {
        f"20 Newsgroups, {TOPICS} topics, one chain": ours(CTM(TOPICS), news),
        f"{COPIES} copies of it": ours(CTM(TOPICS), copies),
        "CiteULike, NCTM, 1,000 topics, four chains": ours(NCTM(1000), tagged, chains=4),
    }
    rows = {name: {"Seconds": run.seconds, "M tokens/s": run.rate} for name, run in runs.items()}
    table = pd.DataFrame.from_dict(rows, orient="index")
    return pages.markdown(table.rename_axis("A fit of 200 warmup sweeps and 100 draws"))


def run(folder: Path) -> str:
    if jax.default_backend() == "cpu":
        raise SystemExit('JAX finds no GPU. Install its build for one: pip install ".[cuda]"')
    news = common.newsgroups(folder)
    return f"""{jax.devices()[0].device_kind}; {common.machine()}:

{race_to_a_level(news)}

{whole_fits(news, common.citeulike(folder))}
"""
