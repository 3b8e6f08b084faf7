"""`streetnet rank --locate`: the crimes that are recorded where a photo was taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.geometry import METRES_PER_DEGREE, distance_km
from streetnet_platform.crimes.coverage.inference import read_coverage
from streetnet_platform.crimes.table import CRIME_COLUMNS
from streetnet_platform.errors import InputError
from streetnet_platform.evaluation.verdict import LOW_CONFIDENCE
from streetnet_platform.imagery.catalogue import positions_of
from streetnet_platform.imagery.listing import as_text
from streetnet_platform.inference.locating import Search
from streetnet_platform.inference.requests import Answer
from streetnet_platform.labels.periods import DAY_US, RecordPeriod
from streetnet_platform.pipeline.workspace import Workspace
from streetnet_platform.settings.project import Dataset


@dataclass(frozen=True)
class Surroundings:
    dataset: Dataset
    search: Search

    @classmethod
    def of(cls, space: Workspace, dataset_name: str, gallery: str | None) -> Surroundings:
        datasets = {each.name: each for each in space.settings.datasets()} if space.settings else {}
        if not (space.settings and dataset_name in datasets):
            raise InputError(f"--locate needs the settings that name {dataset_name}: use --config.")
        dataset = datasets[dataset_name]
        folder = dataset.city.imagery and dataset.city.imagery.folder
        own = [
            name
            for name, each in space.settings.galleries.items()
            if each.city == dataset.city_name or (folder and each.folder == folder)
        ]
        if not (gallery or own):
            name = dataset.city_name
            raise InputError(
                f'{name} has no gallery. Add [galleries.{name}] with city = "{name}" to the '
                "settings and run again, or choose one with --gallery."
            )
        return cls(dataset, Search.of(space, gallery or own[0]))

    def added_to(self, results: Sequence[Answer], sources: Sequence[Path]) -> list[Answer]:
        """A photo's own position is used where it has one. The rest are located."""
        positions = positions_of(sources).to_dict("index")
        locations = {
            result["file"]: position | {"source": "gps", "confidence": 1.0, "within_km": 0.0}
            for result in results
            if (position := positions.get(as_text(Path(result["file"]))))
        }
        if unplaced := [Path(r["file"]) for r in results if r["file"] not in locations]:
            for found in self.search.answers(unplaced):
                locations[found.pop("file")] = found | {"source": "gallery"}
        crimes, period = self._latest_crimes()

        def surroundings(location: Answer) -> Answer:
            sure = location["confidence"] >= LOW_CONFIDENCE
            recorded = self._around(location, crimes) | period if sure else None
            return {"location": location, "recorded": recorded}

        return [result | surroundings(locations[result["file"]]) for result in results]

    def _latest_crimes(self) -> tuple[pd.DataFrame, Answer]:
        """Those of the last label window, by latitude, and the days that it spans."""
        city, home = self.dataset.city, self.search.space.home
        key, half_us = f"{self.dataset.city_name}/crimes", city.window_days * DAY_US
        period = RecordPeriod(read_coverage(home.asset(key), city))
        crimes = period.select_complete(home.table(key, columns=CRIME_COLUMNS))
        end_us = period.find_latest_end_us(half_us)
        start_us = end_us - 2 * half_us
        latest = crimes["true_position"] & crimes["time_us"].between(start_us, end_us, "right")
        centres_us = np.array([end_us - half_us])
        (since,), (until,) = period.format_windows(centres_us, half_us)
        (coverage,) = period.coverage(centres_us, half_us).round(3).tolist()
        gaps = period.gaps(start_us, end_us)
        spanned: Answer = {"since": since, "until": until, "coverage": coverage, "gaps": gaps}
        return crimes[latest].sort_values("latitude"), spanned

    def _around(self, location: Answer, crimes: pd.DataFrame) -> Answer:
        """The circle is no smaller than the distance that the confidence speaks of."""
        radius_m = max(self.dataset.radius_m, 1000 * location["within_km"])
        centre = np.array([location["latitude"], location["longitude"]])
        reach_deg = radius_m / METRES_PER_DEGREE
        south, north = centre[0] - reach_deg, centre[0] + reach_deg
        band = crimes.iloc[slice(*crimes["latitude"].searchsorted([south, north]))]
        inside = 1000 * distance_km(band[["latitude", "longitude"]].to_numpy(), centre) <= radius_m
        counts = band.loc[inside, "type"].value_counts()
        total = int(counts.sum())
        types = [{"type": name, "count": n, "share": n / total} for name, n in counts.items()]
        return {"n_crimes": total, "radius_m": radius_m, "types": types}
