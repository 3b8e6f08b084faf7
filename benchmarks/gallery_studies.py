"""Ablations, novel places and `geoprior-codes`, on generated vectors. Nothing else does these."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Comparison, timed
from streetnet_platform.common.compute import Compute
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.experiments.studies.ablations import ablate
from streetnet_platform.experiments.studies.novel import Places, halved
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.models.codes import GeoPriorCodes
from streetnet_platform.ranking.ranker import Views
from streetnet_platform.settings.geolocation import GeolocationSettings
from streetnet_platform.settings.ranking import CodesSettings


def run() -> Iterator[Comparison]:
    for count in (500, 5000):
        yield from _at(count)


def _at(count: int) -> Iterator[Comparison]:
    rng, options, rows = np.random.default_rng(0), GeolocationSettings(), np.arange(count)
    positions = rng.uniform((35, -79), (36, -78), (count, 2))
    vectors = np.sin(positions @ rng.normal(0, 9, (2, 384))) + rng.normal(size=(count, 384))
    vectors, fold = vectors.astype(np.float32), Fold(rows[count // 5 :], rows[: count // 5])
    views, counts = Views(rows, *positions.T, FeatureRows.of(vectors)), rng.poisson(9, (count, 9))
    works = {
        "Every ablation": lambda: ablate(
            vectors[fold.train], vectors[fold.test], positions[fold.train], options, Compute()
        ),
        "A trial of novel places": lambda: halved(
            Places.of(vectors, positions, rows, options), options, 0
        ),
        "Fit `geoprior-codes`": lambda: create_ranker(GeoPriorCodes, CodesSettings()).fit(
            views, counts, [fold]
        ),
    }
    for name, work in works.items():
        yield Comparison(f"{name}, on {count:,} photos", "", timed(work, 1)[0])
