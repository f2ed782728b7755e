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
    return values["label_subtopic"] @ values["subtopic_word"]


def _with_labels(model: "SubtopicMixture", corpus: Corpus, drawn: Arrays) -> tuple[Arrays, float]:
    return drawn | {"label": model.subtopic_label(corpus)[drawn["subtopic"]]}, 0.0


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
        checked = functools.partial(arguments.whole_number, "n_subtopics", most=limits.MAX_TOPICS)
        given = self.n_subtopics
        by_label = isinstance(given, Mapping) and {c: checked(n) for c, n in given.items()}
        vars(self)["n_subtopics"] = by_label or checked(given)

    def program(self, corpus: Corpus) -> Program:
        self.check_sizes(corpus)
        return functools.partial(story, self, corpus)

    def marginal_program(self, corpus: Corpus) -> Program:
        self.check_sizes(corpus)
        return functools.partial(summed_out, self, corpus)

    routines = mixture_routines(program, marginal_program, story_values=_with_labels)
    fit_type = MixtureFit

    @property
    def schema(self) -> Schema:
        parameters = {
            "label_weight": Variable(("label",), prior="alpha"),
            "label_subtopic": Variable(("label", "subtopic"), prior="gamma", ragged=self.label_has),
            "subtopic_word": Variable(("subtopic", "word"), prior="beta"),
        }
        label_word = Variable(("label", "word"), derived_from=(*parameters,), derive=_label_word)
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
        """This model with the best of the `candidates` for `n_subtopics`, and a row for each.

        Only labeled documents are held out; the unlabeled ones are in every training fold. The
        highest accuracy wins, and among equals the lowest log loss.
        """
        listed = isinstance(candidates, Iterable) and not isinstance(candidates, str | Mapping)
        models = [dataclasses.replace(self, n_subtopics=n) for n in candidates] if listed else []
        if not models:
            raise InputError(
                "candidates must be a list of values for n_subtopics, such as [1, 3, 10] or "
                f'[1, {{"other": 10}}], not {candidates!r}'
            )
        table = cross_validation.scores(models, corpus, folds, seed, progress, em_options)
        table.insert(0, "n_subtopics", pd.Series([model.n_subtopics for model in models]))
        return models[np.lexsort((table["log_loss"], -table["accuracy"]))[0]], table

    def subtopic_label(self, corpus: Corpus) -> np.ndarray:
        labels, sizes = np.arange(len(corpus.classes)), self.n_subtopics
        if not isinstance(sizes, Mapping):
            return labels.repeat(sizes)
        for label in sizes:
            arguments.one_of("a label in n_subtopics", label, corpus.classes)
        return labels.repeat([sizes.get(label, 1) for label in corpus.classes])

    def _subtopic_names(self, corpus: Corpus) -> np.ndarray:
        owner = self.subtopic_label(corpus)
        within = np.arange(len(owner)) - np.searchsorted(owner, owner)
        return np.array(
            [f"{corpus.classes[c]}/{j}" for c, j in zip(owner, within, strict=True)], object
        )

    def blank_corpus(self, n_docs: int, known: blanks.Known, **sizes: Any) -> Corpus:
        """The subtopics settle the number of labels, and `n_subtopics` may name some."""
        own = self.n_subtopics
        named, each = (own, 1) if isinstance(own, Mapping) else ({}, own)
        if isinstance(total := known.get("subtopic"), int) and "label" not in known:
            known = {**known, "label": max(len(named) + (total - sum(named.values())) // each, 1)}
        if named and not isinstance(known.get("label"), list):
            size = sizes.get("n_labels") or known.get("label", max(len(named), 2))
            others = range(arguments.whole_number("n_labels", size) - len(named))
            known = {**known, "label": sorted(named) + [f"label{i}" for i in others]}
        return super().blank_corpus(n_docs, known, **sizes)
