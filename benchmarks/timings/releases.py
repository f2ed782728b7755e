"""The topic sweep on every JAX release that pyproject.toml allows and this Python can install."""

import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from packaging.requirements import Requirement
from packaging.version import Version

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import CTM

TOPICS, SWEEPS, PATIENCE = (20, 100), 60, 300  # the last in seconds
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def allowed_releases() -> list[str]:
    needs = map(Requirement, importlib.metadata.requires("ppl-models") or [])
    allowed = next(need.specifier for need in needs if need.name == "jax")
    listing = subprocess.check_output([*PIP, "index", "versions", "jax"], text=True)
    offered = re.findall(r"\d[\w.]*", listing.partition("Available versions:")[2].split("\n")[0])
    return sorted(allowed.filter(offered), key=Version, reverse=True)


def ratios(folder: Path) -> list[float]:
    """Tokens a second over tomotopy's, compilation apart."""
    corpus, found = common.reuters(folder), []
    for n_topics in TOPICS:
        common.sweeps_by_fit(CTM(n_topics), corpus, 1)
        ours, _ = common.timed(common.sweeps_by_fit, CTM(n_topics), corpus, SWEEPS)
        theirs, _ = common.timed(common.tomotopy_lda(corpus, n_topics).train, SWEEPS, workers=1)
        found.append(theirs / ours)
    return found


def on_release(release: str, folder: Path) -> list[str]:
    """The ratios, from a process that finds this release ahead of the installed one."""
    with tempfile.TemporaryDirectory() as packages:
        # A patch of jax alone, such as 0.12.0.1, goes with the jaxlib that it patches.
        pins = [f"jax=={release}", "jaxlib=={}.{}.{}".format(*Version(release).release)]
        subprocess.check_call([*PIP, "install", "-q", "--no-deps", "--target", packages, *pins])
        command = [sys.executable, "-m", __name__, str(folder)]
        environment = os.environ | {"PYTHONPATH": packages}
        try:
            output = subprocess.check_output(command, env=environment, text=True, timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            return ["no answer"] * len(TOPICS)
        except subprocess.CalledProcessError:
            return ["failed"] * len(TOPICS)
    return output.split()


def run(folder: Path) -> str:
    rows = {release: on_release(release, folder) for release in allowed_releases()}
    table = pd.DataFrame(rows, [f"{n} topics" for n in TOPICS]).T.rename_axis("JAX")
    return f"{common.machine().rpartition(',')[0]}:\n\n{pages.markdown(table)}"


if __name__ == "__main__":
    print(*(f"{ratio:.2f}" for ratio in ratios(Path(sys.argv[1]))))
