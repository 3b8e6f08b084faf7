"""The user's own photos: a folder with a table that lists them, or with positions in their tags."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streetnet_platform.common.files import digest, file_digest
from streetnet_platform.crimes.area import Area
from streetnet_platform.errors import InputError, TooFewPhotosError, refuse_if_mostly_bad
from streetnet_platform.imagery.catalogue import Catalogue, places_of, read_catalogue
from streetnet_platform.imagery.listed import lacks_photo, note_problem
from streetnet_platform.imagery.listing import PHOTO_SUFFIXES, by_name
from streetnet_platform.imagery.panorama import (
    HEIGHT_PER_VIEW,
    YAWS_DEG,
    cut_views,
    is_full_sphere,
    looks_like_panorama,
)
from streetnet_platform.imagery.photos import UnreadablePhotoError, open_photo, shard_jpeg
from streetnet_platform.imagery.provider import FetchedImage, FoundImages, Provider, conform
from streetnet_platform.sources.tables.reader import scratch_database
from streetnet_platform.sources.tables.times import TimeRules, parse_times


class FolderProvider(Provider):
    @property
    def folder(self) -> Path:
        assert self.settings.folder is not None
        return self.settings.folder

    @property
    def name(self) -> str:
        return str(self.settings.source)

    @cached_property
    def paths(self) -> dict[str, Path]:
        return by_name(self.folder, PHOTO_SUFFIXES)

    @cached_property
    def area(self) -> Area:
        return Area.of(self.city)

    def read(self) -> Catalogue:
        return read_catalogue(self.folder, self.settings.group)

    def catalogue(self) -> Catalogue:
        """As `read`, with the positions checked."""
        catalogue = self.read()
        photos = catalogue.rows
        latitude, longitude = photos["latitude"].to_numpy(), photos["longitude"].to_numpy()
        placed = photos["problem"].isna().to_numpy()
        possible = (np.abs(latitude) <= 90) & (np.abs(longitude) <= 180)
        placed = placed & (possible | (np.abs(latitude) <= 180) & (np.abs(longitude) <= 90))
        if problem := self.area.problem_with(latitude[placed], longitude[placed]):
            raise InputError(f"{catalogue.origin}: {problem}.")
        note_problem(photos, ~possible, "impossible position")
        return catalogue

    def find(
        self, viewpoints: pd.DataFrame | None, records_middle: pd.Timestamp | None
    ) -> FoundImages:
        catalogue = self.catalogue()
        rows, origin = catalogue.rows, catalogue.origin
        photos = rows[~lacks_photo(rows)].copy()
        if photos.empty and not rows.empty:
            raise TooFewPhotosError(f"{origin}: lists no photos.")
        notes = catalogue.notes + self._parse_dates(photos, origin)
        refuse_if_mostly_unusable(photos, origin)
        inside = self.area.contains(photos["latitude"].to_numpy(), photos["longitude"].to_numpy())
        note_problem(photos, ~inside, "outside the area")
        return replace(self.as_images(photos), notes=notes)

    def fetch(self, images: pd.DataFrame) -> Iterator[FetchedImage]:
        size_px = self.settings.size_px
        for name, image_ids in images.groupby("reference", sort=False)["image_id"]:
            path = self.paths.get(name, self.folder / name)
            try:
                if "-" in image_ids.iloc[0]:
                    views = cut_views(open_photo(path, HEIGHT_PER_VIEW * size_px), size_px)
                    jpegs = [views[YAWS_DEG.index(int(i.split("-")[1]))] for i in image_ids]
                else:
                    jpegs = [shard_jpeg(path, size_px)]
            except UnreadablePhotoError as error:
                yield from (FetchedImage(image_id, None, str(error)) for image_id in image_ids)
            else:
                yield from map(FetchedImage, image_ids, jpegs, strict=True)

    def _parse_dates(self, photos: pd.DataFrame, origin: Path) -> list[str]:
        """Returns a note if the date of a file has to stand in for that of its photo."""
        if self.settings.captured:
            photos["captured"] = photos["captured"].fillna(self.settings.captured.isoformat())
        saved = (photos["captured"].isna() & photos["modified"].notna()).sum()
        photos["captured"] = photos["captured"].fillna(photos["modified"])
        with scratch_database(self.city.timezone) as database:
            database.register("raw", photos[["captured"]])
            rules = TimeRules("imagery.date_order", self.settings.date_order)
            parse_times(database, origin, rules, "captured::VARCHAR")
            times = dict(database.execute("SELECT text, epoch_us(instant) FROM times").fetchall())
        instants = pd.to_datetime(photos["captured"].map(times), unit="us", utc=True)
        if self.city.label_window == "capture":
            note_problem(photos, photos["captured"].notna() & instants.isna(), "unreadable date")
            note_problem(photos, instants.isna(), "no date (set imagery.captured)")
        photos["captured"] = instants
        return [f"{saved:,} are dated by when they were last saved"] if saved else []

    def as_images(self, photos: pd.DataFrame) -> FoundImages:
        """The usable rows. A panorama gives four, whose ids end in their yaw."""
        skipped = photos["problem"].value_counts()
        photos = photos[photos["problem"].isna()].sort_values("file")
        yaws_deg = [YAWS_DEG if self._is_panorama(row) else [None] for row in photos.itertuples()]
        views = photos.assign(
            image_id=list(
                map(self._image_id, photos["file"], photos["deep"].fillna(False), strict=True)
            ),
            place=places_of(photos),
            source="folder",
            credit=photos["credit"].fillna(f"Photos in the folder {self.folder.name}"),
            reference=photos["file"],
            yaw_deg=yaws_deg,
        ).explode("yaw_deg", ignore_index=True)
        images = views.assign(
            image_id=views["image_id"].astype("str")
            + ("-" + views["yaw_deg"].astype("str")).fillna(""),
            heading_deg=(views["heading_deg"] + views["yaw_deg"].astype(float).fillna(0)) % 360,
        )
        return FoundImages(conform(images), skipped.to_dict())

    def _image_id(self, name: str, deep: bool) -> str:
        """A deep picture's pixels also depend on how its levels are scaled."""
        scaling = ["to its used range"] * bool(deep)
        return digest(name, file_digest(self.paths[name]), self.settings.size_px, *scaling)

    def _is_panorama(self, photo: Any) -> bool:
        if not is_full_sphere(photo.aspect, 1):
            return False
        if str(photo.is_pano).lower() in ("true", "1"):
            return True
        try:
            size_px = HEIGHT_PER_VIEW * self.settings.size_px
            return looks_like_panorama(open_photo(self.paths[photo.file], size_px))
        except UnreadablePhotoError:  # the shards will say
            return False


def refuse_if_mostly_unusable(photos: pd.DataFrame, origin: Path) -> None:
    if photos.empty:
        raise InputError(f"{origin}: lists no photos.")
    unusable = photos.dropna(subset="problem")
    examples = unusable["file"].fillna(unusable["video"]).fillna(unusable["tags"])
    refuse_if_mostly_bad(origin, list(zip(unusable["problem"], examples, strict=True)), len(photos))
