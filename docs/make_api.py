"""Writes api.md from the docstrings: python docs/make_api.py"""

import functools
import inspect
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tdlab as td


def _signature(function: Any) -> str:
    """Without annotations, which the prose says better."""
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))


def _text(thing: Any) -> str:
    prose, _, table = (inspect.getdoc(thing) or "").partition("Parameters\n----------\n")
    bullets = re.sub(r"^(\S.*)$", r"- `\1`", table, flags=re.MULTILINE)
    return re.sub(r"^(\w[\w, ]*)\n    ", r"- `\1`: ", prose, flags=re.MULTILINE) + bullets


def _members(kind: type) -> Iterator[str]:
    for name, member in inspect.getmembers(kind):
        # Members with no docstring serve tdlab itself, and a Mapping's own need no entry.
        if name.startswith("_") or not member.__doc__ or member is getattr(Mapping, name, None):
            continue
        if isinstance(member, property | functools.cached_property):
            yield f"- `.{name}`: {' '.join(_text(member).split())}"
        elif inspect.isfunction(member) or inspect.ismethod(member):
            yield f"- `.{name}{_signature(member)}`: {' '.join(_text(member).split())}"


def _entry(name: str, thing: Any) -> str:
    is_class = inspect.isclass(thing)
    builtin = is_class and issubclass(thing, BaseException | float)
    parts = [f"### `{name}{'' if builtin else _signature(thing)}`", _text(thing)]
    if is_class and (members := list(_members(thing))):
        parts += ["Members:", "\n".join(members)]
    return "\n\n".join(parts)


def page() -> str:
    named = {name: getattr(td, name) for name in td.__all__}
    parts = [
        "# API reference",
        "Written by `python docs/make_api.py` from the docstrings.",
        "## tdlab",
    ]
    parts += [_entry(f"td.{name}", x) for name, x in named.items() if not inspect.ismodule(x)]
    for name, module in named.items():
        if inspect.ismodule(module):
            parts += [f"## tdlab.{name}", _text(module)]
            parts += [_entry(f"{name}.{key}", getattr(module, key)) for key in module.__all__]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page())
