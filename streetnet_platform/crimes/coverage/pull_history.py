"""Remembers the last days' counts of earlier pulls, to see whether those days fill in later."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Floats
from streetnet_platform.common.files import read_json, write_json
from streetnet_platform.common.validation import Record

SNAPSHOT_DAYS = 120
# A pull is compared with one that ended at least this much earlier, so late records had time.
MIN_INTERVAL = timedelta(days=7)


class PullSnapshot(Record):
    """The record count of each of the last days of a pull, up to `last_day`."""

    last_day: date
    counts: list[int]

    @classmethod
    def from_counts(cls, daily_counts: Array, last_day: date) -> PullSnapshot:
        """Keep the end of `daily_counts`, whose last entry is of `last_day`."""
        return cls(last_day=last_day, counts=daily_counts[-SNAPSHOT_DAYS:].tolist())

    def get_counts_on(self, days: Array) -> Floats:
        """Return the count on each of `days` (datetime64[D]), or NaN outside the snapshot."""
        indices = (days - np.datetime64(self.last_day)).astype(int) + len(self.counts) - 1
        return np.asarray(pd.Series(self.counts).reindex(indices), float)


def read_snapshots(path: Path) -> list[PullSnapshot]:
    """Return the snapshots in `path`, oldest first, or none if it does not exist."""
    return [PullSnapshot.model_validate(row) for row in read_json(path)] if path.exists() else []


def select_reference(snapshots: Sequence[PullSnapshot], last_day: date) -> PullSnapshot | None:
    """Return the newest of `snapshots` that ended `MIN_INTERVAL` or more before `last_day`."""
    older = [snapshot for snapshot in snapshots if snapshot.last_day <= last_day - MIN_INTERVAL]
    return older[-1] if older else None


def record_snapshot(path: Path, snapshot: PullSnapshot) -> None:
    """Add `snapshot` to `path`, which keeps the two that later pulls can be compared with."""
    snapshots = [row for row in read_snapshots(path) if row.last_day < snapshot.last_day]
    if not snapshots or snapshots[-1].last_day <= snapshot.last_day - MIN_INTERVAL:
        snapshots.append(snapshot)
    write_json(path, [row.model_dump(mode="json") for row in snapshots[-2:]], indent=None)
