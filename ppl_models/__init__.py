"""Probabilistic models of text, each as a NumPyro program, a Gibbs sampler and an EM routine."""

import lazy_loader

from ppl_models import forking, importing

forking.watch()

# The public names are in __init__.pyi. Each is imported when it is first used.
_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with importing.collector_paused():
        globals()[name] = _import_name(name)  # so that this is not called for it again
    return globals()[name]
