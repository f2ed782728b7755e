"""How `topic_shares` makes itself known while a story is being read.

Shares are counts of other sites, which no probing could tell from arithmetic. So the function asks
here whether a reader is listening, and if so returns what the reader gives it.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

from jax import Array

# The name by which a reading knows the table of shares, and the words that are counted in it.
SHARES = "topic_shares"

Listener = Callable[[Array, int], Array]  # from each word's topic and the number of topics

listener: contextvars.ContextVar[Listener | None] = contextvars.ContextVar("shares", default=None)


@contextlib.contextmanager
def answered_by(answer: Listener) -> Iterator[None]:
    """Within this context, `topic_shares(corpus, z, n_topics)` returns `answer(z, n_topics)`."""
    token = listener.set(answer)
    try:
        yield
    finally:
        listener.reset(token)
