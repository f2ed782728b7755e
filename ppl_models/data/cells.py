"""Single cells that mean something other than what they say."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from ppl_models.data.export import is_formula
from ppl_models.data.tag_cells import printed_collection
from ppl_models.data.validation import is_collection
from ppl_models.errors import Argument, InputError, warn

# What R, Excel, pandas and databases write in an empty cell.
_MARK = re.compile(r"NA|#?N/A|<NA>|NaN|nan|NULL|null|\\N|#(?:VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!)")


def warn_of_marks(columns: Mapping[object, pd.Series], origin: str) -> None:
    found = [
        (name, cell.strip())
        for name, column in columns.items()
        for cell in column.tolist()
        if isinstance(cell, str) and len(cell) < 12 and _MARK.fullmatch(cell.strip())
    ]
    if found:
        names, marks = (list(dict.fromkeys(part)) for part in zip(*found, strict=True))
        warn(
            f"{origin}: {', '.join(marks)} was read as typed, in {len(found):,} cells of the "
            f"columns {names}. If it marks an empty cell, pass ",
            Argument(f"missing={marks[:1]}"),
            "; to keep it, ",
            Argument("missing=[]"),
            ".",
        )


def missing_marks(missing: object) -> tuple[str, ...]:
    """The option `missing`, checked."""
    if missing is None:
        return ()
    marks = list(missing) if is_collection(missing) else [missing]
    if not all(isinstance(mark, str) for mark in marks):
        raise InputError(f'missing must be a list of strings, such as ["NA"], not {missing!r:.60}.')
    return tuple(str(mark).strip() for mark in marks)


def emptied(table: pd.DataFrame, columns: list[object], marks: Sequence[str]) -> pd.DataFrame:
    """The table, with None for those marks in these columns."""
    if not marks:
        return table
    table = table.copy()
    for name in columns:
        kept = [None if isinstance(x, str) and x.strip() in marks else x for x in table[name]]
        table[name] = pd.Series(kept, table.index, object)
    return table


def unguarded(cell: object) -> object:
    """Without the apostrophe by which an exported sheet keeps text from running as a formula."""
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and is_formula(cell[1:]) else cell


def as_label(cell: object) -> object:
    is_list = isinstance(cell, str) and cell.startswith(("['", '["', "[]"))
    items = printed_collection(str(cell)) if is_list else None
    return items if items is not None and len(items) < 2 else unguarded(cell)
