"""The error and the warning that users meet."""

import os
import sys
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


class Argument(str):
    """An argument in a message, as Python spells it: `min_df`, `text=` or `language="ja"`."""


class Message(str):
    """Joined text that remembers its parts, so that the command can name each Argument's flag."""

    parts: tuple[str, ...]

    def __new__(cls, *parts: str) -> "Message":
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message


class InputError(ValueError):
    """An argument, file or corpus that cannot be used. The message says what to change."""

    def __init__(self, *parts: str) -> None:
        super().__init__(Message(*parts))


class ModelWarning(UserWarning):
    """Something about the data or a fit that changes how its results should be read."""


def warn(*parts: str) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(Message(*parts), ModelWarning, stacklevel=level)
