"""Cities whose true rate of crime is known, with the flaws that real police files have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Floats
from streetnet_platform.common.geometry import LocalFrame
from streetnet_platform.crimes.coverage.date_resolution import DAY
from streetnet_platform.streets.network import CELL_M, Network, grid_cells

PERIOD_DAYS = 91
FRAME = LocalFrame(41.9, -87.7)
CELLS_PER_SIDE, ZONES_PER_SIDE = 12, 3
# Crimes are generated this long before the first published day, for the late reports.
LEAD_DAYS = 120
# (month, day) -> the factor on that day's rate.
HOLIDAYS = {(1, 1): 1.3, (7, 4): 1.2, (11, 26): 0.6, (12, 24): 0.7, (12, 25): 0.5, (12, 26): 0.8}
# Trait -> the share of cities that have it. Each is drawn independently.
TRAIT_SHARES = {
    "resort": 0.1,
    "city shift": 0.3,
    "type shift": 0.25,
    "recoded type": 0.2,
    "late reports at the start": 0.4,
    "late reports at the end": 0.25,
    "half-published month": 0.15,
    "gap": 0.3,
    "month-dated archive": 0.2,
    "month-dated": 0.1,
}


@dataclass(frozen=True)
class GeneratedCity:
    traits: frozenset[str]
    # The published records: `time`, `type`, `latitude`, `longitude`, `true_position` and `file`.
    records: pd.DataFrame
    # Every record, published or not, until well after the published ones: `day`, `type`, `cell`.
    all_records: pd.DataFrame
    # The true expected count: a row per day, and a column per type.
    rates: pd.DataFrame
    # The day after the last published one.
    end_day: np.datetime64


def create_grid() -> tuple[Network, Array]:
    """Return the cells that every generated city has, and the zone of each."""
    centres_m = (np.indices((CELLS_PER_SIDE - 2,) * 2).reshape(2, -1).T - 4.5) * CELL_M
    network = Network(grid_cells(*FRAME.to_degrees(centres_m)))
    offsets = network.middles_m - network.middles_m.min(axis=0) + CELL_M / 2
    column, row = (offsets * ZONES_PER_SIDE // (CELLS_PER_SIDE * CELL_M)).astype(int).T
    return network, column * ZONES_PER_SIDE + row


def generate_city(seed: int, network: Network) -> GeneratedCity:
    """Generate the city of `seed` on the cells of `network`."""
    rng = np.random.default_rng(seed)
    traits = frozenset(name for name, share in TRAIT_SHARES.items() if rng.random() < share)
    # A resort's season cannot be known from less than two years.
    history_days = int(rng.uniform(740 if "resort" in traits else 400, 1800))
    end_day = np.datetime64("2022-01-01") + rng.integers(730) * DAY
    first_day = (end_day - history_days * DAY).astype("datetime64[M]").astype("datetime64[D]")
    if traits & {"half-published month", "month-dated"}:
        end_day = end_day.astype("datetime64[M]").astype("datetime64[D]")
    days = np.arange(first_day - LEAD_DAYS * DAY, end_day + 2 * PERIOD_DAYS * DAY)
    rates = _generate_rates(rng, traits, days, end_day)
    all_records = _draw_records(rng, rates, network)
    records = _publish_records(rng, traits, all_records, first_day, end_day)
    centres = network.table.iloc[records["cell"]][["latitude", "longitude"]].reset_index(drop=True)
    records = records[["time", "type", "file"]].join(centres).assign(true_position=True)
    return GeneratedCity(traits, records, all_records, rates, end_day)


def _generate_rates(
    rng: np.random.Generator, traits: frozenset[str], days: Array, end_day: np.datetime64
) -> pd.DataFrame:
    dates = pd.DatetimeIndex(days)
    type_count = rng.integers(3, 7)
    years = (days - end_day).astype(int)[:, None] / 365.25
    year_share = dates.day_of_year.to_numpy()[:, None] / 365.25
    peaks = np.where(rng.random(type_count) < 0.6, 0.55, rng.random(type_count))
    season = 1 + rng.uniform(0, 0.5, type_count) * np.cos(2 * np.pi * (year_share - peaks))
    trend = np.exp((rng.normal(0, 0.06) + rng.normal(0, 0.05, type_count)) * years)
    rates = np.exp(rng.uniform(np.log(12), np.log(100))) * rng.dirichlet(np.full(type_count, 1.5))
    rates = rates * season * trend

    city_factor = (1 + rng.normal(0, 0.06, 7))[dates.day_of_week]
    city_factor *= [HOLIDAYS.get(key, 1) for key in zip(dates.month, dates.day, strict=True)]
    city_factor *= rng.lognormal(0, rng.uniform(0, 0.12), len(days))  # weather
    if "resort" in traits:
        city_factor *= np.where(dates.month.isin([6, 7, 8]), 3, 3 / rng.uniform(3, 12))
    rates *= city_factor[:, None]

    def draw_day() -> np.datetime64:
        return end_day - rng.integers(14, 380) * DAY

    def draw_shift() -> Floats:
        factor = np.exp(rng.choice([-1, 1]) * rng.uniform(0.2, 0.8))
        return np.where(days >= draw_day(), factor, 1)

    if "city shift" in traits:
        rates *= draw_shift()[:, None]
    if "type shift" in traits:
        rates[:, rng.integers(type_count)] *= draw_shift()
    table = pd.DataFrame(rates, dates, [f"type_{index}" for index in range(type_count)])
    if "recoded type" in traits:
        is_recoded = days >= draw_day()
        table["recoded"] = table["type_0"] * is_recoded
        table["type_0"] *= ~is_recoded
    return table


def _draw_records(rng: np.random.Generator, rates: pd.DataFrame, network: Network) -> pd.DataFrame:
    counts = rng.poisson(rates.to_numpy())
    day_index, type_index = np.divmod(
        np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1]
    )
    cell_count = len(network.table)
    distances_m = np.linalg.norm(network.middles_m - rng.normal(0, 500, 2), axis=1)
    city_weights = rng.gamma(0.8, size=cell_count) * np.exp(-distances_m / 900)
    weights = {name: city_weights * rng.gamma(3, size=cell_count) for name in rates}
    weights["recoded"] = weights["type_0"]
    cell = np.empty(len(day_index), int)
    for index, name in enumerate(rates):
        is_type = type_index == index
        cell[is_type] = rng.choice(cell_count, is_type.sum(), p=weights[name] / weights[name].sum())
    return pd.DataFrame(
        {"day": rates.index[day_index], "type": rates.columns[type_index], "cell": cell}
    )


def _publish_records(
    rng: np.random.Generator,
    traits: frozenset[str],
    all_records: pd.DataFrame,
    first_day: np.datetime64,
    end_day: np.datetime64,
) -> pd.DataFrame:
    days = all_records["day"].to_numpy("datetime64[D]")
    months = days.astype("datetime64[M]").astype("datetime64[D]")
    age_days = (end_day - days).astype(int)
    history_days = (end_day - first_day).astype(int)
    probability = ((days >= first_day) & (days < end_day)).astype(float)
    if "late reports at the start" in traits:
        lead_days = np.maximum(age_days - history_days, 0)
        strays = rng.uniform(0.03, 0.4) * np.exp(-lead_days / rng.uniform(5, 40))
        probability = np.where(days < first_day, strays, probability)
    if "late reports at the end" in traits:
        probability *= -np.expm1(-np.maximum(age_days - 0.5, 0) / rng.uniform(1, 10))
    if "half-published month" in traits:
        probability[months == (end_day - DAY).astype("datetime64[M]")] *= rng.uniform(0.2, 0.55)
    if "gap" in traits:
        gap_end = end_day - rng.integers(20, history_days - 150) * DAY
        gap_edges = np.array([gap_end - rng.integers(10, 120) * DAY, gap_end])
        if traits & {"month-dated", "month-dated archive"}:
            gap_edges = gap_edges.astype("datetime64[M]")
        probability[(days >= gap_edges[0]) & (days < gap_edges[1])] *= rng.choice([0, 0.02])

    archive_end = first_day - LEAD_DAYS * DAY
    if "month-dated archive" in traits:
        archive_end = (end_day - rng.integers(30, 380) * DAY).astype("datetime64[M]")
    if "month-dated" in traits:
        archive_end = end_day
    is_archived = days < archive_end
    clock_times = days + rng.integers(24 * 60, size=len(days)).astype("timedelta64[m]")
    times = np.where(is_archived, months + rng.choice([0, 14]) * DAY, clock_times)
    records = all_records.assign(
        time=pd.to_datetime(times, utc=True), file=np.where(is_archived, "archive.csv", "daily.csv")
    )
    return records[rng.random(len(days)) < probability].reset_index(drop=True)
