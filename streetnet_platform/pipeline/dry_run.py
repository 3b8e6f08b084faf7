"""Runs the first stages on a copy of their assets, so that a trial leaves the home as it was."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from streetnet_platform.common.faults import named_faults
from streetnet_platform.common.locks import folder_lock
from streetnet_platform.common.progress import console
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import Build, Services, Step
from streetnet_platform.settings.project import Settings


@contextmanager
def trial_home(home: Home, settings: Settings, steps: Sequence[Step]) -> Iterator[Home]:
    """A temporary home in which these steps are current."""
    with tempfile.TemporaryDirectory() as folder:
        trial = Home(Path(folder), trial_of=home)
        with named_faults(trial.root):
            if home.marker.exists():
                with folder_lock(home.root, "copying for a dry run"):
                    for key in (step.key for step in steps if home.asset(step.key).exists()):
                        shutil.copytree(home.asset(key), trial.asset(key))
            for step in steps:
                (build := Build(step, Services.at(trial, settings))).ensure()
                console.print(f"{step.key}: {build.stamp['summary']} (dry run)")
        yield trial
