"""Reads and writes groups of named arrays in one netCDF-4 file, whole or not at all.

It uses h5netcdf directly. While a Dask client is open, xarray takes a lock that fails.
"""

import contextlib
import io
import os
import uuid
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5netcdf
import h5py
import numpy as np

from tdlab._support import checks as check
from tdlab._support.types import Array, FilePath


class Variable(NamedTuple):
    dims: tuple[str, ...]
    values: Array


class Group(NamedTuple):
    attributes: dict[str, Any]
    variables: dict[str, Variable]

    def checksum(self) -> str:
        total = zlib.crc32(self.attributes["settings"].encode())
        for name in sorted(self.variables):
            values = np.ascontiguousarray(self.variables[name].values)
            content = repr(values.tolist()).encode() if values.dtype == object else values.data
            total = zlib.crc32(content, zlib.crc32(f"{name}{values.shape}".encode(), total))
        return f"{total:08x}"


def resolved(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"the path is {check.show(path)}; pass text or a pathlib.Path")
    return Path(os.path.realpath(Path(path).expanduser()))


def _fill(node: Any, group: Group) -> None:
    node.attrs.update(group.attributes)
    node.dimensions = {
        dim: size
        for dims, values in group.variables.values()
        for dim, size in zip(dims, values.shape, strict=True)
    }
    for name, (dims, values) in group.variables.items():
        kind = h5py.string_dtype() if values.dtype == object else values.dtype
        variable = node.create_variable(name, dims, kind)
        if values.size:
            variable[...] = values


def write(path: FilePath, root: Group, members: Sequence[Group] = ()) -> None:
    content = io.BytesIO()  # HDF5 never sees the disk, so a full one is an ordinary error
    with h5netcdf.File(content, "w") as file:
        _fill(file, root)
        for number, member in enumerate(members):
            _fill(file.create_group(f"learner_{number}"), member)
    target = resolved(path)
    partial = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as output:
            output.write(content.getbuffer())
            output.flush()
            os.fsync(output.fileno())
        os.replace(partial, target)
    except OSError as error:
        kept = "; the file already there is unchanged" if target.is_file() else ""
        message = f"cannot save to {path}: {error.strerror or error}{kept}"
        raise OSError(error.errno, message) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _group(node: Any) -> Group:
    variables = {
        name: Variable(x.dimensions, np.asarray(x[...])) for name, x in node.variables.items()
    }
    return Group(dict(node.attrs), variables)


def read(path: FilePath) -> tuple[Group, list[Group]]:
    with resolved(path).open("rb") as content:
        try:
            with h5netcdf.File(content, "r", phony_dims="sort", decode_vlen_strings=True) as file:
                names = sorted(file.groups, key=lambda name: (len(name), name))
                return _group(file), [_group(file.groups[name]) for name in names]
        except MemoryError:
            raise
        except Exception as error:  # HDF5 reports damage through many types
            raise ValueError(
                f"{path} is truncated, damaged or not a tdlab result file "
                f"({check.show(str(error))}); use another path or a backup"
            ) from None
