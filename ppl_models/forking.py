"""Refusing to work in a process that was forked from one that had used JAX.

A fork does not copy JAX's threads, so the child would hang at its first computation.
"""

import os
import sys

from ppl_models.errors import InputError


class _ThisProcess:
    """What is known of how the current process began."""

    forked_from_jax = False


def watch() -> None:
    """Have every later fork record whether JAX had started. Windows has no forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_record_fork)


def _record_fork() -> None:
    # JAX has no public way to ask whether it has started without starting it, so this reads its
    # table of backends. It takes no lock, since a thread of the parent may have been holding it.
    bridge = sys.modules.get("jax._src.xla_bridge")
    _ThisProcess.forked_from_jax = bool(getattr(bridge, "_backends", None))


def refuse_if_forked() -> None:
    """Raise an `InputError` if using JAX in this process would hang."""
    if _ThisProcess.forked_from_jax:
        raise InputError(
            "This process was forked from one that had used JAX, and would hang. Start workers "
            'with multiprocessing.get_context("spawn"), or use joblib.Parallel.'
        )
