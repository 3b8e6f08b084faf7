"""Keeps a city's places from one run to the next, so that no picture is fetched in vain.

The places chosen under each set of roads and settings are remembered, so going back to those
settings brings back the same places.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array
from streetnet_platform.common.files import digest, read_json, write_json
from streetnet_platform.common.ids import among
from streetnet_platform.settings.cities import ViewpointSettings
from streetnet_platform.sources.tables.gis import write_geoparquet
from streetnet_platform.streets.roads import SEGMENT_COLUMNS
from streetnet_platform.streets.viewpoints import (
    TURNS_DEG,
    VIEWPOINTS_FILE,
    crime_keys,
    sample_viewpoints,
    still_usable,
    with_headings,
)

SAMPLED_FILE = "sampled_crimes.npy"
BASIS_FILE = "basis.json"
CHOICES_FILE = "choices.json"
PLACE_COLUMNS = ["place", "latitude", "longitude", "road_deg"]


@dataclass(frozen=True)
class Choice:
    """The places for one set of roads and settings, and the records that they were drawn around."""

    places: pd.DataFrame
    sampled: Array
    placement: str
    max_places: int


def update_viewpoints(
    roads: pd.DataFrame,
    crimes: pd.DataFrame | None,
    settings: ViewpointSettings,
    *,
    max_images: int,
    max_new_images: int,
    earlier: Path,
    out: Path,
) -> pd.DataFrame:
    """The viewpoints, saved to `out`. The column `new` marks those that `earlier` never had."""
    none = pd.DataFrame(columns=["time", "latitude", "longitude"])
    crimes = none if crimes is None else crimes[crimes["true_position"]]
    keys, views = crime_keys(crimes), len(TURNS_DEG[settings.headings])
    shapes = pd.util.hash_pandas_object(roads[SEGMENT_COLUMNS]).sum()
    basis = digest(settings.model_dump(), max_images, shapes)
    max_places = max_images // views
    choices = _read_choices(earlier, {"placement": settings.placement, "max_places": max_places})
    known = {place for choice in choices.values() for place in choice.places["place"]}

    def extended(places: pd.DataFrame | None, around: pd.DataFrame, limit: int) -> pd.DataFrame:
        held = None if places is None else with_headings(places, settings.headings)
        viewpoints = sample_viewpoints(roads, around, settings, limit, held)
        return viewpoints.drop_duplicates("place")[PLACE_COLUMNS].reset_index(drop=True)

    if (choice := choices.pop(basis, None)) is None:
        # Places around crimes cannot stand in for even ones: their density gives the labels away.
        alike = [each for each in choices.values() if each.placement == settings.placement]
        kept = _carried_over(alike, roads, settings.spacing_m, max_places) if alike else None
        if kept is not None and len(kept) >= max_places:
            choice = replace(alike[0], places=kept, max_places=max_places)
        else:
            room = views * (max_places - (0 if kept is None else len(kept)))
            choice = Choice(extended(kept, crimes, room), keys, settings.placement, max_places)

    new_crimes = crimes[~np.isin(keys, choice.sampled)]
    if settings.placement == "crimes" and len(new_crimes):
        limit = max_new_images
        if len(choice.places) >= max_places:
            # New records are subsampled at the rate that `max_images` imposed on the earlier ones.
            due = len(choice.places) * len(new_crimes) / max(len(choice.sampled), 1)
            limit = min(limit, views * math.ceil(due))
        choice = replace(choice, places=extended(choice.places, new_crimes, limit))
    choice = replace(choice, sampled=np.union1d(keys, choice.sampled))

    _write_choices(out, {basis: choice, **choices})
    viewpoints = with_headings(choice.places, settings.headings)
    write_geoparquet(viewpoints, out / VIEWPOINTS_FILE)
    return viewpoints.assign(new=~among(viewpoints["place"], known))


def _carried_over(
    choices: list[Choice], roads: pd.DataFrame, spacing_m: float, max_places: int
) -> pd.DataFrame:
    """The earlier places that fit. A city that has outgrown its cap shrinks only if that falls."""
    places, latest = pd.concat(c.places for c in choices).drop_duplicates("place"), choices[0]
    limit = max_places if max_places < latest.max_places else max(max_places, len(latest.places))
    return still_usable(places, roads, spacing_m, limit)


def _read_choices(folder: Path, otherwise: dict[str, Any]) -> dict[str, Choice]:
    """By basis, the latest first. `otherwise` stands in for settings that were not noted."""
    if not (folder / BASIS_FILE).exists():
        return {}
    latest = read_json(folder / BASIS_FILE)
    noted = read_json(folder / CHOICES_FILE) if (folder / CHOICES_FILE).exists() else {}
    choices = {}
    for basis, about in ({latest: otherwise} | noted).items():
        places, sampled = _files(folder, None if basis == latest else basis)
        if places.exists() and sampled.exists():
            table = pd.read_parquet(places, columns=PLACE_COLUMNS).drop_duplicates("place")
            choices[basis] = Choice(table.reset_index(drop=True), np.load(sampled), **about)
    return choices


def _write_choices(folder: Path, choices: dict[str, Choice]) -> None:
    """The latest one's places are in the viewpoints' own file."""
    latest = next(iter(choices))
    for basis, choice in choices.items():
        places, sampled = _files(folder, None if basis == latest else basis)
        np.save(sampled, choice.sampled)
        if basis != latest:
            choice.places.to_parquet(places)
    write_json(folder / BASIS_FILE, latest)
    about = {b: {"placement": c.placement, "max_places": c.max_places} for b, c in choices.items()}
    write_json(folder / CHOICES_FILE, about)


def _files(folder: Path, earlier_basis: str | None) -> tuple[Path, Path]:
    prefix = f"earlier-{earlier_basis}-" if earlier_basis else ""
    return folder / f"{prefix}{VIEWPOINTS_FILE}", folder / f"{prefix}{SAMPLED_FILE}"
