"""Posterior predictive checks: whether corpora simulated from a fit look like the real one."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from inference.programs import stories
from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.posterior import clusters
from ppl_models.posterior.coherence import npmi
from ppl_models.posterior.posterior import Posterior, largest
from ppl_models.posterior.shares import COHERENCE_WORDS
from ppl_models.problem import Generative, Problem, require_generative

Statistic = Callable[[Corpus], float]

_WHAT_IS_SIMULATED = "A simulated corpus has words, tags and metadata, but no texts."


def check(
    model: Generative, posterior: Posterior, replicates: int, seed: int, statistics: object = None
) -> pd.DataFrame:
    """Tabulate the corpus's statistics and their simulated range. See `Fit.predictive_check`."""
    corpus = posterior.require_corpus("predictive_check")
    require_generative(model)
    replicates = arguments.whole_number("replicates", replicates, least=2)
    rng = np.random.default_rng(arguments.whole_number("seed", seed, least=0))

    own = _checked_statistics(statistics)
    with_tags = "topic_tag" in posterior.means and len(corpus.tag_tokens.id) > 0
    top_words = _top_words(posterior)

    def measure(documents: Corpus) -> dict[str, float]:
        coherences = npmi(documents.counts, top_words.to_numpy()) if len(top_words) else np.zeros(0)
        values = _statistics(documents, with_tags)
        values.update(zip(top_words.index, coherences, strict=True))
        for name, function in own.items():
            if name in values:
                raise InputError(f"there is already a statistic {name!r}; give yours another name")
            values[name] = _value_of(name, function, documents)
        return values

    # The real corpus comes first, so that a faulty statistic fails before anything is simulated.
    observed = pd.Series(measure(corpus))
    corpora = _simulate_corpora(Problem(model, corpus), _draws_or_means(posterior), replicates, rng)
    simulated = pd.DataFrame(map(measure, corpora))
    columns = {
        "observed": observed,
        "low": simulated.quantile(0.025),
        "high": simulated.quantile(0.975),
        "p_value": ((simulated > observed) + 0.5 * (simulated == observed)).mean(),
    }
    return pd.DataFrame(columns).rename_axis("statistic")


def _checked_statistics(statistics: object) -> Mapping[str, Statistic]:
    if statistics is None:
        return {}
    if not isinstance(statistics, Mapping) or not all(map(callable, statistics.values())):
        raise InputError(
            "statistics must map names to functions of a corpus, such as "
            '{"largest count": lambda corpus: corpus.counts.max()}'
        )
    return statistics


def _value_of(name: str, function: Statistic, corpus: Corpus) -> float:
    """The value of a user's statistic. It must be finite, or it would distort the table."""
    try:
        value = np.asarray(function(corpus))
    except Exception as error:
        error.add_note(f"This came from the statistic {name!r}. {_WHAT_IS_SIMULATED}")
        raise
    if value.size != 1 or value.dtype.kind not in "biuf" or not np.isfinite(value).all():
        raise InputError(
            f"the statistic {name!r} must give one number for every corpus, real or simulated, but "
            f"it gave {value!r:.60}. {_WHAT_IS_SIMULATED}"
        )
    return float(value.item())


def _top_words(posterior: Posterior) -> pd.DataFrame:
    """The numbers of each topic's likeliest words, under the name of that topic's statistic."""
    if posterior.word_variable is None or posterior.word_table().shape[1] < 2:
        return pd.DataFrame()
    table = posterior.word_table()
    axis = str(table.dims[0])
    noun = "cluster" if clusters.are_found(posterior) else axis
    names = [f"coherence of {noun} {name}" for name in table.get_index(axis)]
    top_words = pd.DataFrame(largest(table.values, COHERENCE_WORDS), names)
    return top_words[~clusters.are_empty(posterior)]


def _draws_or_means(posterior: Posterior) -> xr.Dataset:
    """The stored draws if every variable has them, or else each chain's means as its only draw."""
    variables = set(posterior.means) - {"tag_noise"}
    if variables <= set(posterior.draws):
        return posterior.draws
    return posterior.means.expand_dims("draw", 1)


def _simulate_corpora(
    problem: Problem, draws: xr.Dataset, replicates: int, rng: np.random.Generator
) -> Iterator[Corpus]:
    """Simulate corpora with the real one's sizes, each from the parameters of a random draw."""
    story = problem.model.program(problem.corpus)
    parameter_names = list(stories.parameters(story))
    arrays = {str(name): variable.values for name, variable in draws.items()}
    simulate = None
    for _ in range(replicates):
        chain = rng.integers(draws.sizes["chain"])
        draw = rng.integers(draws.sizes["draw"])
        sites = problem.sites({name: array[chain, draw] for name, array in arrays.items()})
        parameters = {name: sites[name] for name in parameter_names}
        if simulate is None:  # It is compiled once, for the shapes of the first parameters.
            simulate = stories.simulator(story, parameters)
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        yield problem.simulated_corpus(simulate(key, parameters))


def _statistics(corpus: Corpus, with_tags: bool) -> dict[str, float]:
    """The statistics that are compared, by the names that the table shows."""
    counts = corpus.counts
    n_tokens = corpus.lengths.sum()
    word_counts = np.bincount(counts.indices, weights=counts.data, minlength=len(corpus.vocabulary))
    statistics = {
        "share of words that repeat within their document": 1 - counts.nnz / n_tokens,
        "share of the commonest word": word_counts.max() / n_tokens,
        "distinct words": np.count_nonzero(word_counts),
    }
    if with_tags:
        doc_ids, tag_ids = corpus.tag_tokens
        n_uses = len(tag_ids)
        # Each pair of a document and a tag is coded as one number, to count the distinct pairs.
        n_pairs = len(np.unique(doc_ids.astype(np.int64) * len(corpus.tag_vocabulary) + tag_ids))
        statistics["share of tags that repeat within their document"] = 1 - n_pairs / n_uses
        statistics["share of the commonest tag"] = np.bincount(tag_ids).max() / n_uses
    return statistics
