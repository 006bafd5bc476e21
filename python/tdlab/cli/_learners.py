"""Reads an experiment file's [sweeps] and [[learner]] tables."""

import importlib
import inspect
import re
import sys
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tdlab import schedules
from tdlab._learners.base import Learner, Tail
from tdlab._learners.kinds import BY_NAME
from tdlab._learners.replay import Prioritized
from tdlab._support import checks as check
from tdlab._support.sweeps import sweep
from tdlab.cli._keys import call, known

_NESTED = {"average": Tail, "scheme": Prioritized}
_TEXT_FIELDS = ("rule", "name", "schedule", "trace", "scheme")


def _plugin(rule: str, folder: Path) -> object:
    """As in rules.py:Name, for a module beside the experiment file or an installed one."""
    file, _, name = rule.rpartition(":")
    module = folder / file.removesuffix(".py")
    sys.path.insert(0, str(module.parent))  # it stays, since the rule may import its neighbours
    try:
        kind = getattr(importlib.import_module(module.name), name, None)
    except ModuleNotFoundError as error:
        raise ValueError(
            f"rule={rule!r} cannot be imported ({error}); check its file's name"
        ) from None
    if not (inspect.isclass(kind) and issubclass(kind, Learner)):
        raise ValueError(f"rule={rule!r}, but {file} defines no rule {name}; see td.rules")
    return kind


def _product(field: str, text: str, names: Mapping[str, Any]) -> object:
    """Names and numbers, joined by * and /."""
    total: Any = None
    for sign, word in re.findall(r"([*/])\s*([^*/]*?)\s*(?=[*/]|$)", "*" + text):
        if word not in names and not re.fullmatch(r"[\d.]+(e[-+]?\d+)?", word):
            raise ValueError(
                f"{field}={text!r} has {word!r}, which is not a number, a key of [sweeps] or an "
                f"earlier field ({', '.join(names) or 'there are none'})"
            )
        factor = names[word] if word in names else float(word)
        if sign == "/" and factor == 0:
            raise ValueError(f"{field}={text!r} divides by 0; change it")
        if total is None:
            total = factor
        elif sign == "*":
            total = total * factor
        else:
            total = total / factor
    return total


def _instance(
    where: str, table: dict[str, Any], key: str, kinds: dict[str, Any], sweeps: Mapping[str, object]
) -> Any:
    """A learner or a schedule, whose class the table names under `key`."""
    others = [key, "name"] if key == "rule" else [key]
    if key not in table:
        fields = {name for kind in kinds.values() for name in inspect.signature(kind).parameters}
        known(where, table, [*others, *sorted(fields)])
        raise ValueError(f"{where} lacks the key {key!r}; choose from: {', '.join(kinds)}")
    kind = kinds[check.choice(f"the {key}", table[key], kinds)]
    return call(where, kind, _fields(table, sweeps), others=others)


def _fields(table: dict[str, Any], sweeps: Mapping[str, object]) -> dict[str, object]:
    """A list is a sweep, text a product of sweeps, and an inner table a schedule or a tail."""
    fields: dict[str, object] = {}
    names = dict(sweeps)
    for name, value in table.items():
        if isinstance(value, dict) and name in _NESTED:
            value = call(name, _NESTED[name], _fields(value, names))
        elif isinstance(value, dict):
            value = _instance(name, value, key="schedule", kinds=schedules.BY_NAME, sweeps=names)
        elif isinstance(value, list):
            value = sweep(value)
        elif (
            isinstance(value, str)
            and name not in _TEXT_FIELDS
            and re.search("[*/]|^[A-Za-z_]", value)
        ):
            value = _product(name, value, names)
        fields[name] = value
        if name not in _TEXT_FIELDS:
            names.setdefault(name, value)
    return fields


def _file_name(name: object, taken: Collection[str]) -> str:
    if isinstance(name, str):
        name = unicodedata.normalize("NFC", name)
        if re.fullmatch(r"\w[\w .,=()+-]{0,99}", name) and name.casefold() not in taken:
            return name
    raise ValueError(
        f"the learner's name {name!r} cannot name its result file; use a distinct one that "
        "starts with a letter or digit and has only those, spaces and .,=()+-"
    )


def read_learners(tables: object, named: object, folder: Path | None) -> dict[str, Learner]:
    """With no `folder`, plug-in rules are passed over, so that no code is run."""
    sweeps = {
        x: sweep(values, x)
        for x, values in check.instance("[sweeps]", named, dict, remedy="a table").items()
    }
    found: dict[str, Learner] = {}
    for number, given in enumerate(tables if isinstance(tables, list) else [tables], 1):
        kinds: dict[str, Any] = dict(BY_NAME)
        table = check.instance("[[learner]]", given, dict, remedy="a table of keys and values")
        rule = table.get("rule")
        if isinstance(rule, str) and ":" in rule:
            if folder is None:
                continue
            kinds[rule] = _plugin(rule, folder)
        learner = _instance("[[learner]]", table, key="rule", kinds=kinds, sweeps=sweeps)
        taken = {name.casefold() for name in found}  # some file systems ignore case
        rule = type(learner).__name__
        name = table.get("name", f"{rule}-{number}" if rule.casefold() in taken else rule)
        found[_file_name(name, taken)] = learner
    return found
