"""EM and the parallel sweep, shared between two processes on loopback."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from devices import worker
from enumeration import CASES, TAGGED, assert_within_monte_carlo_error, exact

from ppl_models import CTM, InputError, MultinomialMixture, datasets


@pytest.fixture(scope="module")
def by_rank(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    files = [tmp_path_factory.mktemp("rank") / "results.npz" for _ in range(2)]
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_PLATFORMS": "cpu"}
    commands = [[sys.executable, worker.__file__, str(port), str(r), files[r]] for r in range(2)]
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    results = []
    for file in files:
        with np.load(file) as arrays:
            results.append(dict(arrays))
    return results


@pytest.mark.statistical
def test_two_processes_give_the_em_result_of_one_and_the_exact_posterior(by_rank):
    for name, alone in worker.results().items():
        np.testing.assert_allclose(by_rank[0][name], alone, rtol=1e-6, err_msg=name)
    means = exact(*CASES["nctm"]).means
    for name in ("doc_word", "doc_tag", "relevance"):
        assert_within_monte_carlo_error(by_rank[0][name], means[name], name)
    for name in by_rank[0]:
        np.testing.assert_array_equal(by_rank[0][name], by_rank[1][name])


def test_sweep_is_checked():
    with pytest.raises(InputError, match="sweep must be one of"):
        CTM(2).fit(TAGGED, sweep="fast")
    with pytest.raises(InputError, match="sweep must be one of"):
        MultinomialMixture().fit(datasets.bookmarks(), sweep="sparse")
