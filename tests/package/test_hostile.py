"""Whatever goes into the public API, out comes a result or an error in tdlab's own words."""

import inspect
import traceback
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tdlab as td
from tdlab._learners.kinds import BY_NAME

# Numbers near 1e308 overflow in NumPy, which says so; that is no crash.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ODD = [
    None,
    True,
    "",
    "uniform",
    b"1",
    (),
    [[]],
    [1, [2]],
    {},
    {0: 1},
    object(),
    1j,
    np.nan,
    np.inf,
]
ODD += [
    -1,
    0,
    1,
    2,
    3,
    0.5,
    1e-320,
    1e300,
    2**63,
    10**400,
    np.ma.masked_all(3),
    sp.csr_array((3, 3)),
]
shapes = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
hostile = st.one_of(
    st.sampled_from(ODD),
    arrays.arrays(st.sampled_from(["f8", "f2", ">f4", "i1", "?", "U1", "c16"]), shapes),
    arrays.arrays("f8", shapes, elements=st.sampled_from([0, 1, 0.5, 1e-300])),
)

P = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [1, 0, 0]])
MRP = td.MRP(P, [1, 0, 2], 0.9)
MDP = td.MDP([P, P[::-1]], [1, 0, 2], 0.9)
PROBLEM = td.Problem(MRP, td.features.gaussian(3, 2))
LOG = td.sample(MRP, 20)
REPLAY = td.ReplayTD(0.1, 9, 2)
PRIORITIZED = td.ReplayBuffer(3, scheme="prioritized")
PRIORITIZED.add(0, 1.0, 1, 0.9)


def simulate(model):
    mrp = model.with_policy(model.optimal_policy()) if isinstance(model, td.MDP) else model
    return td.simulate(mrp, td.TD(0.1, 0.5), 20, metrics=["msve", "mspbe", "dirichlet"]).summary()


# Each is a function, sound arguments, and what to do with its result.
CALLS = {
    "chain": (
        td.MarkovChain,
        (P,),
        lambda chain: (chain.sample(5), chain.spectral_gap, chain.mixing_time()),
    ),
    "chain.sample": (MRP.chain.sample, (5,), len),
    "distance": (MRP.chain.distance, (5,), repr),
    "mixing_time": (MRP.chain.mixing_time, (), repr),
    "mrp": (td.MRP, (P, [1, 0, 2], 0.9), simulate),
    "mdp": (td.MDP, ([P, P], [1, 0, 2], 0.9), simulate),
    "policy": (MDP.with_policy, ("uniform",), simulate),
    "problem": (td.Problem, (MRP,), simulate),
    "error": (PROBLEM.error, ("msve", [1, 2]), repr),
    "mean_update": (PROBLEM.mean_update, ([1, 2],), repr),
    "simulate": (td.simulate, (PROBLEM, td.TD(0.1), 20), lambda result: result.summary()),
    "control": (td.simulate, (MDP, td.Sarsa(0.1, 0.1), 20), lambda result: result.policy),
    "gridworld": (td.problems.gridworld, (["S.", "#G"],), simulate),
    "sample.mdp": (partial(td.sample, behavior="uniform"), (MDP, 20), len),
    "priorities": (PRIORITIZED.update_priorities, ([0], [1.0]), repr),
    "compare": (td.compare, (PROBLEM, {"TD": td.TD(0.1)}, 20), lambda study: study.summary()),
    "per_run": (td.per_run, ([MRP, MRP],), simulate),
    "sweep": (td.sweep, ([0.1, 0.2],), lambda values: td.simulate(MRP, td.TD(values / 2), 20)),
    "tail": (td.Tail, (5,), lambda tail: td.simulate(MRP, td.TD(0.1, average=tail), 20)),
    "best": (td.simulate(MRP, td.TD(td.sweep([0.1, 0.2])), 20).best, (), repr),
    "sample": (td.sample, (MRP, 20), len),
    "transitions": (
        td.Transitions,
        ([0, 1, 0], [1, 2, 3], [1, 0, 1], 0.9),
        lambda log: (td.fit(log, td.TD(0.1)), log.to_mrp()),
    ),
    "fit": (td.fit, (LOG, REPLAY), lambda result: result.values),
    "buffer": (td.ReplayBuffer, (3,), len),
    "buffer.add": (td.ReplayBuffer(3).add, (0, 1.0, 1, 0.9), repr),
    "bound": (td.bounds.replay_final, (MRP, REPLAY, 20), repr),
    "corollary": (td.bounds.mean_adjusted, (PROBLEM, td.MeanAdjustedTD(0.1, 99), 100), repr),
    "exact": (td.exact.learning_curve, (PROBLEM, td.TD(0.1), [5]), len),
    "predict": (td.predict.learning_curve, (PROBLEM, td.TD(0.01, 0.5), [5]), len),
    "predict.noise": (td.predict.noise, (PROBLEM, td.TD(0.01)), len),
    "predict.mean_path": (td.predict.mean_path, (PROBLEM, td.TD(0.01), [5]), len),
    "predict.floor": (td.predict.error_floor, (PROBLEM, td.TD(0.01)), repr),
    "garnet": (td.problems.garnet, (4, 2, 2), simulate),
    "walk": (td.problems.random_walk, (), simulate),
    "tiles": (td.features.tile_coding, (5, 2, 2), repr),
    "fourier": (td.features.fourier, (5, 2), repr),
}
for name, kind in BY_NAME.items():
    fields = inspect.signature(kind).parameters
    required = [p for p in fields.values() if p.default is p.empty or p.name == "epsilon"]
    task = MDP if "epsilon" in fields else PROBLEM
    CALLS[name] = kind, [1] * len(required), lambda x, task=task: td.simulate(task, x, 20).summary()


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=150)
@given(st.data(), hostile)
def test_hostile_arguments(name, data, value):
    function, sound, use = CALLS[name]
    signature = inspect.signature(function)
    arguments = signature.bind(*sound).arguments
    open_to_it = [p for p in signature.parameters if p not in ("save_to", "arguments")]
    argument = data.draw(st.sampled_from(open_to_it))
    assume(argument not in ("steps", "episodes", "runs") or not is_a_long_job(value))
    arguments[argument] = value
    try:
        use(function(**arguments))
    except (ValueError, TypeError) as error:
        if not is_tdlabs_own(error):
            raise


def is_a_long_job(count):
    """Such a count is sound, and takes up to years."""
    is_number = isinstance(count, np.ndarray) and count.ndim == 0 and count.dtype.kind == "f"
    return is_number and 1e5 < float(count) <= 2**61


def is_tdlabs_own(error):
    """Whether a `raise` in the package made it, and not NumPy or an operator there."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    return Path(td.__file__).parent in Path(last.filename).parents and last.line.startswith("raise")


@pytest.mark.parametrize("name", CALLS)
def test_the_sound_arguments_are_accepted(name):
    function, sound, use = CALLS[name]
    assert use(function(*sound)) is not None


def test_a_malformed_sparse_matrix_is_refused():
    matrix = sp.csr_array(P)
    matrix.indices[0] = 10**6
    with pytest.raises(ValueError, match="ind"):
        td.MarkovChain(matrix)
