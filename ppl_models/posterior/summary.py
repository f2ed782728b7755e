"""A fit in a few lines, and in a short table."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from inference.diagnostics.convergence import MIN_DRAWS, convergence, is_still

if TYPE_CHECKING:
    from ppl_models.results.fit import Fit

CELLS = 100  # entries judged for each variable: the largest, which are the ones that people read
METHOD_NAMES = {"gibbs": "collapsed Gibbs", "em": "EM", "nuts": "NUTS", "svi": "SVI"}


def judged_draws(fit: "Fit") -> dict[str, np.ndarray]:
    """The (chain, draw, cell) draws by which an MCMC fit is judged."""
    if "lp" not in fit._stats:
        return {}
    result = {}
    for name, variable in fit._draws.items():
        cells = variable.values.reshape(*variable.shape[:2], -1)
        means = fit._means[name].values.reshape(len(cells), -1).mean(0)
        means[means >= 1 - 1e-9] = 0  # certainties, such as a known label, say nothing
        cells = cells[..., _largest(means)]
        result[str(name)] = cells[..., ~is_still(cells, (0, 1))]
    # Equal states differ by rounding with each chain's topic order, which ranks would magnify.
    return result | {"log_joint": fit._stats["lp"].values[..., None].round(6)}


def _largest(values: np.ndarray) -> np.ndarray:
    return (
        np.argpartition(-values, CELLS)[:CELLS] if len(values) > CELLS else np.arange(len(values))
    )


def _counted(size: int, axis: object) -> str:
    return f"{size:,} {str(axis).removesuffix('s')}{'' if size == 1 else 's'}"


def table(fit: "Fit") -> pd.DataFrame:
    """What `Fit.summary` returns."""
    rows = {}
    for name, mean in fit._means.items():
        if name != "tag_noise":
            shape = " x ".join(_counted(mean.sizes[dim], dim) for dim in mean.dims[1:])
            rows[name] = {"shape": shape, "mean": float(mean.mean()) if mean.ndim == 1 else np.nan}
    if "lp" in fit._stats and fit._stats["lp"].size:
        rows["log_joint"] = {"shape": "", "mean": float(fit._stats["lp"].mean())}
    else:
        rows[fit.history.name] = {"shape": "", "mean": float(fit.history[..., -1].mean())}
    for name, cells in judged_draws(fit).items():
        if cells.shape[1] >= MIN_DRAWS:
            judged = convergence({name: cells})
            rows[name] |= {"r_hat": judged.rhat[name], "ess": np.floor(judged.ess[name])}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("variable")


def text(fit: "Fit") -> str:
    """What `repr(fit)` returns."""
    settings, steps = fit.settings, fit.history.sizes["step"]
    name = METHOD_NAMES[fit.method]
    if fit.method == "em":
        variational = "topic_word" in fit._means
        name = "variational EM, an approximation" if variational else name
        run = f"{steps - 1:,} iterations, objective {float(fit.history[-1]):,.1f}"
    elif fit.method == "svi":
        name, run = f"{name}, an approximation", f"{steps:,} steps, {settings['draws']:,} draws"
    else:
        run = "{chains} x {draws:,} draws after {warmup:,} of warmup".format(**settings)
    sizes = ", ".join(_counted(n, dim) for dim, n in fit._means.sizes.items() if dim in AXES)
    lines = [f"{describe(fit.model)} fitted by {name}", sizes, f"{run}; stopped: {fit.stop_reason}"]
    return "\n  ".join([*lines, *fit.notes])


AXES = ("doc", "word", "tag", "label", "subtopic", "topic")


def describe(model: object) -> str:
    """A model's repr, with long vectors of priors cut short."""

    def short(value: object) -> str:
        if isinstance(value, tuple) and len(value) > 6:
            return f"({len(value):,} values)"
        return f"{value:.4g}" if isinstance(value, float) else repr(value)

    fields = ", ".join(
        f"{k}={short(v)}" for k, v in vars(model).items() if v is not None and v is not False
    )
    return f"{type(model).__name__}({fields})"
