"""Finds the last days of a series that are published only in part.

The last days are compared with the weeks before them. A shortfall is no evidence if the same dates
fell short in earlier years (a season or a holiday), if it has lasted longer than publication takes,
or if an earlier pull had the same records for those days (a real fall).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.crimes.coverage.daily_series import (
    DAYS_PER_YEAR,
    DailySeries,
    compute_deviance,
    find_runs,
)

MAX_PARTIAL_DAYS = 62
# Falls are searched for this far back, so that an old one is not taken for a recent one.
MAX_FALL_DAYS = 183
RECENT_BASELINE_DAYS, LONG_BASELINE_DAYS, MIN_BASELINE_DAYS = 28, 182, 7
# A shortfall must be four standard deviations. Less is asked of one that starts on the 1st, as
# publishers work by month, and of the last day, as files are saved during a day.
MIN_DEVIANCE, LIKELY_START_BONUS = 16.0, 4.0
# The least relative variation of complete records: of one day, and of the level within weeks.
DAILY_CV, LEVEL_CV = 0.17, 0.09
# Without an earlier year, an unknown season adds this to LEVEL_CV for each day of the shortfall.
UNKNOWN_SEASON_CV_PER_DAY = 0.001
EARLIER_YEAR_COUNT = 3
# A tail needs this exposure per day, which a closed weekend or a gap lacks.
MIN_TAIL_SHARE = 0.05
# Holidays such as Thanksgiving move by up to a week.
HOLIDAY_SHIFTS = np.arange(-7, 8)
# Where records thin out gradually, a day is complete once this share of it is published.
COMPLETE_SHARE = 0.9
DELAY_SCALES_DAYS = np.geomspace(1, 25, 12)
# A fall is real if a later pull has filled under this share of its shortfall.
MAX_BACKFILL_SHARE = 0.2


def count_complete_days(series: DailySeries, previous_counts: Floats | None = None) -> int:
    """Return the length of `series` without its partly published end.

    Args:
        series: The daily counts.
        previous_counts: The counts of an earlier pull on the same days, NaN where it had none.
    """
    end = len(series.counts)
    earliest_cut = end - MAX_PARTIAL_DAYS
    long_gaps = [
        stop for start, stop in find_runs(series.exposure == 0) if stop - start > MAX_PARTIAL_DAYS
    ]
    level_start = max(long_gaps, default=0)
    while fall := _find_fall(series.take_first_days(end), level_start):
        if fall.start < earliest_cut or _is_confirmed(fall, series, previous_counts):
            level_start = fall.start
        else:
            end = max(fall.first_partial_day, level_start)
    return end


@dataclass(frozen=True)
class _Fall:
    # The day of the step that fits best, and the daily rate before it.
    start: int
    previous_rate: float
    # Earlier than `start` if a gradual decline fits better than the step.
    first_partial_day: int


def _find_fall(series: DailySeries, level_start: int) -> _Fall | None:
    """Return the fall at the end of `series`, if one after `level_start` is significant."""
    end = len(series.counts)
    starts = np.arange(max(end - MAX_FALL_DAYS, level_start + MIN_BASELINE_DAYS), end)
    starts = starts[series.is_boundary[starts] & (series.exposure[starts] > 0)]
    if not len(starts):
        return None
    recent, long = (
        _compute_shortfall_deviance(series, starts, level_start, baseline_days)
        for baseline_days in (RECENT_BASELINE_DAYS, LONG_BASELINE_DAYS)
    )
    # The long baseline tells a fall from the end of a surge.
    is_significant = (recent + _compute_start_bonus(series, starts) > MIN_DEVIANCE) & (long > 1)
    if not is_significant.any():
        return None
    window_start = max(starts[is_significant][0] - RECENT_BASELINE_DAYS, level_start)
    return _fit_fall(series, starts[starts > window_start], window_start)


def _compute_start_bonus(series: DailySeries, starts: Ints) -> Floats:
    is_likely = series.is_month_start[starts] | (starts == len(series.counts) - 1)
    return np.where(is_likely, LIKELY_START_BONUS, 0)


def _compute_shortfall_deviance(
    series: DailySeries, starts: Ints, level_start: int, baseline_days: int
) -> Floats:
    """Return the deviance of the days from each of `starts` on, or 0 where they are not short."""
    tails = _measure_tails(series, starts, np.array(0), level_start, baseline_days)
    season, year_counts = _estimate_season(series, starts, baseline_days)
    lengths = len(series.counts) - starts
    level_cv = LEVEL_CV + np.where(year_counts, 0, UNKNOWN_SEASON_CV_PER_DAY * lengths)
    daily_dispersion = _estimate_daily_dispersion(series)
    dispersion = daily_dispersion / lengths + level_cv**2 + 1 / tails.baseline_counts
    expected = np.nan_to_num(season * tails.expected)
    return np.where(
        tails.counts < expected, compute_deviance(tails.counts, expected, dispersion), 0
    )


@dataclass(frozen=True)
class _Tails:
    """A tail is the days from a start to the end of a series. Its baseline precedes it."""

    counts: Floats
    # The count at the baseline's rate, or NaN where the tail or its baseline has too few days.
    expected: Floats
    baseline_counts: Floats


def _measure_tails(
    series: DailySeries, starts: Ints, offsets: Ints, first_day: int, baseline_days: int
) -> _Tails:
    """Measure the tail of each of `starts`, moved by each of `offsets` days.

    A baseline has `baseline_days` of exposure, and begins on `first_day` at the earliest. The
    arrays have the shape of `offsets`, and then that of `starts`.
    """
    cumulative_counts = np.cumulative_sum(series.counts, include_initial=True)
    cumulative_exposure = np.cumulative_sum(series.exposure, include_initial=True)
    end = len(series.counts)
    tail_starts, tail_ends = (
        np.add.outer(offsets, starts).clip(0),
        (end + offsets[..., None]).clip(0),
    )
    baseline_starts = cumulative_exposure.searchsorted(
        cumulative_exposure[tail_starts] - baseline_days
    )
    baseline_starts = baseline_starts.clip(first_day, tail_starts)
    exposure = cumulative_exposure[tail_ends] - cumulative_exposure[tail_starts]
    baseline_exposure = cumulative_exposure[tail_starts] - cumulative_exposure[baseline_starts]
    baseline_counts = cumulative_counts[tail_starts] - cumulative_counts[baseline_starts] + 0.5
    has_baseline = baseline_exposure >= MIN_BASELINE_DAYS / 2
    has_tail = exposure > MIN_TAIL_SHARE * (end - starts)
    baseline_rates = baseline_counts / np.where(has_baseline & has_tail, baseline_exposure, np.nan)
    counts = cumulative_counts[tail_ends] - cumulative_counts[tail_starts]
    return _Tails(counts, baseline_rates * exposure, baseline_counts)


def _estimate_season(series: DailySeries, starts: Ints, baseline_days: int) -> tuple[Floats, Ints]:
    """Return each tail's usual ratio to its baseline, and the number of years that show it."""
    year_offsets = -np.round(DAYS_PER_YEAR * np.arange(1, EARLIER_YEAR_COUNT + 1)).astype(int)
    offsets = np.add.outer(year_offsets, HOLIDAY_SHIFTS)
    tails = _measure_tails(series, starts, offsets, 0, baseline_days)
    # Per earlier year and tail, the lowest ratio within a week of the same dates.
    ratios = np.ma.masked_invalid(((tails.counts + 0.5) / tails.expected).min(axis=1))
    year_counts = ratios.count(axis=0)
    # A rise may have been a level shift, so it counts as far as all years agree, or half if one.
    lowest_ratios = ratios.min(axis=0).filled(1)
    max_season = np.maximum(1, np.where(year_counts > 1, lowest_ratios, np.sqrt(lowest_ratios)))
    return np.minimum(np.ma.median(ratios, axis=0).filled(1), max_season), year_counts


def _estimate_daily_dispersion(series: DailySeries) -> float:
    """Return the squared relative variation of a day's rate, from the changes between days."""
    is_used = series.exposure > 0.5
    rates = (series.counts[is_used] / series.exposure[is_used])[-730:]
    means = (rates[1:] + rates[:-1]) / 2
    excess_variance = (np.diff(rates) ** 2 / 2 - means).sum()
    return float(max(excess_variance / max((means**2).sum(), 1), DAILY_CV**2))


def _fit_fall(series: DailySeries, starts: Ints, window_start: int) -> _Fall:
    """Fit a step at each of `starts`, and gradual declines, to the days from `window_start`."""
    end = len(series.counts)
    counts, exposure = series.counts[window_start:], series.exposure[window_start:]
    days = np.arange(window_start, end)
    is_after = days >= starts[:, None]
    rates_before = (~is_after @ counts) / np.maximum(~is_after @ exposure, 1e-9)
    rates_after = (is_after @ counts) / np.maximum(is_after @ exposure, 1e-9)
    step_fits = xlogy(~is_after @ counts, rates_before) + xlogy(is_after @ counts, rates_after)
    step_fits += _compute_start_bonus(series, starts) / 2
    best_step = np.where(rates_after < rates_before, step_fits, -np.inf).argmax()

    ages = (end - 0.5 - days) / DELAY_SCALES_DAYS[:, None]
    decays = np.vstack([np.exp(-ages), np.maximum(1 - ages / 2, 0)])
    published_shares = np.vstack([1 - depth * decays for depth in (0.6, 0.8, 1)])
    full_rates = counts.sum() / (published_shares @ exposure)
    delay_fits = np.log(published_shares * full_rates[:, None] + 1e-12) @ counts
    first_partial_day = start = int(starts[best_step])
    if delay_fits.max() > step_fits[best_step]:
        is_partial = published_shares[delay_fits.argmax()] < COMPLETE_SHARE
        boundaries = np.flatnonzero(series.is_boundary[: min(start, days[is_partial][0]) + 1])
        first_partial_day = int(boundaries[-1])
    return _Fall(start, float(rates_before[best_step]), first_partial_day)


def _is_confirmed(fall: _Fall, series: DailySeries, previous_counts: Floats | None) -> bool:
    """Return True if `previous_counts` already showed `fall`, and no day has filled in since."""
    if previous_counts is None:
        return False
    previous_days = np.flatnonzero(~np.isnan(previous_counts))
    days = previous_days[previous_days >= fall.start]
    if len(days) < MIN_BASELINE_DAYS:
        return False
    shortfall = fall.previous_rate * series.exposure[days].sum() - previous_counts[days].sum()
    # Under a fixed delay, it is the days just before the fall that have filled in since.
    elapsed_days = len(series.counts) - 1 - days[-1]
    days = previous_days[previous_days >= fall.start - elapsed_days]
    backfill = abs(series.counts[days].sum() - previous_counts[days].sum())
    return bool(backfill < MAX_BACKFILL_SHARE * shortfall)
