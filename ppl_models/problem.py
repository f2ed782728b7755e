"""A model paired with a corpus, for the code that fits, saves and checks any model.

That code knows no particular model. It sees each one through its schema, its two NumPyro programs
and its hand-written routines.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import ClassVar, Protocol

import numpy as np
import xarray as xr
from jax.typing import ArrayLike

from inference.contracts import EM, Arrays, Routines, Sampler
from inference.programs import stories
from inference.programs.tracing import Program
from ppl_models import limits
from ppl_models.data.corpus import Corpus, copy_with
from ppl_models.data.tokens import Tokens
from ppl_models.errors import InputError
from ppl_models.schema import DEFAULT_SCHEMA, Dims, Schema


class Generative(Protocol):
    """The members of a model that the lower layers use. They may not import `Model` itself.

    `Model` documents each member.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[object]]]
    routines: ClassVar[Routines | None]

    @property
    def schema(self) -> Schema: ...
    def program(self, corpus: Corpus) -> Program: ...
    def marginal_program(self, corpus: Corpus) -> Program: ...
    def sampler(self, corpus: Corpus, *, sweep: str = "auto") -> Sampler: ...
    def em(self, corpus: Corpus) -> EM: ...


class NoRoutineError(InputError):
    """A model lacks the hand-written routine that was asked for."""


def valid_routines(model: Generative) -> Routines | None:
    """Return the model's routines, or None if it has none that were derived for its own story."""
    routines = model.routines
    if routines is not None and routines.derived_for(type(model)):
        return routines
    return None


def no_routine(model: Generative, what: str) -> NoRoutineError:
    """Make the error for a model that lacks a routine, such as a "Gibbs sampler"."""
    return NoRoutineError(
        f"{type(model).__name__} has a program of its own and no {what} for it; "
        'use method="nuts" or "svi", or give it `routines`'
    )


def _defined_in(model: Generative, member: str) -> type:
    """Find the class that defines this member of the model: its own, or the nearest parent."""
    return next(base for base in type(model).__mro__ if member in vars(base))


def predictions_follow_story(model: Generative) -> bool:
    """Whether the formulas in a model's `fit_type` are those of its own story.

    They are not if a subclass has replaced a program since `fit_type` was declared.
    """
    fit_type_class = _defined_in(model, "fit_type")
    programs = ("program", "marginal_program")
    return all(issubclass(fit_type_class, _defined_in(model, name)) for name in programs)


def require_own_predictions(model: Generative) -> None:
    """Refuse to score documents by the formulas of another story than the model's own."""
    if not predictions_follow_story(model):
        own = type(model).__name__
        parent = _defined_in(model, "fit_type").__name__
        raise NoRoutineError(
            f"{own} has a program of its own, and the predictions and held-out scores that it "
            f"inherits would be those of {parent}. Work yours out from its parameters. Or, if "
            f"{parent}'s formulas still hold in your story, say so in your class with the line "
            f"`fit_type = {parent}.fit_type`"
        )


def require_generative(model: Generative) -> None:
    """Refuse a model whose likelihood is tempered, and so is not a distribution over documents."""
    if getattr(model, "normalize_length", None) is not None:
        raise InputError(
            "a model with normalize_length tempers its likelihood and generates nothing; "
            "use normalize_length=None to simulate or calibrate"
        )


@dataclasses.dataclass(frozen=True)
class Problem:
    """A model and a corpus, with what follows from the two: axes, sizes and conversions.

    A *site* is a sample statement in the model's NumPyro program. A *variable* is an array that a
    fit reports. Most are both, but a variable may be derived from others, or join several sites.
    """

    model: Generative
    corpus: Corpus

    @functools.cached_property
    def schema(self) -> Schema:
        return self.model.schema

    @functools.cached_property
    def coords(self) -> Arrays:
        """The names along each axis. An axis that has only a length is numbered from 0."""
        corpus = self.corpus
        coords = {
            "doc": np.asarray(corpus.ids),
            "word": np.array(corpus.vocabulary, object),
            "tag": np.array(corpus.tag_vocabulary, object),
            "label": np.array(corpus.classes, object),
        }
        for axis, names_of in self.schema.names.items():
            coords[axis] = names_of(corpus)
        for axis, permutable in self.schema.permutable.items():
            if permutable.size and axis not in coords:
                coords[axis] = np.arange(getattr(self.model, permutable.size))
        return coords

    @functools.cached_property
    def dims(self) -> Dims:
        """The axes of each variable.

        They come from the schema. If the model has none of its own, or has changed the story that
        it inherits, the axes of its parameters are read from the program.
        """
        story_changed = self.model.routines is not None and valid_routines(self.model) is None
        if self.schema is not DEFAULT_SCHEMA and not story_changed:
            return self.schema.dims
        sites = stories.parameters(self.model.program(self.corpus))
        from_program = {name: self._guess_axes(name, site) for name, site in sites.items()}
        return {**self.schema.dims, **from_program}

    def _guess_axes(self, name: str, site: stories.Site) -> tuple[str, ...]:
        """Name the axes of a sample site.

        The first are named by its plates: the plate "topics" is the axis "topic". The others are
        matched, from the end, to the schema's axes for that name, or else to the name's own parts,
        so that `background_word` ends in the axis "word". A match must have the right length.
        """
        sizes = {axis: len(names) for axis, names in self.coords.items()}
        expected = self.schema.dims.get(name, tuple(name.split("_")))
        axes = []
        for i, size in enumerate(site.shape):
            if i < len(site.plates):
                singular = site.plates[i].removesuffix("s")
                axes.append(singular if singular in sizes else site.plates[i])
                continue
            from_end = len(site.shape) - i
            if from_end <= len(expected) and sizes.get(expected[-from_end]) == size:
                axes.append(expected[-from_end])
            else:
                axes.append(f"{name}_dim_{i}")
        return tuple(axes)

    def _length(self, axis: str) -> int:
        """The length of an axis, or 1 if it is unknown."""
        return len(self.coords[axis]) if axis in self.coords else 1

    @property
    def n_parameters(self) -> int:
        """Roughly how many numbers the model's parameters hold in all."""
        total = 0
        for variable in self.schema.variables.values():
            if variable.prior:
                total += math.prod(self._length(axis) for axis in variable.axes)
        return max(len(self.corpus.vocabulary), total)

    def variables(self, sites: Mapping[str, ArrayLike]) -> Arrays:
        """Convert values of the sites to the variables that a fit reports, keeping leading axes.

        Empty arrays are dropped, the rows of a ragged variable are joined, and each derived
        variable is added if its sources are there.
        """
        values = {name: np.asarray(value) for name, value in sites.items() if np.size(value)}
        for name, variable in self.schema.variables.items():
            if variable.ragged and f"{name}[0]" in values:
                mask = variable.ragged(self.corpus)
                rows = [values.pop(f"{name}[{c}]") for c in range(len(mask))]
                # The rows are laid end to end, and the mask leaves each row only its own entries.
                values[name] = np.concatenate(rows, -1)[..., None, :] * mask
            if variable.derive and name not in values and set(variable.derived_from) <= set(values):
                values[name] = np.asarray(variable.derive(values, self.corpus))
        return values

    def sites(self, variables: Mapping[str, ArrayLike] | xr.Dataset) -> Arrays:
        """Convert variables to values of the sites, by splitting each ragged one into its rows."""
        values = {str(name): np.asarray(value) for name, value in variables.items()}
        for name, variable in self.schema.variables.items():
            if variable.ragged and name in values:
                matrix = values.pop(name)
                mask = variable.ragged(self.corpus)
                if matrix.shape[-2:] != mask.shape:
                    rows, columns = variable.axes
                    raise InputError(
                        f"{name} must have the shape {mask.shape}, {rows}s by the {columns}s "
                        f"of all {rows}s, not {matrix.shape}"
                    )
                for c, row_mask in enumerate(mask):
                    values[f"{name}[{c}]"] = matrix[..., c, :][..., row_mask]
        return values

    def story_values(self, assignments: Arrays) -> tuple[Arrays, float]:
        """Convert a sampler's assignments to values of the story's discrete sites.

        The second result is the log density of any values that the sampler had summed out, and
        that had to be filled in.
        """
        routines = self.model.routines
        if routines is None or routines.story_values is None:
            return assignments, 0.0
        return routines.story_values(self.model, self.corpus, assignments)

    def summed_out(self) -> Program:
        """Return the `marginal_program`, or refuse one that was written for a parent's story."""
        program = self.model.marginal_program(self.corpus)
        story_class = _defined_in(self.model, "program")
        marginal_class = _defined_in(self.model, "marginal_program")
        if not issubclass(marginal_class, story_class):
            raise InputError(
                f"{story_class.__name__} changes `program` but keeps the `marginal_program` of "
                f"{marginal_class.__name__}; define both, so that NUTS and SVI fit the new model"
            )
        return program

    @property
    def gradient_cost(self) -> int:
        """Roughly how many numbers a gradient of the summed-out program holds."""
        routines = self.model.routines
        if routines is not None and routines.gradient_cost is not None:
            return routines.gradient_cost(self.model, self.corpus)
        n_components = max((self._length(axis) for axis in self.schema.permutable), default=1)
        return self.corpus.counts.nnz * n_components

    def shapes_within_limits(self, method: str) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the summed-out program's parameters.

        A problem that is too large for the method, NUTS or SVI, is refused. It is judged first by
        the schema's estimate, before the program is traced, and then by the true shapes.
        """
        program = self.summed_out()
        cost = self.gradient_cost
        limits.require_gradient(method, self.n_parameters, cost)
        shapes = {name: site.shape for name, site in stories.parameters(program).items()}
        limits.require_gradient(method, sum(map(math.prod, shapes.values())), cost)
        return shapes

    def simulated_corpus(self, values: Arrays) -> Corpus:
        """Copy the corpus, with simulated words, tags and labels in place of its own."""
        like = self.corpus
        words, tags = like.word_tokens, like.tag_tokens
        simulated = Corpus.from_arrays(
            n_docs=len(like),
            words=Tokens(words.doc, values.get("word", words.id)),
            vocabulary=like.vocabulary,
            label_ids=np.where(like.label_ids >= 0, values.get("known_label", like.label_ids), -1),
            classes=like.classes,
            tags=Tokens(tags.doc, values.get("tag", tags.id)),
            tag_vocabulary=like.tag_vocabulary,
            ids=like.ids,
            metadata=like.other_columns,
            tokenizing=like.tokenizing,
        )
        return copy_with(simulated, passage_of=like.passage_of)
