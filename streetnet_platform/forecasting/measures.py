"""How good forecasts were: deviance explained, hit rate, and how often their ranges held."""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.evaluation.intervals import t_scaled
from streetnet_platform.evaluation.paired import Contributions
from streetnet_platform.evaluation.scores import ForecastMeasures
from streetnet_platform.forecasting.backtest import ScoredPeriod

FLAGGED_SHARE = 0.05
# A type counts towards the hit rate in a period that has this many of its crimes.
MIN_CRIMES = 100


def flagged(expected: Floats, length_m: Floats) -> Floats:
    """How much of each street is in the top 5% of street length, by expected crime per metre."""
    order = np.argsort(-expected / length_m, kind="stable")
    room_m = FLAGGED_SHARE * length_m.sum() - (np.cumsum(length_m[order]) - length_m[order])
    share = np.empty(len(order))
    share[order] = (room_m / length_m[order]).clip(0, 1)
    return share


def measure(
    periods: Sequence[ScoredPeriod], model: str, length_m: Floats, block: Ints, types: Sequence[str]
) -> ForecastMeasures:
    """Margins count the spread between `block`s of streets, and that between periods."""

    def by_block(values: Floats) -> Floats:
        return np.bincount(block, values).astype(float)

    own, even = (
        np.array(
            [by_block(_deviance(p.recorded, guess)) for p, guess in zip(periods, each, strict=True)]
        )
        for each in ([p.forecasts[model].expected for p in periods], [p.even for p in periods])
    )
    left = own.sum() / even.sum()
    explained = _with_margins(1 - left, (left * even - own) / even.sum(), f"{even.sum():.6g}")

    hits: dict[str, list[float]] = {}
    caught, totals = np.zeros((2, *own.shape))
    for number, period in enumerate(periods):
        for kind in np.flatnonzero(period.recorded.sum(axis=0) >= MIN_CRIMES).tolist():
            shares = period.recorded[:, kind] / period.recorded[:, kind].sum()
            hit = shares * flagged(period.forecasts[model].expected[:, kind], length_m)
            hits.setdefault(types[kind], []).append(float(hit.sum()))
            caught[number] += by_block(hit)
            totals[number] += by_block(shares)
    figures = _figures("deviance_explained", explained)
    if hits:
        rate = caught.sum() / totals.sum()
        hit_rate = _with_margins(rate, (caught - rate * totals) / totals.sum(), "")
        figures |= _figures("hit_rate", hit_rate)
        figures |= _figures("pai", hit_rate, 1 / FLAGGED_SHARE)

    forecasts = [(period.recorded, period.forecasts[model]) for period in periods]
    held = np.array([(f.low <= recorded) & (recorded <= f.high) for recorded, f in forecasts])
    busy = np.array([forecast.expected >= 1 for _, forecast in forecasts])
    return ForecastMeasures(
        contributions=explained,
        n_test=int(sum(period.recorded.sum() for period in periods)),
        n_periods=len(periods),
        hit_rate_by_type={name: float(np.mean(rates)) for name, rates in hits.items()},
        hit_rate_omitted_types=[name for name in types if name not in hits],
        ranges_held=held.mean(),
        ranges_held_busy=held[busy].mean() if busy.any() else None,
    ).replace(**figures)


def _deviance(recorded: Floats, expected: Floats) -> Floats:
    """Poisson, per street."""
    recorded, expected = recorded.astype(float), np.maximum(expected.astype(float), 1e-12)
    return np.asarray(2 * (xlogy(recorded, recorded / expected) - recorded + expected).sum(axis=1))


def _with_margins(value: float, parts: Floats, data: str) -> Contributions:
    """`parts` are (periods, blocks), and sum to zero."""
    scaled = [*t_scaled(parts.sum(axis=0)), *t_scaled(parts.sum(axis=1))]
    return Contributions(value=value, parts=scaled, data=data)


def _figures(name: str, score: Contributions, factor: float = 1) -> dict[str, float]:
    margin = float(np.linalg.norm(score.parts))
    ends = {"": score.value, "_low": score.value - margin, "_high": min(score.value + margin, 1)}
    return {name + end: factor * figure for end, figure in ends.items()}
