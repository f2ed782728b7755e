"""What the two mixtures share. The multinomial mixture has one subtopic for each label."""

import contextlib
import weakref
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy import sparse, special

from inference.mixture import em
from ppl_models import arguments
from ppl_models.arguments import Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.models import simulation
from ppl_models.models.base import Model
from ppl_models.results.mixtures import MixtureFit
from ppl_models.schema import Arrays

# Every Gibbs draw needs a corpus's weighted counts, so the latest are kept while it lives.
_WEIGHTED: weakref.WeakKeyDictionary[Corpus, tuple[float | None, sparse.csr_matrix]] = (
    weakref.WeakKeyDictionary()
)


def observe_known_labels(label: Array, corpus: Corpus) -> None:
    """Pin `label` to the given one, in the documents that have one."""
    with numpyro.handlers.mask(mask=corpus.label_ids >= 0):
        numpyro.sample("known_label", dist.Delta(label), obs=corpus.label_ids)


def observe_documents(
    model: "MixtureModel", corpus: Corpus, log_weight: Array, component_word: Array
) -> None:
    """Observe each document's words and label, summed over the components that its label allows."""
    pairs, labels = model._counts(corpus).tocoo(), corpus.label_ids[:, None]
    log_pairs = pairs.data[:, None] * jnp.log(component_word).T[pairs.col]
    log_words = jax.ops.segment_sum(log_pairs, pairs.row, len(corpus), indices_are_sorted=True)
    allowed = (labels < 0) | (labels == model._subtopic_label(corpus))
    numpyro.factor("documents", jax.nn.logsumexp(log_weight + log_words, axis=1, where=allowed))


class MixtureModel(Model):
    """A model in which one component writes all of a document's words."""

    alpha: Prior
    beta: Prior
    normalize_length: float | None

    _fit_type = MixtureFit

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.normalize_length is not None:
            arguments.number("normalize_length", self.normalize_length, least=1e-6)

    def _subtopic_label(self, corpus: Corpus) -> np.ndarray:
        """The label of each component."""
        raise NotImplementedError

    def _named(self, labels: np.ndarray, subtopics: np.ndarray, words: np.ndarray) -> Arrays:
        """The three tables of parameters, under the names that this model has for them."""
        raise NotImplementedError

    def _named_labels(self) -> list[Any]:
        return []

    def _has(self, corpus: Corpus) -> np.ndarray:
        """Which label has which component."""
        return np.arange(len(corpus.classes))[:, None] == self._subtopic_label(corpus)

    def _concentrations(self) -> dict[str, Prior]:
        return {"alpha": self.alpha, "beta": self.beta, "gamma": getattr(self, "gamma", 1.0)}

    def _word_weights(self, lengths: np.ndarray) -> np.ndarray:
        """What one word counts for, in documents of these lengths."""
        if self.normalize_length is None:
            return np.ones(len(lengths))
        return self.normalize_length / np.maximum(lengths, 1)

    def _weighted(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """The counts as every path sees them."""
        weights = self._word_weights(np.asarray(counts.sum(1)).ravel())
        data = counts.data * np.repeat(weights, np.diff(counts.indptr))
        return sparse.csr_matrix((data, counts.indices, counts.indptr), counts.shape)

    def _counts(self, corpus: Corpus) -> sparse.csr_matrix:
        kept = _WEIGHTED.get(corpus)
        if kept is None or kept[0] != self.normalize_length:
            kept = _WEIGHTED[corpus] = self.normalize_length, self._weighted(corpus.counts)
        return kept[1]

    def _tempering(self, corpus: Corpus) -> Any:
        """The same weights, as a context for the story's words."""
        if self.normalize_length is None:
            return contextlib.nullcontext()
        weights = self._word_weights(corpus.lengths)
        return numpyro.handlers.scale(scale=weights[corpus.word_tokens.doc])

    def _arrays(self, corpus: Corpus) -> tuple[sparse.csr_matrix, np.ndarray, np.ndarray]:
        return self._counts(corpus), corpus.label_ids, self._subtopic_label(corpus)

    def _validate_sizes(self, corpus: Corpus) -> None:
        super()._validate(corpus)
        if not corpus.classes:
            raise InputError(_NO_LABELS)
        priors = self._concentrations()
        spread("alpha", priors["alpha"], len(corpus.classes), "labels")
        spread("beta", priors["beta"], len(corpus.vocabulary), "words")
        spread("gamma", priors["gamma"], len(self._subtopic_label(corpus)), "subtopics")

    def _validate(self, corpus: Corpus) -> None:
        self._validate_sizes(corpus)
        if (corpus.label_ids < 0).all():
            raise InputError(_NO_LABELS)

    def _caveats(self, corpus: Corpus) -> list[str]:
        seen = set(corpus.label_ids.tolist())
        missing = [label for c, label in enumerate(corpus.classes) if c not in seen]
        message = f"No document is labeled {missing}, so nothing ties those classes to their names."
        return [message] if missing else []

    def _start(self, corpus: Corpus, rng: np.random.Generator) -> Arrays:
        """Naive Bayes on the labeled documents, each shared at random among its subtopics.

        From a random start, the unlabeled documents often settle under the wrong labels for good.
        """
        has, labels = self._has(corpus), corpus.label_ids
        shares = has[labels] * rng.exponential(size=(len(corpus), has.shape[1]))
        shares *= (labels >= 0)[:, None] / shares.sum(1, keepdims=True)
        documents = shares.sum(0) + 1
        words = (self._counts(corpus).T @ shares).T + 1
        words *= rng.uniform(0.9, 1.1, words.shape)  # no two chains or subtopics start alike
        tables = (has @ documents, has * documents, words)
        return self._sites(self._named(*(t / t.sum(-1, keepdims=True) for t in tables)), corpus)

    def _gradient_cost(self, corpus: Corpus) -> int:
        return corpus.counts.nnz * len(self._subtopic_label(corpus))

    def _table_cells(self, corpus: Corpus) -> int:
        return len(corpus.vocabulary) * len(self._subtopic_label(corpus))

    def _components(self, variables: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """P(component) and P(word | component). Leading axes are kept."""
        weight = np.asarray(variables["label_weight"])
        if "subtopic_word" not in variables:
            return weight, np.asarray(variables["label_word"])
        weight = (weight[..., None] * np.asarray(variables["label_subtopic"])).sum(-2)
        return weight, np.asarray(variables["subtopic_word"])

    def _log_joint(self, variables: Mapping[str, Any], counts: sparse.csr_matrix) -> np.ndarray:
        """log P(component, words) for each document: (..., documents, components)."""
        weight, words = self._components(variables)
        with np.errstate(divide="ignore"):  # parameters given to `simulate` may have zeros
            log_weight, log_words = np.log(weight), np.log(words)
        log_counts = counts @ log_words.reshape(-1, words.shape[-1]).T
        return np.moveaxis(log_counts.reshape(-1, *weight.shape) + log_weight, 0, -2)

    def _log_likelihood(self, variables: Mapping[str, Any], corpus: Corpus) -> np.ndarray:
        """log P(words, and the label if it is known) of each document. Leading axes are kept."""
        labels = corpus.label_ids[:, None]
        allowed = (labels < 0) | (labels == self._subtopic_label(corpus))
        log_joint = self._log_joint(variables, self._counts(corpus))
        return np.logaddexp.reduce(np.where(allowed, log_joint, -np.inf), axis=-1)

    def _variables(self, sites: Mapping[str, Any], corpus: Corpus) -> Arrays:
        """Adds `doc_label`: P(label | words, parameters), and certain for a labeled document."""
        values = super()._variables(sites, corpus)
        if "doc_label" not in values and "label_weight" in values:
            odds = special.softmax(self._log_joint(values, self._counts(corpus)), axis=-1)
            labels = corpus.label_ids[:, None]
            known = labels == np.arange(len(corpus.classes))
            values["doc_label"] = np.where(labels >= 0, known, odds @ self._has(corpus).T)
        return values

    def _em_parameters(self, parameters: em.Parameters, corpus: Corpus) -> Arrays:
        labels, subtopics, words = parameters
        return self._named(labels, self._has(corpus) * subtopics, words)

    def _template(self, n_docs: int, known: Mapping[str, Any], **sizes: Any) -> Corpus:
        return simulation.labeled_template(n_docs, known, self._named_labels(), **sizes)


_NO_LABELS = (
    "a mixture needs at least one labeled document of each class, and this corpus has no labels; "
    "pass labels=, or use a topic model"
)
