"""Images with the counts of crime around them: the paper's section 4.3."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Bools, Floats, Ints
from streetnet_platform.common.geometry import LocalFrame
from streetnet_platform.crimes.coverage.model import Coverage
from streetnet_platform.crimes.table import in_type_order
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.splits import Splitter
from streetnet_platform.labels.counting import count_crimes
from streetnet_platform.labels.periods import DAY_US, RecordPeriod, format_day
from streetnet_platform.settings.cities import CitySettings, Radius
from streetnet_platform.sources.tables.gis import write_geoparquet

LABELS_FILE = "labels.parquet"
IMAGE_COLUMNS = ["image_id", "place", "latitude", "longitude", "x_m", "y_m", "window_coverage"]
LEAST_COVERAGE = 0.5


@dataclass(frozen=True)
class LabelSet:
    images: pd.DataFrame
    counts: Ints  # (images, types)
    types: list[str]
    labelled: Bools
    # All of the city's images, whichever of them are rows here.
    views: pd.DataFrame

    @property
    def shares(self) -> Floats:
        return np.asarray(self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1))

    @property
    def window_coverage(self) -> float | None:
        """The mean share of an image's window for which there are records."""
        return round(float(self.images["window_coverage"].mean()), 3) if len(self.images) else None

    def where(self, rows: Bools) -> LabelSet:
        images = self.images[rows].reset_index(drop=True)
        return replace(self, images=images, counts=self.counts[rows], labelled=self.labelled[rows])

    def for_counting(self) -> LabelSet:
        """Quiet places too. Counts are scaled to the share of the window that most images have.

        An image whose window the records cover far less than that is left out.
        """
        coverage = self.images["window_coverage"].to_numpy()
        usual = float(np.median(coverage[coverage > 0]))
        counts = self.counts * usual / np.maximum(coverage, 1e-9)[:, None]
        scaled = replace(self, images=self.images.assign(window_coverage=usual), counts=counts)
        return scaled.where(coverage >= LEAST_COVERAGE * usual)

    def with_types(self, types: list[str], min_crimes: int) -> LabelSet:
        """The images that have enough crimes of these types alone."""
        counts = self.counts[:, [self.types.index(name) for name in types]]
        return replace(self, counts=counts, types=types).where(counts.sum(axis=1) >= min_crimes)

    def table(self) -> pd.DataFrame:
        shares = np.where(self.labelled[:, None], self.shares, np.nan)
        return pd.concat(
            [
                self.images.assign(labelled=self.labelled, n_crimes=self.counts.sum(axis=1)),
                pd.DataFrame(self.counts, columns=[f"count_{name}" for name in self.types]),
                pd.DataFrame(shares, columns=[f"share_{name}" for name in self.types]),
            ],
            axis=1,
        )

    def write(self, folder: Path) -> None:
        write_geoparquet(self.table(), folder / LABELS_FILE)

    @classmethod
    def read(cls, folder: Path) -> LabelSet:
        table = pd.read_parquet(folder / LABELS_FILE)
        columns = [name for name in table if name.startswith("count_")]
        types = [name.removeprefix("count_") for name in columns]
        images, counts = table[IMAGE_COLUMNS], table[columns].to_numpy()
        return cls(images, counts, types, table["labelled"].to_numpy(), images)

    @classmethod
    def read_labelled(cls, folder: Path) -> LabelSet:
        labels = cls.read(folder)
        return labels.where(labels.labelled)

    def splitter(self, radius_m: float, seed: int) -> Splitter:
        place, _ = pd.factorize(self.images["place"], sort=True)
        return Splitter(self.images[["x_m", "y_m"]].to_numpy(), place, radius_m, seed)


class Labeller:
    """Labels one city's images from its crime table."""

    def __init__(
        self, images: pd.DataFrame, crimes: pd.DataFrame, coverage: Coverage, city: CitySettings
    ) -> None:
        self.city = city
        self.period = RecordPeriod(coverage)
        self.middle_us = self.period.compute_middle_us(crimes)
        self.half_window_us = city.window_days * DAY_US
        self.latest_end_us = self.period.find_latest_end_us(self.half_window_us)
        frame = LocalFrame.around(images["latitude"], images["longitude"])
        self.images_m = frame.to_metres(images["latitude"], images["longitude"])
        self.images = images.assign(x_m=self.images_m[:, 0], y_m=self.images_m[:, 1])
        crimes = self.period.select_complete(crimes[crimes["true_position"]])
        self.crimes_m = frame.to_metres(crimes["latitude"], crimes["longitude"])
        self.crime_times_us = crimes["time_us"].to_numpy()
        self.types = in_type_order(crimes["type"].unique())
        self.crime_types = pd.Index(self.types).get_indexer(crimes["type"])
        self.times_us = self.period.compute_window_centres_us(images, city)

    @property
    def gaps(self) -> list[dict[str, str]]:
        """The breaks in the records that some image's window meets."""
        first_us, last_us, half_us = self.times_us.min(), self.times_us.max(), self.half_window_us
        return self.period.gaps(first_us - half_us, last_us + half_us)

    def label(self, radii_m: Sequence[float]) -> list[LabelSet]:
        """A label set per radius, each with only the types that its labelled images have."""
        label_sets = []
        for counts in self.count(radii_m, self.times_us, self.half_window_us):
            labelled = counts.sum(axis=1) >= self.city.min_crimes
            present = counts[labelled].any(axis=0)
            label_sets.append(self._label_set(counts, labelled, present, self.times_us))
        return label_sets

    def label_two_periods(self, radius_m: float, cut_us: int) -> tuple[LabelSet, Ints]:
        """Labels for the window that ends at the cut, and the counts of the one after it.

        Only images with enough crimes in both are kept.
        """
        half_us = self.half_window_us
        before, after = (np.full(len(self.images), cut_us + shift) for shift in (-half_us, half_us))
        earlier, later = (self.count([radius_m], times, half_us)[0] for times in (before, after))
        both = np.minimum(earlier.sum(axis=1), later.sum(axis=1)) >= self.city.min_crimes
        present = (earlier + later)[both].any(axis=0)
        return self._label_set(earlier, both, present, before).where(both), later[both][:, present]

    def last_two_periods(self, radius_m: float) -> tuple[LabelSet, Ints]:
        """Labels for the last window of the records, and the counts of the one before it.

        Records too short for two windows are cut in half.
        """
        first_us, last_us = self.period.first_us, self.latest_end_us
        half_us = int(min(self.half_window_us, (last_us - first_us) // 4))
        before, after = (np.full(len(self.images), last_us - n * half_us) for n in (3, 1))
        earlier, later = (
            self.count([radius_m], times, half_us - 1)[0] for times in (before, after)
        )
        if min(earlier.sum(), later.sum()) <= 0.2 * max(earlier.sum(), later.sum()):
            raise NotRunError("the records do not cover two periods in a row")
        present, enough = later.any(axis=0), later.sum(axis=1) >= self.city.min_crimes
        return self._label_set(later, enough, present, after), earlier[:, present]

    def _label_set(self, counts: Ints, labelled: Bools, present: Bools, times_us: Ints) -> LabelSet:
        coverage = self.period.coverage(times_us, self.half_window_us).round(3)
        images = self.images.assign(window_coverage=coverage)[IMAGE_COLUMNS].reset_index(drop=True)
        types = [name for name, seen in zip(self.types, present, strict=True) if seen]
        return LabelSet(images, counts[:, present], types, labelled, images)

    def count(self, radii_m: Sequence[float], times_us: Ints, half_window_us: int) -> Ints:
        return count_crimes(
            self.images_m,
            times_us,
            self.crimes_m,
            self.crime_times_us,
            self.crime_types,
            n_types=len(self.types),
            radii_m=radii_m,
            half_window=half_window_us,
        )

    def radius_that_splits(self, radius: Radius, seed: int) -> Radius | None:
        """The nearest of some round radii at which the spatial split can be run."""
        step = 50 if radius.unit == "ft" else 10
        ladder = np.unique((radius.size * np.geomspace(0.05, 3, 36) / step).round().clip(1) * step)
        for size in sorted({*ladder, radius.size}, key=lambda s: abs(np.log(s / radius.size))):
            tried = radius._replace(size=int(size))
            (labels,) = self.label([tried.metres])
            if labels.where(labels.labelled).splitter(tried.metres, seed).can_split():
                return tried
        return None

    def why_unlabelled(self, radius_m: float) -> str:
        """The cause, where no image has enough crimes."""
        ever = self.count([radius_m], self.times_us, 1 << 61)[0].sum(axis=1)
        if not ever.any():
            return (
                f"no crime lies within {radius_m:.0f} m of any image. "
                "Are the records and the images of the same place?"
            )
        if self.period.coverage(self.times_us, self.half_window_us).max() == 0:
            days = [self.period.first_us, self.period.last_us, *np.quantile(self.times_us, (0, 1))]
            first, last, earliest, latest = (format_day(day, self.city.timezone) for day in days)
            return (
                f"the crime dates ({first} to {last}) miss every photo's window (taken {earliest} "
                f"to {latest}, ± {self.city.window_days} days). "
                'Add records of that time, raise window_days, or set label_window = "latest".'
            )
        return (
            f"no image has {self.city.min_crimes} crimes within {radius_m:.0f} m and "
            f"± {self.city.window_days} days. Raise the radius or window_days."
        )
