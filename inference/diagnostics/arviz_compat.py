"""One interface to ArviZ 0.23 and ArviZ 1.x. No other module depends on which is installed."""

import functools
import importlib
import warnings
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Literal

import numpy as np
import xarray as xr


@functools.cache
def arviz() -> ModuleType:
    """Import ArviZ on first use, because it is slow to load.

    The warning with which ArviZ 0.23 announces its successor is silenced.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return importlib.import_module("arviz")


def to_arviz(groups: Mapping[str, xr.Dataset]) -> object:
    """Put groups in ArviZ's container, which is `InferenceData` before 1.0 and `DataTree` since."""
    if arviz().__version__.startswith("0."):
        stats = groups.get("sample_stats")
        if stats is not None and "diverging" not in stats:  # Its `plot_parallel` needs this.
            stats = stats.assign(diverging=xr.zeros_like(stats["lp"], bool))
            groups = {**groups, "sample_stats": stats}
        return arviz().InferenceData(**groups)
    if any("label" in group.dims for group in groups.values()):
        _let_summary_take_a_label_axis()
        _let_plot_parallel_take_a_label_axis()
    return xr.DataTree.from_dict(dict(groups))


@functools.cache
def _let_summary_take_a_label_axis() -> None:
    """Patch ArviZ 1.x's `summary` so that it accepts data with an axis named "label".

    `summary` stacks its rows along a new axis of that name, and fails if the data already have one.
    Users' code reads our axis as "label", so it is ArviZ's temporary axis that gets another name.
    The tables that `summary` returns do not change.
    """
    namespace = vars(importlib.import_module("arviz_stats.summary"))
    if stack_rows := namespace.get("dataset_to_dataframe"):
        namespace["dataset_to_dataframe"] = functools.partial(stack_rows, new_dim="__row__")


@functools.cache
def _let_plot_parallel_take_a_label_axis() -> None:
    """Patch ArviZ 1.x's `plot_parallel`, which has the same fault. It needs its own axis's name."""
    namespace = vars(importlib.import_module("arviz_plots.plots.parallel_plot"))
    if stack_variables := namespace.get("dataset_to_dataarray"):

        def stack_renamed(data: xr.Dataset, **options: object) -> xr.DataArray:
            renamed = data.rename(label="__label__") if "label" in data.dims else data
            return stack_variables(renamed, **options)

        namespace["dataset_to_dataarray"] = stack_renamed


def without_label_axis(data: xr.Dataset) -> xr.Dataset:
    """Rename the axis "label" to "category" for a file, and keep "label" as a coordinate.

    ArviZ may open the file without this package, and so without the patch to its `summary`.
    """
    if "label" not in data.dims:
        return data
    return data.rename(label="category").assign_coords(label=("category", data["label"].values))


def with_label_axis(data: xr.Dataset) -> xr.Dataset:
    """Restore the axis "label" in data that `without_label_axis` prepared for a file."""
    if "category" in data.dims and "label" in data.coords and "label" not in data.dims:
        return data.drop_vars("label").rename(category="label")
    return data


def group_of(data: Any, name: str) -> xr.Dataset | None:
    """The named group of an `InferenceData` or a `DataTree`, or None if it is absent.

    A bare `Dataset` is taken to be the posterior group.
    """
    if isinstance(data, xr.Dataset):
        return data if name == "posterior" else None
    if isinstance(data, xr.DataTree):
        if name in data.children:
            return data.children[name].to_dataset()
        return data.to_dataset() if data.name == name else None
    # The class is recognized by its name, because ArviZ 1.x no longer has it.
    if any(kind.__name__ == "InferenceData" for kind in type(data).__mro__):
        return data[name] if name in data.groups() else None
    raise TypeError(f"Expected InferenceData, a DataTree or a Dataset, not {type(data).__name__}.")


def posterior_of(data: object) -> xr.Dataset:
    """The posterior draws in an `InferenceData`, a `DataTree` or a `Dataset`."""
    posterior = group_of(data, "posterior")
    if posterior is None:
        raise ValueError("The ArviZ data have no posterior group.")
    return posterior


def rhat(draws: np.ndarray) -> np.ndarray:
    """Rank-normalized split R-hat of each cell of a (chain, draw, cell) array."""
    return _per_cell("rhat", draws, "rank")


def ess(draws: np.ndarray, method: Literal["bulk", "tail", "mean"] = "bulk") -> np.ndarray:
    """Effective sample size of each cell of a (chain, draw, cell) array."""
    if method == "tail":
        # The quantiles are given because the two versions have different defaults.
        return _per_cell("ess", draws, method, prob=(0.05, 0.95))
    return _per_cell("ess", draws, method)


def mcse(draws: np.ndarray, method: Literal["mean", "sd"] = "mean") -> np.ndarray:
    """Monte Carlo standard error of each cell of a (chain, draw, cell) array."""
    return _per_cell("mcse", draws, method)


def _per_cell(function: str, draws: np.ndarray, method: str, **options: object) -> np.ndarray:
    """Apply the ArviZ diagnostic of this name to each cell of a (chain, draw, cell) array."""
    if draws.shape[-1] == 0:
        return np.empty(0)
    cells = np.ascontiguousarray(np.moveaxis(draws, -1, 0), float)
    dataset = xr.Dataset({"x": (("cell", "chain", "draw"), cells)})
    diagnostic = getattr(arviz(), function)
    with np.errstate(invalid="ignore", divide="ignore"):  # Constant cells give NaN.
        return np.asarray(diagnostic(dataset, method=method, **options)["x"])
