"""Runs experiments one after another, and keeps their files up to date."""

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path

from tdlab._engine import signals
from tdlab._engine.driver import Options, drive
from tdlab._engine.experiment import Experiment
from tdlab._engine.job import Job
from tdlab._engine.snapshot import Snapshot
from tdlab._results import files, lock, sameness
from tdlab._results.files import Saved
from tdlab._results.netcdf import resolved
from tdlab._support.types import FilePath


class File:
    """That of one result, or with `names` that of a comparison."""

    def __init__(self, path: FilePath, names: list[str], *, comparison: bool) -> None:
        self.path = path
        self.names = names
        self.comparison = comparison
        self.content: dict[str, Saved] = {}

    def read(self) -> None:
        if not resolved(self.path).exists():
            return
        found = files.load(self.path)
        if isinstance(found, Saved) == self.comparison:
            raise sameness.another_experiment(self.path, "being one learner's or a comparison")
        self.content = {self.names[0]: found} if isinstance(found, Saved) else found
        if stray := [name for name in self.content if name not in self.names]:
            raise sameness.another_experiment(self.path, f"having the learner {stray[0]!r}")

    def write(self, name: str, experiment: Experiment, snapshot: Snapshot) -> None:
        self.content[name] = Saved(experiment, snapshot)
        ordered = {x: self.content[x] for x in self.names if x in self.content}
        files.save(self.path, ordered if self.comparison else self.content[name])


def files_for(path: FilePath | None, names: list[str], *, comparison: bool) -> dict[str, File]:
    """Each learner's. In a folder, a comparison's learners have one each."""
    if path is None:
        return {}
    if not (comparison and resolved(path).is_dir()):
        return dict.fromkeys(names, File(path, names, comparison=comparison))
    taken: set[str] = set()
    for name in names:
        if "/" in name or name.startswith(".") or name.casefold() in taken:
            raise ValueError(
                f"the learner's name {name!r} cannot name its own file in {path}; rename it, or "
                "save to one file"
            )
        taken.add(name.casefold())  # some file systems ignore case
    return {x: File(Path(path, f"{x}.nc"), [x], comparison=False) for x in names}


def run_all(
    experiments: Mapping[str, Experiment], options: Options, file_of: Mapping[str, File]
) -> dict[str, Saved]:
    """A mistake in the last one shows before the first has run."""
    with contextlib.ExitStack() as stack:
        if file_of:
            stack.enter_context(signals.unwinding())
        for file in dict.fromkeys(file_of.values()):
            stack.enter_context(lock.claimed(file.path))
            file.read()
        jobs: dict[str, Job] = {}
        snapshots: dict[str, Snapshot | None] = dict.fromkeys(experiments)
        for name, experiment in experiments.items():
            if name in file_of and (saved := file_of[name].content.get(name)):
                experiment, snapshots[name] = sameness.continued(
                    file_of[name].path, saved, experiment
                )
            jobs[name] = Job(experiment, snapshots[name], options.threads)
        for name, file in file_of.items():  # so that an unfinished comparison is a whole one
            if file.comparison and name not in file.content:
                started = snapshots[name] = drive(jobs[name], None, options.quiet, horizon=0)
                file.content[name] = Saved(jobs[name].experiment, started)
        done = {}
        for name, job in jobs.items():
            save = functools.partial(file_of[name].write, name, job.experiment) if file_of else None
            done[name] = Saved(job.experiment, drive(job, snapshots[name], options, save=save))
            if save and done[name].snapshot is snapshots[name] and job.experiment.horizon == 0:
                save(done[name].snapshot)
        return done
