"""Probabilistic models of text, each as a NumPyro program, a Gibbs sampler and an EM routine."""

import gc

import lazy_loader

from ppl_models import forking

forking.watch()

# The public names are in __init__.pyi. Each is imported when it is first used.
_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    # Importing JAX, NumPyro and pandas makes many objects and no garbage, and yet the collector
    # would spend a fifth of the time going through them.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _import_name(name)
    finally:
        if was_collecting:
            # This pair makes the new objects count as old, so that they are not gone through next.
            gc.freeze()
            gc.unfreeze()
            gc.enable()
