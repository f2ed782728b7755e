"""Reading a story: which cell each item of each choice reads, under each value of its parents.

The story is run with its tables replaced by the numbers of their cells. Whatever it does to stack
or select rows moves those numbers about, so each "probability" that comes out names its cell. One
run for each joint value of a choice's parents gives all that the choice can read.

That assumes two things, and both are verified at random values before anything is built on them:
that the story does no arithmetic on its tables, and that an item reads only the latent sites of
its own token or document.
"""

import contextlib
import functools
import hashlib
import math
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from inference.backend.compiling import lock
from inference.contracts import Arrays
from inference.derived import refusals, running
from inference.derived.cells import Cells
from inference.derived.documents import DOCS, PLATES, TAGS, WORDS, Documents
from inference.derived.hyperparameters import Hyperparameters, values_at
from inference.derived.patterns import PatternFinder
from inference.derived.reading import (
    MAX_ITEMS_TIMES_VALUES,
    MAX_OFFSETS,
    MAX_VALUES,
    Factor,
    Reading,
    all_probabilities,
    random_assignments,
    random_probabilities,
)
from inference.derived.refusals import listed, refusal
from inference.derived.shares import SHARES
from inference.derived.survey import Survey, survey
from inference.programs.tracing import Program, Traced, trace_function

# The reading is verified at more random points if the corpus is small, since each item is a test.
# Whom an item reads is tested at further points, since a neighbor may matter only now and then.
ITEMS_VERIFIED = 1_000_000
MIN_TRIALS, MAX_TRIALS = 2, 10
MAX_TRIALS_OF_ITEMS = 400
RELATIVE_ROUNDING = 1e-5  # which allows for constants in float32
ABSOLUTE_ROUNDING = 1e-12  # NumPyro moves a probability of 0 or 1 a little inward

READINGS_KEPT = 2

_FEWER_VALUES = (
    "Use fewer values. If each document allows only a few of many, such as its own authors, draw "
    "the place in its list, and look the author up."
)


class _Seen(NamedTuple):
    """What a run of the story shows, by site: in JAX's arrays at first, and then in NumPy's."""

    picked: dict[str, Any]  # for each item of a choice, the number that it picked from a table
    log_probs: dict[str, Any]  # by the site's own `log_prob`
    totals: dict[str, Any]
    concentrations: dict[str, Any]


def _observe(story: Survey, values: dict[str, Array]) -> _Seen:
    sites = running.run_at(story.program, values)
    seen = _Seen({}, {}, {}, {})
    for name, site in sites.items():
        if name == SHARES:
            topic = site["value"]
            is_topic = (topic >= 0) & (topic < story.choices[SHARES].outcomes)
            in_shares = values[SHARES][story.documents.word_doc, topic]
            seen.picked[name] = jnp.where(is_topic, in_shares, jnp.nan)
            continue
        seen.log_probs[name] = site["fn"].log_prob(site["value"])
        if name in story.choices:
            seen.picked[name] = running.probability(site)
            seen.totals[name] = running.total_probability(site)
        elif name in story.tables:
            seen.concentrations[name] = running.concentration(site)
    return seen


class _Reader:
    """The steps of a reading."""

    def __init__(self, story: Survey) -> None:
        self.story = story
        self.cells = Cells(story)
        self.hyperparameters = Hyperparameters(story) if story.hyperparameters else None
        start = np.zeros(0) if self.hyperparameters is None else self.hyperparameters.start
        self.held = values_at(self.hyperparameters, start)
        zeros = {site: np.zeros(story.n_items(site), int) for site in story.latent}
        self.codes = jax.device_put(self.cells.codes() | self.held)
        self.example = self.codes | zeros
        self.traced: Traced = trace_function(functools.partial(_observe, story), self.example)

    def fingerprint(self) -> Hashable:
        """Equal for two stories only if they compute the same from the same data."""
        digest = hashlib.sha256()
        for array in (*self.traced.constants, *self.story.documents):
            digest.update(np.asarray(array).tobytes())
        sites = (self.story.tables, self.story.hyperparameters, self.story.choices)
        return self.traced.fingerprint, digest.digest(), tuple(tuple(s.items()) for s in sites)

    def read(self) -> Reading:
        story = self.story
        self._pick = self.traced.compile("picked", lambda run, x: run(x).picked, self.example)
        self._see = self.traced.compile("seen", lambda run, x: run(x), self.example)
        n_items = sum(map(story.n_items, story.choices))
        n_trials = int(np.clip(ITEMS_VERIFIED // n_items, MIN_TRIALS, MAX_TRIALS))
        rng = np.random.default_rng(0)

        for _ in range(n_trials):
            seen = self._verify_cells(rng)
        priors = self._priors(seen)
        factors = self._factors()
        log_density = functools.partial(_summed_log_probs, self._see)
        reading = Reading(story, self.cells, factors, priors, self.hyperparameters, log_density)
        for _ in range(np.clip(5 * ITEMS_VERIFIED // n_items, MIN_TRIALS, MAX_TRIALS_OF_ITEMS)):
            self._verify_items(reading, rng)
        return reading

    def _decoded(self, site: str, picked: np.ndarray) -> np.ndarray:
        cells = self.cells.decode(picked)
        if cells is not None:
            return cells
        if site == SHARES:
            reason = "is given a topic outside 0 to n_topics - 1"
            raise refusal(site, reason, "Raise its n_topics, to count every value.")
        if tables := self.story.choices[site].tables:
            raise refusals.arithmetic(site, tables)
        raise refusal(site, "has a probability outside 0 to 1", "Normalize its probabilities.")

    def _verify_cells(self, rng: np.random.Generator) -> _Seen:
        """Check at a random point that the story's own density is that of the cells it names."""
        assignments = random_assignments(self.story, rng)
        picked = self._pick(self.codes | assignments)
        read = {site: self._decoded(site, picked[site]) for site in self.story.choices}
        tables = random_probabilities(self.cells, rng)
        p = all_probabilities(self.story, self.cells, tables, read.pop(SHARES, None))
        seen = self._see(self.cells.site_values(p) | self.held | assignments)
        for site, cells in read.items():
            own = np.exp(seen.log_probs[site])
            is_same = np.isclose(own, p[cells], RELATIVE_ROUNDING, ABSOLUTE_ROUNDING)
            # NumPyro does not check for an outcome that is out of range, and the reading does.
            if not (is_same | (seen.picked[site] == 0)).all():
                raise refusals.arithmetic(site, self.story.choices[site].tables)
            if not np.allclose(seen.picked[site], p[cells], RELATIVE_ROUNDING, 0):
                raise refusals.arithmetic(site, self.story.choices[site].tables)
            self._require_whole_rows(site, seen.totals[site])
        return seen

    def _require_whole_rows(self, site: str, totals: np.ndarray) -> None:
        if np.isnan(totals).any():
            reason = "may pick a row that its table lacks"
            raise refusal(site, reason, "Give the table a row for every value that can pick one.")
        # A row of zeros is allowed, since the values that lead to it may never be drawn.
        if not (np.isclose(totals, 1, atol=RELATIVE_ROUNDING) | (totals == 0)).all():
            raise refusal(
                site,
                "has probabilities that do not sum to 1",
                "Give it whole rows of its tables, with the outcomes along the last axis.",
            )

    def _priors(self, seen: _Seen) -> np.ndarray:
        priors = np.empty(self.cells.n_table_cells)
        for name, concentration in seen.concentrations.items():
            if not (np.isfinite(concentration) & (concentration > 0)).all():
                reason = "has a concentration that is not a positive number"
                raise refusal(name, reason, "To rule an outcome out, give it 1e-8.")
            priors[self.cells.of_table[name]] = concentration
        return priors

    def _settings(self) -> dict[tuple[int, ...], list[tuple[str, int]]]:
        """The values of the latent sites to run, each with the choices and values it stands for."""
        story = self.story
        settings: dict[tuple[int, ...], list[tuple[str, int]]] = {}
        for site, choice in story.choices.items():
            sizes = story.sizes(choice.parents)
            n_values = math.prod(sizes)
            if n_values > min(MAX_VALUES, MAX_ITEMS_TIMES_VALUES // max(story.n_items(site), 1)):
                raise self._too_many_values(site, n_values)
            for value, digits in enumerate(np.ndindex(sizes)):
                given = dict(zip(choice.parents, digits, strict=True))
                setting = tuple(given.get(latent, 0) for latent in story.latent)
                settings.setdefault(setting, []).append((site, value))
        return settings

    def _too_many_values(self, site: str, n_values: int) -> refusals.OutsideClassError:
        parents = listed(self.story.choices[site].parents)
        reason = (
            f"depends on {n_values:,} joint values of {parents}, which is too many for its "
            f"{self.story.n_items(site):,} items"
        )
        return refusal(site, reason, _FEWER_VALUES)

    def _factors(self) -> dict[str, Factor]:
        """Run the story with all the items of each latent site at one value, for every value."""
        story = self.story
        settings = self._settings()
        n_values = {site: math.prod(story.sizes(c.parents)) for site, c in story.choices.items()}
        finders = {site: (PatternFinder(n), PatternFinder(n)) for site, n in n_values.items()}
        is_plain = dict.fromkeys(story.choices, True)
        for setting, wanted in settings.items():
            assignments = {
                site: np.full(story.n_items(site), value)
                for site, value in zip(story.latent, setting, strict=True)
            }
            picked = self._pick(self.codes | assignments)
            for site, value in wanted:
                cells = self._decoded(site, picked[site])
                is_plain[site] &= bool(cells.max(initial=-1) < self.cells.n_table_cells)
                for finder, column in zip(
                    finders[site], (cells, self.cells.row_of(cells)), strict=True
                ):
                    if not finder.add(value, column, MAX_OFFSETS):
                        raise self._too_many_values(site, n_values[site])
        return {
            site: Factor(of_cells.patterns, of_rows.patterns, is_plain[site])
            for site, (of_cells, of_rows) in finders.items()
        }

    def _verify_items(self, reading: Reading, rng: np.random.Generator) -> None:
        """Check that each item reads what the factors say, when the items' values all differ."""
        assignments = random_assignments(self.story, rng)
        picked = self._pick(self.codes | assignments)
        for site, choice in self.story.choices.items():
            cells = self._decoded(site, picked[site])
            if not np.array_equal(cells, reading.cells_read(site, assignments)):
                others = listed(set(choice.parents) - {site} or {site})
                raise refusals.chain(site, f"reads the {others} of other items than its own")
            if site != SHARES and SHARES in choice.tables:
                self._require_own_shares(site, cells)

    def _require_own_shares(self, site: str, read: np.ndarray) -> None:
        cells = self.cells
        is_share = (read >= cells.n_table_cells) & (read < cells.first_constant)
        doc = self.story.documents.doc_of(self.story.choices[site].plate)
        if (is_share & (cells.row_of(read) != cells.n_table_rows + doc)).any():
            raise refusal(site, "reads another document's shares", "Give it its own document's.")
        if (self.story.documents.lengths[doc[is_share]] == 0).any():
            reason = "reads the shares of a document that has no words"
            raise refusal(site, reason, "Leave those out, with corpus[corpus.lengths > 0].")


def _summed_log_probs(see: Callable[[Arrays], _Seen], values: Arrays) -> Arrays:
    """Each site's log density. Impossible items are left out, so that any values can be scored."""
    log_probs = see(values).log_probs
    return {name: np.sum(x, where=np.isfinite(x)) for name, x in log_probs.items()}


_recent: OrderedDict[Hashable, Reading] = OrderedDict()


def read(program: Program, documents: Documents) -> Reading:
    """Read a story, or raise `OutsideClassError`.

    The last few readings are kept. They are known by what the story computes, so a story whose
    constants or metadata have changed since is read anew.
    """
    try:
        return _read(program, documents, PLATES)
    except refusals.OutsideClassError as error:
        # If two plates have one size, a site may just have been put on the wrong one.
        if len(set(map(documents.size, PLATES))) < len(PLATES):
            for guesses in ((WORDS, TAGS, DOCS), (TAGS, WORDS, DOCS)):
                with contextlib.suppress(refusals.OutsideClassError):
                    return _read(program, documents, guesses)
        raise error


def _read(program: Program, documents: Documents, guesses: tuple[str, ...]) -> Reading:
    with lock, jax.enable_x64(True):
        reader = _Reader(survey(program, documents, guesses))
        key = reader.fingerprint()
        if key not in _recent:
            _recent[key] = reader.read()
            if len(_recent) > READINGS_KEPT:
                _recent.popitem(last=False)
        _recent.move_to_end(key)
        return _recent[key]
