"""The error and the warning that users meet."""

import os
import sys
import warnings

_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep


class Argument(str):
    """The part of a message that names an argument, such as `min_df`, `text=` or `language="ja"`.

    It is spelled as in Python. The command line shows the matching flag in its place.
    """


class Message(str):
    """A string that remembers its parts, so that the command line can find each `Argument`."""

    parts: tuple[str, ...]

    def __new__(cls, *parts: str) -> "Message":
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message


class InputError(ValueError):
    """The error for an argument, file or corpus that cannot be used.

    It is a `ValueError`, and its message says what to change.

    Parameters
    ----------
    *parts : str
        The pieces of the message, which are joined with nothing between them.

    Examples
    --------
    >>> from ppl_models import CTM, InputError
    >>> try:
    ...     CTM(0)
    ... except InputError as error:
    ...     print(error)
    n_topics must be a whole number of at least 1, not 0
    """

    def __init__(self, *parts: str) -> None:
        super().__init__(Message(*parts))


class NoRoutineError(InputError):
    """A model has no hand-written routine for what was asked, and none can be derived."""


class ModelWarning(UserWarning):
    """A warning about the data or a fit that changes how the results should be read."""


def warn(*parts: str) -> None:
    """Issue a `ModelWarning` that points at the user's line, however deep the cause was found."""
    frame = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame = frame.f_back
        level += 1
    warnings.warn(Message(*parts), ModelWarning, stacklevel=level)
