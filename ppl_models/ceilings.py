"""Limits that catch a mistaken input, and that an environment variable can raise."""

import os

from ppl_models.errors import InputError

CLASSES = 2000
UNPACKED_BYTES, UNPACKED_RATIO = 500_000_000, 20  # text packs to about a third of its size


def _ceiling(variable: str, usual: int) -> int:
    try:
        return int(float(os.environ.get(variable) or usual))
    except (ValueError, OverflowError):
        raise InputError(f"{variable} must be a number, such as {usual}.") from None


def most_unpacked(packed: int) -> int:
    """The bytes that a compressed file of this size may hold."""
    return _ceiling("PPL_MODELS_MAX_UNPACKED", UNPACKED_BYTES + UNPACKED_RATIO * packed)


def require_unpacked(path: object, packed: int, unpacked: int) -> None:
    if unpacked > (most := most_unpacked(packed)):
        raise InputError(
            f"{path} is {packed / 1e6:,.1f} MB, and unpacks to more than the limit of "
            f"{most / 1e6:,.1f} MB. If it is really so large, and memory allows, set the "
            "environment variable PPL_MODELS_MAX_UNPACKED to a number of bytes, such as 4e9."
        )


def require_classes(n_classes: int) -> None:
    if n_classes > (most := _ceiling("PPL_MODELS_MAX_CLASSES", CLASSES)):
        raise InputError(
            f"The labels have {n_classes:,} classes, and the limit is {most:,}. Is that column an "
            "id? If they are classes, and memory allows, set the environment variable "
            "PPL_MODELS_MAX_CLASSES to their number."
        )
