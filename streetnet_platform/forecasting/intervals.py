"""Prediction intervals for a street's count, and for the total of a zone or a city."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import nbinom

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.forecasting.models import Evidence

INTERVAL_SHARE = 0.9
# Variance is mean + dispersion × mean². The first is as good as a Poisson count.
DISPERSIONS = np.array([1e-3, 0.03, 0.06, 0.12, 0.25, 0.5, 1, 2])
MEANS = np.geomspace(1e-3, 1e5, 3000)
# The model's own variance counts as this many backtest errors.
PRIOR_ERROR_COUNT = 3
# A standardised error is clipped here, so that one level shift does not widen a year of intervals.
MAX_ERROR_SCORE = 2.5
# The errors of zone totals are measured on this many districts a side.
DISTRICTS_PER_SIDE = 4


@dataclass(frozen=True)
class CityTotals:
    """Arrays have an entry per type, and a last one for all types together."""

    expected: Floats
    # The relative variance of the city-wide level.
    level_variance: Floats
    # The variance of a district's count, given the city's, as a multiple of a Poisson count's.
    district_dispersion: Floats

    def compute_intervals(self, expected: Floats) -> Ints:
        """Return the low and high ends for `expected`, the totals of the city or of its zones."""
        outside_share = 1 - np.minimum(expected / self.expected, 1)
        district_excess = (
            (self.district_dispersion - 1) * outside_share / np.maximum(expected, 1e-6)
        )
        return compute_interval(expected, self.level_variance + district_excess)


def compute_interval(means: Floats, dispersion: Floats | float) -> Ints:
    """Return the central interval of a negative binomial, with the two ends on a new first axis."""
    size, tail = 1 / np.maximum(dispersion, 1e-6), (1 - INTERVAL_SHARE) / 2
    probability = size / (size + means)
    return np.array([nbinom.ppf(level, size, probability) for level in (tail, 1 - tail)], np.int32)


def compute_street_intervals(expected: Floats, dispersion: float) -> Ints:
    """Do as `compute_interval` for many streets, from a table since each quantile is slow."""
    indices = MEANS.searchsorted(expected).clip(max=len(MEANS) - 1)
    used_indices, street_rows = np.unique(indices, return_inverse=True)
    return np.asarray(compute_interval(MEANS[used_indices], dispersion)[:, street_rows])


def fit_street_dispersion(periods: Sequence[Evidence], weights: Floats) -> float:
    """Return the likeliest of `DISPERSIONS`, given the counts of the streets that had any."""
    mean = np.concatenate([counts.sum() * (maps @ weights) for maps, counts in periods])
    counts, size = np.concatenate([counts for _, counts in periods]), 1 / DISPERSIONS[:, None]
    chance = size / (size + np.maximum(mean, 1e-6))
    likelihood = nbinom.logpmf(counts, size, chance) - np.log(-np.expm1(size * np.log(chance)))
    return float(DISPERSIONS[likelihood.sum(axis=1).argmax()])


def calibrate_level_variance(
    variance: Floats, past_expected: Floats, past_variance: Floats, past_recorded: Floats
) -> Floats:
    """Scale the level's `variance` by how far its backtest errors exceeded their stated size.

    The `past_` arrays have shape (period_count, type_count + 1). The types share one factor, and
    the total of all types has its own.
    """
    errors = np.log((past_recorded + 0.5) / (past_expected + 0.5))
    stated_variance = past_variance + 1 / (past_expected + 0.5)
    squared_scores = np.minimum(errors**2 / stated_variance, MAX_ERROR_SCORE**2)
    # An error tells about the level only as far as it is not Poisson noise.
    level_shares = past_variance / stated_variance * (past_expected >= 1)
    factors = np.empty(len(variance))
    for columns in (slice(-1), slice(-1, None)):
        excess = (level_shares * (squared_scores - 1))[:, columns].sum()
        weight = (level_shares**2)[:, columns].sum()
        factors[columns] = 1 + excess / (weight + PRIOR_ERROR_COUNT)
    return np.asarray(variance * factors.clip(0.25))


def fit_district_dispersion(xy_m: Floats, past_expected: Floats, past_recorded: Floats) -> Floats:
    """Return Pearson's dispersion of the districts' counts, for each type and for their total.

    Args:
        xy_m: The middle of each street.
        past_expected: The backtest's forecasts, of shape (period_count, street_count, type_count).
        past_recorded: The counts of those periods, of the same shape.
    """
    ranks = xy_m.argsort(axis=0).argsort(axis=0) * DISTRICTS_PER_SIDE // len(xy_m)
    districts = np.unique(ranks, axis=0, return_inverse=True)[1]
    membership = np.eye(districts.max() + 1)[districts].T
    expected, recorded = (
        append_total(membership @ array) for array in (past_expected, past_recorded)
    )
    shares = expected / expected.sum(axis=1, keepdims=True)
    means = shares * recorded.sum(axis=1, keepdims=True)
    is_used = means >= 1
    pearson = ((recorded - means) ** 2 / np.maximum(means, 1) * is_used).sum(axis=(0, 1))
    degrees = ((1 - shares) * is_used).sum(axis=(0, 1))
    return np.asarray(np.maximum((pearson + PRIOR_ERROR_COUNT) / (degrees + PRIOR_ERROR_COUNT), 1))


def append_total(values: Floats) -> Floats:
    """Return `values` (types last) with one more entry, which is the sum over the types."""
    return np.concatenate([values, values.sum(axis=-1, keepdims=True)], axis=-1)
