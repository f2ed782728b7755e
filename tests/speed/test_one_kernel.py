"""Every serial loop is compiled as one kernel, at a real size and with all cores visible."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

FEWEST_TRIPS = 2_000  # of any loop in the script


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="these are the loops for a CPU")
@pytest.mark.long
def test_no_serial_loop_is_dispatched_a_trip_at_a_time():
    script = Path(__file__).with_name("dispatches.py")
    # XLA is told of a second core even on a machine that has one.
    environment = os.environ | {"PJRT_NPROC": str(max(2, os.cpu_count()))}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)  # it may have been filled on one core
    command = [sys.executable, script]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    counts = dict(map(json.loads, run.stdout.splitlines()))
    assert counts.pop("control") >= FEWEST_TRIPS, "the profiler no longer shows dispatches"
    assert {name: count for name, count in counts.items() if count >= FEWEST_TRIPS} == {}
    assert "fold-in" in counts
