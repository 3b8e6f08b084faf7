"""The geolocation paper's further experiments, as rows of figures (its section 3.4)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.compute import Compute
from streetnet_platform.common.geometry import distance_km
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.evaluation.scores import AblationScore, NovelPlacesScore
from streetnet_platform.experiments.studies import novel
from streetnet_platform.experiments.studies.ablations import FULL, ablate
from streetnet_platform.galleries.gallery import Gallery
from streetnet_platform.geolocation.evaluation import paired_interval, within
from streetnet_platform.settings.geolocation import GeolocationSettings

# These studies compare every photo with every other, so a larger gallery is sampled.
MAX_PHOTOS = 8000
COMPARED_WITH = {"per-location with the prior": "per-location", "per-location": None, FULL: None}


def _sampled(rows: Ints, seed: int) -> Ints:
    return np.sort(np.random.default_rng(seed).permutation(rows)[:MAX_PHOTOS])


def ablation_rows(
    gallery: Gallery, thresholds_km: Sequence[float], options: GeolocationSettings, compute: Compute
) -> list[AblationScore]:
    """A variant's score is its share within a threshold, averaged over the thresholds."""
    train, test = _sampled(gallery.train, options.seed), _sampled(gallery.test, options.seed)
    vectors, positions = gallery.vectors["image"], gallery.positions
    placed, sizes = ablate(vectors[train], vectors[test], positions[train], options, compute)
    errors_km = {
        name: distance_km(positions[train][at], positions[test]) for name, at in placed.items()
    }
    hits = {name: (km[:, None] <= thresholds_km).mean(axis=1) for name, km in errors_km.items()}
    groups, rows = gallery.groups[test], []
    for name, own in hits.items():
        change = low = high = None
        if other := COMPARED_WITH.get(name, FULL):
            change = (own - hits[other]).mean()
            low, high = paired_interval(own - hits[other], groups)
        rows.append(
            AblationScore(
                variant=name,
                size=sizes.get(name),
                n_test=len(test),
                score=own.mean(),
                change=change,
                change_low=low,
                change_high=high,
                within_km=within(errors_km[name], thresholds_km),
            )
        )
    return rows


def novel_rows(
    gallery: Gallery,
    thresholds_km: Sequence[float],
    options: GeolocationSettings,
    trials: int,
    compute: Compute,
) -> list[NovelPlacesScore]:
    """Learn from half of a gallery's cells, and group the rest."""
    places, results = _places(gallery, False, options), []
    with progress_bar("Novel places", trials) as advance:
        for result in compute.map(partial(novel.halved, places, options), range(trials)):
            results.append(result)
            advance(1)
    return _summary(results, thresholds_km)


def across_rows(
    both: Gallery, thresholds_km: Sequence[float], options: GeolocationSettings, compute: Compute
) -> list[NovelPlacesScore]:
    """Learn from a gallery, and group another that is given as its query set."""
    work = partial(novel.group_novel, _places(both, False, options), options=options)
    return _summary(list(compute.map(work, [_places(both, True, options)])), thresholds_km)


def _places(gallery: Gallery, query_set: bool, options: GeolocationSettings) -> novel.Places:
    rows = _sampled(np.flatnonzero(gallery.table["query_set"] == query_set), options.seed)
    groups = gallery.groups[rows]
    return novel.Places.of(gallery.vectors["image"][rows], gallery.positions[rows], groups, options)


def _summary(
    results: Sequence[dict[str, tuple[float, Floats]]], thresholds_km: Sequence[float]
) -> list[NovelPlacesScore]:
    rows = []
    for method in novel.METHODS:
        accuracies = [result[method][0] for result in results]
        errors_km = np.concatenate([result[method][1] for result in results])
        rows.append(
            NovelPlacesScore(
                variant=method,
                trials=len(results),
                accuracy=np.mean(accuracies),
                accuracy_sd=np.std(accuracies),
                median_km=np.median(errors_km),
                within_km=within(errors_km, thresholds_km),
            )
        )
    return rows
