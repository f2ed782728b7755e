"""Whether corpora simulated from a fit look like the one that it was fitted to."""

import numpy as np
import pandas as pd

from inference.programs import stories
from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.posterior.posterior import Posterior
from ppl_models.problem import Generative, Problem, require_generative


def _statistics(corpus: Corpus, tagged: bool) -> dict[str, float]:
    counts, total = corpus.counts, corpus.lengths.sum()
    by_word = np.bincount(counts.indices, counts.data, len(corpus.vocabulary))
    found = {
        "share of words that repeat within their document": 1 - counts.nnz / total,
        "share of the commonest word": by_word.max() / total,
        "distinct words": np.count_nonzero(by_word),
    }
    if tagged:
        doc, tag = corpus.tag_tokens
        pairs = np.unique(doc.astype(np.int64) * len(corpus.tag_vocabulary) + tag)
        found["share of tags that repeat within their document"] = 1 - len(pairs) / len(tag)
        found["share of the commonest tag"] = np.bincount(tag).max() / len(tag)
    return found


def check(model: Generative, posterior: Posterior, replicates: int, seed: int) -> pd.DataFrame:
    """What `Fit.predictive_check` does."""
    corpus = posterior.require_corpus("predictive_check")
    require_generative(model)
    replicates = arguments.whole_number("replicates", replicates, least=2)
    rng = np.random.default_rng(arguments.whole_number("seed", seed, least=0))
    problem, story = Problem(model, corpus), model.program(corpus)
    needed = list(stories.parameters(story))
    tagged = "topic_tag" in posterior.means and len(corpus.tag_tokens.id) > 0
    stored = set(posterior.draws) >= set(posterior.means) - {"tag_noise"}
    source = posterior.draws if stored else posterior.means.expand_dims("draw", 1)
    arrays, rows, generate = {str(n): x.values for n, x in source.items()}, [], None
    for _ in range(replicates):
        at = rng.integers(source.sizes["chain"]), rng.integers(source.sizes["draw"])
        sites = problem.sites({name: array[at] for name, array in arrays.items()})
        fixed = {name: sites[name] for name in needed}
        generate = generate or stories.simulator(story, fixed)
        values = generate(rng.integers(2**32, size=2, dtype=np.uint32), fixed)
        rows.append(_statistics(problem.filled(values), tagged))
    observed, replicated = pd.Series(_statistics(corpus, tagged)), pd.DataFrame(rows)
    columns = {
        "observed": observed,
        "low": replicated.quantile(0.025),
        "high": replicated.quantile(0.975),
        "p_value": ((replicated > observed) + 0.5 * (replicated == observed)).mean(),
    }
    return pd.DataFrame(columns).rename_axis("statistic")
