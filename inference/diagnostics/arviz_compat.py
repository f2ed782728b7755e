"""The one place that knows ArviZ 0.23 from ArviZ 1.x."""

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
    """The ArviZ module. It is slow to import, and 0.23 announces its successor when it loads."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return importlib.import_module("arviz")


def to_arviz(groups: Mapping[str, xr.Dataset]) -> object:
    """The installed ArviZ's container: `InferenceData` before 1.0, and `DataTree` since."""
    if arviz().__version__.startswith("0."):
        return arviz().InferenceData(**groups)
    if any("label" in group.dims for group in groups.values()):
        _let_summary_take_a_label_axis()
    return xr.DataTree.from_dict(dict(groups))


@functools.cache
def _let_summary_take_a_label_axis() -> None:
    """ArviZ 1.x's `summary` stacks its rows along "label", and fails if the data have that axis.

    Programs read ours by that name, so its rows get another. No table changes.
    """
    module = vars(importlib.import_module("arviz_stats.summary"))
    if stack := module.get("dataset_to_dataframe"):
        module["dataset_to_dataframe"] = functools.partial(stack, new_dim="__row__")


def without_label_axis(data: xr.Dataset) -> xr.Dataset:
    """For a file, which ArviZ may open without this package: "label" is only a coordinate."""
    if "label" not in data.dims:
        return data
    return data.rename(label="category").assign_coords(label=("category", data["label"].values))


def with_label_axis(data: xr.Dataset) -> xr.Dataset:
    """The reverse."""
    if "category" in data.dims and "label" in data.coords and "label" not in data.dims:
        return data.drop_vars("label").rename(category="label")
    return data


def group_of(data: Any, name: str) -> xr.Dataset | None:
    """A group of either container, or None if it is absent. A bare Dataset is a posterior."""
    if isinstance(data, xr.Dataset):
        return data if name == "posterior" else None
    if isinstance(data, xr.DataTree):
        if name in data.children:
            return data.children[name].to_dataset()
        return data.to_dataset() if data.name == name else None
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
    # The versions have different default tails.
    return _per_cell("ess", draws, method, **({"prob": (0.05, 0.95)} if method == "tail" else {}))


def mcse(draws: np.ndarray, method: Literal["mean", "sd"] = "mean") -> np.ndarray:
    """Monte Carlo standard error of each cell of a (chain, draw, cell) array."""
    return _per_cell("mcse", draws, method)


def _per_cell(function: str, draws: np.ndarray, method: str, **options: object) -> np.ndarray:
    if draws.shape[-1] == 0:
        return np.empty(0)
    cells = np.ascontiguousarray(np.moveaxis(draws, -1, 0), float)
    dataset = xr.Dataset({"x": (("cell", "chain", "draw"), cells)})
    with np.errstate(invalid="ignore", divide="ignore"):  # constant cells give NaN
        return np.asarray(getattr(arviz(), function)(dataset, method=method, **options)["x"])
