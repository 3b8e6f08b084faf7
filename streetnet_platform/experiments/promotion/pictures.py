"""Pictures on which any version of a model can be scored, whatever feature it reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array
from streetnet_platform.features.extractor import describe
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.imagery.shards import INDEX_FILE, read_jpegs
from streetnet_platform.settings.features import Feature

BATCH_SIZE = 2000


@dataclass(frozen=True)
class Pictures:
    shards: Path
    # The folders of the features that are computed already, and the hash of their weights.
    stored: dict[Feature, tuple[Path, str | None]]

    @cached_property
    def index(self) -> pd.DataFrame:
        return pd.read_parquet(self.shards / INDEX_FILE).set_index("image_id")

    def jpegs(self, image_ids: Sequence[str]) -> list[bytes]:
        return list(read_jpegs(self.shards, self.index.loc[image_ids]))

    def features(self, feature: Feature, image_ids: Sequence[str]) -> Array:
        return self.get_feature_rows(feature, image_ids).load()

    def get_feature_rows(self, feature: Feature, image_ids: Sequence[str]) -> FeatureRows:
        """Return `feature` for `image_ids`, extracting it if it is not stored."""
        directory, weights_hash = self.stored.get(feature, (None, None))
        if directory and feature.weights_hash in (None, weights_hash):
            return FeatureRows.read(directory, image_ids)
        batches = [
            describe(feature, self.jpegs(image_ids[start : start + BATCH_SIZE]))
            for start in range(0, len(image_ids), BATCH_SIZE)
        ]
        return FeatureRows.of(np.concatenate(batches))
