"""A sampler's continuous values are saved, resumed and calibrated along with its assignments."""

import collections
import dataclasses
import io
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from hyperprior import Gibbs, GibbsOnLogScale, HyperLDA

from inference.drivers import whole_state
from ppl_models import Corpus, InputError, ModelWarning, geweke, load, sbc
from ppl_models.results import archive, saving

CORPUS = Corpus.from_tokens([list(text) for text in ("aab", "abb", "cdd", "ccd", "ad")])
SHORT = {"chains": 2, "warmup": 10, "progress": False}


def through_a_file(fit, **options):
    fit.save(file := io.BytesIO(), **options)
    return load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("sweep", ["plain", "log"])
def test_a_hyperparameter_resumes_to_the_same_draws(sweep):
    whole = HyperLDA(2).fit(CORPUS, sweep=sweep, draws=30, **SHORT)
    first = HyperLDA(2).fit(CORPUS, sweep=sweep, draws=12, **SHORT)
    assert len(np.unique(whole.posterior.draws["alpha"])) > 10
    for earlier in first, through_a_file(first), through_a_file(first, draws=False):
        resumed = earlier.resume(18, progress=False)
        xr.testing.assert_identical(resumed.history, whole.history)
        last = (fit.posterior.draws["alpha"].values[:, -18:] for fit in (resumed, whole))
        np.testing.assert_array_equal(*last)


def test_it_resumes_from_a_checkpoint_too(tmp_path, monkeypatch):
    options = SHORT | {"draws": 20, "checkpoint": tmp_path / "run.nc", "checkpoint_every": 0}
    save = saving.save_checkpoint

    def then_die(model, posterior, path):
        save(model, posterior, path)
        if posterior.settings["draws"]:
            raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(saving, "save_checkpoint", then_die)
        HyperLDA(2).fit(CORPUS, **options)
    whole = HyperLDA(2).fit(CORPUS, draws=20, **SHORT)
    assert load(tmp_path / "run.nc").stop_reason == "interrupted"
    again = HyperLDA(2).fit(CORPUS, **options)
    xr.testing.assert_identical(again.posterior.draws, whole.posterior.draws)


def test_only_what_init_cannot_rebuild_is_saved_and_none_of_it_is_shared():
    fit = HyperLDA(2).fit(CORPUS, draws=5, **SHORT)
    assert {part.path for parts in fit.posterior.state_parts for part in parts} == {("alpha",)}
    fit.save(file := io.BytesIO(), include_data=False)
    assert not {"state", "state_parts"} & set(archive.read(io.BytesIO(file.getvalue()))[1])


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    value: object


CONTAINERS = {
    "named tuple": (collections.namedtuple("Named", "value"), lambda state: state.value),
    "slotted dataclass": (Slotted, lambda state: state.value),
    "plain object": (lambda value: Plain(value=value), lambda state: state.value),
    "namespace": (lambda value: types.SimpleNamespace(value=value), lambda state: state.value),
    "nested": (lambda value: {3: ["text", (None, value)]}, lambda state: state[3][1][1]),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "make",
    [
        lambda: 0.1,
        lambda: True,
        lambda: [0.5, 0.25, 3.0],
        lambda: (1, 2),
        lambda: np.float32(0.1),
        lambda: np.arange(6, dtype=np.uint8).reshape(2, 3),
        lambda: jnp.array([0.1, 0.2]),
        lambda: jax.random.key(7),
    ],
    ids=["float", "bool", "list", "tuple", "scalar", "array", "JAX array", "key"],
)
def test_any_number_in_any_state_comes_back_from_a_file_as_it_was(container, make):
    (build, read), value = CONTAINERS[container], make()
    rebuilt = build(None)
    parts = list(whole_state.differing_parts(build(value), rebuilt))
    archive.write(file := io.BytesIO(), {}, {"parts": saving._group_of_parts([parts])})
    (parts,) = saving._parts_in(archive.read(io.BytesIO(file.getvalue()))[1]["parts"], 1)
    restored = read(whole_state.with_parts(rebuilt, parts))
    assert type(restored) is type(value) and np.all(restored == value)
    assert getattr(restored, "dtype", None) == getattr(value, "dtype", None)
    assert read(rebuilt) is None


class WithGenerator(Gibbs):
    def state(self, z, alpha):
        return Plain(**super().state(z, alpha)._asdict(), rng=np.random.default_rng(0))


def test_what_cannot_be_saved_is_named_on_resuming(monkeypatch):
    monkeypatch.setitem(HyperLDA.routines.sweeps, "plain", WithGenerator)
    fit = through_a_file(HyperLDA(2).fit(CORPUS, draws=5, **SHORT))
    with pytest.warns(ModelWarning, match="start afresh: rng\\."):
        fit.resume(5, progress=False)


def test_a_sampler_whose_state_has_changed_since_is_refused(monkeypatch):
    fit = HyperLDA(2).fit(CORPUS, draws=5, **SHORT)
    monkeypatch.setitem(HyperLDA.routines.sweeps, "plain", GibbsOnLogScale)
    with pytest.raises(InputError, match="had `alpha` in its state"):
        fit.resume(5, progress=False)


class TakingParameters(GibbsOnLogScale):
    """As the advice says."""

    def init(self, key, assignments=None, parameters=None):
        state = super().init(key, assignments)
        return self.state(state.assignments["z"], parameters["alpha"]) if parameters else state


class WithoutJacobian(Gibbs):
    def log_target(self, n_dk, alpha):
        return super().log_target(n_dk, alpha) - np.log(alpha)


class NeverMovingAlpha(TakingParameters):
    def next_alpha(self, rng, n_dk, alpha):
        return alpha


def test_geweke_agrees_with_a_right_sampler_of_a_hyperparameter():
    result = geweke(HyperLDA(2))
    assert result.verdict == "agree" and "alpha" in result.table.index


@pytest.mark.long
def test_geweke_says_when_it_cannot_set_a_hyperparameter_and_its_advice_works():
    result = geweke(HyperLDA(2), sampler=GibbsOnLogScale)
    assert result.verdict == "inconclusive"
    assert "log_alpha" in result.reasons[-1] and "`parameters`" in result.reasons[-1]
    assert geweke(HyperLDA(2), sampler=TakingParameters).verdict == "agree"


@pytest.mark.statistical
def test_geweke_still_catches_wrong_samplers_of_a_hyperparameter():
    result = geweke(HyperLDA(2), sampler=WithoutJacobian, simulations=400, steps=15)
    assert result.verdict == "disagree" and '"alpha"' in " ".join(result.reasons)
    result = geweke(HyperLDA(2), sampler=NeverMovingAlpha, simulations=30)
    assert result.verdict == "disagree" and "alpha never changed" in result.reasons[0]


@pytest.mark.statistical
def test_sbc_agrees_with_it_too():
    assert sbc(HyperLDA(2), simulations=60, thin=20).verdict == "agree"
