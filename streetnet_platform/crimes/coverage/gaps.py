"""Finds the stretches that have no records, or only strays such as late reports and typos.

The series is cut into segments of constant rate. A segment far below the city's typical rate is
missing, unless the same dates are low in other years too, as in a resort's off-season.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d

from streetnet_platform.common.arrays import Bools, Floats, Ints
from streetnet_platform.crimes.coverage.daily_series import (
    DAYS_PER_YEAR,
    DailySeries,
    compute_deviance,
    find_runs,
)

# Segments are to differ by multiples, so a day may vary by 30% about its segment's rate.
SEGMENT_DISPERSION = 0.1
# The deviance that a new segment must save. A gap needs two, or about 20 missing records.
SEGMENT_PENALTY = 16.0
# Shares of the typical rate: below the first a segment needs an explanation, and below the second
# it has none.
SPARSE_SHARE, EMPTY_SHARE = 0.25, 0.02
# Rates within this factor of each other are the same level.
SAME_LEVEL_FACTOR = 2.5
# A final low level that the records have held for this long is a real one.
LASTING_LEVEL_DAYS = 92
# Shorter gaps are closures or batch entry, and shorter runs between gaps are strays.
MIN_RUN_DAYS = 7
# Of a longer silence, segmentation visits this many days, which bounds its time on a stray year.
SILENCE_WINDOW_DAYS = 121


def find_recorded_days(series: DailySeries) -> Bools:
    """Return a mask of the days of `series` that are neither a gap nor strays."""
    edges = _find_segment_edges(series)
    lengths, counts = np.diff(edges), np.add.reduceat(series.counts, edges[:-1])
    rates = counts / np.add.reduceat(series.exposure, edges[:-1])
    # A short burst must not set the typical rate, so each segment counts as at least four weeks.
    typical_rate = np.quantile(
        counts / np.maximum(lengths, min(28, lengths.max())),
        0.5,
        weights=counts,
        method="inverted_cdf",
    )
    is_empty = rates < EMPTY_SHARE * typical_rate
    is_recorded = rates >= SPARSE_SHARE * typical_rate
    daily_rates = np.repeat(np.where(is_empty, np.nan, rates), lengths)
    last_full_index = np.flatnonzero(is_recorded)[-1]
    for index in np.flatnonzero(~is_recorded & ~is_empty):
        is_seasonal = _is_low_in_other_years(daily_rates, edges[index], edges[index + 1])
        is_lasting = _count_days_at_level(daily_rates, rates[index]) >= LASTING_LEVEL_DAYS
        is_recorded[index] = is_seasonal or (is_lasting and index > last_full_index)
    return _remove_short_runs(np.repeat(is_recorded, lengths), series.counts)


def _find_segment_edges(series: DailySeries) -> Ints:
    """Return the edges of the best segmentation, by the Viterbi algorithm on a grid of rates."""
    days = np.flatnonzero(maximum_filter1d(series.counts > 0, SILENCE_WINDOW_DAYS))
    rate_grid = np.geomspace(1e-3, series.counts.max() + 1, 40)
    means = np.outer(series.exposure[days], rate_grid)
    deviances = compute_deviance(series.counts[days, None], means, SEGMENT_DISPERSION)
    penalties = np.where(series.is_boundary[days], SEGMENT_PENALTY, np.inf)
    costs = np.zeros(len(rate_grid))
    starts_segment = np.zeros(deviances.shape, bool)
    best_previous = np.zeros(len(days), int)
    for index, (deviance, penalty) in enumerate(zip(deviances, penalties, strict=True)):
        best_previous[index] = costs.argmin()
        restart_cost = costs[best_previous[index]] + penalty
        starts_segment[index] = restart_cost < costs
        costs = np.minimum(costs, restart_cost) + deviance
    edges, state = [len(series.counts)], costs.argmin()
    for index in range(len(days) - 1, 0, -1):
        if starts_segment[index, state]:
            edges.append(days[index])
            state = best_previous[index]
    return np.array([0, *reversed(edges)])


def _is_low_in_other_years(daily_rates: Floats, start: int, end: int) -> bool:
    """Return True if the days from `start` to `end` are as low in half of the adjacent years."""
    offsets = np.round(DAYS_PER_YEAR * np.array([-2, -1, 1, 2])).astype(int)
    other_days = np.add.outer(offsets, np.arange(start, end)).ravel()
    other_rates = daily_rates[other_days[(other_days >= 0) & (other_days < len(daily_rates))]]
    other_rates = other_rates[~np.isnan(other_rates)]
    is_as_low = other_rates <= SAME_LEVEL_FACTOR * daily_rates[start]
    return bool(len(other_rates) and is_as_low.mean() >= 0.5)


def _count_days_at_level(daily_rates: Floats, rate: float) -> int:
    return int((np.abs(np.log(daily_rates / rate)) <= np.log(SAME_LEVEL_FACTOR)).sum())


def _remove_short_runs(is_recorded: Bools, counts: Floats) -> Bools:
    """Fill the inner gaps under `MIN_RUN_DAYS`, and then drop the runs that are as short."""
    for start, end in find_runs(~is_recorded):
        if end - start < MIN_RUN_DAYS and start > 0 and end < len(counts):
            is_recorded[start:end] = True
    runs = find_runs(is_recorded)
    largest_count = max(counts[start:end].sum() for start, end in runs)
    for start, end in runs:
        if end - start < MIN_RUN_DAYS and counts[start:end].sum() < largest_count / 2:
            is_recorded[start:end] = False
    return is_recorded
