"""Running learners on a model or on a log."""

import os
from typing import Any

import numpy as np

from tdlab._data.transitions import Transitions
from tdlab._engine.experiment import Experiment, read_checkpoints, read_horizon, read_metrics
from tdlab._evaluation.basis import Basis
from tdlab._evaluation.problem import as_problem
from tdlab._learners.prediction import Learner, MeanAdjustedTD
from tdlab._results.result import Result, carry_on
from tdlab._support import checks as check
from tdlab._support.inputs import is_pandas
from tdlab._support.sweeps import leaves


def _learner(learner: Any) -> Learner:
    return check.instance("learner", learner, Learner, "one such as td.TD(alpha=0.1)")


def simulate(
    problem: Any,
    learner: Learner,
    steps: int | None = None,
    *,
    episodes: int | None = None,
    runs: int = 1,
    seed: int = 0,
    initial: Any = None,
    start: Any = None,
    sampling: str = "markov",
    metrics: Any = None,
    checkpoints: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    save_to: str | os.PathLike[str] | None = None,
    save_every: float = 60.0,
) -> Result:
    """Run every setting of a learner on the same independent trajectories.

    Parameters
    ----------
    problem : Problem or MRP
    learner : Learner
    steps, episodes : int
        How long each run is. Give one of the two.
    runs : int
    seed : int
        A run's trajectory depends on the model, `start`, `sampling`, the seed and its number only.
    initial : (K,) weights or one number, optional
        Zero by default.
    start : state or distribution, optional
        By default the model's own, else the stationary law. Every episode begins there.
    sampling : "markov" or "iid"
        "iid" draws stationary transitions independently.
    metrics : names, optional
        ("msve",) by default. With () nothing exact is computed.
    checkpoints : steps or episodes, optional
        Where to record; by default 0, ten per decade, and the last.
    threads : int, optional
        By default all CPUs this process may use, or one per task of an executor.
    progress : bool, optional
        By default a bar appears after two seconds in a terminal or a notebook.
    executor : concurrent.futures.Executor or Dask Client, optional
        Spreads runs and settings over its workers.
    save_to : path, optional
        Saves there about every `save_every` seconds. The same call carries on from that file.
    """
    unit, horizon = read_horizon(steps, episodes)
    names = read_metrics(metrics)
    independent = check.choice("sampling", sampling, ("markov", "iid")) == "iid"
    task, law = as_problem(problem)._started(
        start, weighted=bool(names) or independent or isinstance(learner, MeanAdjustedTD)
    )
    experiment = Experiment(
        task.mrp,
        task._basis,
        _learner(learner),
        check.whole("runs", runs, 1),
        check.seed(seed),
        task._basis.weights("initial", initial),
        law,
        sampling,
        names,
        unit,
        horizon,
        read_checkpoints(checkpoints, horizon, names),
    )
    before = None
    if save_to is not None and os.path.exists(os.path.expanduser(save_to)):
        from tdlab._results.files import load_same

        experiment, before = load_same(save_to, experiment)
    return carry_on(experiment, task, before, threads, progress, executor, save_to, save_every)


def fit(
    transitions: Transitions,
    learner: Learner,
    *,
    features: Any = None,
    initial: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Run every setting of a learner once through a log, on the kernels of `simulate`.

    A break in the log's continuity ends the traces. `features` has a row for each state, in the
    order of `transitions.states`; a DataFrame is matched by label. `seed` fixes replay's draws.
    """
    log = check.instance("transitions", transitions, Transitions, "a td.Transitions")
    if is_pandas(features):
        features = log._rows_of(features)
    rows = 0 if features is None or log.states else (*np.shape(features), 0)[0]
    basis = Basis(features, max(rows, log.n_states), log.states)
    warmup = dict(leaves(_learner(learner))).get("buffer_size", 0)
    longest = max(getattr(warmup, "values", [warmup]))
    if len(log) <= longest:
        raise ValueError(
            f"the log has {len(log):,} transitions; learning needs more than "
            + (f"buffer_size={longest:,}, which only fill the buffer" if longest else "that")
        )
    steps = len(log) - min(getattr(warmup, "values", [warmup]))
    weights = basis.weights("initial", initial)
    experiment = Experiment(
        log, basis, learner, 1, check.seed(seed), weights, None, "markov", (), "step", steps,
        read_checkpoints(None, steps, ()),
    )  # fmt: skip
    return carry_on(experiment, None, None, threads, progress)
