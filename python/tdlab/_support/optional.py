"""Optional dependencies."""

import importlib
from typing import Any


def extra(module: str, name: str) -> Any:
    """Import a module that the extra `name` installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{module} is needed here ({error}); in tdlab's folder, run: pip install '.[{name}]'"
        ) from None
