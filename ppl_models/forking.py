"""Noticing a fork of a process in which JAX runs. JAX's threads are not copied, so it hangs."""

import os
import sys

from ppl_models.errors import InputError

_forked_from_jax = [False]


def _note_fork() -> None:
    # JAX has no public way to ask this without starting. Its lock may be held, so none is taken.
    _forked_from_jax[0] = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)


def refuse_if_forked() -> None:
    if _forked_from_jax[0]:
        raise InputError(
            "This process was forked from one that had used JAX, and would hang. Start workers "
            'with multiprocessing.get_context("spawn"), or use joblib.Parallel.'
        )
