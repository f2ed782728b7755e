"""The `ppl-models` command: a thin layer over the Python API."""

import contextlib
import gc
import importlib
import io
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence

from ppl_models.caching import keep_compiled
from ppl_models.cli.options import parser
from ppl_models.cli.output import BAD_INPUT, INTERRUPTED, complain
from ppl_models.errors import InputError, ModelWarning
from ppl_models.progress import status_line


@contextlib.contextmanager
def _terminated_gently() -> Iterator[None]:
    """SIGTERM, by which a scheduler stops a job, counts as Ctrl-C."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, earlier)
        yield


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = parser().parse_args(argv)
    gc.set_threshold(100_000)  # importing and tracing make many objects, and little garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may lack some of the users' words
        sys.stdout.reconfigure(errors="backslashreplace")
    with _terminated_gently(), warnings.catch_warnings():
        warnings.simplefilter("always", ModelWarning)
        warnings.showwarning = lambda warning, *_, **__: complain("note", warning)
        try:
            with status_line() as show:
                show("loading JAX and NumPyro")
                command = importlib.import_module(f"ppl_models.cli.{args.command}")
                if not args.no_cache:
                    keep_compiled()
            return int(command.run(args))
        except (InputError, OSError) as error:
            complain("error", error)
            return BAD_INPUT
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return INTERRUPTED
