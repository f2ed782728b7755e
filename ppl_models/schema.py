"""The names and axes of the models' variables. An array named `a_b` holds P(b | a)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from inference.programs.stories import Site

Arrays = dict[str, np.ndarray]
Dims = Mapping[str, tuple[str, ...]]

DIMS: Dims = {
    "label_weight": ("label",),
    "label_word": ("label", "word"),
    "doc_label": ("doc", "label"),
    "label_subtopic": ("label", "subtopic"),
    "subtopic_word": ("subtopic", "word"),
    "doc_topic": ("doc", "topic"),
    "topic_word": ("topic", "word"),
    "topic_tag": ("topic", "tag"),
    "doc_word": ("doc", "word"),
    "doc_tag": ("doc", "tag"),
    "relevance": (),
    "topic_relevance": ("topic",),
    "noise_tag": ("tag",),
    "tag_noise": ("tag_token",),
    "z": ("word_token",),
    "y": ("tag_token",),
    "r": ("tag_token",),
}

# Too large to keep, so made on request: doc_topic @ the other.
PRODUCTS = {"doc_word": "topic_word", "doc_tag": "topic_tag"}

# Axes whose order means nothing, and the variable by which chains are matched along them.
UNORDERED = {"topic": "topic_word", "subtopic": "subtopic_word"}


def labeled(
    arrays: Mapping[str, Any],
    coords: Mapping[str, Any],
    leading: tuple[str, ...] = (),
    dims: Dims = DIMS,
) -> xr.Dataset:
    """Arrays as a Dataset. Axes of variables that `dims` does not describe are numbered."""
    variables = {}
    for name, value in arrays.items():
        array = np.asarray(value)
        own = array.ndim - len(leading)
        known = name in dims and len(dims[name]) == own
        axes = dims[name] if known else tuple(f"{name}_dim_{i}" for i in range(own))
        variables[name] = ((*leading, *axes), array)
    data = xr.Dataset(variables)
    numbered = {dim: np.arange(data.sizes[dim]) for dim in leading if dim in data.dims}
    return data.assign_coords(numbered | {d: c for d, c in coords.items() if d in data.dims})


def site_axes(name: str, site: Site, sizes: Mapping[str, int]) -> tuple[str, ...]:
    """Axes for a site: its plates ("topics" is the axis "topic"), then the ending of its name."""
    plates = [p.removesuffix("s") if p.removesuffix("s") in sizes else p for p in site.plates]
    usual = DIMS.get(name, tuple(name.split("_")))
    axes = []
    for i, size in enumerate(site.shape):
        from_end = len(site.shape) - i
        guess = usual[-from_end] if from_end <= len(usual) else ""
        fallback = guess if sizes.get(guess) == size else f"{name}_dim_{i}"
        axes.append(plates[i] if i < len(plates) else fallback)
    return tuple(axes)


def unordered_axis(data: xr.Dataset | xr.DataArray) -> str | None:
    """The topic or subtopic axis, if there is one."""
    return next((axis for axis in UNORDERED if axis in data.dims), None)


def product(draws: xr.Dataset, name: str) -> xr.DataArray:
    """`doc_word` or `doc_tag` for each draw."""
    doc_topic, other = draws["doc_topic"], draws[PRODUCTS[name]]
    last = name.removeprefix("doc_")
    axes = [["doc", "topic"], ["topic", last]]
    return xr.apply_ufunc(
        np.matmul, doc_topic, other, input_core_dims=axes, output_core_dims=[["doc", last]]
    ).rename(name)
