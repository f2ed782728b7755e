"""The paragraph for a paper's methods section."""

import dataclasses
import io
import re
from importlib import metadata
from pathlib import Path

import numpyro.distributions as dist
import pytest

from ppl_models import LDA, NCTM, Corpus, MultinomialMixture, load
from ppl_models.results import methods
from ppl_models.results.methods_wording import REFERENCES

SAVED = Path(__file__).parents[1] / "saving"
KEPT = sorted(path for path in SAVED.glob("format*/*.nc") if path.stem != "classifier")
PASSED = "passed the checks of convergence"


@dataclasses.dataclass(frozen=True)
class Mine(NCTM):
    """A user's own model."""


def lacking(text, *phrases):
    return [phrase for phrase in phrases if phrase not in text]


@pytest.mark.long
@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_fit_of_any_release_is_described_and_its_references_are_those_cited(path):
    fit = load(path)
    text, references = fit.methods().split("\n\nReferences: ")
    assert f"{fit.posterior.means.sizes['word']} words" in text
    assert "alpha" in text and "None" not in text and "nan" not in text.split()
    assert (PASSED in text) == (fit.diagnose().state == "converged")
    assert f"NumPyro {metadata.version('numpyro')}" in text
    for citation, reference in REFERENCES.items():
        assert (f"({citation})" in text) == (reference in references)


@pytest.mark.long
def test_it_says_what_is_particular_to_each_kept_fit():
    def text(name):
        return load(SAVED / name).methods()

    assert "blocked Gibbs" in text("format1/parallel.nc")
    assert "alpha (asymmetric, from 0.3 to 0.5)" in text("format1/ctm.nc")
    assert "weighted as 4 words" in text("format1/subtopic.nc")
    assert "documents was not saved" in text("format2/shared.nc")
    assert "interrupted before any draw" in text("format3/searching.nc")
    assert "Minka" not in text("format3/searching.nc")
    # This is a fit of CTM to documents without tags.
    assert "latent Dirichlet allocation" in text("format3/ctm.nc")
    assert "gamma" not in text("format3/ctm.nc")


def test_the_numbers_of_the_diagnosis_are_never_better_than_the_fits():
    fit = load(SAVED / "format2/small.nc")
    told = float(re.search(r"R-hat was at most ([\d.]+) ", fit.methods())[1])
    assert 0 <= told - fit.summary()["r_hat"].max() < 0.01
    assert "did not pass" in fit.methods()


def test_a_users_model_is_not_passed_off_as_its_parent():
    posterior = load(SAVED / "format2/small.nc").posterior
    text = methods.paragraph(Mine(2), posterior)
    assert "a model of our own, Mine(n_topics=2" in text
    assert "Iwata" not in text and "collapsed" not in text


@pytest.mark.long
def test_it_tells_how_the_words_were_made_and_that_em_was_cut_short():
    texts = [f"The taxes rose. {word} is a tax. Wars end. The war ended." for word in "ABCD"]
    texts += ["Peace came at last to the land."]
    options = {"passages": 6, "stem": "english", "stop_words": ["the", "don't"], "digits": True}
    corpus = Corpus.from_texts(texts, labels=[*"xyxy", None], min_df=2, max_df=0.9, **options)
    fit = MultinomialMixture().fit(corpus, method="em", max_iter=0, seed=3, progress=False)
    assert not lacking(
        fit.methods(),
        "5 documents, split at the ends of sentences into 9 passages of about 6 words",
        "letters and digits",
        "stop words (a list of 2)",
        "English stemmer",
        "fewer than 2 passages or in more than 90% of the passages",
        f"{corpus.lengths.sum()} tokens and a vocabulary of {len(corpus.vocabulary)} words",
        "No word was left in 1 passage.",
        "known for 8 passages",
        "seed 3",
        "before it had converged",
        "PyStemmer",
    )
    file = io.BytesIO()
    fit.save(file)
    assert load(io.BytesIO(file.getvalue())).methods() == fit.methods()


@pytest.mark.long
def test_it_tells_of_a_formula_keywords_and_a_gamma_prior():
    texts = ["flour oven bread flour", "chip disk cable port"] * 10
    corpus = Corpus.from_texts(texts, metadata={"arm": list("aabb") * 5})
    model = LDA(
        2,
        prevalence="arm",
        coefficient_scale=2,
        keywords={"baking": ["Flour"]},
        beta=dist.Gamma(1, 10),
    )
    fit = model.fit(corpus, chains=2, warmup=30, draws=25, thin=2, progress=False)
    assert not lacking(
        fit.methods(),
        'formula "arm", which gave an intercept and 1 predictor.',
        "standard deviation 2",
        '"baking" (flour). Each keyword\'s count in the corpus',
        f"shape 1 and rate 10; its posterior mean was {fit.mean('beta').item():.3g}",
        "2 chains of collapsed Gibbs",
        "25 draws, one every 2 sweeps, after 30 sweeps of warmup",
    )
    file = io.BytesIO()
    fit.save(file, include_data=False, draws=False)
    assert '"baking" (flour: 20)' in load(io.BytesIO(file.getvalue())).methods()


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"draws": 1000}, [PASSED, "each stored variable"]),
        ({"draws": 1000, "keep": []}, ["the log joint alone"]),
        ({"draws": 1000, "chains": 1}, ["convergence could not be established"]),
        ({"method": "nuts", "warmup": 20, "draws": 20}, ["No-U-Turn", "divergent", "not"]),
        ({"method": "svi", "steps": 50, "restarts": 2}, ["best of 2 starts", "understate"]),
        ({"method": "em", "unlabeled_weight": 0.5}, ["local maximum", "weight 0.5"]),
    ],
)
def test_each_method_claims_only_what_it_can(options, phrases):
    corpus = Corpus.from_tokens(
        [list(text) for text in ("aab", "bcc", "abc", "ab", "bc")], labels=["x", "y", *[None] * 3]
    )
    fit = MultinomialMixture().fit(corpus, progress=False, **options)
    assert not lacking(fit.methods(), *phrases)
    if options.get("method") or options.get("chains") == 1:
        assert PASSED not in fit.methods()
