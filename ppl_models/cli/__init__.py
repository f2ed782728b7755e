"""The `ppl-models` command: a thin layer over the Python API."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence

from ppl_models.cli import check, classify, fit
from ppl_models.cli.output import BAD_INPUT, INTERRUPTED, complain
from ppl_models.errors import InputError, ModelWarning

_COMMANDS = {
    "check": (check, "check that Gibbs, EM and NumPyro agree"),
    "fit": (fit, "fit a model to a file, and print what it found"),
    "classify": (classify, "fill in the missing labels of a file"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="ppl-models",
        description="Fit probabilistic models of text, and check their samplers.",
        epilog="Exit status: 0 done or agree, 1 disagree, 2 bad input, 3 inconclusive.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may lack some of the users' words
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", ModelWarning)
        warnings.showwarning = lambda warning, *_, **__: complain("note", warning)
        try:
            return int(args.run(args))
        except (InputError, OSError) as error:
            complain("error", error)
            return BAD_INPUT
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return INTERRUPTED
