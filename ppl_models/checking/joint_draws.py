"""Small corpora drawn from a model's own prior, and what the calibration tests measure in them."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpyro.infer.util import compute_log_probs

from inference import programs
from inference.contracts import Sampler
from inference.programs import stories
from ppl_models.checking.reduction import model_changes, smaller_model
from ppl_models.data.corpus import Corpus
from ppl_models.data.tokens import Tokens
from ppl_models.errors import InputError
from ppl_models.models import simulation
from ppl_models.models.base import Model
from ppl_models.models.mixture_base import MixtureModel
from ppl_models.models.topic_base import TopicModel
from ppl_models.schema import PRODUCTS, UNORDERED, Arrays

# Short documents with several tags are where collapsed samplers go wrong.
TAGGED: dict[str, Any] = {"doc_length": [1, 2, 3] * 8, "n_words": 4, "n_tags": 4, "tags_per_doc": 3}
LABELED: dict[str, Any] = {"doc_length": [2, 8] * 6, "n_words": 3, "labeled": 0.25}


class World(NamedTuple):
    """One draw of everything in the story."""

    corpus: Corpus
    parameters: Arrays  # as the model's variables
    assignments: Arrays


class Worlds:
    """Draws worlds of one size, compiling once for all."""

    def __init__(self, model: Model, like: Corpus | None, reduce: bool) -> None:
        simulation.require_generative(model)
        if like is not None and not isinstance(like, Corpus):
            raise InputError("like must be a small Corpus to take sizes and metadata from")
        self.like = _usual_template(model) if like is None else like
        self.model = smaller_model(model, self.like) if reduce else model
        self.changes = model_changes(model, self.model)
        story = self.model.program(self.like)
        sites = stories.sites(story)
        self._discrete = [name for name, site in sites.items() if site.discrete]
        self._continuous = list(stories.parameters(story))
        self._dims = self.model._dims(self.like)
        self._from_prior = stories.simulator(story, {})
        example = self._from_prior(np.zeros(2, np.uint32), {})
        self._dtypes = {name: example[name].dtype for name in self._discrete + self._continuous}
        self._from_latent = stories.simulator(story, {name: example[name] for name in self._dtypes})
        self._log_likelihood = self._likelihood_function(example)

    def draw(self, key: np.ndarray) -> World:
        """Parameters from their priors, and then assignments and documents."""
        return self._world(self._from_prior(key, {}))

    def rewrite(self, key: np.ndarray, corpus: Corpus, parameters: Any, assignments: Any) -> World:
        """New words and tags for the same parameters and assignments."""
        discrete = {site: np.asarray(values) for site, values in assignments.items()}
        latent = (
            self.model._sites(parameters, corpus) | self.model._story_values(discrete, corpus)[0]
        )
        fixed = {name: np.asarray(latent[name], dtype) for name, dtype in self._dtypes.items()}
        return self._world(self._from_latent(key, fixed))

    def _world(self, values: Arrays) -> World:
        corpus = simulation.filled(self.like, values)
        parameters = self.model._variables({n: values[n] for n in self._continuous}, corpus)
        return World(corpus, parameters, {name: values[name] for name in self._discrete})

    def quantities(
        self, corpus: Corpus, parameters: Mapping[str, Any], sampler: Sampler, state: Any
    ) -> dict[str, float]:
        """Numbers that do not depend on the order of topics. Those with the data tell most."""
        values = self.model._variables(parameters, corpus)
        found = {"log joint": float(sampler.log_joint(state))}
        if self._log_likelihood is not None:
            found["log likelihood"] = self._log_likelihood(corpus, values)
        for site, assigned in state.assignments.items():
            found[f"{site} equal to the next"] = float(np.mean(np.diff(np.asarray(assigned)) == 0))
        for name, other in PRODUCTS.items():
            if "doc_topic" in values and other in values:
                values[name] = values["doc_topic"] @ values[other]
        for name, value in sorted(values.items()):
            if not set(self._dims.get(name, ())) & set(UNORDERED):
                found[f"{name}, last entry" if value.ndim else name] = float(value.ravel()[-1])
        return found

    def _likelihood_function(self, example: Arrays) -> Callable[[Corpus, Arrays], float] | None:
        """The summed-out log likelihood of any world, where the model has one."""
        model = self.model
        if isinstance(model, MixtureModel) and not model._retold:
            return lambda corpus, values: float(model._log_likelihood(values, corpus).sum())
        if not isinstance(model, TopicModel):
            return None

        def of_ids(word: Any, tag: Any, sites: Any) -> Any:
            # Words and tags are arguments here, or each world would compile anew.
            traced = copy.copy(self.like)
            vars(traced)["word_tokens"] = Tokens(self.like.word_tokens.doc, word)
            vars(traced)["tag_tokens"] = Tokens(self.like.tag_tokens.doc, tag)
            log_probs, _ = compute_log_probs(model._summed_out(traced), (), {}, sites)
            return sum(log_prob for name, log_prob in log_probs.items() if name not in sites)

        def inputs(corpus: Corpus, values: Arrays) -> tuple[Any, ...]:
            sites = {name: np.asarray(values[name], float) for name in self._continuous}
            return corpus.word_tokens.id, corpus.tag_tokens.id, sites

        try:
            compiled = programs.jit_with_constants(of_ids, *inputs(self.like, example))
        except InputError:  # too many tags to sum out, or no summed-out form of its own
            return None
        return lambda corpus, values: float(compiled(*inputs(corpus, values)))


def _usual_template(model: Model) -> Corpus:
    sizes = LABELED if isinstance(model, MixtureModel) else TAGGED
    return model._template(len(sizes["doc_length"]), {}, **sizes)
