"""A model and a corpus together, as the machinery sees them: through the schema and routines."""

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
from ppl_models.data.corpus import Corpus
from ppl_models.data.tokens import Tokens
from ppl_models.errors import InputError
from ppl_models.schema import USUAL, Dims, Schema


class Generative(Protocol):
    """What the layers below the models may ask of one. `Model` describes each member."""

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
    """The model's routines, unless they were derived for another story than its own."""
    routines = model.routines
    return routines if routines and routines.derived_for(type(model)) else None


def no_routine(model: Generative, what: str) -> NoRoutineError:
    return NoRoutineError(
        f"{type(model).__name__} has a program of its own and no {what} for it; "
        'use method="nuts" or "svi", or give it `routines`'
    )


def _defined_in(model: Generative, member: str) -> type:
    """The class from which a model has this member."""
    return next(base for base in type(model).__mro__ if member in vars(base))


def predictions_follow_story(model: Generative) -> bool:
    """Whether the formulas in a model's `fit_type` are those of its own story.

    They are not if a subclass has replaced a program since `fit_type` was declared.
    """
    declarer = _defined_in(model, "fit_type")
    programs = ("program", "marginal_program")
    return all(issubclass(declarer, _defined_in(model, name)) for name in programs)


def require_own_predictions(model: Generative) -> None:
    """Refuse to score documents by the formulas of another story than the model's own."""
    if not predictions_follow_story(model):
        own, parent = type(model).__name__, _defined_in(model, "fit_type").__name__
        raise NoRoutineError(
            f"{own} has a program of its own, and the predictions and held-out scores that it "
            f"inherits would be those of {parent}. Work yours out from its parameters. Or, if "
            f"{parent}'s formulas still hold in your story, say so in your class with the line "
            f"`fit_type = {parent}.fit_type`"
        )


def require_generative(model: Generative) -> None:
    """Refuse a tempered likelihood, which is no distribution over documents."""
    if getattr(model, "normalize_length", None) is not None:
        raise InputError(
            "a model with normalize_length tempers its likelihood and generates nothing; "
            "use normalize_length=None to simulate or calibrate"
        )


@dataclasses.dataclass(frozen=True)
class Problem:
    model: Generative
    corpus: Corpus

    @functools.cached_property
    def schema(self) -> Schema:
        return self.model.schema

    @functools.cached_property
    def coords(self) -> Arrays:
        """The names along each axis."""
        corpus, unordered = self.corpus, self.schema.permutable.items()
        given = {"word": corpus.vocabulary, "tag": corpus.tag_vocabulary, "label": corpus.classes}
        coords = {axis: np.array(names, object) for axis, names in given.items()}
        coords |= {axis: names(corpus) for axis, names in self.schema.names.items()}
        sized = {a: getattr(self.model, p.size) for a, p in unordered if p.size and a not in coords}
        return (
            {"doc": np.asarray(corpus.ids)} | coords | {a: np.arange(n) for a, n in sized.items()}
        )

    @functools.cached_property
    def dims(self) -> Dims:
        """The axes of each variable. A story that no schema describes names them by its plates."""
        changed = self.model.routines and not valid_routines(self.model)
        if self.schema is not USUAL and not changed:
            return self.schema.dims
        sites = stories.parameters(self.model.program(self.corpus))
        return {
            **self.schema.dims,
            **{name: self._axes(name, site) for name, site in sites.items()},
        }

    def _axes(self, name: str, site: stories.Site) -> tuple[str, ...]:
        """A site's plates ("topics" is the axis "topic"), then the ending of its name."""
        sizes = {axis: len(names) for axis, names in self.coords.items()}
        plates = [p.removesuffix("s") if p.removesuffix("s") in sizes else p for p in site.plates]
        usual, axes = self.schema.dims.get(name, tuple(name.split("_"))), []
        for i, size in enumerate(site.shape):
            from_end = len(site.shape) - i
            guess = usual[-from_end] if from_end <= len(usual) else ""
            fallback = guess if sizes.get(guess) == size else f"{name}_dim_{i}"
            axes.append(plates[i] if i < len(plates) else fallback)
        return tuple(axes)

    @property
    def cells(self) -> int:
        """Roughly how many parameters there are."""
        tables = (variable.axes for variable in self.schema.variables.values() if variable.prior)
        sizes = (math.prod(len(self.coords.get(axis, [0])) for axis in axes) for axes in tables)
        return max(len(self.corpus.vocabulary), sum(sizes))

    def variables(self, sites: Mapping[str, ArrayLike]) -> Arrays:
        """The variables that a fit reports, from the parameters. Leading axes are kept."""
        values = {name: np.asarray(value) for name, value in sites.items() if np.size(value)}
        for name, variable in self.schema.variables.items():
            if variable.ragged and f"{name}[0]" in values:
                mask = variable.ragged(self.corpus)
                rows = [values.pop(f"{name}[{c}]") for c in range(len(mask))]
                values[name] = np.concatenate(rows, -1)[..., None, :] * mask
            if variable.derive and name not in values and set(variable.derived_from) <= set(values):
                values[name] = np.asarray(variable.derive(values, self.corpus))
        return values

    def sites(self, variables: Mapping[str, ArrayLike] | xr.Dataset) -> Arrays:
        """The reverse: values for the programs' sample sites."""
        values = {str(name): np.asarray(value) for name, value in variables.items()}
        for name, variable in self.schema.variables.items():
            if variable.ragged and name in values:
                matrix, mask = values.pop(name), variable.ragged(self.corpus)
                if matrix.shape[-2:] != mask.shape:
                    rows, columns = variable.axes
                    raise InputError(
                        f"{name} must have the shape {mask.shape}, {rows}s by the {columns}s "
                        f"of all {rows}s, not {matrix.shape}"
                    )
                values |= {
                    f"{name}[{c}]": matrix[..., c, :][..., has] for c, has in enumerate(mask)
                }
        return values

    def story_values(self, assignments: Arrays) -> tuple[Arrays, float]:
        """A sampler's assignments as the story's discrete sites, and the log density that adds."""
        convert = self.model.routines and self.model.routines.story_values
        return convert(self.model, self.corpus, assignments) if convert else (assignments, 0.0)

    def summed_out(self) -> Program:
        """`marginal_program`, unless it was inherited from before the story changed."""
        program = self.model.marginal_program(self.corpus)
        story = _defined_in(self.model, "program")
        summed = _defined_in(self.model, "marginal_program")
        if not issubclass(summed, story):
            raise InputError(
                f"{story.__name__} changes `program` but keeps the `marginal_program` of "
                f"{summed.__name__}; define both, so that NUTS and SVI fit the new model"
            )
        return program

    @property
    def gradient_cost(self) -> int:
        """Roughly how many numbers a gradient of the summed-out program holds."""
        if self.model.routines and self.model.routines.gradient_cost:
            return self.model.routines.gradient_cost(self.model, self.corpus)
        components = (len(self.coords.get(axis, [0])) for axis in self.schema.permutable)
        return self.corpus.counts.nnz * max(components, default=1)

    def shapes_within_limits(self, method: str) -> dict[str, tuple[int, ...]]:
        """The shapes of the summed-out program's parameters, if NUTS or SVI can bear them."""
        program, cost = self.summed_out(), self.gradient_cost
        limits.require_gradient(method, self.cells, cost)
        shapes = {name: site.shape for name, site in stories.parameters(program).items()}
        limits.require_gradient(method, sum(map(math.prod, shapes.values())), cost)
        return shapes

    def filled(self, values: Arrays) -> Corpus:
        """The corpus with the story's simulated words, tags and labels in place of its own."""
        like, words, tags = self.corpus, self.corpus.word_tokens, self.corpus.tag_tokens
        return Corpus.from_arrays(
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
