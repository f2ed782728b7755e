"""A story outside the derivable class is refused by its site, and the advice works."""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from derived_stories import SMALL, bookmarks, lda, table
from numpyro.contrib.control_flow import scan

from ppl_models import (
    LDA,
    CategoricalGiven,
    Corpus,
    InputError,
    Model,
    check,
    derive,
    log_likelihood,
    topic_shares,
)

DOC, WORD = SMALL.word_tokens
N, V = len(WORD), len(SMALL.vocabulary)
BRIEF = {"warmup": 5, "draws": 5, "chains": 1, "progress": False}


def topics(n=3):
    return numpyro.sample("z", CategoricalGiven(table("doc_topic", (len(SMALL), n)), DOC))


def words(rows, z):
    numpyro.sample("word", CategoricalGiven(rows, z), obs=WORD)


def hmm_by_scan(corpus):
    transition, emission = table("transition", (3, 3)), table("emission", (3, V))

    def step(previous, word):
        state = numpyro.sample("state", dist.Categorical(transition[previous]))
        numpyro.sample("word", dist.Categorical(emission[state]), obs=word)
        return state, None

    scan(step, 0, jnp.asarray(WORD))


def hmm_by_loop(corpus):
    transition, emission, state = table("transition", (3, 3)), table("emission", (3, V)), 0
    for t, word in enumerate(WORD):
        state = numpyro.sample(f"state_{t}", dist.Categorical(transition[state]))
        numpyro.sample(f"word_{t}", dist.Categorical(emission[state]), obs=word)


def hmm_by_position(corpus):
    transition, emission = table("transition", (3, 3)), table("emission", (3, V))
    state = jnp.zeros(len(corpus), int)
    for t in range(4):
        state = numpyro.sample(f"state_{t}", CategoricalGiven(transition, state))
        numpyro.sample(f"word_{t}", CategoricalGiven(emission, state), obs=WORD[: len(corpus)])


def hmm_by_factor(corpus):
    transition, z = table("transition", (3, 3)), topics()
    numpyro.factor("transitions", jnp.log(transition[z[:-1], z[1:]]).sum())
    words(table("topic_word", (3, V)), z)


def previous_topic(corpus):
    words(table("topic_word", (3, V)), jnp.roll(topics(), 1))


def one_token_looks_back(corpus):
    z = topics(2)
    words(table("topic_word", (2, V)), z.at[7].set(z[6]))


def rarely_looks_back(corpus):
    z = topics(20)
    words(table("topic_word", (21, V)), jnp.where((z == 19) & (jnp.roll(z, 1) == 0), 20, z))


def logistic_normal(corpus):
    eta = numpyro.sample("eta", dist.Normal(jnp.zeros((len(corpus), 3)), 1))
    z = numpyro.sample("z", dist.Categorical(logits=eta[DOC]))
    words(table("topic_word", (3, V)), z)


def with_rows(combine):
    def story(corpus):
        words(combine(table("topic_word", (3, V)), table("background", (3, V))), topics())

    return story


def renormalized(first, second):
    return first * second / (first * second).sum(1, keepdims=True)


def shares_by_hand(corpus):
    z = topics()
    words(table("topic_word", (3, V)), z)
    shares = jnp.zeros((len(corpus), 3)).at[DOC, z].add(1) / corpus.lengths[:, None]
    numpyro.sample("y", CategoricalGiven(shares, corpus.tag_tokens.doc))


def shares_of_a_neighbor(corpus):
    z = topics()
    words(table("topic_word", (3, V)), z)
    numpyro.sample("y", CategoricalGiven(topic_shares(corpus, z, 3), corpus.tag_tokens.doc - 1))


def prior_by_cluster(corpus):
    cluster = numpyro.sample("cluster", dist.Bernoulli(0.5).expand([len(corpus)]))
    doc_word = table("doc_word", (len(corpus), V), 1.0 + cluster[:, None])
    words(doc_word, DOC)


def numpy_on_a_draw(corpus):
    words(table("topic_word", (2, V)), np.array([0, 1, 1])[topics()])


def counts_observed(corpus):
    counts = corpus.counts.toarray()
    doc_word = table("doc_word", (len(corpus), V))
    numpyro.sample("counts", dist.Multinomial(counts.sum(1), doc_word), obs=counts)


def cluster_limits_topics(corpus, by_place=False):
    cluster = numpyro.sample("cluster", dist.Bernoulli(0.5).expand([len(corpus)]))[DOC]
    if by_place:
        z = 2 * cluster + numpyro.sample("z", dist.Bernoulli(0.5).expand([N]))
    else:
        z = numpyro.sample("z", CategoricalGiven(np.kron(np.eye(2), [0.5, 0.5]), cluster))
    words(table("topic_word", (4, V)), z)


CHAIN = "hidden Markov model.*previous word"
ARITHMETIC = "'word' has probabilities that are computed from 'background' and 'topic_word'"
REFUSED = {
    "scan": (hmm_by_scan, f"'state' is drawn step by step.*{CHAIN}"),
    "loop": (hmm_by_loop, f"'state_0' has the shape.*{CHAIN}"),
    "positions": (hmm_by_position, f"'state_2' follows 'state_1'.*{CHAIN}"),
    "factor": (hmm_by_factor, "'transitions' is a factor"),
    "previous topic": (previous_topic, f"'word' reads the 'z' of other items.*{CHAIN}"),
    "one token": (one_token_looks_back, "'word' reads the 'z' of other items"),
    "logistic normal": (logistic_normal, "'z' takes its probabilities from 'eta'.*Dirichlet"),
    "average": (with_rows(lambda a, b: (a + b) / 2), f"{ARITHMETIC}.*switch"),
    "slight average": (with_rows(lambda a, b: 0.999 * a + 0.001 * b), ARITHMETIC),
    "product": (with_rows(renormalized), ARITHMETIC),
    "maximum": (with_rows(jnp.maximum), ARITHMETIC),
    "mixed rows": (with_rows(lambda a, b: a.at[:, 0].set(b[:, 0])), "'word'.*do not sum to 1"),
    "shares by hand": (shares_by_hand, "'y' reads 'z', which lies on another.*topic_shares"),
    "neighbor": (shares_of_a_neighbor, "'y' reads another document's shares"),
    "discrete prior": (prior_by_cluster, "'doc_word' has a prior that depends on.*'cluster'"),
    "numpy": (numpy_on_a_draw, r"'z' is followed by NumPy.*jnp.asarray\(array\)\[z\]"),
    "multinomial": (counts_observed, "'counts' is a Multinomial"),
    "tempered": (numpyro.handlers.scale(lda, 0.5), "'doc_topic' is scaled"),
    "zero": (functools.partial(lda, alpha=np.array([1, 0, 1])), "'doc_topic'.*1e-8"),
    "tied plates": (cluster_limits_topics, "'z' rules out some joint values.*\"em\""),
    "rare neighbor": (rarely_looks_back, "'word' reads the 'z' of other items"),
    "too few rows": (lambda c: words(table("phi", (2, V)), topics(3)), "'word' may pick a row"),
    "too few columns": (lambda c: words(table("phi", (3, 4)), topics()), "'word' observes 4"),
    "name of an axis": (lambda c: words(table("doc", (3, V)), topics()), "'doc' has the name"),
    "no data": (lambda corpus: topics(), "observes nothing"),
}
QUICK = ("scan", "loop", "positions", "logistic normal", "average", "previous topic")


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.statistical) for n in REFUSED]
)
def test_it_is_refused_by_the_name_of_the_site(name):
    story, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        derive(story).fit(SMALL, **BRIEF)


@pytest.mark.statistical
@pytest.mark.parametrize("name", ["scan", "logistic normal", "average"])
def test_every_way_in_gives_the_same_refusal(name):
    story, message = REFUSED[name]
    model = derive(story)
    ways = [functools.partial(model.fit, method=method) for method in ("em", "nuts", "svi")]
    for way in (*ways, model.story, model.sampler, functools.partial(check, model)):
        with pytest.raises(InputError, match=message):
            way(SMALL)


def previous_word(corpus):
    word = corpus.word_tokens.id
    n_words = len(corpus.vocabulary)
    z = numpyro.sample("z", CategoricalGiven(table("word_topic", (n_words, 3)), np.roll(word, 1)))
    numpyro.sample("word", CategoricalGiven(table("topic_word", (3, n_words)), z), obs=word)


def dirichlet_of_a_normal(corpus):
    eta = numpyro.sample("eta", dist.Normal(jnp.zeros(3), 1))
    z = numpyro.sample(
        "z", CategoricalGiven(table("doc_topic", (len(corpus), 3), jnp.exp(eta)), DOC)
    )
    words(table("topic_word", (3, V)), z)


def switch_for_an_average(corpus):
    rows = jnp.vstack([table("topic_word", (3, V)), table("background", (1, V))])
    words(rows, jnp.where(numpyro.sample("b", dist.Bernoulli(0.5).expand([N])), 3, topics()))


@pytest.mark.statistical
@pytest.mark.parametrize(
    ("story", "method"),
    [
        (previous_word, "gibbs"),
        (dirichlet_of_a_normal, "gibbs"),
        (switch_for_an_average, "gibbs"),
        (functools.partial(lda, alpha=np.array([1, 1e-8, 1])), "gibbs"),
        (functools.partial(cluster_limits_topics, by_place=True), "gibbs"),
        (cluster_limits_topics, "em"),
    ],
)
def test_the_rewritten_story_fits(story, method):
    options = BRIEF if method == "gibbs" else {"progress": False}
    fit = derive(story).fit(SMALL, method=method, **options)
    np.testing.assert_allclose(fit.mean("topic_word").sum("word"), 1)
    assert np.isfinite(fit.history).all()


@dataclasses.dataclass(frozen=True)
class LogisticNormal(Model):
    def tables(self, corpus):
        eta = numpyro.sample("eta", dist.Normal(jnp.zeros((len(corpus), 3)), 1))
        return jnp.exp(eta) / jnp.exp(eta).sum(1)[:, None], table(
            "topic_word", (3, len(corpus.vocabulary))
        )

    def program(self, corpus):
        def story():
            doc_topic, topic_word = self.tables(corpus)
            z = numpyro.sample("z", CategoricalGiven(doc_topic, corpus.word_tokens.doc))
            numpyro.sample("word", CategoricalGiven(topic_word, z), obs=corpus.word_tokens.id)

        return story

    def marginal_program(self, corpus):
        return lambda: numpyro.factor("documents", log_likelihood(corpus, *self.tables(corpus)))


@pytest.mark.statistical
def test_nuts_and_gibbs_do_not_send_a_user_back_and_forth():
    large = Corpus.from_counts(np.random.default_rng(0).poisson(0.05, (7000, 100)))
    with pytest.raises(InputError, match="from 'eta'.*`marginal_program`.*small corpus.*\"nuts\""):
        LogisticNormal().fit(large)
    with pytest.raises(
        InputError, match=r"no Gibbs sampler either.*corpus\[:50\].pruned\(min_df=3"
    ):
        LogisticNormal().fit(large, method="nuts")
    fit = LogisticNormal().fit(large[:50].pruned(min_df=3), method="nuts", **BRIEF)
    assert fit.mean("eta").shape == (50, 3)
    with pytest.raises(InputError, match='too large for NUTS.*method="gibbs"'):
        derive(lda).fit(large, method="nuts")


def test_a_new_marginal_program_alone_does_not_get_the_old_storys_sampler():
    class OnlyMarginal(LDA):
        marginal_program = LogisticNormal.marginal_program

    with pytest.raises(InputError, match="changes `marginal_program` but keeps the `program`"):
        OnlyMarginal(2).fit(SMALL)


@pytest.mark.parametrize("story", [3, lambda: None, lambda corpus, n_topics: None])
def test_only_a_function_of_the_corpus_is_a_story(story):
    with pytest.raises(InputError, match="only required argument is the corpus"):
        derive(story)


def test_a_row_for_each_token_is_refused_before_it_is_built():
    def story(corpus):
        doc, word = corpus.word_tokens
        doc_word = table("doc_word", (len(corpus), len(corpus.vocabulary)))
        numpyro.sample("word", dist.Categorical(doc_word[doc]), obs=word)

    with pytest.raises(InputError, match="'word' builds 800,000,000.*CategoricalGiven"):
        derive(story).fit(Corpus.from_counts(np.ones((2, 20_000), int)))


@pytest.mark.statistical
def test_check_says_so_if_a_story_cannot_have_twins_or_an_excerpt():
    verdict = check(derive(previous_word), bookmarks())
    assert verdict.verdict == "agree", verdict
    assert "No twins: a simulated corpus does not hold" in " ".join(str(verdict).split())
    with pytest.raises(InputError, match="must also run on an excerpt"):
        check(
            derive(switch_for_an_average),
            Corpus.from_arrays(
                n_docs=5,
                words=SMALL.word_tokens._replace(doc=np.zeros(N, int)),
                vocabulary=SMALL.vocabulary,
            ),
        )
