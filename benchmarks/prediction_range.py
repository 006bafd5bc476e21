"""Sets predicted curves beside measured ones, on seeded random problems and learners.

python benchmarks/prediction_range.py [CASES]
"""

import dataclasses
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd

import tdlab as td

RULES = [
    "TD(0)",
    "TD",
    "true online",
    "n-step",
    "emphatic",
    "GTD2",
    "TDC",
    "TDRC",
    "LSTD",
    "replay",
]
DEEPEST = 1e-10  # of the first error
FIRST_SEED = 1000  # the range's limits were chosen on lower ones
SMALL = 0.02  # step sizes that must not be refused


class Case(NamedTuple):
    rule: str
    problem: td.Problem
    learner: td.Learner
    times: np.ndarray
    metric: str
    options: dict
    must_be_given: bool  # its step size is small, and its first steps need no fourth moments


def random_problem(rng: np.random.Generator, on_policy: bool) -> td.Problem:
    """A third are slow, a third have episodes, and some have no noise at the fixed point."""
    n = int(rng.integers(3, 13))
    P = (
        rng.dirichlet(np.full(n, rng.choice([0.2, 1])), (n, 2))
        + 0.02 * np.roll(np.eye(n), 1, 1)[:, None]
    )
    kind = rng.choice(["fast", "slow", "episodic"])
    if kind == "slow":
        half = np.arange(n) < n // 2
        P *= np.where(half[:, None] == half, 1, 10 ** rng.uniform(-2.5, -0.5))[:, None]
        P += rng.choice([0, 0.1, 3]) * np.eye(n)[:, None]
    P /= P.sum(axis=2, keepdims=True)
    rewards = (
        rng.normal(size=(n, 1, 1))
        + rng.choice([0, 1]) * rng.normal(size=P.shape)
        + rng.choice([0, 2])
    )
    rewards = np.ones(P.shape) if rng.random() < 0.1 else np.broadcast_to(rewards, P.shape)
    ends = {"terminal": [n - 1], "start": 0} if kind == "episodic" else {}
    mdp = td.MDP(P, rewards, rng.choice([0.5, 0.8, 0.9, 0.95]), order="state-first", **ends)
    behavior = None if on_policy or rng.random() < 0.6 else "uniform"
    mrp = mdp.with_policy(rng.dirichlet([4, 4], n), behavior)
    features = rng.normal(size=(n, rng.integers(1, min(n, 6))))
    features[:, 0] += rng.choice([0, 2])
    return td.Problem(mrp, None if rng.random() < 0.4 else td.features.normalize(features))


def learner_of(rule: str, alpha: object, lam: float, rng: np.random.Generator) -> td.Learner:
    beta = alpha * rng.choice([0.5, 1, 2])
    return {
        "TD(0)": td.TD(alpha),
        "TD": td.TD(alpha, lam),
        "true online": td.TrueOnlineTD(alpha, lam),
        "n-step": td.NStepTD(alpha, round(1 / (1 - lam))),
        "emphatic": td.EmphaticTD(alpha, lam),
        "GTD2": td.GTD2(alpha, beta, lam),
        "TDC": td.TDC(alpha, beta, lam),
        "TDRC": td.TDC(alpha, alpha, lam, regularization=1),
        "LSTD": td.LSTD(lam, rng.choice([0, 1])),
        "replay": td.ReplayTD(alpha, int(10 ** rng.uniform(0, 4)), int(rng.choice([1, 2, 8]))),
    }[rule]


def random_case(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    rule = RULES[seed % len(RULES)]
    problem = random_problem(rng, on_policy=rule == "true online")
    mrp = problem.mrp
    has_trace = rule in RULES[1:4] or (rule not in ("TD(0)", "replay") and rng.random() < 0.5)
    lam = rng.choice([0.5, 0.8, 0.9]) if has_trace else 0.0
    independent = not has_trace and rule != "emphatic" and rng.random() < 0.25
    gaps = np.abs(1 - np.linalg.eigvals(mrp.chain.P - mrp.stationary))
    tau = (1 if independent else 1 / gaps.min()) + lam * mrp.gamma / (1 - lam * mrp.gamma)
    A = problem.splitting(lam).matrix
    largest = max(np.linalg.norm(A, 2) * tau, 1) / (
        1 - mrp.gamma * (1 - lam) * (rule == "emphatic")
    )
    size = 10 ** rng.uniform(-2.5, 0)
    alpha = step = size / largest
    if rng.random() < 0.2:
        offset = 10 ** rng.uniform(1, 3)
        power = rng.choice([0.5, 0.8])
        step = td.schedules.Polynomial(alpha * offset**power, offset, power)
    learner = learner_of(rule, step, lam, rng)
    horizon = 30_000 if rule == "LSTD" else int(np.clip(3000 / alpha, 20_000, 200_000))
    if rule != "LSTD":
        average = [False, False, True, td.Tail(horizon // 10)][rng.integers(4)]
        learner = dataclasses.replace(learner, average=average)
    metrics = ["msve", "msve", "fixed_point_error", "mspbe", "dirichlet", "rmsve", "weight_error"]
    fixed = problem.fixed_point(lam, emphatic=rule == "emphatic")
    options = {
        "initial": fixed if rng.random() < 0.15 else 0.0,
        "sampling": "iid" if independent else "markov",
    }
    times = np.unique(np.geomspace(3000 if rule == "LSTD" else 1, horizon, 16).astype(int))
    is_small = size < SMALL and rule != "LSTD"
    metric = str(rng.choice(metrics))
    is_all_noise = np.ndim(options["initial"]) > 0
    is_beyond = is_all_noise and (rule == "GTD2" or metric == "rmsve")
    return Case(rule, problem, learner, times, metric, options, is_small and not is_beyond)


def ratios(case: Case, runs: int) -> tuple[np.ndarray, np.ndarray]:
    """Measured over predicted, with the measurement's relative standard error."""
    _, problem, learner, times, metric, options, _ = case
    predicted = td.predict.learning_curve(problem, learner, times, metric, **options).values
    result = td.simulate(
        problem, learner, times[-1], runs=runs, metrics=metric, checkpoints=[0, *times], **options
    )
    first, errors = np.split(result[metric].values, [1], axis=1)
    power = 0.5 if metric == "rmsve" else 1
    measured = errors.mean(axis=0)
    counts = measured > max(DEEPEST**power * first.max(), 1e-20**power)
    return measured[counts] / predicted[counts], errors.std(axis=0)[counts] / measured[
        counts
    ] / runs**0.5


def main(n_cases: int) -> None:
    rows = []
    print("| rule | curves given | within 20% | worst factor | small ones refused |")
    print("|---" * 5 + "|")
    for seed in range(FIRST_SEED, FIRST_SEED + n_cases):
        case = random_case(seed)
        try:
            found, _ = ratios(case, runs=2000)
            worst = np.exp(np.abs(np.log(found)).max(initial=0))
        except td.AccuracyError:
            worst = np.nan
        rows.append((case.rule, case.must_be_given, worst))
    table = pd.DataFrame(rows, columns=["rule", "small", "worst"])
    for name, part in [*table.groupby("rule", sort=False), ("all", table)]:
        given = part["worst"].dropna()
        refused = (part["small"] & part["worst"].isna()).sum()
        print(
            f"| {name} | {len(given)} of {len(part)} | {(given <= 1.2).sum()} | {given.max():.2f} "
            f"| {refused} of {part['small'].sum()} |"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
