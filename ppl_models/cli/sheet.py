"""The CSV file that `classify` and `apply` write: the input's own columns, and then the results."""

import argparse
from pathlib import Path

import pandas as pd

from ppl_models.cli.output import require_writable
from ppl_models.data.export import write_csv
from ppl_models.data.labels import spelling_key
from ppl_models.errors import InputError, warn


def require_sheet(args: argparse.Namespace) -> None:
    """Refuse an `--out` that cannot be written, or that does not name a CSV file."""
    require_writable("--out", args.out, args.file, "filled.csv")
    if Path(args.out).suffix.lower() != ".csv":
        raise InputError(f"--out {args.out}: the result is CSV. Give a name that ends in .csv.")


def write_sheet(frame: pd.DataFrame, found: pd.DataFrame, path: str) -> None:
    """Write the input `frame` with the results in `found` beside it, and count the warnings."""
    suffix = _free_suffix(frame.columns, found.columns)
    added = {name + suffix: column.to_numpy() for name, column in found.round(4).items()}
    if suffix:
        first_added = next(iter(added))
        warn(f"The file's own columns were kept, so the new ones are {first_added} and so on.")
    write_csv(pd.concat([frame, pd.DataFrame(added, index=frame.index)], axis=1), path)
    warnings = found["warning"]
    for warning, n_rows in warnings[warnings != ""].value_counts().items():
        print(f'Rows marked "{warning}" in the column warning{suffix}: {n_rows:,}')


def _free_suffix(own_names: pd.Index, new_names: pd.Index) -> str:
    """The first of "", "_2", "_3" and so on with which none of the new names is already taken."""
    taken = {spelling_key(name) for name in own_names}
    suffix = ""
    number = 1
    while any(spelling_key(name + suffix) in taken for name in new_names):
        number += 1
        suffix = f"_{number}"
    return suffix
