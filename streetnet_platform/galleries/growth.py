"""Photos that join a gallery without a refit."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from streetnet_platform.common.ids import among
from streetnet_platform.features.rows import Subset
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.galleries.gallery import ROWS_FILE, photo_names
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.folds import group_names
from streetnet_platform.geolocation.saved import SavedLocator, as_vectors
from streetnet_platform.imagery.shards import INDEX_FILE
from streetnet_platform.settings.features import Feature
from streetnet_platform.settings.geolocation import KEYPOINTS

# About a centimetre. Saving a listing again may change the last digits of its positions.
DECIMALS = 7
IDENTITY = ["image_id", "latitude", "longitude", "place", "reference", "query_set"]


def only_grew(fitted: pd.DataFrame, now: pd.DataFrame, most_share: float) -> bool:
    """Whether every fitted row is still there as it was, beside few new ones and no new query."""
    rounded = (
        t[IDENTITY].round(DECIMALS).assign(place=group_names(t["place"])) for t in (fitted, now)
    )
    before, after = (pd.util.hash_pandas_object(table, index=False) for table in rounded)
    new = ~after.isin(before)
    few = new.sum() <= most_share * len(fitted) and not now.loc[new, "query_set"].any()
    return bool(few and before.isin(after).all())


def new_photos(fitted: Path, shards: Path) -> pd.DataFrame:
    """The rows of the shards' index that the fitted gallery lacks."""
    images, rows = pd.read_parquet(shards / INDEX_FILE), pd.read_parquet(fitted / ROWS_FILE)
    return images[~among(images["image_id"], rows.loc[~rows["query_set"], "image_id"])]


def join_photos(saved: SavedLocator, images: pd.DataFrame, folders: Mapping[Feature, Path]) -> None:
    """`images` are rows of the shards' index, and `folders` hold their features."""

    def stored(feature: Feature) -> FeatureRows:
        return FeatureRows.read(folders[feature], images["image_id"])

    described, words = stored(saved.card.image_feature), saved.vocabulary
    vectors = Subset.of(described) if words is None else as_vectors(described.load(), words)
    keypoints = stored(KEYPOINTS) if saved.card.keypoints else None
    photos = replace(Entries.of_photos(vectors), keypoints=keypoints)
    positions = images[["latitude", "longitude"]].to_numpy()
    saved.locator.join(photos, positions, images["place"].to_numpy())
    saved.names += photo_names(images).tolist()
