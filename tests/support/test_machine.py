import pytest

import tdlab as td
from tdlab._support import machine

GIB = str(2**30)
SYSTEMS = {
    "v2, a container": ("0::/", {"memory.max": GIB, "cpu.max": "50000 100000"}),
    "v2, Slurm": (
        "0::/slurm/job_7/step_0/task_0",
        {
            "slurm/job_7/memory.max": GIB,
            "slurm/job_7/step_0/task_0/memory.max": "max",
            "slurm/cpu.max": "100000 100000",
            "slurm/job_7/cpu.max": "max 100000",
        },
    ),
    "v1, Slurm": (
        "4:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/slurm/job_7\n1:name=systemd:/\n0::/",
        {
            "memory/slurm/job_7/memory.limit_in_bytes": GIB,
            "memory/memory.limit_in_bytes": "9223372036854771712",
            "cpu,cpuacct/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us": "100000",
            "cpu,cpuacct/slurm/job_7/cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_control_groups_limit_memory_and_threads(system, tmp_path, monkeypatch):
    membership, files = SYSTEMS[system]
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "GROUPS", tmp_path)
    monkeypatch.setattr(machine, "cpu_quota", machine.cpu_quota.__wrapped__)
    assert machine.default_threads() == 1
    with pytest.raises(td.TooLargeError, match=r"1\.0 GiB"):
        td.simulate(td.problems.cycle(), td.TD(0.1), 5, runs=10**7)
