import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Most of the tests' time is compilation. This runs before any of them imports JAX."""
    worker = getattr(config, "workerinput", None)
    if worker is None:
        # What one worker or subprocess has compiled, the others load. Nothing outlives the run,
        # and the command, which leaves such a cache in place, keeps out of the user's.
        os.environ.pop("PPL_MODELS_CACHE", None)
        cache = tempfile.TemporaryDirectory(prefix="compiled-")
        config.add_cleanup(cache.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    elif hasattr(os, "sched_setaffinity"):
        # Each worker keeps to its share of the cores, or their thread pools contend.
        cores = sorted(os.sched_getaffinity(0))
        share = cores[int(worker["workerid"].removeprefix("gw")) :: worker["workercount"]]
        os.sched_setaffinity(0, share or cores)


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real corpora, which are not part of the repository."""
    beside_checkout = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("PPL_MODELS_DATA") or beside_checkout)
    if not folder.is_dir():
        pytest.skip("the real corpora are absent: set PPL_MODELS_DATA to their folder")
    return folder
