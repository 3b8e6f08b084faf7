"""Tells when a photo is unlike those that a model learned from."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.neighbors import NearestNeighbors

from streetnet_platform.common.arrays import Array, Bools, Floats
from streetnet_platform.settings.features import TABLE, Feature

NEIGHBOURS = 5
# The share of the city's own held-out photos that gets flagged.
FALSE_ALARMS = 0.02
SKETCH = Feature("sketch", 64)


def familiarity_feature(model_feature: Feature) -> Feature:
    """A backbone's features suit outlier detection. Other models use colours and edges."""
    return model_feature if model_feature.kind in ("backbone", TABLE) else SKETCH


@dataclass(frozen=True)
class Familiarity:
    reference: Floats
    scale: Floats
    limit: Array

    @classmethod
    def fit(cls, training: Floats, held_out: Floats) -> Familiarity:
        """A small audit area may lack whole kinds of street, so the higher limit is used."""
        unset = cls(training, training.std(axis=0) + 1e-3, np.array(0))
        limits = [np.quantile(unset.distances(v), 1 - FALSE_ALARMS) for v in (held_out, None)]
        return replace(unset, limit=np.array(max(limits)))

    def distances(self, vectors: Floats | None) -> Floats:
        """To the nearest training photos. With None, from each of those to the others."""
        index = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(self.reference / self.scale)
        scaled = None if vectors is None else vectors / self.scale
        return np.asarray(index.kneighbors(scaled)[0].mean(axis=1))

    def unfamiliar(self, vectors: Floats) -> Bools:
        return np.asarray(self.distances(vectors) > self.limit)
