"""The two example plug-in rules, built as a user would build them."""

import atexit
import importlib
import shutil
import subprocess
import sys
import tempfile

import numpy as np

from helpers import EXAMPLES

_folder = tempfile.mkdtemp()
atexit.register(shutil.rmtree, _folder)
shutil.copytree(EXAMPLES / "cython_rule", _folder, dirs_exist_ok=True)
subprocess.run(
    [sys.executable, "setup.py", "-q", "build_ext", "--inplace"], cwd=_folder, check=True
)
sys.path += [_folder, str(EXAMPLES)]

ClippedTD = importlib.import_module("clipped_td").ClippedTD
MyTD = importlib.import_module("numba_rule").MyTD


def clipped_loop(learner, steps, w):
    for alpha, x, r, x_next, gamma, rho, _ in steps:
        w += alpha * rho * np.clip(r + gamma * w @ x_next - w @ x, -learner.clip, learner.clip) * x
        yield
