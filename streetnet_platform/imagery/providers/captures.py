"""A service's photos and panoramas, and choosing one for a viewpoint."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Array, Bools
from streetnet_platform.common.geometry import on_sphere_m
from streetnet_platform.settings.cities import ImagerySettings

FIRST_YEAR = 1995


@dataclass(frozen=True)
class Capture:
    id: str
    latitude: float
    longitude: float
    captured: str  # ISO 8601
    # Where a flat photo, or a panorama's centre column, faces.
    compass_deg: float
    panorama: bool
    credit: str  # the author and the licence
    link: str | None = None
    # Whatever else its provider needs to fetch it.
    detail: dict[str, Any] = field(default_factory=dict)


@dataclass
class Searched:
    captures: list[Capture] = field(default_factory=list)
    # The ids of those with an absurd date, no heading, or a lens that gives no usable view.
    unusable: set[str] = field(default_factory=set)
    # Why a part of the area could not be searched.
    failures: list[str] = field(default_factory=list)


def is_plausible(captured: datetime) -> bool:
    """A camera with no clock set dates its pictures 1970, or far in the future."""
    return captured.year >= FIRST_YEAR and captured.timestamp() < time.time() + 2 * 86_400


def along_the_road(views: pd.DataFrame) -> Bools:
    """Only these can use a flat photo, since cameras on cars and bicycles face along the road.

    A flat photo that faces sideways was taken on a crossing street, and shows no front.
    """
    turn_deg = views["heading_deg"] - views.get("road_deg", np.nan)
    return np.asarray(np.abs((turn_deg + 90) % 180 - 90) <= 45)


def angle_between_deg(first: Array | float, second: Array | float) -> Array:
    return np.asarray(np.abs((np.subtract(first, second) + 180) % 360 - 180))


def nearest_suitable(
    views: pd.DataFrame, captures: Sequence[Capture], settings: ImagerySettings
) -> list[Capture | None]:
    """For each view, the nearest capture in reach and in the date range that can look its way.

    Equally near ones keep their order.
    """
    first, last = str(settings.since or ""), str(settings.until or "9999")
    captures = [capture for capture in captures if first <= capture.captured[:10] <= last]
    if not captures:
        return [None] * len(views)
    positions_m = on_sphere_m(*np.transpose([(c.latitude, c.longitude) for c in captures]))
    compass_deg = np.array([capture.compass_deg for capture in captures])
    panorama = np.array([capture.panorama for capture in captures])
    views_m = on_sphere_m(views["latitude"], views["longitude"])
    in_reach = KDTree(positions_m).query_ball_point(views_m, settings.max_distance_m)
    chosen = []
    each = zip(views_m, views["heading_deg"], along_the_road(views), in_reach, strict=True)
    for view_m, heading_deg, along, found in each:
        near = np.array(found, int)
        facing = angle_between_deg(compass_deg[near], heading_deg) <= settings.heading_tolerance_deg
        near = near[panorama[near] | facing & along]
        distance_m = np.linalg.norm(positions_m[near] - view_m, axis=1)
        chosen.append(captures[near[distance_m.argmin()]] if len(near) else None)
    return chosen
