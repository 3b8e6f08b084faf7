"""The best locator that uses neither the prior nor the codes."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.threads import on_all_cores
from streetnet_platform.features.keypoints import shared_keypoints
from streetnet_platform.features.rows import in_parts, sampled
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locators.nearest import NearestNeighbour
from streetnet_platform.geolocation.locators.voting import Voting
from streetnet_platform.geolocation.metric import learn_metric

HUB_NEIGHBOURS, MAX_HUB_PROBES = 10, 4000
# A large gallery has fewer probes, so that rows times probes stays below this.
MAX_HUB_PAIRS = 10**9
VERIFIED = 20


class Retrieval(Voting, NearestNeighbour):
    """A learned metric makes a short list, hubness and keypoints re-score it, and it votes."""

    CLUES = {"hubness": (0.0, -0.5), "geometry": (0.0, 0.03, 0.06, 0.12)}
    keypoints_: FeatureRows | None = None

    def learn(self, photos: Entries, positions: Floats, groups: Array) -> None:
        self.centre_, self.metric_ = learn_metric(photos.vectors["image"], positions, groups)

    def embed(self, photos: Entries) -> Floats:
        return np.asarray(normalize((photos.features - self.centre_) @ self.metric_))

    def index(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        super().index(photos, positions, groups)
        self.keypoints_, self.hubness_ = photos.keypoints, self._hubness(groups)
        return self

    def join(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        super().join(photos, positions, groups)
        if self.keypoints_ is not None and photos.keypoints is not None:
            self.keypoints_ = FeatureRows.joined([self.keypoints_, photos.keypoints])
        self.hubness_ = np.concatenate([self.hubness_, self._hubness(groups)])
        return self

    def _hubness(self, groups: Array) -> Floats:
        """Of the last rows, which have these groups. A hub resembles photos from everywhere."""
        size = len(self.gallery_)
        first, most = size - len(groups), min(MAX_HUB_PROBES, max(MAX_HUB_PAIRS // size, 200))
        group = np.concatenate([np.full(first, -1), pd.factorize(groups)[0]])
        probes, hubness = sampled(size, most, self.random_state), []
        vectors, count = self.gallery_[probes], min(HUB_NEIGHBOURS, len(probes))
        for rows in (np.arange(first, size)[part] for part in in_parts(len(groups))):
            scores = self.gallery_[rows] @ vectors.T
            scores[group[rows, None] == group[probes]] = 0
            hubness.append(np.partition(scores, -count, axis=1)[:, -count:].mean(axis=1))
        return np.concatenate(hubness)

    def clue(self, name: str, photos: Entries, rows: Ints) -> Floats:
        if name == "hubness":
            return self.hubness_[rows]
        shared, held = np.zeros(rows.shape, np.float32), self.keypoints_
        if photos.keypoints is not None and held is not None:
            own = photos.keypoints.load()

            def verify(query: int) -> None:
                others = held[rows[query, :VERIFIED]]
                shared[query, : len(others)] = [shared_keypoints(own[query], o) for o in others]

            on_all_cores(verify, range(len(own)))
        return np.log1p(shared)
