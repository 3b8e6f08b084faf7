"""`roads`: what the road network alone tells of a place."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.ranking.models.ridge import tuned_ridge
from streetnet_platform.ranking.ranker import Ranker, Views


class RoadsAround(Ranker):
    follows_task = True

    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        if views.roads is None:
            raise NotRunError("the city has no roads")
        self.weights_, self.offset_ = tuned_ridge(
            views.roads, self.task.targets(counts), validation
        )
        return self

    def predict(self, views: Views) -> Floats:
        assert views.roads is not None
        return self.task.answers(np.asarray(views.roads @ self.weights_ + self.offset_))
