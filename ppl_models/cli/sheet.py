"""The filled sheet: a file's own rows and columns, and then what was found."""

import argparse
from pathlib import Path

import pandas as pd

from ppl_models.cli.output import require_writable
from ppl_models.data.export import write_csv
from ppl_models.data.labels import spelling_key
from ppl_models.errors import InputError, warn


def require_sheet(args: argparse.Namespace) -> None:
    require_writable("--out", args.out, args.file, "filled.csv")
    if Path(args.out).suffix.lower() != ".csv":
        raise InputError(f"--out {args.out}: the result is CSV. Give a name that ends in .csv.")


def write_sheet(frame: pd.DataFrame, found: pd.DataFrame, path: str) -> None:
    """If a name is taken, all the new columns get the same free number."""
    taken, suffix, number = {spelling_key(name) for name in frame.columns}, "", 1
    while any(spelling_key(name + suffix) in taken for name in found):
        number += 1
        suffix = f"_{number}"
    added = {name + suffix: column.to_numpy() for name, column in found.round(4).items()}
    if suffix:
        warn(
            f"The file's own columns were kept, so the new ones are {next(iter(added))} and so on."
        )
    write_csv(pd.concat([frame, pd.DataFrame(added, frame.index)], axis=1), path)
    for warning, rows in found["warning"][found["warning"] != ""].value_counts().items():
        print(f'Rows marked "{warning}" in the column warning{suffix}: {rows:,}')
