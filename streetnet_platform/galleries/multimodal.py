"""A gallery whose rows have any mix of image, video and tags."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.errors import NotRunError
from streetnet_platform.features.rows import Rows, Subset
from streetnet_platform.features.tags import TagTopics, no_terms
from streetnet_platform.galleries.entries import ENTRIES_FILE
from streetnet_platform.galleries.gallery import MIN_GROUPS, Gallery
from streetnet_platform.geolocation.folds import NEVER_TESTED, folds_of
from streetnet_platform.settings.catalogue import MODALITIES
from streetnet_platform.settings.geolocation import GeolocationSettings


def multimodal_gallery(
    folders: Sequence[Path], photos: Gallery | None, options: GeolocationSettings, folds: int | None
) -> Gallery:
    """From the entries of the gallery, then of its query set. Groups keep their photos' split."""
    table, modalities = _usable_rows(folders, photos)
    queried = np.where(table["query_set"], 0, NEVER_TESTED)
    table["fold"] = queried if len(folders) > 1 else _folds(table, photos, options.seed, folds)
    table["name"] = table["file"].fillna(table["video"]).fillna("tags: " + table["tags"])
    vectors, topics, terms = dict[str, Rows](), None, no_terms(len(table))
    if photos and "image" in modalities:
        table["image_id"] = table["photo"].map(photos.table["image_id"])
        # A row with no photo gets the first photo's, which `has_image` masks.
        vectors["image"] = Subset.of(photos.vectors["image"], table["photo"].to_numpy().clip(0))
    if "video" in modalities:
        filmed = np.array([np.load(path) for path in table["video_vector"].dropna()])
        vectors["video"] = of_videos = np.zeros((len(table), filmed.shape[1]), np.float32)
        of_videos[table["has_video"]] = filmed
    if "tags" in modalities:
        lists = table["tags"].fillna("").str.split()
        topics = TagTopics(options.topics, options.seed).number(lists[~table["query_set"]])
        terms = topics.terms(lists.tolist())
        vectors["tags"] = topics.fit(terms[(table["fold"] != 0) & table["has_tags"]]).transform(
            terms
        )
    vocabulary = photos.vocabulary if photos else None
    return Gallery(table.drop(columns="video_vector"), vectors, terms, vocabulary, topics)


def _usable_rows(folders: Sequence[Path], photos: Gallery | None) -> tuple[pd.DataFrame, list[str]]:
    """The rows, with `photo` (a row of `photos`), and the modalities that enough groups have."""
    parts = []
    for number, folder in enumerate(folders):
        part = pd.read_parquet(folder / ENTRIES_FILE).assign(query_set=number > 0, photo=-1)
        part["video_vector"] = f"{folder}/" + part["video_vector"].astype("str")
        if photos:
            pictured = photos.table[photos.table["query_set"] == (number > 0)]
            pictured = pictured.drop_duplicates("reference")  # a panorama's first view
            rows = pd.Series(pictured.index, pictured["reference"])
            part["photo"] = part["file"].map(rows).fillna(-1).astype(int)
        parts.append(part)
    table = pd.concat(parts, ignore_index=True)
    has = table[["video_vector", "tags"]].notna().set_axis(["video", "tags"], axis=1)
    has["image"] = table["photo"] >= 0
    groups = table["place"].mask(table["query_set"])
    modalities = [m for m in MODALITIES if groups[has[m]].nunique() >= MIN_GROUPS]
    if not set(modalities) - {"image"}:
        raise NotRunError(f"fewer than {MIN_GROUPS} groups have a video, or tags")
    table = table.join(has[modalities].add_prefix("has_"))[has[modalities].any(axis=1)]
    return table.reset_index(drop=True), modalities


def _folds(table: pd.DataFrame, photos: Gallery | None, seed: int, count: int | None) -> pd.Series:
    folds = table["place"].map(photos.table.groupby("place")["fold"].first() if photos else {})
    if (undecided := folds.isna()).any():
        count = len(photos.folds) if photos else count
        folds[undecided] = folds_of(table.loc[undecided, "place"].to_numpy(), seed, count)
    return folds.astype(int)
