"""Folding in: explaining new documents by their words, with the fitted tables fixed.

A table with rows for each document is estimated afresh. As for the zoo's topic models, that is by
the collapsed variational fixed point CVB0 (Asuncion et al. 2009): the Gibbs conditional with
expected counts in place of counts. All latent sites are summed out exactly given those rows.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.contracts import Arrays
from inference.derived.documents import DOCS, WORDS
from inference.derived.reading import Reading
from inference.derived.refusals import OutsideClassError, refusal
from inference.derived.shares import SHARES
from inference.derived.summing import Batch, Summing
from inference.programs.tracing import jit_with_constants

MAX_SWEEPS = 100
TOLERANCE = 1e-3  # A batch has converged once no token's probabilities change by more.
# All tokens are updated at once, so two of one document could swap their topics forever.
DAMPING = 0.3
# A concentration under this rules an outcome out. The fixed point would slowly let it back in.
RULED_OUT = 1e-6


class FoldedIn(NamedTuple):
    """What one set of parameters makes of the new documents."""

    probability: np.ndarray  # of each token that is scored, given its document's seen words
    tables: Arrays  # the means of the tables that have rows for documents, the old ones included
    # For each latent site, as (document, value): the probabilities of a document's own site, or the
    # expected shares of its words.
    sites: Arrays


class _Cells(NamedTuple):
    """The tables, by cell."""

    fitted: np.ndarray  # the probabilities, which are unused in a document's own tables
    prior: np.ndarray
    row_prior: np.ndarray
    is_own: np.ndarray  # whether the cell is in a table with rows for each document


class FoldIn:
    """Folds in the documents of a reading from `first_doc` on.

    `own_tables` have rows for each document, and `is_seen` marks the word tokens to go by.
    The tokens that are `scored` are "word" or "tag".
    """

    def __init__(
        self,
        reading: Reading,
        first_doc: int,
        own_tables: list[str],
        is_seen: np.ndarray,
        scored: str,
    ) -> None:
        self._reading, self._own_tables = reading, own_tables
        story = reading.survey
        word_site, scored_site = (_site_that_observes(reading, kind) for kind in ("word", scored))
        needed = _with_ancestors(reading, {word_site, scored_site})
        self._summing = summing = Summing(reading, only=needed)
        self._words = summing.group_of(word_site)
        self._scored = summing.group_of(scored_site)
        self._unseen = self._scored if scored == "tag" else None
        if summing.pointer and summing.group_of(summing.pointer) != self._unseen:
            reason = f"reads topic_shares on behalf of several {scored}s, so none can be held out"
            raise refusal(summing.pointer, reason, "Judge the fit by `predictive_check`.")
        self._updated = [site for site in needed if story.choices[site].tables & set(own_tables)]
        self._row_of_cell = reading.cells.row_of(np.arange(reading.cells.n_cells))
        self._batches = []
        for batch in self._summing.batches(first_doc):
            is_used = batch.is_used[WORDS] & is_seen[batch.items[WORDS]]
            self._batches.append((batch, batch._replace(is_used=batch.is_used | {WORDS: is_used})))
        example = self._by_cell({}, reading.start)
        self._fold_in = jit_with_constants(self._of_batch, example, self._batches[0][1])

    def _by_cell(self, means: Mapping[str, np.ndarray], position: np.ndarray) -> _Cells:
        cells = self._reading.cells
        fitted = np.concatenate([np.zeros(cells.first_constant), cells.constants])
        prior, row_prior = np.ones(cells.n_cells), np.ones(cells.n_rows)
        prior[: cells.n_table_cells] = self._reading.priors_at(position)
        row_prior[: cells.n_table_rows] = cells.row_sums(prior)
        is_own = np.zeros(cells.n_cells, bool)
        for name, table in self._reading.survey.tables.items():
            if name in self._own_tables:
                is_own[cells.of_table[name]] = True
            elif name in means:
                fitted[cells.of_table[name]] = table.as_rows(means[name])
        return _Cells(fitted, prior, row_prior, is_own)

    def __call__(self, means: Mapping[str, np.ndarray]) -> FoldedIn:
        """Fold in under a chain's means of the other tables, and of any hyperparameters."""
        reading = self._reading
        by_cell = self._by_cell(means, reading.position_of(means))
        smoothed = by_cell.prior.copy()
        of_tokens, of_docs, of_words = [], [], []
        for whole, seen in self._batches:
            probability, shared, word_shares, counts = self._fold_in(by_cell, seen)
            of_tokens.append(probability[whole.is_used[self._scored.plate]])
            of_docs.append(shared[whole.is_used[DOCS]])
            of_words.append(word_shares[whole.is_used[DOCS]])
            smoothed += counts

        tables = {}
        for name in self._own_tables:
            rows = smoothed[reading.cells.of_table[name]]
            rows /= rows.sum(-1, keepdims=True)
            tables[name] = reading.survey.tables[name].as_value(rows)
        marginals = {}
        for sites, parts in ((self._summing.shared, of_docs), (self._words.sites, of_words)):
            joint = np.concatenate(parts).reshape(-1, *reading.survey.sizes(sites))
            for axis, site in enumerate(sites, 1):
                marginals[site] = np.einsum(joint, range(joint.ndim), [0, axis])
        return FoldedIn(np.concatenate(of_tokens), tables, marginals)

    def _of_batch(self, cells: _Cells, batch: Batch) -> tuple[Array, Array, Array, Array]:
        summing = self._summing
        fixed = batch.read(cells.fitted)
        places = {site: batch.cells_read(site) for site in self._updated}
        row_of_cell = jnp.asarray(self._row_of_cell)

        def counts_of(expected: dict[str, Array]) -> Array:
            counts = jnp.zeros(len(cells.prior))
            for site, of_values in expected.items():
                counts = counts.at[places[site]].add(of_values)
            return jnp.where(cells.prior < RULED_OUT, 0, counts)

        def read_given(expected: dict[str, Array]) -> dict[str, Array]:
            """What each item reads, from the expected counts of all the other items."""
            counts = counts_of(expected)
            row_counts = jax.ops.segment_sum(counts, row_of_cell, len(cells.row_prior))
            read = dict(fixed)
            for site, at in places.items():
                factor, which = self._reading.factors[site], batch.cells[site].which
                in_cell = _own_counts(expected[site], _alike(factor.cells.offsets)[which])
                row_patterns = jnp.asarray(factor.rows.which)[batch.items[self._plate(site)]]
                in_row = _own_counts(expected[site], _alike(factor.rows.offsets)[row_patterns])
                rows = row_of_cell[at]
                above = jnp.maximum(counts[at] - in_cell, 0) + cells.prior[at]
                below = jnp.maximum(row_counts[rows] - in_row, 0) + cells.row_prior[rows]
                read[site] = jnp.where(cells.is_own[at], above / below, fixed[site])
            return read

        def log_likelihood(read: dict[str, Array]) -> Array:
            return summing.by_document(read, batch, unseen=self._unseen).sum()

        def sweep(now: tuple[dict[str, Array], Array, Array]) -> tuple[dict, Array, Array]:
            expected, _, n_sweeps = now
            read = read_given(expected)
            slopes = jax.grad(log_likelihood)(read)
            kept = jnp.where(n_sweeps == 0, 0, DAMPING)
            new = {s: kept * expected[s] + (1 - kept) * read[s] * slopes[s] for s in expected}
            change = jnp.array([abs(new[s] - expected[s]).max() for s in new]).max(initial=0)
            return new, change, n_sweeps + 1

        def goes_on(now: tuple[dict[str, Array], Array, Array]) -> Array:
            return (now[1] > TOLERANCE) & (now[2] < MAX_SWEEPS)

        nothing = {site: jnp.zeros(at.shape) for site, at in places.items()}
        expected, _, _ = lax.while_loop(goes_on, sweep, (nothing, jnp.ones(()), jnp.zeros((), int)))
        read = read_given(expected)
        shared = jax.nn.softmax(summing.by_shared_value(read, batch, unseen=self._unseen), 1)
        given_shared = summing.of_unseen_items(self._scored, read, batch)
        probability = (shared[batch.doc[self._scored.plate]] * given_shared).sum(1)
        of_words = summing.posterior_of_items(self._words, read, shared[batch.doc[WORDS]])
        of_words = jnp.where(batch.is_used[WORDS][:, None], of_words, 0)
        n_words = jax.ops.segment_sum(of_words, batch.doc[WORDS], len(shared))
        n_words += n_words.sum(1, keepdims=True) == 0  # A document with no words gets equal shares.
        return probability, shared, n_words / n_words.sum(1, keepdims=True), counts_of(expected)

    def _plate(self, site: str) -> str:
        return self._reading.survey.choices[site].plate


def _alike(offsets: np.ndarray) -> Array:
    """For each pattern, number its values so that those with one offset have one number."""
    return jnp.asarray(np.array([np.unique(row, return_inverse=True)[1] for row in offsets]))


def _own_counts(expected: Array, alike: Array) -> Array:
    """For each item and value, what the item itself adds to the place that the value reads."""
    item = jnp.arange(len(expected))[:, None]
    return jnp.zeros(expected.shape).at[item, alike].add(expected)[item, alike]


def _site_that_observes(reading: Reading, kind: str) -> str:
    sites = [name for name, choice in reading.survey.choices.items() if choice.observes == kind]
    if len(sites) != 1:
        raise OutsideClassError(
            f"{len(sites)} sites observe the {kind}s, and this score needs one. Give "
            f"obs=corpus.{kind}_tokens.id to one site."
        )
    return sites[0]


def _with_ancestors(reading: Reading, sites: set[str]) -> list[str]:
    """Some choices and all that they depend on. Summed over its outcomes, any other gives 1."""
    choices = reading.survey.choices
    needed = set(sites)
    for name in reversed(choices):
        if name in needed:
            needed |= {*choices[name].parents, *(choices[name].tables & {SHARES})}
    return [name for name in choices if name in needed]
