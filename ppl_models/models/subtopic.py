"""The subtopic mixture: each label is itself a mixture, of subtopics that are never observed."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from jax.scipy.linalg import block_diag

from inference.contracts import Arrays
from inference.programs.tracing import Program
from inference.textbook import subtopic as listing
from ppl_models import arguments, limits
from ppl_models.arguments import Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import Label
from ppl_models.distributions import CategoricalGiven
from ppl_models.errors import InputError
from ppl_models.models import blanks, cross_validation
from ppl_models.models.mixture_base import (
    MixtureModel,
    mixture_routines,
    observe_documents,
    observe_known_labels,
    tempering,
)
from ppl_models.results.mixtures import MixtureFit
from ppl_models.schema import Permutable, Schema, Variable


def priors(model: "SubtopicMixture", corpus: Corpus) -> tuple[Array, Array, Array]:
    owner = model.subtopic_label(corpus)
    alpha = spread("alpha", model.alpha, len(corpus.classes), "labels")
    beta = spread("beta", model.beta, len(corpus.vocabulary), "words")
    gamma = spread("gamma", model.gamma, len(owner), "subtopics")
    label_weight = numpyro.sample("label_weight", dist.Dirichlet(alpha))
    rows = [  # a site for each label, since labels may have different numbers of subtopics
        numpyro.sample(f"label_subtopic[{c}]", dist.Dirichlet(gamma[owner == c]))
        for c in range(len(corpus.classes))
    ]
    with numpyro.plate("subtopics", len(owner)):
        subtopic_word = numpyro.sample("subtopic_word", dist.Dirichlet(beta))
    return label_weight, block_diag(*rows), subtopic_word


def story(model: "SubtopicMixture", corpus: Corpus) -> None:
    words = corpus.word_tokens
    label_weight, label_subtopic, subtopic_word = priors(model, corpus)
    with numpyro.plate("docs", len(corpus)):
        label = numpyro.sample("label", dist.Categorical(label_weight))
        observe_known_labels(label, corpus)
        subtopic = numpyro.sample("subtopic", CategoricalGiven(label_subtopic, label))
    with numpyro.plate("word_tokens", len(words.id)), tempering(model, corpus):
        numpyro.sample("word", CategoricalGiven(subtopic_word, subtopic[words.doc]), obs=words.id)


def summed_out(model: "SubtopicMixture", corpus: Corpus) -> None:
    label_weight, label_subtopic, subtopic_word = priors(model, corpus)
    observe_documents(model, corpus, jnp.log(label_weight @ label_subtopic), subtopic_word)


def _label_word(values: Arrays, corpus: Corpus) -> np.ndarray:
    """P(word | label), with the label's subtopics summed out."""
    return values["label_subtopic"] @ values["subtopic_word"]


def _story_values(
    model: "SubtopicMixture", corpus: Corpus, assignments: Arrays
) -> tuple[Arrays, float]:
    """Add the story's "label" site to a sampler's assignments. Each subtopic settles its label."""
    label = model.subtopic_label(corpus)[assignments["subtopic"]]
    return assignments | {"label": label}, 0.0


def _checked_n_subtopics(given: int | Mapping[Label, int]) -> int | dict[Label, int]:
    """Return `n_subtopics` as an int or a dict of ints, or refuse it."""
    check = functools.partial(arguments.whole_number, "n_subtopics", most=limits.MAX_TOPICS)
    if isinstance(given, Mapping) and given:
        return {label: check(number) for label, number in given.items()}
    return check(given)


@dataclasses.dataclass(frozen=True)
class SubtopicMixture(MixtureModel):
    """A document has a label, known for some, and draws its words from one of its subtopics.

    One set of word odds cannot describe a label such as "everything else". So pick a label, then
    one of its subtopics, and then word after word by that subtopic's odds.

        label_weight ~ Dirichlet(alpha)
        label_subtopic[c] ~ Dirichlet(gamma), over the subtopics of c
        subtopic_word[j] ~ Dirichlet(beta)
        label[d] ~ Categorical(label_weight)
        subtopic[d] ~ Categorical(label_subtopic[label[d]])
        word[d, n] ~ Categorical(subtopic_word[subtopic[d]])

    `n_subtopics` is a number for every label, or `{label: number}`, where the others get one.
    After Nigam, McCallum and Mitchell (2006).

    Parameters
    ----------
    n_subtopics : int or mapping of label to int
        The number of subtopics of every label, or of some labels by name. A label that the mapping
        leaves out has one.
    alpha : float or sequence of float, default=1.0
        The Dirichlet concentration of the label weights: one number, or one for each label. Every
        concentration must be from 1e-8 to 1e8.
    beta : float or sequence of float, default=1.0
        The concentration of each subtopic's word probabilities: one number, or one for each word
        of `corpus.vocabulary`.
    gamma : float or sequence of float, default=1.0
        The concentration of each label's subtopic weights: one number, or one for each subtopic
        of all the labels, in the order of `corpus.classes`.
    normalize_length : float, optional
        The number of words that every document counts as, whatever its length. This tempers the
        likelihood, so such a model cannot simulate. By default, each word counts once.

    References
    ----------
    Nigam, McCallum and Mitchell (2006). Semi-supervised text classification using EM. In
    *Semi-Supervised Learning*, MIT Press.

    Examples
    --------
    >>> from ppl_models import SubtopicMixture, datasets
    >>> model = SubtopicMixture({"food": 2})
    >>> fit = model.fit(datasets.bookmarks(), method="em", progress=False)
    >>> fit.mean("subtopic_word")["subtopic"].values.tolist()
    ['food/0', 'food/1', 'gadgets/0']
    """

    n_subtopics: int | Mapping[Label, int]
    _: dataclasses.KW_ONLY
    alpha: Prior = 1.0
    beta: Prior = 1.0
    gamma: Prior = 1.0
    normalize_length: float | None = None

    component = "subtopic"

    def __post_init__(self) -> None:
        super().__post_init__()
        # The dataclass is frozen, so ordinary assignment would fail.
        object.__setattr__(self, "n_subtopics", _checked_n_subtopics(self.n_subtopics))

    def program(self, corpus: Corpus) -> Program:
        self.check_sizes(corpus)
        return functools.partial(story, self, corpus)

    def marginal_program(self, corpus: Corpus) -> Program:
        self.check_sizes(corpus)
        return functools.partial(summed_out, self, corpus)

    routines = mixture_routines(
        program, marginal_program, textbook=(listing,), story_values=_story_values
    )
    fit_type = MixtureFit

    @property
    def schema(self) -> Schema:
        parameters = {
            "label_weight": Variable(("label",), prior="alpha"),
            "label_subtopic": Variable(("label", "subtopic"), prior="gamma", ragged=self.label_has),
            "subtopic_word": Variable(("subtopic", "word"), prior="beta"),
        }
        label_word = Variable(("label", "word"), derived_from=tuple(parameters), derive=_label_word)
        return Schema(
            parameters | {"label_word": label_word} | self.label_probabilities(parameters),
            permutable={"subtopic": Permutable("subtopic_word", within="label_subtopic")},
            names={"subtopic": self._subtopic_names},
            reads="labels",
        )

    def cross_validate(
        self,
        corpus: Corpus,
        candidates: Iterable[int | Mapping[Label, int]],
        *,
        folds: int = 5,
        seed: int = 0,
        progress: bool = True,
        **em_options: object,
    ) -> tuple[Self, pd.DataFrame]:
        """Choose `n_subtopics` by how well EM's fits predict held-out labels.

        Only labeled documents are held out; the unlabeled ones are in every training fold. The
        highest accuracy wins, and among equals the lowest log loss.

        Parameters
        ----------
        corpus : Corpus
            The documents. Each label must be on at least two of them.
        candidates : iterable of int or of mapping of label to int
            The values of `n_subtopics` to compare.
        folds : int, default=5
            The number of folds, from 2 to the number of labeled documents.
        seed : int, default=0
            The seed of the split into folds and of every fit.
        progress : bool, default=True
            Whether to show a progress bar.
        **em_options
            Options of `fit` for `method="em"`, such as `max_iter` or `unlabeled_weight`.

        Returns
        -------
        model : SubtopicMixture
            A copy of this model with the best candidate as its `n_subtopics`, ready to be fitted.
        table : pandas.DataFrame
            A row for each candidate, with the columns `n_subtopics`, `accuracy` and `log_loss`.

        Raises
        ------
        InputError
            If there is no candidate, or there are too few labeled documents.

        Examples
        --------
        >>> from ppl_models import SubtopicMixture, datasets
        >>> model, table = SubtopicMixture(1).cross_validate(
        ...     datasets.bookmarks(), [1, 2], folds=2, progress=False
        ... )
        >>> list(table.columns)
        ['n_subtopics', 'accuracy', 'log_loss']
        """
        models = []
        if isinstance(candidates, Iterable) and not isinstance(candidates, str | Mapping):
            models = [dataclasses.replace(self, n_subtopics=n) for n in candidates]
        if not models:
            raise InputError(
                "candidates must be a list of values for n_subtopics, such as [1, 3, 10] or "
                f'[1, {{"other": 10}}], not {candidates!r}'
            )
        table = cross_validation.scores(models, corpus, folds, seed, progress, em_options)
        table.insert(0, "n_subtopics", pd.Series([model.n_subtopics for model in models]))
        best_first = np.lexsort((table["log_loss"], -table["accuracy"]))  # The last key leads.
        return models[best_first[0]], table

    def subtopic_label(self, corpus: Corpus) -> np.ndarray:
        labels = np.arange(len(corpus.classes))
        if not isinstance(self.n_subtopics, Mapping):
            return labels.repeat(self.n_subtopics)
        for label in self.n_subtopics:
            arguments.one_of("a label in n_subtopics", label, corpus.classes)
        return labels.repeat([self.n_subtopics.get(label, 1) for label in corpus.classes])

    def _subtopic_names(self, corpus: Corpus) -> np.ndarray:
        """Name each subtopic by its label and its number within that label, as in "food/0"."""
        label = self.subtopic_label(corpus)
        number = np.arange(len(label)) - np.searchsorted(label, label)
        names = [f"{corpus.classes[c]}/{j}" for c, j in zip(label, number, strict=True)]
        return np.array(names, object)

    def blank_corpus(self, n_docs: int, known: blanks.KnownAxes, **sizes: Any) -> Corpus:
        named: Mapping[Label, int]
        if isinstance(self.n_subtopics, Mapping):
            named = self.n_subtopics
            per_other_label = 1
        else:
            named = {}
            per_other_label = self.n_subtopics

        # A known number of subtopics settles the number of labels.
        total = known.get("subtopic")
        if isinstance(total, int) and "label" not in known:
            n_others = (total - sum(named.values())) // per_other_label
            known = {**known, "label": max(len(named) + n_others, 1)}

        # The labels that `n_subtopics` names must be among the corpus's.
        if named and not isinstance(known.get("label"), list):
            n_labels = sizes.get("n_labels") or known.get("label", max(len(named), 2))
            n_others = arguments.whole_number("n_labels", n_labels) - len(named)
            known = {**known, "label": sorted(named) + [f"label{i}" for i in range(n_others)]}
        return super().blank_corpus(n_docs, known, **sizes)
