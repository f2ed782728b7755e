"""What every command gives back: its exit status, its complaints and its files."""

import os
import sys
from pathlib import Path

from ppl_models.cli.options import with_flags
from ppl_models.errors import InputError, ModelWarning

DONE, DISAGREE, BAD_INPUT, INCONCLUSIVE, INTERRUPTED = 0, 1, 2, 3, 130


def complain(kind: str, problem: Exception | str) -> None:
    message = problem.args[0] if isinstance(problem, InputError | ModelWarning) else str(problem)
    print(f"{kind}: {with_flags(message)}", file=sys.stderr)


def require_writable(flag: str, out: str | None, source: str | None, example: str) -> None:
    """Fail before a long fit, not after it."""
    if out is None:
        return
    path = Path(os.path.realpath(os.path.expanduser(out)))
    if not path.parent.is_dir():
        raise InputError(f"{flag} {out}: there is no folder {path.parent}. Create it first.")
    if path.is_dir():
        raise InputError(f"{flag} {out} is a folder. Give a file name, such as {example}.")
    if source is not None and path == Path(os.path.realpath(os.path.expanduser(source))):
        raise InputError(f"{flag} {out} would overwrite the documents. Give another name.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{flag} {out}: the folder {path.parent} cannot be written to.")
