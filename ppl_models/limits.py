"""Sizes past which a call is refused at once, rather than running out of memory or time.

Two of the limits are only there to catch a mistaken input, so an environment variable can raise
them: the number of classes, and the size to which a compressed file may unpack.
"""

import os
from collections.abc import Callable, Sized
from typing import Protocol

import numpy as np

from ppl_models import arguments, memory
from ppl_models.errors import Argument, InputError, Message

# The default budget, in bytes, for stored draws and for each derived array.
MAX_MEMORY = 500_000_000

MAX_TOPICS = 10_000
MAX_CLASSES = 2000

# The routines hold counts and indices as 32-bit integers.
MAX_DOCUMENTS = 20_000_000
MAX_DISTINCT_WORDS = 5_000_000
MAX_TOKENS = 2_000_000_000

# A compressed file may unpack to a fixed allowance plus a multiple of its own size. The multiple
# is generous, since text packs to about a third of its size.
UNPACKED_ALLOWANCE_BYTES = 500_000_000
UNPACKED_SIZE_RATIO = 20

# What one chain needs for its tables of counts, its sums of draws and its working copies. The
# sparse kernel holds only the means as full tables, so it needs much less.
BYTES_PER_PARAMETER = 32
BYTES_PER_PARAMETER_IF_SPARSE = 6
BYTES_PER_TOKEN = 16

# On an accelerator every chain keeps its counts and sums there, and one at a time is worked on.
# This is the least that a fit needs. On a large card, with large batches, peaks were up to 2.4
# times as high.
KEPT_BYTES_PER_PARAMETER = 12
KEPT_BYTES_PER_TOKEN = 4
WORKING_BYTES_PER_PARAMETER = 48
WORKING_BYTES_PER_TOKEN = 24

# If the means of all the chains have more values than this, they are kept as float32.
MAX_MEANS_IN_FLOAT64 = 100_000_000

# For the methods that follow gradients.
MAX_PARAMETERS = {"nuts": 20_000, "svi": 5_000_000}
MAX_NUMBERS_IN_GRADIENT = {"nuts": 5_000_000, "svi": 100_000_000}

_DROP_RARE_WORDS = Message("drop rare words with ", Argument("min_df"))


class CorpusSizes(Sized, Protocol):
    """The little that is needed here of a `Corpus`, whose module imports this one."""

    @property
    def vocabulary(self) -> Sized: ...
    @property
    def lengths(self) -> np.ndarray: ...


def size_text(n_bytes: float) -> str:
    """A number of bytes as people write it, such as "1.5 GB"."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if n_bytes >= scale:
            return f"{n_bytes / scale:,.1f} {unit}"
    return f"{n_bytes:.0f} bytes"


def memory_budget(max_memory: object) -> int:
    """Check the option `max_memory`, and return it as a whole number of bytes."""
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


def require_corpus(corpus: CorpusSizes) -> None:
    """Refuse a corpus that is larger than the routines can index."""
    for what, size, limit, way_out in (
        ("documents", len(corpus), MAX_DOCUMENTS, "fit a sample of them"),
        ("distinct words", len(corpus.vocabulary), MAX_DISTINCT_WORDS, _DROP_RARE_WORDS),
        ("tokens", int(corpus.lengths.sum()), MAX_TOKENS, "fit a sample of the documents"),
    ):
        if size > limit:
            raise InputError(
                f"the corpus has {size:,} {what}, and the limit is {limit:,}; ", way_out
            )


def require_room(parameters: int, tokens: int, chains: int, sparse: bool = False) -> None:
    """Refuse a fit whose tables would not fit in the memory that this process may use."""
    per_parameter = BYTES_PER_PARAMETER_IF_SPARSE if sparse else BYTES_PER_PARAMETER
    needed = chains * (per_parameter * parameters + BYTES_PER_TOKEN * tokens)
    room = memory.on_host()
    if needed > room.n_bytes:
        raise InputError(
            f"this fit would need about {size_text(needed)}, and {room.holder} "
            f"{size_text(room.n_bytes)}; use fewer chains or topics, or ",
            _DROP_RARE_WORDS,
        )


def require_room_on_accelerator(parameters: int, tokens: int, chains: int, n_bytes: int) -> None:
    """Refuse a fit whose tables would not fit in a GPU's memory, which has `n_bytes`."""
    kept = KEPT_BYTES_PER_PARAMETER * parameters + KEPT_BYTES_PER_TOKEN * tokens
    working = WORKING_BYTES_PER_PARAMETER * parameters + WORKING_BYTES_PER_TOKEN * tokens
    needed = chains * kept + working
    if needed > n_bytes:
        raise InputError(
            f"this fit would need about {size_text(needed)} on the GPU, where JAX may use "
            f"{size_text(n_bytes)}; use fewer chains or topics, or ",
            _DROP_RARE_WORDS,
            ". To use the CPU instead, set the environment variable JAX_PLATFORMS=cpu.",
        )


def require_gradient(
    method: str, parameters: int, cost: int, has_sampler: Callable[[], bool] | None = None
) -> None:
    """Refuse a corpus that is too large for NUTS or SVI. `has_sampler` says if Gibbs would do."""
    max_parameters, max_cost = MAX_PARAMETERS[method], MAX_NUMBERS_IN_GRADIENT[method]
    if parameters > max_parameters or cost > max_cost:
        way_out = Message(
            "use ",
            Argument('method="gibbs"'),
            ' or "em", or `check`, which runs NUTS on an excerpt',
        )
        if has_sampler is not None and not has_sampler():
            way_out = Message(
                "this story has no Gibbs sampler either, so fit fewer documents and words, such as "
                "corpus[:50].pruned(min_df=3)"
            )
        raise InputError(
            f"this corpus is too large for {method.upper()}: it has {parameters:,} parameters "
            f"(limit {max_parameters:,}) and {cost:,} numbers in each gradient (limit "
            f"{max_cost:,}); ",
            way_out,
        )


def max_unpacked_bytes(packed: int) -> int:
    """How many bytes a compressed file of this size may hold."""
    usual = UNPACKED_ALLOWANCE_BYTES + UNPACKED_SIZE_RATIO * packed
    return _from_environment("PPL_MODELS_MAX_UNPACKED", usual)


def require_unpacked(path: object, packed: int, unpacked: int) -> None:
    """Refuse a compressed file that unpacks to far more than real text would."""
    limit = max_unpacked_bytes(packed)
    if unpacked > limit:
        raise InputError(
            f"{path} is {packed / 1e6:,.1f} MB, and unpacks to more than the limit of "
            f"{limit / 1e6:,.1f} MB. If it is really so large, and memory allows, set the "
            "environment variable PPL_MODELS_MAX_UNPACKED to a number of bytes, such as 4e9."
        )


def require_classes(n_classes: int) -> None:
    """Refuse so many classes that the column of labels is more likely a column of ids."""
    limit = _from_environment("PPL_MODELS_MAX_CLASSES", MAX_CLASSES)
    if n_classes > limit:
        raise InputError(
            f"The labels have {n_classes:,} classes, and the limit is {limit:,}. Is that column an "
            "id? If they are classes, and memory allows, set the environment variable "
            "PPL_MODELS_MAX_CLASSES to their number."
        )


def _from_environment(variable: str, usual: int) -> int:
    try:
        return int(float(os.environ.get(variable) or usual))
    except (ValueError, OverflowError):
        raise InputError(f"{variable} must be a number, such as {usual}.") from None
