"""Memory and placement, with the card and the container mocked."""

from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
import xarray as xr
from scipy import sparse

from inference.backend import compiling, devices, threads
from inference.drivers import resident
from inference.topics import fold_in
from ppl_models import LDA, NCTM, Corpus, InputError, ModelWarning, datasets, memory

SHORT = {"warmup": 4, "draws": 3, "chains": 2, "progress": False}
WIDE = Corpus.from_counts(sparse.identity(20_000, int, "csr"))


@pytest.fixture
def card(monkeypatch):
    """JAX's first device seems to be a GPU of 100 MB."""
    gpu = SimpleNamespace(platform="gpu", process_index=0, limit=10**8)
    gpu.memory_stats = lambda: {"bytes_limit": gpu.limit}
    monkeypatch.setattr(jax, "devices", lambda name=None: jax.local_devices() if name else [gpu])
    monkeypatch.setattr(compiling, "_cache", type(compiling._cache)())
    return gpu


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": "1000000"}),
        ("0::/user/job", {"user/memory.max": "1000000\n", "user/job/memory.max": "max\n"}),
        ("3:cpu:/\n4:memory:/docker/a:b", {"memory/memory.limit_in_bytes": "1000000"}),
    ],
    ids=["a container", "a group around its own", "version 1"],
)
def test_a_fit_is_held_to_its_containers_limit(groups, files, monkeypatch, tmp_path):
    for name, text in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS_FOLDER", tmp_path)
    with pytest.raises(InputError, match="its container allows 1.0 MB"):
        LDA(2).fit(WIDE)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "absent")
    assert memory.on_host().holder == "the machine has"


@pytest.mark.parametrize("method", ["gibbs", "em"])
def test_a_fit_is_held_to_the_cards_memory(method, card):
    with pytest.raises(InputError, match="on the GPU, where JAX may use 100.0 MB.*JAX_PLATFORMS"):
        LDA(100).fit(WIDE, method=method)


def test_batches_take_a_share_of_the_card(card):
    _, items = devices.batch_shape(10**6, cells_per_item=100)
    assert card.limit / 20 < 8 * 100 * items <= card.limit / 8


@pytest.mark.parametrize(("n_topics", "most_bytes"), [(100, 5e6), (1000, 5e7)])
def test_fold_in_pads_a_short_text_little(n_topics, most_bytes, card):
    card.limit = 8 * 10**10
    _, entries = fold_in._batch_limits(sparse.csr_array(np.ones((1, 3))), n_topics)
    assert 8 * entries * n_topics < most_bytes
    assert fold_in._batch_limits(WIDE.counts, n_topics)[1] > 10 * entries


@pytest.mark.parametrize(
    "cpu", ["cpu", jax.local_devices(backend="cpu")[0]], ids=["name", "device"]
)
def test_the_default_device_is_followed_in_threads_too(cpu, card):
    assert devices.accelerated()
    with jax.default_device(cpu), threads.Threads(2) as pool:
        assert not pool.submit(devices.accelerated).result()
        assert devices.accelerator_memory() is None


def test_a_fit_from_a_cpu_goes_on_there_and_says_so(request):
    model, corpus = NCTM(4), datasets.bookmarks()
    first, whole = (model.fit(corpus, **SHORT | {"draws": draws}) for draws in (3, 5))
    request.getfixturevalue("card").limit = 0  # which would refuse anything put on it
    with pytest.warns(ModelWarning, match="sequential sweep, which is for a CPU"):
        resumed = first.resume(2, progress=False)
    xr.testing.assert_identical(resumed.history, whole.history)
    asked = model.fit(corpus, sweep="sequential", **SHORT)
    xr.testing.assert_identical(asked.history, first.history)


@pytest.mark.long
def test_the_resident_loop_reuses_the_memory_of_its_state():
    given, advance = [], resident.advance

    def noted(program, plan, numbers, keys, chain):
        given.append(chain.state.n_vk)
        advance(program, plan, numbers, keys, chain)

    with mock.patch.object(resident, "advance", noted):
        LDA(4).fit(datasets.bookmarks(), sweep="parallel", **SHORT)
    assert given[-1].is_deleted()
