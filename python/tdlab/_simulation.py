"""Running learners on a model or on a log."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from tdlab._data.log_sampling import LogSampling, numbered_like, rows_by_state
from tdlab._data.transitions import Transitions
from tdlab._engine.arguments import Names, read_checkpoints, read_horizon, read_metrics, read_names
from tdlab._engine.distribute import Executor
from tdlab._engine.driver import Options
from tdlab._engine.experiment import Experiment
from tdlab._engine.tasks import Problems, Task, read_problems
from tdlab._evaluation.basis import Basis
from tdlab._evaluation.problem import Problem
from tdlab._evaluation.span import whitening
from tdlab._learners.base import Learner, as_learner
from tdlab._learners.control import Controller
from tdlab._learners.prediction import MeanAdjustedTD
from tdlab._models.acting import Acting, require_no_acting
from tdlab._models.mdp import MDP, Policy
from tdlab._models.sampling import ModelSampling, sampling_name
from tdlab._results.comparison import Comparison
from tdlab._results.result import Result
from tdlab._results.saving import files_for, run_all
from tdlab._support import checks as check
from tdlab._support.labels import is_frame
from tdlab._support.types import FilePath, MatrixLike, SamplingName, Start


class Arguments(TypedDict, total=False):
    """`simulate`'s keywords."""

    episodes: int | None
    runs: int | None
    seed: int
    initial: ArrayLike | None
    start: Start | None
    sampling: SamplingName
    behavior: Policy | None
    max_episode_steps: float | None
    metrics: Names | None
    record: Names
    checkpoints: ArrayLike | None
    threads: int | None
    progress: bool | None
    executor: Executor | None
    save_to: FilePath | None
    save_every: float


def _completed(draft: Experiment, record: Sequence[str]) -> Experiment:
    """Adds what depends on the learner's spec."""
    spec = draft.specs[0]
    tasks = draft.tasks
    if spec.needs.whitening:
        tasks = tuple(
            tuple(dataclasses.replace(x, whitening=whitening(x.basis.features)) for x in row)
            for row in tasks
        )
    own = tuple(name for name in record if name in ("weights", *spec.records))
    identity = spec.plugin.identity() if spec.plugin else ""
    if (tasks, own, identity) == (draft.tasks, (), ""):
        return draft  # with the specs that it has cached
    return dataclasses.replace(draft, tasks=tasks, record=own, rule_identity=identity)


def _usual_metric(unit: str, sampling: SamplingName) -> str:
    """In control."""
    if sampling_name(sampling) == "synchronous":
        return "max_error"
    return "return" if unit == "episode" else "reward"


def _run(
    problem: Problems,
    learners: Mapping[str, Learner],
    steps: int | None,
    given: Arguments,
    *,
    comparison: bool,
) -> dict[str, Result]:
    unit, horizon = read_horizon(steps, given["episodes"])
    problems, problem_axis, runs = read_problems(problem, given["runs"])
    acts = isinstance(problems[0][0].model, MDP)
    metrics = read_metrics(
        given["metrics"], _usual_metric(unit, given["sampling"]) if acts else "msve"
    )
    weighted = bool(metrics) or any(isinstance(x, MeanAdjustedTD) for x in learners.values())

    def task_of(problem: Problem) -> Task:
        if acts:
            acting = Acting.of(
                problem.mdp,
                behavior=given["behavior"],
                start=given["start"],
                sampling=given["sampling"],
                max_episode_steps=given["max_episode_steps"],
            )
            return Task(acting, problem.pair_basis, given=problem)
        require_no_acting(given["behavior"], given["max_episode_steps"])
        drawn = ModelSampling.of(problem.mrp, given["start"], given["sampling"], weighted=weighted)
        return Task(drawn, problem.basis, given=problem)

    record = read_names(given["record"], str)
    recording = bool(metrics or record)
    tasks = tuple(tuple(map(task_of, row)) for row in problems)
    first = Experiment(
        tasks=tasks,
        problem_axis=problem_axis,
        learner=Learner(),
        rule_identity="",
        runs=runs,
        seed=check.seed(given["seed"]),
        initial=tasks[0][0].basis.weights("initial", given["initial"]),
        metrics=metrics,
        record=(),
        unit=unit,
        horizon=horizon,
        checkpoints=read_checkpoints(given["checkpoints"], horizon, unit, recording=recording),
    )
    drafts = {
        name: dataclasses.replace(first, learner=as_learner(x)) for name, x in learners.items()
    }
    recordable = dict.fromkeys(
        ["weights", *(x for y in drafts.values() for x in y.specs[0].records)]
    )
    for name in record:
        check.choice("record", name, recordable)
    options = Options.read(
        threads=given["threads"],
        progress=given["progress"],
        executor=given["executor"],
        save_every=given["save_every"],
    )
    experiments = {name: _completed(draft, record) for name, draft in drafts.items()}
    file_of = files_for(given["save_to"], list(learners), comparison=comparison)
    return {name: Result(*x) for name, x in run_all(experiments, options, file_of).items()}


def simulate(
    problem: Problems,
    learner: Learner,
    steps: int | None = None,
    *,
    episodes: int | None = None,
    runs: int | None = None,
    seed: int = 0,
    initial: ArrayLike | None = None,
    start: Start | None = None,
    sampling: SamplingName = "markov",
    behavior: Policy | None = None,
    max_episode_steps: float | None = None,
    metrics: Names | None = None,
    record: Names = (),
    checkpoints: ArrayLike | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Executor | None = None,
    save_to: FilePath | None = None,
    save_every: float = 60.0,
) -> Result:
    """Run every setting of a learner on the same independent trajectories.

    Settings that act by their own epsilon have their own, from the same random numbers.

    Parameters
    ----------
    problem : Problem, MRP or MDP
        Or several: `td.per_run(problems)`, or `td.sweep({label: problem})`.
    learner : Learner
    steps, episodes : int
        How long each run is. Give one of the two.
    runs : int
        By default 1, or as many as `per_run` has problems.
    seed : int
        Unless the learner acts by its epsilon, a run's trajectory does not depend on the learner.
    initial : (K,) weights or one number, optional
        Zero by default. In control, K * A weights or a (K, A) table.
    start : state or distribution, optional
        By default the model's own, else the stationary law. Every episode begins there.
        An epsilon-greedy learner on a task with neither start nor end begins anywhere, uniformly.
    sampling : "markov", "iid" or "synchronous"
        "iid" draws stationary transitions independently. With "synchronous", a step of TD(0) or
        Q-learning draws an outcome for every state, or pair, and applies all their updates.
    behavior : (S, A) probabilities, (S,) actions or "uniform", optional
        In control, the policy that acts, in place of the learner's epsilon-greedy one.
    max_episode_steps : int, optional
        In control, a time limit, at which the last step still bootstraps. By default that of the
        model's Gymnasium environment; `math.inf` for none.
    metrics : names, optional
        By default "msve"; in control "return" for episodes, "reward" for steps, and "max_error" for
        synchronous sampling. With () nothing exact is computed.
    record : names, optional
        What to keep at each checkpoint, for `Result.history`: "weights", and where the rule has
        them "reward_rate", "helper" or a plug-in's arrays.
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
    given = Arguments(
        episodes=episodes,
        runs=runs,
        seed=seed,
        initial=initial,
        start=start,
        sampling=sampling,
        behavior=behavior,
        max_episode_steps=max_episode_steps,
        metrics=metrics,
        record=record,
        checkpoints=checkpoints,
        threads=threads,
        progress=progress,
        executor=executor,
        save_to=save_to,
        save_every=save_every,
    )
    return _run(problem, {"": learner}, steps, given, comparison=False)[""]


def compare(
    problem: Problems,
    learners: Mapping[str, Learner],
    steps: int | None = None,
    **arguments: Unpack[Arguments],
) -> Comparison:
    """Run several learners, each under a name, on the same trajectories.

    It takes `simulate`'s other arguments. `save_to` is one file for all, or an existing folder
    with a file for each. Each learner records what it has of the names in `record`.
    """
    named = isinstance(learners, Mapping) and all(isinstance(name, str) for name in learners)
    if not named or not learners:
        raise TypeError(
            f"learners is {check.show(learners)}; pass names and learners, as in "
            "{'TD': td.TD(0.1), 'LSTD': td.LSTD()}"
        )
    given: Arguments = simulate.__kwdefaults__.copy()  # type: ignore[assignment, union-attr]
    for name in arguments:
        check.choice("the argument", name, given)
    given.update(arguments)
    return Comparison(_run(problem, learners, steps, given, comparison=True))


def fit(
    transitions: Transitions,
    learner: Learner,
    *,
    features: MatrixLike | None = None,
    initial: ArrayLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Run every setting of a learner once through a log, on the kernels of `simulate`.

    A break in the log's continuity ends the traces. `features` has a row for each state, in the
    order of `transitions.states`; a DataFrame is matched by label. `seed` fixes replay's draws.
    """
    log = check.instance("transitions", transitions, Transitions, "a td.Transitions")
    if isinstance(learner, Controller):
        raise ValueError(f"{learner} learns to act, which fit does not do; simulate an MDP with it")
    if is_frame(features):
        features = rows_by_state(features, log)
    n_states = log.n_states
    if features is not None:
        rows = features if hasattr(features, "shape") else check.floats("features", features)
        log = numbered_like(log, max(0, 0, *rows.shape[:1]))
        # Numbered states may go on past the log's.
        n_states = n_states if log.states else max(log.n_states, 0, *rows.shape[:1])
    basis = Basis(features, n_states, log.states)
    draft = Experiment(
        tasks=((Task(LogSampling(log, n_states), basis),),),
        problem_axis={},
        learner=as_learner(learner),
        rule_identity="",
        runs=1,
        seed=check.seed(seed),
        initial=basis.weights("initial", initial),
        metrics=(),
        record=(),
        unit="step",
        horizon=0,
        checkpoints=np.zeros(0),
    )
    warmups = [spec.warmup for spec in draft.specs]
    if len(log) <= max(warmups):
        filling = f"buffer_size={max(warmups):,}, which only fill the buffer"
        raise ValueError(
            f"the log has {len(log):,} transitions; learning needs more than "
            f"{filling if max(warmups) else 'that'}"
        )
    steps = len(log) - min(warmups)
    checkpoints = read_checkpoints(None, steps, "step", recording=False)
    experiment = _completed(dataclasses.replace(draft, horizon=steps, checkpoints=checkpoints), ())
    options = Options.read(threads=threads, progress=progress)
    return Result(*run_all({"": experiment}, options, {})[""])
