"""A task as JSON facts and named arrays, and back. All that is read is checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from tdlab._data.log_sampling import LogSampling
from tdlab._data.transitions import Transitions
from tdlab._engine.tasks import Task
from tdlab._evaluation.basis import Basis
from tdlab._models.acting import Acting
from tdlab._models.edges import Shape, offered
from tdlab._models.mdp import MDP
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import Outcomes, compact, constant
from tdlab._models.sampling import ModelSampling, Sampling, sampling_name
from tdlab._results.learner_codec import as_label
from tdlab._support import checks as check
from tdlab._support import distributions, inputs
from tdlab._support.types import Array, Labels, Matrix

Facts = dict[str, Any]
Arrays = Mapping[str, Array]

_OUTCOME_COLUMNS = {
    "probability": float,
    "next_state": np.int32,
    "reward": float,
    "terminated": bool,
    "ratio": float,
    "behavior": float,
}
_LOG_COLUMNS = ("state", "reward", "next_state", "discount", "ratio", "last")


def _matrix_parts(name: str, matrix: Matrix | None) -> dict[str, Array]:
    if matrix is None or not sp.issparse(matrix):
        return {} if matrix is None else {name: matrix}
    parts = {"values": matrix.data, "columns": matrix.indices, "offsets": matrix.indptr}
    parts["shape"] = np.array(matrix.shape)
    return {f"{name}_{part}": array for part, array in parts.items()}


def _matrix(name: str, arrays: Arrays) -> Matrix | None:
    if f"{name}_shape" not in arrays:
        return arrays.get(name)
    parts = tuple(arrays[f"{name}_{part}"] for part in ("values", "columns", "offsets"))
    return inputs.matrix(name, sp.csr_array(parts, shape=tuple(arrays[f"{name}_shape"])))


def encode(task: Task) -> tuple[Facts, dict[str, Array]]:
    sampling = task.sampling
    facts: Facts = {"n_states": sampling.n_states, "states": sampling.states}
    facts["sampling"] = sampling.name
    arrays = _matrix_parts("features", (task.basis.by_state or task.basis).features)
    if task.whitening is not None:
        arrays["whitening"] = task.whitening.T  # its rank varies from task to task
    if isinstance(sampling, LogSampling):
        arrays |= {f"log_{name}": getattr(sampling.log, name) for name in _LOG_COLUMNS}
        return facts, arrays
    assert isinstance(sampling, ModelSampling | Acting)
    model = sampling.mdp if isinstance(sampling, Acting) else sampling.mrp
    facts |= {
        "gamma": model.gamma,
        "n_actions": model.n_actions,
        "terminal": model.terminal.tolist(),
    }
    arrays |= {f"model_{x}": compact(getattr(model.outcomes, x)) for x in _OUTCOME_COLUMNS}
    arrays["model_offsets"] = model.outcomes.offsets
    arrays |= _matrix_parts("model_start", model.start_law) | _matrix_parts("start", sampling.start)
    if isinstance(sampling, Acting):
        mdp = sampling.mdp
        facts |= {
            "actions": mdp.actions,
            "layout": mdp.layout,
            "max_episode_steps": sampling.time_limit,
        }
        arrays["available"] = mdp.available
        arrays |= _matrix_parts("behavior", sampling.policy)
    return facts, arrays


def _law(name: str, arrays: Arrays, n_states: int) -> Matrix | None:
    law = _matrix(name, arrays)
    if law is not None:  # only checked: renormalising could move a last bit
        distributions.start_law(law, n_states, None)
    return law


def _outcomes(arrays: Arrays, n_rows: int, n_states: int) -> Outcomes:
    size = len(arrays["model_probability"])
    columns = {}
    for name, kind in _OUTCOME_COLUMNS.items():
        stored = arrays[f"model_{name}"]
        column = (stored if name == "behavior" else check.floats(name, stored)).astype(kind)
        columns[name] = constant(column[0], size) if len(column) < size else column.reshape(size)
    offsets = check.wholes("offsets", arrays["model_offsets"], low=0, high=size)
    outcomes = Outcomes(offsets, **columns, action=constant(-1, size))
    rows = sp.csr_array(
        (outcomes.probability, outcomes.next_state, offsets), shape=(n_rows, n_states)
    )
    distributions.normalized("the model", inputs.matrix("the model", rows))
    return outcomes


def _acting(facts: Facts, arrays: Arrays, states: Labels) -> Acting:
    n = facts["n_states"]
    n_actions = check.whole("n_actions", facts["n_actions"], 1)
    shape = Shape(n, n_actions, states=states, actions=as_label(facts["actions"]))
    terminal = check.wholes("terminal", facts["terminal"], low=0, high=n - 1)
    if limit := facts["max_episode_steps"]:
        limit = check.whole("max_episode_steps", limit, 1)
    mdp = MDP.from_outcomes(
        _outcomes(arrays, n * shape.n_actions, n),
        facts["gamma"],
        shape,
        available=offered(arrays["available"] != 0, shape, terminal),
        start_law=_law("model_start", arrays, n),
        terminal=terminal,
        max_episode_steps=limit,
        layout=as_label(facts["layout"]),
    )
    if (policy := arrays.get("behavior")) is not None:
        mdp.probabilities("behavior", policy.reshape(mdp.available.shape))  # only checked
    start = _law("start", arrays, n)
    return Acting(mdp, policy, start=start, name=sampling_name(facts["sampling"]), time_limit=limit)


def _model(facts: Facts, arrays: Arrays, states: Labels) -> MRP:
    n = facts["n_states"]
    return MRP.from_outcomes(
        _outcomes(arrays, n, n),
        facts["gamma"],
        start_law=_law("model_start", arrays, n),
        terminal=check.wholes("terminal", facts["terminal"], low=0, high=n - 1),
        states=states,
        n_actions=facts["n_actions"],
    )


def decode_sampling(facts: Facts, arrays: Arrays) -> Sampling:
    n = check.whole("n_states", facts["n_states"], 1)
    states = as_label(facts["states"])
    if "log_state" in arrays:
        log = Transitions(*(arrays[f"log_{name}"] for name in _LOG_COLUMNS), states=range(n))
        columns = {name: getattr(log, name) for name in (*_LOG_COLUMNS, "behavior_probability")}
        return LogSampling(Transitions.from_sound(columns, states, n), n)
    if "available" in arrays:
        return _acting(facts, arrays, states)
    mrp = _model(facts, arrays, states)
    return ModelSampling(mrp, _law("start", arrays, n), sampling_name(facts["sampling"]))


def decode(facts: Facts, arrays: Arrays) -> Task:
    sampling = decode_sampling(facts, arrays)
    basis = Basis(_matrix("features", arrays), sampling.n_states, sampling.states)
    if isinstance(sampling, Acting):
        basis = basis.for_actions(sampling.mdp.n_actions)
    whitening = None
    if "whitening" in arrays:
        whitening = basis.weights("whitening", arrays["whitening"], stacked=True).T
    return Task(sampling, basis, whitening)
