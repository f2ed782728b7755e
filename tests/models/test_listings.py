"""Each model's textbook sampler is complete as `story` shows it, and knows of no other model."""

import ast
import re

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

from ppl_models import CTM, LDA, NCTM, MultinomialMixture, SubtopicMixture, datasets

# Each model, with words that would show another model's branches in its listing.
LISTINGS = {
    "mixture": (MultinomialMixture(), "topic|gamma\\b|tag"),
    "subtopic": (SubtopicMixture(2), r"\btopic|tag"),
    "lda": (LDA(2), "tag|noise|label|keyword"),
    "ctm": (CTM(2), "noise|relevan|label|keyword"),
    "nctm": (NCTM(2), "of its own|f_k|label|keyword"),
    "by_topic": (NCTM(2, relevance_by_topic=True), "M0|label|keyword"),
    "inferred": (LDA(2, alpha=dist.Gamma(1, 1)), "tag|noise|label|keyword"),
}


@pytest.mark.parametrize("name", LISTINGS)
def test_a_listing_has_no_branch_no_other_model_and_no_hidden_helper(name):
    model, foreign_words = LISTINGS[name]
    listing = model.story().textbook
    assert "def sweep(" in listing
    assert not re.search(foreign_words, listing)
    # With only these imports, ruff's test for undefined names shows that nothing is hidden.
    for node in ast.walk(ast.parse(listing)):
        assert not isinstance(node, ast.If | ast.IfExp)
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", node.names[0].name)
            assert module.partition(".")[0] in ("jax", "typing", "collections")


def test_ldas_listing_runs_when_it_is_pasted():
    corpus, model, pasted = datasets.bookmarks(), LDA(4), {}
    exec(model.story().textbook, pasted)
    beta = np.full((4, len(corpus.vocabulary)), model.beta)
    tables = np.full((len(corpus), 4), model.alpha), beta, beta.sum(1)
    priors = pasted["Priors"](*map(jax.numpy.asarray, tables))
    words = pasted["Tokens"](*corpus.word_tokens)

    start = z = np.random.default_rng(0).integers(4, size=len(words.id))
    sweep = jax.jit(pasted["sweep"])
    for key in jax.random.split(jax.random.key(0), 30):
        z = sweep(key, priors, words, z)

    sampler, key = model.sampler(corpus), jax.random.key(0)
    before, after = (sampler.log_joint(sampler.init(key, {"z": x})) for x in (start, z))
    assert after > before + 500
