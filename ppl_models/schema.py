"""A model's variables and axes, as data. An array named `a_b` holds P(b | a)."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from jax.typing import ArrayLike

from inference.contracts import Arrays
from ppl_models.data.corpus import Corpus

Dims = Mapping[str, tuple[str, ...]]


class Variable(NamedTuple):
    """Something that a fit reports: a parameter, or a function of some."""

    axes: tuple[str, ...]
    prior: str | None = None  # the model's field that holds its concentration
    else_prior: str | None = None  # the field to read where that one is None
    derived_from: tuple[str, ...] = ()
    derive: Callable[[Arrays, Corpus], np.ndarray] | None = None  # it keeps leading axes
    # If row c is a site of its own, `name[c]`: a mask of the entries that each row has.
    ragged: Callable[[Corpus], np.ndarray] | None = None


class Permutable(NamedTuple):
    """An axis whose order means nothing, so that chains must be matched along it."""

    match_by: str  # the variable whose rows are compared
    size: str | None = None  # the model's field that holds its length
    within: str | None = None  # a (group, axis) variable: entries are matched only in their group


@dataclasses.dataclass(frozen=True)
class Schema:
    """What alignment, saving, summaries and `check` need to know of a model.

    Attributes:
        variables: By name. The corpus brings the axes "doc", "word", "tag" and "label".
        permutable: By axis.
        products: Matrix products that are too large to keep, and so are made on request.
        reads: What the story observes of a document: its words alone, or its tags or label too.
        names: For other axes, what gives the names along them.
    """

    variables: Mapping[str, Variable]
    _: dataclasses.KW_ONLY
    permutable: Mapping[str, Permutable] = dataclasses.field(default_factory=dict)
    products: Mapping[str, tuple[str, str]] = dataclasses.field(default_factory=dict)
    reads: Literal["words", "tags", "labels"] = "words"
    names: Mapping[str, Callable[[Corpus], np.ndarray]] = dataclasses.field(default_factory=dict)

    @property
    def dims(self) -> Dims:
        """The axes of these variables, and of those with the usual names."""
        return {name: v.axes for name, v in {**USUAL.variables, **self.variables}.items()}

    @property
    def priors(self) -> dict[str, Variable]:
        """The variable that each prior governs."""
        return {v.prior: v for v in self.variables.values() if v.prior}

    def with_variables(self, **variables: Variable) -> "Schema":
        """The same, with more."""
        return dataclasses.replace(self, variables={**self.variables, **variables})


# For draws and models that bring no schema: what the zoo means by these names.
USUAL = Schema(
    {
        "label_weight": Variable(("label",)),
        "label_word": Variable(("label", "word")),
        "doc_label": Variable(("doc", "label")),
        "label_subtopic": Variable(("label", "subtopic")),
        "subtopic_word": Variable(("subtopic", "word")),
        "doc_topic": Variable(("doc", "topic")),
        "topic_word": Variable(("topic", "word")),
        "topic_tag": Variable(("topic", "tag")),
        "doc_word": Variable(("doc", "word")),
        "doc_tag": Variable(("doc", "tag")),
        "relevance": Variable(()),
        "topic_relevance": Variable(("topic",)),
        "noise_tag": Variable(("tag",)),
        "z": Variable(("word_token",)),
        **dict.fromkeys(("y", "r", "tag_noise"), Variable(("tag_token",))),
    },
    permutable={
        "topic": Permutable("topic_word"),
        "subtopic": Permutable("subtopic_word", within="label_subtopic"),
    },
    products={"doc_word": ("doc_topic", "topic_word"), "doc_tag": ("doc_topic", "topic_tag")},
    reads="tags",
)


def labeled(
    arrays: Mapping[str, ArrayLike], coords: Arrays, leading: tuple[str, ...], dims: Dims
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


def product(left: xr.DataArray, right: xr.DataArray) -> xr.DataArray:
    """The matrix product of two variables, for each draw."""
    rows, columns = left.dims[-2:], right.dims[-2:]
    outer = [[rows[0], columns[1]]]
    return xr.apply_ufunc(
        np.matmul, left, right, input_core_dims=[rows, columns], output_core_dims=outer
    )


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
