"""Sorting a story's sites into tables, choices and hyperparameters, without computing anything.

A *table* is a Dirichlet or Beta site, whose rows are distributions. A *choice* is a discrete site,
latent or observed, with one item for each word, tag or document. A *hyperparameter* is any other
continuous site, on which the tables' concentrations may depend.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.ops.provenance import eval_provenance

from inference.backend.compiling import lock
from inference.derived import refusals, running, shares
from inference.derived.documents import DOCS, PLATES, TAGS, WORDS, Documents
from inference.derived.refusals import OWN_MARGINAL, OutsideClassError, listed, refusal
from inference.derived.shares import SHARES
from inference.programs.densities import Site, unwrapped
from inference.programs.tracing import Program

# A story with more makes them in a loop, and takes long to trace, so it is stopped early.
MAX_CHOICES = 24
# `Categorical(table[given])` builds an array of items x outcomes, which may have this many entries.
MAX_PROBABILITIES = 200_000_000

AnyArray = Any  # of NumPy or of JAX

CONJUGATE = ("Dirichlet", "Beta")

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class Continuous(NamedTuple):
    """A table or a hyperparameter."""

    shape: tuple[int, ...]
    axis_plates: tuple[str | None, ...]  # The plate along each axis, if it has one.
    distribution: str
    depends_on: frozenset[str] = frozenset()  # The sites that its prior depends on.

    @property
    def is_beta(self) -> bool:
        return self.distribution == "Beta"

    @property
    def table_shape(self) -> tuple[int, ...]:
        """The shape with a last axis of outcomes. A Beta p is the row (1 - p, p)."""
        return (*self.shape, 2) if self.is_beta else self.shape

    def as_rows(self, value: AnyArray) -> AnyArray:
        """The site's value in its `table_shape`."""
        if not self.is_beta:
            return value
        if isinstance(value, Array):  # NumPy cannot stack what JAX is tracing.
            return jnp.stack([1 - value, value], -1)
        return np.stack([1 - value, value], -1)

    def as_value(self, rows: np.ndarray) -> np.ndarray:
        """The reverse of `as_rows`: a Beta keeps only its outcome 1."""
        return rows[..., 1] if self.is_beta else rows


class Choice(NamedTuple):
    """A discrete site. `SHARES` is one too: the topic that each word adds to `topic_shares`."""

    plate: str
    outcomes: int
    latent: bool
    observes: str | None = None  # "word" or "tag", if its data are the corpus's.
    parents: tuple[str, ...] = ()  # The latent sites that it reads, with itself if it is one.
    tables: frozenset[str] = frozenset()  # The tables that it reads, or is counted in.


@dataclasses.dataclass(frozen=True)
class Survey:
    """A story, and its sites by kind, each in the story's order."""

    program: Program
    documents: Documents
    tables: dict[str, Continuous]
    hyperparameters: dict[str, Continuous]
    choices: dict[str, Choice]

    @property
    def latent(self) -> dict[str, Choice]:
        return {name: choice for name, choice in self.choices.items() if choice.latent}

    def sizes(self, sites: tuple[str, ...]) -> tuple[int, ...]:
        """The number of outcomes of each of these sites."""
        return tuple(self.choices[site].outcomes for site in sites)

    def n_items(self, site: str) -> int:
        return self.documents.size(self.choices[site].plate)


class _Surveyor(numpyro.primitives.Messenger):
    """A handler that describes each site as the story reaches it, or refuses it at once."""

    def __init__(self, program: Program, documents: Documents, guesses: Sequence[str]) -> None:
        super().__init__(program)
        self.guesses = guesses
        self.documents = documents
        self.continuous: dict[str, Continuous] = {}
        self.choices: dict[str, Choice] = {}
        self.shapes: dict[str, jax.ShapeDtypeStruct] = {}
        self.plate_names: dict[str, str] = {}  # of each choice, in the story's own words
        self.last_site: str | None = None

    def process_message(self, site: Site) -> None:
        if site["type"] == "param":
            raise refusal(site["name"], "has no prior", "Draw it with numpyro.sample.")
        if site["type"] != "sample":
            return
        name = self.last_site = site["name"]
        if site.get("_control_flow_done"):
            raise refusals.chain(name, "is drawn step by step, inside scan or cond")
        if site["scale"] is not None:
            reason = "is scaled or subsampled, so its counts are not those of a generative story"
            raise refusal(name, reason, f"Leave the scaling out. {OWN_MARGINAL}")
        distribution = unwrapped(site["fn"])
        is_known_label = isinstance(distribution, dist.Delta) and site["is_observed"]
        if is_known_label or running.is_given(distribution):
            self._add_choice(site)
        elif isinstance(distribution, running.CATEGORICAL + running.BERNOULLI):
            _require_room(site)
            self._add_choice(site)
        elif site["is_observed"] or distribution.support.is_discrete:
            raise _unsupported(name, distribution)
        else:
            self._add_continuous(site)
        if not site["is_observed"]:
            site["value"] = running.placeholder(site)
            self.shapes[name] = jax.ShapeDtypeStruct(site["value"].shape, site["value"].dtype)

    def count_shares(self, z: Array, n_topics: int) -> Array:
        """Note a call of `topic_shares`."""
        if SHARES in self.choices:
            raise refusal(SHARES, "is computed twice", "Call it once, and keep the result.")
        self.choices[SHARES] = Choice(WORDS, n_topics, latent=False)
        self.shapes[SHARES] = jax.ShapeDtypeStruct((self.documents.n_docs, n_topics), float)
        return jnp.ones((self.documents.n_docs, n_topics))

    def _add_continuous(self, site: Site) -> None:
        if running.is_masked(site):
            raise refusal(site["name"], "is masked", "Mask only discrete sites.")
        shape = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
        n_batch_axes = len(shape) - site["fn"].event_dim
        plates = {n_batch_axes + plate.dim: plate.name for plate in site["cond_indep_stack"]}
        axis_plates = tuple(plates.get(axis) for axis in range(len(shape)))
        kind = type(unwrapped(site["fn"])).__name__
        self.continuous[site["name"]] = Continuous(shape, axis_plates, kind)

    def _add_choice(self, site: Site) -> None:
        name = site["name"]
        if len(self.choices) >= MAX_CHOICES:
            raise refusals.chain(name, f"follows {MAX_CHOICES} other discrete sites")
        shape = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
        if site["is_observed"]:
            shape = np.broadcast_shapes(shape, jnp.shape(site["value"]))
        plates = [plate for plate in self.guesses if shape == (self.documents.size(plate),)]
        if not plates or site["fn"].event_dim:
            raise self._off_the_plates(name, shape)
        observes = self._observed_tokens(site)
        self.plate_names[name] = " ".join(plate.name for plate in site["cond_indep_stack"])
        plate = {"word": WORDS, "tag": TAGS, None: self._likeliest(name, plates)}[observes]
        outcomes = running.outcomes_of(unwrapped(site["fn"]))
        _require_outcomes(site, outcomes)
        self.choices[name] = Choice(plate, outcomes, not site["is_observed"], observes)
        if observes and self.plate_names[name]:  # That settles the plate of its neighbors too.
            for other, plate_name in self.plate_names.items():
                if plate_name == self.plate_names[name]:
                    self.choices[other] = self.choices[other]._replace(plate=plate)

    def _observed_tokens(self, site: Site) -> str | None:
        """Whether the site observes the corpus's words, or its tags."""
        if not site["is_observed"]:
            return None
        tokens = {"word": self.documents.word_id, "tag": self.documents.tag_id}
        if site["name"] in tokens and jnp.shape(site["value"]) == tokens[site["name"]].shape:
            return site["name"]
        if isinstance(site["value"], jax.core.Tracer):
            return None
        return next((kind for kind in tokens if np.array_equal(site["value"], tokens[kind])), None)

    def _likeliest(self, site: str, plates: list[str]) -> str:
        """Choose among plates of the same size, by name. A wrong guess fails the verification."""
        hint = self.plate_names[site].lower()
        for word, plate in (("doc", DOCS), ("tag", TAGS), ("word", WORDS)):
            if word in hint and plate in plates:
                return plate
        return plates[0]

    def _off_the_plates(self, site: str, shape: tuple[int, ...]) -> OutsideClassError:
        n_docs, n_words, n_tags = map(self.documents.size, PLATES)
        return refusal(
            site,
            f"has the shape {shape}, and a discrete site needs one item for each document "
            f"({n_docs:,}), word token ({n_words:,}) or tag token ({n_tags:,})",
            "Draw all its items at once, in one flat plate of that size. If each depends on the "
            "one before, as in a hidden Markov model, that chain cannot be derived. "
            f"{refusals.USE_OBSERVED_HISTORY} {OWN_MARGINAL}",
        )


def _require_outcomes(site: Site, outcomes: int) -> None:
    """Refuse data that a site cannot produce. Any that it may leave out are not judged here."""
    is_known = site["is_observed"] and not isinstance(site["value"], jax.core.Tracer)
    if is_known and outcomes and not running.is_masked(site):
        values = np.asarray(site["value"])
        is_outcome = np.isin(values, np.arange(outcomes))
        if not is_outcome.all():
            raise refusal(
                site["name"],
                f"observes {values[~is_outcome][0]}, and its outcomes are 0 to {outcomes - 1}",
                "Give its table a column for each value, and mask any missing ones.",
            )


def _require_room(site: Site) -> None:
    size = jnp.size(unwrapped(site["fn"]).probs)
    if size > MAX_PROBABILITIES:
        raise refusal(
            site["name"],
            f"builds {size:,} probabilities, a whole row for each of its items",
            "Write Categorical(table[given]) as CategoricalGiven(table, given), which does not.",
        )


def _unsupported(site: str, distribution: dist.Distribution) -> OutsideClassError:
    is_factor = isinstance(distribution, dist.Unit)
    return refusal(
        site,
        f"is a {'factor' if is_factor else type(distribution).__name__}, and every discrete or "
        "observed site must be a Categorical, a CategoricalGiven or a Bernoulli",
        f"Tell that part of the story with those, one draw for each token. {OWN_MARGINAL}",
    )


def survey(program: Program, documents: Documents, guesses: Sequence[str] = PLATES) -> Survey:
    """Sort a story's sites, and find what each depends on, or refuse the story.

    If several plates have a site's size and no name tells which it is on, the first guess counts.
    """
    found = _Surveyor(program, documents, guesses)

    def walk() -> None:
        with numpyro.validation_enabled(False), shares.answered_by(found.count_shares):
            handlers.seed(found, 0)()

    def what_sites_read(**values: Array) -> dict[str, Array]:
        sites = running.run_at(program, values)
        read = {}
        for name, parameter in found.continuous.items():
            read[name] = sites[name]["fn"].log_prob(jnp.ones(parameter.shape))
        for name in found.choices:
            site = sites[name]
            read[name] = site["value"] if name == SHARES else running.probability(site)
        return read

    with lock, jax.enable_x64(True):
        try:
            jax.eval_shape(walk)
        except _UNTRACEABLE as error:
            reason = "is followed by NumPy or plain Python that needs a drawn value"
            advice = "Use jnp.where in place of `if`, and jnp.asarray(array)[z] for array[z]."
            raise refusal(found.last_site or "", reason, advice) from error
        sources = eval_provenance(what_sites_read, **found.shapes)
    return _sorted_sites(program, found, sources)


def _sorted_sites(program: Program, found: _Surveyor, sources: Mapping[str, frozenset]) -> Survey:
    """Tell the tables from the hyperparameters, and give each choice its parents and tables."""
    continuous = {
        name: site._replace(depends_on=sources[name]) for name, site in found.continuous.items()
    }
    for name, site in continuous.items():
        if discrete := site.depends_on - set(continuous):
            raise refusal(
                name,
                f"has a prior that depends on the discrete site {listed(discrete)}",
                "Give the table a row for each value of that site, and let the site pick the row. "
                + OWN_MARGINAL,
            )
    in_priors = {source for site in continuous.values() for source in site.depends_on}
    conjugate = {name for name in continuous if continuous[name].distribution in CONJUGATE}
    tables = {name: site for name, site in continuous.items() if name in conjugate - in_priors}
    hyperparameters = {name: site for name, site in continuous.items() if name not in tables}

    choices = {}
    latent = [name for name, choice in found.choices.items() if choice.latent]
    for name, choice in found.choices.items():
        if others := sources[name] & (set(hyperparameters) - conjugate):
            raise refusals.not_dirichlet(name, others)
        if others := sources[name] & set(hyperparameters):
            reason = f"reads {listed(others)}, on which another site's prior depends too"
            raise refusal(name, reason, f"Draw a separate site for each use. {OWN_MARGINAL}")
        parents = tuple(site for site in latent if site in sources[name] or site == name)
        read = sources[name] - set(latent)
        if name == SHARES and read:
            raise refusals.arithmetic(name, read)
        own_table = frozenset({name} & {SHARES})
        choices[name] = choice._replace(parents=parents, tables=read | own_table)
    _require_plates_to_nest(choices)
    _require_no_chain(choices)
    _require_plain_shares(choices)
    if not any(not choice.latent for name, choice in choices.items() if name != SHARES):
        raise OutsideClassError(
            "the story observes nothing. Give the words to a site, with obs=corpus.word_tokens.id."
        )
    return Survey(program, found.documents, tables, hyperparameters, choices)


def _require_plates_to_nest(choices: Mapping[str, Choice]) -> None:
    """Refuse an item that reads latent sites other than its own and its document's."""
    for name, choice in choices.items():
        allowed = (WORDS,) if name == SHARES else (choice.plate, DOCS)
        if others := [site for site in choice.parents if choices[site].plate not in allowed]:
            raise refusal(
                name,
                f"reads {listed(others)}, which lies on another plate",
                "An item may read the latent sites of its own token or document, and may read "
                f"the words' topics through topic_shares(corpus, z, n_topics). {OWN_MARGINAL}",
            )


def _require_no_chain(choices: Mapping[str, Choice]) -> None:
    """Refuse a site that repeats the step by which its parent followed an earlier site."""
    for name, choice in choices.items():
        for parent in choice.parents:
            earlier = choices[parent]
            repeats_a_step = len(earlier.parents) > 1 and earlier.tables & choice.tables
            if choice.latent and parent != name and repeats_a_step:
                raise refusals.chain(name, f"follows {parent!r} by the table that drew {parent!r}")


def _require_plain_shares(choices: Mapping[str, Choice]) -> None:
    """Refuse shares unless they are read by at most one site, of the tags or the documents."""
    readers = [name for name in choices if SHARES in choices[name].tables and name != SHARES]
    for name in readers:
        if name != readers[0] or choices[name].plate == WORDS:
            raise refusal(
                name,
                "reads topic_shares, which only one site may do, on the plate of tags or documents",
                f"Let it read the document's own Dirichlet instead. {OWN_MARGINAL}",
            )
