"""Scores for a locator on held-out groups, with intervals from resampling those groups."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.files import digest
from streetnet_platform.common.geometry import distance_km
from streetnet_platform.evaluation.intervals import t_scaled
from streetnet_platform.evaluation.paired import Contributions
from streetnet_platform.evaluation.scores import Guess, LocatorMeasures
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locator import Locator

RESAMPLES = 1000
RECALL_AT = (1, 2, 5, 10, 20, 50)
RECALL_STEPS = 20
MAX_PARTS = 300
GUESSES = 500


def answers_of(locator: Locator, queries: Entries, truth: Floats, apart_m: float) -> pd.DataFrame:
    """A row per query: where it is placed, its `match` in the gallery, and how far off that is."""
    matches = locator.search(queries)
    apart = locator.search(queries, away_from=truth, away_m=apart_m)
    tried = np.hstack([matches.positions[:, None], locator.positions_[matches.rows[:, 1:]]])
    right = distance_km(tried, truth[:, None]) <= locator.correct_km
    return pd.DataFrame(
        {
            "placed_latitude": matches.positions[:, 0],
            "placed_longitude": matches.positions[:, 1],
            "match": matches.rows[:, 0],
            "error_km": distance_km(matches.positions, truth),
            "confidence": locator.confidence(matches),
            "apart_error_km": distance_km(apart.positions, truth),
            "near_error_km": distance_km(locator.search(queries, near=truth).positions, truth),
            "first_right": np.where(right.any(axis=1), right.argmax(axis=1) + 1, np.nan),
        }
    )


def measures(
    locator: Locator,
    mix_name: str,
    answers: pd.DataFrame,
    truth: Floats,
    groups: Array,
    apart_m: float,
) -> LocatorMeasures:
    """Of answers from one fold or several. The locator is the first fold's."""
    errors_km, confidence = answers["error_km"].to_numpy(), answers["confidence"].to_numpy()
    thresholds, right = locator.thresholds_km, errors_km <= locator.correct_km
    low, high = np.quantile(_resampled(errors_km, groups, thresholds), (0.025, 0.975), axis=0)
    surest_first = right[np.argsort(-confidence, kind="stable")].cumsum()
    answered = np.unique(np.linspace(1, len(right), RECALL_STEPS + 1).round().astype(int)[1:])
    return LocatorMeasures(
        contributions=_contributions((errors_km[:, None] <= thresholds).mean(axis=1), groups),
        n_test=len(errors_km),
        n_groups=len(np.unique(groups)),
        within_km=within(errors_km, thresholds),
        within_km_low=_named(thresholds, low[:-1]),
        within_km_high=_named(thresholds, high[:-1]),
        median_km=float(np.median(errors_km)),
        median_km_low=float(low[-1]),
        median_km_high=float(high[-1]),
        apart_m=apart_m,
        within_km_apart=within(answers["apart_error_km"].to_numpy(), thresholds),
        within_km_gps=within(answers["near_error_km"].to_numpy(), thresholds),
        correct_km=locator.correct_km,
        recall_at={str(n): float((answers["first_right"] <= n).mean()) for n in RECALL_AT},
        precision=(surest_first[answered - 1] / answered).tolist(),
        recall=(surest_first[answered - 1] / len(right)).tolist(),
        mean_confidence=float(confidence.mean()),
        validation_score=locator.calibrations_[mix_name]["score"],
        tuned=locator.tuned_.get(mix_name, {}),
        guesses=_guesses(locator.positions_, truth, thresholds),
    )


def _guesses(gallery: Floats, truth: Floats, thresholds: Sequence[float]) -> dict[str, Guess]:
    drawn = np.random.default_rng(0).permutation(gallery)[:GUESSES]
    centre = distance_km(drawn, drawn[:, None]).sum(axis=0).argmin()
    errors_km = distance_km(drawn, truth[:: len(truth) // 5000 + 1, None])
    return {
        name: Guess(within_km=within(each, thresholds), median_km=np.median(each))
        for name, each in (("chance", errors_km.ravel()), ("centre", errors_km[:, centre]))
    }


def _contributions(hits: Floats, groups: Array) -> Contributions:
    """Of the mean share within the thresholds. Many groups are pooled, which keeps them whole."""
    names, group, sizes = np.unique(groups.astype(str), return_inverse=True, return_counts=True)
    parts = np.bincount(group % MAX_PARTS, hits - hits.mean()) / len(hits)
    data = digest(names.tolist(), sizes.tolist())
    return Contributions(value=hits.mean(), parts=t_scaled(parts), data=data)


def _named(thresholds: Sequence[float], shares: Floats) -> dict[str, float]:
    return {f"{km:g}": float(share) for km, share in zip(thresholds, shares, strict=True)}


def within(errors_km: Floats, thresholds: Sequence[float]) -> dict[str, float]:
    return _named(thresholds, (errors_km[:, None] <= thresholds).mean(axis=0))


def _resampled(errors_km: Floats, groups: Array, thresholds: Sequence[float]) -> Floats:
    """Per resample: the share within each threshold, then the median."""
    figures = []
    for times in resampled_groups(groups):
        drawn_km = np.repeat(errors_km, times)
        figures.append([*(drawn_km[:, None] <= thresholds).mean(axis=0), np.median(drawn_km)])
    return np.array(figures)


def paired_interval(changes: Floats, groups: Array) -> tuple[float, float]:
    """The 95% interval of the mean change per query."""
    draws = np.array(list(resampled_groups(groups)))
    low, high = np.quantile(draws @ changes / draws.sum(axis=1), (0.025, 0.975))
    return float(low), float(high)


def resampled_groups(groups: Array) -> Iterator[Ints]:
    """Per resample, how often each row is drawn. A group's rows are drawn together."""
    group, distinct = pd.factorize(groups)
    chances = np.full(len(distinct), 1 / len(distinct))
    draws = np.random.default_rng(0).multinomial(len(distinct), chances, RESAMPLES)
    return (times[group] for times in draws)
