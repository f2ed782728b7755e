"""The `ppl-models` command: a thin layer over the Python API."""

import argparse
import contextlib
import gc
import importlib
import sys
import warnings
from collections.abc import Sequence

from ppl_models.caching import keep_compiled
from ppl_models.cli.options import parser
from ppl_models.cli.output import BAD_INPUT, INTERRUPTED, complain, surviving_closed_pipes
from ppl_models.cli.signals import stopping_promptly
from ppl_models.errors import InputError, ModelWarning
from ppl_models.progress import status_line


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = parser().parse_args(argv)
    gc.set_threshold(100_000)  # importing and tracing make many objects, and little garbage
    saves_results = getattr(args, "out", None) is not None
    with surviving_closed_pipes():
        with contextlib.suppress(KeyboardInterrupt), stopping_promptly(saves_results) as stop:
            try:
                status = _run(args)
            except Exception:
                # An import that Ctrl-C cuts short may turn it into any other error.
                if not stop.made:
                    raise
            if not stop.made:
                return status
        print("interrupted", file=sys.stderr)
        return INTERRUPTED


def _run(args: argparse.Namespace) -> int:
    shown: set[str] = set()

    def show_note(message: Exception | str, *where: object, **more: object) -> None:
        """Show each warning once, though the printout, the report and the tables all raise it."""
        if str(message) not in shown:
            shown.add(str(message))
            complain("note", message)

    with warnings.catch_warnings():
        warnings.simplefilter("always", ModelWarning)
        warnings.showwarning = show_note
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
