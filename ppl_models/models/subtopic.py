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

from inference.mixture.sampler import MixtureSampler
from inference.programs import Program
from ppl_models import arguments, limits
from ppl_models.arguments import Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.distributions import CategoricalGiven
from ppl_models.errors import InputError
from ppl_models.models import cross_validation
from ppl_models.models.mixture_base import MixtureModel, observe_documents, observe_known_labels
from ppl_models.schema import Arrays


def priors(model: "SubtopicMixture", corpus: Corpus) -> tuple[Array, Array, Array]:
    owner = model._subtopic_label(corpus)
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
    with numpyro.plate("word_tokens", len(words.id)), model._tempering(corpus):
        numpyro.sample("word", CategoricalGiven(subtopic_word, subtopic[words.doc]), obs=words.id)


def summed_out(model: "SubtopicMixture", corpus: Corpus) -> None:
    label_weight, label_subtopic, subtopic_word = priors(model, corpus)
    observe_documents(model, corpus, jnp.log(label_weight @ label_subtopic), subtopic_word)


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

    n_subtopics: int | Mapping[Any, int]
    _: dataclasses.KW_ONLY
    alpha: Prior = 1.0
    beta: Prior = 1.0
    gamma: Prior = 1.0
    normalize_length: float | None = None

    _priors = ("alpha", "beta", "gamma")

    def __post_init__(self) -> None:
        super().__post_init__()
        checked = functools.partial(arguments.whole_number, "n_subtopics", most=limits.TOPICS)
        given = self.n_subtopics
        by_label = isinstance(given, Mapping) and {c: checked(n) for c, n in given.items()}
        self._set("n_subtopics", by_label or checked(given))

    def program(self, corpus: Corpus) -> Program:
        self._validate_sizes(corpus)
        return functools.partial(story, self, corpus)

    def marginal_program(self, corpus: Corpus) -> Program:
        self._validate_sizes(corpus)
        return functools.partial(summed_out, self, corpus)

    def cross_validate(
        self,
        corpus: Corpus,
        candidates: Iterable[int | Mapping[Any, int]],
        *,
        folds: int = 5,
        seed: int = 0,
        progress: bool = True,
        **em_options: Any,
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

    def _sampler(self, corpus: Corpus) -> MixtureSampler:
        return MixtureSampler(*self._arrays(corpus), self._concentrations())

    def _subtopic_label(self, corpus: Corpus) -> np.ndarray:
        sizes: Any = self.n_subtopics
        if isinstance(sizes, Mapping):
            for label in sizes:
                arguments.one_of("a label in n_subtopics", label, corpus.classes)
            sizes = [sizes.get(label, 1) for label in corpus.classes]
        return np.repeat(np.arange(len(corpus.classes)), sizes)

    def _named(self, labels: np.ndarray, subtopics: np.ndarray, words: np.ndarray) -> Arrays:
        return {"label_weight": labels, "label_subtopic": subtopics, "subtopic_word": words}

    def _named_labels(self) -> list[Any]:
        return list(self.n_subtopics) if isinstance(self.n_subtopics, Mapping) else []

    def _coords(self, corpus: Corpus) -> dict[str, Any]:
        owner = self._subtopic_label(corpus)
        within = np.arange(len(owner)) - np.searchsorted(owner, owner)
        names = [f"{corpus.classes[c]}/{j}" for c, j in zip(owner, within, strict=True)]
        return super()._coords(corpus) | {"subtopic": np.array(names, object)}

    def _variables(self, sites: Mapping[str, Any], corpus: Corpus) -> Arrays:
        values = {name: np.asarray(value) for name, value in sites.items()}
        if "label_subtopic" not in values:
            rows = [values.pop(f"label_subtopic[{c}]") for c in range(len(corpus.classes))]
            values["label_subtopic"] = np.concatenate(rows, -1)[..., None, :] * self._has(corpus)
        if "label_word" not in values:
            values["label_word"] = values["label_subtopic"] @ values["subtopic_word"]
        return super()._variables(values, corpus)

    def _sites(self, variables: Mapping[str, Any], corpus: Corpus) -> Arrays:
        values = super()._sites(variables, corpus)
        if "label_subtopic" in values:
            matrix, layout = values.pop("label_subtopic"), self._has(corpus)
            if matrix.shape[-2:] != layout.shape:
                raise InputError(
                    f"label_subtopic must have the shape {layout.shape}, labels by the subtopics "
                    f"of all labels, not {matrix.shape}"
                )
            for c, has in enumerate(layout):
                values[f"label_subtopic[{c}]"] = matrix[..., c, :][..., has]
        return values

    def _story_values(self, assignments: Arrays, corpus: Corpus) -> tuple[Arrays, float]:
        label = self._subtopic_label(corpus)[assignments["subtopic"]]
        return assignments | {"label": label}, 0.0
