"""`jax.jit` with a bounded cache.

Every compiled shape keeps megabytes and over a hundred memory mappings, of which Linux allows
65,530. A notebook that fits many corpora would run out, so old shapes are let go.
"""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax

T = TypeVar("T")

CAPACITY = 64

# Chains use the cores. An operation that XLA shares among them is not vectorized unless its size
# divides evenly. A loop that holds one is not made one kernel, nor is one that calls a library.
ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter"}

_cache: OrderedDict[Hashable, Any] = OrderedDict()
# Also held while a NumPyro program runs, since all threads share one stack of handlers. Compiling
# can run a program, so two locks could wait for each other.
lock = threading.RLock()


def remembered(key: Hashable, build: Callable[[], T]) -> T:
    """What `build` returned for this key, while it is among the most recently used."""
    with lock:
        if key not in _cache:
            _cache[key] = build()
            if len(_cache) > CAPACITY:
                _cache.popitem(last=False)
        _cache.move_to_end(key)
        return _cache[key]


def compiled(function: Callable[..., T], donate: tuple[int, ...] = ()) -> Callable[..., T]:
    """Compile `function` once per shape. Positional arguments are traced, keywords are static."""

    @functools.wraps(function)
    def call(*args: object, **static: Hashable) -> T:
        leaves, tree = jax.tree.flatten(args)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            # Under a user's `jit` the corpus is a constant. Folding it in takes seconds, and leaves
            # a kernel with inputs that it never reads, at which JAX 0.10 aborts the process.
            return function(*jax.lax.optimization_barrier(args), **static)
        shapes = tuple((getattr(x, "shape", ()), getattr(x, "dtype", type(x))) for x in leaves)
        key: tuple[object, ...] = (
            function,
            donate,
            tree,
            shapes,
            tuple(static.items()),
            jax.dtypes.canonicalize_dtype(float),
        )

        def build() -> Callable[..., T]:
            # A function object of its own, because JAX's caches live as long as that does.
            bound = functools.partial(function, **static)
            jitted = jax.jit(bound, donate_argnums=donate, compiler_options=ONE_CORE)
            jitted.lower(*args).compile()  # under the lock, so that threads do not all compile
            return jitted

        return remembered(key, build)(*args)

    return call


def bucket(size: int) -> int:
    """The size to pad to, so that similar sizes share compiled code. Wastes at most a quarter."""
    if size <= 4096:
        return max(64, 4 ** -(-(size - 1).bit_length() // 2))
    step = 1 << ((size - 1).bit_length() - 3)
    return -(-size // step) * step
