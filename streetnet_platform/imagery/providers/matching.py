"""Gives each view a capture, and remembers it, so that new uploads never replace a download."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from streetnet_platform.common.files import digest
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.imagery.provider import IMAGE_SCHEMA, FoundImages, conform
from streetnet_platform.imagery.providers.captures import (
    Capture,
    Searched,
    along_the_road,
    angle_between_deg,
    nearest_suitable,
)
from streetnet_platform.imagery.providers.service import ImageryService
from streetnet_platform.sources.web import ExhaustedError, ServiceError

# Two views of one capture that are closer than this show the same thing.
SAME_VIEW_DEG = 30
# The run stops once the search has failed for this many views, if they are most of all.
MAX_FAILED_SEARCHES = 50
MATCH_SETTINGS = {"url", "since", "until", "max_distance_m", "heading_tolerance_deg"}
VIEW_COLUMNS = ["place", "latitude", "longitude", "road_deg", "heading_deg"]
SEARCH_FAILED = "the search failed"


@dataclass
class Matches:
    """By the label of each view in its table."""

    captures: dict[Any, Capture] = field(default_factory=dict)
    failed: set[Any] = field(default_factory=set)
    unusable: set[str] = field(default_factory=set)


def capture_of(reference: str) -> Capture:
    return Capture(**{k: value for k, value in json.loads(reference).items() if k != "view"})


def views_wanted(images: pd.DataFrame) -> pd.DataFrame:
    """The views that these images were chosen for."""
    views = [json.loads(reference)["view"] for reference in images["reference"]]
    return pd.DataFrame(views, images.index, VIEW_COLUMNS).astype({"road_deg": float})


@dataclass(frozen=True)
class Matcher:
    """Use it within the service's session."""

    service: ImageryService

    def match(self, views: pd.DataFrame) -> Matches:
        known = zip(views.index, self._keys(views), along_the_road(views), strict=True)
        earlier = {
            label: Capture(**match)
            for label, key, along in known
            if (match := self.service.journal.read(key)) and (match["panorama"] or along)
        }
        matches = self.search(views.drop(index=list(earlier)), succeeded=len(earlier))
        self.remember(views.loc[list(matches.captures)], matches)
        matches.captures |= earlier
        return matches

    def search(
        self, views: pd.DataFrame, without: Collection[str] = (), succeeded: int = 0
    ) -> Matches:
        """The nearest suitable captures, apart from those with these ids."""
        service, matches = self.service, Matches()
        # In the viewpoints' random order, so that the first results speak for the whole city.
        areas = [area for _, area in views.groupby(service.search_area(views), sort=False)]
        with (
            progress_bar(f"Searching {service.service}", len(areas)) as advance,
            closing(service.web.map(self._search, areas)) as results,
        ):
            for area, found in zip(areas, results, strict=True):
                usable = [capture for capture in found.captures if capture.id not in without]
                chosen = zip(
                    area.index, nearest_suitable(area, usable, service.settings), strict=True
                )
                matches.captures |= {label: capture for label, capture in chosen if capture}
                matches.unusable |= found.unusable
                matches.failed.update(area.index if found.failures else ())
                succeeded += 0 if found.failures else len(area)
                if found.failures and len(matches.failed) > max(MAX_FAILED_SEARCHES, succeeded):
                    raise ServiceError(f"Most searches fail. {found.failures[0]}")
                advance(1)
        return matches

    def _search(self, area: pd.DataFrame) -> Searched:
        try:
            return self.service.search(area)
        except ExhaustedError as error:
            self.service.require_service()
            return Searched(failures=[str(error)])

    def remember(self, views: pd.DataFrame, matches: Matches) -> None:
        if not self.service.dry_run:
            for label, key in zip(views.index, self._keys(views), strict=True):
                self.service.journal.write(key, asdict(matches.captures[label]))

    def _keys(self, views: pd.DataFrame) -> Sequence[str]:
        basis = digest(self.service.settings.model_dump(include=MATCH_SETTINGS))
        pairs = zip(views["place"], views["heading_deg"], strict=True)
        return [f"match {basis} {place} {heading_deg}" for place, heading_deg in pairs]

    def as_images(self, views: pd.DataFrame, matches: Matches) -> FoundImages:
        settings, rows, skipped = self.service.settings, {}, Counter[str]()
        taken: dict[str, list[float]] = {}
        for label, view in views.astype(object).where(views.notna(), None).to_dict("index").items():
            if (capture := matches.captures.get(label)) is None:
                skipped[SEARCH_FAILED if label in matches.failed else "no suitable capture"] += 1
                continue
            heading_deg = view["heading_deg"] if capture.panorama else capture.compass_deg % 360
            others_deg = taken.setdefault(capture.id, [])
            if (angle_between_deg(np.array(others_deg), heading_deg) < SAME_VIEW_DEG).any():
                skipped["duplicate"] += 1
                continue
            others_deg.append(heading_deg)
            rows[label] = asdict(capture) | {
                "image_id": digest(settings.provider, capture.id, heading_deg, settings.size_px),
                "place": capture.id,
                "heading_deg": heading_deg,
                "source": settings.provider,
                "reference": json.dumps(asdict(capture) | {"view": view}),
            }
        images = pd.DataFrame(rows.values(), columns=list(IMAGE_SCHEMA))
        images["captured"] = pd.to_datetime(images["captured"], utc=True, format="ISO8601")
        passed = f"passed over {len(matches.unusable):,} captures with a bad date, heading or lens"
        return FoundImages(
            conform(images).set_axis(list(rows)),
            dict(skipped),
            notes=[passed] if matches.unusable else [],
            provisional=SEARCH_FAILED in skipped,
        )
