"""Whether to believe a fit: convergence in plain words, and which topics recur."""

import dataclasses
import textwrap

import numpy as np
import pandas as pd

from inference.diagnostics.convergence import MIN_DRAWS, Finding, convergence
from ppl_models import markup
from ppl_models.errors import InputError
from ppl_models.posterior import summary
from ppl_models.posterior.posterior import Posterior, ranked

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
        return markup.fragment([markup.table(self.table), ("list", self.advice)])


def diagnose(posterior: Posterior) -> Diagnosis:
    """What `Fit.diagnose` does."""
    problems = (
        _of_chains(posterior) if posterior.method in ("gibbs", "nuts") else _of_optimizer(posterior)
    )
    fine = {
        "em": "EM reached a local maximum. It gives no uncertainty, and restarts may climb higher.",
        "svi": "The ELBO has levelled off. SVI is an approximation, and understates uncertainty.",
    }.get(posterior.method, "The chains agree with each other, and have enough effective draws.")
    if "lp" in posterior.stats and posterior.draws.sizes.get("draw", 0) < MIN_DRAWS:
        fine = "The log joint has converged. Too few draws are stored to judge the variables."
    advice = (problems or [fine]) + summary.notes(posterior)
    return Diagnosis(not problems, advice, summary.table(posterior))


def _of_optimizer(posterior: Posterior) -> list[str]:
    if posterior.stop_reason == "interrupted":
        return ["The fit was interrupted before it had converged."]
    if posterior.stop_reason == "max_iter":
        return ["EM stopped at max_iter, before it had converged. Raise max_iter."]
    if posterior.method == "svi" and _still_rising(
        posterior.history.values[None, posterior.history.size // 4 * 3 :]
    ):
        return ["The ELBO was still rising at the end. Raise steps."]
    return []


def _still_rising(traces: np.ndarray) -> bool:
    """Whether every trace's second half is above its first by more than its own scatter."""
    if traces.shape[1] < 10:
        return False
    first, second = np.array_split(traces, 2, axis=1)
    return bool((second.mean(1) - first.mean(1) > second.std(1)).all())


def _of_chains(posterior: Posterior) -> list[str]:
    judged, stats = summary.judged_draws(posterior), posterior.stats
    diverging = stats["diverging"].values if "diverging" in stats else None
    if posterior.settings.get("stride", 1) == 1:
        problems = convergence(judged, diverging=diverging).problems
    else:  # thinned draws understate the effective size, but still show chains that differ
        problems = convergence({"log_joint": judged.pop("log_joint")}, diverging=diverging).problems
        if judged and (differ := convergence(judged).findings.get(Finding.CHAINS_DIFFER)):
            problems.append(differ)
    if problems and _still_rising(stats["lp"].values):
        problems.insert(0, "The log joint was still rising after warmup. Raise warmup.")
    if posterior.axis and posterior.means.sizes["chain"] > 1:
        table = stability(posterior)
        shared = int((table["chains"] == posterior.means.sizes["chain"]).sum())
        if shared < len(table):
            problems.append(
                f"{shared} of the {len(table)} {table.index.name}s recur in every chain. That is "
                "usual on real text, whose posterior has many modes: rely on those that recur (see "
                "topic_stability), and on predictions, which average over the chains."
            )
    return problems


def stability(posterior: Posterior) -> pd.DataFrame:
    """What `Fit.topic_stability` does."""
    axis = posterior.axis
    if axis is None or posterior.means.sizes["chain"] < 2:
        raise InputError("topic_stability needs topics or subtopics, fitted by two or more chains")
    tables = posterior.means[posterior.permutable[axis].match_by].values
    others = np.delete(np.arange(len(tables)), posterior.best_chain)
    overlap = np.array([np.minimum(tables[c], tables[posterior.best_chain]).sum(1) for c in others])
    columns = {
        "chains": 1 + (overlap >= RECURS).sum(0),
        "overlap": overlap.mean(0),
        "top_words": ranked(posterior.word_table(), 5).agg(" ".join, axis=1).to_numpy(),
    }
    return pd.DataFrame(columns, posterior.means.get_index(axis))
