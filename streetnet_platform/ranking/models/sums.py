"""The sums that a least-squares fit needs. They add up over parts, so no fit holds all its rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from streetnet_platform.common.arrays import Floats


@dataclass(frozen=True)
class Sums:
    """Weighted means, and sums of products about them."""

    weight: float
    centre: Floats
    mean: Floats
    gram: Floats
    moments: Floats

    @classmethod
    def of(cls, vectors: Floats, targets: Floats, importance: Floats) -> Sums:
        share = (importance / importance.sum()).astype(vectors.dtype)
        centre, mean, scale = share @ vectors, share @ targets, np.sqrt(importance)[:, None]
        centred = scale.astype(vectors.dtype) * (vectors - centre)
        moments = centred.T @ (scale * (targets - mean)).astype(vectors.dtype)
        return cls(float(importance.sum()), centre, mean, centred.T @ centred, moments)

    @classmethod
    def total(cls, parts: Iterable[Sums]) -> Sums:
        return reduce(cls.__add__, parts)

    def __add__(self, other: Sums) -> Sums:
        weight = self.weight + other.weight
        shift, rise = other.centre.astype(float) - self.centre, other.mean - self.mean
        share, both = other.weight / weight, self.weight * other.weight / weight
        return Sums(
            weight,
            self.centre + share * shift,
            self.mean + share * rise,
            self.gram + (other.gram + both * np.outer(shift, shift)),
            self.moments + (other.moments + both * np.outer(shift, rise)),
        )
