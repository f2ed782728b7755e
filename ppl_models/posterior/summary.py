"""A fit in a few lines, and in a short table."""

import numpy as np
import pandas as pd

from inference.diagnostics.convergence import MIN_DRAWS, Finding, convergence, is_still
from ppl_models import limits
from ppl_models.errors import Argument, Message
from ppl_models.posterior import noise
from ppl_models.posterior.posterior import Posterior, Settings

Judgment = Settings

CELLS = 100  # entries judged for each variable: the largest, which are the ones that people read
METHOD_NAMES = {"gibbs": "collapsed Gibbs", "em": "EM", "nuts": "NUTS", "svi": "SVI"}


def judged_draws(posterior: Posterior) -> dict[str, np.ndarray]:
    """The (chain, draw, cell) draws by which an MCMC fit is judged."""
    if "lp" not in posterior.stats:
        return {}
    result = {}
    for name, variable in posterior.draws.items():
        cells = variable.values.reshape(*variable.shape[:2], -1)
        means = posterior.means[name].values.reshape(len(cells), -1).mean(0)
        means[means >= 1 - 1e-9] = 0  # certainties, such as a known label, say nothing
        cells = cells[..., _largest(means)]
        result[str(name)] = cells[..., ~is_still(cells, (0, 1))]
    # Equal states differ by rounding with each chain's topic order, which ranks would magnify.
    return result | {"log_joint": posterior.stats["lp"].values[..., None].round(6)}


def judgment(posterior: Posterior) -> Judgment:
    """R-hat and ESS by variable, and a sentence for each `Finding`, as a saved fit keeps them."""
    if posterior.judgment is not None:
        return posterior.judgment
    found: Judgment = {"r_hat": {}, "ess": {}, "findings": {}}
    if not (judged := judged_draws(posterior)):
        return found
    for name, cells in judged.items():
        if cells.shape[1] >= MIN_DRAWS:
            alone = convergence({name: cells})
            found["r_hat"][name], found["ess"][name] = alone.rhat[name], np.floor(alone.ess[name])
    diverging = posterior.stats["diverging"].values if "diverging" in posterior.stats else None
    if len({cells.shape[1] for cells in judged.values()}) == 1:
        findings = convergence(judged, diverging=diverging).findings
    else:  # fewer draws understate the effective size, but still show chains that differ
        findings = convergence({"log_joint": judged.pop("log_joint")}, diverging=diverging).findings
        if differ := convergence(judged).findings.get(Finding.CHAINS_DIFFER):
            findings[Finding.CHAINS_DIFFER] = differ
    return found | {"findings": {finding.name: text for finding, text in findings.items()}}


def _largest(values: np.ndarray) -> np.ndarray:
    return (
        np.argpartition(-values, CELLS)[:CELLS] if len(values) > CELLS else np.arange(len(values))
    )


def _counted(size: int, axis: object) -> str:
    return f"{size:,} {str(axis).removesuffix('s')}{'' if size == 1 else 's'}"


def table(posterior: Posterior, judged: Judgment) -> pd.DataFrame:
    """What `Fit.summary` returns."""
    rows = {}
    for name, mean in posterior.means.items():
        if name != "tag_noise":
            shape = " x ".join(_counted(mean.sizes[dim], dim) for dim in mean.dims[1:])
            rows[name] = {"shape": shape, "mean": float(mean.mean()) if mean.ndim == 1 else np.nan}
    if "lp" in posterior.stats and posterior.stats["lp"].size:
        rows["log_joint"] = {"shape": "", "mean": float(posterior.stats["lp"].mean())}
    elif posterior.history.size:
        rows[posterior.history.name] = {
            "shape": "",
            "mean": float(posterior.history[..., -1].mean()),
        }
    for name, r_hat in judged["r_hat"].items():
        rows[name] |= {"r_hat": r_hat, "ess": judged["ess"][name]}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("variable")


def text(model: str, posterior: Posterior) -> str:
    """What `repr(fit)` returns."""
    settings, steps = posterior.settings, posterior.history.sizes["step"]
    name = METHOD_NAMES[posterior.method]
    if posterior.method == "em":
        exact = settings.get("exact", "topic_word" not in posterior.means)  # older fits lack it
        name = name if exact else "variational EM, an approximation"
        run = f"{steps - 1:,} iterations, objective {float(posterior.history[-1]):,.1f}"
    elif posterior.method == "svi":
        name, run = f"{name}, an approximation", f"{steps:,} steps, {settings['draws']:,} draws"
    else:
        run = "{chains} x {draws:,} draws after {warmup:,} of warmup".format(**settings)
        run += ", from merged topics" * (settings.get("start") == "merged")
    axes = "doc", "word", "tag", "label", *posterior.permutable
    sizes = ", ".join(_counted(n, dim) for dim, n in posterior.means.sizes.items() if dim in axes)
    lines = [f"{model} fitted by {name}", sizes, f"{run}; stopped: {posterior.stop_reason}"]
    return "\n  ".join([*lines, *notes(posterior)])


def notes(posterior: Posterior) -> list[str]:
    """What a reader of these results should know."""
    settings, stride = posterior.settings, posterior.settings.get("stride", 1)
    if settings.get("draws", 0) < settings.get("draws_asked", 0):
        loss, cure = f"the means rest on only {settings['draws']:,} draws", "to get more"
    elif stride != 1 and settings.get("keep") != [] and posterior.judgment is None:
        stored = f"one draw in {stride} is" if stride else "no draws are"
        loss = f"{stored} stored; means still use every draw"
        cure = "or, in Python, name the variables needed in keep="
    else:
        return noise.notes(posterior)
    option, size = Argument("max_memory"), limits.size_text(settings["max_memory"])
    note = Message("To stay within ", option, f" ({size}), {loss}. Raise ", option, f" {cure}.")
    return [note, *noise.notes(posterior)]
