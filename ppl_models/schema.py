"""A model's variables and axes, as data. An array named `a_b` holds P(b | a)."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from jax.typing import ArrayLike

from inference.contracts import Arrays
from ppl_models.data.corpus import Corpus

Dims = Mapping[str, tuple[str, ...]]  # The names of each variable's axes.

NOT_SAVED = "not saved"  # In a field's metadata, it marks what a saved fit leaves out: code.

USUAL_OBSERVED_SITES = {kind: kind for kind in ("word", "tag", "known_label")}

LONGEST_PRIOR_SHOWN = 6  # `describe` gives only the length of a vector with more entries.
LONGEST_MAPPING_SHOWN = 100  # characters. Likewise for a mapping, such as keywords.


class Variable(NamedTuple):
    """A quantity that a fit reports: a parameter of the model, or a function of its parameters.

    Parameters
    ----------
    axes : tuple of str
        The names of its axes, such as `("topic", "word")`. A single number has none.
    prior : str, optional
        The name of the model's field that holds its concentration, such as "beta". The model then
        checks that field's value. None means that no field does.
    else_prior : str, optional
        The field to read in place of `prior` when that field is None. Without one, the field
        must have a value.
    derived_from : tuple of str, default=()
        The variables that `derive` needs.
    derive : callable, optional
        A function of `(values, corpus)` that computes this variable from a dict of the others. It
        must keep any leading axes, such as chain and draw. A parameter has none.
    ragged : callable, optional
        For a matrix whose rows have different entries, so that row c is a sample site of its own
        named `name[c]`. It takes the corpus, and returns a Boolean matrix that marks the entries
        of each row. By default, the variable is one site.

    Examples
    --------
    >>> from ppl_models import Variable
    >>> Variable(("topic", "word"), prior="beta").axes
    ('topic', 'word')
    """

    axes: tuple[str, ...]
    prior: str | None = None
    else_prior: str | None = None
    derived_from: tuple[str, ...] = ()
    derive: Callable[[Arrays, Corpus], np.ndarray] | None = None
    ragged: Callable[[Corpus], np.ndarray] | None = None


class Permutable(NamedTuple):
    """An axis whose order means nothing, such as that of the topics.

    One chain's topic 0 may be another's topic 3, so chains are matched along such an axis before
    they are compared.

    Parameters
    ----------
    match_by : str
        The variable whose rows are compared to find the matches, such as "topic_word".
    size : str, optional
        The name of the model's field that holds the axis's length, such as "n_topics". Without
        one, the axis must come from the corpus or from the schema's `names`.
    within : str, optional
        A variable with the axes (group, this axis), such as "label_subtopic". Entries are then
        matched only within their group. By default, any entry may match any other.
    fixed : tuple of str, default=()
        The names of the first entries, if those differ in their priors and so keep their places.
    groups : tuple of int, default=()
        A number for each entry, if only those with the same number may change places.
    followers : tuple of (str, int), default=()
        Other axes that are renumbered along with this one. With the number n, entry i of this
        axis is entry i + n of that one.
    """

    match_by: str
    size: str | None = None
    within: str | None = None
    fixed: tuple[str, ...] = ()
    groups: tuple[int, ...] = ()
    followers: tuple[tuple[str, int], ...] = ()


@dataclasses.dataclass(frozen=True)
class Schema:
    """A description of a model's variables and their axes.

    The matching of chains, saving, summaries, simulation and `check` all read it.

    Parameters
    ----------
    variables : mapping of str to Variable
        The variables, by name. The corpus supplies the axes "doc", "word", "tag" and "label".
    permutable : mapping of str to Permutable, optional
        The axes whose order means nothing, by name. By default there are none.
    products : mapping of str to (str, str), optional
        Variables that are too large to store, and so are computed on request. Each is the matrix
        product of the two that it names. By default there are none.
    reads : {"words", "tags", "labels"}, default="words"
        What the story observes of a document: its words alone, or its tags or its label too.
    names : mapping of str to callable, optional
        For any other axis, a function of the corpus that returns the names along it.
    prevalence : str, optional
        The formula over the metadata on which the prior of `doc_topic` depends. By default it
        depends on none.
    unmatched : tuple of str, default=()
        Axes along which chains may differ, though they are not matched. As with the permutable
        ones, a variable with such an axis is reported for one chain and not averaged over all.
    word_table : str, optional
        The variable that `top_words` shows. By default it is the one that chains are matched by.
    observed : mapping of str to str, optional
        The name of the site that observes each of "word", "tag" and "known_label", for those that
        the story observes. By default these are the names.

    Examples
    --------
    >>> from ppl_models import Permutable, Schema, Variable
    >>> schema = Schema(
    ...     {
    ...         "doc_topic": Variable(("doc", "topic"), prior="alpha"),
    ...         "topic_word": Variable(("topic", "word"), prior="beta"),
    ...     },
    ...     permutable={"topic": Permutable("topic_word", size="n_topics")},
    ... )
    >>> schema.priors["beta"].axes
    ('topic', 'word')
    """

    variables: Mapping[str, Variable]
    _: dataclasses.KW_ONLY
    permutable: Mapping[str, Permutable] = dataclasses.field(default_factory=dict)
    products: Mapping[str, tuple[str, str]] = dataclasses.field(default_factory=dict)
    reads: Literal["words", "tags", "labels"] = "words"
    names: Mapping[str, Callable[[Corpus], np.ndarray]] = dataclasses.field(default_factory=dict)
    prevalence: str | None = None
    unmatched: tuple[str, ...] = ()
    word_table: str | None = None
    observed: Mapping[str, str] = dataclasses.field(default_factory=USUAL_OBSERVED_SITES.copy)

    @property
    def dims(self) -> Dims:
        """The axes of each variable, including those that the package's own models have."""
        variables = {**DEFAULT_SCHEMA.variables, **self.variables}
        return {name: variable.axes for name, variable in variables.items()}

    @property
    def priors(self) -> dict[str, Variable]:
        """The variable that each prior governs, by the name of the prior's field."""
        return {variable.prior: variable for variable in self.variables.values() if variable.prior}

    def with_variables(self, **variables: Variable) -> "Schema":
        """Make a copy of this schema with more variables.

        Parameters
        ----------
        **variables : Variable
            The variables to add, by name. Each replaces any variable of the same name.

        Returns
        -------
        Schema
            The copy.
        """
        return dataclasses.replace(self, variables={**self.variables, **variables})


# What these names mean in the package's own models. It serves draws and models with no schema.
DEFAULT_SCHEMA = Schema(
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
        "y": Variable(("tag_token",)),
        "r": Variable(("tag_token",)),
        "tag_noise": Variable(("tag_token",)),
    },
    permutable={
        "topic": Permutable("topic_word"),
        "subtopic": Permutable("subtopic_word", within="label_subtopic"),
    },
    products={"doc_word": ("doc_topic", "topic_word"), "doc_tag": ("doc_topic", "topic_tag")},
    reads="tags",
)


def as_dataset(
    arrays: Mapping[str, ArrayLike], coords: Arrays, leading: tuple[str, ...], dims: Dims
) -> xr.Dataset:
    """Gather arrays in a Dataset with named axes.

    Every array starts with the `leading` axes, such as chain and draw. If `dims` does not describe
    its other axes, they are called `name_dim_0`, `name_dim_1` and so on.
    """
    variables = {}
    for name, value in arrays.items():
        array = np.asarray(value)
        n_own_axes = array.ndim - len(leading)
        if name in dims and len(dims[name]) == n_own_axes:
            axes = dims[name]
        else:
            axes = tuple(f"{name}_dim_{i}" for i in range(n_own_axes))
        variables[name] = ((*leading, *axes), array)
    data = xr.Dataset(variables)
    numbered = {axis: np.arange(data.sizes[axis]) for axis in leading if axis in data.dims}
    named = {axis: names for axis, names in coords.items() if axis in data.dims}
    return data.assign_coords(numbered | named)


def product(left: xr.DataArray, right: xr.DataArray) -> xr.DataArray:
    """Multiply two variables as matrices, separately for each draw."""
    left_axes, right_axes = left.dims[-2:], right.dims[-2:]
    return xr.apply_ufunc(
        np.matmul,
        left,
        right,
        input_core_dims=[left_axes, right_axes],
        output_core_dims=[[left_axes[0], right_axes[1]]],
    )


@functools.singledispatch
def short_name(model: object) -> str:
    """What a message calls a model."""
    return type(model).__name__


def saved_fields(model: Any) -> dict[str, object]:
    """The fields of a model that a saved fit holds."""
    kept = [f for f in dataclasses.fields(model) if f.init and NOT_SAVED not in f.metadata]
    return {field.name: getattr(model, field.name) for field in kept}


@functools.singledispatch
def describe(model: object) -> str:
    """Write a short repr of a model, without the options that are off or long vectors of priors."""
    fields = [
        f"{name}={_short_repr(value)}"
        for name, value in vars(model).items()
        if value is not None and value is not False
    ]
    return f"{type(model).__name__}({', '.join(fields)})"


def _short_repr(value: object) -> str:
    if isinstance(value, tuple) and len(value) > LONGEST_PRIOR_SHOWN:
        return f"({len(value):,} values)"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, Mapping) and len(repr(value)) > LONGEST_MAPPING_SHOWN:
        return f"({len(value):,} entries)"
    return repr(value)
