"""Opens saved results."""

from tdlab._results import files
from tdlab._results.comparison import Comparison
from tdlab._results.result import Result
from tdlab._support.types import FilePath


def load(path: FilePath) -> Result | Comparison:
    """Open a file that `.save` or `save_to` wrote. No code in it is run."""
    found = files.load(path)
    if isinstance(found, files.Saved):
        return Result(*found)
    return Comparison({name: Result(*saved) for name, saved in found.items()})
