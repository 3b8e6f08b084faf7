"""A fixed part of the city that no stored model trains on, so that versions can be compared."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Ints
from streetnet_platform.common.files import digest, read_json, write_json
from streetnet_platform.common.geometry import on_sphere_m
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.splits import Fold, Splitter
from streetnet_platform.evaluation.training_rows import TrainingRows

AUDIT_FILE = "audit.json"
N_REGIONS = 10
# Two models are not compared on fewer places than this.
MIN_HOLDOUT_PLACES = 3


@dataclass(frozen=True)
class AuditArea:
    """Everywhere nearer to the first of ten centres than to the others, new images included."""

    latitudes: list[float]
    longitudes: list[float]

    @property
    def name(self) -> str:
        return digest(asdict(self))[:8]

    def fold(self, images: pd.DataFrame, splitter: Splitter) -> Fold:
        centres = KDTree(on_sphere_m(np.array(self.latitudes), np.array(self.longitudes)))
        inside = centres.query(on_sphere_m(images["latitude"], images["longitude"]))[1] == 0
        test = np.flatnonzero(np.isin(splitter.place, splitter.place[inside]))
        return splitter.buffered(test)

    def usable(self, images: pd.DataFrame, splitter: Splitter) -> bool:
        fold = self.fold(images, splitter)
        return has_enough_places(images, fold.test) and splitter.enough(fold)

    @property
    def card_fields(self) -> dict[str, object]:
        """The fields that record this region on the card of a model that was not trained in it."""
        return {"audit_area": self.name, "holdout_region": asdict(self)}

    def write(self, folder: Path) -> None:
        write_json(folder / AUDIT_FILE, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> AuditArea | None:
        path = folder / AUDIT_FILE
        return cls(**read_json(path)) if path.exists() else None


def has_enough_places(images: pd.DataFrame, rows: Ints) -> bool:
    """Return True if the `rows` of `images` cover at least `MIN_HOLDOUT_PLACES` places."""
    return bool(images["place"].iloc[rows].nunique() >= MIN_HOLDOUT_PLACES)


def choose_audit_area(
    images: pd.DataFrame,
    splitter: Splitter,
    preferred_regions: Sequence[AuditArea] = (),
    champion_rows: TrainingRows | None = None,
) -> AuditArea | None:
    """Return the first usable one of `preferred_regions`, or else a new region.

    A new region has places that are independent of `champion_rows`, if any region does.

    Returns:
        None if no buffer leaves enough of `images` to train on.
    """
    for region in preferred_regions:
        if region.usable(images, splitter):
            return region
    try:
        regions = splitter.regions(N_REGIONS)
    except NotRunError:
        return None

    def cost(rows: np.ndarray) -> float:
        """How far it is from a tenth of the images, and how many its buffer wastes."""
        wasted = len(images) - len(rows) - len(splitter.buffered(rows).train)
        return 4 * abs(len(rows) - len(images) / N_REGIONS) + wasted

    regions = sorted(regions, key=cost)
    if champion_rows:
        is_independent = champion_rows.find_independent(images, splitter.radius_m)
        regions.sort(key=lambda rows: not has_enough_places(images, rows[is_independent[rows]]))
    centres = [images.iloc[rows][["latitude", "longitude"]].median() for rows in regions]
    area = AuditArea(*np.transpose(centres).tolist())
    return area if area.usable(images, splitter) else None
