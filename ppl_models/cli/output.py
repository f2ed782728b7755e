"""What every command gives back: its exit status, its complaints and its files."""

import os
import sys
from pathlib import Path

from ppl_models.cli.options import WITH_FLAGS, flag
from ppl_models.errors import Argument, InputError, Message, ModelWarning
from ppl_models.files import is_same_file

DONE, DISAGREE, BAD_INPUT, INCONCLUSIVE, INTERRUPTED = 0, 1, 2, 3, 130


def with_flags(message: str) -> str:
    """A message of the Python API, with each argument that it carries spelled as its flag."""
    if isinstance(message, Message):
        return "".join(map(with_flags, message.parts))
    if not isinstance(message, Argument):
        return str(message)
    if message in ("draws=False", "header=False"):
        return f"--no-{message.partition('=')[0]}"
    name, equals, value = message.removesuffix("=True").partition("=")
    if name not in WITH_FLAGS:
        return f"{name} (in Python)" if equals and not value else message
    if value.startswith("["):
        value = value[1:-1] or '""'
    bare = value.strip("\"'")
    return f"{flag(name)} {bare if bare.isalnum() else value}".rstrip()


def complain(kind: str, problem: Exception | str) -> None:
    message = problem.args[0] if isinstance(problem, InputError | ModelWarning) else str(problem)
    print(f"{kind}: {with_flags(message)}", file=sys.stderr)


def require_writable(option: str, out: str | None, source: str | None, example: str) -> None:
    """Fail before a long fit, not after it."""
    if out is None:
        return
    path = Path(os.path.realpath(os.path.expanduser(out)))
    if not path.parent.is_dir():
        raise InputError(f"{option} {out}: there is no folder {path.parent}. Create it first.")
    if path.is_dir():
        raise InputError(f"{option} {out} is a folder. Give a file name, such as {example}.")
    if source is not None and is_same_file(out, source):
        raise InputError(f"{option} {out} would overwrite the documents. Give another name.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{option} {out}: the folder {path.parent} cannot be written to.")
