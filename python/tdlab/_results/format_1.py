"""Migrates format 1 to format 2. It alone knows the records of bytes that format 1 holds."""

import hashlib
import inspect
import json
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from tdlab._results import task_codec
from tdlab._results.format_2 import Settings
from tdlab._results.learner_codec import Json, defined_rules
from tdlab._results.netcdf import Group
from tdlab._support.types import Array
from tdlab.rules import add, dot
from tdlab.rules._custom import plugin_of

_TASK_FACTS = ("n_states", "states", "sampling", "gamma", "n_actions", "terminal")
_TASK_ARRAYS = ("model_", "log_", "features", "start")
_OBSERVED = {
    **{name: name for name in ("time", "episodes", "state", "visits", "n_pending")},
    **{name: name for name in ("reward_total", "reward_lost", "reward_count")},
    "stream": "generator",
    "uniforms_used": "batch_draws",
    "gamma": "last_discount",
    "inherited": "inherited_follow_on",
}


def _code_digest(step: object, hidden: Collection[str]) -> str:
    """How format 1 told Numba rules apart. It could not see the `hidden` globals."""
    seen = set()

    def contents(thing: Any) -> object:
        thing = getattr(thing, "py_func", thing)
        if inspect.iscode(thing):
            return thing.co_code, thing.co_names, list(map(contents, thing.co_consts))
        if inspect.isfunction(thing) and id(thing) not in seen and thing not in (add, dot):
            seen.add(id(thing))
            names = thing.__code__.co_names
            named = [None if name in hidden else thing.__globals__.get(name) for name in names]
            named += [cell.cell_contents for cell in thing.__closure__ or ()]
            return list(map(contents, (thing.__code__, *named)))
        if isinstance(thing, np.ndarray | np.generic):
            return thing.tobytes()
        return thing if isinstance(thing, int | float | str | tuple) else None

    return hashlib.sha256(repr(contents(step)).encode()).hexdigest()


def _identity(learner: Json) -> str:
    """Today's identity of the rule that was saved, if that is defined."""
    for plugin in map(plugin_of, defined_rules(learner)):
        if step := getattr(plugin, "step", None):
            names = list(step.__globals__)
            later = names[names.index(step.__name__) :] if step.__name__ in names else []
            if learner["custom"] in (_code_digest(step, ()), _code_digest(step, later)):
                return plugin.identity()
    return str(learner["custom"])


def _learner(learner: Json) -> Json:
    """Each sweep was a dimension of its own."""
    dimensions: list[Json] = []

    def tie(value: Json) -> None:
        if isinstance(value, dict) and "sweep" in value:
            value |= {"along": [len(dimensions)], "plain": True}
            dimensions.append({"name": None, "labels": value["sweep"]})
        elif isinstance(value, dict):
            for field in value["fields"].values():
                tie(field)

    tie(learner)
    custom = {"custom": _identity(learner)} if "custom" in learner else {}
    return learner | custom | {"dimensions": dimensions}


def _rewound(generator: Array, turns: int) -> Array:
    """Eight xoshiro256++ generators, that many turns earlier."""
    a, b, c, d = generator.reshape(-1, 4, 8).swapaxes(0, 1)
    for _ in range(turns):
        mixed = d >> np.uint64(45) | d << np.uint64(19)  # the earlier b ^ d
        a = a ^ mixed
        shifted = b ^ c  # the earlier b ^ b << 17
        for shift in (17, 34):
            shifted = shifted ^ shifted << np.uint64(shift)
        c = b ^ shifted ^ a
        b = shifted
        d = mixed ^ b
    return np.stack([a, b, c, d], axis=1).reshape(generator.shape)


class _Records:
    """One batch's: a row of bytes for each run of each pack of settings."""

    def __init__(self, batch: Json, records: Array, runs: int, n_features: int) -> None:
        self.fields: dict[str, Array] = {
            name: records[:, offset : offset + count * np.dtype(kind).itemsize].copy().view(kind)
            for name, kind, offset, count, *_ in batch["layout"]
        }
        self.sizes = batch["sizes"]
        self.lanes = len(batch["settings"][0])
        self.settings = np.array(list(dict.fromkeys(np.ravel(batch["settings"]))))
        self.runs = runs
        self.n_features = n_features

    def _cells(self, name: str) -> Array:
        """(units, entries, lanes)."""
        return self.fields[name].reshape(len(self.fields[name]), -1, self.lanes)

    def _vectors(self) -> dict[str, Array]:
        """With the lazy trace's epochs, and then the scales, worked in."""
        names = [name for name in ("weights", "sum", "helper", "trace") if name in self.fields]
        vectors: dict[str, Array] = {
            name: self._cells(name)[:, : self.n_features] for name in names
        }
        if "stamps" in self.fields:
            stamps = self.fields["stamps"][..., None].astype(np.int64)
            trace = vectors.pop("trace")
            carried = trace * np.take_along_axis(self._cells("epochs"), stamps, axis=1)
            for name in vectors:
                place = stamps + 1 + ("weights", "sum", "helper").index(name)
                settled = trace * np.take_along_axis(self._cells("epochs"), place, axis=1)
                vectors[name] = vectors[name] + settled + carried * self._cells(f"{name}_gain")
            vectors["trace"] = carried * self._cells("trace_scale")
        if "helper" in vectors:
            vectors["helper"] = vectors["helper"] * self._cells("helper_scale")
        if "sum" in vectors:
            counted = self._cells("minus_clock") * vectors["weights"]
            vectors["weights_sum"] = vectors.pop("sum") - counted
            vectors["weights"] = vectors["weights"] * self._cells("scale")
        return vectors

    def learned(self) -> Iterator[tuple[str, Array]]:
        n = self.n_features
        with np.errstate(all="ignore"):  # a run may have overflowed
            found = self._vectors()
        found |= {
            x: self._cells(x) for x in ("reward_rate", "old_value", "memory") if x in self.fields
        }
        found["metric_totals"] = self.fields["error_total"][:, None, : self.lanes]
        if "a_columns" in self.fields:
            columns = self.fields["a_columns"].reshape(len(self.fields["b"]), n, -1)[..., :n]
            found |= {"a_columns": columns.reshape(-1, n * n, 1), "b": self._cells("b")[:, :n]}
            found["weights"] = np.zeros_like(found["b"])  # LSTD ignored the initial ones
        for name, cells in found.items():
            by_lane = np.moveaxis(cells.reshape(-1, self.runs, *cells.shape[1:]), -1, 1)
            yield name, by_lane.reshape(-1, *by_lane.shape[2:])[: len(self.settings)]

    def observed(self, outcome_of_id: Callable[[Array], Array]) -> Iterator[tuple[str, Array]]:
        packs = self.fields["time"].reshape(-1, self.runs).argmax(axis=0)  # the furthest
        fields = {
            x: array[packs * self.runs + np.arange(self.runs)] for x, array in self.fields.items()
        }
        yield from ((new, fields[old]) for old, new in _OBSERVED.items() if old in fields)
        if "ring" in fields:
            yield "ring", outcome_of_id(fields["ring"])
        if "history" in fields:
            yield "recent", outcome_of_id(fields["history"][:, : self.sizes[0]])
        if "slots" in fields:  # format 2 keeps the generator from before the draw that is in use
            after = fields["replay_stream"]
            turns = fields["slots"].shape[1] // 16 if fields["batch"].any() else 0
            yield "batch_generator", np.where(fields["batch"] > 0, _rewound(after, turns), after)


def migrate(group: Group) -> tuple[Settings, dict[str, Array]]:
    old = json.loads(group.attributes["settings"])
    # A coordinate may bear any name that a rule gave to a field.
    arrays = {name: x.values for name, x in group.variables.items() if x.dims != (name,)}
    task = {name: array for name, array in arrays.items() if name.startswith(_TASK_ARRAYS)}
    facts = {name: old[name] for name in _TASK_FACTS if name in old}
    n_features = arrays["weights"].shape[-1]
    settings = old | {"learner": _learner(old["learner"]), "record": [], "problem_axis": {}}
    settings["state_versions"] = []
    if "model_offsets" in task:  # a fitted log has no further steps, and so needs no state
        task["model_behavior"] = np.array([1.0 if old["n_actions"] == 1 else np.nan])
        sampling = task_codec.decode_sampling(facts, task)
        for number, batch in enumerate(old["batches"]):
            records = _Records(
                batch, arrays[f"learner_state_{number}"], runs=old["runs"], n_features=n_features
            )
            state = dict(records.learned(), setting=records.settings)
            state |= records.observed(lambda ids: sampling.source.outcome_of_id(ids))
            arrays |= {f"state{number}.{name}": array for name, array in state.items()}
            settings["state_versions"].append(1)
    settings["tasks"] = [[facts | {"rows": {name: len(array) for name, array in task.items()}}]]
    unknown = np.full(arrays["final_errors"].shape, np.nan)
    arrays |= {f"task.{name}": array for name, array in task.items()}
    return settings, arrays | {
        "call.initial": arrays.get("initial", np.zeros(n_features)),
        "call.checkpoints": arrays["planned_checkpoints"],
        "errors.final": arrays["final_errors"],
        "errors.first": unknown,
        "errors.scales": unknown,
        "errors.overflowed_at": arrays["diverged_at"],
    }
