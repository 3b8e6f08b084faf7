"""The forecasters. Each spreads a type's city-wide count over the streets, as a mixture of maps.

A map sums to one over the streets. The mixture's weights are non-negative, and are fitted by
maximum likelihood to where the records of earlier periods fell.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streetnet_platform.common.arrays import Floats
from streetnet_platform.forecasting.calendar import Period
from streetnet_platform.forecasting.history import ALL, BANDWIDTHS_M, YEAR, History, Past
from streetnet_platform.forecasting.level import Level

ITERATIONS = 150
# A type's weights start from this many records' worth of the weights of all types together.
SHARED_RECORDS = 20
# Of the even map, so that no street is ever ruled out.
LEAST_EVEN_SHARE = 1e-3
PHOTO_PENALTY = 0.01
NEARBY = [BANDWIDTHS_M.index(metres) for metres in (100, 400)]

# Given the past, a function from a type to its unscaled maps, as (streets, maps).
Maps = Callable[[Past], Callable[[int], Floats]]
# The maps at the streets that then had records, and how many they had.
Evidence = tuple[Floats, Floats]


@dataclass(frozen=True)
class Forecaster:
    maps: Sequence[Maps]
    level: Callable[[History, Period], Level]
    # Whether to blend the best one of the maps with the even one, in place of mixing them all.
    picks_one: bool = False

    def shapes(self, past: Past) -> Callable[[int], Floats]:
        """For a type, the even map and then the others. One with no records is even too."""
        sources = [source(past) for source in self.maps]

        def of_type(kind: int) -> Floats:
            maps = np.column_stack([past.length_m, *(each(kind) for each in sources)])
            maps = maps.astype(np.float32)
            maps[:, maps.sum(axis=0) <= 0] = maps[:, :1]
            return np.asarray(maps / maps.sum(axis=0, dtype=np.float64).astype(np.float32))

        return of_type

    def weights(self, evidence: Sequence[Evidence]) -> list[Floats]:
        """For each type, from its evidence."""
        maps, counts = (np.concatenate(part) for part in zip(*evidence, strict=True))
        count = maps.shape[1]
        choices = [[0, n] for n in range(1, count)] if self.picks_one else [list(range(count))]
        shared = [
            _fit(maps[:, each], counts, np.full(len(each), 1 / len(each))) for each in choices
        ]

        def best(own_maps: Floats, own_counts: Floats) -> Floats:
            fits = np.zeros((len(choices), count))
            for fit, each, start in zip(fits, choices, shared, strict=True):
                fit[each] = _fit(own_maps[:, each], own_counts, start)
            return np.asarray(fits[(own_counts @ np.log(own_maps @ fits.T)).argmax()])

        return [best(*each) for each in evidence]


def _fit(maps: Floats, counts: Floats, prior: Floats) -> Floats:
    """By expectation-maximisation, with `prior` as a few records more."""
    weights = prior.astype(np.float32)
    for _ in range(ITERATIONS):
        explained = weights * ((counts / np.maximum(maps @ weights, 1e-30)) @ maps)
        weights = (explained + SHARED_RECORDS * prior).astype(np.float32)
        weights /= weights.sum()
    weights[0] += LEAST_EVEN_SHARE
    return np.asarray(weights / weights.sum())


def _own_last_year(past: Past) -> Callable[[int], Floats]:
    return lambda kind: past.maps[:, 0, YEAR, kind]


def _smoothed_last_year(past: Past) -> Callable[[int], Floats]:
    return lambda kind: past.maps[:, 1:, YEAR, kind]


def _every_span_and_scale(past: Past) -> Callable[[int], Floats]:
    """Rare types lean on where crime of any type is recorded."""
    flat = past.maps.reshape(len(past.maps), -1, past.maps.shape[-1])
    any_type = past.shared_maps.reshape(len(flat), -1)
    return lambda kind: np.hstack([flat[:, :, kind], any_type])


def _busy_streets(past: Past) -> Callable[[int], Floats]:
    """A street's records of any type, alone and weighted by how common this type is nearby.

    Roots and thresholds let a first record count for more, or for less, than a tenth.
    """
    own, any_type = past.maps[:, :, ALL], past.shared_maps[:, :, ALL]
    busy = np.column_stack([any_type[:, 0] > 0, np.sqrt(any_type[:, 0]), any_type[:, 0]])
    # A type with a record or two must not give another type's records to its streets.
    even_counts = SHARED_RECORDS * past.length_m / past.length_m.sum()
    by_type = own[:, 0, past.is_shared] + even_counts[:, None]

    def of_type(kind: int) -> Floats:
        here, around = own[:, 0, kind], own[:, NEARBY, kind]
        share = around / (np.maximum(any_type[:, NEARBY], around) + 1e-6)
        density = around / past.length_m[:, None]
        weighted = [
            busy[:, [n]] * each for n, each in ((1, share), (2, share), (0, density), (1, density))
        ]
        bent = [np.sqrt(here), np.maximum(here - 1, 0), here * np.sqrt(density[:, -1])]
        return np.column_stack([by_type, busy[:, :2], *weighted, *bent])

    return of_type


def road_maps(amounts: Floats) -> Maps:
    """From (streets, measures), such as each street's length if it is of one class."""
    return lambda past: lambda kind: amounts


def photo_maps(looks: Floats) -> Maps:
    """Where each type was recorded in the past, as far as the streets' looks can tell it."""
    design = np.column_stack([np.ones(len(looks)), looks]).astype(np.float64)
    gram = design.T @ design
    penalty = PHOTO_PENALTY * gram.diagonal()[1:].sum() * np.diag(np.arange(len(gram)) > 0)
    solver = np.linalg.pinv(gram + penalty)

    def fitted(past: Past) -> Callable[[int], Floats]:
        density = past.maps[:, BANDWIDTHS_M.index(50), ALL] / past.length_m[:, None]
        usual = density.mean(axis=0) + 1e-12
        guess = np.exp(design @ (solver @ (design.T @ np.log(density / usual + 0.25))))
        return lambda kind: guess[:, kind] * past.length_m

    return fitted


BASELINES = {
    "last-year": Forecaster([_own_last_year], History.project_last_year),
    "kernel-density": Forecaster([_smoothed_last_year], History.project_last_year, picks_one=True),
}
HISTORY = "street-history"


def street_history(*more: Maps) -> Forecaster:
    return Forecaster([_every_span_and_scale, _busy_streets, *more], History.forecast_level)
