"""What the replay and the twins share: their results, and how they sample the user's corpus.

A site is one of a sampler's arrays of assignments, such as "z", and an item is one entry of it.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree
from numpy.typing import DTypeLike

from inference.contracts import Arrays
from inference.drivers.gibbs_kernel import Gibbs
from ppl_models.data.corpus import Corpus
from ppl_models.problem import Problem

# The chance that each part of the check faults a right sampler. They add up to 1%.
FALSE_ALARM = {"replay": 0.0025, "twins": 0.0025, "posterior": 0.005}

# A sample takes up to this many of the most tagged, of the longest and of the shortest documents.
EXTREME_DOCUMENTS = 20


class Trial(NamedTuple):
    """The statistical tests of one site. A right sampler's scores are near 0, give or take 1."""

    name: str
    scores: dict[str, float]  # The score of each test, under a phrase that describes the test.
    limit: float  # The largest absolute score that is allowed.
    fault: str | None = None  # If a test failed, a sentence on what is wrong.
    low_power: str | None = None  # If the tests could show little, a sentence on why.

    @property
    def gap(self) -> float:
        """The largest absolute score."""
        return max(map(abs, self.scores.values()), default=0.0)


class Part(NamedTuple):
    """The result of one part of the check: the replay or the twins."""

    name: str
    summary: str  # Sentences on what was tested, or on why nothing was.
    trials: list[Trial]  # This is empty if the part could not be run.
    settings: dict[str, int]


def worst_test(scores: dict[str, float]) -> str:
    """The name of the test with the largest absolute score."""
    return max(scores, key=lambda test: abs(scores[test]))


def copy_assignments(state: PyTree, dtype: DTypeLike | None = None) -> Arrays:
    """A state's assignments as new NumPy arrays, which later sweeps cannot overwrite."""
    return {site: np.array(values, dtype) for site, values in state.assignments.items()}


def state_after(gibbs: Gibbs, chain: int, sweeps: range, state: PyTree) -> PyTree:
    """The state after the chain's sweeps with these numbers, which determine their random keys."""
    for step in gibbs.steps(chain, sweeps, state):
        state = step.state
    return state


def tags_per_document(corpus: Corpus) -> np.ndarray:
    """The number of tags that each document has."""
    return np.bincount(corpus.tag_tokens.doc, minlength=len(corpus))


def one_word_tagged_documents(problem: Problem) -> np.ndarray:
    """A mask of the documents that have tags and only one word, if the model reads tags.

    The built-in samplers move such a document as a whole, and not by an item's conditional.
    """
    corpus = problem.corpus
    if problem.schema.reads != "tags":
        return np.zeros(len(corpus), bool)
    return (corpus.lengths == 1) & (tags_per_document(corpus) > 0)


def sample_within(corpus: Corpus, max_tokens: int, seed: int, allowed: np.ndarray) -> Corpus:
    """A sample of the allowed documents that has at most `max_tokens` words and tags in all.

    It starts with a document of each label, and then with the extreme documents, because tuned
    kernels have special cases for those. A corpus that is wholly allowed and small enough is
    returned itself. If no document is small enough, the sample is the smallest one.
    """
    n_tags = tags_per_document(corpus)
    n_tokens = corpus.lengths + n_tags
    if allowed.all() and n_tokens.sum() <= max_tokens:
        return corpus
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(np.flatnonzero(allowed & (corpus.lengths > 0)))

    _, first_of_each_label = np.unique(corpus.label_ids[shuffled], return_index=True)
    preferred = [shuffled[first_of_each_label]]
    # The most tagged, the longest and the shortest documents may each fill a fifth of the sample.
    allowance = max_tokens // 5
    for sort_key in (-n_tags, -corpus.lengths, corpus.lengths):
        ranked = shuffled[np.argsort(sort_key[shuffled], kind="stable")]
        extremes = ranked[n_tokens[ranked] <= allowance][:EXTREME_DOCUMENTS]
        preferred.append(extremes[n_tokens[extremes].cumsum() <= allowance])

    # A document that is listed twice keeps its first place in the queue.
    queue = list(dict.fromkeys(np.concatenate([*preferred, shuffled]).tolist()))
    chosen = []
    tokens_left = max_tokens
    for doc, size in zip(queue, n_tokens[queue].tolist(), strict=True):
        if size <= tokens_left:
            chosen.append(doc)
            tokens_left -= size
    if not chosen:
        chosen = [queue[n_tokens[queue].argmin()]]
    return corpus[np.sort(chosen)]


def document_of_each_item(problem: Problem, site: str, n_items: int) -> np.ndarray | None:
    """The document that each item of a site belongs to, or None if that is unknown.

    The items may be documents, word tokens or tag tokens. The site's axis in the schema says
    which, and otherwise its size does. For tokens, the result is the corpus's own array.
    """
    corpus = problem.corpus
    by_axis = {
        "doc": np.arange(len(corpus)),
        "word_token": corpus.word_tokens.doc,
        "tag_token": corpus.tag_tokens.doc,
    }
    declared_axes = problem.schema.dims.get(site, ())
    for axis in [*declared_axes, *by_axis]:
        if axis in by_axis and len(by_axis[axis]) == n_items:
            return by_axis[axis]
    return None


def extent(sample: Problem, whole: Corpus) -> str:
    """A phrase for how much was tested, such as "all 72 documents (640 words) and 4 topics"."""
    corpus = sample.corpus
    schema = sample.schema
    share = "all" if len(corpus) == len(whole) else f"{len(corpus):,} of the"
    tokens = f"{corpus.lengths.sum():,} words"
    if schema.reads == "tags" and len(corpus.tag_tokens.id):
        tokens += f", {len(corpus.tag_tokens.id):,} tags"
    phrase = f"{share} {len(whole):,} documents ({tokens})"

    component_axis = None
    if schema.permutable:
        component_axis = next(iter(schema.permutable))
    elif schema.reads == "labels":
        component_axis = "label"
    if component_axis is not None and component_axis in sample.coords:
        phrase += f" and {len(sample.coords[component_axis]):,} {component_axis}s"
    return phrase
