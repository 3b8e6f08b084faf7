"""A city's extent, and telling when coordinates cannot belong to it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import shapely

from streetnet_platform.common.arrays import Bools, Floats
from streetnet_platform.common.geometry import distance_km
from streetnet_platform.crimes.timezones import remoteness
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.presets import preset_named

# About 100 m. Boundaries run down the middle of streets whose crimes fall on either side.
BORDER_MARGIN_DEG = 0.001
# With no boundary, a position is a stray beyond both of these from the middle of all.
STRAY_KM, STRAY_TIMES_USUAL = 150, 20
# A slip that may have been made -> the latitudes and longitudes with it undone.
Slips = Mapping[str, tuple[Floats, Floats]]


@dataclass(frozen=True)
class Area:
    """The boundary file, else the preset's bounding box, else the whole world."""

    shape: shapely.Geometry | None
    timezone: str

    @classmethod
    def of(cls, city: CitySettings) -> Area:
        shape = None
        if city.boundary:
            from streetnet_platform.sources.tables.gis import read_polygons

            outline = read_polygons(city.boundary).union_all().simplify(BORDER_MARGIN_DEG / 10)
            shape = outline.buffer(BORDER_MARGIN_DEG, quad_segs=2)
        elif bounds := preset_named(city.preset).bounds:
            shape = shapely.box(*bounds)
        shapely.prepare(shape)
        return cls(shape, city.timezone)

    def contains(self, latitude: Floats, longitude: Floats) -> Bools:
        if self.shape is None:
            return (np.abs(latitude) <= 90) & (np.abs(longitude) <= 180)
        return np.asarray(shapely.intersects_xy(self.shape, longitude, latitude))

    def problem_with(
        self, latitude: Floats, longitude: Floats, slips: Slips | None = None
    ) -> str | None:
        """Why these positions cannot be the city's, if they cannot."""
        if not len(latitude):
            return None
        slips = slips or {
            "latitude and longitude look swapped": (longitude, latitude),
            "the longitudes seem to have the wrong sign": (latitude, -longitude),
            "the latitudes seem to have the wrong sign": (-latitude, longitude),
            "the latitudes and longitudes seem to have the wrong sign": (-latitude, -longitude),
        }
        where = "around latitude {:.2f}, longitude {:.2f}".format(*_middle(latitude, longitude))
        own = self._misfit(latitude, longitude)
        misfits = {cause: self._misfit(*undone) for cause, undone in slips.items()}
        likeliest = min(misfits, key=misfits.__getitem__)
        if self.shape is not None:
            if misfits[likeliest] < own:
                return f"{likeliest}: the positions are {where}"
            outside = f"no position is inside the city (they are {where}); it may be another city's"
            return outside if own >= 1 else None
        foreign = f"the positions are {where}, which is not in the time zone {self.timezone}"
        if own <= 1:
            return None
        return f"{likeliest}: {foreign}" if misfits[likeliest] <= 1 else foreign

    def _misfit(self, latitude: Floats, longitude: Floats) -> float:
        """The share outside the boundary. With none, the time zone says roughly where we are."""
        if self.shape is not None:
            return 1 - float(self.contains(latitude, longitude).mean())
        return remoteness(_middle(latitude, longitude), self.timezone)


def _middle(latitude: Floats, longitude: Floats) -> tuple[float, float]:
    """Real values, not means, so that the date line does no harm."""
    north, east = np.quantile([latitude, longitude], 0.5, axis=1, method="nearest")
    return float(north), float(east)


def strays(latitude: Floats, longitude: Floats) -> Bools:
    """Which positions are too far from the rest to be in the same city."""
    middle = np.array(_middle(latitude, longitude))
    apart_km = distance_km(np.column_stack([latitude, longitude]), middle)
    return apart_km > max(STRAY_KM, STRAY_TIMES_USUAL * float(np.median(apart_km)))
