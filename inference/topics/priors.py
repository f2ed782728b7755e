"""The priors of a topic model, in the form that its samplers and EM read.

In the plainest model, every document has the same alpha and every topic the same beta. Three
options change that:

    prevalence   alpha[d, k] = alpha * exp(covariates[d] @ coefficient[:, k])
    keywords     beta[k, v] = beta + the weight of word v as a keyword of topic k
    hyperpriors  alpha or beta has a Gamma prior

The coefficients, and an alpha or beta with a Gamma prior, are called hyperparameters. They are part
of a chain's state. `priors_at` works out the concentrations at given values of them, and a sweep of
the words needs to know nothing else about them.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree
from numpy.typing import DTypeLike

from inference.topics.problem import Topics

# The covariates may multiply or divide alpha by at most exp of this. Without a bound, a document
# with an outlying covariate could get a prior that overflows.
LARGEST_LOG_FACTOR = 10.0

Hyperparameters = Mapping[str, PyTree]  # values of "alpha", "beta" and "coefficient", by name


class AlphaRows(NamedTuple):
    """Which row of a table of alphas applies. Documents with equal covariates share a row."""

    of_doc: PyTree
    of_token: PyTree


class KeywordWeights(NamedTuple):
    """What keywords add to beta. Few words are keywords, so only those have a row of their own."""

    words: PyTree  # (keywords,): the id of each distinct keyword
    row_of_word: PyTree  # (V,): 1 + a word's place among those, or 0 if it is no keyword
    by_row: PyTree  # (1 + keywords, topics): the weights. Row 0 is all zeros
    totals: PyTree  # (topics,): the sum of each topic's weights


class TokensByWord(NamedTuple):
    """The numbers of all the tokens, sorted by word, and where each word's tokens start."""

    tokens: PyTree
    starts: PyTree


class Hyperpriors(NamedTuple):
    """The priors of the hyperparameters. A prior is None if the model lacks that option."""

    alpha: PyTree  # the shape and the rate of its Gamma
    beta: PyTree  # likewise
    by_word: TokensByWord | None  # for drawing beta
    covariates: PyTree  # (rows, columns): the distinct rows of the design matrix
    coefficient_scale: PyTree  # the standard deviation of each coefficient's Normal
    are_drawn: PyTree  # false early in the warmup, when the hyperparameters are held still


class Priors(NamedTuple):
    """The concentrations, each a number or a vector. CTM has no `eta` and no `noise_gamma`.

    With prevalence, `priors_at` makes `alpha` a table, whose rows `alpha_rows` shares out.
    """

    alpha: Array
    beta: Array
    gamma: Array
    eta: Array | None = None
    noise_gamma: Array | None = None
    alpha_rows: AlphaRows | None = None
    keywords: KeywordWeights | None = None
    hyperpriors: Hyperpriors | None = None


def priors_of(problem: Topics, width: int | None = None) -> Priors:
    """A problem's priors as NumPy arrays. Keywords' weights are padded to `width` topics."""
    concentrations: dict[str, PyTree] = {
        name: np.asarray(value, float) for name, value in problem.priors.items()
    }
    word_doc, word_ids = problem.words
    covariates = alpha_rows = None
    if problem.covariates is not None:
        covariates, row_of_doc = np.unique(problem.covariates, axis=0, return_inverse=True)
        row_of_doc = row_of_doc.ravel().astype(np.uint32)
        alpha_rows = AlphaRows(row_of_doc, row_of_doc[word_doc])

    hyperpriors = None
    if problem.hyperparameter_names:
        gammas = {name: np.array(pair, float) for name, pair in problem.gamma_priors.items()}
        hyperpriors = Hyperpriors(
            alpha=gammas.get("alpha"),
            beta=gammas.get("beta"),
            by_word=_tokens_by_word(word_ids, problem.n_words) if "beta" in gammas else None,
            covariates=covariates,
            coefficient_scale=np.array(problem.coefficient_scale, float),
            are_drawn=np.array(True),
        )
    return Priors(
        **concentrations,
        alpha_rows=alpha_rows,
        keywords=_keyword_weights(problem, width or problem.n_topics),
        hyperpriors=hyperpriors,
    )


def _tokens_by_word(word_ids: np.ndarray, n_words: int) -> TokensByWord:
    starts = np.append(0, np.bincount(word_ids, minlength=n_words).cumsum())
    tokens = np.argsort(word_ids, kind="stable")
    return TokensByWord(tokens.astype(np.uint32), starts.astype(np.uint32))


def _keyword_weights(problem: Topics, width: int) -> KeywordWeights | None:
    if problem.keywords is None:
        return None
    words, place = np.unique(problem.keywords.word, return_inverse=True)
    row_of_word = np.zeros(problem.n_words, np.uint32)
    row_of_word[words] = 1 + np.arange(len(words))
    by_row = np.zeros((1 + len(words), width))
    np.add.at(by_row, (1 + place, problem.keywords.topic), problem.keywords.weight)
    return KeywordWeights(words.astype(np.uint32), row_of_word, by_row, by_row.sum(0))


def in_precision(priors: Priors, dtype: DTypeLike) -> Priors:
    """NumPy priors with their real numbers in this type. Indices stay as they are."""
    return jax.tree.map(lambda x: x.astype(dtype) if x.dtype.kind == "f" else x, priors)


def first_hyperparameters(problem: Topics) -> dict[str, np.ndarray]:
    """Where the hyperparameters start. The covariates then make no difference to alpha."""
    values = {name: np.asarray(problem.priors[name], float) for name in problem.gamma_priors}
    if problem.covariates is not None:
        values["coefficient"] = np.zeros((problem.covariates.shape[1], problem.n_topics))
    return values


def log_factors(covariates: PyTree, coefficient: PyTree) -> PyTree:
    """The log of what the covariates multiply alpha by, for each of their rows and each topic."""
    # NumPy's `@` would start threads of its own, which compete with the chains for the cores.
    logs = coefficient.__array_namespace__().einsum("rc,ck->rk", covariates, coefficient)
    return logs.clip(-LARGEST_LOG_FACTOR, LARGEST_LOG_FACTOR)


def priors_at(priors: Priors, values: Hyperparameters | None) -> Priors:
    """The concentrations at these values of the hyperparameters, in NumPy or in JAX."""
    if priors.hyperpriors is None or values is None:
        return priors
    numpy_or_jax = priors.gamma.__array_namespace__()
    values = {name: numpy_or_jax.asarray(x, priors.gamma.dtype) for name, x in values.items()}
    alpha = values.get("alpha", priors.alpha)
    if "coefficient" in values:
        logs = log_factors(priors.hyperpriors.covariates, values["coefficient"])
        alpha = alpha * numpy_or_jax.exp(logs)
    return priors._replace(alpha=alpha, beta=values.get("beta", priors.beta))


def alpha_of(priors: Priors, d: PyTree = slice(None)) -> PyTree:
    """The alpha of document d, or by default of all. It may be one number for every topic."""
    if priors.alpha_rows is None:
        return priors.alpha
    return priors.alpha[priors.alpha_rows.of_doc[d]]


def cell_of_tokens(priors: Priors, z: Array) -> Array:
    """With prevalence, the place of each token's alpha in the flattened table.

    XLA would store a pair of indices for each token, but computes a single one on the way.
    """
    assert priors.alpha_rows is not None
    return priors.alpha_rows.of_token * np.uint32(priors.alpha.shape[1]) + z


def alpha_of_tokens(priors: Priors, z: Array) -> Array:
    """With prevalence, the alpha of each token's document and topic."""
    return priors.alpha.ravel().at[cell_of_tokens(priors, z)].get(mode="promise_in_bounds")


def beta_of(priors: Priors, v: PyTree, n_topics: int, n_words: int) -> tuple[PyTree, PyTree]:
    """The beta of word v, and the sum of beta over all words. With keywords, each is by topic."""
    beta = priors.beta.__array_namespace__().broadcast_to(priors.beta, (n_words,))
    of_word, of_all_words = beta[v][..., None], beta.sum()
    if priors.keywords is not None:
        of_word = of_word + priors.keywords.by_row[priors.keywords.row_of_word[v], :n_topics]
        of_all_words = of_all_words + priors.keywords.totals[:n_topics]
    return of_word, of_all_words


def beta_table(priors: Priors, n_topics: int) -> PyTree:
    """Beta in a shape that can be added to a table of topics by words."""
    if priors.keywords is None:
        return priors.beta
    return priors.beta + priors.keywords.by_row[priors.keywords.row_of_word, :n_topics].T
