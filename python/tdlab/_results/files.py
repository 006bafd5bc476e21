"""Results and comparisons as files."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tdlab._engine.experiment import Experiment
from tdlab._engine.snapshot import Snapshot
from tdlab._results import format_1, format_2, netcdf
from tdlab._results.netcdf import Group
from tdlab._support.types import FilePath


class Saved(NamedTuple):
    experiment: Experiment
    snapshot: Snapshot


def _sealed(group: Group) -> Group:
    return group._replace(attributes=group.attributes | {"checksum": group.checksum()})


def save(path: FilePath, content: Saved | Mapping[str, Saved]) -> None:
    if isinstance(content, Saved):
        netcdf.write(path, _sealed(format_2.encode(*content)))
        return
    settings = format_2.to_json({"learners": list(content)})
    root = Group({"tdlab_format_version": format_2.VERSION, "settings": settings}, {})
    netcdf.write(path, _sealed(root), [_sealed(format_2.encode(*x)) for x in content.values()])


def _require_sound(path: FilePath, group: Group) -> None:
    version = group.attributes.get("tdlab_format_version")
    described = isinstance(group.attributes.get("settings"), str)
    if not isinstance(version, int | np.integer) or not described:
        raise ValueError(f"{path} is a netCDF file but not a tdlab result; use another path")
    if version > format_2.VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than this tdlab's {format_2.VERSION}; "
            "upgrade tdlab"
        )
    if group.attributes.get("checksum") != group.checksum():
        raise ValueError(
            f"{path} is damaged or was edited: its checksum does not match. xarray.open_dataset "
            "still reads it, but tdlab cannot trust it"
        )


def _decoded(group: Group) -> Saved:
    if group.attributes["tdlab_format_version"] == 1:
        return Saved(*format_2.decode(*format_1.migrate(group)))
    arrays = {name: variable.values for name, variable in group.variables.items()}
    return Saved(*format_2.decode(json.loads(group.attributes["settings"]), arrays))


def load(path: FilePath) -> Saved | dict[str, Saved]:
    root, members = netcdf.read(path)
    for group in (root, *members):
        _require_sound(path, group)
    try:
        if not members:
            return _decoded(root)
        names = json.loads(root.attributes["settings"])["learners"]
        return dict(zip(names, map(_decoded, members), strict=True))
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a sound tdlab result: {error}") from None
