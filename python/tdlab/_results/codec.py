"""An experiment as JSON settings and named arrays, and back. docs/long-runs.md has the format."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from tdlab import schedules
from tdlab._data.transitions import Transitions
from tdlab._engine.experiment import Experiment, read_metrics
from tdlab._evaluation.basis import Basis
from tdlab._learners import prediction
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import Outcomes, compact, constant
from tdlab._support import checks as check
from tdlab._support import inputs
from tdlab._support.checks import Array, Matrix
from tdlab._support.sweeps import Sweep
from tdlab.rules import CustomRule

_OUTCOME_COLUMNS = ("probability", "next_state", "reward", "terminated", "ratio")
_LOG_COLUMNS = ("state", "reward", "next_state", "discount", "ratio", "last")


def _describe(value: Any) -> Any:
    if isinstance(value, Sweep):
        return {"sweep": list(value.values)}
    if not dataclasses.is_dataclass(value):
        return value
    fields = {
        field.name: _describe(getattr(value, field.name)) for field in dataclasses.fields(value)
    }
    custom = {"custom": value._fingerprint} if isinstance(value, CustomRule) else {}
    return {"class": type(value).__name__, "fields": fields, **custom}


def _subclasses(base: Any) -> Iterator[Any]:
    for kind in reversed(base.__subclasses__()):  # the newest definition first
        yield from _subclasses(kind)
        yield kind


def _custom_class(name: str, fields: list[str], fingerprint: str) -> Any:
    """A file never imports code. If the rule is not defined here, a stand-in holds its settings."""
    for kind in _subclasses(CustomRule):
        signature = (
            kind.__name__,
            [field.name for field in dataclasses.fields(kind)],
            kind._fingerprint,
        )
        if signature == (name, fields, fingerprint) and "_stand_in" not in vars(kind):
            return kind
    namespace = {"_fingerprint": fingerprint, "_stand_in": True}
    return dataclasses.make_dataclass(
        name, fields, bases=(CustomRule,), frozen=True, namespace=namespace
    )


def _build(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "sweep" in value:
        return Sweep(tuple(value["sweep"]))
    if "custom" in value:
        kind = _custom_class(value["class"], list(value["fields"]), value["custom"])
    else:
        kind = {**schedules.BY_NAME, **prediction.BY_NAME}[value["class"]]
    return kind(**{name: _build(field) for name, field in value["fields"].items()})


def _matrix_parts(name: str, matrix: Matrix) -> dict[str, Array]:
    if not sp.issparse(matrix):
        return {} if matrix is None else {name: matrix}
    parts = {"values": matrix.data, "columns": matrix.indices, "offsets": matrix.indptr}
    parts["shape"] = np.array(matrix.shape)
    return {f"{name}_{part}": array for part, array in parts.items()}


def _matrix(name: str, arrays: Mapping[str, Array]) -> Matrix | None:
    if f"{name}_shape" not in arrays:
        return arrays.get(name)
    parts = tuple(arrays[f"{name}_{part}"] for part in ("values", "columns", "offsets"))
    return inputs.matrix(name, sp.csr_array(parts, shape=tuple(arrays[f"{name}_shape"])))


def encode(experiment: Experiment) -> tuple[dict[str, Any], dict[str, Array]]:
    """All but the horizon and the checkpoints, which an extension may change."""
    origin, basis = experiment.origin, experiment.basis
    settings = {name: getattr(experiment, name) for name in ("runs", "seed", "sampling", "unit")}
    settings |= {"metrics": list(experiment.metrics), "learner": _describe(experiment.learner)}
    settings |= {"n_states": basis.n_states, "states": origin.states}
    arrays = {"initial": experiment.initial, **_matrix_parts("features", basis.features)}
    arrays |= _matrix_parts("start", experiment.start)
    if isinstance(origin, MRP):
        settings |= {"gamma": origin.gamma, "n_actions": origin.n_actions}
        settings["terminal"] = origin.terminal.tolist()
        arrays |= {f"model_{x}": compact(getattr(origin._outcomes, x)) for x in _OUTCOME_COLUMNS}
        arrays |= {
            "model_offsets": origin._outcomes.offsets,
            **_matrix_parts("model_start", origin._start),
        }
    else:
        arrays |= {f"log_{name}": getattr(origin, name) for name in _LOG_COLUMNS}
    return settings, arrays


def _label(value: Any) -> Any:
    return tuple(map(_label, value)) if isinstance(value, list) else value


def _law(name: str, arrays: Mapping[str, Array], n_states: int) -> Matrix | None:
    law = _matrix(name, arrays)
    if law is not None:
        inputs.start_law(law, n_states, None)  # only checked: renormalising could move a last bit
    return law


def _model(settings: dict[str, Any], arrays: Mapping[str, Array], states: inputs.Labels) -> MRP:
    n, size = settings["n_states"], len(arrays["model_probability"])
    kinds = zip(_OUTCOME_COLUMNS, (float, np.int32, float, bool, float), strict=True)
    stored = (check.floats(name, arrays[f"model_{name}"]).astype(kind) for name, kind in kinds)
    columns = (constant(x[0], size) if len(x) == 1 else x.reshape(size) for x in stored)
    outcomes = Outcomes(check.wholes("offsets", arrays["model_offsets"], 0, size), *columns)
    parts = outcomes.probability, outcomes.next_state, outcomes.offsets
    inputs.normalized("the model", inputs.matrix("the model", sp.csr_array(parts, shape=(n, n))))
    terminal = check.wholes("terminal", settings["terminal"], 0, n - 1)
    start = _law("model_start", arrays, n)
    return MRP._of(outcomes, settings["gamma"], start, terminal, states, settings["n_actions"])


def decode(
    settings: dict[str, Any], arrays: Mapping[str, Array], horizon: int, checkpoints: Array
) -> Experiment:
    """Checks all that it reads."""
    n, states = check.whole("n_states", settings["n_states"], 1), _label(settings["states"])
    origin: MRP | Transitions
    if "log_state" in arrays:
        origin = Transitions(*(arrays[f"log_{name}"] for name in _LOG_COLUMNS), states=range(n))
        origin._set(states=states)
    else:
        origin = _model(settings, arrays, states)
    basis = Basis(_matrix("features", arrays), n, None)
    return Experiment(
        origin,
        basis,
        check.instance("learner", _build(settings["learner"]), prediction.Learner, "a learner"),
        check.whole("runs", settings["runs"], 1),
        check.seed(settings["seed"]),
        basis.weights("initial", arrays["initial"]),
        _law("start", arrays, n),
        check.choice("sampling", settings["sampling"], ("markov", "iid")),
        read_metrics(settings["metrics"]),
        check.choice("unit", settings["unit"], ("step", "episode")),
        check.whole("horizon", horizon),
        np.unique(check.wholes("checkpoints", checkpoints, 0, horizon)),
    )
