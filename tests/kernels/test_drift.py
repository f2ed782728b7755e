"""Rising traces are told from those that have settled, however slowly those wander."""

import numpy as np
import pytest
from scipy import signal, stats

from inference.diagnostics.drift import FALSE_ALARM, are_rising

N_RUNS = 400


def settled(correlation, n_chains=4):
    """Runs of stationary autoregressive traces with a standard deviation of 1."""
    noise = np.random.default_rng(0).normal(size=(N_RUNS, n_chains, 1100))
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[..., -100:]


@pytest.mark.parametrize("correlation", [0, 0.9, 0.99])
def test_settled_chains_seldom_seem_to_rise(correlation):
    n_alarms = sum(map(are_rising, settled(correlation)))
    assert n_alarms <= stats.binom.isf(0.001, N_RUNS, FALSE_ALARM)


@pytest.mark.parametrize("level", [0, -1e7])
def test_a_steady_rise_is_seen_however_small_a_share_of_the_level_it_is(level):
    rising = level + settled(0.5) + np.linspace(0, 2, 100)
    assert np.mean(list(map(are_rising, rising))) > 0.95


def test_it_takes_every_chain_and_enough_steps():
    traces = settled(0)[0] + np.linspace(0, 10, 100)
    assert are_rising(traces)
    assert are_rising(traces[:1])
    assert not are_rising(traces[:, ::20])
    traces[0] = traces[0, ::-1]
    assert not are_rising(traces)
