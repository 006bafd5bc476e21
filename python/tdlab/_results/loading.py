"""Opens saved results."""

from tdlab._results import files
from tdlab._results.comparison import Comparison
from tdlab._results.netcdf import resolved
from tdlab._results.result import Result
from tdlab._support.types import FilePath


def load(path: FilePath) -> Result | Comparison:
    """Open a file that `.save` or `save_to` wrote. No code in it is run."""
    if resolved(path).is_dir():
        raise ValueError(f"{path} is a folder; load each learner's .nc file in it")
    found = files.load(path)
    if isinstance(found, files.Saved):
        return Result(*found)
    return Comparison({name: Result(*saved) for name, saved in found.items()})
