"""Exact posteriors of tiny corpora, by listing every assignment. Shares no code with the zoo."""

import itertools
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import gammaln, logsumexp, ndtri

from inference.diagnostics import arviz_compat
from ppl_models import CTM, NCTM, Corpus, MultinomialMixture, SubtopicMixture

# A one-word tagged document, repeated words and tags, an empty document and an untagged one.
TAGGED = Corpus.from_tokens(
    [["a", "a", "b"], ["c"], [], ["b"]], tags=[["x", "y"], ["y", "y"], [], []]
)
LABELED = Corpus.from_tokens(
    [["a", "a", "b"], ["c"], ["b", "c"], ["a"] * 6 + ["c"], [], ["c", "c", "b"], ["b", "b"]],
    labels=["p", "q", "r", None, None, None, None],
)
CASES = {
    "mixture": (MultinomialMixture(alpha=(0.6, 1.0, 2.0), beta=0.5), LABELED),
    "tempered": (
        SubtopicMixture({"p": 2}, beta=(0.5, 1, 2), gamma=0.7, normalize_length=2.5),
        LABELED,
    ),
    "ctm": (CTM(3, alpha=(0.5, 0.8, 1.2), beta=0.5, gamma=0.5), TAGGED),
    "nctm": (NCTM(3, alpha=0.6, beta=(0.5, 0.7, 1), gamma=(0.5, 0.8), eta=0.8), TAGGED),
    "by_topic": (
        NCTM(
            2,
            alpha=(0.5, 1),
            beta=0.5,
            gamma=0.5,
            noise_gamma=2.0,
            eta=0.7,
            relevance_by_topic=True,
        ),
        TAGGED,
    ),
}


class Exact(NamedTuple):
    assignments: dict  # site: (states, items)
    log_joint: np.ndarray
    means: dict

    @property
    def probability(self):
        return np.exp(self.log_joint - logsumexp(self.log_joint))


def evidence(counts, prior):
    """log Dirichlet-multinomial of each state's rows, summed over the rows."""
    prior = np.broadcast_to(prior, counts.shape[-1])
    rows = (gammaln(counts + prior) - gammaln(prior)).sum(-1)
    rows += gammaln(prior.sum()) - gammaln(counts.sum(-1) + prior.sum())
    return rows.reshape(len(counts), -1).sum(1)


def smoothed(counts, prior):
    return (counts + prior) / (counts + prior).sum(-1, keepdims=True)


def exact(model, corpus):
    listing = topic_states if hasattr(model, "n_topics") else mixture_states
    assignments, log_joint, by_state = listing(model, corpus)
    weight = np.exp(log_joint - logsumexp(log_joint))
    means = {name: np.tensordot(weight, value, 1) for name, value in by_state.items()}
    return Exact(assignments, log_joint, means)


def topic_states(model, corpus):
    topics, noisy = model.n_topics, hasattr(model, "eta")
    by_topic = noisy and model.relevance_by_topic
    words, tags = corpus.word_tokens, corpus.tag_tokens
    choices = [range(topics)] * len(words.id) + [
        range(2 * topics if by_topic else topics + noisy)
    ] * len(tags.id)
    z, y = np.split(np.array(list(itertools.product(*choices))), [len(words.id)], axis=1)
    in_topic, in_source = np.eye(topics)[z], np.eye(topics + 1)[np.minimum(y, topics)]
    n_dk = np.einsum("snk,nd->sdk", in_topic, np.eye(len(corpus))[words.doc])
    n_kv = np.einsum("snk,nv->skv", in_topic, np.eye(len(corpus.vocabulary))[words.id])
    m_ku = np.einsum("smk,mu->sku", in_source, np.eye(len(corpus.tag_vocabulary))[tags.id])
    pointed_at = np.eye(topics)[y % topics]
    share = (n_dk[:, tags.doc] * pointed_at).sum(-1) / corpus.lengths[tags.doc]
    with np.errstate(divide="ignore"):
        log_joint = np.log(np.where((y < topics) | by_topic, share, 1)).sum(1)
    log_joint += evidence(n_dk, model.alpha) + evidence(n_kv, model.beta)
    log_joint += evidence(m_ku[:, :topics], model.gamma)
    doc_topic = smoothed(n_dk, model.alpha)
    by_state = {
        "doc_word": doc_topic @ smoothed(n_kv, model.beta),
        "doc_tag": doc_topic @ smoothed(m_ku[:, :topics], model.gamma),
    }
    if noisy:
        noise_gamma = model.noise_gamma or model.gamma
        kind = np.eye(2)[y // topics]
        split = np.einsum("smk,smr->skr", pointed_at, kind) if by_topic else kind.sum(1)
        log_joint += evidence(split, model.eta) + evidence(m_ku[:, topics], noise_gamma)
        relevance = smoothed(split, model.eta)[..., 0]
        if by_topic:
            relevance = np.einsum("smk,sk->s", doc_topic[:, tags.doc], relevance) / len(tags.id)
        by_state["relevance"] = relevance
        by_state["noise_tag"] = smoothed(m_ku[:, topics], noise_gamma)
    return {"z": z, "y": y}, log_joint, by_state


def mixture_states(model, corpus):
    sizes = getattr(model, "n_subtopics", 1)
    sizes = [sizes.get(c, 1) if isinstance(sizes, dict) else sizes for c in corpus.classes]
    owner = np.repeat(np.arange(len(sizes)), sizes)
    choices = [np.flatnonzero((owner == c) | (c < 0)) for c in corpus.label_ids]
    subtopic = np.array(list(itertools.product(*choices)))
    counts = corpus.counts.toarray()
    if model.normalize_length:
        counts = counts * model.normalize_length / np.maximum(counts.sum(1, keepdims=True), 1)
    member, label = np.eye(len(owner))[subtopic], np.eye(len(sizes))[owner[subtopic]]
    n_jv = np.einsum("sdj,dv->sjv", member, counts)
    log_joint = evidence(label.sum(1), model.alpha) + evidence(n_jv, model.beta)
    label_word = []
    for c in range(len(sizes)):
        own, gamma = member.sum(1)[:, owner == c], getattr(model, "gamma", 1.0)
        log_joint += evidence(own, gamma)
        words = smoothed(n_jv[:, owner == c], model.beta)
        label_word.append(np.einsum("sj,sjv->sv", smoothed(own, gamma), words))
    by_state = {
        "doc_label": label,
        "label_weight": smoothed(label.sum(1), model.alpha),
        "label_word": np.stack(label_word, 1),
    }
    site = "subtopic" if hasattr(model, "n_subtopics") else "label"
    return {site: subtopic}, log_joint, by_state


def assert_within_monte_carlo_error(draws, expected, name="", rounding=1e-9):
    """(chain, draw, ...) draws against exact means, with a 0.1% chance of a false alarm in all."""
    cells = np.asarray(draws, float).reshape(*draws.shape[:2], -1)
    error = np.nan_to_num(arviz_compat.mcse(cells))
    assert error.max() < 0.02, f"{name}: too few effective draws to tell"
    gap = np.abs(cells.mean((0, 1)) - np.ravel(expected))
    limit = -ndtri(0.001 / 2 / gap.size) * error + rounding
    assert (gap <= limit).all(), f"{name}: off by {gap.max():.4f}, limit {limit[gap.argmax()]:.4f}"


def coincidences(assignments, model):
    """For each pair of items whether they share a value, and for each item which value it has."""
    values = np.concatenate([np.asarray(v) for _, v in sorted(assignments.items())], -1)
    first, second = np.triu_indices(values.shape[-1], 1)
    outcomes = getattr(model, "n_topics", 3) + 1
    each = (values[..., None] == np.arange(outcomes)).reshape(*values.shape[:-1], -1)
    return np.concatenate([values[..., first] == values[..., second], each], -1)


def assert_chain_matches_enumeration(model, corpus, sampler=None, sweeps=40_000):
    """Run one long chain in a compiled loop. This sees far smaller biases than parameter draws."""
    sampler, truth = sampler or model.sampler(corpus), exact(model, corpus)

    def sweep(state, key):
        state = sampler.step(key, state)
        return state, state.assignments

    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(0), sweeps + 100)
        visited = jax.lax.scan(sweep, sampler.init(jax.random.key(1)), keys)[1]
    seen = coincidences(visited, model)[100:]
    batches = seen.reshape(4, -1, 20, seen.shape[-1]).mean(2)
    expected = truth.probability @ coincidences(truth.assignments, model)
    assert_within_monte_carlo_error(batches, expected, "assignments")
