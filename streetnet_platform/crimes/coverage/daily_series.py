"""A city's record count per day, and the arithmetic that the coverage tests share."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from streetnet_platform.common.arrays import Bools, Floats, Ints

DAYS_PER_YEAR = 365.25
# Each weekday's count starts from this many records, so that a small sample gives even weights.
WEEKDAY_PRIOR_COUNT = 20


@dataclass(frozen=True)
class DailySeries:
    """Arrays have an entry per day. Month-dated records are spread evenly over their month."""

    counts: Floats
    # The day's weekday weight, which averages 1. It is 0 for a day that is known to be missing.
    exposure: Floats
    # Whether a boundary may precede the day: it may not inside a month-dated month.
    # This array and the next have one more entry, for the boundary after the last day.
    is_boundary: Bools
    is_month_start: Bools

    def take_first_days(self, day_count: int) -> DailySeries:
        """Return the first `day_count` days."""
        return DailySeries(
            self.counts[:day_count],
            self.exposure[:day_count],
            self.is_boundary[: day_count + 1],
            self.is_month_start[: day_count + 1],
        )

    def reverse_days(self) -> DailySeries:
        """Return the series with the last day first."""
        return DailySeries(
            self.counts[::-1],
            self.exposure[::-1],
            self.is_boundary[::-1],
            self.is_month_start[::-1],
        )


def compute_weekday_weights(counts: Floats, is_day_dated: Bools) -> Floats:
    """Return a weight with mean 1 for each index modulo 7, from the day-dated `counts`."""
    weekday = np.flatnonzero(is_day_dated) % 7
    if len(weekday) < 21:
        return np.ones(7)
    mean_counts = np.bincount(weekday, counts[is_day_dated], 7) / np.bincount(
        weekday, None, 7
    ).clip(1)
    weights = mean_counts + WEEKDAY_PRIOR_COUNT * 7 / len(weekday)
    return np.asarray(weights / weights.mean())


def compute_deviance(counts: Floats, means: Floats, dispersion: Floats | float) -> Floats:
    """Return the negative binomial deviance, where variance = mean + `dispersion` × mean²."""
    size = 1 / dispersion
    means = np.maximum(means, 1e-9)
    size_term = (counts + size) * np.log((counts + size) / (means + size))
    return np.asarray(2 * (xlogy(counts, counts / means) - size_term))


def find_runs(mask: Bools) -> Ints:
    """Return the [start, end) indices of each run of True in `mask`, as (run_count, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
