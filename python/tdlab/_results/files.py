"""Results as netCDF files."""

import contextlib
import dataclasses
import json
import math
import os
import uuid
import zlib
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from tdlab._engine.batches import Batch, Variant
from tdlab._engine.experiment import Experiment, read_checkpoints
from tdlab._engine.snapshot import Progress
from tdlab._results import codec
from tdlab._results.dataset import dataset
from tdlab._support import checks as check
from tdlab._support.checks import Array

FORMAT_VERSION = 1
Place: TypeAlias = str | os.PathLike[str]


def _checksum(data: xr.Dataset) -> str:
    total = zlib.crc32(data.attrs["settings"].encode())
    for name in sorted(map(str, data.variables)):
        values = np.ascontiguousarray(data[name])
        total = zlib.crc32(values.data, zlib.crc32(f"{name}{values.shape}".encode(), total))
    return f"{total:08x}"


def _json(value: Any) -> str:
    return json.dumps(value, default=str)


def _path(path: Place) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


def require_writable(path: Place) -> None:
    """Fail now, not at the first save."""
    folder = _path(path).parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FileNotFoundError(
            f"cannot save to {path}: {folder} is not a writable folder; make it"
        )


def _write(path: Place, content: Any) -> None:
    target = _path(path)
    # HDF5 never sees the disk, so a full one is an ordinary error.
    partial = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        kept = "; the file already there is unchanged" if target.is_file() else ""
        raise OSError(
            error.errno, f"cannot save to {path}: {error.strerror or error}{kept}"
        ) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def save(path: Place, experiment: Experiment, progress: Progress) -> None:
    identity, arrays = codec.encode(experiment)
    arrays |= {"planned_checkpoints": experiment.checkpoints, "final_errors": progress.final}
    arrays |= {f"learner_state_{i}": records for i, records in enumerate(progress.records)}
    batches = [
        {**batch.variant._asdict(), "settings": batch.settings.tolist(), "layout": layout}
        for batch, layout in zip(progress.batches, progress.layouts, strict=True)
    ]
    settings = identity | {"horizon": experiment.horizon, "done": progress.done, "batches": batches}
    data = dataset(experiment, progress).assign(
        {name: ([f"{name}_axis{i}" for i in range(x.ndim)], x) for name, x in arrays.items()}
    )
    data.attrs = {"tdlab_format_version": FORMAT_VERSION, "settings": _json(settings)}
    data.attrs["checksum"] = _checksum(data)
    _write(path, data.to_netcdf(engine="h5netcdf"))


def _open(path: Place) -> xr.Dataset:
    with _path(path).open("rb") as file:
        try:
            data = xr.load_dataset(file, engine="h5netcdf", phony_dims="sort", decode_times=False)
        except MemoryError:
            raise
        except Exception as error:  # HDF5 reports damage through many types
            raise ValueError(
                f"{path} is truncated, damaged or not a tdlab result "
                f"file ({check.show(str(error))}); "
                "use another path or a backup"
            ) from None
    version = data.attrs.get("tdlab_format_version")
    if not isinstance(version, int | np.integer) or not isinstance(data.attrs.get("settings"), str):
        raise ValueError(f"{path} is a netCDF file but not a tdlab result; use another path")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than this tdlab's {FORMAT_VERSION}; "
            "upgrade tdlab"
        )
    if data.attrs.get("checksum") != _checksum(data):
        raise ValueError(
            f"{path} is damaged or was edited: its checksum does not match. xarray.open_dataset "
            "still reads it, but tdlab cannot trust it"
        )
    return data


def _progress(
    settings: dict[str, Any], arrays: dict[str, Array], experiment: Experiment
) -> Progress:
    done = check.whole("done", settings["done"], 0, experiment.horizon)
    rows = math.prod(experiment.shape), experiment.runs
    scores = np.empty((*rows, len(experiment.metrics), int(np.sum(experiment.checkpoints <= done))))
    for index, metric in enumerate(experiment.metrics):
        scores[:, :, index] = arrays[metric].reshape(*rows, scores.shape[-1])
    batches, layouts = [], []
    for saved in settings["batches"]:
        fields = (saved[name] for name in Variant._fields)
        variant = Variant._make(tuple(x) if isinstance(x, list) else x for x in fields)
        batches.append(Batch(variant, check.wholes("settings", saved["settings"], 0, rows[0] - 1)))
        layouts.append([tuple(field) for field in saved["layout"]])
    return Progress(
        done,
        scores,
        arrays["final_errors"].reshape(*rows, len(experiment.metrics)),
        arrays["weights"].reshape(*rows, experiment.basis.n_features),
        arrays.get("reward_rate", np.zeros(rows)).reshape(rows),
        arrays["diverged_at"].reshape(rows),
        batches,
        layouts,
        [np.asarray(arrays[f"learner_state_{i}"], np.uint8) for i in range(len(batches))],
    )


def load(path: Place) -> tuple[Experiment, Progress]:
    data = _open(path)
    arrays = {str(name): variable.to_numpy() for name, variable in data.variables.items()}
    try:
        settings = json.loads(data.attrs["settings"])
        experiment = codec.decode(
            settings, arrays, settings["horizon"], arrays["planned_checkpoints"]
        )
        return experiment, _progress(settings, arrays, experiment)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a sound tdlab result: {error!r}") from None


def load_same(path: Place, wanted: Experiment) -> tuple[Experiment, Progress]:
    """The saved part of this very experiment."""
    saved, progress = load(path)
    ours, theirs = (
        {**settings, **arrays} for settings, arrays in map(codec.encode, (wanted, saved))
    )
    for name in ours | theirs:
        a: Any = ours.get(name)
        b: Any = theirs.get(name)
        arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
        if not (np.array_equal(a, b) if arrays else _json(a) == _json(b)):
            break
    else:
        name = "checkpoints"
        past = [x.checkpoints[x.checkpoints <= progress.done] for x in (wanted, saved)]
        # The default grid gains the horizon of each earlier call.
        usual = np.array_equal(
            wanted.checkpoints, read_checkpoints(None, wanted.horizon, wanted.metrics)
        )
        spare = np.setdiff1d(past[1], np.append(past[0], saved.horizon))
        if np.isin(past[0], past[1]).all() and (usual or not spare.size):
            extended = saved.extended(progress.done, wanted.horizon, wanted.checkpoints)
            return dataclasses.replace(wanted, checkpoints=extended.checkpoints), progress
    raise ValueError(
        f"save_to={os.fspath(path)!r} holds another experiment, which differs in {name}. "
        "It was left "
        "as it is; choose another path, or delete that file"
    )
