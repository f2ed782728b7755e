"""One of two processes that share a fit: `python worker.py PORT RANK FILE`."""

import sys

import jax
import numpy as np

DRAWS = 500


def results():
    """What must not depend on how many processes there are."""
    from enumeration import CASES

    found = {}
    for case, variable in (("tempered", "subtopic_word"), ("nctm", "topic_tag")):
        model, corpus = CASES[case]
        fit = model.fit(corpus, method="em", max_iter=10, tol=0, progress=False)
        found |= {f"{case} objective": fit.history.values, case: fit.mean(variable).values}
    return found


def parallel_draws():
    from enumeration import CASES

    model, corpus = CASES["nctm"]
    fit = model.fit(corpus, sweep="parallel", warmup=20, draws=DRAWS, progress=False)
    sampler, key = model.sampler(corpus, sweep="parallel"), jax.random.key(0)
    draws = fit.posterior.select(["doc_word", "doc_tag", "relevance"])
    stepped = sampler.step(key, sampler.init(key)).assignments
    return {name: x.values for name, x in draws.items()} | stepped


if __name__ == "__main__":
    port, rank, file = sys.argv[1:]
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
    assert jax.device_count() == 2
    np.savez(file, **results(), **parallel_draws())
