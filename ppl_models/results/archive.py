"""One netCDF file with a header. `docs/saved-fits.md` describes the format.

Every released format must keep opening: to change it, raise FORMAT_VERSION, convert older files
as they are read, and add small files of the new version to the tests.
"""

import os
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ppl_models.errors import InputError
from ppl_models.files import write_atomically
from ppl_models.results import encoding

FORMAT, FORMAT_VERSION = "ppl-models fit", 2
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"

Header = dict[str, Any]  # JSON
Groups = dict[str, xr.Dataset]


def write(path: str | os.PathLike[str], header: Header, groups: Groups) -> None:
    text = np.frombuffer(encoding.dumps(header).encode(), np.uint8)
    groups = groups | {"header": xr.Dataset({"json": ("byte", text)})}
    root = xr.Dataset(attrs={"format": FORMAT, "format_version": FORMAT_VERSION})
    tree = xr.DataTree.from_dict({"/": root} | {n: _storable(g) for n, g in groups.items()})
    # Built in memory, since HDF5 does not fail cleanly when a disk fills up.
    # Released at once: Python 3.12.1 crashes on collecting such a view from an error's traceback.
    with tree.to_netcdf(engine="h5netcdf") as image:
        write_atomically(path, image)


def _storable(data: xr.Dataset) -> xr.Dataset:
    """Coordinates that any netCDF reader takes; the header has the exact ones."""
    data = data.copy()
    for axis, names in data.coords.items():
        index = names.to_index()
        if index.dtype.kind not in "iuf":
            printable = [str(x).encode(errors="replace").decode().replace("\0", "") for x in index]
            whole = index.inferred_type == "integer"
            plain = np.array(index, int) if whole else np.array(printable, object)
            data = data.assign_coords({axis: (names.dims, plain)})
    for variable in data.data_vars.values():
        # zlib also adds a checksum, so that a damaged file is not read as a good one.
        variable.encoding = {"zlib": True, "complevel": 1} if variable.size > 1 else {}
    return data


def read(path: str | os.PathLike[str]) -> tuple[Header, Groups]:
    groups = _groups(Path(path).expanduser())
    return encoding.loads(groups["header"]["json"].values.tobytes().decode()), groups


def _groups(path: Path) -> Groups:
    """The file's groups, in memory, once it is known to be a whole fit of a known format."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    foreign = InputError(f"{path} is not a fit saved by ppl-models; make one with fit.save(path)")
    # Never by name: xarray would answer from an older file of that name that is still open.
    with path.open("rb") as file:
        if not _HDF5_SIGNATURE.startswith(file.read(len(_HDF5_SIGNATURE))):
            raise foreign
        try:
            with h5py.File(file) as root:
                kind, version = root.attrs.get("format"), root.attrs.get("format_version")
            if str(kind) != FORMAT:
                raise foreign
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {version}, which is newer than this ppl-models reads "
                    f"({FORMAT_VERSION}); upgrade ppl-models"
                )
            file.seek(0)
            with xr.open_datatree(file, engine="h5netcdf") as tree:
                return {name: node.to_dataset().load() for name, node in tree.children.items()}
        except (OSError, KeyError, RuntimeError, OverflowError) as error:
            message = f"{path} is truncated or damaged; copy or save it again ({error})"
            raise InputError(message) from error
