"""What a user is told when a story is outside the class that can be derived.

Each refusal names a site, says why, and says what to write instead.
"""

from collections.abc import Iterable

OWN_MARGINAL = (
    "To keep the story as it is, write it as a `Model` with a `marginal_program` of your own, "
    'and fit a small corpus with method="nuts" or "svi".'
)
USE_OBSERVED_HISTORY = (
    "Let the row depend on something observed instead, such as the previous word, or on one "
    "latent site of the whole document."
)


class OutsideClassError(ValueError):
    """Nothing can be derived from this story. The message names the site that is the cause."""


def listed(names: Iterable[str]) -> str:
    """Names in quotes, joined by "and"."""
    return " and ".join(map(repr, sorted(names)))


def refusal(site: str, reason: str, way_forward: str) -> OutsideClassError:
    """The error for a site. `reason` continues a sentence that begins with the site's name."""
    return OutsideClassError(f"the site {site!r} {reason}. {way_forward}")


def chain(site: str, evidence: str) -> OutsideClassError:
    """The error for a latent site that depends on its own earlier values."""
    return refusal(
        site,
        f"{evidence}, as in a hidden Markov model, and a chain of latent sites cannot be derived",
        f"{USE_OBSERVED_HISTORY} {OWN_MARGINAL}",
    )


def not_dirichlet(site: str, sources: Iterable[str]) -> OutsideClassError:
    """The error for probabilities that come from other distributions, as in a logistic normal."""
    return refusal(
        site,
        f"takes its probabilities from {listed(sources)}, which is not a Dirichlet or a Beta and "
        "so cannot be summed out",
        "Draw the probabilities from a Dirichlet, whose concentration may depend on any "
        f"continuous site, as in Dirichlet(jnp.exp(x)), or from a plain Beta(a, b). {OWN_MARGINAL}",
    )


def arithmetic(site: str, tables: Iterable[str]) -> OutsideClassError:
    """The error for probabilities that are computed from tables, and not just picked from them."""
    return refusal(
        site,
        f"has probabilities that are computed from {listed(tables)}, as by an average or a "
        "product. Tables can be summed out only if each probability is one of their entries",
        "For an average, draw a Bernoulli or Categorical switch, stack the tables with "
        "jnp.vstack, and let jnp.where pick the row. For doc_topic @ topic_word, draw each token's "
        "topic. To rule some outcomes out, give them a concentration of 1e-8. Pass a row as it "
        f"is, and not as logits. {OWN_MARGINAL}",
    )
