"""Stores every forecast that was issued, with the streets that it was issued for.

The archive lies outside `assets/`, so no rebuild, wipe or clean-up removes a file from it.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from streetnet_platform.common.files import atomic_write, file_digest, read_json, write_json
from streetnet_platform.pipeline.home import Home
from streetnet_platform.streets.network import STREETS_FILE, Network

# Release 0.2.0 deleted a forecast once it had scored it, and kept only the scores in this file.
FINAL_SCORES_FILE = "outcomes.json"


@dataclass(frozen=True)
class IssuedForecast:
    """One file of the archive, named `issued_<since>_<until>.parquet`, with `_2` for a reissue."""

    path: Path

    @property
    def since(self) -> str:
        return self.path.stem.split("_")[1]

    @property
    def until(self) -> str:
        return self.path.stem.split("_")[2]

    @property
    def revision(self) -> int:
        suffixes = self.path.stem.split("_")[3:]
        return int(suffixes[0]) if suffixes else 1

    def read_table(self) -> pd.DataFrame:
        """Return a row per street. `attrs` has `issued_on`, `streets_file` and `pooled_types`."""
        return pd.read_parquet(self.path)


@dataclass(frozen=True)
class ForecastArchive:
    directory: Path

    @classmethod
    def open(cls, home: Home, city: str) -> ForecastArchive:
        """Open the archive of `city`, and copy in what release 0.2.0 kept in the forecast's asset.

        Call this before the city's streets or its forecast are replaced.
        """
        archive = cls(home.forecasts / city)
        old_directory, streets_path = (
            home.asset(f"{city}/forecast"),
            home.asset(f"{city}/streets") / STREETS_FILE,
        )
        for path in old_directory.glob("issued_*.parquet"):
            if not (archive.directory / path.name).exists() and streets_path.exists():
                issued_on = date.fromtimestamp(path.stat().st_mtime)
                archive._write(path.name, pd.read_parquet(path), streets_path, issued_on, {})
        if (path := old_directory / FINAL_SCORES_FILE).exists() and (outcomes := read_json(path)):
            write_json(archive.directory / FINAL_SCORES_FILE, outcomes)
        return archive

    def list_forecasts(self) -> list[IssuedForecast]:
        """Return the issued forecasts, by first day, last day and revision."""
        forecasts = map(IssuedForecast, self.directory.glob("issued_*.parquet"))
        return sorted(forecasts, key=lambda issued: (issued.since, issued.until, issued.revision))

    def read_streets(self, table: pd.DataFrame) -> Network:
        """Return the streets that the issued `table` was made for."""
        return Network(gpd.read_parquet(self.directory / table.attrs["streets_file"]))

    def read_final_scores(self) -> list[dict[str, Any]]:
        """Return the scores whose forecasts release 0.2.0 deleted."""
        path = self.directory / FINAL_SCORES_FILE
        return list(read_json(path)) if path.exists() else []

    def add_forecast(
        self,
        table: pd.DataFrame,
        streets_path: Path,
        pooled_types: Mapping[str, str],
    ) -> None:
        """Store the forecast in `table`, unless an equal one is stored for the same dates.

        Args:
            table: The forecast's table, with a row per street.
            streets_path: The table of streets that its `street_id` refers to.
            pooled_types: For each type that is pooled, the name of its pool.
        """
        dates = table["since"].iloc[0], table["until"].iloc[0]
        table = table.filter(regex="^(street_id$|forecast_|low_|high_)")
        revisions = [
            issued for issued in self.list_forecasts() if (issued.since, issued.until) == dates
        ]
        if any(_is_equal(issued.read_table(), table) for issued in revisions):
            return
        suffix = f"_{revisions[-1].revision + 1}" if revisions else ""
        name = f"issued_{dates[0]}_{dates[1]}{suffix}.parquet"
        self._write(name, table, streets_path, date.today(), pooled_types)

    def _write(
        self,
        name: str,
        table: pd.DataFrame,
        streets_path: Path,
        issued_on: date,
        pooled_types: Mapping[str, str],
    ) -> None:
        streets_copy = self.directory / f"streets_{file_digest(streets_path)}.parquet"
        if not streets_copy.exists():
            with atomic_write(streets_copy) as temporary:
                shutil.copyfile(streets_path, temporary)
        table.attrs = {
            "issued_on": str(issued_on),
            "streets_file": streets_copy.name,
            "pooled_types": dict(pooled_types),
        }
        with atomic_write(self.directory / name) as temporary:
            table.to_parquet(temporary, index=False, compression="zstd")


def _is_equal(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Compare two forecasts' tables, allowing for another processor's rounding."""
    if not (
        first.columns.equals(second.columns) and first["street_id"].equals(second["street_id"])
    ):
        return False
    return np.allclose(first.filter(like="forecast_"), second.filter(like="forecast_"), rtol=1e-3)
