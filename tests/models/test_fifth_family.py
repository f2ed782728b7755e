"""The worked example of docs/architecture.md gets everything that the zoo's own models get."""

import dataclasses
import re
from pathlib import Path

import background_lda
import jax
import matplotlib
import numpy as np
import pytest
import xarray as xr
from background_lda import BackgroundLDA, ExactEM

import ppl_models
from ppl_models import NCTM, check, datasets, load, sbc
from ppl_models.checking import identities
from ppl_models.models.topic_base import TopicModel

matplotlib.use("agg")
MODEL = BackgroundLDA(2, alpha=0.3, beta=0.5, eta=20.0)
TOPICS = np.kron(np.eye(3), np.full(3, 1 / 3))  # the third row is the background
METHODS = {
    "gibbs": {"chains": 2, "warmup": 100, "draws": 50},
    "em": {"max_iter": 50},
    "nuts": {"chains": 2, "warmup": 100, "draws": 50},
    "svi": {"steps": 1000, "draws": 50},
}


@pytest.fixture(scope="module")
def corpus():
    truth = {"topic_word": TOPICS[:2], "background_word": TOPICS[2], "background_share": 0.5}
    return MODEL.simulate(30, doc_length=20, params=truth)[0]


def test_it_uses_public_names_alone():
    source = Path(background_lda.__file__).read_text("utf-8")
    (imported,) = re.findall(r"^(?:from|import) (?:ppl_models|inference)(.*)", source, re.MULTILINE)
    assert set(imported.removeprefix(" import ").split(", ")) <= set(ppl_models.__all__)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.statistical
def test_it_is_fitted_plotted_saved_and_loaded(corpus, method, tmp_path):
    fit = MODEL.fit(corpus, method=method, progress=False, **METHODS[method])
    assert fit.mean("topic_word").dims == ("topic", "word")
    tops = {frozenset(row) for row in fit.top_words(3).to_numpy()}
    assert tops == {frozenset(corpus.vocabulary[:3]), frozenset(corpus.vocabulary[3:6])}
    assert set(np.argsort(fit.mean("background_word").values)[-3:]) == {6, 7, 8}
    assert "variational" not in repr(fit)
    fit.to_html(tmp_path / "fit.html")
    assert (tmp_path / "fit.html").read_text().count("<img") == 2
    fit.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert loaded.model == MODEL
    xr.testing.assert_identical(loaded.mean("doc_word"), fit.mean("doc_word"))
    if method == "gibbs":
        longer = MODEL.fit(corpus, progress=False, **METHODS[method] | {"draws": 55})
        xr.testing.assert_allclose(loaded.resume(5, progress=False).history, longer.history)


@pytest.mark.statistical
def test_it_passes_the_check_with_its_em_included():
    result = check(BackgroundLDA(4), datasets.bookmarks())
    assert result.verdict == "agree"
    assert {"conditional of b", "EM objective", "EM gradient", "doc_word"} <= set(
        result.table.index
    )


@pytest.mark.statistical
def test_it_is_calibrated():
    assert sbc(BackgroundLDA(2), simulations=60, thin=6).verdict == "agree"


class HalvesTheWords(ExactEM):
    def e_step(self, p):
        n_dk, n_sv = super().e_step(p)
        return n_dk, n_sv / 2


class ForgetsThePrior(ExactEM):
    def objective(self, p):
        return np.log(self.joint(p).sum(1)).sum()


class OverstatedBound(ExactEM):
    exact = False

    def objective(self, p):
        return super().objective(p) + 0.01


@pytest.mark.parametrize(
    ("em", "wrong"),
    [
        (ExactEM, set()),
        (HalvesTheWords, {"EM gradient"}),
        (ForgetsThePrior, {"EM objective"}),
        (OverstatedBound, {"EM bound"}),
    ],
)
@pytest.mark.long
def test_the_em_of_any_family_is_checked(corpus, em, wrong):
    class Other(BackgroundLDA):
        routines = dataclasses.replace(BackgroundLDA.routines, em=em)

    found = identities.of_em(Other(**vars(MODEL)), corpus, seed=0)
    assert {identity.name for identity in found if not identity.holds} == wrong


@pytest.mark.parametrize("base", [NCTM, TopicModel])
@pytest.mark.statistical
def test_a_new_story_inside_the_package_gets_its_own_routines_and_not_its_parents(base):
    class Fifth(base):
        __module__ = "ppl_models.models.fifth"
        program, marginal_program = BackgroundLDA.program, BackgroundLDA.marginal_program
        concentrations, eta = BackgroundLDA.concentrations, 1.0

    corpus, key = datasets.bookmarks(), jax.random.key(0)
    derived = Fifth(2, beta=0.1).sampler(corpus)
    by_hand = BackgroundLDA(2).sampler(corpus)
    state = by_hand.init(key)
    assert derived.log_joint(derived.init(key, state.assignments)) == pytest.approx(
        by_hand.log_joint(state)
    )
    assert "background_share" in Fifth(2).em(corpus).init(key)
