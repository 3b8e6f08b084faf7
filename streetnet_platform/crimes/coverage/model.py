"""The days for which a city's records are complete, as they are stored beside the crime table."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Bools
from streetnet_platform.common.validation import Record

# The first day, and the day after the last.
Span = tuple[date, date]


class Coverage(Record):
    """Dates are local to `timezone`, and spans are sorted and disjoint."""

    timezone: str
    spans: list[Span]
    # The complete months and years whose records all carry one date.
    coarse_spans: list[Span] = []
    # The records that lie before the first span, between spans, and after the last.
    leading_count: int = 0
    gap_count: int = 0
    trailing_count: int = 0

    @property
    def first_day(self) -> date:
        return self.spans[0][0]

    @property
    def end_day(self) -> date:
        """The day after the last complete one."""
        return self.spans[-1][1]

    @property
    def last_day(self) -> date:
        return self.end_day - timedelta(1)

    @property
    def excluded_count(self) -> int:
        return self.leading_count + self.gap_count + self.trailing_count

    def contains(self, days: Array) -> Bools:
        """Return a mask of the `days` (datetime64[D]) that are complete."""
        edges = np.array(self.spans, "datetime64[D]").ravel()
        return np.asarray(edges.searchsorted(days, "right") % 2 == 1)

    def list_gaps(self) -> list[dict[str, str]]:
        """Return the first day (`since`) and the last (`until`) of each gap between the spans."""
        return [
            {"since": str(start), "until": str(end - timedelta(1))}
            for (_, start), (end, _) in pairwise(self.spans)
        ]

    def describe_exclusions(self) -> Iterator[str]:
        """Yield a sentence for each group of records that labels and forecasts do not count."""
        if self.leading_count:
            yield (
                f"{self.leading_count:,} records before {self.first_day} are not counted, as that "
                "time is not complete. crimes.complete_from overrides this date."
            )
        if self.gap_count:
            yield f"{self.gap_count:,} records that lie in gaps are not counted."
        if self.trailing_count:
            yield (
                f"{self.trailing_count:,} records from {self.end_day} on are not counted, as that "
                "time is not yet fully published. crimes.complete_until overrides this date."
            )


def to_local_days(times: pd.Series, timezone: str) -> Array:
    """Return the dates (datetime64[D]) of the UTC `times` in `timezone`."""
    return np.asarray(times.dt.tz_convert(timezone).dt.tz_localize(None), "datetime64[D]")
