"""The baseline for tags: the gallery row whose tags are most alike, by TF-IDF."""

from typing import Self

import numpy as np

from streetnet_platform.common.arrays import Array, Floats
from streetnet_platform.features.tags import NO_TERM, tag_similarity
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locator import Locator


class TfIdf(Locator):
    READS = ("tags",)

    def embed(self, photos: Entries) -> Array:
        return photos.terms

    def index(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        rows = np.bincount(photos.terms[photos.terms != NO_TERM])
        self.term_weights_ = (np.log((1 + photos.has["tags"].sum()) / (1 + rows)) + 1) * (rows > 0)
        return super().index(photos, positions, groups)

    def similarity(self, photos: Entries) -> Floats:
        return tag_similarity(photos.terms, self.gallery_, self.term_weights_)
