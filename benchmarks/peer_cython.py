"""Builds loops.pyx for this CPU, with every optimisation on, and runs it."""

import functools
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import numpy as np

from workloads import GAMMA, Call, Workload


@functools.cache
def _loops() -> ModuleType:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("loops.pyx"), folder)
        # -Ofast would also change the whole process's handling of subnormals.
        cpu = "haswell" if os.environ.get("TDLAB_ISA") == "avx2" else "native"
        flags = f"-O3 -march={cpu} -fassociative-math -freciprocal-math"
        flags += " -fno-signed-zeros -fno-trapping-math"
        command = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "loops.pyx"]
        subprocess.run(
            command, cwd=folder, env=os.environ | {"CFLAGS": flags}, check=True, capture_output=True
        )
        sys.path.insert(0, folder)
        return importlib.import_module("loops")


def prepare(work: Workload) -> Call:
    (successors, _, rewards) = work.tables
    (keep, other) = work.alias
    loops = _loops()
    thresholds = (keep.clip(0, 1) * (2**32 - 1)).astype(np.uint32)
    model = thresholds, other, successors.astype(np.uint32), rewards, work.features
    rest = GAMMA, GAMMA * work.lam, work.radius, work.buffer_size, work.batch_size

    def call() -> np.ndarray:
        out = np.zeros((work.n_alphas, work.runs, work.n_features or work.n_states))
        for setting, alpha in enumerate(work.alphas):
            for run in range(work.runs):
                loops.run(*model, out[setting, run], run << 40, work.steps, alpha, *rest)
        return out

    return call
