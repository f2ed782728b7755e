"""The likelihood of each document, with a story's latent sites summed out exactly.

Given the latent sites of a document that its tokens read, which are called *shared*, the tokens are
independent. So each token sums over its own sites, and the document then sums over the shared ones.
Only tags that read `topic_shares` tie the tokens together, and `tag_likelihood` sums over those.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from inference.derived.documents import DOCS, PLATES, WORDS
from inference.derived.patterns import Patterns
from inference.derived.reading import MAX_VALUES, Reading
from inference.derived.refusals import listed, refusal
from inference.derived.shares import SHARES
from inference.programs import tag_likelihood

NUMBERS_IN_BATCH = 2_000_000  # tokens x joint values

Read = Mapping[str, Array]  # For each choice, the probability that it reads, as (item, value).


class Group(NamedTuple):
    """Choices of one plate, and the latent sites of their own that connect them."""

    plate: str
    sites: tuple[str, ...]
    factors: tuple[str, ...]


class Batch(NamedTuple):
    """Some consecutive documents. Each plate is padded, so that all batches have one shape."""

    cells: dict[str, Patterns]  # by choice
    items: dict[str, np.ndarray]  # by plate, as are the next two
    doc: dict[str, np.ndarray]  # counted from the batch's first
    is_used: dict[str, np.ndarray]

    def cells_read(self, site: str) -> Array:
        """The cells that a choice reads, as (item, value)."""
        base, which, offsets = self.cells[site]
        return base[:, None] + jnp.asarray(offsets)[which]

    def read(self, probabilities: Array | np.ndarray) -> dict[str, Array]:
        """What each choice reads, given the probability of every cell."""
        return {site: jnp.asarray(probabilities)[self.cells_read(site)] for site in self.cells}


class Summing:
    """How a story's latent sites are summed out. With `only`, the other choices are left out."""

    def __init__(self, reading: Reading, only: Collection[str] | None = None) -> None:
        self.reading = reading
        story = reading.survey
        self._choices = {
            name: choice
            for name, choice in story.choices.items()
            if (only is None or name in only) and story.n_items(name)
        }
        readers = [name for name, c in self._choices.items() if SHARES in c.tables - {name}]
        self.pointer = readers[0] if readers else None  # the choice that reads the shares
        if self.pointer is None:
            self._choices.pop(SHARES, None)
        read_by_tokens = {p for c in self._choices.values() if c.plate != DOCS for p in c.parents}
        self.shared = tuple(
            site
            for site, choice in self._choices.items()
            if choice.plate == DOCS and site in read_by_tokens
        )
        self.n_shared_values = math.prod(story.sizes(self.shared))
        self.groups = self._groups()
        for group in self.groups:
            if self._n_values(group) > MAX_VALUES:
                reason = f"must be summed out with {listed(self.shared + group.sites)}"
                advice = 'Use fewer values, or fit by method="gibbs".'
                raise refusal(group.factors[0], f"{reason}, which have too many values", advice)

    def _groups(self) -> list[Group]:
        groups: list[Group] = []
        for name, choice in self._choices.items():
            sites = set(choice.parents) - set(self.shared)
            factors = [name]
            for group in [group for group in groups if sites & set(group.sites)]:
                groups.remove(group)
                sites |= set(group.sites)
                factors += group.factors
            in_order = tuple(site for site in self._choices if site in sites)
            groups.append(Group(choice.plate, in_order, tuple(factors)))
        return groups

    def _n_values(self, group: Group) -> int:
        return self.n_shared_values * math.prod(self.reading.survey.sizes(group.sites))

    def group_of(self, site: str) -> Group:
        return next(group for group in self.groups if site in group.factors)

    @property
    def cost(self) -> int:
        """Roughly how many numbers a gradient of the whole corpus's likelihood holds."""
        documents = self.reading.survey.documents
        cost = sum(documents.size(group.plate) * self._n_values(group) for group in self.groups)
        if self.pointer:
            n_topics = self._choices[SHARES].outcomes
            doc = documents.doc_of(self._choices[self.pointer].plate)
            of_tags = tag_likelihood.cost(documents.word_doc, doc, documents.n_docs, n_topics)
            cost += self.n_shared_values * of_tags
        return cost

    def whole(self) -> Batch:
        """All the documents as one batch, with no padding."""
        documents = self.reading.survey.documents
        return self._batch(0, documents.n_docs, {plate: documents.size(plate) for plate in PLATES})

    def batches(self, first_doc: int = 0) -> Iterator[Batch]:
        """The documents from `first_doc` on, in batches of a bounded size."""
        documents = self.reading.survey.documents
        starts = {plate: documents.starts(plate) for plate in PLATES}
        numbers_before = sum(starts[group.plate] * self._n_values(group) for group in self.groups)
        batch_of_doc = np.asarray(numbers_before)[first_doc:-1] // NUMBERS_IN_BATCH
        firsts = first_doc + np.flatnonzero(np.diff(batch_of_doc, prepend=-1))
        bounds = np.append(firsts, documents.n_docs)
        sizes = {plate: int(np.diff(starts[plate][bounds]).max()) for plate in PLATES}
        for first, end in itertools.pairwise(bounds):
            yield self._batch(first, end, sizes)

    def _batch(self, first: int, end: int, sizes: Mapping[str, int]) -> Batch:
        documents = self.reading.survey.documents
        batch = Batch({}, {}, {}, {})
        for plate, size in sizes.items():
            doc = documents.doc_of(plate)
            start, stop = np.searchsorted(doc, [first, end])
            wanted = np.arange(start, start + size, dtype=np.int32)
            batch.items[plate] = np.minimum(wanted, len(doc) - 1)
            batch.doc[plate] = np.minimum(doc[batch.items[plate]] - first, sizes[DOCS] - 1)
            batch.is_used[plate] = wanted < stop
        for site, choice in self._choices.items():
            base, which, offsets = self.reading.factors[site].cells
            items = batch.items[choice.plate]
            batch.cells[site] = Patterns(base[items], which[items], offsets)
        return batch

    def _spread(self, site: str, by_value: Array, group: Group) -> Array:
        """An array (item, value of a choice's parents) as (item, shared value, group's value)."""
        story = self.reading.survey
        axes = self.shared + group.sites
        parents = self._choices[site].parents
        shaped = by_value.reshape(-1, *story.sizes(parents))
        shaped = shaped.transpose(0, *(1 + parents.index(a) for a in axes if a in parents))
        missing = [1 + position for position, axis in enumerate(axes) if axis not in parents]
        full = jnp.broadcast_to(jnp.expand_dims(shaped, missing), (len(shaped), *story.sizes(axes)))
        return full.reshape(len(full), self.n_shared_values, -1)

    def _joint(self, group: Group, read: Read) -> Array:
        """The product of a group's probabilities, without the shares."""
        joint = jnp.ones(())
        for site in group.factors:
            spread = self._spread(site, read[site], group)
            joint *= jnp.ones(spread.shape) if site == SHARES else spread
        return joint

    def of_items(self, group: Group, read: Read) -> Array:
        """The probability of each item's data, as (item, shared value)."""
        return self._joint(group, read).sum(-1)

    def posterior_of_items(self, group: Group, read: Read, of_shared: Array) -> Array:
        """P(an item's own sites | data), given the posterior of its document's shared ones."""
        joint = self._joint(group, read)
        given_shared = jnp.nan_to_num(joint / joint.sum(-1, keepdims=True))
        return (of_shared[..., None] * given_shared).sum(1)

    def by_shared_value(
        self, read: Read, batch: Batch, exact_tags: int | None = None, unseen: Group | None = None
    ) -> Array:
        """log P(a document's data, shared sites), as (document, shared value).

        With `exact_tags`, only so many of a document's tags are summed over exactly, and the
        result is a lower bound. A story with shares needs the `whole` batch, in NumPy arrays,
        unless the tags are the group that is `unseen`, and so left out.
        """
        n_docs = len(batch.doc[DOCS])
        total = jnp.zeros((n_docs, self.n_shared_values))
        for group in self.groups:
            if self.pointer in group.factors or group == unseen:
                continue
            if SHARES in group.factors and unseen is None:
                total += self._of_words_and_tags(read, batch, exact_tags)
                continue
            logs = _log(self.of_items(group, read))
            logs = jnp.where(batch.is_used[group.plate][:, None], logs, 0)
            total += jax.ops.segment_sum(logs, batch.doc[group.plate], n_docs)
        return total

    def by_document(
        self, read: Read, batch: Batch, exact_tags: int | None = None, unseen: Group | None = None
    ) -> Array:
        """log P(data) of each document. That of padding is 0."""
        logs = jax.nn.logsumexp(self.by_shared_value(read, batch, exact_tags, unseen), 1)
        return jnp.where(batch.is_used[DOCS], logs, 0)

    def of_unseen_items(self, group: Group, read: Read, batch: Batch) -> Array:
        """Like `of_items`, with any shares at their means given the words."""
        if self.pointer is None:
            return self.of_items(group, read)
        word_and_topic = self._by_topic(SHARES, read, batch)
        word_topic = word_and_topic / word_and_topic.sum(-1, keepdims=True)
        word_topic = jnp.where(batch.is_used[WORDS][:, None, None], jnp.nan_to_num(word_topic), 0)
        n_words = jax.ops.segment_sum(word_topic, batch.doc[WORDS], len(batch.doc[DOCS]))
        shares = jnp.nan_to_num(n_words / n_words.sum(-1, keepdims=True))
        return (shares[batch.doc[group.plate]] * self._by_topic(self.pointer, read, batch)).sum(-1)

    def _by_topic(self, site: str, read: Read, batch: Batch) -> Array:
        """A group's joint probability by the topic that `site` adds to or reads of the shares.

        The axes are (item, shared value, topic). A value that reads no share goes with any topic.
        """
        cells, group = self.reading.cells, self.group_of(site)
        n_topics = self._choices[SHARES].outcomes
        place = batch.cells_read(site) - cells.n_table_cells
        is_share = (place >= 0) & (place < cells.n_share_cells)
        joint = self._joint(group, {**read, site: jnp.where(is_share, 1, read[site])})
        topic = self._spread(site, jnp.where(is_share, place % n_topics, n_topics), group)
        item, shared, _ = jnp.indices(joint.shape, sparse=True)
        summed = jnp.zeros((*joint.shape[:2], n_topics + 1)).at[item, shared, topic].add(joint)
        return summed[..., :-1] + summed[..., -1:]

    def _of_words_and_tags(self, read: Read, batch: Batch, exact_tags: int | None) -> Array:
        assert self.pointer is not None
        documents = self.reading.survey.documents
        n_docs, word_doc = documents.n_docs, batch.doc[WORDS]
        tag_doc = batch.doc[self._choices[self.pointer].plate]
        word_and_topic = self._by_topic(SHARES, read, batch)
        tag_given_topic = self._by_topic(self.pointer, read, batch)

        rank_in_doc = np.arange(len(tag_doc)) - np.searchsorted(tag_doc, tag_doc)
        is_exact = rank_in_doc < (exact_tags or len(tag_doc))
        if not is_exact.all():
            # By Jensen's inequality, a tag's log probability is at least its mean over the words.
            logs = _log(tag_given_topic[~is_exact])
            by_doc = jax.ops.segment_sum(logs, tag_doc[~is_exact], n_docs)
            word_and_topic *= jnp.exp(by_doc[word_doc] / documents.lengths[word_doc, None, None])

        of_word = word_and_topic.sum(-1)
        word_topic = word_and_topic / jnp.where(of_word > 0, of_word, 1)[..., None]

        def of_tags(q: Array, g: Array) -> Array:
            return tag_likelihood.tag_log_likelihood(q, word_doc, g, tag_doc[is_exact], n_docs)

        log_tags = jax.vmap(of_tags, in_axes=1, out_axes=1)(word_topic, tag_given_topic[is_exact])
        return jax.ops.segment_sum(_log(of_word), word_doc, n_docs) + log_tags

    def most_tags(self) -> int:
        """The most items of one document that read the shares."""
        if self.pointer is None:
            return 0
        documents = self.reading.survey.documents
        per_doc = np.diff(documents.starts(self._choices[self.pointer].plate))
        return int(per_doc.max())


def _log(p: Array) -> Array:
    """The logarithm, with a gradient of 0 and not NaN where p is 0."""
    return jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1)), -jnp.inf)


def all_cells(reading: Reading, tables: Mapping[str, Array]) -> Array:
    """The probability of every cell, from each table in its `table_shape`. A share's is 0."""
    cells = reading.cells
    flat = [jnp.ravel(tables[name]) for name in reading.survey.tables]
    numbers = [cells.of_table[name].ravel() for name in reading.survey.tables]
    source = np.argsort(np.concatenate([*numbers, np.zeros(0, int)]))
    of_tables = jnp.concatenate([*flat, jnp.zeros(0)])[source]
    return jnp.concatenate([of_tables, jnp.zeros(cells.n_share_cells), jnp.array(cells.constants)])
