"""Checks published totals and their intervals in generated cities, whose true rate is known.

python -m benchmarks.forecast_accuracy [CITY_COUNT] [FIRST_SEED]
"""

import sys
from collections.abc import Iterable

import pandas as pd

from benchmarks.generated_cities import PERIOD_DAYS, TRAIT_SHARES, create_grid, generate_city
from streetnet_platform.common.arrays import Array
from streetnet_platform.crimes.coverage.inference import infer_coverage
from streetnet_platform.experiments.forecast_dataset import CityHistory
from streetnet_platform.experiments.forecast_totals import ALL_TYPES, compute_zone_intervals
from streetnet_platform.experiments.forecasting import run_backtest
from streetnet_platform.streets.network import Network

# The models were designed on seeds under 1,000.
FIRST_UNSEEN_SEED = 10_000
# A type is common if the period is expected to hold this many of its records.
COMMON_COUNT = 100
TOLERANCE = 0.15
IDENTITY = {"dataset": "city", "split": "", "synthetic": True, "unit": "cells", "mlflow_run_id": ""}


def evaluate_city(seed: int, network: Network, zone_of_cell: Array) -> pd.DataFrame:
    """Return a row per `area` (the city, or a zone) and `type`, with its forecast and its truth."""
    city = generate_city(seed, network)
    coverage, _ = infer_coverage(city.records, "UTC")
    history = CityHistory.create(
        network, city.records, coverage, PERIOD_DAYS, is_bounded=True, is_sensitive=lambda _: False
    )
    result = run_backtest(history, None, IDENTITY)
    since, until = result.dates["since"], result.dates["until"]
    records = city.all_records[city.all_records["day"].between(since, until)]
    recorded = pd.crosstab(zone_of_cell[records["cell"]], records["type"])
    recorded = recorded.reindex(range(zone_of_cell.max() + 1), columns=history.types).fillna(0)
    recorded[ALL_TYPES] = recorded.sum(axis=1)
    rates = city.rates.loc[since:until, history.types].sum()
    tables = [
        result.totals[["type", "forecast", "low", "high"]].assign(
            area="city", recorded=recorded.sum().to_numpy(), rate=[*rates, rates.sum()]
        )
    ]
    zones = result.streets.filter(regex="^forecast_").groupby(zone_of_cell).sum()
    zones = zones.join(compute_zone_intervals(zones, result.totals))
    for name in recorded:
        columns = {
            f"total_{prefix}" if name == ALL_TYPES else f"{prefix}_{name}": prefix
            for prefix in ("forecast", "low", "high")
        }
        table = zones[list(columns)].rename(columns=columns)
        tables.append(table.assign(type=name, area="zone", recorded=recorded[name]))
    table = pd.concat(tables, ignore_index=True)
    is_common = table["type"].isin([*rates.index[rates >= COMMON_COUNT], ALL_TYPES])
    return table[is_common].assign(
        seed=seed, **{name: name in city.traits for name in TRAIT_SHARES}
    )


def evaluate_cities(seeds: Iterable[int]) -> pd.DataFrame:
    """Return the rows of `evaluate_city` for each of `seeds`, with `is_close` and `is_covered`."""
    grid = create_grid()
    table = pd.concat([evaluate_city(seed, *grid) for seed in seeds], ignore_index=True)
    return table.assign(
        is_total=table["type"] == ALL_TYPES,
        is_close=(table["forecast"] / table["rate"] - 1).abs() <= TOLERANCE,
        is_covered=table["recorded"].between(table["low"], table["high"]),
    )


def main(city_count: int = 200, first_seed: int = FIRST_UNSEEN_SEED) -> None:
    table = evaluate_cities(range(first_seed, first_seed + city_count))
    types = table[(table["area"] == "city") & ~table["is_total"]]
    print(f"{len(types)} common types in {city_count} cities.")
    print(f"Within {TOLERANCE:.0%} of the true rate: {types['is_close'].mean():.1%} of the types.")
    print(f"Cities in which all are: {types.groupby('seed')['is_close'].all().mean():.1%}")
    for name in TRAIT_SHARES:
        print(f"  {name}: {types.loc[types[name], 'is_close'].mean():.1%}")
    print("Coverage of the 90% intervals:")
    print(table.groupby(["area", "is_total"])["is_covered"].agg(["mean", "size"]).round(3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
