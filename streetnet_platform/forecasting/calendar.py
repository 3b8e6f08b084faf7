"""Cuts the complete days into the periods that a forecast is tuned, scored and issued for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streetnet_platform.common.arrays import Array, Bools, Ints
from streetnet_platform.crimes.coverage.date_resolution import DAY
from streetnet_platform.crimes.coverage.model import Coverage
from streetnet_platform.errors import NotRunError

# One to look back on, one to tune on, and one to score on.
MIN_PERIOD_COUNT = 3
SCORED_PERIOD_COUNT = TUNING_PERIOD_COUNT = 4
# A short history is backtested on shorter periods, down to this length.
MIN_BACKTEST_DAYS = 7
# A backtest period needs records for this share of its days.
MIN_COVERED_SHARE = 0.8
YEAR_DAYS = 365

# The index of the first day, and of the day after the last.
Period = tuple[int, int]


@dataclass(frozen=True)
class Calendar:
    """Days are indexed from the first complete one. The forecast starts at `end`."""

    first_day: np.datetime64
    is_covered: Bools
    # The [start, end) indices of the months and years whose records all carry one date.
    coarse_spans: Ints
    period_days: int

    @classmethod
    def from_coverage(cls, coverage: Coverage, period_days: int) -> Calendar:
        """Create the calendar of `coverage`, for forecasts of `period_days`."""
        days = np.arange(str(coverage.first_day), str(coverage.end_day), dtype="datetime64[D]")
        coarse_spans = np.array(coverage.coarse_spans, "datetime64[D]").reshape(-1, 2)
        coarse_indices = (coarse_spans - days[0]).astype(np.int64)
        return cls(days[0], coverage.contains(days), coarse_indices, period_days)

    @property
    def end(self) -> int:
        return len(self.is_covered)

    def to_indices(self, days: Array) -> Ints:
        """Return the index of each of `days` (datetime64[D])."""
        return np.asarray((days - self.first_day).astype(np.int64))

    def format_day(self, index: int) -> str:
        """Return the day of `index`, in ISO form."""
        return str(self.first_day + index * DAY)

    def format_dates(self, period: Period) -> tuple[str, str]:
        """Return the first and the last day of `period`, in ISO form."""
        start, end = period
        return self.format_day(start), self.format_day(end - 1)

    def count_covered_days(self, period: Period) -> int:
        """Return the number of complete days in `period`."""
        start, end = period
        return int(self.is_covered[max(start, 0) : max(end, 0)].sum())

    @cached_property
    def forecast_period(self) -> Period:
        """The period after the records. It is in whole months if the last record is month-dated."""
        if not len(self.coarse_spans) or self.coarse_spans[-1, 1] < self.end:
            return self.end, self.end + self.period_days
        unit_days = self.coarse_spans[-1, 1] - self.coarse_spans[-1, 0]
        step = np.timedelta64(1 if unit_days <= 31 else 12, "M")
        start = (self.first_day + self.end * DAY).astype("datetime64[M]")
        months = start + step * np.arange(1, self.period_days // unit_days + 12)
        ends = self.to_indices(months.astype("datetime64[D]"))
        return self.end, int(ends[np.abs(ends - self.end - self.period_days).argmin()])

    def find_last_covered(self, origin: int, day_count: int) -> Period:
        """Return the period that ends at `origin` and has `day_count` complete days, or all."""
        covered_days = np.flatnonzero(self.is_covered[:origin])
        return self.find_last_days(origin, origin - covered_days[-day_count:][0])

    def find_last_days(self, origin: int, day_count: int) -> Period:
        """Return about `day_count` days before `origin`, without cutting a month-dated month."""
        start = max(origin - day_count, 0)
        for span_start, span_end in self.coarse_spans.tolist():
            if span_start < start < span_end:
                is_nearer_end = span_end - start < start - span_start and span_end < origin
                return (span_end if is_nearer_end else span_start), origin
        return start, origin

    @cached_property
    def backtest_days(self) -> int:
        """The length of a backtest period: `period_days`, or less if the history is short.

        It is 0 if no length gives one period to tune on and one to score on.
        """
        day_count = min(self.period_days, int(self.is_covered.sum()) // MIN_PERIOD_COUNT)
        while day_count >= min(self.period_days, MIN_BACKTEST_DAYS):
            if len(self._find_periods(day_count)) >= 2:
                return day_count
            day_count = day_count * 3 // 4
        return 0

    def require_backtest(self) -> None:
        """Raise `NotRunError` if the records are too short for any backtest."""
        if not self.backtest_days:
            shortest = min(self.period_days, MIN_BACKTEST_DAYS)
            unit = "dated months" if len(self.coarse_spans) else f"periods of {shortest} days"
            raise NotRunError(
                f"the records are complete for {self.is_covered.sum():,} days, and a forecast "
                f"needs {MIN_PERIOD_COUNT} whole {unit}; add earlier records"
            )

    @cached_property
    def backtest_periods(self) -> list[Period]:
        """The periods to tune and to score on, earliest first."""
        return self._find_periods(self.backtest_days)

    def _find_periods(self, day_count: int) -> list[Period]:
        """Step back from the end, and skip any gap that would take too much of a period."""
        periods: list[Period] = []
        end = self.end
        while len(periods) < SCORED_PERIOD_COUNT + TUNING_PERIOD_COUNT:
            start, _ = self.find_last_days(end, day_count)
            if self.count_covered_days((0, start)) < MIN_COVERED_SHARE * day_count:
                break
            if self.count_covered_days((start, end)) >= MIN_COVERED_SHARE * (end - start):
                periods.insert(0, (start, end))
            else:
                start += int(np.flatnonzero(~self.is_covered[start:end])[-1])
            end = int(np.flatnonzero(self.is_covered[:start])[-1]) + 1
        return periods
