"""Scores the issued forecasts against the records as they stand now."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import shapely

from streetnet_platform.common.arrays import Array, Floats
from streetnet_platform.common.files import atomic_write, digest
from streetnet_platform.experiments.forecast_archive import ForecastArchive, IssuedForecast
from streetnet_platform.experiments.forecast_dataset import CityHistory, assign_blocks
from streetnet_platform.forecasting.backtest import Forecast, ScoredPeriod
from streetnet_platform.forecasting.calendar import Period
from streetnet_platform.forecasting.measures import measure
from streetnet_platform.pipeline.versions import VERSIONS
from streetnet_platform.streets.network import Network

ISSUED_SCORES_FILE = "issued-scores.json"
# A forecast is scored once its period has ended, and the records cover this share of it.
MIN_COVERED_SHARE = 0.5
# A street's forecast is carried to a new edition of the roads by this many points a side.
POINTS_PER_SIDE = 5


@dataclass(frozen=True)
class StreetErrors:
    """An issued forecast less what was recorded, with a row per current street."""

    dates: tuple[str, str]
    by_type: pd.DataFrame


def score_issued_forecasts(
    archive: ForecastArchive, city: CityHistory
) -> tuple[list[dict[str, Any]], StreetErrors | None]:
    """Score each forecast in `archive` whose period `city` has records for.

    Returns:
        The scores by first day, and the errors of the forecast whose period ended last, if any.
    """
    outcomes = {
        issued: outcome
        for issued in archive.list_forecasts()
        if _has_records(issued, city) and (outcome := _load_or_score(archive, issued, city))
    }
    latest = max(outcomes, key=lambda issued: (issued.until, issued.revision), default=None)
    return (
        sorted([*archive.read_final_scores(), *outcomes.values()], key=itemgetter("since")),
        _compute_street_errors(archive, latest, city) if latest else None,
    )


def _compute_street_errors(
    archive: ForecastArchive, issued: IssuedForecast, city: CityHistory
) -> StreetErrors:
    table, period = issued.read_table(), _get_period(issued, city)
    expected = _transfer_forecast(table, archive.read_streets(table), city.network)
    recorded = _count_records(table, city, period, city.network)
    errors = _compute_covered_share(city, period) * expected - recorded
    by_type = pd.DataFrame(errors[city.rows], columns=_list_types(table))
    return StreetErrors((issued.since, issued.until), by_type)


def _has_records(issued: IssuedForecast, city: CityHistory) -> bool:
    period = _get_period(issued, city)
    has_ended = period[1] <= city.history.calendar.end
    return has_ended and _compute_covered_share(city, period) >= MIN_COVERED_SHARE


def _get_period(issued: IssuedForecast, city: CityHistory) -> Period:
    days = np.array([issued.since, issued.until], "datetime64[D]")
    first, last = city.history.calendar.to_indices(days).tolist()
    return first, last + 1


def _compute_covered_share(city: CityHistory, period: Period) -> float:
    return city.history.calendar.count_covered_days(period) / (period[1] - period[0])


def _list_types(table: pd.DataFrame) -> list[str]:
    return [column.removeprefix("forecast_") for column in table.filter(regex="^forecast_")]


def _load_or_score(
    archive: ForecastArchive, issued: IssuedForecast, city: CityHistory
) -> dict[str, Any] | None:
    """Score `issued` on its own streets, unless its period's records are as when last scored."""
    period = _get_period(issued, city)
    covered_share = _compute_covered_share(city, period)
    records = city.select_records(period).drop(columns="day")
    cache_key = digest(
        VERSIONS["forecast"],
        issued.path.stat().st_mtime_ns,
        covered_share,
        city.successors,
        pd.util.hash_pandas_object(records, index=False).sum(),
    )
    path = archive.directory / "recorded" / issued.path.name
    if path.exists() and (attrs := pd.read_parquet(path, columns=[]).attrs)["key"] == cache_key:
        return dict(attrs["outcome"])

    table = issued.read_table()
    network, types = archive.read_streets(table), _list_types(table)
    rows = pd.Index(network.table["street_id"]).get_indexer(table["street_id"])
    # Release 0.2.0 did not store a forecast's streets, so the roads may have changed since.
    if (rows < 0).all():
        return None
    table, rows = table[rows >= 0], rows[rows >= 0]
    recorded = _count_records(table, city, period, network)[rows]
    expected, low, high = (
        table[[f"{prefix}_{name}" for name in types]].to_numpy()
        for prefix in ("forecast", "low", "high")
    )
    expected, length_m = covered_share * expected, network.length_m[rows]
    even = np.outer(length_m / length_m.sum(), expected.sum(axis=0))
    scored = ScoredPeriod(period, recorded, even, {"issued": Forecast(expected, low, high)})
    measures = measure([scored], "issued", length_m, assign_blocks(network.middles_m[rows]), types)
    if covered_share < 1:  # the intervals are of the whole period
        measures = measures.replace(ranges_held=None, ranges_held_busy=None)
    outcome = {
        "since": issued.since,
        "until": issued.until,
        "issued_on": table.attrs["issued_on"],
        "revision": issued.revision,
        "covered_share": covered_share,
        "n_expected": float(expected.sum()),
        **measures.model_dump(
            include={"n_test", "deviance_explained", "hit_rate", "ranges_held", "ranges_held_busy"}
        ),
        "by_type": {
            name: {
                "forecast": float(expected[:, index].sum()),
                "recorded": int(recorded[:, index].sum()),
            }
            for index, name in enumerate(types)
        },
    }
    counts = pd.DataFrame(recorded.astype(np.int32), columns=types).add_prefix("recorded_")
    counts.insert(0, "street_id", table["street_id"].to_numpy())
    counts.attrs = {"key": cache_key, "outcome": outcome}
    with atomic_write(path) as temporary:
        counts.to_parquet(temporary, index=False, compression="zstd")
    return outcome


def _count_records(
    table: pd.DataFrame, city: CityHistory, period: Period, network: Network
) -> Floats:
    """Return the records of `period` on `network`, under the types that `table` was issued for."""
    types, records = _list_types(table), city.select_records(period)
    predecessors = {new: old for old, new in city.successors.items() if new not in types}
    issued_names = records["type"].replace(predecessors).replace(table.attrs["pooled_types"])
    type_indices = pd.Index(types).get_indexer(issued_names)
    street_indices = network.street_of(records) if len(records) else type_indices
    is_counted = (street_indices >= 0) & (type_indices >= 0)
    counts = np.zeros((len(network.table), len(types)))
    np.add.at(counts, (street_indices[is_counted], type_indices[is_counted]), 1)
    return counts


def _transfer_forecast(table: pd.DataFrame, issued_network: Network, network: Network) -> Floats:
    """Return the forecast in `table` on the streets of `network`.

    A street that has kept its id keeps its forecast. Any other's is divided among points along it,
    and each point goes to its nearest street in `network`.
    """
    expected = table.filter(regex="^forecast_").to_numpy()
    transferred = np.zeros((len(network.table), expected.shape[1]))
    rows = pd.Index(network.table["street_id"]).get_indexer(table["street_id"])
    transferred[rows[rows >= 0]] = expected[rows >= 0]
    shapes = issued_network.table.set_index("street_id").geometry.reindex(table["street_id"])
    is_moved = (rows < 0) & shapes.notna().to_numpy()
    if is_moved.any():
        points = _sample_points(shapes[is_moved].to_numpy(), issued_network.is_grid)
        point_count = len(points) // is_moved.sum()
        point_shares = np.repeat(expected[is_moved], point_count, axis=0) / point_count
        street_indices = network.street_of(points)
        np.add.at(
            transferred, street_indices[street_indices >= 0], point_shares[street_indices >= 0]
        )
    return transferred


def _sample_points(shapes: Array, is_grid: bool) -> pd.DataFrame:
    """Return equally many evenly spaced points on each of `shapes`, in the order of `shapes`."""
    fractions = (np.arange(POINTS_PER_SIDE) + 0.5) / POINTS_PER_SIDE
    if is_grid:
        offsets = np.stack(np.meshgrid(fractions, fractions), axis=-1).reshape(-1, 2)
        corners = shapely.bounds(shapes).reshape(-1, 2, 1, 2)
        positions = corners[:, 0] + offsets * (corners[:, 1] - corners[:, 0])
    else:
        points = shapely.line_interpolate_point(shapes[:, None], fractions, normalized=True)
        positions = shapely.get_coordinates(points)
    return pd.DataFrame(positions.reshape(-1, 2), columns=["longitude", "latitude"])
