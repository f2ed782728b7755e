"""The contracts that a model of your own meets, under the public package's name."""

from inference.contracts import EM, Routines, Sampler

__all__ = ["EM", "Routines", "Sampler"]
