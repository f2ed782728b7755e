"""Stories for the tests of `derive`, and exact answers from the stories' own densities."""

import functools
import importlib
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from enumeration import assert_within_monte_carlo_error
from scipy.special import logsumexp

from inference.drivers.gibbs_kernel import Gibbs
from inference.programs import stories
from inference.programs.collapsed_joint import CollapsedJoint
from ppl_models import CategoricalGiven, Corpus, datasets, topic_shares
from ppl_models.data.corpus import copy_with

GALLERY = (
    "background_words",
    "author_topic",
    "short_texts",
    "labeled_lda",
    "pachinko",
    "words_by_group",
    "noise_by_document",
)

# A repeated word, and a document of one word that has tags.
TINY = Corpus.from_tokens(
    [["a", "a", "b"], ["b"]], tags=[["x", "y"], ["y"]], metadata={"group": ["g", "h"]}
)
SMALL = Corpus.from_tokens(
    [["a", "a", "b", "d"], ["c"], ["b", "c", "c"], ["d", "a"], ["b", "b", "e"]],
    tags=[["x", "y"], ["y", "y"], ["z"], ["x"], ["z", "x"]],
    metadata={"group": ["g", "h", "g", "i", "h"]},
)


def gallery(name, **sizes):
    story = importlib.import_module(f"gallery.{name}").story
    return story if name == "labeled_lda" else functools.partial(story, **sizes)


def bookmarks():
    """The bundled corpus, with a column of groups."""
    corpus = datasets.bookmarks()
    groups = corpus.metadata.assign(group=np.resize(["g", "h", "i"], len(corpus)))
    return copy_with(corpus, other_columns=groups)


def table(name, shape, prior=0.5):
    return numpyro.sample(name, dist.Dirichlet(jnp.broadcast_to(prior, shape)))


def lda(corpus, n_topics=3, alpha=0.5):
    doc, word = corpus.word_tokens
    with numpyro.plate("docs", len(corpus)):
        doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(alpha * np.ones(n_topics)))
    with numpyro.plate("topics", n_topics):
        topic_word = table("topic_word", (len(corpus.vocabulary),))
    with numpyro.plate("word_tokens", len(word)):
        z = numpyro.sample("z", CategoricalGiven(doc_topic, doc))
        numpyro.sample("word", CategoricalGiven(topic_word, z), obs=word)


def random_story(seed):
    """A story of the derivable class, with its sites, tables and indices drawn at random."""
    return lambda corpus: _RandomTeller(np.random.default_rng(seed), corpus).tell()


class _RandomTeller:
    def __init__(self, rng, corpus):
        self.rng, self.corpus = rng, corpus
        self.group = np.unique(corpus.metadata["group"], return_inverse=True)[1]
        self.names = (f"table_{n}" for n in itertools.count())
        self.tables = []  # Those that a later site may draw from too.
        self.scale = 1.0

    def tell(self):
        rng, corpus = self.rng, self.corpus
        words, tags = corpus.word_tokens, corpus.tag_tokens
        if rng.random() < 0.25:
            self.scale = numpyro.sample("scale", dist.Gamma(4.0, 4.0))
        of_docs = self.latent_sites("c", np.arange(len(corpus)), [], rng.integers(3))
        given = [(value[words.doc], size) for value, size in of_docs]
        of_words = self.latent_sites("z", words.doc, given, rng.integers(not of_docs, 3))
        self.draw("word", words.doc, given + of_words, len(corpus.vocabulary), words.id)
        if rng.random() < 0.5:
            given = [(value[tags.doc], size) for value, size in of_docs]
            if of_words and rng.random() < 0.6:
                z, n_topics = of_words[0]
                shares = CategoricalGiven(topic_shares(corpus, z, n_topics), tags.doc)
                given.append((numpyro.sample("y", shares), n_topics))
            given += self.latent_sites("r", tags.doc, given, rng.integers(2))
            self.draw("tag", tags.doc, given, len(corpus.tag_vocabulary), tags.id)

    def latent_sites(self, letter, doc, given, how_many):
        drawn = []
        for n in range(how_many):
            size = int(self.rng.integers(2, 4))
            drawn.append((self.draw(f"{letter}{n}", doc, given + drawn, size), size))
        return drawn

    def draw(self, name, doc, given, size, obs=None):
        rng = self.rng
        data = [(doc, len(self.corpus)), (self.group[doc], self.group.max() + 1)]
        parents = [site for site in given if rng.random() < (0.6 if obs is None else 0.9)]
        reads_latent = bool(parents)
        parents += [column for column in data if rng.random() < 0.3]
        row, n_rows = np.zeros(len(doc), int), 1
        for value, n_values in parents:
            row, n_rows = row * n_values + value, n_rows * n_values

        kind = rng.choice(["own", "shared", "stacked", "constant", "beta"])
        # A latent site that follows another by a table that is used twice could make a chain.
        may_share = obs is not None or not reads_latent
        earlier = [each for each in self.tables if each.shape[1] == size]
        if kind == "beta" and size == 2:
            prior = dist.Beta(rng.uniform(0.5, 2, n_rows), rng.uniform(0.5, 2) * self.scale)
            p = numpyro.sample(next(self.names), prior)[row]
            distribution = dist.Bernoulli(1 - p if rng.random() < 0.5 else p)
        else:
            if kind == "shared" and earlier and may_share:
                rows, row = earlier[-1], row % len(earlier[-1])
            elif kind == "constant":
                rows = jnp.asarray(rng.dirichlet(np.full(size, 3), n_rows))
            else:
                rows = self.table(n_rows, size)
            if kind == "stacked" and given:
                fixed = rng.dirichlet(np.full(size, 3), 1)
                rows = jnp.vstack([rows, self.table(1, size) if rng.random() < 0.7 else fixed])
                row = jnp.where(given[-1][0] == 0, n_rows, row)
            is_plain = rng.random() < 0.3
            distribution = dist.Categorical(rows[row]) if is_plain else CategoricalGiven(rows, row)
        return numpyro.sample(name, distribution, obs=obs)

    def table(self, n_rows, size):
        shape = [(), (size,), (n_rows, size)][self.rng.integers(3)]
        prior = self.rng.uniform(0.3, 2, shape) * (self.scale if self.rng.random() < 0.5 else 1)
        self.tables.append(table(next(self.names), (n_rows, size), prior))
        return self.tables[-1]


def every_assignment(program, most=50_000):
    """All joint values of a story's latent sites, as (state, item) by site, or None if too many."""
    trace = {}

    def find_outcomes():
        for name, site in (
            numpyro.handlers.trace(numpyro.handlers.seed(program, 0)).get_trace().items()
        ):
            if (
                site["type"] == "sample"
                and not site["is_observed"]
                and site["fn"].support.is_discrete
            ):
                trace[name] = [len(site["fn"].enumerate_support(False))] * len(site["value"])

    jax.eval_shape(find_outcomes)
    sizes = list(itertools.chain(*trace.values()))
    if math.prod(sizes) > most:
        return None
    states = np.indices(sizes).reshape(len(sizes), -1).T
    ends = np.cumsum([len(items) for items in trace.values()])
    return dict(zip(trace, np.split(states, ends[:-1], axis=1), strict=True))


def summed_by_brute_force(program, states, parameters):
    """The story's log density at some parameters, summed over these states."""

    def density(assignments):
        values = jax.tree.map(jnp.asarray, parameters) | assignments
        return numpyro.infer.util.log_density(program, (), {}, values)[0]

    with jax.enable_x64(True), numpyro.validation_enabled(False):
        return logsumexp(jax.jit(jax.vmap(density))(states))


def exact_posterior(program, states, hyperparameters=({},)):
    """The probability of each pair of hyperparameters and state, from the story's own density.

    Hyperparameters are draws from their prior, each with its log density under "log_prior".
    """
    first = {site: values[0] for site, values in states.items()}
    held = [{k: v for k, v in draw.items() if k != "log_prior"} for draw in hyperparameters]
    joint = CollapsedJoint(program, first | held[0], seed=0)
    with jax.enable_x64(True):
        of_states = jax.jit(
            jax.vmap(
                lambda state, held: joint._collapsed(joint._parameters, state | held), (0, None)
            )
        )
        logs = np.array([of_states(states, values) for values in held])
    logs -= np.array([draw.get("log_prior", 0) for draw in hyperparameters])[:, None]
    logs = np.where(np.isnan(logs), -np.inf, logs)
    return np.exp(logs - logsumexp(logs))


def pair_statistics(assignments):
    """For every pair of items, whether they agree, and for each item whether it is 0."""
    values = np.concatenate([np.asarray(v) for _, v in sorted(assignments.items())], -1)
    first, second = np.triu_indices(values.shape[-1], 1)
    return np.concatenate([values[..., first] == values[..., second], values == 0], -1)


def chain_states(sampler, n_sweeps, n_chains=4):
    """The states of some chains after a warmup, as a list for each chain."""
    gibbs = Gibbs(sampler, seed=0)
    return [
        [step.state for step in gibbs.steps(chain, range(100 + n_sweeps), gibbs.start(chain))][100:]
        for chain in range(n_chains)
    ]


def assert_matches(chains, states, probability, rounding=1e-6):
    draws = np.array([[pair_statistics(state.assignments) for state in chain] for chain in chains])
    expected = probability @ pair_statistics(states)
    # What is rarer than this may never be seen, and then has no error to go by.
    is_common = (expected > 0.01) & (expected < 0.99)
    assert is_common.any()
    assert_within_monte_carlo_error(draws[..., is_common], expected[is_common], rounding=rounding)
    assert abs(draws.mean((0, 1)) - expected)[~is_common].max(initial=0) < 0.02


def random_parameters(program, rng):
    values = {}
    for name, site in stories.parameters(program).items():
        p = rng.uniform(0.2, 0.8, site.shape)
        values[name] = p / p.sum(-1, keepdims=True) if site.distribution == "Dirichlet" else p
    return values
