"""Rankers that use no image. A model that sees something must beat them."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.geometry import on_sphere_m
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.ranking.ranker import Ranker, Views, mean_by_group

NEIGHBOURS = 10


class CityPrior(Ranker):
    follows_task = True

    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        self.shares_ = self.task.targets(counts).mean(axis=0)
        return self

    def predict(self, views: Views) -> Floats:
        return np.tile(self.shares_, (len(views), 1))


class NearbyLabels(Ranker):
    follows_task = True

    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        self.shares_, _ = mean_by_group(self.task.targets(counts), views.place)
        self.places_m_, _ = mean_by_group(on_sphere_m(views.latitude, views.longitude), views.place)
        return self

    def predict(self, views: Views) -> Floats:
        ranks = np.arange(min(NEIGHBOURS, len(self.shares_))) + 1
        _, nearest = KDTree(self.places_m_).query(
            on_sphere_m(views.latitude, views.longitude), ranks
        )
        return np.asarray(self.shares_[nearest].mean(axis=1))
