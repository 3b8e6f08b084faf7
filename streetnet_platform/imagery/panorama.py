"""Cuts ordinary perspective views out of 360° panoramas."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from streetnet_platform.common.arrays import Array, Floats
from streetnet_platform.imagery.photos import encode_jpeg, open_photo, photo_size, shard_jpeg

FIELD_OF_VIEW_DEG = 90.0
# A 90° view is a quarter of the panorama's width and half of its height.
HEIGHT_PER_VIEW = 2
# The views of a user's own panorama, clockwise from its centre column.
YAWS_DEG = (0, 90, 180, 270)


def is_full_sphere(width: float, height: float) -> bool:
    return abs(width / height - 2) < 0.02


def looks_like_panorama(image: Image.Image) -> bool:
    """2:1, and declared as one or with edges that join. Some phones shoot plain photos at 2:1."""
    if not is_full_sphere(*image.size):
        return False
    if b"equirectangular" in image.info.get("xmp", b""):
        return True
    columns = np.asarray(image.resize((256, 128), Image.Resampling.BOX), np.float32)
    seam = np.abs(columns[:, 0] - columns[:, -1]).mean()
    return bool(seam <= np.quantile(np.abs(np.diff(columns, axis=1)).mean(axis=(0, 2)), 0.95))


def views_of(source: Path | bytes, size_px: int) -> list[bytes]:
    """A photo as a shard holds it. A panorama gives four views."""
    if is_full_sphere(*photo_size(source)):
        image = open_photo(source, HEIGHT_PER_VIEW * size_px)
        if looks_like_panorama(image):
            return cut_views(image, size_px)
    return [shard_jpeg(source, size_px)]


def cut_views(panorama: Image.Image, size_px: int) -> list[bytes]:
    views = (perspective_view(np.asarray(panorama), yaw_deg, size_px) for yaw_deg in YAWS_DEG)
    return [encode_jpeg(Image.fromarray(view)) for view in views]


def perspective_view(
    panorama: Array, yaw_deg: float, size_px: int, to_camera: Floats | None = None
) -> Array:
    """A level, square view from an equirectangular (h, w, 3) array.

    `yaw_deg` is clockwise from the centre column. If `to_camera` is given, it is the rotation from
    (east, north, up) to the camera's (right, down, forward), and `yaw_deg` is a true bearing.
    """
    height, width = panorama.shape[:2]
    if to_camera is None:
        turns, rows = _level_map(size_px, height)
        turns = turns + np.float32(yaw_deg / 360 % 1)
    else:
        sin, cos = np.sin(np.radians(yaw_deg)), np.cos(np.radians(yaw_deg))
        to_world = np.array([[cos, 0, sin], [-sin, 0, cos], [0, -1, 0]])
        turns, rows = _angles(_rays(size_px) @ (to_camera @ to_world).T.astype(np.float32), height)
    columns = turns * np.float32(width) + np.float32(width / 2 - 0.5)
    return cv2.remap(panorama, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


@lru_cache(8)
def _rays(size_px: int) -> Floats:
    """The direction of each pixel, as (right, down, forward)."""
    reach = np.tan(np.radians(FIELD_OF_VIEW_DEG / 2))
    steps = ((np.arange(size_px) + 0.5) * 2 / size_px - 1) * reach
    right, down = np.meshgrid(steps, steps)
    return np.stack([right, down, np.ones_like(right)], axis=-1).astype(np.float32)


def _angles(rays: Floats, height: int) -> tuple[Floats, Floats]:
    """Turns to the right of the centre column, and rows of the panorama."""
    right, down, forward = np.moveaxis(rays, -1, 0)
    rows = (np.arctan2(down, np.hypot(right, forward)) / np.pi + 0.5) * height - 0.5
    return np.arctan2(right, forward) / (2 * np.pi), rows.clip(0, height - 1)


@lru_cache(8)
def _level_map(size_px: int, height: int) -> tuple[Floats, Floats]:
    """Turning a level camera only slides the map sideways, so one map serves every heading."""
    return _angles(_rays(size_px), height)
