"""A city's coverage on the labels' time axis, which is microseconds since 1970 in UTC."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.crimes.coverage.model import Coverage, Span
from streetnet_platform.settings.cities import CitySettings

DAY_US = 86_400_000_000
# The latest window is the last that has this share of the coverage of the best one.
LATEST_WINDOW_SHARE = 0.5


def microseconds(times: pd.Series) -> Ints:
    return np.asarray(times.dt.as_unit("us").array.asi8)


def format_day(time_us: float, timezone: str) -> str:
    return str(pd.Timestamp(int(time_us), unit="us", tz="UTC").tz_convert(timezone).date())


@dataclass(frozen=True)
class RecordPeriod:
    """A month-dated month counts as a whole, at its middle: a window has all of it or none."""

    city_coverage: Coverage

    @cached_property
    def spans_us(self) -> Ints:
        """The [start, end) of each complete stretch, of shape (span_count, 2)."""
        return self._convert_spans(self.city_coverage.spans)

    @cached_property
    def _coarse_spans_us(self) -> Ints:
        return self._convert_spans(self.city_coverage.coarse_spans)

    @property
    def first_us(self) -> int:
        return int(self.spans_us[0, 0])

    @property
    def last_us(self) -> int:
        return int(self.spans_us[-1, 1]) - 1

    def select_complete(self, crimes: pd.DataFrame) -> pd.DataFrame:
        """Return the `crimes` of complete days, with the `time_us` at which each is counted."""
        times_us = microseconds(crimes["time"]).copy()
        edge_indices = self._coarse_spans_us.ravel().searchsorted(times_us, "right")
        is_coarse = edge_indices % 2 == 1
        times_us[is_coarse] = self._coarse_spans_us[edge_indices[is_coarse] // 2].sum(axis=1) // 2
        is_complete = self.spans_us.ravel().searchsorted(times_us, "right") % 2 == 1
        return crimes.assign(time_us=times_us)[is_complete]

    def compute_middle_us(self, crimes: pd.DataFrame) -> int:
        """Return the median time of the `crimes` on complete days."""
        return int(self.select_complete(crimes)["time_us"].median())

    def find_latest_end_us(self, half_window_us: int) -> int:
        """Return the end of the latest window. A few weeks after a long gap do not set it."""
        ends_us = self.spans_us[:, 1] - 1
        shares = self.coverage(ends_us - half_window_us, half_window_us)
        return int(ends_us[shares >= LATEST_WINDOW_SHARE * shares.max()][-1])

    def compute_window_centres_us(self, images: pd.DataFrame, city: CitySettings) -> Ints:
        """Return the middle of the label window of each of `images`."""
        if city.label_window == "capture":
            return microseconds(images["captured"])
        half_window_us = city.window_days * DAY_US
        return np.full(len(images), self.find_latest_end_us(half_window_us) - half_window_us)

    def format_windows(self, centres_us: Ints, half_window_us: int) -> tuple[pd.Series, pd.Series]:
        """Return the first and last day that each window around `centres_us` has records for."""
        since, until = (
            pd.Series(
                pd.to_datetime(times_us.clip(self.first_us, self.last_us), unit="us", utc=True)
            )
            .dt.tz_convert(self.city_coverage.timezone)
            .dt.strftime("%Y-%m-%d")
            for times_us in (centres_us - half_window_us + DAY_US // 2, centres_us + half_window_us)
        )
        return since, until

    def coverage(self, times_us: Ints, half_window_us: int) -> Floats:
        """The complete time that each window t ± τ counts, as a share of the window."""
        before, after = (
            self._sum_time_until(times_us + shift) for shift in (-half_window_us, half_window_us)
        )
        return np.asarray((after - before) / (2 * half_window_us))

    def gaps(self, since_us: float, until_us: float) -> list[dict[str, str]]:
        """The first and last day of each break in the records that falls in this time."""
        timezone = self.city_coverage.timezone
        since, until = (format_day(us, timezone) for us in (since_us + DAY_US / 2, until_us))
        return [
            gap | {"since": max(gap["since"], since)}
            for gap in self.city_coverage.list_gaps()
            if gap["until"] >= since and gap["since"] <= until
        ]

    def _sum_time_until(self, times_us: Ints) -> Floats:
        coarse_spans = self._coarse_spans_us
        coarse_lengths = np.cumulative_sum(np.diff(coarse_spans).ravel(), include_initial=True)
        counted_coarse = coarse_lengths[
            (coarse_spans.sum(axis=1) // 2).searchsorted(times_us, "right")
        ]
        day_dated = _sum_elapsed(self.spans_us, times_us) - _sum_elapsed(coarse_spans, times_us)
        return np.asarray(day_dated + counted_coarse)

    def _convert_spans(self, spans: list[Span]) -> Ints:
        days = pd.Series(np.array(spans, "datetime64[us]").ravel())
        # Where the clocks change at midnight, the day starts at its first instant.
        midnights = days.dt.tz_localize(
            self.city_coverage.timezone,
            ambiguous=np.ones(len(days), bool),
            nonexistent="shift_forward",
        )
        return microseconds(midnights).reshape(-1, 2)


def _sum_elapsed(spans_us: Ints, times_us: Ints) -> Floats:
    """Return how much of `spans_us` lies before each of `times_us`."""
    if not len(spans_us):
        return np.zeros(len(times_us))
    totals = np.cumulative_sum(np.diff(spans_us).ravel(), include_initial=True)
    return np.asarray(np.interp(times_us, spans_us.ravel(), totals.repeat(2)[1:-1]))
