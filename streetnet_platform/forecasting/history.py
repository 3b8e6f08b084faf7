"""What was recorded on each street, and smoothed maps of it as they stood on a given day."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Bools, Floats, Ints
from streetnet_platform.common.geometry import cell_keys
from streetnet_platform.crimes.coverage.daily_series import compute_weekday_weights
from streetnet_platform.crimes.coverage.date_resolution import spread_counts
from streetnet_platform.forecasting.calendar import YEAR_DAYS, Calendar, Period
from streetnet_platform.forecasting.level import Level, forecast_level
from streetnet_platform.forecasting.type_changes import TypeChanges, find_type_changes

# Zero leaves each street with its own records.
BANDWIDTHS_M = (0, 25, 50, 100, 200, 400)
REACH_IN_BANDWIDTHS = 2.5
LONGEST_SPAN_YEARS = 4
PERIOD, YEAR, ALL = range(3)


@dataclass(frozen=True)
class Smoother:
    """A Gaussian kernel between streets. Pooling them into small cells first keeps it sparse."""

    to_cells: sparse.csr_array
    from_cells: sparse.csr_array

    @classmethod
    def of(cls, xy_m: Floats, length_m: Floats, bandwidth_m: float) -> Smoother:
        _, cell = np.unique(cell_keys(xy_m, bandwidth_m / 2), return_inverse=True)
        to_cells = sparse.csr_array((np.ones(len(cell), np.float32), (cell, np.arange(len(cell)))))
        centres_m = to_cells @ xy_m / np.bincount(cell)[:, None]
        pairs = KDTree(xy_m).sparse_distance_matrix(
            KDTree(centres_m), REACH_IN_BANDWIDTHS * bandwidth_m, output_type="ndarray"
        )
        weights = np.exp(-0.5 * (pairs["v"] / bandwidth_m) ** 2)
        kernel = sparse.csr_array((weights, (pairs["i"], pairs["j"])), (len(cell), len(centres_m)))
        # A street gets the nearby records per nearby metre, times its own length.
        own_share = sparse.diags_array(length_m / (kernel @ (to_cells @ length_m)))
        return cls(to_cells, sparse.csr_array(own_share @ kernel, dtype=np.float32))

    def __call__(self, counts: Floats) -> Floats:
        return np.asarray(self.from_cells @ (self.to_cells @ counts))


@dataclass(frozen=True)
class History:
    xy_m: Floats  # the middle of each street
    length_m: Floats
    # By type: whether other types' maps may use its records, which would disclose their streets.
    is_shared: Bools
    calendar: Calendar
    # The indices of the street, the type and the day of each record on a complete day.
    street: Ints
    kind: Ints
    day: Ints

    @property
    def n_types(self) -> int:
        return len(self.is_shared)

    def count_records(self, period: Period) -> Floats:
        """Return the records of `period`, of shape (street_count, type_count)."""
        rows = (self.day >= period[0]) & (self.day < period[1])
        cells = self.street[rows] * self.n_types + self.kind[rows]
        counts = np.bincount(cells, minlength=len(self.xy_m) * self.n_types)
        return counts.reshape(-1, self.n_types).astype(np.float32)

    @cached_property
    def _daily_counts(self) -> Floats:
        cells = self.day * self.n_types + self.kind
        counts = np.bincount(cells, minlength=self.calendar.end * self.n_types)
        return spread_counts(counts.reshape(-1, self.n_types), self.calendar.coarse_spans)

    @cached_property
    def _smoothers(self) -> list[Smoother]:
        return [Smoother.of(self.xy_m, self.length_m, metres) for metres in BANDWIDTHS_M[1:]]

    def find_type_changes(self, origin: int) -> TypeChanges:
        """Return the types that were introduced, recoded or retired before day `origin`."""
        return find_type_changes(self._daily_counts[:origin], self.calendar.is_covered[:origin])

    def build_maps(self, origin: int) -> Past:
        """Return the maps of the records before day `origin`. Gaps do not shorten their spans."""
        day_counts = (self.calendar.backtest_days, YEAR_DAYS, LONGEST_SPAN_YEARS * YEAR_DAYS)
        spans = [self.calendar.find_last_covered(origin, day_count) for day_count in day_counts]
        counts = np.stack([self.count_records(span) for span in spans], axis=1)
        flat = self.find_type_changes(origin).merge_counts(counts).reshape(len(counts), -1)
        maps = np.stack([flat, *(smooth(flat) for smooth in self._smoothers)], axis=1)
        shape = (len(counts), len(BANDWIDTHS_M), len(spans), self.n_types)
        return Past(maps.reshape(shape), self.length_m, self.is_shared)

    def forecast_level(self, period: Period) -> Level:
        """Forecast each type's count on the complete days of `period`, from the days before it."""
        origin, end = period
        is_covered = self._get_covered_mask(end)
        is_day_dated = is_covered.copy()
        for span_start, span_end in self.calendar.coarse_spans:
            is_day_dated[span_start:span_end] = False
        daily_counts = self._daily_counts[:origin]
        weights = compute_weekday_weights(daily_counts.sum(axis=1), is_day_dated[:origin])
        exposure = np.where(is_day_dated, np.resize(weights, end), is_covered)
        return forecast_level(daily_counts, exposure, self.find_type_changes(origin))

    def project_last_year(self, period: Period) -> Level:
        """Return each type's count on the complete days of `period`, at last year's daily rate."""
        start, end = period
        year = self.calendar.find_last_covered(start, YEAR_DAYS)
        # Half a record keeps a type that has not been seen from being ruled out.
        counts = self._daily_counts[slice(*year)].sum(axis=0) + 0.5
        day_count = self._get_covered_mask(end)[start:].sum()
        expected = counts * day_count / self.calendar.count_covered_days(year)
        return Level(np.append(expected, expected.sum()), np.zeros(self.n_types + 1))

    def _get_covered_mask(self, day_count: int) -> Bools:
        """Days after the records count as complete."""
        padding = max(day_count - self.calendar.end, 0)
        return np.pad(self.calendar.is_covered[:day_count], (0, padding), constant_values=True)


@dataclass(frozen=True)
class Past:
    # Counts as (streets, bandwidths, spans, types). The spans are `PERIOD`, `YEAR` and `ALL`.
    maps: Floats
    length_m: Floats
    is_shared: Bools

    @cached_property
    def shared_maps(self) -> Floats:
        """The sum of `maps` over the shared types, as (streets, bandwidths, spans)."""
        return np.asarray(self.maps @ self.is_shared.astype(np.float32))
