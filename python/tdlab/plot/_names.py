"""What axes and legends call things."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeGuard

import numpy as np

from tdlab._evaluation.control import EARNINGS
from tdlab._evaluation.metrics import base_of, is_time_average

_METRICS = {
    "msve": "mean squared value error",
    "rmsve": "root mean squared value error",
    "sse": "sum of squared errors",
    "rsse": "root sum of squared errors",
    "rms": "RMS error over states",
    "max_error": "largest error",
    "mspbe": "mean squared projected Bellman error",
    "rmspbe": "root mean squared projected Bellman error",
    "weight_error": "squared weight error",
    "fixed_point_error": "squared D-norm error",
    "dirichlet": "squared Dirichlet error",
    "splitting": "splitting objective",
    "return": "return per episode",
    "reward": "reward per step",
    "episode_length": "steps per episode",
    "regret": "regret of the greedy policy",
}
_SYMBOLS = {
    "alpha": "\N{GREEK SMALL LETTER ALPHA}",
    "beta": "\N{GREEK SMALL LETTER BETA}",
    "gamma": "\N{GREEK SMALL LETTER GAMMA}",
    "epsilon": "\N{GREEK SMALL LETTER EPSILON}",
    "eta": "\N{GREEK SMALL LETTER ETA}",
    "lam": "\N{GREEK SMALL LETTER LAMDA}",
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_ROLES = {
    "alpha": "step size",
    "beta": "second step size",
    "gamma": "discount",
    "lam": "trace decay",
}


def of_metric(metric: str, over: str = "") -> str:
    name = _METRICS[base_of(metric)]
    if is_time_average(metric):
        return f"{name},\naveraged over steps"
    if metric in EARNINGS and over == "auc":
        return f"mean {name}"
    return {"last": f"final {name}", "auc": f"{name},\narea under the curve"}.get(over, name)


def of_field(field: str) -> str:
    return f"{_ROLES.get(field, '')} {_SYMBOLS.get(field, field.replace('_', ' '))}".strip()


def _is_power_of_two(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and value > 0 and math.log2(value).is_integer()


def of_value(value: object, among: Sequence[object] = ()) -> str:
    """Small powers of two are written as such, and then so are the rest of their sweep."""
    powers = [x for x in among or [value] if _is_power_of_two(x)]
    if _is_power_of_two(value) and len(powers) >= len(among) - 1 and min(powers) < 0.01:
        return "2" + f"{math.log2(value):.0f}".translate(_SUPERSCRIPTS)
    if isinstance(value, float):
        return f"{value:.10g}" if 0.999 < value < 1 else f"{value:.4g}"
    return str(value)


def of_setting(setting: Mapping[str, object], among: Sequence[object] = ()) -> str:
    """`among` holds the values of a setting's one field."""
    among = among if len(setting) == 1 else ()
    return ", ".join(
        str(value)
        if field == "learner"
        else f"{_SYMBOLS.get(field, field)}={of_value(value, among)}"
        for field, value in setting.items()
    )


def are_numbers(values: Sequence[object]) -> bool:
    return all(isinstance(x, int | float) and math.isfinite(x) for x in values)


def is_geometric(values: Sequence[object]) -> bool:
    """Whether the positive ones are better spread on a logarithmic axis."""
    positive = np.array([x for x in values if isinstance(x, int | float) and x > 0], float)
    if len(positive) < 2 or len(positive) < len(values) - 1:
        return False
    return bool(positive.max() >= 30 * positive.min() and np.median(positive) < positive.max() / 3)
