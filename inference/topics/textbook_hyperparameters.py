"""Drawing alpha, beta and the coefficients by Metropolis's rule, written to be read.

Given the words' topics, their density is their prior times a Dirichlet-multinomial for each
document or topic. The tuned samplers draw them by another method, so each is a check on the other.
"""

import jax.numpy as jnp
from jax import Array, lax, random
from jax.scipy.special import gammaln

from inference.backend.uniforms import folded
from inference.topics.priors import Hyperparameters, Priors, alpha_of, beta_table, priors_at
from inference.topics.state import Documents, Sizes, State

# The sweep of the words takes keys that are numbered from 0, so these are numbered from far above.
FIRST_STREAM = 2**30


def dirichlet_multinomial(counts: Array, prior: Array) -> Array:
    """log P(each row's counts), with its Dirichlet(prior) probabilities summed out."""
    prior = jnp.broadcast_to(prior, counts.shape)
    of_cells = gammaln(prior + counts) - gammaln(prior)
    of_totals = gammaln(prior.sum(1) + counts.sum(1, dtype=jnp.int32)) - gammaln(prior.sum(1))
    return of_cells.sum(1) - of_totals


def log_likelihoods(name: str, priors: Priors, state: State, sizes: Sizes) -> Array:
    """The terms that depend on a hyperparameter: one a topic for beta, and else one a document."""
    K = sizes.topics
    if name == "beta":
        return dirichlet_multinomial(state.n_vk.T[:K], beta_table(priors, K))
    return dirichlet_multinomial(state.n_dk[:, :K], alpha_of(priors))


def propose(name: str, priors: Priors, old: Array, i: Array, jump: Array) -> tuple[Array, Array]:
    """Move entry i of a hyperparameter by `jump`, and give the log of the ratio of the priors."""
    assert priors.hyperpriors
    if name == "coefficient":
        new = old.ravel().at[i].add(jump).reshape(old.shape)
        return new, (old**2 - new**2).sum() / (2 * priors.hyperpriors.coefficient_scale**2)
    # A concentration jumps in its log, whose density under a Gamma is x ** shape * exp(-rate * x).
    shape, rate = getattr(priors.hyperpriors, name)
    new = old * jnp.exp(jump)
    return new, shape * jump - rate * (new - old)


def metropolis(key: Array, name: str, priors: Priors, state: State, sizes: Sizes) -> Array:
    """Propose a jump for each entry in turn, and accept it with probability min(1, new / old)."""
    values = dict(state.hyperparameters or {})

    def terms_at(value: Array) -> Array:
        return log_likelihoods(name, priors_at(priors, values | {name: value}), state, sizes)

    def try_jump(i: Array, old: Array) -> Array:
        for_size, for_jump, for_acceptance = random.split(random.fold_in(key, i), 3)
        # The best size depends on the amount of text, so sizes from 0.01 to 3 are all tried.
        size = 0.01 * 300 ** random.uniform(for_size, dtype=old.dtype)
        jump = size * random.normal(for_jump, dtype=old.dtype)
        new, log_ratio = propose(name, priors, old, i % old.size, jump)
        log_ratio += (terms_at(new) - terms_at(old)).sum()
        is_accepted = jnp.log(random.uniform(for_acceptance, dtype=old.dtype)) < log_ratio
        return jnp.where(is_accepted, new, old)

    tries_per_entry = 3
    return lax.fori_loop(0, tries_per_entry * values[name].size, try_jump, values[name])


def redraw(
    key: Array, docs: Documents, priors: Priors, state: State, *, sizes: Sizes
) -> Hyperparameters:
    """Draw each hyperparameter in turn, given the words' topics and the other hyperparameters."""
    values = dict(state.hyperparameters or {})
    for number, name in enumerate(sorted(values)):
        now = state._replace(hyperparameters=values)
        values = values | {
            name: metropolis(folded(key, FIRST_STREAM + number), name, priors, now, sizes)
        }
    return values
