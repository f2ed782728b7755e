"""The error and the warning that users meet."""

import os
import sys
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


class InputError(ValueError):
    """An argument, file or corpus that cannot be used. The message says what to change."""


class ModelWarning(UserWarning):
    """Something about the data or a fit that changes how its results should be read."""


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ModelWarning, stacklevel=level)
