"""Prints how many operations XLA dispatches in each serial loop, at the size of a real corpus.

A loop that is one kernel is dispatched once; any other, several times for each trip. The counts
come from JAX's profiler, so nothing here is timed, and nothing depends on how kernels are named.
"""

import json
import os
import tempfile
from pathlib import Path

if hasattr(os, "sched_setaffinity"):  # before JAX starts: the test's own worker is pinned
    os.sched_setaffinity(0, range(os.cpu_count()))

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import sparse

from ppl_models import CTM, LDA, NCTM, Corpus, MultinomialMixture, SubtopicMixture

DOCS, WORDS, TAGS, LONE = 9_001, 20_011, 3_001, 2_000
ONE_SWEEP = {"chains": 1, "warmup": 0, "draws": 1, "keep": [], "progress": False}
KEY = jax.random.key(0)


def corpus(tagged):
    """Every array passes 1 MiB or 256 KiB, where XLA changes its mind."""
    rng = np.random.default_rng(0)
    doc = np.repeat(np.arange(DOCS), np.where(np.arange(DOCS) < LONE, 1, 41))
    entries = np.ones(doc.size, int), (doc, rng.integers(WORDS, size=doc.size))
    tags = [[f"t{u}" for u in row] for row in rng.integers(TAGS, size=(DOCS, 9))]
    return Corpus.from_counts(
        sparse.csr_matrix(entries, (DOCS, WORDS)),
        tags=tags if tagged else None,
        labels=[f"c{d % 20}" if d % 9 == 0 else None for d in range(DOCS)],
        metadata=pd.DataFrame({"x": rng.normal(size=DOCS)}),
    )


def step(model, corpus, wrap=lambda function: function):
    sampler = model.sampler(corpus)
    state, function = sampler.init(KEY), wrap(sampler.step)
    return lambda: function(KEY, state)


def fit(model, corpus, **options):
    return lambda: model.fit(corpus, **options or ONE_SWEEP)


def fold_in(corpus):
    fitted = fit(CTM(20), corpus)()
    return lambda: fitted.transform(corpus[LONE : LONE + 20])


def unmarked_loop():
    """The control: it sorts, which no kernel can."""
    loop = jax.jit(lambda x: jax.lax.fori_loop(0, LONE, lambda i, x: jax.numpy.sort(i - x), x))
    return lambda: loop(np.arange(8.0))


def dispatches(run):
    jax.block_until_ready(run())  # compiles
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            jax.block_until_ready(run())
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    return sum(1 for plane in profile.planes for line in plane.lines for _ in line.events)


if __name__ == "__main__":
    plain, tagged = corpus(False), corpus(True)
    em = {"method": "em", "max_iter": 0, "progress": False}
    priors = {
        "prevalence": "x",
        "keywords": {"named": dict.fromkeys(plain.vocabulary[:5000], 10)},
        "beta": dist.Gamma(1, 10),
    }
    cases = {
        "control": unmarked_loop,
        "CTM fit": lambda: fit(CTM(20), plain),
        "CTM fit, many topics": lambda: fit(CTM(1000), plain),
        "CTM fit, many topics, dense": lambda: fit(
            CTM(1000), plain, sweep="sequential", **ONE_SWEEP
        ),
        "NCTM fit, sparse": lambda: fit(NCTM(300, relevance_by_topic=True), tagged),
        "CTM step": lambda: step(CTM(20), plain),
        "CTM step under jit": lambda: step(CTM(100), tagged, jax.jit),
        "NCTM fit": lambda: fit(NCTM(50), tagged),
        "NCTM fit, with options": lambda: fit(
            NCTM(20, beta=[0.01] * WORDS, relevance_by_topic=True), tagged
        ),
        "LDA fit, with every prior": lambda: fit(LDA(20, **priors), plain),
        "LDA fit, sparse, with every prior": lambda: fit(LDA(300, **priors), plain),
        "NCTM fit, with every prior": lambda: fit(NCTM(20, **priors), tagged),
        "mixture fit": lambda: fit(MultinomialMixture(), plain),
        "subtopic step": lambda: step(SubtopicMixture(2, normalize_length=30), plain),
        "mixture EM": lambda: fit(MultinomialMixture(), plain, **em),
        "fold-in": lambda: fold_in(plain),
    }
    for name, case in cases.items():
        count = dispatches(case())
        print(json.dumps([name, count]), flush=True)
        if name != "control" and count >= LONE:
            break  # profiling a slow loop takes a minute, and one failure is enough
