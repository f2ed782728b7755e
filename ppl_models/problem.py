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
from inference.derived import marginal
from inference.derived.reading import Reading
from inference.derived.summing import Summing
from inference.programs import stories
from inference.programs.tracing import Program
from ppl_models import limits
from ppl_models.data.corpus import Corpus, copy_with
from ppl_models.data.tokens import Tokens
from ppl_models.derivation import reading_of, refusing
from ppl_models.errors import InputError, NoRoutineError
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


def valid_routines(model: Generative) -> Routines | None:
    """Return the model's routines, or None if it has none that were derived for its own story."""
    routines = model.routines
    if routines is not None and routines.derived_for(type(model)):
        return routines
    return None


def no_routine(model: Generative, what: str) -> NoRoutineError:
    """Make the error for a model that lacks a rule that cannot be derived from its story."""
    return NoRoutineError(
        f"{type(model).__name__} has a program of its own and no {what} for it; "
        "work it out from the fit's variables, with `mean` or `to_arviz`"
    )


def _defined_in(model: Generative, member: str) -> type:
    """Find the class that defines this member of the model: its own, or the nearest parent."""
    return next(base for base in type(model).__mro__ if member in vars(base))


def _is_newer(model: Generative, member: str, than: str) -> bool:
    """Whether a subclass or a mixin has replaced one member since the other was defined."""
    classes = type(model).__mro__
    return classes.index(_defined_in(model, member)) < classes.index(_defined_in(model, than))


def reading_to_derive_from(model: Generative, corpus: Corpus) -> Reading:
    """Read a model's story, unless only its `marginal_program` says what the model now is."""
    if _is_newer(model, "marginal_program", than="program"):
        story_class = _defined_in(model, "program")
        marginal_class = _defined_in(model, "marginal_program")
        raise NoRoutineError(
            f"{marginal_class.__name__} changes `marginal_program` but keeps the `program` of "
            f"{story_class.__name__}, and routines are derived from that. Tell the new story in "
            '`program`, or fit a small corpus with method="nuts" or "svi"'
        )
    return reading_of(model, corpus)


def derived_marginal_program(model: Generative, corpus: Corpus) -> Program:
    """The model's story with its latent sites summed out."""
    with refusing(model):
        return marginal.summed_out(reading_of(model, corpus))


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
            f"{own} has a program of its own, and the predictions that it "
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
            elif site.distribution == "Dirichlet" and from_end == 1 and size == sizes["word"]:
                axes.append("word")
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
            # Where no variable names its prior, the story holds the priors, and any may be a table.
            if variable.prior or not (self.schema.priors or self.schema is DEFAULT_SCHEMA):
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

    @functools.cached_property
    def _discrete_sites(self) -> set[str]:
        sites = stories.sites(self.model.program(self.corpus))
        return {name for name, site in sites.items() if site.discrete}

    def story_values(self, assignments: Arrays) -> tuple[Arrays, float]:
        """Convert a sampler's assignments to values of the story's discrete sites.

        The second result is the log density of any values that the sampler had summed out, and
        that had to be filled in.
        """
        routines = self.model.routines
        if routines is None or routines.story_values is None:
            return assignments, 0.0
        if valid_routines(self.model) is None and set(assignments) == self._discrete_sites:
            return assignments, 0.0
        return routines.story_values(self.model, self.corpus, assignments)

    @property
    def _derives_summed_out(self) -> bool:
        """Whether the model has no `marginal_program` that was written for its own story."""
        return _is_newer(self.model, "program", than="marginal_program")

    def summed_out(self) -> Program:
        """Return the `marginal_program`, or derive one if it was written for a parent's story."""
        if self._derives_summed_out:
            return derived_marginal_program(self.model, self.corpus)
        return self.model.marginal_program(self.corpus)

    @property
    def gradient_cost(self) -> int:
        """Roughly how many numbers a gradient of the summed-out program holds."""
        routines = self.model.routines
        if self._derives_summed_out:
            with refusing(self.model):
                return Summing(reading_of(self.model, self.corpus)).cost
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
        limits.require_gradient(method, self.n_parameters, cost, self._has_sampler)
        shapes = {name: site.shape for name, site in stories.parameters(program).items()}
        n_parameters = sum(map(math.prod, shapes.values()))
        limits.require_gradient(method, n_parameters, cost, self._has_sampler)
        return shapes

    def _has_sampler(self) -> bool:
        """Whether Gibbs could fit what is too large for NUTS."""
        routines = valid_routines(self.model)
        if routines and routines.sweeps:
            return True
        try:
            self.model.sampler(self.corpus)
        except NoRoutineError:
            return False
        return True

    def data_among(self, values: Arrays) -> Arrays:
        """Pick the words, tags and known labels from values of the sites, if they are there."""
        sites = self.schema.observed.items()
        return {kind: values[site] for kind, site in sites if site in values}

    def simulated_corpus(self, values: Arrays) -> Corpus:
        """Copy the corpus, with simulated words, tags and labels in place of its own."""
        like, values = self.corpus, self.data_among(values)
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
