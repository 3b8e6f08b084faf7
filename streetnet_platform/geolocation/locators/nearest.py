"""The baseline: the gallery photo whose raw features are most alike, by cosine."""

import numpy as np
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locator import Locator
from streetnet_platform.geolocation.search import Held, VectorIndex, hold, nearest


class NearestNeighbour(Locator):
    """Compares unit vectors, so a large gallery is searched through an index."""

    def embed(self, photos: Entries) -> Floats:
        return np.asarray(normalize(photos.features))

    def kept(self, photos: Entries) -> Held:
        return hold(lambda rows: self.embed(photos.take(rows)), len(photos), self.indexed)

    def reopen(self) -> None:
        self.gallery_ = VectorIndex.restored(self.gallery_) if self.indexed else self.gallery_

    def similarity(self, photos: Entries) -> Floats:
        return np.asarray(self.embed(photos) @ self.gallery_.T)

    def shortlist(self, photos: Entries, count: int) -> tuple[Ints, Floats]:
        if not self.indexed:
            return super().shortlist(photos, count)
        return nearest(self.gallery_, self.embed(photos), count)
