"""The parallel sweep on a GPU, through `fit`, against one core of tomotopy on the same machine."""

import functools
from pathlib import Path

import jax
import numpy as np

from benchmarks.timings import common, racing
from ppl_models import CTM, NCTM

COPIES = 100


def measured(folder: Path) -> str:
    news, ours = common.newsgroups(folder), functools.partial(racing.ours, sweep="parallel")
    theirs, target = racing.tomotopy(100, news, racing.TARGET_SWEEPS)
    lda = ours(CTM(100), news, target)
    tagged = ours(NCTM(1000), common.citeulike(folder), chains=4, warmup=200, draws=100)
    copies = news[np.tile(np.arange(len(news)), COPIES)]
    large = ours(CTM(100), copies, warmup=200, draws=100)
    return f"""{jax.devices()[0].device_kind}; {common.machine()}:

- 20 Newsgroups, 100 topics: {lda.rate:,.0f} M tokens/s, and the target in {lda.to_target:.1f} s,
  which is {theirs.seconds / lda.to_target:.0f} times sooner than tomotopy.
- CiteULike, NCTM, 1,000 topics, four chains of 300 sweeps: {tagged.seconds:.1f} s.
- {COPIES} copies of 20 Newsgroups, 100 topics: {large.rate:,.0f} M tokens/s.
"""


def run(folder: Path) -> str:
    if jax.default_backend() == "cpu":
        raise SystemExit('JAX finds no GPU. Install its build for one: pip install "jax[cuda12]"')
    return measured(folder)
