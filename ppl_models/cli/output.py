"""What every command gives back: its exit status, its complaints and its files."""

import ast
import contextlib
import errno
import io
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from ppl_models.cli.options import WITH_FLAGS, flag
from ppl_models.errors import Argument, InputError, Message, ModelWarning
from ppl_models.files import is_same_file

# The exit statuses. The last is what a shell reports of a program that Ctrl-C has stopped.
DONE = 0
DISAGREE = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
INTERRUPTED = 130

# Each of these flags is given once for each entry of its argument in Python.
_REPEATED_FLAGS = ("missing", "unlabeled", "dates")

# A closed pipe, the same on Windows, and a closed terminal.
_READER_IS_GONE = (errno.EPIPE, errno.EINVAL, errno.EIO)


class _StreamThatMayClose:
    """Standard output or error, which drops its text once nobody is left to read it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._unless_closed(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._unless_closed(self._stream.flush)

    def _unless_closed(self, output: Callable[[], object]) -> None:
        try:
            output()
        except OSError as error:
            if error.errno not in _READER_IS_GONE:
                raise
            # Python flushes the stream once more at exit, and would complain then.
            with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def surviving_closed_pipes() -> Iterator[None]:
    """Let a command go on to write its files when its output is cut off, as by `| head`."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may lack some of the users' words
        sys.stdout.reconfigure(errors="backslashreplace")
    out: Any = sys.stdout and _StreamThatMayClose(sys.stdout)
    err: Any = sys.stderr and _StreamThatMayClose(sys.stderr)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        yield
        if out:
            out.flush()


def with_flags(message: str) -> str:
    """A message of the Python API, with each argument that it carries spelled as its flag."""
    if isinstance(message, Message):
        return "".join(map(with_flags, message.parts))
    return _as_flag(message) if isinstance(message, Argument) else str(message)


def _as_flag(argument: Argument) -> str:
    """For example, `language="ja"` becomes `--language ja`, and `draws=False` `--no-draws`."""
    if argument in ("draws=False", "header=False"):
        return f"--no-{argument.removesuffix('=False')}"
    name, equals, value = argument.removesuffix("=True").partition("=")
    if name not in WITH_FLAGS:
        return f"{name} (in Python)" if equals and not value else argument
    if name in _REPEATED_FLAGS and value.startswith(("[", "{")):
        given = ast.literal_eval(value)
        if isinstance(given, dict):
            given = [f"{key}={entry}" for key, entry in given.items()]
        return " ".join(f"{flag(name)} {_for_shell(str(entry))}" for entry in given or [""])
    if value == "None":
        return f'{flag(name)} ""'
    unquoted = value.strip("\"'")
    return f"{flag(name)} {unquoted if unquoted.isalnum() else value}".rstrip()


def _for_shell(value: str) -> str:
    return shlex.quote(value) if value else '""'


def complain(kind: str, problem: Exception | str) -> None:
    """Print a note or an error on standard error."""
    message = problem.args[0] if isinstance(problem, InputError | ModelWarning) else str(problem)
    print(f"{kind}: {with_flags(message)}", file=sys.stderr)


def require_writable(option: str, out: str | None, source: str | None, example: str) -> None:
    """Refuse a file that cannot be written before a long fit, and not after it."""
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
