"""One netCDF file with a header. `docs/saved-fits.md` describes the format.

Every released format must keep opening: to change it, raise FORMAT_VERSION, convert older files
as they are read, and add small files of the new version to the tests.
"""

import hashlib
import io
import os
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
import xarray as xr

from inference.drivers import interrupts
from ppl_models.errors import InputError
from ppl_models.files import write_atomically
from ppl_models.results import encoding

FORMAT = "ppl-models fit"
FORMAT_VERSION = 3
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SEAL = b"ppl-models sha256"
_SEAL_SIZE = len(_SEAL) + 32

File = str | os.PathLike[str] | BinaryIO
Header = dict[str, Any]  # JSON
Groups = dict[str, xr.Dataset]


def write(file: File, header: Header, groups: Groups, compress: bool = True) -> int:
    """Write the header and the groups as one file, and return its size in bytes."""
    text = np.frombuffer(encoding.dumps(header).encode(), np.uint8)
    groups = groups | {"header": xr.Dataset({"json": ("byte", text)})}
    nodes = {name: _storable(group, compress) for name, group in groups.items()}
    root = xr.Dataset(attrs={"format": FORMAT, "format_version": FORMAT_VERSION})
    tree = xr.DataTree.from_dict({"/": root} | nodes)
    # Ctrl-C is deferred, since h5py runs many weak-reference callbacks, which would swallow it.
    # The image is built in memory, since HDF5 does not fail cleanly when a disk fills up. It is
    # released at once: Python 3.12.1 crashes on collecting such a view from an error's traceback.
    with interrupts.deferred(), tree.to_netcdf(engine="h5netcdf") as image:
        if isinstance(file, str | os.PathLike):
            write_atomically(file, image, _seal(image))
        else:
            _binary(file, "write").write(b"".join([image, _seal(image)]))
        return len(image) + _SEAL_SIZE


def _seal(image: bytes | memoryview) -> bytes:
    """A checksum of the whole image. It is written after the image, where readers do not look."""
    return _SEAL + hashlib.sha256(image).digest()


def _binary(file: Any, method: str) -> Any:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        mode = f'"{method[0]}b"'
        raise InputError(f"give a path, or a file opened with {mode}, not {type(file).__name__}")
    return file


def _storable(data: xr.Dataset, compress: bool) -> xr.Dataset:
    """The group with coordinates that any netCDF reader takes. The header has the exact ones."""
    data = data.copy()
    for axis, names in data.coords.items():
        index = names.to_index()
        if index.dtype.kind in "iuf":
            continue
        if index.inferred_type == "integer" and all(abs(number) < 2**63 for number in index):
            plain = np.array(index, int)
        else:
            texts = (str(name).encode(errors="replace").decode() for name in index)
            plain = np.array([text.replace("\0", "") for text in texts], object)
        data = data.assign_coords({axis: (names.dims, plain)})
    for variable in data.data_vars.values():
        variable.encoding = {"zlib": True, "complevel": 1} if compress and variable.size > 1 else {}
    return data


def read(file: File) -> tuple[Header, Groups]:
    """The header and the groups of a file, in memory."""
    with interrupts.deferred():  # for h5py's callbacks, as in `write`
        if not isinstance(file, str | os.PathLike):
            groups = _groups(_binary(file, "read"), getattr(file, "name", "the file"))
        elif (path := Path(file).expanduser()).is_file():
            # Never by name: xarray would answer from an older file of that name that is still open.
            with path.open("rb") as opened:
                groups = _groups(opened, path)
        else:
            raise InputError(f"there is no file {path}")
    return encoding.loads(groups["header"]["json"].values.tobytes().decode()), groups


def _groups(file: BinaryIO, name: object) -> Groups:
    """The file's groups, in memory, once it is known to be a whole fit of a known format."""
    foreign = InputError(f"{name} is not a fit saved by ppl-models; make one with fit.save(path)")
    data = file.read(len(_HDF5_SIGNATURE))
    # One wrong byte in the signature is taken for damage, and more for another kind of file.
    if sum(a != b for a, b in zip(data, _HDF5_SIGNATURE, strict=False)) > 1:
        raise foreign
    data += file.read()
    is_whole = data.endswith(_seal(memoryview(data)[:-_SEAL_SIZE]))
    try:
        with h5py.File(io.BytesIO(data)) as root:  # one number only: HDF5 can hang on damaged text
            version = root.attrs.get("format_version")
            has_seal = data[-_SEAL_SIZE:].startswith(_SEAL)
            if not has_seal and str(root.attrs.get("format")) != FORMAT:
                raise foreign
        if version is not None and version > FORMAT_VERSION:
            raise InputError(
                f"{name} has format {version}, which is newer than this ppl-models reads "
                f"({FORMAT_VERSION}); upgrade ppl-models"
            )
        if not is_whole and (has_seal or version != 1):  # format 1 has no seal
            raise OSError("its checksum is wrong or missing")
        with xr.open_datatree(io.BytesIO(data), engine="h5netcdf") as tree:
            return {name: node.to_dataset().load() for name, node in tree.children.items()}
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, OverflowError, TypeError, ValueError) as error:
        message = f"{name} is truncated or damaged; copy or save it again ({error})"
        raise InputError(message) from error
