"""NUTS, SVI and log densities for any NumPyro program that takes no arguments, in float64."""

from inference.programs.densities import log_density, unconstrained_log_density
from inference.programs.nuts import NutsRun, run_nuts
from inference.programs.svi import SviRun, run_svi
from inference.programs.tracing import Arrays, Program, jit_with_constants

__all__ = [
    "Arrays",
    "NutsRun",
    "Program",
    "SviRun",
    "jit_with_constants",
    "log_density",
    "run_nuts",
    "run_svi",
    "unconstrained_log_density",
]
