"""Whether to believe a fit: convergence in plain words, recurring topics, predictive checks."""

import dataclasses
import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from inference.diagnostics.convergence import MIN_DRAWS, convergence
from inference.programs import stories
from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.display import pages
from ppl_models.errors import InputError
from ppl_models.models import simulation
from ppl_models.posterior import summary
from ppl_models.schema import UNORDERED, unordered_axis

if TYPE_CHECKING:
    from ppl_models.results.fit import Fit

RECURS = 0.5  # the overlap from which two chains are said to have found the same topic


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What `Fit.diagnose` returns: whether all is `ok`, `advice` in words, and a `table`."""

    ok: bool
    advice: list[str]
    table: pd.DataFrame

    def __repr__(self) -> str:
        sentences = (
            textwrap.fill(s, 96, initial_indent="- ", subsequent_indent="  ") for s in self.advice
        )
        return "\n".join([self.table.round(3).to_string(na_rep=""), "", *sentences])

    def _repr_html_(self) -> str:
        return pages.of_diagnosis(self)


def diagnose(fit: "Fit") -> Diagnosis:
    """What `Fit.diagnose` does."""
    problems = _of_chains(fit) if fit.method in ("gibbs", "nuts") else _of_optimizer(fit)
    fine = {
        "em": "EM reached a local maximum. It gives no uncertainty, and restarts may climb higher.",
        "svi": "The ELBO has levelled off. SVI is an approximation, and understates uncertainty.",
    }.get(fit.method, "The chains agree with each other, and have enough effective draws.")
    if "lp" in fit._stats and fit._draws.sizes.get("draw", 0) < MIN_DRAWS:
        fine = "The log joint has converged. Too few draws are stored to judge the variables."
    return Diagnosis(not problems, (problems or [fine]) + fit.notes, fit.summary())


def _of_optimizer(fit: "Fit") -> list[str]:
    if fit.stop_reason == "interrupted":
        return ["The fit was interrupted before it had converged."]
    if fit.stop_reason == "max_iter":
        return ["EM stopped at max_iter, before it had converged. Raise max_iter."]
    if fit.method == "svi" and _still_rising(fit.history.values[None, fit.history.size // 4 * 3 :]):
        return ["The ELBO was still rising at the end. Raise steps."]
    return []


def _still_rising(traces: np.ndarray) -> bool:
    """Whether every trace's second half is above its first by more than its own scatter."""
    if traces.shape[1] < 10:
        return False
    first, second = np.array_split(traces, 2, axis=1)
    return bool((second.mean(1) - first.mean(1) > second.std(1)).all())


def _of_chains(fit: "Fit") -> list[str]:
    judged, stats = summary.judged_draws(fit), fit._stats
    diverging = stats["diverging"].values if "diverging" in stats else None
    if fit.settings.get("stride", 1) == 1:
        problems = convergence(judged, diverging=diverging).problems
    else:  # thinned draws understate the effective size, but still show chains that differ
        problems = convergence({"log_joint": judged.pop("log_joint")}, diverging=diverging).problems
        problems += [p for p in convergence(judged).problems if "R-hat" in p] if judged else []
    if problems and _still_rising(stats["lp"].values):
        problems.insert(0, "The log joint was still rising after warmup. Raise warmup.")
    if unordered_axis(fit._means) and fit._means.sizes["chain"] > 1:
        table = stability(fit)
        shared = int((table["chains"] == fit._means.sizes["chain"]).sum())
        if shared < len(table):
            problems.append(
                f"{shared} of the {len(table)} {table.index.name}s recur in every chain. That is "
                "usual on real text, whose posterior has many modes: rely on those that recur (see "
                "topic_stability), and on predictions, which average over the chains."
            )
    return problems


def stability(fit: "Fit") -> pd.DataFrame:
    """What `Fit.topic_stability` does."""
    axis = unordered_axis(fit._means)
    if axis is None or fit._means.sizes["chain"] < 2:
        raise InputError("topic_stability needs topics or subtopics, fitted by two or more chains")
    tables = fit._means[UNORDERED[axis]].values
    others = np.delete(np.arange(len(tables)), fit.best_chain)
    overlap = np.array([np.minimum(tables[c], tables[fit.best_chain]).sum(1) for c in others])
    columns = {
        "chains": 1 + (overlap >= RECURS).sum(0),
        "overlap": overlap.mean(0),
        "top_words": fit.top_words(5).agg(" ".join, axis=1).to_numpy(),
    }
    return pd.DataFrame(columns, fit._means.get_index(axis))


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


def predictive_check(fit: "Fit", replicates: int, seed: int) -> pd.DataFrame:
    """What `Fit.predictive_check` does."""
    corpus, model = fit._require_corpus("predictive_check"), fit.model
    simulation.require_generative(model)
    replicates = arguments.whole_number("replicates", replicates, least=2)
    rng = np.random.default_rng(arguments.whole_number("seed", seed, least=0))
    story = model.program(corpus)
    needed, tagged = (
        list(stories.parameters(story)),
        "topic_tag" in fit._means and len(corpus.tag_tokens.id) > 0,
    )
    stored = set(fit._draws) >= set(fit._means) - {"tag_noise"}
    source = fit._draws if stored else fit._means.expand_dims("draw", 1)
    arrays, rows, generate = {str(n): x.values for n, x in source.items()}, [], None
    for _ in range(replicates):
        at = rng.integers(source.sizes["chain"]), rng.integers(source.sizes["draw"])
        sites = model._sites({name: array[at] for name, array in arrays.items()}, corpus)
        fixed = {name: sites[name] for name in needed}
        generate = generate or stories.simulator(story, fixed)
        values = generate(rng.integers(2**32, size=2, dtype=np.uint32), fixed)
        rows.append(_statistics(simulation.filled(corpus, values), tagged))
    observed, replicated = pd.Series(_statistics(corpus, tagged)), pd.DataFrame(rows)
    columns = {
        "observed": observed,
        "low": replicated.quantile(0.025),
        "high": replicated.quantile(0.975),
        "p_value": ((replicated > observed) + 0.5 * (replicated == observed)).mean(),
    }
    return pd.DataFrame(columns).rename_axis("statistic")
