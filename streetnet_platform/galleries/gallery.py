"""A gallery's rows, with their vectors and which of them are held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.state import (
    estimator_state,
    load_state,
    restore_estimator,
    save_state,
)
from streetnet_platform.errors import InputError, NotRunError, TooFewPhotosError
from streetnet_platform.features.rows import Rows, Subset, in_parts, row_writer
from streetnet_platform.features.sift import learn_vocabulary
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.features.tags import TagTopics, no_terms
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.folds import NEVER_TESTED, folds_of, split_validation
from streetnet_platform.geolocation.saved import as_vectors
from streetnet_platform.imagery.shards import INDEX_FILE
from streetnet_platform.settings.catalogue import MODALITIES
from streetnet_platform.settings.geolocation import GeolocationSettings

ROWS_FILE, TAGS_FILE = "rows.parquet", "terms.npz"
VECTORS_FILE = "{}-vectors.npy"
MIN_GROUPS = 25


@dataclass(frozen=True)
class Gallery:
    """`table` has `name`, `image_id`, `place`, a position, `fold`, `query_set` and `has_*`."""

    table: pd.DataFrame
    vectors: dict[str, Rows]  # by modality
    terms: Ints
    vocabulary: Floats | None  # of SIFT words
    topics: TagTopics | None = None
    # Which fold is held out.
    held: int = 0

    @property
    def folds(self) -> list[Gallery]:
        return [replace(self, held=fold) for fold in range(self.table["fold"].max() + 1)]

    @property
    def is_test(self) -> pd.Series:
        return self.table["fold"] == self.held

    @property
    def entries(self) -> Entries:
        has = {modality: self.table[f"has_{modality}"].to_numpy() for modality in self.vectors}
        words = self.table["tags"].fillna("").to_numpy() if "tags" in has else None
        return Entries(has, self.vectors, self.terms, words=words)

    @property
    def positions(self) -> Floats:
        return np.asarray(self.table[["latitude", "longitude"]].to_numpy())

    @property
    def groups(self) -> Array:
        return np.asarray(self.table["place"].to_numpy())

    @property
    def train(self) -> Ints:
        return np.flatnonzero(~self.is_test)

    @property
    def test(self) -> Ints:
        return np.flatnonzero(self.is_test)

    @property
    def leakage(self) -> str | None:
        shared = self.table[~self.table["query_set"]].groupby("place")["fold"].nunique() > 1
        return f"{shared.sum()} groups are on both sides." if shared.any() else None

    def select_encoder_rows(self, modality: str, seed: int) -> Ints:
        """Return the rows that the prior and the dictionaries of `modality` are fitted on.

        They are the training rows outside both validation sets of a locator with this `seed`.
        """
        if modality not in self.vectors:
            raise NotRunError(f"the gallery has no {modality}")
        is_tuning, is_calibration = split_validation(self.groups[self.train], seed)
        rows = self.train[~(is_tuning | is_calibration)]
        return np.asarray(rows[self.table[f"has_{modality}"].to_numpy()[rows]])

    def stored(self, folders: Sequence[Path]) -> FeatureRows:
        """Another feature, from the folders of its own photos and then of its query set.

        A row with no photo gets the first photo's.
        """
        pictured = self.table[has := self.table["has_image"].to_numpy()]
        image_sets = (ids for _, ids in pictured.groupby("query_set")["image_id"])
        rows = FeatureRows.joined(list(map(FeatureRows.read, folders, image_sets, strict=False)))
        return rows.take((has.cumsum() - 1) * has)

    def save(self, folder: Path) -> None:
        self.table.to_parquet(folder / ROWS_FILE)
        topics = estimator_state(self.topics) if self.topics else None
        arrays = {"terms": self.terms, "vocabulary": self.vocabulary, "topics": topics}
        save_state(arrays, folder / TAGS_FILE)
        for modality, vectors in self.vectors.items():
            with row_writer(folder / VECTORS_FILE.format(modality), len(vectors)) as append:
                for rows in in_parts(len(vectors)):
                    append(vectors[rows])

    @classmethod
    def load(cls, folder: Path) -> Gallery:
        table, state = pd.read_parquet(folder / ROWS_FILE), load_state(folder / TAGS_FILE)
        topics = restore_estimator(TagTopics, state["topics"]) if "topics" in state else None
        paths = {modality: folder / VECTORS_FILE.format(modality) for modality in MODALITIES}
        vectors: dict[str, Rows] = {
            m: Subset.at(path) for m, path in paths.items() if path.exists()
        }
        return cls(table, vectors, state["terms"], state.get("vocabulary"), topics)


def photo_gallery(
    origin: str,
    image_sets: Sequence[tuple[Path, Path]],
    options: GeolocationSettings,
    folds: int | None = 1,
) -> Gallery:
    """From the shard and feature folders of the gallery, then of its query set if it has one.

    With no query set, a fold's test photos are about a fifth of the groups.
    """
    tables = [pd.read_parquet(shards / INDEX_FILE) for shards, _ in image_sets]
    own = tables[0]
    if len(own[["latitude", "longitude"]].drop_duplicates()) == 1:
        raise InputError(f"{origin}: all photos were taken at one spot, so none can be placed.")
    if (groups := own["place"].nunique()) < MIN_GROUPS:
        raise TooFewPhotosError(
            f"{origin}: its photos form {groups} groups, and a gallery needs {MIN_GROUPS}."
        )
    own["fold"] = folds_of(own["place"], options.seed, folds) if len(tables) == 1 else NEVER_TESTED
    rows = [
        FeatureRows.read(features, table["image_id"])
        for table, (_, features) in zip(tables, image_sets, strict=True)
    ]
    vocabulary, described = None, FeatureRows.joined(rows)
    vectors: Rows = Subset.of(described)
    if len(described.shape) == 3:  # SIFT descriptors
        training = rows[0].take(np.flatnonzero(own["fold"] != 0))
        vocabulary = learn_vocabulary(training, options.sift_words, options.seed)
        vectors = np.vstack([as_vectors(batch, vocabulary) for batch in described.batches()])
    queries = (table.assign(fold=0, query_set=True) for table in tables[1:])
    table = pd.concat([own.assign(query_set=False), *queries], ignore_index=True)
    table = table.assign(name=photo_names(table), has_image=True)
    return Gallery(table, {"image": vectors}, no_terms(len(table)), vocabulary)


def photo_names(images: pd.DataFrame) -> pd.Series:
    names = images["reference"].where(images["source"] == "folder", images["link"])
    return names.fillna(images["image_id"])
