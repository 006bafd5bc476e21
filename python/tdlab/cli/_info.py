"""tdlab info"""

from importlib.metadata import version

from tdlab import _core
from tdlab._support.machine import default_threads


def command() -> None:
    print(f"version          {version('tdlab')}")
    print(
        f"instruction set  {_core.instruction_set()} (available: "
        f"{', '.join(_core.instruction_sets())})"
    )
    print(f"threads          {default_threads()}")
