"""The semi-supervised multinomial mixture: naive Bayes, with most labels missing."""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from inference.programs.tracing import Program
from inference.textbook import mixture as listing
from ppl_models import arguments, limits
from ppl_models.arguments import Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.distributions import CategoricalGiven
from ppl_models.models.mixture_base import (
    MixtureModel,
    mixture_routines,
    observe_documents,
    observe_known_labels,
    tempering,
)
from ppl_models.results.mixtures import MixtureFit
from ppl_models.schema import Permutable, Schema, Variable

BETA_FOR_CLUSTERS = 0.1


def priors(model: "MultinomialMixture", corpus: Corpus) -> tuple[Array, Array]:
    alpha = spread("alpha", model.alpha, model.n_labels(corpus), "labels")
    beta = spread("beta", model.beta, len(corpus.vocabulary), "words")
    label_weight = numpyro.sample("label_weight", dist.Dirichlet(alpha))
    with numpyro.plate("labels", model.n_labels(corpus)):
        label_word = numpyro.sample("label_word", dist.Dirichlet(beta))
    return label_weight, label_word


def story(model: "MultinomialMixture", corpus: Corpus) -> None:
    words = corpus.word_tokens
    label_weight, label_word = priors(model, corpus)
    with numpyro.plate("docs", len(corpus)):
        label = numpyro.sample("label", dist.Categorical(label_weight))
        if model.n_clusters is None:
            observe_known_labels(label, corpus)
    with numpyro.plate("word_tokens", len(words.id)), tempering(model, corpus):
        numpyro.sample("word", CategoricalGiven(label_word, label[words.doc]), obs=words.id)


def summed_out(model: "MultinomialMixture", corpus: Corpus) -> None:
    label_weight, label_word = priors(model, corpus)
    observe_documents(model, corpus, jnp.log(label_weight), label_word)


@dataclasses.dataclass(frozen=True)
class MultinomialMixture(MixtureModel):
    """Each document has one label, known for some, and draws all its words from that label.

    Every label has its own odds for each word. To write a document, pick a label, and then pick
    word after word by that label's odds. Unlabeled documents show which words go together.

        label_weight ~ Dirichlet(alpha)
        label_word[c] ~ Dirichlet(beta)
        label[d] ~ Categorical(label_weight)
        word[d, n] ~ Categorical(label_word[label[d]])

    `normalize_length=L` makes every document count as L words, so that long ones do not dominate.
    With `n_clusters`, no label is read, and there are that many nameless ones to find.
    After Nigam, McCallum and Mitchell (2006).

    Parameters
    ----------
    alpha : float or sequence of float, default=1.0
        The Dirichlet concentration of the label weights: one number, or one for each label. Every
        concentration must be from 1e-8 to 1e8.
    beta : float or sequence of float, optional
        The concentration of each label's word probabilities: one number, or one for each word of
        `corpus.vocabulary`. The default is 1, which under EM is add-one smoothing. With
        `n_clusters` it is 0.1, since at 1 the large clusters of short texts absorb the rest.
    normalize_length : float, optional
        The number of words that every document counts as, whatever its length. This tempers the
        likelihood, so such a model cannot simulate. By default, each word counts once.
    n_clusters : int, optional
        The number of clusters to find, ignoring any labels. They are numbered from 0. By default,
        there is one component for each of `corpus.classes`, and some documents must be labeled.

    References
    ----------
    Nigam, McCallum, Thrun and Mitchell (2000). Text classification from labeled and unlabeled
    documents using EM. *Machine Learning* 39.

    Nigam, McCallum and Mitchell (2006). Semi-supervised text classification using EM. In
    *Semi-Supervised Learning*, MIT Press.

    Examples
    --------
    >>> from ppl_models import MultinomialMixture, datasets
    >>> fit = MultinomialMixture().fit(datasets.bookmarks(), method="em", progress=False)
    >>> fit.predict(["A recipe for bread with flour and yeast"]).tolist()
    ['food']
    >>> fit.mean("label_word").dims
    ('label', 'word')
    """

    _: dataclasses.KW_ONLY
    alpha: Prior = 1.0
    beta: Prior = None  # type: ignore[assignment]  # It is a number once the model is made.
    normalize_length: float | None = None
    n_clusters: int | None = None

    component = "label"

    def __post_init__(self) -> None:
        if self.n_clusters is not None:
            size = arguments.whole_number("n_clusters", self.n_clusters, most=limits.MAX_TOPICS)
            object.__setattr__(self, "n_clusters", size)  # The dataclass is frozen.
        if self.beta is None:
            object.__setattr__(self, "beta", 1.0 if self.n_clusters is None else BETA_FOR_CLUSTERS)
        super().__post_init__()

    def program(self, corpus: Corpus) -> Program:
        self.check_sizes(corpus)
        return functools.partial(story, self, corpus)

    def marginal_program(self, corpus: Corpus) -> Program:
        self.check_sizes(corpus)
        return functools.partial(summed_out, self, corpus)

    routines = mixture_routines(program, marginal_program, textbook=(listing,))
    fit_type = MixtureFit

    @property
    def schema(self) -> Schema:
        parameters = {
            "label_weight": Variable(("label",), prior="alpha"),
            "label_word": Variable(("label", "word"), prior="beta"),
        }
        variables = parameters | self.label_probabilities(parameters)
        n_clusters = self.n_clusters
        if n_clusters is None:
            return Schema(variables, reads="labels")
        return Schema(
            variables,
            permutable={"label": Permutable("label_word", size="n_clusters")},
            products={"doc_word": ("doc_label", "label_word")},
            names={"label": lambda corpus: np.arange(n_clusters)},
        )
