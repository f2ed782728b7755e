"""SIGTERM at seeded moments of a checkpointed command: how soon it stops, and what is lost."""

import collections
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import load

N_SIGNALS = 40
LATEST_SIGNAL_SECONDS = 20
AFTER_THE_SWEEPS = "after the last sweep"
OPTIONS = "--topics 20 --chains 2 --draws 100 --out fit.nc --checkpoint run.nc --checkpoint-every 2"


class Progress(NamedTuple):
    """How far a checkpoint has come."""

    sweeps: int  # of warmup and draws
    search_sweeps: int
    phase: str

    def is_behind(self, other: "Progress") -> bool:
        return (self.sweeps, self.search_sweeps) < (other.sweeps, other.search_sweeps)


def progress_in(checkpoint: Path) -> Progress:
    if not checkpoint.exists():
        return Progress(0, 0, "before the first checkpoint")
    fit = load(checkpoint)
    sweeps = fit.history.sizes["step"]
    if fit.stop_reason == "finished":
        return Progress(sweeps, 0, AFTER_THE_SWEEPS)
    if sweeps:
        return Progress(sweeps, 0, "in the draws" if fit.settings["draws"] else "in the warmup")
    searches = fit.posterior.search_states
    return Progress(0, int(searches[0]["sweeps"]) if searches else 0, "in the search")


def started(source: Path, folder: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "ppl_models", "fit", "nctm", str(source), *OPTIONS.split()]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def same_draws(one: Path, other: Path) -> bool:
    """Whether two saved fits have the same history, the same stored draws and the same states."""
    a, b = load(one).posterior, load(other).posterior
    states = zip(a.states, b.states, strict=True)
    same_states = all(np.array_equal(x[site], y[site]) for x, y in states for site in x)
    return same_states and a.history.equals(b.history) and a.draws.equals(b.draws)


def stop(process: subprocess.Popen, checkpoint: Path) -> tuple[float, Progress, Progress]:
    """Send SIGTERM. Return the seconds to stop, and the checkpoint's progress before and after."""
    at_signal = checkpoint.with_name("at-signal.nc")
    at_signal.unlink(missing_ok=True)
    if checkpoint.exists():
        # A new checkpoint is a new file, so the linked one stays as it is.
        os.link(checkpoint, at_signal)
    began = time.perf_counter()
    process.terminate()
    process.wait()
    return time.perf_counter() - began, progress_in(at_signal), progress_in(checkpoint)


def run(folder: Path) -> str:
    source, rng = (folder / "reuters.jsonl.gz").resolve(), np.random.default_rng(0)
    stops, matches = [], []
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        unbroken, broken = Path(first), Path(second)
        assert started(source, unbroken).wait() == 0

        while len(stops) < N_SIGNALS:
            process = started(source, broken)
            try:
                process.wait(rng.uniform(0, LATEST_SIGNAL_SECONDS))
            except subprocess.TimeoutExpired:
                wait, before, after = stop(process, broken / "run.nc")
                stops.append((wait, before, after))
                if after.phase != AFTER_THE_SWEEPS and len(stops) < N_SIGNALS:
                    continue
                # Saving may outlast the latest signal, so a run that has no more sweeps to make is
                # left to finish. Otherwise all the remaining signals would fall on it.
                process = started(source, broken)
            assert process.wait() == 0
            matches.append(same_draws(broken / "fit.nc", unbroken / "fit.nc"))
            for file in broken.iterdir():
                file.unlink()

    seconds = [wait for wait, _, _ in stops]
    n_lost = sum(after.is_behind(before) for _, before, after in stops)
    phases = collections.Counter(after.phase for _, _, after in stops)
    found = {
        **{f"Runs left {phase}": count for phase, count in phases.most_common()},
        "Seconds to stop, at the median": f"{np.median(seconds):.1f}",
        "Seconds to stop, at most": f"{max(seconds):.1f}",
        "Stops that lost work from a checkpoint": n_lost,
        "Finished fits with the unbroken run's draws": f"{sum(matches)} of {len(matches)}",
    }
    rows = {measure: {"Result": value} for measure, value in found.items()}
    return common.with_machine(pages.table_of(rows, f"{N_SIGNALS} signals"))
