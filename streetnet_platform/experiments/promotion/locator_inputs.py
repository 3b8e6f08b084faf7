"""Describes the rows of the current gallery with the features that any saved locator reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.experiments.promotion.pictures import Pictures
from streetnet_platform.features.rows import Rows, Subset, in_parts
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.features.tags import no_terms
from streetnet_platform.features.video import describe_frames
from streetnet_platform.galleries.gallery import Gallery
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.saved import LocatorCard, SavedLocator, as_vectors
from streetnet_platform.settings.features import Feature
from streetnet_platform.settings.geolocation import KEYPOINTS


@dataclass(frozen=True)
class SourceFiles:
    """The photos, and the videos by name, of a gallery or of its query set."""

    pictures: Pictures | None
    videos: Mapping[str, Path]


@dataclass(frozen=True)
class LocatorInputs:
    gallery: Gallery
    # The card of a locator that was fitted on `gallery`. It names the features of the videos.
    card: LocatorCard
    training_files: SourceFiles
    test_files: SourceFiles

    def build_entries(self, saved: SavedLocator, rows: Ints) -> Entries:
        """Return the gallery's `rows` in the features of `saved`, without sparse codes.

        `rows` must be all training rows or all test rows.
        """
        table = self.gallery.table.iloc[rows]
        has = {
            modality: table[f"has_{modality}"].to_numpy()
            if modality in self.gallery.vectors
            else np.zeros(len(rows), bool)
            for modality in saved.card.widths
        }
        present = {modality for modality, mask in has.items() if mask.any()}
        vectors: dict[str, Rows] = {
            modality: np.zeros((len(rows), width), np.float32)
            for modality, width in saved.card.widths.items()
        }
        terms, words, keypoints = no_terms(len(rows)), None, None
        if "image" in present:
            features = self.read_image_features(saved.card.image_feature, rows)
            vectors["image"] = (
                Subset.of(features)
                if saved.vocabulary is None
                else np.vstack([as_vectors(b, saved.vocabulary) for b in features.batches()])
            )
            keypoints = self.read_image_features(KEYPOINTS, rows) if saved.card.keypoints else None
        if "video" in present:
            vectors["video"] = self._describe_videos(saved, rows)
        if "tags" in present and saved.topics:
            words = table["tags"].fillna("").to_numpy()
            terms = saved.topics.terms([text.split() for text in words])
            vectors["tags"] = saved.topics.transform(terms)
        return Entries(has, vectors, terms, keypoints=keypoints, words=words)

    def read_image_features(self, feature: Feature, rows: Ints) -> FeatureRows:
        """Return `feature` for `rows`, from disk if stored. A row without a photo gets a filler."""
        table = self.gallery.table.iloc[rows]
        pictures, has_image = self._get_files(table).pictures, table["has_image"].to_numpy()
        assert pictures is not None
        image_ids = table.loc[has_image, "image_id"].tolist()
        directory, weights_hash = pictures.stored.get(feature, (None, None))
        if directory and feature.weights_hash in (None, weights_hash):
            features = FeatureRows.read(directory, image_ids)
        else:
            batches = (pictures.features(feature, image_ids[b]) for b in in_parts(len(image_ids)))
            features = FeatureRows.joined(list(map(FeatureRows.of, batches)))
        return features.take((has_image.cumsum() - 1) * has_image)

    def _describe_videos(self, saved: SavedLocator, rows: Ints) -> Floats:
        if _get_video_settings(saved.card) == _get_video_settings(self.card):
            return self.gallery.vectors["video"][rows]
        table = self.gallery.table.iloc[rows]
        paths, feature = (
            self._get_files(table).videos,
            saved.card.feature(saved.card.video_features),
        )
        vectors = np.zeros((len(rows), saved.card.widths["video"]), np.float32)
        for index in np.flatnonzero(table["has_video"]):
            frames = saved.query(None, paths[table["video"].iloc[index]], ())["video"]
            vectors[index] = describe_frames(feature, frames)
        return vectors

    def _get_files(self, table: pd.DataFrame) -> SourceFiles:
        return self.test_files if table["query_set"].any() else self.training_files


def _get_video_settings(card: LocatorCard) -> tuple[Feature, str | None, int]:
    return card.feature(card.video_features), card.weights_hash, card.options.video_frames
