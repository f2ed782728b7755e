"""A derived model's schema, and what people do with its fits."""

import functools
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from derived_stories import GALLERY, SMALL, bookmarks, gallery, lda, table

from ppl_models import (
    LDA,
    NCTM,
    CategoricalGiven,
    Corpus,
    InputError,
    MultinomialMixture,
    derive,
    load,
)
from ppl_models.data.corpus import copy_with
from ppl_models.results.derived import DerivedFit

matplotlib.use("agg")
statistical = pytest.mark.statistical
BRIEF = {"warmup": 30, "draws": 20, "progress": False}


def background_in_row(corpus, row):
    """The background is one more row of the topics' own table. No site has the zoo's name."""
    doc, word = corpus.word_tokens
    theta = table("theta", (len(corpus), 3))
    with numpyro.plate("sources", 4):
        phi = table("phi", (len(corpus.vocabulary),), 0.1)
    z = numpyro.sample("z", CategoricalGiven(theta, doc))
    b = numpyro.sample("b", dist.Bernoulli(0.3).expand([len(word)]))
    numpyro.sample("w", CategoricalGiven(phi, jnp.where(b, row, z + (row == 0))), obs=word)


def one_table_for_groups(corpus):
    doc, word = corpus.word_tokens
    groups, group = np.unique(corpus.metadata["group"], return_inverse=True)
    with numpyro.plate("topics", 4), numpyro.plate("groups", len(groups)):
        phi = table("phi", (len(corpus.vocabulary),), 0.1)
    z = numpyro.sample("topic", CategoricalGiven(table("theta", (len(corpus), 4)), doc))
    numpyro.sample("word", dist.Categorical(phi[group[doc], z]), obs=word)


def groups_of(story, corpus=SMALL):
    schema = derive(story).settled(corpus).schema
    return {axis: permutable.groups for axis, permutable in schema.permutable.items()}


def test_plates_name_the_axes_and_topics_may_be_renumbered():
    schema = derive(lda).settled(SMALL).schema
    assert {name: variable.axes for name, variable in schema.variables.items()} == {
        "doc_topic": ("doc", "topic"),
        "topic_word": ("topic", "word"),
        "z": ("word_token",),
    }
    assert groups_of(lda) == {"topic": (0, 0, 0)}


@statistical
@pytest.mark.parametrize(
    ("story", "expected"),
    [
        (functools.partial(lda, alpha=np.array([1, 2, 3])), {}),
        (functools.partial(lda, alpha=np.array([5, 1, 1])), {"topic": (0, 1, 1)}),
        (gallery("labeled_lda"), {}),
        (gallery("pachinko", n_themes=3, n_topics=3), {"topic": (0,) * 3, "theme": (0,) * 3}),
        (gallery("noise_by_document", n_topics=3), {"topic": (0, 0, 0)}),
        (gallery("words_by_group", n_topics=3), {"topic": (0, 0, 0)}),
        (one_table_for_groups, {"topic": (0, 0, 0, 0)}),
        (functools.partial(background_in_row, row=3), {"source": (0, 0, 0, 1)}),
        (functools.partial(background_in_row, row=0), {"source": (0, 1, 1, 1)}),
        (LDA(3, prevalence="group"), {"topic": (0, 0, 0)}),
        (MultinomialMixture(n_clusters=3), {"label": (0, 0, 0)}),
    ],
)
def test_entries_may_be_renumbered_only_if_neither_prior_nor_data_tell_them_apart(story, expected):
    assert groups_of(story) == expected


@statistical
def test_one_labeled_document_is_enough_to_fix_a_label():
    corpus = Corpus.from_tokens([["a", "b"]] * 40, labels=[*"pqrstuvw", *[None] * 32])
    assert groups_of(MultinomialMixture(), corpus) == {}


@statistical
def test_tags_that_always_occur_together_keep_their_names():
    corpus = Corpus.from_tokens([["a", "b"], ["c"]], tags=[["x", "y"], ["z"]])
    fit = derive(gallery("labeled_lda")).fit(corpus, **BRIEF)
    assert fit.top_words(1).index.tolist() == ["x", "y", "z"]


@statistical
@pytest.mark.parametrize("row", [0, 3])
def test_matching_chains_keeps_each_draw_whole(row):
    rng = np.random.default_rng(0)
    topic_word = np.kron(np.eye(3), np.full(4, 1 / 4))
    counts = [rng.multinomial(30, topic_word[d % 3]) for d in range(60)]
    model = derive(functools.partial(background_in_row, row=row))
    fit = model.fit(
        Corpus.from_counts(np.array(counts)), chains=6, warmup=300, draws=20, progress=False
    )
    assert len({tuple(order) for order in fit.posterior.order}) > 1
    for chain in range(6):
        topic_of_doc = fit.mean("theta", chain=chain).values[:3].argmax(1)
        rows = fit.mean("phi", chain=chain).values[topic_of_doc + (row == 0)]
        assert (rows.argmax(1) // 4 == [0, 1, 2]).all()
        assert (topic_of_doc == fit.mean("theta").values[:3].argmax(1)).all()


STORIES = {name: gallery(name, n_topics=4) for name in GALLERY} | {
    "other names": functools.partial(background_in_row, row=3),
    "one table for groups": one_table_for_groups,
}


@statistical
@pytest.mark.parametrize("name", STORIES)
def test_a_fit_has_its_tables_plots_and_exports_and_resumes_exactly(name, tmp_path):
    corpus, model = bookmarks(), derive(STORIES[name])
    fit = model.fit(corpus[:60], **BRIEF)
    assert fit.diagnose().advice and "fitted by collapsed Gibbs" in repr(fit)
    assert set(fit.top_words(3).to_numpy().ravel()) <= set(corpus.vocabulary)
    assert fit.plot_topics().axes and fit.plot_history().axes
    plt.close("all")
    assert fit.to_arviz().posterior.sizes["draw"] == 20
    fit.to_html(tmp_path / "fit.html")
    assert 1 < fit.perplexity(corpus[60:]) < len(corpus.vocabulary)
    np.testing.assert_allclose(fit.transform(corpus[60:]).sum(axis=1), 1)

    fit.save(tmp_path / "fit.nc")
    resumed = load(tmp_path / "fit.nc", model=model).resume(10, progress=False)
    unbroken = model.fit(corpus[:60], **BRIEF | {"draws": 30})
    xr.testing.assert_allclose(resumed.posterior.draws, unbroken.posterior.draws)
    xr.testing.assert_allclose(resumed.posterior.means, unbroken.posterior.means)


@statistical
@pytest.mark.parametrize(
    "options",
    [
        {"method": "em"},
        {"method": "svi", "steps": 300, "restarts": 1, "draws": 20},
        {"method": "nuts", "chains": 2, "warmup": 100, "draws": 50},
    ],
    ids=lambda options: options["method"],
)
def test_every_other_method_finds_planted_topics(options):
    params = {"topic_word": np.kron(np.eye(2), np.full(3, 1 / 3))}
    model = derive(functools.partial(lda, n_topics=2))
    corpus, _ = model.simulate(30, params=params, doc_length=20)
    found = model.fit(corpus, progress=False, **options).mean("topic_word").values
    assert (
        sorted(found[:, :3].sum(1).round()) == [0, 1] and abs(found[:, :3].sum(1) - 0.5).min() > 0.4
    )


@statistical
def test_the_words_are_simulated_whatever_their_site_is_called():
    phi = np.eye(5)[[1, 1, 1, 2]]
    model = derive(functools.partial(background_in_row, row=3))
    corpus, _ = model.simulate(like=SMALL, params={"phi": phi})
    assert set(corpus.word_tokens.id) <= {1, 2}


@pytest.mark.long
def test_a_fit_opens_in_a_new_process_with_its_story_and_with_no_other(tmp_path):
    path = tmp_path / "fit.nc"
    fit = derive(lda).fit(SMALL, **BRIEF)
    fit.save(path)
    program = (
        "import sys; from derived_stories import lda; from ppl_models import derive, load; "
        "print(load(sys.argv[1], model=derive(lda)).resume(5, progress=False).history.shape)"
    )
    tests = Path(__file__).parents[1]
    run = subprocess.run(
        [sys.executable, "-c", program, path], cwd=tests, capture_output=True, text=True, check=True
    )
    assert run.stdout.strip() == "(4, 55)"
    with pytest.raises(InputError, match=r"derive\(lda\).*load\(path, model=derive\(story\)\)"):
        load(path)
    with pytest.raises(InputError, match="not the story that was fitted.*'doc_topic'"):
        load(path, model=derive(functools.partial(lda, alpha=0.51)))


@statistical
def test_a_story_that_is_changed_in_place_is_read_anew_and_does_not_resume():
    alpha = np.ones(3)
    model = derive(lambda corpus: lda(corpus, alpha=alpha))
    fit = model.fit(SMALL, **BRIEF)
    alpha[0] = 1000
    assert model.fit(SMALL, **BRIEF).mean("doc_topic")[:, 0].min() > 0.99
    with pytest.raises(InputError, match="not the story that was fitted"):
        fit.resume()


@statistical
def test_a_checkpoint_carries_on_only_the_same_story(tmp_path):
    options = BRIEF | {"checkpoint": tmp_path / "run.nc"}
    first = derive(lda).fit(SMALL, **options)
    xr.testing.assert_allclose(derive(lda).fit(SMALL, **options).history, first.history)
    with pytest.raises(InputError, match="is not of this model"):
        derive(lambda corpus: lda(corpus, alpha=0.6)).fit(SMALL, **options)


@statistical
@pytest.mark.parametrize(
    "model", [LDA(4, alpha=0.5), NCTM(4, alpha=0.5), MultinomialMixture()], ids=str
)
def test_held_out_scores_are_those_of_the_zoo_at_the_same_parameters(model):
    corpus = bookmarks()
    training, new = corpus[np.arange(72) % 6 != 5], corpus[5::6]
    by_hand = model.fit(training, **BRIEF)
    derived = DerivedFit(derive(model).settled(training), by_hand.posterior)
    assert derived.perplexity(new) == pytest.approx(by_hand.perplexity(new), rel=1e-3)
    shares = by_hand.transform if hasattr(by_hand, "transform") else by_hand.predict_proba
    np.testing.assert_allclose(derived.transform(new), shares(new), atol=0.01)
    if isinstance(model, NCTM):
        assert derived.tag_perplexity(new) == pytest.approx(by_hand.tag_perplexity(new), rel=1e-3)


@statistical
def test_new_documents_get_their_own_groups_words_whichever_groups_they_span():
    def story(corpus):
        doc, word = corpus.word_tokens
        groups, group = np.unique(corpus.metadata["group"], return_inverse=True)
        group_word = table("group_word", (len(groups), len(corpus.vocabulary)))
        numpyro.sample("word", CategoricalGiven(group_word, group[doc]), obs=word)

    fit = derive(story).fit(SMALL, **BRIEF)
    new = Corpus.from_tokens([["a", "a"]], metadata={"group": ["i"]})
    assert fit.perplexity(new) == pytest.approx((2 + 5 * 0.5) / (1 + 0.5))
    with pytest.raises(InputError, match="'group_word' has the shape.*groups the training"):
        fit.perplexity(copy_with(new, other_columns=new.metadata.assign(group="unseen")))
    with pytest.raises(InputError, match="reads 'group' in the metadata"):
        fit.perplexity(["a a"])


@statistical
def test_a_score_is_refused_if_new_documents_change_the_story_or_it_masks_their_words():
    def by_frequency(corpus):
        doc, word = corpus.word_tokens
        column = corpus.metadata["group"]
        group = column.value_counts().index.get_indexer(column)
        numpyro.sample("word", CategoricalGiven(table("phi", (3, 5)), group[doc]), obs=word)

    def centered(corpus):
        lda(corpus, alpha=np.exp(corpus.lengths - corpus.lengths.mean())[:, None])

    def masked(corpus):
        word = corpus.word_tokens.id
        numpyro.sample("word", dist.Categorical(table("phi", (5,))).mask(word > 0), obs=word)

    new = Corpus.from_tokens([["a", "a"]] * 4, metadata={"group": ["i"] * 4})
    for story, message in (
        (by_frequency, "'word' depends on the corpus as a whole"),
        (centered, "'doc_topic' depends on the corpus as a whole"),
        (masked, "masks some of the words"),
    ):
        with pytest.raises(InputError, match=message):
            derive(story).fit(SMALL, **BRIEF).perplexity(new)


@statistical
def test_a_story_may_use_any_names_and_observe_a_column():
    def story(corpus):
        words, tags = corpus.word_tokens, corpus.tag_tokens
        theta, phi = table("theta", (len(corpus), 4)), table("phi", (4, 2))
        with numpyro.plate("word", len(words.id)):
            topic = numpyro.sample("word_topic", CategoricalGiven(theta, words.doc))
            numpyro.sample("w", CategoricalGiven(phi, topic), obs=words.id)
        y = numpyro.sample("label", CategoricalGiven(theta, tags.doc))
        numpyro.sample("t", CategoricalGiven(table("psi", (4, 2)), y), obs=tags.id)
        rate = numpyro.sample("rate", dist.Beta(1.0, 1.0))
        numpyro.sample("liked", dist.Bernoulli(rate), obs=corpus.metadata["liked"])

    # It has as many tags as documents, so their sites have one shape.
    tags, liked = [["s", "t"], [], ["t"]], {"liked": [1, 1, 0]}
    corpus = Corpus.from_tokens([["a", "b"], ["a"], ["b", "b"]], tags=tags, metadata=liked)
    fit = derive(story).fit(corpus, **BRIEF)
    assert fit.mean("rate") == pytest.approx(3 / 5)
    assert fit.top_words(1).index.name == "word_topic"
    params = {"phi": np.eye(2)[[0] * 4], "psi": np.eye(2)[[1] * 4]}
    simulated, _ = fit.model.simulate(like=corpus, params=params)
    assert not simulated.word_tokens.id.any() and simulated.tag_tokens.id.all()


def test_each_gallery_story_is_short_and_names_its_paper():
    root = Path(__file__).parents[2]
    for name in GALLERY:
        source = (root / "examples" / "gallery" / f"{name}.py").read_text("utf-8")
        assert len(source.splitlines()) < 30 and "(20" in source.splitlines()[0]
        assert source in (root / "docs" / "gallery.md").read_text("utf-8")


@pytest.mark.long
def test_a_kept_file_still_knows_its_story():
    model = derive(gallery("pachinko", n_topics=2, n_themes=2))
    fit = load(Path(__file__).with_name("pachinko.nc"), model=model)
    assert fit.mean("doc_theme_topic").dims == ("doc", "theme", "topic")
    assert set(fit.posterior.other_orders) == {"theme"} and fit.top_words(2).shape == (2, 2)


def test_a_story_that_reads_metadata_has_its_diagram_and_conditionals():
    story = derive(gallery("words_by_group", n_topics=2)).story(bookmarks())
    assert "n_group_topic_word" in story.conditionals.text
    assert "Beta(1, 1)" in story.diagram.source
