"""Infers a city's coverage from its records' dates."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Bools, Floats
from streetnet_platform.common.files import read_json, write_json
from streetnet_platform.crimes.coverage.daily_series import (
    DailySeries,
    compute_weekday_weights,
    find_runs,
)
from streetnet_platform.crimes.coverage.date_resolution import (
    DAY,
    find_coarse_spans,
    spread_counts,
)
from streetnet_platform.crimes.coverage.gaps import find_recorded_days
from streetnet_platform.crimes.coverage.model import Coverage, to_local_days
from streetnet_platform.crimes.coverage.partial_end import MAX_PARTIAL_DAYS, count_complete_days
from streetnet_platform.crimes.coverage.pull_history import PullSnapshot, select_reference
from streetnet_platform.errors import InputError
from streetnet_platform.settings.cities import CitySettings

COVERAGE_FILE = "coverage.json"


def infer_coverage(
    records: pd.DataFrame,
    timezone: str,
    complete_from: date | None = None,
    complete_until: date | None = None,
    snapshots: Sequence[PullSnapshot] = (),
) -> tuple[Coverage, PullSnapshot]:
    """Return the coverage of `records`, and the snapshot that a later pull is compared with.

    Args:
        records: A row per record, with its UTC `time` and a key of its `file`.
        timezone: The zone whose days are counted.
        complete_from: The first complete day, in place of the inferred one.
        complete_until: The last complete day, in place of the inferred one.
        snapshots: Earlier pulls, oldest first.
    """
    record_days = to_local_days(records["time"], timezone)
    daily_counts = records[["file"]].assign(day=record_days).value_counts().reset_index()
    coarse_spans = find_coarse_spans(daily_counts)
    stated_days = np.array([day for day in (complete_from, complete_until) if day], "datetime64[D]")
    extent = np.concatenate(
        [record_days, coarse_spans[:, 0], coarse_spans[:, 1] - DAY, stated_days]
    )
    days = np.arange(extent.min(), extent.max() + DAY)
    raw_counts = np.bincount((record_days - days[0]).astype(int), minlength=len(days))
    coarse_indices = (coarse_spans - days[0]).astype(int)
    series = _build_series(days, raw_counts, coarse_indices)

    is_recorded = find_recorded_days(series)
    start, end = _find_candidate_range(is_recorded, series.counts)
    snapshot = PullSnapshot.from_counts(raw_counts[:end], days[end - 1].item())
    reference = select_reference(snapshots, snapshot.last_day)
    previous_counts = (
        spread_counts(reference.get_counts_on(days), coarse_indices) if reference else None
    )
    is_covered = _trim_partial_ends(series, is_recorded, start, end, previous_counts)
    is_covered = _apply_stated_range(is_covered, series, days, complete_from, complete_until)

    spans = find_runs(is_covered)
    first, past = spans[0, 0], spans[-1, 1]
    coverage = Coverage(
        timezone=timezone,
        spans=(days[0] + spans * DAY).tolist(),
        coarse_spans=coarse_spans[is_covered[coarse_indices[:, 0]]].tolist(),
        leading_count=raw_counts[:first].sum(),
        gap_count=raw_counts[first:past][~is_covered[first:past]].sum(),
        trailing_count=raw_counts[past:].sum(),
    )
    return coverage, snapshot


def write_coverage(coverage: Coverage, crimes_directory: Path) -> None:
    """Store `coverage` in `crimes_directory`."""
    write_json(crimes_directory / COVERAGE_FILE, coverage.model_dump(mode="json"))


def read_coverage(crimes_directory: Path, city: CitySettings) -> Coverage:
    """Return the coverage stored in `crimes_directory`. Release 0.2.0 stored only the records."""
    if (path := crimes_directory / COVERAGE_FILE).exists():
        return Coverage.model_validate(read_json(path))
    records = pd.read_parquet(crimes_directory / "crimes.parquet", columns=["time", "file"])
    return infer_coverage(records, city.timezone)[0]


def _build_series(days: Array, raw_counts: Array, coarse_indices: Array) -> DailySeries:
    is_boundary, is_day_dated = np.ones(len(days) + 1, bool), np.ones(len(days), bool)
    for start, end in coarse_indices:
        is_boundary[start + 1 : end] = is_day_dated[start:end] = False
    weights = compute_weekday_weights(raw_counts, is_day_dated)
    boundaries = np.append(days, days[-1] + DAY)
    return DailySeries(
        counts=spread_counts(raw_counts, coarse_indices),
        exposure=np.where(is_day_dated, np.resize(weights, len(days)), 1),
        is_boundary=is_boundary,
        is_month_start=boundaries == boundaries.astype("datetime64[M]"),
    )


def _find_candidate_range(is_recorded: Bools, counts: Floats) -> tuple[int, int]:
    """Return the recorded range, with the adjacent strays that show how its ends thin out."""
    first, last = np.flatnonzero(is_recorded)[[0, -1]]
    days = np.flatnonzero(counts)
    days = days[(days >= first - MAX_PARTIAL_DAYS // 2) & (days <= last + MAX_PARTIAL_DAYS // 2)]
    return int(days[0]), int(days[-1]) + 1


def _trim_partial_ends(
    series: DailySeries, is_recorded: Bools, start: int, end: int, previous_counts: Floats | None
) -> Bools:
    """Return `is_recorded` within `start` and `end`, less the partly recorded days at each end."""
    first, last = np.flatnonzero(is_recorded)[[0, -1]]
    days = np.arange(len(is_recorded))
    with_end = is_recorded | (days > last)
    end_series = replace(
        series, exposure=series.exposure * with_end, counts=series.counts * with_end
    )
    end = count_complete_days(end_series.take_first_days(end), previous_counts)
    # The start is the end of the reversed series, in which later years give the season.
    with_start = (is_recorded | (days < first)) & (days < end)
    start_series = replace(
        series, exposure=series.exposure * with_start, counts=series.counts * with_start
    )
    start = len(days) - count_complete_days(
        start_series.reverse_days().take_first_days(len(days) - start)
    )
    is_covered = is_recorded & (days >= start) & (days < end)
    return is_covered if is_covered.any() else is_recorded


def _apply_stated_range(
    is_covered: Bools,
    series: DailySeries,
    days: Array,
    complete_from: date | None,
    complete_until: date | None,
) -> Bools:
    """Move the ends of `is_covered` to the stated dates. Gaps between its spans stay."""
    first, last = np.flatnonzero(is_covered)[[0, -1]]
    boundaries = np.flatnonzero(series.is_boundary)
    start, end = first, last + 1
    # A month-dated month is complete only as a whole.
    if complete_from:
        start = boundaries[boundaries >= days.searchsorted(np.datetime64(complete_from))][0]
    if complete_until:
        end = boundaries[boundaries <= days.searchsorted(np.datetime64(complete_until)) + 1][-1]
    indices = np.arange(len(days))
    is_covered = (is_covered | (indices < first) | (indices > last)) & (indices >= start)
    is_covered &= indices < end
    if not series.counts[is_covered].any():
        raise InputError(
            f"crimes.complete_from ({complete_from or 'unset'}) and crimes.complete_until "
            f"({complete_until or 'unset'}) leave no complete day with a record. The records are "
            f"complete from about {days[first]} to {days[last]}."
        )
    return np.asarray(is_covered)
