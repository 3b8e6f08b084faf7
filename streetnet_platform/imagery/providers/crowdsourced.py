"""Services that list their captures by bounding box, and serve whole panoramas."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from PIL import Image
from pydantic import BaseModel, Field, ValidationError
from scipy.spatial.transform import Rotation

from streetnet_platform.common.arrays import Floats
from streetnet_platform.common.files import digest
from streetnet_platform.common.geometry import METRES_PER_DEGREE
from streetnet_platform.imagery.panorama import HEIGHT_PER_VIEW, is_full_sphere, perspective_view
from streetnet_platform.imagery.providers.captures import Capture, Searched, along_the_road
from streetnet_platform.imagery.providers.remote import RemoteProvider
from streetnet_platform.imagery.providers.service import View
from streetnet_platform.sources.web import ExhaustedError

Box = tuple[float, float, float, float]  # west, south, east, north

SMALLEST_BOX_DEG = 1e-5
# A box that fails is quartered until it is this small, about 15 m. Before that it gets a share
# of the usual attempts, since a dense box fails however often it is asked.
SMALLEST_FAILING_DEG, DIVISIBLE_PATIENCE = 1.4e-4, 0.25
MAX_FAILED_BOXES = 3
# The statuses with which a host says that it has no such picture for us.
GONE = (400, 401, 403, 404, 410)


class Point(BaseModel):
    coordinates: Annotated[list[Annotated[float, Field(ge=-180, le=180)]], Field(min_length=2)]


@dataclass(frozen=True)
class BoxQuery:
    box: Box
    limit: int
    panoramas_only: bool = False
    patience: float = 1


class CrowdsourcedProvider(RemoteProvider):
    reply_limit: ClassVar[int] = 2000
    # A reply with this many rows may have been cut short without a word.
    suspect_rows: ClassVar[int] = 2000
    # How far the position that the service searches by may be from the one that it reports.
    position_error_m: ClassVar[float] = 0

    @abstractmethod
    def list_box(self, query: BoxQuery) -> list[Capture | str]:
        """An entry per image in the reply. One that cannot be used is just its id."""

    @abstractmethod
    def original(self, capture: Capture, size_px: int) -> Image.Image:
        """The whole picture, its shorter side at most `size_px`."""

    def probe(self, latitude: float, longitude: float) -> None:
        self.list_box(BoxQuery((longitude, latitude, longitude + 2e-4, latitude + 2e-4), limit=1))

    def extent(self, points: Floats) -> tuple[Floats, Floats]:
        """The corners of the search area that holds these longitudes and latitudes."""
        return points.min(axis=0), points.max(axis=0)

    def search(self, viewpoints: pd.DataFrame) -> Searched:
        points = viewpoints[["longitude", "latitude"]].to_numpy()
        low, high = self.extent(points)
        reach = (1.02 * self.settings.max_distance_m + self.position_error_m) / METRES_PER_DEGREE
        margin = np.array([reach / np.cos(np.radians(max(abs(low[1]), abs(high[1])))), reach])
        panoramas_only = not along_the_road(viewpoints).any()
        boxes: list[Box] = [tuple(np.ravel([low - margin, high + margin]).tolist())]
        found, captures = Searched(), dict[str, Capture]()
        while boxes and len(found.failures) < MAX_FAILED_BOXES:
            box = boxes.pop()
            if not ((points + margin >= box[:2]) & (points - margin <= box[2:])).all(axis=1).any():
                continue
            try:
                listed = self._whole_listing(box, panoramas_only)
            except ExhaustedError as error:
                self.require_service()
                found.failures.append(str(error))
                continue
            boxes += _quarters(box) if listed is None else []
            found.unusable.update(entry for entry in listed or () if isinstance(entry, str))
            captures |= {e["id"]: Capture(**e) for e in listed or () if isinstance(e, dict)}
        found.captures = [captures[key] for key in sorted(captures)]
        return found

    def _whole_listing(self, box: Box, panoramas_only: bool) -> list[Any] | None:
        """None for a box that has to be asked for in quarters."""
        side_deg = box[3] - box[1]
        divisible = side_deg > SMALLEST_FAILING_DEG

        def ask() -> dict[str, object]:
            patience = DIVISIBLE_PATIENCE if divisible else 1
            try:
                listed = self.list_box(BoxQuery(box, self.reply_limit, panoramas_only, patience))
            except ExhaustedError:
                if not divisible:
                    raise
                return {}
            if len(listed) >= self.suspect_rows and side_deg > SMALLEST_BOX_DEG:
                return {}
            return {"listed": [e if isinstance(e, str) else asdict(e) for e in listed]}

        scope = self.url, box, panoramas_only, self.settings.since, self.settings.until
        listed: list[Any] | None = self.journal.search(f"box {digest(scope)}", ask).get("listed")
        return listed

    def download(self, capture: Capture, headings_deg: Sequence[float]) -> list[View]:
        size_px = self.settings.size_px
        if not capture.panorama:
            return [View(self.original(capture, size_px))] * len(headings_deg)
        image = self.original(capture, HEIGHT_PER_VIEW * size_px)
        if not is_full_sphere(*image.size):
            return [View(image, problem="cropped panorama")] * len(headings_deg)
        pixels = np.asarray(image)
        if rotation := capture.detail.get("rotation"):  # it also levels a tilted camera
            to_camera = Rotation.from_rotvec(rotation).as_matrix()
            cut = [
                perspective_view(pixels, bearing, size_px, to_camera) for bearing in headings_deg
            ]
        else:
            yaws_deg = np.subtract(headings_deg, capture.compass_deg)
            cut = [perspective_view(pixels, yaw_deg, size_px) for yaw_deg in yaws_deg]
        return [View(Image.fromarray(view)) for view in cut]


def _quarters(box: Box) -> list[Box]:
    west, south, east, north = box
    xs, ys = (west, (west + east) / 2, east), (south, (south + north) / 2, north)
    spans = itertools.product(itertools.pairwise(xs), itertools.pairwise(ys))
    return [(x_0, y_0, x_1, y_1) for (x_0, x_1), (y_0, y_1) in spans]


def read_entries[Entry: BaseModel](
    entries: Iterable[dict[str, Any]], shape: type[Entry], read: Callable[[Entry], Capture | None]
) -> list[Capture | str]:
    """One at a time, so that an absurd value loses only its own image."""

    def capture(entry: dict[str, Any]) -> Capture | None:
        try:
            return read(shape.model_validate(entry))
        except ValidationError:
            return None

    return [capture(entry) or str(entry.get("id")) for entry in entries]


def bbox(box: Box) -> str:
    return ",".join(f"{edge:.8f}" for edge in box)
