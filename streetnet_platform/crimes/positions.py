"""Reads where each record lies, from whichever columns a file has for it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from streetnet_platform.common.arrays import Floats
from streetnet_platform.crimes.area import Area, Slips
from streetnet_platform.errors import AmbiguousError, InputError
from streetnet_platform.sources.tables.headers import Loaded, Wanted
from streetnet_platform.sources.tables.numbers import decimal_sql, grouped_sql, position_sql
from streetnet_platform.sources.tables.reader import Connection

if TYPE_CHECKING:
    from pyproj import CRS

# The roles that hold north and east, the preferred ones first.
AXES = [
    ("position", "position"),
    ("latitude", "longitude"),
    ("y", "x"),
    ("point_latitude", "point_longitude"),
]
# How far outside its stated area a coordinate system is still used. Countries stretch a UTM zone.
CRS_MARGIN_DEG, UTM_MARGIN_DEG = 1, 15


def axes_of(loaded: Loaded, wanted: Wanted, origin: object) -> tuple[str, str]:
    if found := [pair for pair in AXES if loaded.has(*pair)]:
        return found[0]
    names = [wanted[role][0] for role in AXES[1] if wanted[role] and not loaded.has(role)]
    unnamed = "for the position is named in crimes.columns"
    raise loaded.missing(origin, " or ".join(names) or unnamed)


@dataclass(frozen=True)
class PositionReader:
    database: Connection
    area: Area
    crs_name: str | int | None

    def read(self, north: str, east: str, origin: str) -> None:
        """Create `points`, a row per distinct pair of these roles in `raw`."""
        crs = self._crs() if north == "y" else None
        points = self._numbers(north, east, projected=bool(crs and crs.is_projected))
        y, x = points["y"].to_numpy(), points["x"].to_numpy()
        # Failed geocodes are written as 0,0, or near it, and by some forces as -1,-1.
        at_zero = (np.abs(y) <= 1) & (np.abs(x) <= 1)
        given = np.isfinite(y) & np.isfinite(x) & ~at_zero
        beyond_degrees = 2 * (np.maximum(np.abs(y), np.abs(x))[given] > 360).sum() > given.sum()
        if beyond_degrees and north != "latitude" and not (crs := self._crs()):
            problem = f"{origin}: the positions are not in degrees, and state no coordinate system"
            raise AmbiguousError(problem, "crimes.crs", example="EPSG:2263")
        latitude, longitude = _in_degrees(crs, y, x)
        if crs and crs.is_projected:
            at_zero |= (y == 0) | (x == 0)
            given &= ~at_zero
            swapped = {"x and y look swapped": _in_degrees(crs, x[given], y[given])}
            misfit = self._projected_problem(crs, latitude[given], longitude[given], swapped)
        else:
            given &= (np.abs(y) <= 180) & (np.abs(x) <= 180)
            misfit = self.area.problem_with(latitude[given], longitude[given])
        if misfit:
            raise InputError(f"{origin}: {misfit}.")
        located = {"lat": latitude, "lon": longitude, "at_zero": at_zero}
        located |= {"inside": self.area.contains(latitude, longitude)}
        columns = {name: pa.array(values, from_pandas=True) for name, values in located.items()}
        keys = {name: points[name] for name in ("north", "east", "absent")}
        self.database.register("points", pa.table(keys | columns))

    def _crs(self) -> CRS | None:
        if self.crs_name is None:
            return None
        from streetnet_platform.sources.tables.gis import parse_crs

        return parse_crs(self.crs_name)

    def _numbers(self, north: str, east: str, projected: bool) -> pa.Table:
        number = grouped_sql if projected else decimal_sql
        y, x = position_sql("north") if north == east else ("north", "east")
        return self.database.sql(
            f"""SELECT north, east, {number("y_text")} AS y, {number("x_text")} AS x,
                y_text IS NULL OR x_text IS NULL AS absent
            FROM (SELECT *, {y} AS y_text, {x} AS x_text
                FROM (SELECT DISTINCT "{north}" AS north, "{east}" AS east FROM raw))"""
        ).to_arrow_table()

    def _projected_problem(
        self, crs: CRS, latitude: Floats, longitude: Floats, swapped: Slips
    ) -> str | None:
        problem = self.area.problem_with(latitude, longitude, swapped)
        if not problem and self.area.shape is None and not _used_at(crs, latitude, longitude):
            ((cause, undone),) = swapped.items()
            problem = f"the positions lie outside the area that {crs.name} is for"
            problem = f"{cause}: {problem}" if _used_at(crs, *undone) else problem
        return problem and f"{problem}. Check crimes.crs and its units, and which column is x"


def _in_degrees(crs: CRS | None, y: Floats, x: Floats) -> tuple[Floats, Floats]:
    if crs is None:
        return y, x
    from pyproj import Transformer

    longitude, latitude = np.asarray(
        Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    )
    return latitude, longitude


def _used_at(crs: CRS, latitude: Floats, longitude: Floats) -> bool:
    if not (len(latitude) and crs.area_of_use):
        return True
    west, south, east, north = crs.area_of_use.bounds
    margin = UTM_MARGIN_DEG if crs.utm_zone else CRS_MARGIN_DEG
    across = (np.median(longitude) - west + margin) % 360 <= (east - west) % 360.01 + 2 * margin
    return bool(across and south - margin <= np.median(latitude) <= north + margin)
