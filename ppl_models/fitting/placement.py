"""Keeping the serial kernels off a GPU, where they would draw one token at a time."""

import contextlib

import jax

from inference.backend import devices
from ppl_models.errors import InputError, warn

SERIAL_SWEEPS = ("sequential", "sparse", "textbook")


def device_for(sweep: str | None) -> contextlib.AbstractContextManager:
    """A `with` block in which JAX computes where this kernel belongs."""
    if not _is_out_of_place(sweep):
        return contextlib.nullcontext()
    try:
        cpu, *_ = jax.local_devices(backend="cpu")
    except RuntimeError:
        raise InputError(
            f"sweep={sweep!r} is for a CPU, which JAX has been told not to use; add it to the "
            "environment variable JAX_PLATFORMS, as in JAX_PLATFORMS=cuda,cpu"
        ) from None
    return jax.default_device(cpu)


def warn_if_resumed_on_host(sweep: str | None) -> None:
    """Say that a fit will not use the GPU, since whoever resumes it there may expect it to."""
    if _is_out_of_place(sweep):
        warn(
            f"This fit was made by the {sweep} sweep, which is for a CPU. Its chains go on there, "
            "with the draws that an unbroken run would have made. To use the GPU, fit again."
        )


def _is_out_of_place(sweep: str | None) -> bool:
    return sweep in SERIAL_SWEEPS and devices.accelerated()
