"""How much of the corpus, or of a group, each topic has, with intervals that span the chains.

All of it comes from each chain's means, so it does not matter which draws were stored.
"""

import numpy as np
import xarray as xr
from scipy import sparse, special

from ppl_models.errors import InputError
from ppl_models.posterior.coherence import npmi
from ppl_models.posterior.posterior import Posterior, largest

LEVEL = 0.9
COHERENCE_WORDS = 10


def interval(
    by_chain: np.ndarray, variance: np.ndarray, best: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best chain's proportions, and their bounds. Each chain has estimates and variances.

    These are Rubin's (1987) rules, with a chain for an imputation: the variance within chains plus
    that between them, and Student's t, since a few chains tell the second only roughly.
    """
    chains, within = len(by_chain), variance.mean(0)
    between = (1 + 1 / chains) * by_chain.var(0, ddof=chains > 1)
    total, tiny = within + between, np.finfo(float).tiny
    freedom = max(chains - 1, 1) / np.maximum(between / (total + tiny), 1e-3) ** 2
    half = special.stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(total)
    low, high, estimate = by_chain.mean(0) - half, by_chain.mean(0) + half, by_chain[best]
    return estimate, np.clip(low, 0, estimate), np.clip(high, estimate, 1)


def has_shares(posterior: Posterior) -> bool:
    """Whether documents mix topics, as they do not in a mixture."""
    return posterior.axis == "topic" and "topic_word" in posterior.means


def require_shares(posterior: Posterior, what: str) -> None:
    if not has_shares(posterior):
        raise InputError(
            f"{what} needs a topic model, such as CTM. For a mixture, see top_words and diagnose"
        )


def of_documents(posterior: Posterior, what: str) -> np.ndarray:
    """(chain, doc, topic)."""
    require_shares(posterior, what)
    posterior.require_corpus(what)
    if "doc_topic" not in posterior.means:
        raise InputError(f"{what} needs a model with a variable doc_topic")
    return posterior.means["doc_topic"].values


def of_groups(posterior: Posterior, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean of `doc_topic` and its variance, as (chain, group, topic).

    Documents count as a sample, so the variance has their scatter as well as each one's
    uncertainty. `group` is -1 for those that are left out; every other number must occur.
    """
    lengths, used = posterior.require_corpus("topics").lengths, np.flatnonzero(group >= 0)
    member = sparse.csr_array((np.ones(len(used)), (group[used], np.arange(len(used)))))
    size, means, variances = member.sum(1)[:, None], [], []
    for every in of_documents(posterior, "topics"):
        own = every[used]
        means.append(member @ own / size)
        unsure = own * (1 - own) / (lengths[used, None] + 1)
        scatter = member @ ((own - means[-1][group[used]]) ** 2 + unsure)
        # The corpus's scatter counts as one more document's, or a tiny group would look certain.
        variances.append((scatter + own.var(0)) / size**2)
    return np.array(means), np.array(variances)


def _tokens(posterior: Posterior) -> np.ndarray | None:
    if posterior.by_topic is not None:
        return posterior.by_topic["tokens"].values
    if posterior.corpus is None or "doc_topic" not in posterior.means or not has_shares(posterior):
        return None
    return posterior.corpus.lengths @ posterior.means["doc_topic"].values


def dispersion(posterior: Posterior) -> np.ndarray | float:
    """How far each topic's share differs between documents: from 0 to 1, for all or nothing."""
    if posterior.by_topic is not None:
        return np.asarray(posterior.by_topic.get("dispersion", np.nan))
    if posterior.corpus is None or "doc_topic" not in posterior.means or not has_shares(posterior):
        return np.nan
    own, lengths = (
        posterior.means["doc_topic"].values[posterior.best_chain],
        posterior.corpus.lengths,
    )
    mean, square = (np.einsum("d,dk->k", lengths / lengths.sum(), x) for x in (own, own**2))
    return (square - mean**2) / np.maximum(mean * (1 - mean), 1e-12)


def by_topic(posterior: Posterior) -> xr.Dataset:
    """What tables of topics need of the documents. It is unknown for some older files."""
    if posterior.by_topic is not None:
        return posterior.by_topic
    words, corpus = posterior.mean("topic_word").values, posterior.corpus
    share = variance = np.full((posterior.means.sizes["chain"], len(words)), np.nan)
    coherence, tokens = share[0], _tokens(posterior)
    if corpus is not None and tokens is not None:
        share, variance = (x[:, 0] for x in of_groups(posterior, (corpus.lengths > 0) - 1))
    if corpus is not None and words.shape[1] > 1:
        top = largest(words, COHERENCE_WORDS)
        coherence = npmi(corpus.counts, top)
    by_chain = {"share": share, "variance": variance, "tokens": share if tokens is None else tokens}
    arrays = {name: (("chain", "topic"), values) for name, values in by_chain.items()}
    spread = np.broadcast_to(dispersion(posterior), len(words))
    return xr.Dataset(arrays).assign(coherence=("topic", coherence), dispersion=("topic", spread))


def word_frequencies(posterior: Posterior) -> np.ndarray:
    """Each word's probability in the corpus, as the fit has it."""
    tokens = _tokens(posterior)
    known = tokens is not None and np.isfinite(tokens).all()
    weights = tokens[posterior.best_chain] if tokens is not None and known else None
    return np.average(posterior.word_table().values, 0, weights)
