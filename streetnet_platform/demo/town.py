"""A made-up town: districts, streets and two years of crime, all decided by its name."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.files import atomic_write, digest
from streetnet_platform.common.geometry import LocalFrame
from streetnet_platform.demo.districts import DISTRICTS
from streetnet_platform.settings.presets import CRIME_TYPES

CRIMES_FILE = "synthetic-crimes.csv"
ROADS_FILE = "synthetic-roads.geojson"
WARDS_FILE = "synthetic-wards.parquet"
WIDTH_M = 4000.0
BLOCK_M = 160.0
PAVING_M = 300.0
NEIGHBOURHOODS_A_SIDE = 5
WARDS_A_SIDE = 3
N_CRIMES = 50_000
FIRST_DAY = pd.Timestamp("2023-01-01")
DAYS, QUARTER_DAYS = 730, 91
# How many times commoner car theft is in the quarters that follow.
LATER_CAR_THEFT = 3
# How closely a neighbourhood's crime follows its kind: higher is closer.
MIX_CONCENTRATION = 120


class Town:
    def __init__(self, name: str) -> None:
        self.seed = int(digest(name), 16)
        rng = self._rng(0)
        # In the open Atlantic, so that no real street is given invented crimes.
        self.frame = LocalFrame(rng.uniform(28, 32), rng.uniform(-44, -40))
        self.turn_rad = rng.uniform(0, np.pi / 2)
        side = NEIGHBOURHOODS_A_SIDE
        cells = np.indices((side, side)).reshape(2, -1).T + rng.uniform(0.2, 0.8, (side**2, 2))
        self.centres = KDTree(self._turned((cells / side - 0.5) * WIDTH_M))
        self.kinds = rng.permutation(np.resize(list(DISTRICTS), side**2))

    def district_at(self, latitude: Floats, longitude: Floats) -> list[str]:
        neighbourhood = self._neighbourhood(self.frame.to_metres(latitude, longitude))
        return list(self.kinds[neighbourhood].tolist())

    def paving_at(self, latitude: Floats, longitude: Floats) -> list[str]:
        """The colour of the road. Each few blocks have their own, so a picture can be located."""
        squares = self.frame.to_metres(latitude, longitude) // PAVING_M
        return [f"#{digest(self.seed, square)[:6]}" for square in squares.astype(int).tolist()]

    def write(self, folder: Path) -> None:
        """Save the town as the kind of files that a real one publishes."""
        streets = self._streets()
        names = [
            f"{kind} {n + 1}" for kind in ("Street", "Avenue") for n in range(len(streets) // 2)
        ]
        gpd.GeoDataFrame({"name": names}, geometry=self._in_degrees(streets), crs=4326).to_file(
            folder / ROADS_FILE
        )
        self._wards().to_parquet(folder / WARDS_FILE)
        self._crimes(streets).to_csv(folder / CRIMES_FILE, index=False, float_format="%.6f")

    def publish_next_quarter(self, inbox: Path) -> Path:
        """Write the records that follow those in the folder. Its trend outdates a model."""
        quarter = len(list(inbox.glob("[!.]*.csv")))
        records = self._crimes(self._streets(), batch=quarter + 1)
        with atomic_write(path := inbox / f"quarter-{quarter + 1:03d}.csv") as temporary:
            records.to_csv(temporary, index=False, float_format="%.6f")
        return path

    def _in_degrees(self, shapes_m: Array) -> Array:
        def to_degrees(xy_m: Floats) -> Floats:
            return np.column_stack(self.frame.to_degrees(xy_m)[::-1])

        return np.asarray(shapely.transform(shapes_m, to_degrees))

    def _wards(self) -> gpd.GeoDataFrame:
        side_m = 1.1 * WIDTH_M / WARDS_A_SIDE
        corners_m = (np.indices((WARDS_A_SIDE,) * 2).reshape(2, -1) - WARDS_A_SIDE / 2) * side_m
        wards = shapely.transform(shapely.box(*corners_m, *(corners_m + side_m)), self._turned)
        names = [f"Ward {number + 1}" for number in range(len(wards))]
        return gpd.GeoDataFrame({"name": names}, geometry=self._in_degrees(wards), crs=4326)

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    def _turned(self, xy_m: Floats) -> Floats:
        cos, sin = np.cos(self.turn_rad), np.sin(self.turn_rad)
        return np.asarray(xy_m @ np.array([[cos, sin], [-sin, cos]]))

    def _neighbourhood(self, xy_m: Floats) -> Ints:
        return np.asarray(self.centres.query(xy_m)[1])

    def _streets(self) -> Array:
        """A gently bent grid, at an angle to the compass."""
        phase = self._rng(1).uniform(0, 2 * np.pi, 2)
        along = np.arange(-WIDTH_M / 2, WIDTH_M / 2 + 1, BLOCK_M / 4)
        grid = np.stack(np.meshgrid(along, along[::4]), axis=-1)
        lines = np.concatenate([grid, grid[..., ::-1]])
        return np.asarray(
            shapely.linestrings(self._turned(lines + 70 * np.sin(lines[..., ::-1] / 450 + phase)))
        )

    def _crimes(self, streets: Array, batch: int = 0) -> pd.DataFrame:
        """The first batch is the town's two years, and each later one is a quarter."""
        first_day, days = (DAYS + (batch - 1) * QUARTER_DAYS, QUARTER_DAYS) if batch else (0, DAYS)
        rng, count = self._rng(2 + batch), N_CRIMES * days // DAYS
        n_spots = 3 * count
        spots = shapely.line_interpolate_point(
            rng.choice(streets, n_spots), rng.random(n_spots), normalized=True
        )
        xy_m = shapely.get_coordinates(spots) + rng.normal(0, 8, (n_spots, 2))
        neighbourhood = self._neighbourhood(xy_m)
        rate = np.array([DISTRICTS[kind].rate for kind in self.kinds])[neighbourhood]
        chosen = rng.choice(n_spots, count, replace=False, p=rate / rate.sum())

        usual = np.array([DISTRICTS[kind].mix for kind in self.kinds])
        usual[:, CRIME_TYPES.index("motor_vehicle_theft")] *= LATER_CAR_THEFT if batch else 1
        usual /= usual.sum(axis=1, keepdims=True)
        mixes = np.array([rng.dirichlet(MIX_CONCENTRATION * mix) for mix in usual])
        kind = rng.multinomial(1, mixes[neighbourhood[chosen]]).argmax(axis=1)
        latitude, longitude = self.frame.to_degrees(xy_m[chosen])
        minutes = np.sort(rng.integers(0, days * 24 * 60, count)) + first_day * 24 * 60
        return pd.DataFrame(
            {
                "id": [f"synthetic-{batch * N_CRIMES + number}" for number in range(count)],
                "time": FIRST_DAY + pd.to_timedelta(minutes, unit="min"),
                "type": np.array(CRIME_TYPES)[kind],
                "latitude": latitude,
                "longitude": longitude,
            }
        )
