"""`streetnet-area`: a ridge regression on the mean of all the views within the radius.

Where places were drawn around crimes, the number of views near a place is its label in disguise.
So each view is embedded on its own, and everything after the mean is linear. Neither that number
nor the spread that it leaves in the mean can then move an answer one way.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.ranking.models.kernels import similarity, whitening
from streetnet_platform.ranking.models.ridge import tuned_ridge
from streetnet_platform.ranking.ranker import ROWS_AT_ONCE, Ranker, Views

SAMPLE_VIEWS, LANDMARKS, DIMENSIONS = 2000, 400, 256
SHARPNESS = 0.5


class StreetNetArea(Ranker):
    follows_task = spreads_work = True

    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        vectors, targets = self.learn_vectors(views), self.task.targets(counts)
        self.weights_, self.offset_ = tuned_ridge(vectors, targets, validation, importance(views))
        return self

    def predict(self, views: Views) -> Floats:
        return self.task.answers(self.vectors(views) @ self.weights_ + self.offset_)

    def learn_vectors(self, views: Views) -> Floats:
        """Fit the embedding to a sample of these views. It sees no label."""
        rows = np.random.default_rng(self.seed).permutation(len(views))[:SAMPLE_VIEWS]
        sample = views.features.take(rows).load().astype(np.float32)
        # Shares and histograms have long tails, which a square root draws in.
        self.rooted_ = (sample >= 0).all(axis=0)
        rooted = self._rooted(sample)
        self.centre_, spread = rooted.mean(axis=0), rooted.std(axis=0)
        self.scale_ = np.where(spread > 0, spread, np.inf) * np.float32(np.sqrt(len(spread)))
        scaled = (rooted - self.centre_) / self.scale_
        self.landmarks_ = scaled[:LANDMARKS]
        curved = similarity(scaled, self.landmarks_, SHARPNESS)
        whiten = whitening(self.landmarks_, SHARPNESS)
        whiten /= np.sqrt((curved @ whiten).var(axis=0).sum() + 1e-12)
        both = np.hstack([scaled, (curved - curved.mean(axis=0)) @ whiten])
        axes = randomized_svd(both, min(DIMENSIONS, *both.shape), n_iter=2, random_state=0)[2].T
        self.projection_ = np.vstack([axes[: len(spread)], whiten @ axes[len(spread) :]])
        return self.vectors(views)

    def vectors(self, views: Views) -> Floats:
        """A photo with nothing around it stands for its own surroundings."""
        if (around := views.around) is None:
            return self._all_embedded(views.features)
        used = around.used
        return around.means(used, self._all_embedded(around.features.take(used)))

    def _all_embedded(self, features: FeatureRows) -> Floats:
        rows = [slice(at, at + ROWS_AT_ONCE) for at in range(0, len(features), ROWS_AT_ONCE)]
        spread = self.runtime.compute.map if rows[1:] else map
        embedded = np.empty((len(features), self.projection_.shape[1]), np.float32)
        for some, part in zip(rows, spread(self._embedded, map(features.take, rows)), strict=True):
            embedded[some] = part
        return embedded

    def _rooted(self, vectors: Floats) -> Floats:
        return np.where(self.rooted_, np.sqrt(vectors.clip(0)), vectors)

    def _embedded(self, features: FeatureRows) -> Floats:
        scaled = (self._rooted(features.load().astype(np.float32)) - self.centre_) / self.scale_
        both = np.hstack([scaled, similarity(scaled, self.landmarks_, SHARPNESS)])
        return np.asarray(both @ self.projection_, np.float32)


def importance(views: Views) -> Floats | None:
    """Training places in a crowd share their views and their crimes, so each counts for less."""
    return None if views.around is None else views.around.counts**-0.5
