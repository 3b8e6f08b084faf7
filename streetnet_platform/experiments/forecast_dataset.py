"""Puts a city's complete records on its streets, under the types that are forecast."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.crimes.coverage.model import Coverage, to_local_days
from streetnet_platform.crimes.table import in_type_order
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.cells import Cells
from streetnet_platform.evaluation.coverage import coverage_notes
from streetnet_platform.forecasting.calendar import Calendar, Period
from streetnet_platform.forecasting.history import History
from streetnet_platform.forecasting.type_changes import TypeChanges
from streetnet_platform.settings.presets import CRIME_TYPES
from streetnet_platform.settings.project import SENSITIVE_POOL
from streetnet_platform.streets.network import SNAP_M, Network

# Beyond this many, the rarest types are pooled. The paper's types and killings never are.
MAX_NAMED_TYPES = 30
POOL = "other_types"
KILLING_PATTERN = re.compile("homicid|murder", re.IGNORECASE)
# With no boundary, streets this far from every record are taken to be outside the city.
CITY_REACH_M = 1000
BLOCK_M = 1000


@dataclass(frozen=True)
class CityHistory:
    """A city's records on its streets. `rows` are the streets that are forecast."""

    network: Network
    rows: Ints
    types: list[str]
    # For each type that is pooled, the name of its pool.
    pooled_types: dict[str, str]
    history: History
    # The `day` index, unpooled `type` and position of each complete record with a true position.
    records: pd.DataFrame
    coverage: Coverage
    # Types whose records all lack a true position near a street.
    unplaced_types: list[str]

    @classmethod
    def create(
        cls,
        network: Network,
        crimes: pd.DataFrame,
        coverage: Coverage,
        period_days: int,
        is_bounded: bool,
        is_sensitive: Callable[[str], bool],
    ) -> CityHistory:
        """Assign `crimes` to the streets of `network`.

        Args:
            network: The city's streets or cells.
            crimes: The crime table.
            coverage: The days for which `crimes` are complete.
            period_days: The length of the period to forecast.
            is_bounded: Whether a boundary has already cut `network` to the city.
            is_sensitive: Whether a type's records must stay out of the other types' forecasts.

        Raises:
            NotRunError: The records are too short, or lie far from the streets.
        """
        calendar = Calendar.from_coverage(coverage, period_days)
        calendar.require_backtest()
        days = to_local_days(crimes["time"], coverage.timezone)
        records = crimes[["type", "latitude", "longitude"]].assign(day=calendar.to_indices(days))
        is_complete = coverage.contains(days)
        records = records[crimes["true_position"].to_numpy() & is_complete]
        street = network.street_of(records) if len(records) else np.array([-1])
        if (street < 0).mean() > 0.5:
            raise NotRunError("most records lie far from every street; are the roads the city's?")
        placed, street = records[street >= 0], street[street >= 0]
        rows = np.arange(len(network.table))
        if not is_bounded:
            distances_m = KDTree(network.middles_m[np.unique(street)]).query(network.middles_m)[0]
            rows = np.flatnonzero(distances_m <= CITY_REACH_M)
        pooled_types = _pool_rare_types(placed, is_sensitive)
        type_names = placed["type"].replace(pooled_types)
        types = in_type_order(type_names.unique())
        history = History(
            network.middles_m[rows],
            network.length_m[rows],
            np.array([not is_sensitive(name) for name in types]),
            calendar,
            rows.searchsorted(street),
            pd.Index(types).get_indexer(type_names),
            placed["day"].to_numpy(),
        )
        unplaced_types = in_type_order(set(crimes["type"].unique()) - set(placed["type"].unique()))
        return cls(network, rows, types, pooled_types, history, records, coverage, unplaced_types)

    @cached_property
    def blocks(self) -> Ints:
        return assign_blocks(self.history.xy_m)

    @cached_property
    def type_changes(self) -> TypeChanges:
        return self.history.find_type_changes(self.history.calendar.end)

    @cached_property
    def successors(self) -> dict[str, str]:
        """For each type that was recoded, the type that has its records now."""
        pairs = zip(self.types, self.type_changes.successor, strict=True)
        return {name: self.types[index] for name, index in pairs if self.types[index] != name}

    def select_records(self, period: Period) -> pd.DataFrame:
        """Return the rows of `records` in `period`."""
        return self.records[self.records["day"].between(*period, inclusive="left")]

    def describe_inputs(self) -> Iterator[str]:
        """Yield a sentence for each way in which the forecast departs from the records as filed."""
        yield from self.coverage.describe_exclusions()
        yield from coverage_notes(None, self.coverage.list_gaps())
        if off_street_count := len(self.records) - len(self.history.street):
            yield (
                f"{off_street_count:,} records lie over {SNAP_M:g} m from every street, "
                "and are left out."
            )
        for pool in dict.fromkeys(self.pooled_types.values()):
            members = [name for name, target in self.pooled_types.items() if target == pool]
            yield f"These rare types are forecast together, as {pool}: {'; '.join(members)}."
        if self.unplaced_types:
            yield (
                "These types have no record on a complete day with a true position near a street, "
                f"and so no forecast: {'; '.join(self.unplaced_types)}."
            )
        yield from self._describe_silent_types()

    def _describe_silent_types(self) -> Iterator[str]:
        history, changes = self.history, self.type_changes
        for index in np.flatnonzero(~changes.is_published[-1]):
            name, last_day = self.types[index], int(history.day[history.kind == index].max())
            silence = f"{name} has no record after {history.calendar.format_day(last_day)}"
            if name in self.successors:
                yield f"{silence}, when {self.successors[name]} rose, and is forecast as that."
            elif changes.is_retired[index]:
                yield f"{silence}, so none is forecast."
            else:
                yield f"{silence}. It is taken to be published late, and is forecast as before."


def assign_blocks(xy_m: Floats) -> Ints:
    """Return the square of at least `BLOCK_M` that each of `xy_m` lies in, as an index."""
    return Cells.of(xy_m, np.zeros(len(xy_m), int), BLOCK_M).cell


def _pool_rare_types(records: pd.DataFrame, is_sensitive: Callable[[str], bool]) -> dict[str, str]:
    """Return the pool of each type beyond the commonest. A pool needs two members."""
    rare_types = sorted(
        name
        for name in records["type"].value_counts().index[MAX_NAMED_TYPES:]
        if name.lower() not in CRIME_TYPES and not KILLING_PATTERN.search(name)
    )
    pools = {name: SENSITIVE_POOL if is_sensitive(name) else POOL for name in rare_types}
    return {name: pool for name, pool in pools.items() if list(pools.values()).count(pool) > 1}
