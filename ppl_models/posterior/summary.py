"""Short descriptions of a fit: its convergence statistics, summary table, `repr` and notes."""

import dataclasses
import math
from collections.abc import Hashable

import numpy as np
import pandas as pd

from inference.diagnostics.convergence import (
    MIN_DRAWS,
    Convergence,
    Finding,
    convergence,
    is_still,
    most_disputed,
)
from ppl_models import limits
from ppl_models.errors import Argument, Message
from ppl_models.posterior import clusters, noise
from ppl_models.posterior.posterior import Posterior, Settings

# The convergence statistics of a fit, in plain values that a saved file can keep as JSON. "r_hat"
# and "ess" map each variable to a number, and "findings" maps each `Finding`'s name to a sentence.
Judgment = Settings

# ArviZ judges this many of each variable's largest entries, which are those that people read, and
# up to twice as many on which the chains differ most.
MAX_JUDGED_ENTRIES = 100
METHOD_NAMES = {"gibbs": "collapsed Gibbs", "em": "EM", "nuts": "NUTS", "svi": "SVI"}


def judgment(posterior: Posterior) -> Judgment:
    """Compute the fit's `Judgment`, unless it was saved with one in place of its draws."""
    if posterior.judgment is not None:
        return posterior.judgment
    if "lp" not in posterior.stats:  # EM and SVI have no chains to judge.
        return {"r_hat": {}, "ess": {}, "findings": {}}

    draws = _draws_to_judge(posterior)
    diverging = posterior.stats["diverging"].values if "diverging" in posterior.stats else None
    sizes = [math.prod(variable.shape[2:]) for variable in posterior.draws.values()]
    n_searched = sum(size for size in sizes if size > MAX_JUDGED_ENTRIES)
    if len({entries.shape[1] for entries in draws.values()}) == 1:
        result = convergence(draws, diverging=diverging, n_searched=n_searched)
    else:
        result = _convergence_of_thinned(draws, diverging, n_searched)
    findings = dict(result.findings)
    frozen = [name for name, entries in draws.items() if is_still(entries, 1).any()]
    if Finding.FROZEN in findings and frozen == ["doc_label"] and clusters.are_found(posterior):
        # That is how chains of clusters differ, and no setting of the priors mends it.
        findings[Finding.FROZEN] = (
            "Some documents never leave their cluster in one chain, but do in another. So one "
            "chain's probabilities of the clusters are too sure."
        )
    judged = [name for name, entries in draws.items() if entries.shape[1] >= MIN_DRAWS]
    return {
        "r_hat": {name: result.rhat[name] for name in judged},
        "ess": {name: np.floor(result.ess[name]) for name in judged},
        "findings": {finding.name: sentence for finding, sentence in findings.items()},
    }


def _draws_to_judge(posterior: Posterior) -> dict[str, np.ndarray]:
    """The draws of the log joint, and of each variable's largest and most disputed entries.

    Each array is (chain, draw, entry).
    """
    draws = {}
    for name, variable in posterior.draws.items():
        n_chains, n_draws = variable.shape[:2]
        means = posterior.means[name].values.reshape(n_chains, -1).mean(0)
        means[means >= 1 - 1e-9] = 0  # Certainties, such as a known label, say nothing of mixing.
        all_entries = variable.values.reshape(n_chains, n_draws, -1)
        chosen = _largest_entries(means)
        if n_draws >= MIN_DRAWS and len(chosen) < len(means):
            chosen = np.union1d(chosen, most_disputed(all_entries, MAX_JUDGED_ENTRIES))
        entries = all_entries[..., chosen]
        draws[str(name)] = entries[..., ~is_still(entries, (0, 1))]
    # The log joint of one state differs by rounding with each chain's order of topics. R-hat works
    # on ranks, which would magnify those differences.
    draws["log_joint"] = posterior.stats["lp"].values[..., None].round(6)
    return draws


def _largest_entries(values: np.ndarray) -> np.ndarray:
    """The positions of the `MAX_JUDGED_ENTRIES` largest values, in no particular order."""
    if len(values) <= MAX_JUDGED_ENTRIES:
        return np.arange(len(values))
    return np.argpartition(-values, MAX_JUDGED_ENTRIES)[:MAX_JUDGED_ENTRIES]


def _convergence_of_thinned(
    draws: dict[str, np.ndarray], diverging: np.ndarray | None, n_searched: int
) -> Convergence:
    """Judge a fit that stores only some draws of its variables, but all of the log joint.

    Those few would understate the effective sample size, but they still show whether chains differ.
    """
    of_log_joint = convergence({"log_joint": draws["log_joint"]}, diverging=diverging)
    variables = {name: entries for name, entries in draws.items() if name != "log_joint"}
    of_variables = convergence(variables, n_searched=n_searched)
    findings = dict(of_log_joint.findings)
    if chains_differ := of_variables.findings.get(Finding.CHAINS_DIFFER):
        findings[Finding.CHAINS_DIFFER] = chains_differ
    return dataclasses.replace(
        of_log_joint,
        rhat=of_variables.rhat | of_log_joint.rhat,
        ess=of_variables.ess | of_log_joint.ess,
        findings=findings,
    )


def table(posterior: Posterior, judged: Judgment) -> pd.DataFrame:
    """A row for each variable and one for the log joint or objective. See `Fit.summary`."""
    rows = {}
    for name, means in posterior.means.items():
        if name == "tag_noise":  # It is internal, and shown by `noise_probability`.
            continue
        axes = means.dims[1:]  # The first is the chain.
        rows[name] = {
            "shape": " x ".join(_count_in_words(means.sizes[axis], axis) for axis in axes),
            "mean": np.nan if axes else float(means.mean()),
        }
    if "lp" in posterior.stats and posterior.stats["lp"].size:
        rows["log_joint"] = {"shape": "", "mean": float(posterior.stats["lp"].mean())}
    elif posterior.history.size:
        final_value = float(posterior.history[..., -1].mean())
        rows[posterior.history.name] = {"shape": "", "mean": final_value}
    for name, r_hat in judged["r_hat"].items():
        rows[name] |= {"r_hat": r_hat, "ess": judged["ess"][name]}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("variable")


def _count_in_words(size: int, axis: Hashable) -> str:
    """The size of an axis, such as "1 topic" or "2,000 words"."""
    noun = str(axis).removesuffix("s")
    return f"{size:,} {noun}" if size == 1 else f"{size:,} {noun}s"


def text(model: str, posterior: Posterior) -> str:
    """The `repr` of a fit: its model and method, its sizes, how the run went, and any notes."""
    shown_axes = ("doc", "word", "tag", "label", *posterior.permutable)
    nouns: dict[Hashable, str] = {"label": "cluster"} if clusters.are_found(posterior) else {}
    sizes = [
        _count_in_words(size, nouns.get(axis, axis))
        for axis, size in posterior.means.sizes.items()
        if axis in shown_axes
    ]
    lines = [
        f"{model} fitted by {_describe_method(posterior)}",
        ", ".join(sizes),
        f"{_describe_run(posterior)}; stopped: {posterior.stop_reason}",
        *notes(posterior),
    ]
    return "\n  ".join(lines)


def _describe_method(posterior: Posterior) -> str:
    """The name of the method of fitting, which says so if it is an approximation."""
    if posterior.method == "svi":
        return "SVI, an approximation"
    if posterior.method == "em":
        # Older fits lack this setting. Their EM was exact unless they were of a topic model.
        is_exact = posterior.settings.get("exact", "topic_word" not in posterior.means)
        if not is_exact:
            return "variational EM, an approximation"
    return METHOD_NAMES[posterior.method]


def _describe_run(posterior: Posterior) -> str:
    """How long the run was, in the terms of its method."""
    settings = posterior.settings
    steps = posterior.history.sizes["step"]
    if posterior.method == "em":  # Its history begins with the objective before any iteration.
        return f"{steps - 1:,} iterations, objective {float(posterior.history[-1]):,.1f}"
    if posterior.method == "svi":
        return f"{steps:,} steps, {settings['draws']:,} draws"
    run = "{chains} x {draws:,} draws after {warmup:,} of warmup".format(**settings)
    if settings.get("start") == "merged":
        run += ", from merged topics"
    return run


def notes(posterior: Posterior) -> list[str]:
    """The caveats that a reader of the fit's results should know."""
    return _memory_notes(posterior) + noise.notes(posterior) + clusters.notes(posterior)


def _memory_notes(posterior: Posterior) -> list[str]:
    """A note if `max_memory` limited the draws that were taken or stored, and otherwise nothing."""
    settings = posterior.settings
    stride = settings.get("stride", 1)  # One draw in so many is stored, or none if this is 0.
    left_out_on_purpose = settings.get("keep") == [] or posterior.judgment is not None
    if settings.get("draws", 0) < settings.get("draws_asked", 0):
        loss = f"the means rest on only {settings['draws']:,} draws"
        remedy = "to get more"
    elif stride != 1 and not left_out_on_purpose:
        stored = f"one draw in {stride} is" if stride else "no draws are"
        loss = f"{stored} stored; means still use every draw"
        remedy = "or, in Python, name the variables needed in keep="
    else:
        return []
    option = Argument("max_memory")
    size = limits.size_text(settings["max_memory"])
    return [Message("To stay within ", option, f" ({size}), {loss}. Raise ", option, f" {remedy}.")]
