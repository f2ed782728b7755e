"""`jax.jit` with a bounded cache.

The code for each compiled shape keeps megabytes and over a hundred memory mappings, of which Linux
allows 65,530. A notebook that fits many corpora would run out, so the oldest code is dropped.
"""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax

T = TypeVar("T")

CAPACITY = 64  # the number of entries that the cache keeps

# These options keep each operation on one core, since the chains already use all of them. An
# operation that XLA shares among cores is not vectorized unless its size divides evenly. And a loop
# that holds such an operation, or calls a library, cannot be compiled as `loops.one_kernel` asks.
ONE_CORE_OPTIONS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter"}

# Code whose inputs have fewer numbers than this takes longer to compile than to run.
SMALL_INPUTS = 30_000

_cache: OrderedDict[Hashable, Any] = OrderedDict()

# This lock guards the cache. It is also held while a NumPyro program runs, since all threads share
# one stack of handlers. Compiling can run a program, so two locks could wait for each other.
lock = threading.RLock()


def effort_options(inputs: object, runs_often: bool = True) -> dict[str, Any]:
    """The options that spare XLA the optimizing that would not pay for inputs of this size.

    At level 1 small loops run as fast as at the usual level. At level 0, which saves a third of the
    compiling, they take three times as long. That was measured on a CPU, and is used only there.
    """
    n_numbers = sum(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(inputs))
    if n_numbers >= SMALL_INPUTS or jax.default_backend() != "cpu":
        return {}
    return {"xla_backend_optimization_level": 1 if runs_often else 0}


def default_device() -> jax.Device | str | None:
    """What `jax.default_device` has chosen in this thread, if anything. Code is compiled for it."""
    return jax.config.jax_default_device  # type: ignore[attr-defined]


def remembered(key: tuple[Hashable, ...], build: Callable[[], T]) -> T:
    """Return the cached value for `key` on the present device, calling `build` if there is none.

    When the cache is full, the entry that was used least recently is dropped.
    """
    key = *key, default_device()
    with lock:
        if key not in _cache:
            _cache[key] = build()
            if len(_cache) > CAPACITY:
                _cache.popitem(last=False)
        _cache.move_to_end(key)
        return _cache[key]


def compiled(function: Callable[..., T], donate: tuple[int, ...] = ()) -> Callable[..., T]:
    """Compile `function` once for each shape of its arguments.

    Positional arguments are traced, and keyword arguments are static. `donate` lists the positions
    of the arguments whose memory the result may reuse; the caller must not read those again.
    """

    @functools.wraps(function)
    def call(*args: object, **static: Hashable) -> T:
        leaves, structure = jax.tree.flatten(args)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            # The call is inside a user's `jit`, where the corpus is a constant. The barrier stops
            # XLA from folding that constant in, which takes seconds, and leaves a kernel with
            # inputs that it never reads, at which JAX 0.10 aborts the process.
            return function(*jax.lax.optimization_barrier(args), **static)

        shapes = tuple(_shape_and_type(leaf) for leaf in leaves)
        float_type = jax.dtypes.canonicalize_dtype(float)
        key = (function, donate, structure, shapes, tuple(static.items()), float_type)

        def build() -> Callable[..., T]:
            # JAX's own caches live as long as the function object, so each entry gets a new one.
            bound = functools.partial(function, **static)
            options = ONE_CORE_OPTIONS | effort_options(args)
            jitted = jax.jit(bound, donate_argnums=donate, compiler_options=options)
            # Compile now, while the lock is held, so that several threads do not all compile it.
            jitted.lower(*args).compile()
            return jitted

        return remembered(key, build)(*args)

    return call


def _shape_and_type(leaf: object) -> tuple[object, object]:
    """The shape and type of an array, or of a plain Python number."""
    return getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf))


def ceil_div(numerator: int, denominator: int) -> int:
    """The quotient of two integers, rounded up."""
    return -(-numerator // denominator)


def bucket(size: int) -> int:
    """The size to pad an array to, so that arrays of similar sizes share compiled code.

    Sizes up to 4,096 become 64, 256, 1,024 or 4,096. Larger ones grow by at most a quarter.
    """
    bits = (size - 1).bit_length()
    if size <= 4096:
        return max(64, 4 ** ceil_div(bits, 2))
    step = 1 << (bits - 3)
    return ceil_div(size, step) * step
