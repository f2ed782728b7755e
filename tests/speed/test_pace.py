"""A fit that is far too slow says so. The clock is a mock: nothing here is timed."""

import tomllib
from pathlib import Path

import jax
import pytest
from packaging.requirements import Requirement

from inference.backend.stopwatch import Stopwatch
from ppl_models import NCTM, ModelWarning, MultinomialMixture, datasets
from ppl_models.fitting.pace import GOOD_JAX, Pace

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (NCTM(4), {"warmup": 40, "draws": 10}),
        (MultinomialMixture(), {"warmup": 40, "draws": 10}),
        (MultinomialMixture(), {"method": "em", "max_iter": 10, "tol": 0}),
    ],
)
def test_a_slow_fit_warns_once_and_names_a_good_version(monkeypatch, model, options):
    monkeypatch.setattr(Stopwatch, "lap", lambda self: 0.2)
    monkeypatch.setattr(jax, "__version__", "99.0")
    with pytest.warns(ModelWarning, match=f"slower than expected.*jax=={GOOD_JAX}") as caught:
        model.fit(datasets.bookmarks(), progress=False, **options)
    assert len(caught) == 1


def test_compiling_and_a_passing_load_are_not_slowness(recwarn):
    pace = Pace("sweep", 0.01)
    for seconds in (9, 3, 0.012, 2, 2, 2):
        pace.observe(seconds, 1)
    assert not recwarn


def test_the_advised_version_can_be_installed_and_was_timed():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    allowed = [r.specifier for r in map(Requirement, needs) if r.name in ("jax", "jaxlib")]
    assert [GOOD_JAX in versions for versions in allowed] == [True, True]
    assert f"\n| {GOOD_JAX} |" in (ROOT / "docs/performance.md").read_text(encoding="utf-8")


def test_the_version_in_use_is_not_advised(monkeypatch):
    monkeypatch.setattr(jax, "__version__", GOOD_JAX)
    pace = Pace("sweep", 0.01)
    with pytest.warns(ModelWarning, match="slow or emulated processor") as caught:
        for _ in range(3):
            pace.observe(1, 1)
    assert "pip install" not in str(caught[0].message)
