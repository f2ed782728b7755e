"""Sizes past which a call is refused at once, rather than running out of memory or time."""

import psutil

from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.errors import Argument, InputError, Message

MAX_MEMORY = 500_000_000  # default budget, in bytes, for stored draws and for each derived array
TOPICS = 10_000
DOCUMENTS, WORDS, TOKENS = 20_000_000, 5_000_000, 2_000_000_000  # counts and indices are int32
BYTES_PER_CELL, BYTES_PER_TOKEN = 32, 16  # a chain's tables, sums and working copies
BYTES_PER_MEAN = 6  # the sparse kernel spells out nothing else
MOST_DOUBLES = 100_000_000  # means of more values than this, over all chains, are float32
# method: (parameters, numbers in one gradient)
GRADIENT_METHODS = {"nuts": (20_000, 5_000_000), "svi": (5_000_000, 100_000_000)}
_DROP_RARE = Message("drop rare words with ", Argument("min_df"))


def size_text(n_bytes: float) -> str:
    """A number of bytes, for people."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if n_bytes >= scale:
            return f"{n_bytes / scale:,.1f} {unit}"
    return f"{n_bytes:.0f} bytes"


def memory_budget(max_memory: object) -> int:
    """`max_memory` in bytes, checked."""
    return int(arguments.number("max_memory", max_memory, least=1))


def require_memory(what: str, n_values: int, budget: int, way_out: str) -> None:
    """Refuse to build an array of float64 that is over the budget."""
    if 8 * n_values > budget:
        raise InputError(
            f"{what} would take {size_text(8 * n_values)}, over the budget of "
            f"{size_text(budget)} (",
            Argument("max_memory"),
            f"); {way_out}",
        )


def require_corpus(corpus: Corpus) -> None:
    """Refuse a corpus that is past what the routines can index."""
    for what, size, most, way_out in (
        ("documents", len(corpus), DOCUMENTS, "fit a sample of them"),
        ("distinct words", len(corpus.vocabulary), WORDS, _DROP_RARE),
        ("tokens", int(corpus.lengths.sum()), TOKENS, "fit a sample of the documents"),
    ):
        if size > most:
            raise InputError(
                f"the corpus has {size:,} {what}, and the limit is {most:,}; ", way_out
            )


def require_room(cells: int, tokens: int, chains: int, sparse: bool = False) -> None:
    """Refuse a fit whose tables would not fit in this machine's memory."""
    needed = chains * (
        (BYTES_PER_MEAN if sparse else BYTES_PER_CELL) * cells + BYTES_PER_TOKEN * tokens
    )
    if needed > (total := psutil.virtual_memory().total):
        raise InputError(
            f"this fit would need about {size_text(needed)}, and the machine has "
            f"{size_text(total)}; use fewer chains or topics, or ",
            _DROP_RARE,
        )


def require_gradient(method: str, parameters: int, cost: int) -> None:
    """Refuse a corpus that is too large for NUTS or SVI."""
    most_parameters, most_cost = GRADIENT_METHODS[method]
    if parameters > most_parameters or cost > most_cost:
        raise InputError(
            f"this corpus is too large for {method.upper()}: it has {parameters:,} parameters "
            f"(limit {most_parameters:,}) and {cost:,} numbers in each gradient (limit "
            f"{most_cost:,}); use ",
            Argument('method="gibbs"'),
            ' or "em", or `check`, which runs NUTS on an excerpt',
        )
