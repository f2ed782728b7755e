"""Draws of everything in a story, on a small corpus, and what the calibration tests measure."""

import copy
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from inference.contracts import Arrays, Sampler
from inference.programs import stories
from inference.programs.tracing import jit_with_constants
from ppl_models.checking.reduction import model_changes, smaller_model
from ppl_models.data.corpus import Corpus
from ppl_models.data.tokens import Tokens
from ppl_models.errors import InputError
from ppl_models.models.base import Model
from ppl_models.problem import Problem, require_generative, valid_routines


class JointDraw(NamedTuple):
    """One draw of everything in the story."""

    corpus: Corpus
    parameters: Arrays  # as the model's variables
    assignments: Arrays


def _usual_sizes(model: Model) -> Corpus:
    if model.schema.reads == "labels":
        return model.blank_corpus(12, {}, doc_length=[2, 8] * 6, n_words=3, labeled=0.25)
    # Short documents with several tags are where collapsed samplers go wrong.
    return model.blank_corpus(24, {"tag": 4}, doc_length=[1, 2, 3] * 8, n_words=4, tags_per_doc=3)


class JointDraws:
    """Draws from a model's story, all of the same sizes, so that they are compiled only once."""

    def __init__(self, model: Model, like: Corpus | None, reduce: bool) -> None:
        require_generative(model)
        if like is not None and not isinstance(like, Corpus):
            raise InputError("like must be a small Corpus to take sizes and metadata from")
        self.like = _usual_sizes(model) if like is None else like
        self.model = smaller_model(model, self.like) if reduce else model.settled(self.like)
        self.changes = model_changes(model, self.model)
        self._blank = Problem(self.model, self.like)
        story = self.model.program(self.like)
        self._discrete = [name for name, site in stories.sites(story).items() if site.discrete]
        self._continuous = list(stories.parameters(story))
        self._from_prior = stories.simulator(story, {})
        example = self._from_prior(np.zeros(2, np.uint32), {})
        self._dtypes = {name: example[name].dtype for name in self._discrete + self._continuous}
        self._from_latent = stories.simulator(story, {name: example[name] for name in self._dtypes})
        self._log_likelihood = self._likelihood_function(example)

    def draw(self, key: np.ndarray) -> JointDraw:
        """Parameters from their priors, and then assignments and documents."""
        return self._named(self._from_prior(key, {}))

    def assignments_in(self, state: PyTree) -> Arrays:
        """Copies of a state's discrete sites. A sampler may list continuous ones beside them."""
        sites = state.assignments.items()
        return {site: np.array(values) for site, values in sites if site not in self._continuous}

    def rewrite(
        self, key: np.ndarray, corpus: Corpus, parameters: Arrays, assignments: Arrays
    ) -> JointDraw:
        """New words and tags for the same parameters and assignments."""
        problem = Problem(self.model, corpus)
        discrete, _ = problem.story_values(assignments)
        latent = problem.sites(parameters) | discrete
        fixed = {name: np.asarray(latent[name], dtype) for name, dtype in self._dtypes.items()}
        return self._named(self._from_latent(key, fixed))

    def _named(self, values: Arrays) -> JointDraw:
        corpus = self._blank.simulated_corpus(values)
        parameters = Problem(self.model, corpus).variables({n: values[n] for n in self._continuous})
        return JointDraw(corpus, parameters, {name: values[name] for name in self._discrete})

    def quantities(
        self, corpus: Corpus, parameters: Arrays, sampler: Sampler, state: PyTree
    ) -> dict[str, float]:
        """Numbers that do not depend on the order of topics. Those with the data tell most."""
        schema = self._blank.schema
        values = Problem(self.model, corpus).variables(parameters)
        found = {"log joint": float(sampler.log_joint(state))}
        if self._log_likelihood is not None:
            found["log likelihood"] = self._log_likelihood(corpus, values)
        for site, assigned in self.assignments_in(state).items():
            if len(assigned) > 1:  # LDA has no tags to assign.
                found[f"{site} equal to the next"] = float(np.mean(np.diff(assigned) == 0))
        for name, (left, right) in schema.products.items():
            if left in values and right in values:
                values[name] = values[left] @ values[right]
        for name, value in sorted(values.items()):
            if not set(self._blank.dims.get(name, ())) & {*schema.permutable, *schema.unmatched}:
                found[f"{name}, last entry" if value.ndim else name] = float(value.ravel()[-1])
            elif "covariate" in self._blank.dims[name]:
                found[f"{name}, mean of the last row"] = float(value[-1].mean())
                found[f"{name}, mean square"] = float(np.square(value).mean())
        return found

    def _likelihood_function(self, example: Arrays) -> Callable[[Corpus, Arrays], float] | None:
        """The summed-out log likelihood of any draw, where the model has one."""
        routines = valid_routines(self.model)
        if routines and routines.log_likelihood:
            formula = routines.log_likelihood
            return lambda corpus, values: float(formula(self.model, corpus, values).sum())
        if self._blank.schema.reads == "labels":
            return None

        def of_ids(word: np.ndarray, tag: np.ndarray, sites: Mapping[str, Array]) -> Array:
            # Words and tags are arguments here, or each draw would compile anew.
            traced = copy.copy(self.like)
            vars(traced)["word_tokens"] = Tokens(self.like.word_tokens.doc, word)
            vars(traced)["tag_tokens"] = Tokens(self.like.tag_tokens.doc, tag)
            return stories.log_likelihood_at(Problem(self.model, traced).summed_out(), sites)

        def inputs(corpus: Corpus, values: Arrays) -> tuple[PyTree, ...]:
            sites = {name: np.asarray(values[name], float) for name in self._continuous}
            return corpus.word_tokens.id, corpus.tag_tokens.id, sites

        # A program that reads `counts` would see only the blank corpus's, so it gets no likelihood.
        try:
            compiled = jit_with_constants(of_ids, *inputs(self.like, example))
        except (InputError, jax.errors.JAXTypeError):  # also too many tags, or no summed-out form
            return None
        drawn = self._named(example)
        point = {name: example[name][None, None] for name in self._continuous}
        exact = stories.log_likelihood(Problem(self.model, drawn.corpus).summed_out(), point)
        if not np.isclose(compiled(*inputs(drawn.corpus, example)), exact).all():
            return None
        return lambda corpus, values: float(compiled(*inputs(corpus, values)))
