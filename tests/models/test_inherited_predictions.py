"""A subclass with a story of its own does not score documents by its parent's formulas."""

import dataclasses

import numpy as np
import numpyro
import pandas as pd
import pytest
from enumeration import CASES, LABELED, TAGGED

from ppl_models import NCTM, InputError, MultinomialMixture, SubtopicMixture, load

BRIEF_SVI = {"method": "svi", "steps": 5, "restarts": 1, "draws": 4, "progress": False}
REFUSAL = r"has a program of its own.*fit_type = \w+\.fit_type"


class Tempered:
    """A mixin that changes any model's story, by raising every density to the power of a half."""

    def program(self, corpus):
        return numpyro.handlers.scale(super().program(corpus), 0.5)

    def marginal_program(self, corpus):
        return numpyro.handlers.scale(super().marginal_program(corpus), 0.5)


class TemperedNCTM(Tempered, NCTM):
    pass


class TemperedMixture(Tempered, MultinomialMixture):
    pass


class TemperedSubtopics(Tempered, SubtopicMixture):
    pass


def test_a_topic_model_refuses_every_prediction_also_after_saving(tmp_path):
    fresh = TemperedNCTM(2).fit(TAGGED, **BRIEF_SVI)
    fresh.save(tmp_path / "fit.nc")
    for fit in fresh, load(tmp_path / "fit.nc"):
        for name in "transform", "perplexity", "predict_tags", "suggest_tags", "tag_perplexity":
            with pytest.raises(InputError, match=REFUSAL):
                getattr(fit, name)(TAGGED)
        for variable in "doc_word", "doc_tag":
            with pytest.raises(InputError, match=REFUSAL):
                fit.mean(variable)
        with pytest.raises(InputError, match=REFUSAL):
            fit.plot_document(0)
        assert fit.top_words(2).shape == (2, 2)


@pytest.mark.parametrize("model", [TemperedMixture(), TemperedSubtopics(2)], ids=str)
@pytest.mark.long
def test_a_mixture_refuses_predictions_for_new_and_training_documents(model):
    fit = model.fit(LABELED, **BRIEF_SVI)
    for name in "predict", "predict_proba", "perplexity":
        with pytest.raises(InputError, match=REFUSAL):
            getattr(fit, name)(LABELED)
    with pytest.raises(InputError, match=REFUSAL):
        fit.mean("doc_label")
    with pytest.raises(InputError, match=REFUSAL):
        fit.to_pyldavis()
    assert "doc_label" not in fit.summary().index
    np.testing.assert_allclose(fit.mean("label_word").sum("word"), 1)


@pytest.mark.long
def test_routines_of_its_own_do_not_bring_the_predictions_back():
    class WithSampler(TemperedNCTM):
        routines = dataclasses.replace(
            NCTM.routines, program=Tempered.program, marginal_program=Tempered.marginal_program
        )

    model, corpus = CASES["nctm"]
    fit = WithSampler(**vars(model)).fit(corpus, warmup=8, draws=20, progress=False)
    with pytest.raises(InputError, match=REFUSAL):
        fit.perplexity(corpus)


def test_a_subclass_predicts_if_it_keeps_the_story_or_follows_the_advice():
    class SameStory(NCTM):
        pass

    class KeepsPredictions(TemperedNCTM):
        fit_type = NCTM.fit_type

    model, corpus = CASES["nctm"]
    parent_fit = model.fit(corpus, warmup=8, draws=20, progress=False)
    subclass_fit = SameStory(**vars(model)).fit(corpus, warmup=8, draws=20, progress=False)
    pd.testing.assert_frame_equal(subclass_fit.transform(corpus), parent_fit.transform(corpus))
    shares = KeepsPredictions(2).fit(corpus, **BRIEF_SVI).transform(corpus)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
