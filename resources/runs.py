"""What Dagster does not track of a run: whether its process lives, and what it really made."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import dagster as dg
from filelock import FileLock

from streetnet_platform.common.locks import is_held
from streetnet_platform.pipeline.home import Home

# A run takes its lock within this time of starting.
STARTING_S = 15


def _lock(home: Home, run_id: str) -> Path:
    return home.dagster / "alive" / f"{run_id}.lock"


@contextmanager
def alive(home: Home, run_id: str) -> Iterator[None]:
    """Hold a lock for as long as the run's process works on it."""
    with FileLock(_lock(home, run_id)):
        yield
    _lock(home, run_id).unlink(missing_ok=True)


def end_dead_runs(home: Home, instance: dg.DagsterInstance) -> int:
    statuses = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    records = instance.get_run_records(dg.RunsFilter(statuses=statuses))
    begun = [r.dagster_run for r in records if (r.start_time or 0) < time.time() - STARTING_S]
    if Path(instance.root_directory).resolve() != home.dagster:  # a team's has others' runs too
        begun = [run for run in begun if _lock(home, run.run_id).exists()]
    dead = [run for run in begun if not is_held(_lock(home, run.run_id))]
    for run in dead:
        instance.report_run_failed(run, "Its process was killed. The next run goes on from there.")
        _lock(home, run.run_id).unlink(missing_ok=True)
    return len(dead)


class Tally:
    """What one run has done so far, and what its instance has been told to forget."""

    def __init__(self, instance: dg.DagsterInstance, run_id: str | None) -> None:
        self.instance, self.run_id = instance, run_id
        self.made = self.unchanged = 0

    def note(self, unchanged: bool) -> None:
        self.unchanged += unchanged
        self.made += not unchanged

    def tag_run(self) -> None:
        if self.run_id and self.made + self.unchanged:
            some = f"{self.made} made, {self.unchanged} unchanged"
            self.instance.add_run_tags(self.run_id, {"outcome": some if self.made else "unchanged"})

    def wiped_since(self, key: dg.AssetKey, time_s: float) -> bool:
        return self._wipes_s.get(key, 0) > time_s

    @cached_property
    def _wipes_s(self) -> dict[dg.AssetKey | None, float]:
        """A wipe belongs to no run, so it is logged under an empty id."""
        wipes = self.instance.all_logs("", dg.DagsterEventType.ASSET_WIPED)
        return {wipe.get_dagster_event().asset_key: wipe.timestamp for wipe in wipes}
