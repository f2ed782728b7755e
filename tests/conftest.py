import os
from importlib import metadata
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


def pytest_configure():
    """Keep compiled code between runs, since compiling is most of the tests' time.

    This comes before any test imports JAX. Workers and subprocesses share the folder, and the
    command, which leaves such a cache in place, keeps out of the user's.
    """
    os.environ.pop("PPL_MODELS_CACHE", None)
    cache = Path(__file__).resolve().parents[1] / ".jax_cache" / metadata.version("jax")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real corpora, which are not part of the repository."""
    beside_checkout = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("PPL_MODELS_DATA") or beside_checkout)
    if not folder.is_dir():
        pytest.skip("the real corpora are absent: set PPL_MODELS_DATA to their folder")
    return folder
