"""Probabilistic models of text, each as a NumPyro program, a Gibbs sampler and an EM routine."""

import lazy_loader

from ppl_models import forking

forking.watch()

# The public names are in __init__.pyi. Each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
