"""Forecasts the level, which is each type's city-wide count.

The total of all types is modelled first. Each type then follows that total, and departs from it as
far as its own records show, so a rare type has the city's season and trend.
"""

from dataclasses import dataclass

import numpy as np

from streetnet_platform.common.arrays import Floats
from streetnet_platform.crimes.coverage.daily_series import DAYS_PER_YEAR
from streetnet_platform.forecasting.time_series import WEEKS_PER_YEAR, WeeklyModel
from streetnet_platform.forecasting.type_changes import TypeChanges

HISTORY_YEARS = 4
# A type has the total's season, trend and shifts, each times 1 ± this.
TYPE_RESPONSE_DEVIATION = 0.7
# Records per day of a type that is retired or was never seen, so that none is ruled out.
RETIRED_RATE = 0.5 / DAYS_PER_YEAR


@dataclass(frozen=True)
class Level:
    """Arrays have an entry per type, and a last one for the total of all types."""

    expected: Floats
    # The variance of the logarithm of `expected`, without the Poisson noise of the count.
    variance: Floats


def forecast_level(daily_counts: Floats, exposure: Floats, changes: TypeChanges) -> Level:
    """Return the records to expect on the days that follow `daily_counts`.

    Args:
        daily_counts: The records before the origin, of shape (day_count, type_count).
        exposure: The weight of each of those days, and then of each day to forecast. It is 0 for a
            day without complete records.
        changes: The types that were introduced, recoded or retired.
    """
    origin, type_count = daily_counts.shape
    # A week is a 52nd of a year, so that it falls on the same dates in every year.
    week_of_day = np.floor(
        (np.arange(len(exposure)) - origin + 0.5) * WEEKS_PER_YEAR / DAYS_PER_YEAR
    )
    past_count = int(min(-week_of_day[0], HISTORY_YEARS * WEEKS_PER_YEAR))
    week_of_day = week_of_day.astype(int) + past_count
    model = WeeklyModel.create(past_count, week_of_day[-1] + 1 - past_count)

    def sum_weeks(daily_values: Floats) -> Floats:
        weeks = week_of_day[: len(daily_values)]
        return np.bincount(weeks[weeks >= 0], daily_values[weeks >= 0])

    past_exposure, future_exposure = exposure[:origin], sum_weeks(exposure)[past_count:]
    total = model.fit(sum_weeks(daily_counts.sum(axis=1)), sum_weeks(past_exposure), [])
    total_rate = np.exp(total.log_rate)
    future_totals = total_rate[past_count:] * future_exposure
    total_variance = _compute_sum_variance(future_totals, total.covariance)

    expected = np.full(type_count, RETIRED_RATE * future_exposure.sum())
    variance = np.ones(type_count)
    covariates = [TYPE_RESPONSE_DEVIATION * curve for curve in total.components]
    counts = changes.merge_counts(daily_counts) * changes.is_published
    for index in np.flatnonzero(~changes.is_retired):
        offsets = total_rate[:past_count] * sum_weeks(
            past_exposure * changes.is_published[:, index]
        )
        share = model.fit(sum_weeks(counts[:, index]), offsets, covariates)
        future_counts = future_totals * np.exp(share.log_rate[past_count:])
        expected[index] = future_counts.sum()
        variance[index] = total_variance + _compute_sum_variance(future_counts, share.covariance)
    # Where the types' sum differs from the total's own forecast, either may be the wrong one.
    disagreement = np.log(expected.sum() / future_totals.sum()) ** 2
    return Level(
        np.append(expected, expected.sum()), np.append(variance, total_variance + disagreement)
    )


def _compute_sum_variance(means: Floats, log_covariance: Floats) -> float:
    """Return the variance of the logarithm of the sum of `means`, to first order."""
    shares = means / means.sum()
    return float(shares @ log_covariance @ shares)
