"""Keeps a second job off a path that one is saving to.

A POSIX record lock holds across the machines of NFS, GPFS or Lustre. It ends with its process, and
forked workers do not inherit it, so a killed job never blocks its rerun.
"""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from tdlab._results.netcdf import resolved
from tdlab._support.types import FilePath

_owners: dict[tuple[int, Path], object] = {}  # such a lock does not exclude its own process


def _busy(path: FilePath) -> ValueError:
    return ValueError(
        f"save_to={os.fspath(path)!r} is in use by another job that is still running; wait for it "
        "to end, or choose another path"
    )


@contextlib.contextmanager
def _locked(lock: Path, path: FilePath) -> Iterator[None]:
    with lock.open("ab") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            current = os.path.samestat(os.fstat(file.fileno()), lock.stat())
        except FileNotFoundError:
            current = False
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise _busy(path) from None
            raise OSError(
                error.errno,
                f"cannot save to {path}: its file system has no locks, so two jobs could overwrite "
                "each other. Choose another folder, or call .save() on the finished result",
            ) from None
        if current:
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)
            return
    with _locked(lock, path):  # its last holder removed it just now
        yield


@contextlib.contextmanager
def claimed(path: FilePath) -> Iterator[None]:
    target = resolved(path)
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise FileNotFoundError(
            f"cannot save to {path}: {target.parent} is not a writable folder; make it"
        )
    key = os.getpid(), target
    if _owners.setdefault(key, owner := object()) is not owner:
        raise _busy(path)
    try:
        with _locked(target.with_name(f".{target.name[:240]}.lock"), path):
            yield
    finally:
        del _owners[key]
