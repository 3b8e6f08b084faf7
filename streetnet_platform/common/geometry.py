"""Metres from degrees, and a grid for finding neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from streetnet_platform.common.arrays import Array, Floats, Ints

if TYPE_CHECKING:
    from pyproj import Proj
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

EARTH_RADIUS_M = 6_371_000.0
METRES_PER_DEGREE = EARTH_RADIUS_M * np.pi / 180


@dataclass(frozen=True)
class LocalFrame:
    """Metres east and north of a centre. Scale error stays under 0.01% within 150 km of it."""

    latitude: float
    longitude: float

    @classmethod
    def around(cls, latitude: Floats, longitude: Floats) -> LocalFrame:
        # A real point, not a mean, so that the date line does no harm. Rounded, so that a few
        # more points leave the frame as it was.
        centre = np.quantile([latitude, longitude], 0.5, axis=1, method="nearest").round(1)
        return cls(float(centre[0]), float(centre[1]))

    @cached_property
    def projection(self) -> Proj:
        from pyproj import Proj

        return Proj(proj="aeqd", lat_0=self.latitude, lon_0=self.longitude, datum="WGS84")

    def to_metres(self, latitude: Floats, longitude: Floats) -> Floats:
        """Positions as an (n, 2) array of x and y."""
        return np.column_stack(self.projection(np.asarray(longitude), np.asarray(latitude)))

    def to_degrees(self, xy_m: Floats) -> tuple[Floats, Floats]:
        """Latitudes and longitudes of an (n, 2) array."""
        longitude, latitude = self.projection(xy_m[:, 0], xy_m[:, 1], inverse=True)
        return latitude, longitude

    def bearing_deg(self, xy_m: Floats, direction: Floats) -> Floats:
        """True-north bearings of the unit vectors `direction` (n, 2) at `xy_m`."""
        from pyproj import Geod

        (lat_0, lon_0), (lat_1, lon_1) = self.to_degrees(xy_m), self.to_degrees(xy_m + direction)
        return np.asarray(Geod(ellps="WGS84").inv(lon_0, lat_0, lon_1, lat_1)[0] % 360)


def on_sphere_m(latitude: Array, longitude: Array) -> Floats:
    """Positions (n, 3) in metres from the Earth's centre: good for ranking distances anywhere."""
    phi, lam = np.radians(latitude), np.radians(longitude)
    unit = np.column_stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)])
    return np.asarray(EARTH_RADIUS_M * unit)


def from_sphere(points: Floats) -> Floats:
    """The (n, 2) latitudes and longitudes in the directions of (n, 3) points."""
    x, y, z = points.T
    return np.asarray(
        np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))
    )


def nearest_of(positions: Floats, others: Floats) -> Ints:
    """For each latitude and longitude, the row of the nearest among `others`."""
    from scipy.spatial import KDTree

    return np.asarray(KDTree(on_sphere_m(*others.T)).query(on_sphere_m(*positions.T))[1])


def distance_km(first: Array, second: Array) -> Floats:
    """Great-circle distances between (..., 2) latitudes and longitudes."""
    (phi_0, lam_0), (phi_1, lam_1) = (np.moveaxis(np.radians(p), -1, 0) for p in (first, second))
    across = np.cos(phi_0) * np.cos(phi_1) * np.sin((lam_1 - lam_0) / 2) ** 2
    half_chord = np.sqrt((np.sin((phi_1 - phi_0) / 2) ** 2 + across).clip(0, 1))
    return np.asarray(2 * EARTH_RADIUS_M / 1000 * np.arcsin(half_chord))


def within(points_m: Floats, others_m: Floats | KDTree, reach_m: float) -> csr_array:
    """Ones at (point, other) where the two are at most this far apart."""
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    others = others_m if isinstance(others_m, KDTree) else KDTree(others_m)
    pairs = KDTree(points_m).sparse_distance_matrix(others, reach_m, output_type="ndarray")
    ones = np.ones(len(pairs), np.float32)
    return csr_array((ones, (pairs["i"], pairs["j"])), (len(points_m), others.n))


# Adding this to a cell key moves one cell east; adding 1 moves one cell north.
CELL_COLUMN = 1 << 31


def cell_keys(xy_m: Floats, cell_m: float) -> Ints:
    """One integer per square cell. Sorted keys make a grid whose size ignores stray points."""
    cells = np.floor(xy_m / cell_m).astype(np.int64)
    return np.asarray(cells[:, 0] * CELL_COLUMN + cells[:, 1])
